from pathlib import Path
from typing import Literal

from cot.cli.options import ExerciseNames, GradingSeed, PrivateDirectory
lazy from cot.grading.exercise import load_exercises
lazy from cot.grading.lms.gradescope import build_autograder
lazy from cot.storage.outputs import OutputDirectory


def run_gradescope(
    *,
    out: Path = Path("autograder.zip"),
    visibility: Literal["after_published", "after_due_date", "visible"] = "after_published",
    exercise: ExerciseNames = None,
    exercises: PrivateDirectory = None,
    seed: GradingSeed = 0,
) -> None:
    """Build the zip to upload to Gradescope as an assignment's autograder.

    While the private checks are hidden, students get feedback on the public inputs.

    For example:
      cot gradescope --out autograder.zip --seed 4711

    Args:
        out: The zip to write.
        visibility: When students see the checks that use a private --seed or your own --exercises.
    """
    selected = load_exercises(exercises, exercise)
    names = [item.name for item in selected]
    content = build_autograder(names, exercises, seed, visibility)
    OutputDirectory(out.parent).write_file(out.name, content)
    points = sum(item.points for item in selected)
    print(f"Wrote {out}. Set the assignment's autograder points to {points:g}.")
