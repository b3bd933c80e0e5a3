r"""Step 3 of answer extraction, for mathematics: extract a formula, which math-verify compares.

>>> answer = MATH_PARSER.parse_span(Span(r"$6\sqrt{2}$ metres, after 3 steps", 0)).value
>>> answer == MathExpression(r"\sqrt{72}"), answer == MathExpression("6")
(True, False)
"""

import os
import re
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from unicodedata import normalize

lazy from math_verify import LatexExtractionConfig, parse, verify

from cot.answers import numbers
from cot.answers.expressions import SCALES
from cot.answers.spans import BOX, MAX_SPAN_LENGTH, AnswerParser, Span, shift_answer
from cot.core import ExtractedAnswer

_TIMEOUT_SECONDS = 5  # for one parse or comparison, after which the formulas count as different


@dataclass(frozen=True, eq=False)
class MathExpression:
    """A formula that compares by mathematical equivalence, so a vote groups equivalent ones."""

    latex: str
    is_gold: bool = False  # whether it is a dataset's gold answer

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MathExpression):
            return NotImplemented
        # Matching is asymmetric: "a + b = 0" matches the gold answer "0", but not the reverse.
        if self.is_gold:
            return _matches_gold(self.latex, other.latex)
        if other.is_gold:
            return _matches_gold(other.latex, self.latex)
        return _matches_gold(self.latex, other.latex) and _matches_gold(other.latex, self.latex)

    def __hash__(self) -> int:
        return 0  # equal values need equal hashes, and there is no canonical form to hash

    def __str__(self) -> str:
        return self.latex


def _get_timeout() -> Any:
    """math-verify times out with a signal, which only the main thread on Unix can receive."""
    has_signals = os.name == "posix" and threading.current_thread() is threading.main_thread()
    return _TIMEOUT_SECONDS if has_signals else None


@lru_cache(maxsize=10_000)
def _matches_gold(gold: str, answer: str) -> bool:
    if gold.split() == answer.split():
        return True
    # By default, math-verify ignores a base, as in 52_8, and equates any two very small numbers.
    bases = [re.findall(r"^\w+_\{?(\d+)", latex) for latex in (gold, answer)]
    if all(bases) and bases[0] != bases[1]:
        return False
    precision = 15 if "." in gold + answer else 200  # a decimal is parsed as a float
    parsed = _parse_latex(gold), _parse_latex(answer)
    return bool(verify(*parsed, numeric_precision=precision, timeout_seconds=_get_timeout()))


@lru_cache(maxsize=10_000)
def _parse_latex(latex: str) -> Any:
    for word, scale in SCALES.items():
        latex = re.sub(rf"\\text\{{ *{word}\}}|\b{word}\b", rf"\\cdot {scale}", latex)
    for pattern, replacement in _LATEX_SUBSTITUTIONS.items():
        latex = re.sub(pattern, replacement, latex)
    # With more extraction targets or attempts, math-verify would accept any parseable part.
    return parse(
        rf"\boxed{{{latex}}}",
        [LatexExtractionConfig(boxed_match_priority=0)],
        extraction_mode="first_match",
        parsing_timeout=_get_timeout(),
    )


def _format_fraction(glyph: str) -> str:
    numerator, denominator = re.findall(r"\d+", normalize("NFKC", glyph))
    return rf"\frac{{{numerator}}}{{{denominator}}}"


# Plain-text notation, and its LaTeX equivalent.
_LATEX_SUBSTITUTIONS: dict[str, Any] = {
    r"(?<![a-z\\])(?:sqrt|√) ?\(((?:[^()]|\([^()]*\))*)\)": r"\\sqrt{\1}",
    r"√ ?(\d+|[a-z])": r"\\sqrt{\1}",
    r"(?<![a-z\\])pi\b|π": r"\\pi ",
    r"(?<![a-z\\])inf(?:inity)?\b|∞": r"\\infty ",
    r"(?:\^|\*\*)\(([^()]*)\)": r"^{\1}",
    r"(?:\^|\*\*)(-?\d+)": r"^{\1}",
    r"[⁰¹²³⁴-⁹]+": lambda digits: f"^{{{normalize('NFKC', digits[0])}}}",
    r"[¼-¾⅐-⅞]": lambda glyph: _format_fraction(glyph[0]),
    r"(?<=\d) (\d+)/(\d+)": r"\\frac{\1}{\2}",
    r"(?<=\d)\\,(?=\d{3})|\\[bB]igg?[lr]?\b|\\(?:mathbf|boldsymbol)\b": "",
    "−": "-",
    "°": r"^\\circ",
    "\N{UNION}": r"\\cup ",
    "±": r"\\pm ",
    "×": r"\\times ",
}

# A formula's closing dollar sign is not followed by a digit, which excludes "$5 and $6".
_FORMULA = r"\$\$[^$]+\$\$|(?<!\\)\$(?:[^$\\]|\\.)+\$(?!\d)|\\\(.+?\\\)|\\\[.+?\\\]"
_FORMULA_LIST = re.compile(rf"(?:{_FORMULA})(?:(?:,? (?:and|or) |, ?)(?:{_FORMULA}))*", re.DOTALL)
_DELIMITER = re.compile(r"(?<!\\)(?:\$|\\[()\[\]])|\*\*(?!\d)|(?<![\w)])\*\*|`")
# A prose word has at least two letters, and is not a command, a function or a list separator.
_PROSE = re.compile(
    r"\\[a-zA-Z]+\{[a-zA-Z ]*\}|\\[a-zA-Z]+"
    r"|(?P<word>(?<!\S)\(?(?!(?:sqrt|pi|sin|cos|tan|log|ln|inf|infinity|or|and)\b)[a-zA-Z]{2,}\b)"
)
_FILLER = re.compile(rf"\W*?(?:(?:{'|'.join(numbers.FILLERS)})\b[\s,]*)+", re.IGNORECASE)


def parse_formula(text: str, start: int, end: int) -> ExtractedAnswer | None:
    """Parse `text[start:end]`. Several formulas are merged into one comma-separated list."""
    latex = _DELIMITER.sub("", text[start:end])
    latex = re.sub(BOX, "{", latex)
    latex = re.sub(r",?(?:\s+|\\text\{\s*)(?:and|or)(?:\s*\}|\s+)", ", ", latex)
    latex = re.sub(r"(?<!\\)\\[,;:! ](?!\s*\d{3}\b)", " ", latex)  # spaces, but not in 10\,080
    latex = latex.strip().rstrip(".,;").strip()
    return ExtractedAnswer(MathExpression(latex), start, end) if latex else None


def _convert_number(answer: ExtractedAnswer | None) -> ExtractedAnswer | None:
    return answer and answer._replace(value=MathExpression(str(answer.value)))


def _parse_leading_formula(text: str) -> ExtractedAnswer | None:
    """Parse the formula at the start of `text`, with or without delimiters."""
    filler = _FILLER.match(text)
    start = filler.end() if filler else 0
    if formulas := _FORMULA_LIST.match(text, len(text) - len(text[start:].lstrip("* \r\n"))):
        if _is_identifier(formulas[0]) and re.search(r"[\d$]", text[formulas.end() :]):
            return None  # as in "$n$ must equal $5$"
        return parse_formula(text, *formulas.span())
    word = next((match for match in _PROSE.finditer(text, start) if match["word"]), None)
    if word is None:
        return parse_formula(text, start, len(text))
    continues = word["word"] in (*SCALES, "times") or re.search(r"[=+]", text[word.end() :])
    if continues or not re.search(r"[\d\\π]", text[start : word.start()]):
        # The expression contains words, as in "2 million" or "16 eggs - 7 eggs = 9 eggs".
        is_number = numbers.has_leading_number(text)
        return _convert_number(numbers.parse_span(Span(text, 0))) if is_number else None
    return parse_formula(text, start, len(text[: word.start()].rstrip()))


def _is_identifier(text: str) -> bool:
    return bool(re.fullmatch(r"\W*[A-Za-z]+\W*", text))


def _has_leading_formula(text: str) -> object:
    return _is_identifier(text) or numbers.has_leading_number(text) or _parse_leading_formula(text)


def _parse_span(span: Span) -> ExtractedAnswer | None:
    text = span.text
    if re.match(r"\W*not\b", text):
        return None
    has_prose = re.search(r"(?<![\\{\w])[a-zA-Z]{2,} [a-z]{2,}\b(?! *\})", text)
    has_scale = any(word in text for word in SCALES)
    if (span.enclosed and not has_prose and not has_scale) or _is_identifier(text):
        return parse_formula(text, 0, len(text))
    if _has_leading_formula(text):
        return _parse_leading_formula(text)
    formulas = [match for match in _FORMULA_LIST.finditer(text) if not _is_identifier(match[0])]
    if len(formulas) == 1:
        return parse_formula(text, *formulas[0].span())
    return None if formulas else _convert_number(numbers.parse_span(span))


def _find_last_formula(text: str) -> ExtractedAnswer | None:
    """Parse the last formula or the last number, whichever ends later."""
    start = max(0, text.rstrip().rfind("\n\n"), len(text.rstrip()) - MAX_SPAN_LENGTH)
    tail = text[start:].rstrip()
    if not any(match["word"] for match in _PROSE.finditer(tail)) and "\n" not in tail.strip():
        return shift_answer(parse_formula(tail, 0, len(tail)), start)  # a bare formula
    number = _convert_number(numbers.find_last_number(text))
    formulas = [match for match in _FORMULA_LIST.finditer(tail) if not _is_identifier(match[0])]
    if formulas and (number is None or number.end <= start + formulas[-1].end()):
        return shift_answer(parse_formula(tail, *formulas[-1].span()), start)
    return number


MATH_PARSER = AnswerParser(_has_leading_formula, _parse_span, _find_last_formula)
