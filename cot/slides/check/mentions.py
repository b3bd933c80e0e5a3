"""Find the percentages and the percentage points that a text mentions.

>>> for mention in find_mentions("From 19,9 to about 98 %, a gain of over 75 points."):
...     print(mention.relation, mention.value, mention.unit, mention.matches_value(98.4, "%"))
= 19.9 % False
about 98.0 % True
> 75.0 points False
"""

import re
import unicodedata
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from cot.slides.check.deck import Slide
from cot.slides.check.tables import propagate_units

_Relation = Literal["=", "about", ">", ">=", "<", "<=", "±"]
Unit = Literal["%", "points"]

_ABOUT_TOLERANCE = 2  # percentage points
_EPSILON = 1e-6
# The first match wins, so "no more than" must precede "more than".
_PREFIXES: dict[_Relation, str] = {
    "<=": r"at most|no(?:t)? (?:more|higher|better) than|within|≤|⩽|<=",
    ">=": r"at least|no(?:t)? (?:less|fewer|lower|worse) than|≥|⩾|>=",
    ">": r"over|above|beyond|(?:more|greater|higher|better) than|exceed(?:s|ed|ing)?|(?<![-–=])>",
    "<": r"under|below|(?:less|fewer|lower|worse) than|<",
    "about": r"about|around|roughly|approx(?:imately|\.)?|circa|ca\.|nearly|almost|close to|[~≈∼]",
    "±": r"±|\+/?-",
}
_SUFFIXES: dict[_Relation, str] = {
    ">=": r"\+(?! ?\d)| or (?:more|higher|better|above)\b",
    "<=": r" or (?:less|fewer|lower|worse|below)\b",
    "about": r" or so\b",
}

_GAP = r" ?\n? ?"  # allows a line break, but not a paragraph break
_DIGITS = r"(?:\d{1,9}(?:[.,]\d{1,9})?|(?<!\.)\.\d{1,9})"
_NUMBER = rf"(?<!\w)(?<!\d[.,])(?<![^\W\d]-)(?P<digits>{_DIGITS})"  # not the 4 of GPT-4
_POINTS = r"(?:percentage[- ]|% ?-?)?(?:points?|pts|pp|p\.p)\b"  # 6pt is a length
_PERCENT = r"(?<! )%|%(?! \d++(?![\d.,]* ?%))|per ?cent\b"  # 7 % 5 is a remainder
_QUANTITY = re.compile(rf"{_NUMBER}(?:\(\d+\))?{_GAP}-?(?:(?P<points>{_POINTS})|{_PERCENT})", re.I)
# In "from 20 to 98%", the first number has the unit of the second.
_CONNECTOR = rf"(?:{_GAP}(?:to|vs\.?|versus|against|or|and|[→/±]|->|\+/-){_GAP}|[-–])"
_RANGE_START = re.compile(rf"{_NUMBER}(?P<connector>{_CONNECTOR})(?:about )?-?\Z")
_RANGE_SEPARATOR = re.compile(rf"{_CONNECTOR}| ?[,;–] ?")
_INTERVAL_WORD = re.compile(r" ?(?:\w+ )?(?:confidence|intervals?|CIs?)\b|-CI\b")


@dataclass
class NumberMention:
    text: str
    start: int
    end: int
    value: float
    rounding_error: float  # half a unit of the last digit
    unit: Unit
    relation: _Relation
    is_signed: bool
    next_words: list[str]
    other_endpoint: float | None = None  # of the range that it begins or ends

    def matches_value(self, value: float, unit: Unit) -> bool:
        if not self.is_signed:  # "loses 4 points" quotes a gain of -4
            value = abs(value)
        difference = value - self.value
        inequalities = {
            ">": difference > _EPSILON,
            ">=": difference >= -_EPSILON,
            "<": difference < -_EPSILON,
            "<=": difference <= _EPSILON,
        }
        tolerance = _ABOUT_TOLERANCE if self.relation == "about" else self.rounding_error
        is_close = abs(difference) <= tolerance + _EPSILON
        return unit == self.unit and inequalities.get(self.relation, is_close)


def find_slide_mentions(slide: Slide) -> list[tuple[str, NumberMention]]:
    """Return a (location, mention) pair for each number on `slide`."""
    text = "\n".join(line.text.replace("\n", " ") for line in slide.lines)
    text = _normalize_text(propagate_units(_normalize_text(text)))
    line_ends = list(accumulate(len(line) + 1 for line in text.split("\n")))
    return [
        (slide.lines[bisect_right(line_ends, mention.start)].location, mention)
        for mention in find_mentions(text)
    ]


def find_mentions(text: str) -> list[NumberMention]:
    """The `start` and `end` of each result are offsets into the normalized text."""
    text = _normalize_text(text)
    mentions = []
    for match in _QUANTITY.finditer(text):
        if match["digits"] in ("90", "95", "99") and _INTERVAL_WORD.match(text, match.end()):
            continue  # a confidence level, as in "95% interval"
        unit: Unit = "points" if match["points"] else "%"
        first = _RANGE_START.search(text, max(0, match.start() - 40), match.start())
        if first and float(first["digits"].replace(",", ".")) <= 100:
            is_range = first["connector"].strip() != "and" or _find_prefix("between", first)
            if is_range:
                mentions.append(_parse_mention(first, match.end(), unit))
        mentions.append(_parse_mention(match, match.end(), unit))
    for left, right in pairwise(mentions):
        if left.end == right.end or _RANGE_SEPARATOR.fullmatch(text, left.end, right.start):
            left.other_endpoint = right.value
            right.other_endpoint = left.value
    return mentions


def _normalize_text(text: str) -> str:
    """Collapse whitespace within each line, and replace each minus sign by a hyphen."""
    text = unicodedata.normalize("NFKC", text)
    text = re.sub("[\u200b-\u200d\u2060\ufeff\xad]", "", text)
    return re.sub(r"[^\S\n]+", " ", re.sub("[−\u2010\u2011]", "-", text))


def _find_prefix(pattern: str, number: re.Match[str]) -> re.Match[str] | None:
    before = number.string[max(0, number.start() - 40) : number.start()]
    return re.search(rf"(?:(?<!\w)|(?=\W))(?:{pattern}){_GAP}[-+–]?\Z", before, re.IGNORECASE)


def _parse_mention(number: re.Match[str], end: int, unit: Unit) -> NumberMention:
    text = number.string
    digits = number["digits"].replace(",", ".")
    # A dash is a sign only if it is adjacent to the number, and follows no other number.
    sign = re.search(r"(?<![\w%/+-])[-+–]\Z", text[max(0, number.start() - 2) : number.start()])
    relation: _Relation = "="
    start = number.start() - bool(sign)
    for candidate, pattern in _PREFIXES.items():
        if prefix := _find_prefix(pattern, number):
            relation = candidate
            start = number.start() - len(prefix[0])
            break
    if text[start] in "<>" and re.search(r"% ?$", text[max(0, start - 2) : start]):
        relation = "="  # "98% > 20%" compares two figures
    for candidate, pattern in _SUFFIXES.items():
        if re.match(pattern, text[end : end + 12]):
            relation = candidate
    return NumberMention(
        text=" ".join(text[start:end].split()),
        start=number.start(),
        end=end,
        value=-float(digits) if sign and sign[0] != "+" else float(digits),
        rounding_error=0.5 * 10 ** -len(digits.partition(".")[2]),
        unit=unit,
        relation=relation,
        is_signed=bool(sign),
        next_words=re.findall(r"\w+", text[end : end + 60].lower())[:3],
    )
