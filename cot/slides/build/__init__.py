"""Build the slides and the report from a run and the chapters in `claims/lecture/`."""
