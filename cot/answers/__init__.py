r"""Extract the answer from a reply. For English text, `read_answer` takes three steps:

1. Remove the thoughts (cot/reasoning_tags.py), and any invented turns (extra_turns.py).
2. Find the span of the last explicit answer, such as the text after "The answer is" (spans.py).
3. Parse that whole span, or return None (numbers.py, maths.py and words.py).

>>> extract_number("<think>Is it 9?</think>The answer is 40 - 15 = $25 for 3 days.")
Fraction(25, 1)
>>> print(extract_number(r"So it is \boxed{6\sqrt{2}}."))
None

Without an explicit answer, the fallback is the last one mentioned, unless `strict` is set:

>>> extract_number("So 3 + 4 = 7 eggs."), extract_number("So 3 + 4 = 7 eggs.", strict=True)
(Fraction(7, 1), None)
"""

import re
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Literal

from cot.answers import maths, numbers, words
from cot.answers.extra_turns import strip_extra_turns
from cot.answers.spans import AnswerParser, Span, find_answer_spans, shift_answer
from cot.core import ExtractedAnswer, Format
from cot.reasoning_tags import CLOSE_TAG, OPEN_TAG, mask_thoughts

Kind = Literal["number", "math", "yes-no", "choice", "text"]

ANSWER_PARSERS: dict[Kind, AnswerParser] = {
    "number": numbers.NUMBER_PARSER,
    "math": maths.MATH_PARSER,
    "yes-no": words.YES_NO_PARSER,
    "choice": words.CHOICE_PARSER,
    "text": words.TEXT_PARSER,
}
_DEFAULT_MAX_TOKENS = 256
_MATH_MAX_TOKENS = 2_048  # competition problems have long solutions
REASONING_MAX_TOKENS = 16_384  # a thought often has thousands of tokens


def _extract_after_equals(pattern: str, text: str) -> ExtractedAnswer | None:
    match = re.search(rf"(?<!\S)=\s({pattern})", text)
    return ExtractedAnswer(match[1], match.start(1), match.end(1)) if match else None


# The tiny models' format: the answer is every word after "=", up to the ";" between examples.
TINY = Format(partial(_extract_after_equals, r"\S+(?: (?!;(?: |$))\S+)*"))
ONE_WORD = Format(partial(_extract_after_equals, r"\S+"))  # for text that follows the answer


def english(
    kind: Kind = "number",
    strict: bool = False,
    max_tokens: int | None = None,
    reasoning: bool = False,
) -> Format:
    """Return the format for pretrained models, with the papers' prompts."""
    form = Format(
        partial(read_answer, kind=kind, strict=strict),
        question="Q: {}\nA:",
        trigger=" Let's think step by step.",
        cue=" The answer is",
        separator="\n\n",
        stop=("\nQ:",),
        answer_stop=(".\n",) if kind == "text" else (". ", ".\n"),
        max_tokens=_MATH_MAX_TOKENS if kind == "math" else _DEFAULT_MAX_TOKENS,
    )
    if reasoning:
        form = with_reasoning(form)
    return form if max_tokens is None else replace(form, max_tokens=max_tokens)


def with_reasoning(form: Format) -> Format:
    """Adapt `form` to a reasoning model, which writes its chain inside its thought."""
    trigger = f"{OPEN_TAG}\n{form.trigger.lstrip()}"
    return replace(form, trigger=trigger, end_of_thought=CLOSE_TAG, max_tokens=REASONING_MAX_TOKENS)


def read_answer(text: str, kind: Kind = "number", strict: bool = False) -> ExtractedAnswer | None:
    """Return the last explicit answer, or else, unless `strict`, the last one mentioned."""
    parser = ANSWER_PARSERS[kind]
    reply = strip_extra_turns(mask_thoughts(text), parser)
    spans = list(find_answer_spans(reply))
    for span in spans:
        if parser.has_answer(span):
            return shift_answer(parser.parse_span(span), span.start)

    # The text before "The answer is unknown" is not the answer, so the fallback starts after it.
    last_span = spans[0] if spans else Span("", 0)
    if strict and not last_span.labelled:
        return None
    fallback = parser.find_fallback(reply[last_span.start :])
    if fallback and fallback.end <= len(last_span.text):  # as in "Answer: Mia has 18 eggs."
        return shift_answer(parser.parse_span(last_span), last_span.start)
    return None if strict else shift_answer(fallback, last_span.start)


def extract_number(text: str, strict: bool = False) -> Fraction | None:
    """Return the explicit numeric answer, or else, unless `strict`, the last number."""
    answer = read_answer(text, "number", strict)
    return answer.value if answer and isinstance(answer.value, Fraction) else None
