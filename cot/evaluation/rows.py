"""Read the rows of a CSV, JSONL or JSON file, each as a dictionary of its fields.

Field names are normalised: "Final_Answer" is "final answer". A nested one is "question.stem".
"""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from cot.errors import InputError
from cot.storage.tables import normalize_column_name, read_table, read_text, unescape_formula

_MAX_DEPTH = 4  # of nested fields


class Row(NamedTuple):
    location: str  # the file and the line, for error messages
    cells: dict[str, Any]
    delimiter: str = ""  # empty unless the file is a CSV

    def find_field(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if name in self.cells), None)

    def make_missing_field_error(self, name: str, hint: str = "check its name") -> InputError:
        field_names = ", ".join(self.cells)[:200]
        return InputError(f"{self.location}: no field {name!r} among {field_names}; {hint}")

    def get_value(self, name: str) -> Any:
        if name not in self.cells:
            raise self.make_missing_field_error(name)
        return self.cells[name]

    def get_text(self, name: str) -> str:
        value = self.get_value(name)
        if isinstance(value, list | dict):
            raise InputError(
                f"{self.location}: {name!r} must be a text or number, not {value!r:.40}"
            )
        return "" if value is None else unescape_formula(str(value))


def read_rows(path: Path, *headers: Sequence[str]) -> Iterator[Row]:
    """Read the rows. Each of `headers` is a set of field names that identifies the header row."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    known_fields = set(chain.from_iterable(headers))
    if path.suffix.lower() in (".jsonl", ".json", ".ndjson"):
        for location, record in _read_json_records(path, known_fields):
            if not isinstance(record, dict):
                raise InputError(f"{location}: not a JSON object")
            yield Row(location, _flatten_record(record))
        return

    table = read_table(path, *headers)
    for name in filter(table.has_column, known_fields):
        table.get_column_index(name)  # raises if two columns have this name
    names = [normalize_column_name(title) for title in table.header]
    for line_number, texts in table.rows.items():
        cells = {name: text.replace("\r\n", "\n") for name, text in zip(names, texts, strict=True)}
        yield Row(f"{path}, line {line_number}", cells, table.delimiter)


def parse_literal(cell: str) -> Any:
    """Parse a list or a dictionary as pandas writes it in a cell. Return None if that fails."""
    try:
        return ast.literal_eval(cell)
    except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
        return None


def _read_json_records(path: Path, known_fields: set[str]) -> Iterator[tuple[str, Any]]:
    """Yield (location, record) from JSON lines, a JSON list, or an object that wraps one list."""
    text = read_text(path)
    all_lines = re.split(r"\r\n?|\n", text)  # `splitlines` would also split within a JSON string
    lines = {number: line for number, line in enumerate(all_lines, 1) if line.strip()}
    first_line = next(iter(lines.values()), "{}").strip()
    if first_line.startswith("{") and first_line.endswith("}") and len(lines) != 1:
        for number, line in lines.items():
            yield f"{path}, line {number}", _parse_json(line, path, number)
        return

    document = _parse_json(text, path, 1)
    if isinstance(document, dict) and known_fields.isdisjoint(_flatten_record(document)):
        lists = [value for value in document.values() if isinstance(value, list)]
        tables = [items for items in lists if items and isinstance(items[0], dict)]
        document = tables[0] if len(tables) == 1 else document
    for number, record in enumerate(document if isinstance(document, list) else [document], 1):
        yield f"{path}, item {number}", record


def _parse_json(text: str, path: Path, line_number: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line_number += error.lineno - 1
        raise InputError(f"{path}, line {line_number}: not a JSON object ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, line {line_number}: not a JSON object ({error})") from None


def _flatten_record(record: Mapping[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    cells = {}
    for name, value in record.items():
        key = prefix + normalize_column_name(name)
        cells[key] = value
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            cells |= _flatten_record(value, f"{key}.", depth + 1)
    return cells
