"""Generates the handout: a solution.py of documented stubs for students to complete."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from cot.grading.exercise import (
    Exercise,
    load_private_exercises,
    load_public_exercises,
    select_exercises,
)

_HEADER = '''"""Exercises on chain-of-thought reasoning.

Replace each `raise NotImplementedError` with your own code, keep the functions' names, and hand in
this file. Plain Python is enough; numpy and torch are allowed. The package `cot` is not: a function
that calls it earns nothing. Each function is marked on its own. Put any demonstration under
`if __name__ == "__main__":`.
{check_instructions}"""
'''


def render_handout(private_directory: Path | None, names: Sequence[str] | None) -> str:
    public = load_public_exercises()
    exercises = select_exercises(public + load_private_exercises(private_directory), names)
    header = _HEADER.format(check_instructions=_format_check_instructions(exercises, public))
    return "\n\n".join([header, *map(_format_stub, exercises)])


def _format_stub(exercise: Exercise) -> str:
    """Use only the signature and the docstring, so that the stub's body cannot leak."""
    docstring = f"{inspect.getdoc(exercise.stub)}\n\nPoints: {exercise.points:g}\n"
    docstring = docstring.replace("\\", "\\\\").replace('"""', "'''")
    body = indent(f'"""{docstring}"""\nraise NotImplementedError\n', "    ")
    return f"def {exercise.name}{inspect.signature(exercise.stub)}:\n{body}"


def _format_check_instructions(exercises: Sequence[Exercise], public: Sequence[Exercise]) -> str:
    """Students can run the checks of the public exercises only."""
    public_names = [exercise.name for exercise in public]
    default_names = [exercise.name for exercise in public if not exercise.lab]
    checkable = [exercise.name for exercise in exercises if exercise.name in public_names]
    private = [exercise.name for exercise in exercises if exercise.name not in public_names]
    text = ""
    if checkable:
        option = "" if checkable == default_names else f" --exercise {' '.join(checkable)}"
        hint = f" Add `-k {checkable[0]}` for one exercise alone." if checkable[1:] else ""
        text += f"\nCheck your work.{hint}\n\n    cot check solution.py{option}\n"
    if private:
        text += f"\nOnly the grader has the checks of: {', '.join(private)}.\n"
    return text
