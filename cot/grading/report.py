"""A class's results, and their files: grades.csv, feedback pages and summary.html."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import NamedTuple

from cot.documents.pages import render_template
from cot.errors import InputError
from cot.grading.exercise import Exercise
from cot.grading.grader import Grade
from cot.grading.lms.gradebook import Adjustments, Gradebook, resolve_id
from cot.grading.submissions import Submission
from cot.stats import exact
from cot.storage.files import hash_values
from cot.storage.outputs import OutputDirectory
from cot.storage.spreadsheet_numbers import normalize_number
from cot.storage.tables import encode_table, escape_control_characters, escape_formula, read_table
lazy from cot.documents import plots


class StudentResult(NamedTuple):
    """One student's grade. It omits the feedback, to bound the memory use of a large class."""

    student: str
    id: str
    late: bool
    status: str  # as in `Grade`
    score: float | None  # including the adjustments; None if there is no score yet
    earned: dict[str, float]  # the points by exercise; empty if there is no score yet
    message: str
    page: str  # the feedback page, relative to the output directory
    skipped: Sequence[str]
    reasons: list[str]  # each adjustment's points and reason

    @property
    def label(self) -> str:
        if self.student == self.id:
            return self.student
        return f"{self.student} ({escape_control_characters(self.id)})"


def _make_page_path(submission: Submission) -> str:
    """Return a relative path of safe characters only, since the name and the id are untrusted."""
    name = re.sub(r"\W+", "-", submission.student).strip("-")[:50]
    id = submission.id
    suffix = id if re.fullmatch("[0-9]{1,20}", id) else hash_values(id)[:6]
    return f"feedback/{name}-{suffix}.html"


@dataclass
class ClassReport:
    directory: OutputDirectory
    exercises: Sequence[Exercise]
    adjustments: Adjustments
    gradebook: Gradebook | None
    results: list[StudentResult] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # for the grader to review
    # The number of students, by (exercise, diagnosis).
    misconception_counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def max_score(self) -> float:
        return sum(exercise.points for exercise in self.exercises)

    def add_grade(self, submission: Submission, grade: Grade) -> None:
        """Record the student's result, and write their feedback page."""
        result = self._make_result(submission, grade)
        self.results.append(result)
        self.notices += self._list_notices(result, grade)
        diagnosed = [score for score in grade.marks if score.misconception]
        misconceptions = {(score.exercise, score.misconception) for score in diagnosed}
        self.misconception_counts.update(sorted(misconceptions))  # a reproducible order of ties
        page = render_template("feedback.html", row=result, points=self.max_score, grade=grade)
        self.directory.write_file(result.page, page)

    def write_class_files(self) -> None:
        """Write grades.csv, gradebook.csv and summary.html, after the last `add_grade`."""
        self.notices += self._list_changes(self.directory.path / "grades.csv")
        self._write_grades()
        if self.gradebook:
            self.notices += self.gradebook.write_scores(self.directory, self._collect_scores())
        self.directory.rename_user_file("summary.html")  # first, so that the summary reports it
        for name, new_name in self.directory.renamed.items():
            hint = "changes belong in adjustments.csv"
            self.notices.append(f"{name} had been edited and is kept as {new_name}; {hint}")
        self._write_summary()
        self._remove_stale_pages()

    def _make_result(self, submission: Submission, grade: Grade) -> StudentResult:
        adjustments = self.adjustments.get(submission.id, [])
        score = None
        earned = {}
        if grade.scored or (grade.status == "missing" and adjustments):
            score = max(0, grade.sum_earned_points() + sum(points for points, _ in adjustments))
            earned = {item.name: grade.sum_earned_points(item.name) for item in self.exercises}
        return StudentResult(
            student=escape_control_characters(submission.student),
            id=submission.id,
            late=submission.late,
            status=grade.status,
            score=score,
            earned=earned,
            message=escape_control_characters(grade.message),
            page=_make_page_path(submission),
            skipped=[escape_control_characters(statement) for statement in grade.skipped],
            reasons=[f"{points:+g} {reason}" for points, reason in adjustments],
        )

    def _list_notices(self, result: StudentResult, grade: Grade) -> Iterator[str]:
        label = result.label
        if result.status != "graded":
            yield f"{label}: {result.status}: {result.message}"
        elif not any(result.earned.values()):
            yield f"{label}: no check passed"
        if result.skipped:
            remainder = f", and {len(result.skipped) - 3} more" if result.skipped[3:] else ""
            yield f"{label}: skipped: {'; '.join(result.skipped[:3])}{remainder}"
        if result.reasons and result.score is None:
            yield f"{label}: the adjustment is pending until there is a score"
        if result.score is not None and result.score > self.max_score:
            yield f"{label}: adjusted to {result.score:g}, above the maximum of {self.max_score:g}"
        if self.gradebook and self.gradebook.is_excused(result.id):
            yield f"{label}: excused in the gradebook, so that cell is unchanged"
        if grade.copied:
            yield f"{label}: looks like a copy of the public solution to {', '.join(grade.copied)}"
        if self.gradebook and result.id not in self.gradebook.students:
            yield f"{label}: not in the gradebook"

    def _list_changes(self, path: Path) -> Iterator[str]:
        """Yield a notice for each student whose points differ from the previous grades.csv."""
        names = [exercise.name for exercise in self.exercises]
        try:
            table = read_table(path, ["id", *names])
        except OSError, InputError:  # the file is missing, or was edited and no longer parses
            return
        ids = {result.id for result in self.results}
        id_column = table.get_column_index("id")
        previous_rows = {resolve_id(row[id_column], ids): row for row in table.rows.values()}
        for result in (result for result in self.results if result.id in previous_rows):
            changes = []
            for name in names:
                cell = previous_rows[result.id][table.get_column_index(name)]
                old = normalize_number(cell) or "unscored"
                new = f"{result.earned[name]:g}" if result.earned else "unscored"
                if old != new:
                    changes.append(escape_control_characters(f"{name} was {old}, and is now {new}"))
            if changes:
                yield f"{result.label}: changed since the last run: {'; '.join(changes)}"

    def _write_grades(self) -> None:
        names = [exercise.name for exercise in self.exercises]
        rows = [["student", "id", "status", "late", "score", "max_score", *names]]
        for result in self.results:
            id = escape_formula(escape_control_characters(result.id))
            row = [escape_formula(result.student), id, result.status, str(result.late).lower()]
            for number in [result.score, self.max_score, *map(result.earned.get, names)]:
                row.append("" if number is None else f"{number:g}")
            rows.append(row)
        self.directory.write_file("grades.csv", encode_table(rows))

    def _collect_scores(self) -> dict[str, tuple[float, str]]:
        """Return, by id, the fraction of `max_score` and the comment for the gradebook."""
        scores = {}
        for result in self.results:
            # A missing student may have an extension, so their cell is left unchanged.
            if result.score is None or (result.status == "missing" and not result.reasons):
                continue
            parts = [result.message] if result.message else []
            for exercise in self.exercises:
                earned = result.earned[exercise.name]
                parts.append(f"{exercise.name} {earned:g}/{exercise.points:g}")
            comment = escape("; ".join(parts + result.reasons))  # Moodle renders it as HTML
            scores[result.id] = (result.score / self.max_score, comment)
        return scores

    def _write_summary(self) -> None:
        graded = [result for result in self.results if result.status == "graded"]
        percentages = []
        for exercise in self.exercises:
            total = sum(result.earned[exercise.name] for result in graded)
            possible = exercise.points * len(graded)
            percentages.append((exercise.name, exact(round(100 * total / (possible or 1)))))
        plot = plots.draw_bar_chart(percentages, "mean share of the points (%)")
        page = render_template(
            "summary.html",
            rows=self.results,
            points=self.max_score,
            counts=Counter(result.status for result in self.results),
            plot=plots.render_plot(plot, "svg"),
            common=self.misconception_counts.most_common(10),
            notices=self.notices,
        )
        self.directory.write_file("summary.html", page)

    def _remove_stale_pages(self) -> None:
        """Delete the feedback pages that were written under a student's previous name."""
        # A case-insensitive file system keeps a replaced file's old letter case.
        current_names = {Path(result.page).name.casefold() for result in self.results}
        suffixes = {name.rpartition("-")[2] for name in current_names}
        for page in list(self.directory.path.glob("feedback/*.html")):
            suffix = page.name.rpartition("-")[2]
            if suffix in suffixes and page.name.casefold() not in current_names:
                self.directory.remove_file(f"feedback/{page.name}")
