"""Check a terse chain of arithmetic step by step, and classify its error.

>>> audit_reply("3 +4 *2", "+4 7 *2 3 = 3")
'right'
>>> audit_reply("3 +4 *2", "+4 8 *2 5 = 5")
'slip'
>>> with_calculator("3 +4 *2", "+4 8 *2 5 = 5")
'3'

This file shares no code with the generator in `arithmetic.py`, so that each checks the other.
"""

import re
from operator import add, mul, sub
from typing import Literal, NamedTuple

Verdict = Literal[
    "right",  # the answer and every step are right
    "lucky",  # the answer is right, but the chain is not
    "slip",  # a wrong answer: the chain has the right operations, and miscalculates
    "misread",  # a wrong answer: the chain does not have the question's operations
    "malformed",  # the reply is not a chain
]
_CHAIN = re.compile(r"\s*(?:<think> )?(?P<steps>(?:[-+*]\d+ \d+ )+)= (?P<answer>\d+)")
_OPERATORS = {"+": add, "-": sub, "*": mul}


class Chain(NamedTuple):
    operations: list[str]
    results: list[str]  # as the chain states them
    answer: str


def compute_step_results(start: str, operations: list[str], modulus: int) -> list[str]:
    """Return each step's result. Unlike the generator, apply the modulus only to the output."""
    value = int(start)
    results = []
    for operation in operations:
        operator = _OPERATORS[operation[0]]
        value = operator(value, int(operation[1:]))
        results.append(str(value % modulus))
    return results


def parse_chain(reply: str) -> Chain | None:
    """Return None if `reply` is not a well-formed chain."""
    match = _CHAIN.fullmatch(reply)
    if match is None:
        return None
    words = match["steps"].split()
    return Chain(operations=words[::2], results=words[1::2], answer=match["answer"])


def audit_reply(question: str, reply: str, modulus: int = 11) -> Verdict:
    """Classify a reply by the most severe error in its chain."""
    chain = parse_chain(reply)
    if chain is None:
        return "malformed"
    start, *operations = question.split()
    expected = compute_step_results(start, operations, modulus)
    if chain.answer == expected[-1]:
        is_chain_correct = chain.operations == operations and chain.results == expected
        return "right" if is_chain_correct else "lucky"
    return "slip" if chain.operations == operations else "misread"


def with_calculator(question: str, reply: str, modulus: int = 11) -> str | None:
    """Recompute the chain's own operations exactly, and return the final result."""
    chain = parse_chain(reply)
    if chain is None:
        return None
    start = question.split()[0]
    return compute_step_results(start, chain.operations, modulus)[-1]
