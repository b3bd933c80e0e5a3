"""The package's exception classes."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """Invalid input from the user. The command line prints it without a traceback."""


def make_unknown_name_error(name: str, known: Sequence[str], kind: str = "word") -> InputError:
    """Return an error that suggests the three known names most like this one."""
    spellings = {spelling.casefold(): spelling for spelling in known}
    nearest = get_close_matches(name.casefold(), spellings, n=3, cutoff=0)
    suggestions = ", ".join(spellings[spelling] for spelling in nearest)
    return InputError(f"unknown {kind} {name!r}; the nearest known: {suggestions}")


class CorruptFileError(InputError):
    """A file that cot wrote is truncated or corrupt."""


class WriteError(InputError):
    """A file cannot be written. Any previous file of that name is unchanged."""


class MissingHeaderError(InputError):
    """A table lacks a required column."""


class StaleCheckpointError(InputError):
    """A slow recipe's checkpoint is out of date."""


class SlowRecipeError(InputError):
    """A slow recipe would have to be trained, without --slow."""


class UnusableCheckpointError(Exception):
    """A checkpoint is missing, corrupt, or does not match its recipe."""


class RequestRejectedError(Exception):
    """The server rejected a request field. The caller retries without it."""


class IncompleteRunError(InputError):
    """The run crashed, was interrupted or found no claims, so its results are unusable."""


class MissingResultError(Exception):
    """A slide needs a claim or a check that this run skipped, or that failed."""


class UnreadableSubmissionError(Exception):
    """The submission holds no solution that can be run."""


class AmbiguousSubmissionError(UnreadableSubmissionError):
    """The submission needs manual review. It gets no score, rather than a score of 0."""


class WrongAnswerError(Exception):
    """A failed check, as the student will read it."""

    def __init__(
        self,
        call: str,
        expected: str,
        got: str,
        misconception: str = "",
        *,
        earned: float = 0,
        bars: Any = None,
    ) -> None:
        """`earned` is a lab's partial credit, and `bars` are the figures for its plot."""
        message = f"{call}\n  expected: {expected}\n  got:      {got}"
        if misconception:
            message += f"\n{misconception}".rstrip()
        super().__init__(message)
        self.misconception = misconception
        self.earned = earned
        self.bars = bars


class WorkerStoppedError(Exception):
    """The student's code ended the worker, or had to be stopped."""


class SandboxError(Exception):
    """A failure of the grader, such as a worker that exits before it runs student code."""
