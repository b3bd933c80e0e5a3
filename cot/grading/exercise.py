"""The `Exercise` class, and the loading of exercise files.

An exercise file has a documented stub, a reference solution, checks that award points, and
misconceptions: typical wrong solutions, which identify a student's mistake by their results.
"""

import builtins
import inspect
import math
import reprlib
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from cot.errors import InputError, WrongAnswerError, make_unknown_name_error
from cot.grading.sandbox.worker import capture_outcome
from cot.places import CLAIMS
from cot.stats import Figure

PUBLIC_DIRECTORY = CLAIMS / "exercises"

Function = Callable[..., Any]
Case = Sequence[Any]  # the arguments of one call
# A check's only access to the student's function: it maps cases to JSON values or `Raised`.
CaseRunner = Callable[[Sequence[Case]], list[Any]]
Bars = Mapping[str, Figure]  # a check's measurements by label, plotted in the feedback


class NewProcessCases(list[Case]):
    """Cases to run in a new process with another PYTHONHASHSEED, which reorders sets of strings."""


class _ShortRepr(reprlib.Repr):
    def repr_float(self, number: float, level: int) -> str:
        return repr(float(f"{number:.10g}"))  # 0.3, not 0.30000000000000004


format_value = _ShortRepr(maxlist=24, maxtuple=24, maxstring=120, maxother=200).repr


@dataclass(frozen=True)
class Raised:
    """The result of a call that raised an exception."""

    kinds: Sequence[str]  # the class names in the exception's MRO
    message: str = ""

    @property
    def builtin_kind(self) -> str:
        """The nearest built-in base class, since student code cannot import those of `cot`."""
        return next((kind for kind in self.kinds if hasattr(builtins, kind)), "Exception")

    def __repr__(self) -> str:
        return f"{self.kinds[0]}: {self.message}" if self.message else self.kinds[0]


def decode_outcome(outcome: dict[str, Any]) -> Any:
    """Convert the worker's record of a call to the return value, or to a `Raised`."""
    if "value" in outcome:
        return outcome["value"]
    kinds = [str(kind) for kind in outcome["raised"]]
    if not kinds:
        raise ValueError("the outcome has neither a value nor an exception class")
    return Raised(kinds, str(outcome["message"]))


def make_local_runner(function: Function) -> CaseRunner:
    """Wrap a trusted function, such as a reference solution, to run in this process."""

    def run_cases(cases: Sequence[Case]) -> list[Any]:
        return [decode_outcome(capture_outcome(function, deepcopy(case))) for case in cases]

    return run_cases


def _matches_expected(actual: Any, expected: Any) -> bool:
    """Compare recursively, with a tolerance on floats that accepts float32 results."""
    if isinstance(expected, Raised):
        return isinstance(actual, Raised) and expected.builtin_kind in actual.kinds
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return False
        return all(map(_matches_expected, actual, expected, strict=True))
    if isinstance(expected, float) and isinstance(actual, int | float):
        if abs(actual) >= 1e300:  # a huge integer would overflow in `isclose`
            return False
        return math.isclose(actual, expected, rel_tol=1e-4, abs_tol=1e-5)
    return bool(actual == expected)


class Check(NamedTuple):
    title: str
    points: float
    run: Callable[[CaseRunner, Random], Bars | None]


@dataclass
class Exercise:
    stub: Function  # its signature and docstring are the handout
    solution: Function
    lab: bool = False  # a lab is included only when selected by name
    checks: list[Check] = field(default_factory=list)
    misconceptions: dict[str, Function] = field(default_factory=dict)  # by diagnosis
    _result_cache: dict[Any, list[Any]] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.stub.__name__

    @property
    def points(self) -> float:
        return sum(check.points for check in self.checks)

    def check(self, points: float) -> Callable[[Function], Function]:
        """Register `function(student, rng)` as a check, which fails by raising `WrongAnswerError`.

        Its docstring is the check's title, and also seeds `rng`. It may return `Bars`.
        """

        def decorator(function: Function) -> Function:
            title = inspect.getdoc(function) or function.__name__
            self.checks.append(Check(title, points, function))
            return function

        return decorator

    def misconception(self, function: Function) -> Function:
        """Register a wrong solution. Its docstring is the diagnosis for matching results."""
        words = (function.__doc__ or function.__name__).split()
        self.misconceptions[" ".join(words)] = function
        return function

    def compare(self, student: CaseRunner, cases: Iterable[Case]) -> None:
        """Raise `WrongAnswerError` for the shortest case whose result is not `solution`'s."""
        cases = sorted(cases, key=lambda case: len(self._format_call(case)))
        results = student(cases)
        expected_results = self.compute_results(self.solution, cases)
        for case, actual, expected in zip(cases, results, expected_results, strict=True):
            is_exception = isinstance(expected, Raised)
            if is_exception and expected.builtin_kind != "ValueError":
                call = self._format_call(case)
                raise RuntimeError(f"the reference solution failed on {call}: {expected!r}")
            if not _matches_expected(actual, expected):
                description = expected.builtin_kind if is_exception else format_value(expected)
                raise self.wrong(case, description, actual, self._find_diagnosis(cases, results))

    def wrong(
        self, case: Case, expected: str, got: Any, misconception: str = ""
    ) -> WrongAnswerError:
        """Return the error for a check to raise. `expected` describes the correct result."""
        return WrongAnswerError(self._format_call(case), expected, format_value(got), misconception)

    def compute_results(self, function: Function, cases: Sequence[Case]) -> list[Any]:
        """Run a trusted function. The results are cached: every student gets the same cases."""
        key = (function, repr(cases))
        if key not in self._result_cache:
            self._result_cache[key] = make_local_runner(function)(cases)
        return self._result_cache[key]

    def make_rng(self, check: Check, seed: int) -> Random:
        return Random(f"{seed} {self.name} {check.title}")

    def _find_diagnosis(self, cases: Sequence[Case], results: list[Any]) -> str:
        for diagnosis, function in self.misconceptions.items():
            if _matches_expected(results, self.compute_results(function, cases)):
                return diagnosis
        return ""

    def _format_call(self, case: Case) -> str:
        arguments = [value.__name__ if callable(value) else format_value(value) for value in case]
        return f"{self.name}({', '.join(arguments)})"


def _load_exercise(file: Path, verify: bool) -> Exercise:
    """`verify` runs the checks on the reference solution, to catch their bugs before grading."""
    try:
        exercise = runpy.run_path(str(file)).get("exercise")
        if verify and isinstance(exercise, Exercise):
            for check in exercise.checks:
                check.run(make_local_runner(exercise.solution), exercise.make_rng(check, seed=0))
    except WrongAnswerError as error:
        raise InputError(f"{file}: the reference solution fails a check: {error}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        location = f"{file}, line {lines[-1]}" if lines else file
        raise InputError(f"{location}: {type(error).__name__}: {error}") from error
    if not isinstance(exercise, Exercise) or not exercise.checks:
        raise InputError(f"{file} must define `exercise = Exercise(stub, solution)` and a check")
    return exercise


def _load_directory(directory: Path, verify: bool) -> list[Exercise]:
    files = sorted(directory.glob("*.py"))
    if not files:
        raise InputError(f"there is no exercise file (*.py) in {directory}")
    files = [file for file in files if not file.name.startswith(("test_", "conftest", "_"))]
    return [_load_exercise(file, verify) for file in files]


def load_public_exercises() -> list[Exercise]:
    if str(PUBLIC_DIRECTORY) not in sys.path:
        sys.path.append(str(PUBLIC_DIRECTORY))  # the files import their shared `_*.py` modules
    return _load_directory(PUBLIC_DIRECTORY, verify=False)


def load_private_exercises(directory: Path | None) -> list[Exercise]:
    return _load_directory(directory, verify=True) if directory else []


def select_exercises(exercises: Sequence[Exercise], names: Sequence[str] | None) -> list[Exercise]:
    """Return those in `names`, or by default all but the labs. The last of equal names wins."""
    by_name = {exercise.name: exercise for exercise in exercises}
    if not names:
        return [exercise for exercise in by_name.values() if not exercise.lab]
    for name in names:
        if name not in by_name:
            raise make_unknown_name_error(name, list(by_name), "exercise")
    return [exercise for name, exercise in by_name.items() if name in names]


def load_exercises(
    private_directory: Path | None = None, names: Sequence[str] | None = None
) -> list[Exercise]:
    exercises = load_public_exercises() + load_private_exercises(private_directory)
    return select_exercises(exercises, names)
