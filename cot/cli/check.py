import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

lazy import pytest

from cot.cli.options import ClaimsDirectory, PytestArgument, SavedRun
from cot.errors import InputError
from cot.harness.options import get_option_name
from cot.places import CLAIMS, find_course
lazy from cot.grading.solution import get_solution_type
lazy from cot.harness.runs import build_pytest_options
lazy from cot.slides.check.checker import DeckChecker
lazy from cot.slides.check.deck import is_deck

_EXERCISE_OPTIONS = ("--solution", "--exercise", "--exercises")


def run_check(
    *arguments: PytestArgument, saved_run: SavedRun = None, claims_directory: ClaimsDirectory = None
) -> int:
    """Run the lecture's claims, or check a deck or a student's solution.

    A deck is a .tex, .md, .qmd or .pptx file. Each slide names its claims with
    `claim: ID`, in a comment or in its speaker notes. Its percentages and points
    must then be figures of those claims, or of their papers.

    For example:
      cot check                            measure the claims
      cot check --evidence all             measure the long ones in full
      cot check -m card --retrain          train the core claims from scratch
      cot check --claim leader-bridge -v   measure one claim, in detail
      cot check my-slides.pptx             check the numbers typed into a deck
      cot check solution.py -k plurality   check one exercise of a solution
    """
    directory = find_course(claims_directory).claims
    pairs = pairwise(["", *arguments])
    if decks := [token for previous, token in pairs if is_deck(token) and previous != "--solution"]:
        options = [token for token in arguments if token not in decks]
        if any(_is_solution(token, previous="") for token in options):
            raise InputError("check a deck or a student's solution, but not both at once")
        checker = DeckChecker(claims_directory, saved_run, options)
        return 0 if checker.check_decks([Path(deck) for deck in decks]) else 1
    if saved_run:
        raise InputError("--from requires a deck file")

    options = _add_solution_option([re.sub("^--cot-", "--", token) for token in arguments])
    if any(get_option_name(token) in _EXERCISE_OPTIONS for token in options):
        directory = CLAIMS / "exercises"
        options = build_pytest_options(CLAIMS, ["-q", "-rN", *options])
    else:
        options = build_pytest_options(directory, options)
    # `cot` is imported already, so pytest would warn that it cannot rewrite its asserts.
    warning_filter = ["-W", "ignore::pytest.PytestAssertRewriteWarning"]
    return pytest.main([*warning_filter, str(directory), *options])


def _is_solution(token: str, previous: str) -> bool:
    if token.startswith("-") or not get_solution_type(token):
        return False
    # A file named test_*.py is for pytest to run, unless it follows --solution.
    return previous == "--solution" or not Path(token).name.startswith("test_")


def _add_solution_option(arguments: Sequence[str]) -> list[str]:
    """Rewrite a student's file, at any position, as --solution=FILE.

    Otherwise pytest would run the lecture's claims, and the student would mistake that for a pass.
    """
    rewritten = []
    for previous, token in pairwise(["", *arguments]):
        if _is_solution(token, previous):
            rewritten.append(f"--solution={token}")
        elif token != "--solution":
            rewritten.append(token)
    if sum(token.startswith("--solution=") for token in rewritten) < arguments.count("--solution"):
        raise InputError("--solution takes one student's .py, .ipynb or .zip")
    return rewritten
