"""Multiple-choice questions: parse a row's options, and resolve its answer to a letter.

>>> row = Row("line 1", {"options": ["A)4", "B)7"]})
>>> options = read_options(row, ["options"])
>>> options, resolve_answer_letters([row], [options], ["7"])
(['4', '7'], ['B'])
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase as LETTERS
from typing import Any

from cot.errors import InputError
from cot.evaluation.rows import Row, parse_literal

_LIST_FIELDS = ("question.choices", "choices", "options")  # one field has all the options
_NUMBERED_FIELD = re.compile(r"(?:option|choice) ?(?:[a-j]|\d{1,2})")  # one field per option


def find_option_fields(row: Row, answer: str) -> list[str]:
    if name := row.find_field(_LIST_FIELDS):
        return [name]
    numbered = [name for name in row.cells if _NUMBERED_FIELD.fullmatch(name)]
    lettered = [letter for letter in "abcdefghij" if letter in row.cells]
    # Numeric columns a and b could be operands, unless the answer is one of those letters.
    has_words = any(re.search(r"[^\W\d]", str(row.cells[letter])) for letter in lettered)
    names = numbered or (lettered if has_words or answer.strip("() ").lower() in lettered else [])
    return names if len(names) > 1 else []


def read_options(row: Row, fields: Sequence[str]) -> list[str]:
    if len(fields) == 1:
        options = _parse_options(row.get_value(fields[0]))
    else:
        options = [row.get_text(name).strip() for name in fields]
    while options and not options[-1]:  # a table has columns for the question with most options
        options.pop()
    if options and not 2 <= len(options) <= len(LETTERS):
        raise InputError(
            f"{row.location}: {fields[0]!r} must list 2 to {len(LETTERS)} options, not "
            f'{len(options)}, as in ["red", "blue"] or "A) red B) blue"'
        )
    # Some datasets prefix each option with its letter.
    labels = [rf"^(?:\(?{letter} ?[).:] *)+" for letter in LETTERS]
    if all(map(re.match, labels, options, strict=False)):
        return [re.sub(label, "", option) for label, option in zip(labels, options, strict=False)]
    return options


def _parse_options(value: Any) -> list[str]:
    """Accept a list of texts or of {"text": ...}, {"text": [...]}, {"A": ...}, or a CSV cell."""
    if isinstance(value, dict):
        value = value["text"] if "text" in value else [value[key] for key in sorted(value)]
        return _parse_options(value)
    if isinstance(value, list):
        texts = [item.get("text", item) if isinstance(item, dict) else item for item in value]
        return [str(text).strip() for text in texts]
    if not isinstance(value, str):
        return [] if value is None else [str(value)]

    cell = value.strip()
    if cell.startswith(("[", "{")) and (literal := parse_literal(cell)) is not None:
        with suppress(TypeError, ValueError):  # such as keys that cannot be sorted
            return _parse_options(literal)
    for separator in (r"\n", r"\|", r";", r",?\s(?=\(?[B-J]\))"):
        if re.search(separator, cell):
            return [part.strip() for part in re.split(separator, cell)]
    return [cell]


def format_options(options: Sequence[str]) -> str:
    """List the options in the format of BIG-Bench Hard."""
    lines = [f"({letter}) {option}" for letter, option in zip(LETTERS, options, strict=False)]
    return "\n".join(["Options:", *lines])


def resolve_answer_letters(
    rows: Sequence[Row], options: Sequence[Sequence[str]], answers: Sequence[str]
) -> list[str]:
    """Return the letter of each row's correct option. One convention must fit all the rows."""
    by_row = list(map(_interpret_answer, answers, options, strict=True))
    letters = {convention: [row[convention] for row in by_row] for convention in by_row[0]}
    best = min(letters, key=lambda convention: letters[convention].count(""))  # ties: the first
    if "" in letters[best]:
        index = letters[best].index("")
        raise InputError(
            f"{rows[index].location}: the answer {answers[index]!r} does not name an option "
            "in the way that the other answers do, by its letter, its text or its number"
        )
    if best == "text" and all(letters["0-based"]) and letters["0-based"] != letters["text"]:
        raise InputError(
            f"{rows[0].location}: is the answer {answers[0]!r} an option's text, or its number? "
            "Write the answers as letters"
        )
    return letters[best]


def _interpret_answer(answer: str, options: Sequence[str]) -> dict[str, str]:
    """Map each convention to the letter of the option that `answer` denotes under it, or to ""."""
    letter = re.fullmatch(r"\(?([A-Z])[).]?", answer.upper())
    letter_index = LETTERS.index(letter[1]) if letter else -1
    number = int(float(answer)) if re.fullmatch(r"[1-9]?[0-9](\.0)?", answer) else -1
    texts = [option.casefold() for option in options]
    indices = {
        "letter": letter_index,
        "text": texts.index(answer.casefold()) if answer.casefold() in texts else -1,
        "0-based": number,
        "1-based": number - 1,
        "letter or 1-based": letter_index if letter else number - 1,  # ARC mixes the two
    }
    return {name: LETTERS[i] if 0 <= i < len(options) else "" for name, i in indices.items()}
