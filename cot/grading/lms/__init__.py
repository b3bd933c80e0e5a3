"""The formats of learning management systems (LMS): Canvas, Moodle and Gradescope."""
