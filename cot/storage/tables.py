"""Read and write CSV files as spreadsheets save them, and escape untrusted text."""

import csv
import io
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cot.errors import InputError, MissingHeaderError

_MAX_BYTES = 200 * 2**20
_MAX_HEADER_LINE = 50  # a spreadsheet may have title rows above the header
_DELIMITERS = ",;\t|"


def read_text(path: Path) -> str:
    """Decode a file by its byte order mark, else as UTF-8, else as Windows-1252."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {_MAX_BYTES // 2**20} MB")
    import_mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")  # skips the library's HTML parsers, which take 50 ms to import
    try:
        from bs4 import UnicodeDammit
    finally:
        sys.set_lazy_imports(import_mode)
    logging.getLogger("bs4.dammit").setLevel("ERROR")  # it warns about an empty file
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    # If those encodings fail, the library guesses another or substitutes characters.
    is_expected = str(decoded.original_encoding).startswith(("utf-", "windows-1252"))
    if "\0" in text or not is_expected or (text and decoded.contains_replacement_characters):
        raise InputError(f"{path} is not text; save it as plain text or CSV, in UTF-8")
    return text


def normalize_column_name(name: str) -> str:
    """Normalise case and separators, so that "Student_ID" equals "student id"."""
    return " ".join(name.replace("_", " ").split()).casefold()


class Table(NamedTuple):
    path: Path
    header: list[str]
    rows: dict[int, list[str]]  # by their line number in the file
    delimiter: str

    def has_column(self, name: str) -> bool:
        return normalize_column_name(name) in map(normalize_column_name, self.header)

    def get_column_index(self, name: str) -> int:
        """Return the index of the only column with this name."""
        names = [normalize_column_name(title) for title in self.header]
        count = names.count(normalize_column_name(name))
        if count != 1:
            amount = "more than one" if count else "no"
            raise InputError(f"{self.path} has {amount} column {name!r}")
        return names.index(normalize_column_name(name))


def read_table(path: Path, *headers: Sequence[str]) -> Table:
    """Read a CSV file. Its header is the first row with all the columns of one of `headers`."""
    text = read_text(path)
    csv.field_size_limit(_MAX_BYTES)
    for delimiter in _DELIMITERS:
        lines = io.StringIO(text, newline="")  # the csv module needs the original line endings
        with suppress(csv.Error):  # the wrong delimiter, so try the next
            for line_number, line in enumerate(islice(lines, _MAX_HEADER_LINE), start=1):
                titles = next(csv.reader([line], delimiter=delimiter), [])
                table = Table(path, titles, {}, delimiter)
                if any(all(map(table.has_column, names)) for names in headers):
                    return table._replace(rows=_parse_rows(table, lines, line_number))
    expected = " or ".join(", ".join(names) for names in headers[:2])
    message = f"{path} needs a header with the columns {expected}; it begins {text[:80]!r}"
    raise MissingHeaderError(message)


def _parse_rows(table: Table, lines: Iterable[str], header_line: int) -> dict[int, list[str]]:
    """Parse the lines after the header, padded to its width. Skip blanks and repeated headers."""
    reader = csv.reader(lines, delimiter=table.delimiter, strict=True)
    width = len(table.header)
    rows = {}
    line = header_line + 1  # where the row starts; a quoted cell can span several lines
    try:
        for row in reader:
            if any(map(str.strip, row[width:])):
                hint = f"put quotes around a {table.delimiter!r}"
                raise InputError(f"{table.path}, line {line}: more cells than columns; {hint}")
            is_only_cell = len(row) == width == 1  # in a table of one column, "" is a value
            if row != table.header and (any(map(str.strip, row)) or is_only_cell):
                rows[line] = (row + [""] * width)[:width]
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{table.path}, line {line}: a quote is misplaced ({error})") from None
    return rows


def encode_table(rows: Iterable[Sequence[object]], delimiter: str = ",") -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    # utf-8-sig adds a byte order mark, without which Excel assumes the system's code page.
    return buffer.getvalue().encode("utf-8-sig", errors="replace")


def align_columns(rows: Sequence[Sequence[object]]) -> list[str]:
    """Return a line for each row, with each column padded to a common width."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return lines


def escape_control_characters(text: str) -> str:
    """Escape unprintable characters, so that `text` cannot send commands to a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to a cell that a spreadsheet would evaluate as a formula."""
    return f"'{text}" if re.match(r"\s*[-=+@]|[\t\r]", text) else text


def unescape_formula(cell: str) -> str:
    return cell[1:] if escape_formula(cell[1:]) == cell else cell
