"""Grades one submission: each check gives a `CheckScore`, and together they form a `Grade`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from cot.errors import (
    AmbiguousSubmissionError,
    CorruptFileError,
    UnreadableSubmissionError,
    WorkerStoppedError,
    WrongAnswerError,
)
from cot.grading.exercise import Case, CaseRunner, Exercise, Raised
from cot.grading.sandbox.launcher import Sandbox
from cot.grading.sandbox.session import Session
from cot.grading.similarity import is_copied, normalize_source
from cot.grading.solution import Solution, find_solution
from cot.grading.submissions import Submission
from cot.stats import Figure
from cot.storage.files import hash_values, report_corrupt_file, write_atomically
from cot.storage.migrations import FORMAT_VERSION, read_json
lazy from cot.documents import plots


@dataclass(frozen=True)
class CheckScore:
    exercise: str
    check: str
    points: float
    earned: float
    feedback: str = ""  # empty if the check passed
    misconception: str = ""
    bars: dict[str, Sequence[Any]] = field(default_factory=dict)  # `Figure` fields, by label

    def format_measurements(self) -> list[str]:
        return [f"{label}: {Figure(*fields)}" for label, fields in self.bars.items()]

    def render_plot(self, file_format: str) -> bytes:
        figures = [(label, Figure(*fields)) for label, fields in self.bars.items()]
        return plots.render_plot(plots.draw_bar_chart(figures, "right (%)"), file_format)


@dataclass(frozen=True)
class Grade:
    status: Literal["graded", "missing", "unreadable", "grader-error"]
    scored: bool = True  # False after a grader error, or if the submission needs manual review
    message: str = ""
    marks: Sequence[CheckScore] = ()
    copied: Sequence[str] = ()  # the exercises whose code matches the reference solution
    skipped: Sequence[str] = ()  # the statements skipped while loading, with the reasons

    def sum_earned_points(self, exercise: str | None = None) -> float:
        """Return the points earned on `exercise`, or by default on all exercises."""
        return sum(result.earned for result in self.marks if exercise in (None, result.exercise))


def read_grade(path: Path) -> Grade:
    fields = read_json(path)["grade"]
    results = [CheckScore(**result) for result in fields.pop("marks")]
    grade = Grade(**fields, marks=results)
    texts = [grade.message, *grade.copied, *grade.skipped, *(result.feedback for result in results)]
    are_points_valid = all(0 <= result.earned <= result.points for result in results)
    if not are_points_valid or not all(isinstance(text, str) for text in texts):
        raise ValueError("points are out of range, or a text field is not a string")
    return grade


def _format_feedback(error: WrongAnswerError, results: Sequence[object]) -> str:
    """Return the check's message, with a hint if `results` show a beginner's mistake."""
    raised = [result for result in results if isinstance(result, Raised)]
    if raised and raised[0].kinds[0] == "NotImplementedError":
        return "Not finished: the function raises NotImplementedError."
    if raised and len(raised) == len(results):
        is_mentioned = any(result.kinds[0] in str(error) for result in raised)
        if not is_mentioned:
            return f"{error}\nIt raised {raised[0]!r}"
    if len(results) > 1 and all(result is None for result in results):
        return f"{error}\nEvery call returned None; is a `return` missing?"
    return str(error)


def run_checks(exercise: Exercise, student: CaseRunner, seed: int) -> Iterator[CheckScore]:
    last_results: list[object] = []

    def record_results(cases: Sequence[Case]) -> list[object]:
        last_results[:] = student(cases)
        return list(last_results)

    is_stopped = False
    for check in exercise.checks:
        identity = (exercise.name, check.title, check.points)
        if is_stopped:
            yield CheckScore(*identity, 0, "Not run, because a previous check was stopped.")
            continue
        try:
            bars = check.run(record_results, exercise.make_rng(check, seed))
        except WrongAnswerError as error:
            feedback = _format_feedback(error, last_results)
            measured = dict(error.bars or {})
            yield CheckScore(*identity, error.earned, feedback, error.misconception, measured)
        except WorkerStoppedError as error:
            is_stopped = True
            yield CheckScore(*identity, 0, f"{exercise.name}: {error}")
        else:
            measured = dict(bars) if isinstance(bars, Mapping) else {}
            yield CheckScore(*identity, check.points, bars=measured)


@dataclass(frozen=True)
class Grader:
    exercises: Sequence[Exercise]
    sandbox: Sandbox
    seed: int = 0
    cache_directory: Path | None = None  # stores each grade, so that an interrupted run resumes
    code_digest: str = ""  # part of the cache key

    def grade_submission(self, submission: Submission) -> Grade:
        """Return any failure as a `Grade`, since one submission must not stop the batch."""
        if not submission.entries:
            note = submission.missing_note
            message = f"no submission; {note}" if note else "no submission"
            return Grade("missing", scored=not note, message=message)
        try:
            return self._grade_with_cache(submission)
        except AmbiguousSubmissionError as error:
            return Grade("unreadable", scored=False, message=str(error))
        except UnreadableSubmissionError as error:
            return Grade("unreadable", message=str(error))
        except Exception as error:
            return Grade("grader-error", scored=False, message=f"{type(error).__name__}: {error}")

    def _grade_with_cache(self, submission: Submission) -> Grade:
        names = [exercise.name for exercise in self.exercises]
        solution = find_solution(submission.read_files(), names)
        if self.cache_directory is None:
            return self._grade_solution(solution)

        limits = (self.sandbox.kind, self.sandbox.cpu_seconds, self.sandbox.memory_megabytes)
        key = hash_values(submission.id, solution, names, self.seed, self.code_digest, limits)
        path = self.cache_directory / f"{key}.json"
        with suppress(FileNotFoundError, CorruptFileError), report_corrupt_file(path, ""):
            return read_grade(path)  # a missing or corrupt record is recomputed
        grade = self._grade_solution(solution)
        record = {"id": submission.id, "seed": self.seed, "grade": asdict(grade)}
        write_atomically(path, json.dumps({"format": FORMAT_VERSION, **record}))
        return grade

    def _grade_solution(self, solution: Solution) -> Grade:
        results: list[CheckScore] = []
        try:
            with closing(Session(solution, self.sandbox)) as session:
                for exercise in self.exercises:
                    with session.open_exercise(exercise.name) as student:
                        results += run_checks(exercise, student, self.seed)
        except WorkerStoppedError as error:
            return Grade("unreadable", message=f"{solution.main_file} could not be loaded: {error}")
        code = normalize_source(solution.join_sources())
        copied = [item.name for item in self.exercises if is_copied(item.solution, code)]
        return Grade("graded", marks=results, copied=copied, skipped=session.skipped)
