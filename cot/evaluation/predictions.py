"""Read a file of saved model replies, and match each row to its question."""

import unicodedata
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cot.core import Prompt, Trace
from cot.errors import InputError
from cot.evaluation.files import ID_KEYS, find_stem_fields, join_fields
from cot.evaluation.rows import Row, parse_literal, read_rows
from cot.storage.spreadsheet_numbers import normalize_integer
from cot.storage.tables import normalize_column_name
from cot.tasks.dataset import Dataset

_COMPLETION_KEYS = ("completion", "prediction", "response", "replies")  # the last is `cot eval`'s


def read_predictions(path: Path, field: str | None = None) -> list[tuple[Row, list[Trace]]]:
    """Return each row with its replies. A row has several if `field` holds a list."""
    names = [normalize_column_name(field)] if field else _COMPLETION_KEYS
    predictions = []
    for row in read_rows(path, *([name] for name in names)):
        name = row.find_field(names)
        if name is None:
            raise row.make_missing_field_error(names[0], "name it with --completion-field")
        replies = row.cells[name]
        if not isinstance(replies, list):
            text = row.get_text(name)
            is_list_cell = row.delimiter and text.startswith(("['", '["'))
            replies = (parse_literal(text) if is_list_cell else None) or [text]
        predictions.append((row, [_parse_trace(reply, row) for reply in replies]))
    return predictions


def _parse_trace(reply: object, row: Row) -> Trace:
    saved: dict[str, Any] = reply if isinstance(reply, dict) else {"text": reply or ""}
    if not isinstance(saved.get("text"), str):
        raise InputError(f"{row.location}: each of the replies must be a text, not {reply!r:.40}")
    tokens, logprobs, margins = (saved.get(key, []) for key in ("tokens", "logprobs", "margins"))
    return Trace(Prompt(""), saved["text"], tokens, logprobs, margins, saved.get("stop", "end"))


def match_question_indices(rows: Sequence[Row], data: Dataset) -> list[int]:
    """Return each row's index in `data.test`: by its question, else its id, else its position."""
    data_rows = [entry.row for entry in data.entries]
    ids = [row.get_text(name) for row in data_rows if (name := row.find_field(ID_KEYS))]
    by_id = {_normalize_key(id): i for i, id in enumerate(ids or map(str, range(len(data.test))))}
    by_text: defaultdict[str, deque[int]] = defaultdict(deque)  # a question may be repeated
    for i, question in enumerate(data.test):
        by_text[_normalize_key(question.text)].append(i)
    for i, entry in enumerate(data.entries):
        if entry.options:  # a row may omit the options
            by_text[_normalize_key(entry.stem)].append(i)

    data_fields = data.entries[0].stem_fields if data.entries else []
    indices: dict[int, None] = {}  # an ordered set
    for position, row in enumerate(rows):
        has_data_fields = data_fields and all(name in row.cells for name in data_fields)
        text = join_fields(row, data_fields if has_data_fields else find_stem_fields(row))
        matches = by_text[_normalize_key(text)]
        if "input" in find_stem_fields(row) and not matches:
            text = ""  # that field often holds the whole prompt
        id_field = row.find_field(ID_KEYS)
        label = text or (row.get_text(id_field) if id_field else "")
        if text and (matches or not (id_field and ids)):
            # The last match is never removed, so that a further row is reported as a duplicate.
            index = matches.popleft() if len(matches) > 1 else next(iter(matches), None)
        elif id_field:
            index = by_id.get(_normalize_key(row.get_text(id_field)))
        else:
            index = position
        if index is None:
            hint = "" if text or ids else "; it has no ids, so its rows are numbered from 0"
            raise InputError(f"{row.location}: the data has no question {label[:60]!r}{hint}")
        if index in indices:
            raise InputError(f"{row.location}: the question {label[:60]!r} is answered twice")
        indices[index] = None
    return list(indices)


def _normalize_key(text: str) -> str:
    """Undo what editors and spreadsheets change: Unicode composition, whitespace, 7 as 7.0."""
    words = unicodedata.normalize("NFC", text).split()
    return normalize_integer(" ".join(words))
