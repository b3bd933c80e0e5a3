"""Read questions from a user's file, or from a dataset in its published layout.

The reader accepts whatever a spreadsheet's formatting leaves unambiguous, and otherwise raises an
InputError with the line number.
"""

import re
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mode
from typing import Literal, NamedTuple

from cot.answers import ANSWER_PARSERS, Kind
from cot.answers.maths import MathExpression, parse_formula
from cot.answers.spans import Span, find_answer_spans
from cot.answers.tokens import tokenize_text
from cot.core import Question
from cot.errors import InputError, MissingHeaderError
from cot.evaluation import choices
from cot.evaluation.rows import Row, read_rows
from cot.storage.spreadsheet_numbers import is_ambiguous_number, normalize_number
from cot.storage.tables import normalize_column_name

# The default names of each field, in order of precedence.
_QUESTION_KEYS = ("question.stem", "question", "problem", "squestion", "input")
_CONTEXT_KEYS = ("body", "context", "passage")  # prepended to the question
_ANSWER_KEYS = ("answer", "answerkey", "answer key", "target", "correct", "lsolutions", "final ans")
_STEPS_KEYS = ("chain", "solution", "rationale")
ID_KEYS = ("id", "unique id", "question id", "qid", "idx")

_FIELDS_HINT = "name them with --question-field and --answer-field"
_LATEX = re.compile(
    r"(?<![:\w]{2})\\[a-zA-Z]{2}|\d\\[a-z]{2}|[\w)}]\^[-\w{\\]|\w_\{|\$[^$\d ][^$]*\$"
)


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """How the questions are read and the replies are scored.

    Args:
        question_field: The file's field with the question; repeat the option to join several.
            A nested field is named as in question.stem.
        answer_field: The field with the correct answer.
        choices_field: The field with a list of options; or repeat it, with a field for each.
        rule: strict accepts only a stated answer, as in "The answer is 7". lenient falls back on
            the last one mentioned.
        kind: The type of the file's answers (default: inferred from them).
    """

    question_field: tuple[str, ...] = ()
    answer_field: str | None = None
    choices_field: tuple[str, ...] = ()
    rule: Literal["lenient", "strict"] = "lenient"
    kind: Kind | None = None

    @property
    def has_field_names(self) -> bool:
        return bool(self.question_field or self.answer_field or self.choices_field)


DEFAULT_OPTIONS = DataOptions()


class Entry(NamedTuple):
    """One parsed row of the file."""

    row: Row
    stem: str  # the question without its options
    options: list[str]
    answer: str
    steps: str
    stem_fields: list[str]
    unused_fields: list[str]  # the names of the fields that were ignored

    @property
    def text(self) -> str:
        return f"{self.stem}\n{choices.format_options(self.options)}" if self.options else self.stem


def read_questions(
    path: Path, options: DataOptions = DEFAULT_OPTIONS
) -> tuple[list[Question], Kind, list[Entry]]:
    """Return a file's questions, their kind of answer, and each question's parsed row."""
    answer_keys = [options.answer_field] if options.answer_field else _ANSWER_KEYS
    headers = product(options.question_field[:1] or _QUESTION_KEYS[1:], answer_keys)
    try:
        entries = [_parse_entry(row, options) for row in read_rows(path, *headers)]
    except MissingHeaderError as error:
        raise InputError(f"{error}. If they have other names, {_FIELDS_HINT}") from None
    if not entries:
        raise InputError(f"{path} has no questions")

    kind = options.kind
    answers = [entry.answer for entry in entries]
    if kind in (None, "choice") and all(entry.options for entry in entries):
        kind = "choice"
        rows = [entry.row for entry in entries]
        answers = choices.resolve_answer_letters(rows, [item.options for item in entries], answers)
    elif kind == "math" or (kind is None and any(map(_is_latex, answers))):
        kind = "math"
    else:
        answers = [_normalize_answer(entry.answer, entry.row) for entry in entries]
        kind = kind or _infer_common_kind(entries, answers)

    questions = []
    for entry, answer in zip(entries, answers, strict=True):
        value = _parse_answer(answer, kind, entry)
        ending = f"The answer is {format_answer(value) if kind == 'math' else answer}."
        questions.append(Question(entry.text, value, entry.steps and f"{entry.steps}\n{ending}"))
    return questions, kind, entries


def format_answer(value: Hashable) -> str:
    """Format an answer for a few-shot example."""
    return f"$\\boxed{{{value}}}$" if isinstance(value, MathExpression) else str(value)


def find_stem_fields(row: Row) -> list[str]:
    question = row.find_field(_QUESTION_KEYS)
    context = row.find_field(_CONTEXT_KEYS)
    return [name for name in (context, question) if name] if question else []


def join_fields(row: Row, names: Sequence[str]) -> str:
    """Join with a space, since SVAMP splits a sentence between its body and its question."""
    return " ".join(filter(None, (row.get_text(name).strip() for name in names)))


def _parse_entry(row: Row, fields: DataOptions) -> Entry:
    stem_fields = list(map(normalize_column_name, fields.question_field))
    stem_fields = stem_fields or find_stem_fields(row)
    answer_field = fields.answer_field or row.find_field(_ANSWER_KEYS)
    if not stem_fields or not answer_field:
        raise row.make_missing_field_error("answer" if stem_fields else "question", _FIELDS_HINT)
    answer_field = normalize_column_name(answer_field)

    stem = join_fields(row, stem_fields)
    if not row.get_text(stem_fields[-1]).strip():
        raise InputError(f"{row.location}: the question is empty")
    steps, answer = _split_steps_and_answer(row, answer_field)
    steps_field = row.find_field(_STEPS_KEYS)
    if steps_field and isinstance(row.cells[steps_field], str):
        steps = row.get_text(steps_field).strip() or steps
    option_fields = list(map(normalize_column_name, fields.choices_field))
    option_fields = option_fields or choices.find_option_fields(row, answer)
    options = choices.read_options(row, option_fields) if option_fields else []

    used = [*stem_fields, answer_field, *option_fields, *_STEPS_KEYS, *ID_KEYS]
    roots = {name.partition(".")[0] for name in used}
    unused = [name for name in row.cells if name and "." not in name and name not in roots]
    return Entry(row, stem, options, answer, steps, stem_fields, unused)


def _split_steps_and_answer(row: Row, field: str) -> tuple[str, str]:
    r"""GSM8K separates the steps from the answer by ####. MATH puts the answer in \boxed{}."""
    value = row.get_value(field)
    if field != "answer" and isinstance(value, list) and len(value) == 1:  # MultiArith's layout
        row = row._replace(cells={field: value[0]})
    steps, _, answer = row.get_text(field).rpartition("####")
    if "\\boxed" in answer:
        answer = next((span.text for span in find_answer_spans(answer) if span.enclosed), answer)
    answer = answer.strip().removeprefix("'")  # a spreadsheet marks a cell as text with '
    if not answer:
        raise InputError(f"{row.location}: the answer is empty")
    return re.sub(r"<<.*?>>", "", steps).strip(), answer  # <<2*3=6>> is a calculator annotation


def _normalize_answer(answer: str, row: Row) -> str:
    """Convert a number such as 1 250,5 to English notation. Return any other answer as is."""
    # Spreadsheets use semicolons as delimiters in the locales that have a decimal comma.
    if row.delimiter == ";" and is_ambiguous_number(answer):
        raise InputError(
            f"{row.location}: is {answer} a decimal, or over a thousand? "
            "Add a 0 to the end of a decimal, and write thousands without a separator"
        )
    number = normalize_number(answer)
    if number in (answer, answer.replace(",", ""), answer.replace(".", "")):
        return answer  # 1,250,000 is already English, and 192.168.100.200 may be text
    return number if _infer_kind(number) == "number" else answer


def _parse_answer(answer: str, kind: Kind, entry: Entry) -> Hashable:
    if kind == "choice" and _has_split_option(entry):
        warning = f"{answer!r} is no option, so no reply is right"
        print(f"{entry.row.location}: {warning}", file=sys.stderr)
        return answer
    if kind == "math":
        parsed = parse_formula(answer, 0, len(answer))
    else:
        parsed = ANSWER_PARSERS[kind].parse_span(Span(answer, 0, enclosed=True))
    if parsed is None:
        raise InputError(f"{entry.row.location}: cannot read {answer!r} as {kind}")
    return MathExpression(str(parsed.value), is_gold=True) if kind == "math" else parsed.value


def _has_split_option(entry: Entry) -> bool:
    """In three of BIG-Bench Hard's questions, the correct option was split at its commas."""
    return "\nOptions:\n(A) " in entry.stem and "," in entry.answer


def _is_latex(answer: str) -> bool:
    is_prose = "\\" not in answer and len(re.findall(r"[a-z]{4,}", answer)) > 2
    return bool(_LATEX.search(answer)) and not is_prose


def _infer_common_kind(entries: Sequence[Entry], answers: Sequence[str]) -> Kind:
    """Return the most frequent kind. Unless that is "text", every answer must have it."""
    kinds = {answer: _infer_kind(answer) for answer in set(answers)}
    common_kind = mode(kinds[answer] for answer in answers)
    for entry, answer in zip(entries, answers, strict=True):
        if common_kind not in ("text", kinds[answer]) and not _has_split_option(entry):
            raise InputError(
                f"{entry.row.location}: the answer {answer!r} is not of the same kind as the "
                f"others ({common_kind}); correct it, or give --kind"
            )
    return common_kind


def _infer_kind(answer: str) -> Kind:
    has_words = any(token.kind == "word" for token in tokenize_text(answer))
    if not has_words and ANSWER_PARSERS["number"].parse_span(Span(answer, 0)):
        return "number"
    if answer.casefold() in ("yes", "no", "true", "false"):
        return "yes-no"
    return "choice" if re.fullmatch(r"\([A-Za-z]\)|[A-Ja-j]\)?", answer) else "text"
