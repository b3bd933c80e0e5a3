"""The grader's input tables: a Canvas or Moodle gradebook, and adjustments.csv."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from cot.errors import InputError
from cot.storage.files import write_atomically
from cot.storage.outputs import OutputDirectory
from cot.storage.spreadsheet_numbers import (
    is_ambiguous_number,
    normalize_integer,
    normalize_number,
    parse_number,
)
from cot.storage.tables import (
    Table,
    encode_table,
    escape_control_characters,
    normalize_column_name,
    read_table,
    unescape_formula,
)

# The columns that identify each kind of table.
_CANVAS_HEADER = ("Student", "ID")
_CANVAS_SPLIT_NAME_HEADER = ("LastName", "FirstName", "ID")
_MOODLE_HEADER = ("Identifier", "Grade")
_ADJUSTMENTS_HEADER = ("id", "points", "reason")

_MAX_GRADE_COLUMN = "Maximum Grade"  # Moodle's; Canvas has the row "Points Possible" instead
_COMMENTS_COLUMN = "Feedback comments"

Adjustments = Mapping[str, list[tuple[float, str]]]  # (points, reason) pairs, by student id


class Enrollment(NamedTuple):
    """A student's row in the gradebook."""

    line_number: int
    name: str
    max_grade: float
    late: bool  # Moodle records this only in the gradebook
    group: str


class Gradebook(NamedTuple):
    table: Table
    grade_column: int
    students: dict[str, Enrollment]  # by id
    decimal_separator: str

    @property
    def roster(self) -> dict[str, str]:
        return {id: student.name for id, student in self.students.items()}

    def is_excused(self, id: str) -> bool:
        if id not in self.students:
            return False
        row = self.table.rows[self.students[id].line_number]
        return normalize_column_name(row[self.grade_column]) in ("ex", "excused")

    def write_scores(
        self, directory: OutputDirectory, scores: Mapping[str, tuple[float, str]]
    ) -> list[str]:
        """Write a filled copy as gradebook.csv, and return notices about the existing grades.

        `scores` maps an id to the fraction of the maximum grade and a comment.
        """
        notices = []
        rows = {line_number: list(row) for line_number, row in self.table.rows.items()}
        for id, (fraction, comment) in scores.items():
            if id not in self.students or self.is_excused(id):
                continue
            student = self.students[id]
            row = rows[student.line_number]
            old = row[self.grade_column].strip()
            new = f"{fraction * student.max_grade:.2f}"
            row[self.grade_column] = new.replace(".", self.decimal_separator)
            if old and normalize_number(old) not in (new, f"{float(new):g}"):
                notices.append(f"{student.name} ({id}): the gradebook had {old}, and now has {new}")
            if self.table.has_column(_COMMENTS_COLUMN):
                index = self.table.get_column_index(_COMMENTS_COLUMN)
                grader_text = re.sub(r"\s*\[cot: [^\]]*\]", "", row[index])  # from the last run
                comment = comment.replace("[", "(").replace("]", ")")  # the next run finds its end
                row[index] = f"{grader_text} [cot: {comment}]".strip()
        for id, student in self.students.items():
            grade = rows[student.line_number][self.grade_column]
            if "," in grade and self.decimal_separator == ".":
                risk = "a site in English would drop its decimals"
                notices.append(f"{student.name} ({id}): the grade {grade} is unchanged, but {risk}")
        content = encode_table([self.table.header, *rows.values()], self.table.delimiter)
        directory.write_file("gradebook.csv", content)
        return [escape_control_characters(notice) for notice in notices]


def resolve_id(cell: str, known_ids: Collection[str] = ()) -> str:
    """Undo a spreadsheet's formatting of an id. One in `known_ids`, such as 1.0, is kept as is."""
    text = unescape_formula(cell)
    return text if text in known_ids else normalize_integer(text)


def _parse_numeric_id(cell: str, location: str) -> str:
    """Return "1234" for "1234", "Participant 1234", "1234.0" or "1,234"."""
    digits = resolve_id(re.sub(r"^'?([^\W\d]\D*)?", "", cell.strip()))
    if not digits.isdecimal():
        raise InputError(f"{location}: the id {cell!r} is not an integer")
    return str(int(digits))


def _parse_max_grade(cell: str, location: str) -> float:
    text = cell.strip()
    if not text:
        raise InputError(f"{location} is missing, so scores cannot be scaled; pass the full export")
    if is_ambiguous_number(normalize_number(text)):
        raise InputError(f"{location}: {text} could be thousands or decimals; drop the separator")
    max_grade = parse_number(text, location)
    if max_grade <= 0:
        raise InputError(f"{location} is {text}; set the assignment's points, and export it again")
    return max_grade


def _find_assignment_column(table: Table, requested: str | None) -> int:
    """Return the index of a Canvas assignment, whose title has the form "Quiz (123)"."""
    titles = []
    indices = []
    for index, title in enumerate(map(str.strip, table.header)):
        if match := re.fullmatch(r"(.*)\(\d+\)", title, re.DOTALL):
            titles.append(title)
            accepted = (normalize_column_name(title), normalize_column_name(match[1]))
            if not requested or normalize_column_name(requested) in accepted:
                indices.append(index)
    if len(indices) == 1:
        return indices[0]
    problem = "select the assignment with --column"
    if requested:
        problem = f"--column {requested!r} matches {len(indices)} assignments, expected 1"
    raise InputError(f"{problem}; {table.path} has: {', '.join(titles) or 'none'}")


def _get_cell(table: Table, row: list[str], title: str) -> str:
    return row[table.get_column_index(title)].strip() if table.has_column(title) else ""


def _get_name(table: Table, row: list[str]) -> str:
    titles = ("Student", "Full name", "LastName", "FirstName")
    parts = [_get_cell(table, row, title) for title in titles]
    return ", ".join(filter(None, parts))


def read_gradebook(path: Path, column: str | None) -> Gradebook:
    """Read a Canvas export or a Moodle worksheet. `column` is the title of a Canvas assignment."""
    table = read_table(path, _CANVAS_HEADER, _CANVAS_SPLIT_NAME_HEADER, _MOODLE_HEADER)
    is_canvas = not table.has_column("Identifier")
    if table.has_column("Scale") and not is_canvas:
        raise InputError(f"{path} grades on a scale of words; set the grade type to points")
    if column and not is_canvas:
        raise InputError(f"--column is for Canvas; the Moodle worksheet {path} has one assignment")
    id_column = table.get_column_index("ID" if is_canvas else "Identifier")
    grade_column = (
        _find_assignment_column(table, column) if is_canvas else table.get_column_index("Grade")
    )
    points_possible = ""
    for row in table.rows.values():  # sorting the sheet may have moved this row
        if normalize_column_name(_get_name(table, row)) == "points possible":
            points_possible = row[grade_column].strip()
            break

    students: dict[str, Enrollment] = {}
    for line_number, row in table.rows.items():
        location = f"{path}, line {line_number}"
        if not row[id_column].strip():
            continue
        id = _parse_numeric_id(row[id_column], location)
        if id in students:
            raise InputError(f"{location}: the id {row[id_column]!r} appears twice")
        if is_canvas:
            max_grade = _parse_max_grade(points_possible, f"{path}: Points Possible")
        else:
            cell = _get_cell(table, row, _MAX_GRADE_COLUMN)
            max_grade = _parse_max_grade(cell, f"{location}: {_MAX_GRADE_COLUMN}")
        late = bool(re.search(r"\blate\b", _get_cell(table, row, "Status"), re.IGNORECASE))
        group = re.sub("^[-–]$", "", _get_cell(table, row, "Group"))  # a dash means no group
        students[id] = Enrollment(line_number, _get_name(table, row), max_grade, late, group)

    # Moodle accepts a decimal point in every locale. For Canvas, follow "Points Possible".
    uses_comma = is_canvas and re.search(r",\d\d?$", points_possible)
    return Gradebook(table, grade_column, students, "," if uses_comma else ".")


def read_adjustments(path: Path, student_ids: Collection[str]) -> Adjustments:
    """Read the manual adjustments. A missing file is created with only its header."""
    if not path.exists():
        write_atomically(path, encode_table([_ADJUSTMENTS_HEADER]))
    table = read_table(path, _ADJUSTMENTS_HEADER)
    adjustments = defaultdict(list)
    for line_number, row in table.rows.items():
        location = f"{path}, line {line_number}"
        cell, points, reason = (_get_cell(table, row, title) for title in _ADJUSTMENTS_HEADER)
        id = resolve_id(cell, student_ids)
        if id not in student_ids:
            raise InputError(f"{location}: no student has the id {cell!r}")
        if not reason:
            raise InputError(f"{location}: an adjustment needs a reason")
        adjustments[id].append((parse_number(points, location), reason))
    return dict(adjustments)
