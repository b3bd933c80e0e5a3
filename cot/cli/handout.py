from pathlib import Path

from cot.cli.options import ExerciseNames, PrivateDirectory
lazy from cot.grading.handout import render_handout
lazy from cot.storage.outputs import OutputDirectory


def run_handout(
    directory: Path, /, *, exercise: ExerciseNames = None, exercises: PrivateDirectory = None
) -> None:
    """Write a solution.py with empty functions for students to fill in.

    For example:
      cot handout week3 --exercise plurality vote_accuracy

    Args:
        directory: The directory to write solution.py to.
    """
    path = OutputDirectory(directory).write_file("solution.py", render_handout(exercises, exercise))
    print(f"Wrote {path}")
