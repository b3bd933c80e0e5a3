r"""Step 1 of answer extraction: remove the extra turns that a model invents after its reply.

>>> from cot.answers.numbers import NUMBER_PARSER
>>> strip_extra_turns("The answer is 7.\nQuestion: 2 + 2?\nThe answer is 4.", NUMBER_PARSER)
'The answer is 7.'

A question that precedes the answer restates the prompt, and is kept:

>>> strip_extra_turns("Given: 3 and 4.\nQuestion: the sum?\nIt is 7.", NUMBER_PARSER)
'Given: 3 and 4.\nQuestion: the sum?\nIt is 7.'
"""

import re
from itertools import islice

from cot.answers.spans import AnswerParser, find_answer_spans

_MAX_RESTATED_QUESTIONS = 5
_NEXT_QUESTION = re.compile(
    r"""
      (?P<turn> (?: \n[ \t*\#]{0,6} | (?<=[.$])[ ]? ) (?:Q|Human|User|USER) \**: | \nuser\n
              | <[|｜] (?:im_start|im_end|endoftext|eot_id|user|end▁of▁sentence) [|｜]> )
    | \n [ \t*\#\[]{0,6} (?:Q|Question|Problem|Instruction|Exercise) [ ]? (?P<number>\d{0,3})
      \** (?: [:\]] | (?=\n) )
    """,
    re.VERBOSE,
)
_CONCLUSION = re.compile(r"\d ?[-+*/×] ?\W?\d.*=|^\W*(?:so|therefore|thus|hence)\b", re.IGNORECASE)
_NEXT_REPLY = re.compile(r".*\n(?:A|Answer):")  # as in few-shot examples


def strip_extra_turns(reply: str, parser: AnswerParser) -> str:
    has_subquestions = False  # a model may number its own steps as Q1, Q2, ...
    for question in islice(_NEXT_QUESTION.finditer(reply), _MAX_RESTATED_QUESTIONS):
        prefix = reply[: question.start()]
        has_subquestions |= question["number"] == "1"
        if any(map(parser.has_answer, find_answer_spans(prefix))):
            return prefix
        if not has_subquestions and parser.find_fallback(prefix) and _is_complete(prefix, question):
            return prefix
    return reply


def _is_complete(prefix: str, question: re.Match[str]) -> bool:
    """Return whether `prefix`, the text before `question`, is a reply and not an introduction."""
    if question["turn"] or _NEXT_REPLY.match(question.string, question.end()):
        return True
    _, _, last_line = prefix.strip().rpartition("\n")
    return len(prefix.split()) <= 2 or bool(_CONCLUSION.search(last_line[-200:]))
