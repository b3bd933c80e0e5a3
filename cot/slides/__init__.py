"""Slides: `build` writes the lecture from a run, and `check` verifies a deck against a run."""
