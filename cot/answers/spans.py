r"""Step 2 of answer extraction: find the spans of a reply that state an answer, last first.

A span is a box, an answer tag, a JSON field, or the rest of a sentence such as "The answer is":

>>> for span in find_answer_spans(r"I get \boxed{\frac{1}{2}}. No, the answer is 2 or 3. Sorry."):
...     print(span.text)
2 or 3
\frac{1}{2}
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cot.core import ExtractedAnswer

# These two limits keep the running time linear in the length of the reply.
_MAX_MARKERS = 50  # only the last markers are tried
MAX_SPAN_LENGTH = 1_000  # characters


class Span(NamedTuple):
    text: str
    start: int  # offset in the reply
    enclosed: bool = False  # in a box, tag or JSON field: it is the answer, whatever it contains
    labelled: bool = False  # after "Answer:", where a sentence that contains one answer suffices


class AnswerParser(NamedTuple):
    """Step 3, for one kind of answer."""

    matches: Callable[[str], object]  # for a number, true of "7 eggs" and not of "shown below"
    parse_span: Callable[[Span], ExtractedAnswer | None]
    find_fallback: Callable[[str], ExtractedAnswer | None]  # the last answer that a text mentions

    def has_answer(self, span: Span) -> bool:
        return span.enclosed or bool(self.matches(span.text))


def shift_answer(answer: ExtractedAnswer | None, offset: int) -> ExtractedAnswer | None:
    return answer and ExtractedAnswer(answer.value, answer.start + offset, answer.end + offset)


BOX = r"\\(?:boxed|fbox)[ ]?\{"
_MARKER = re.compile(
    rf"""
    (?=[\\<\#"'acfb])  # the first letter of every marker, which makes the search much faster
    (?: (?P<box> {BOX} )
      | (?P<tag> <(?:final[_ ])?answer> )
      | (?P<json> ["'](?:final[_ ]?)?answer["'] \s* : \s* )
      | (?P<gsm8k> (?<!\#) \#{{4}} (?=[^\w\#]{{0,4}}\d) )
      | (?P<phrase>
            \b (?: answer | (?:correct|best) [ ] (?:option|choice) ) \**
            (?: [ ] \( [^()\n]{{1,30}} \) | [ ] to [ ] [^.,\n]{{1,60}} )?  # "answer (Yes or No) is"
            [ ] (?: is | (?:would|should|must|will) [ ] be ) \b )
      | (?P<label>
            \b (?: (?:final[ ])? answer | correct [ ] (?:option|choice) ) \**
            (?: [ ]?[:=] | [ ]*(?=\r?\n) ) )
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)


def find_answer_spans(reply: str) -> Iterator[Span]:
    markers = list(deque(_MARKER.finditer(reply), maxlen=_MAX_MARKERS))
    if reply.rstrip("` \r\n").endswith("}"):  # in JSON, the answer field takes precedence
        markers.sort(key=lambda marker: (marker.lastgroup == "json", "final" in marker[0].lower()))
    for marker in reversed(markers):
        span = _SPAN_EXTRACTORS[str(marker.lastgroup)](reply, marker)
        if span and span.text.strip(" .…\r\n"):
            yield span


def _get_following_text(marker: re.Match[str]) -> str:
    return marker.string[marker.end() : marker.end() + MAX_SPAN_LENGTH]


def _get_preceding_text(marker: re.Match[str], length: int) -> str:
    return marker.string[max(0, marker.start() - length) : marker.start()]


# The text between two boxes of one list, as in "$\boxed{2}$ and $\boxed{3}$".
_BOX_SEPARATOR = re.compile(r"\}(?:[\s$]|\\[()]|\\text\{|\}|\\q?quad)*(?:,|,? ?(?:and|or))[^\w.]*")
_JSON_VALUE = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|(\[[^\]]*\]|[^,}\n]+)""")


def _find_closing_brace(text: str, start: int) -> int | None:
    """Return the offset of the brace that closes the one at `start - 1`."""
    depth = 1
    for brace in re.compile(r"\\.|[{}]").finditer(text, start, start + MAX_SPAN_LENGTH):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None


def _extract_box(reply: str, marker: re.Match[str]) -> Span | None:
    end = _find_closing_brace(reply, marker.end())
    if end is None:
        return None
    start = marker.start()  # moves back over the previous boxes of a list
    boxes = list(re.compile(BOX).finditer(reply, max(0, start - MAX_SPAN_LENGTH), start))
    for box in reversed(boxes):
        box_end = _find_closing_brace(reply, box.end())
        if box_end is None or not _BOX_SEPARATOR.fullmatch(reply, box_end, start):
            break
        start = box.start()
    if start < marker.start():
        return Span(reply[start : end + 1], start, enclosed=True)
    return Span(reply[marker.end() : end], marker.end(), enclosed=True)


def _extract_tag(reply: str, marker: re.Match[str]) -> Span | None:
    text, _, _ = _get_following_text(marker).partition("</")  # a stop sequence may have removed it
    return Span(text, marker.end(), enclosed=True)


def _extract_json_field(reply: str, marker: re.Match[str]) -> Span | None:
    value = _JSON_VALUE.match(_get_following_text(marker))
    if value is None:
        return None
    group = value.lastindex or 0
    # Unescape the string, with padding that preserves the offsets.
    text = re.sub(r'\\(["\\])', r" \1", value[group])
    text = re.sub(r"\\u[0-9a-f]{4}", lambda code: json.loads(f'"{code[0]}"').rjust(6, "\0"), text)
    return Span("?" if text == "null" else text, marker.end() + value.start(group), enclosed=True)


_SENTENCE_END = re.compile(
    r"""
      (?<!\b(?:St|Mr|Ms|Dr|Mt|Rs)) \. (?=[\s*"']|$) (?<!\b[A-Z]\.(?=[ ][A-Z]))  # but "J. Smith"
    | [!?] (?=[\s*"']|$) (?![ ]?[=+×/])                                        # but "5! = 120"
    | \n (?![ ]*=) | </ | <[|｜] | <end_of
    """,
    re.VERBOSE,
)
_LEAD_IN = re.compile(r"(?:[\s:]|>(?= \D)|\*\*(?=[\s:]))*")
_DISPLAY_MATH = re.compile(r"\\\[.*?\\\]|\$\$.*?\$\$", re.DOTALL)
BULLET = re.compile(r" *[-*•] +")
_LIST_START = re.compile(r"\d{1,2}[.)] +\S|[-*•] .*\n\s*[-*•] ")
# In these contexts a marker only comments on an answer, as in "I hope the answer is clear".
_REMARK_BEFORE = re.compile(
    r"\b(?:(?:hope|whether|if|check|verify)(?: \w+){1,2}|this|that|wrong|incorrect|common) \Z", re.I
)
_REMARK_AFTER = re.compile(
    r" (?:indeed )?(?:correct|helpful|reasonable|consistent|rounded|in \w+s)\b"
)
_CONDITION = re.compile(r"\b(?:if|had|otherwise|without)\b[^.\n]*\Z", re.I)
_LABEL_START = re.compile(r"(?:^|[\n.!?,]|\b(?:the|my|our|so))\W*(?:\w+ )?\Z", re.I)
_FURTHER_CALCULATION = re.compile(r"(?:(?!check|verif|indeed|note)[^=])*=", re.I)  # not a check


def _extract_sentence(reply: str, marker: re.Match[str]) -> Span | None:
    text = _get_following_text(marker)
    lead_in = _LEAD_IN.match(text)
    assert lead_in
    start = lead_in.end()
    if "\n" in lead_in[0]:
        if _LIST_START.match(text, start):  # the marker is the list's heading
            return None
        if bullet := BULLET.match(text, start):
            start = bullet.end()
    display_math = _DISPLAY_MATH.match(text, start)
    end = _SENTENCE_END.search(text, display_math.end() if display_math else start)
    if end is None and len(text) == MAX_SPAN_LENGTH:  # the sentence would be truncated
        return None
    sentence = text[start : end.start() if end else None]
    return Span(sentence.replace("\n", " "), marker.end() + start)


def _extract_after_phrase(reply: str, marker: re.Match[str]) -> Span | None:
    if _REMARK_BEFORE.search(_get_preceding_text(marker, 30)):
        return None
    is_hypothetical = "would" in marker[0] and _CONDITION.search(_get_preceding_text(marker, 200))
    if is_hypothetical or _REMARK_AFTER.match(reply, marker.end()):
        return None
    return _extract_sentence(reply, marker)


def _extract_after_label(reply: str, marker: re.Match[str]) -> Span | None:
    """A label must start its sentence, which excludes "Points per correct answer: 5"."""
    span = _extract_sentence(reply, marker)
    if span is None or marker[0].lower().startswith("final"):
        return span and span._replace(labelled=True)
    context = _get_preceding_text(marker, 30)
    is_code = reply.count("```", 0, marker.start()) % 2 and marker[0].endswith("=")
    if not _LABEL_START.search(context) or _REMARK_BEFORE.search(context) or is_code:
        return None
    # A label can introduce the whole solution: "Answer: 16 - 3 = 13 eggs. Then 13 * 2 = 26."
    end = span.start + len(span.text)
    if len(span.text.split()) > 3 and _FURTHER_CALCULATION.match(reply, end, end + MAX_SPAN_LENGTH):
        return None
    return span._replace(labelled=True)


def _extract_after_hashes(reply: str, marker: re.Match[str]) -> Span | None:
    """GSM8K's solutions end with "#### 18", but "#### 1. Solve it" is a Markdown heading."""
    line, _, remainder = _get_following_text(marker).partition("\n")
    is_heading = remainder.strip() and any(character.isalpha() for character in line)
    return None if is_heading else _extract_sentence(reply, marker)


_SPAN_EXTRACTORS = {
    "box": _extract_box,
    "tag": _extract_tag,
    "json": _extract_json_field,
    "gsm8k": _extract_after_hashes,
    "phrase": _extract_after_phrase,
    "label": _extract_after_label,
}
