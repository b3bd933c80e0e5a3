"""The Game of 24 as a `Problem` for `tree_of_thoughts`, in the task's own tokens and in English.

A state is a `Hand`, the remaining numbers. A thought is a step that combines two of them:

>>> hand = Hand.deal("4 9 10 13").apply_step("13 - 9 = 4")
>>> hand.describe()
'13 - 9 = 4, leaving 4 4 10'
>>> hand.apply_step("10 - 4 = 6").apply_step("6 * 4 = 24").expression
'(10 - 4) * (13 - 9)'
>>> hand.apply_step("10 + 4 = 24") is None  # an incorrect step never enters the tree
True
"""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from math import exp

from cot.core import Decoding, Model, Prompt, Trace
from cot.errors import InputError
from cot.methods.calls import Call, Search, gather_searches, run_search
from cot.methods.tree import by_score, by_vote
from cot.tasks.calculator import evaluate_expression

Number = int | Fraction
_NUMBER = r"-?\d+(?:/\d+)?"  # such as 7, -7 or 7/2
_STEP = re.compile(rf"({_NUMBER}) ([-+*/x×÷]) ({_NUMBER}) = ({_NUMBER})")
_TABLE_ROW = re.compile(r"(\S+) (\S+) :((?: \S+){4})")  # such as "10 4 : 14 6 40 ."


def _parse_number(text: str) -> Number:
    return evaluate_expression(text) if "/" in text else int(text)


@lru_cache(maxsize=4096)
def _parse_step(line: str) -> tuple[Number, str, Number, Number] | None:
    """Return (left, operator, right, result), or None if `line` has no correct equation."""
    match = _STEP.search(line)
    if match is None:
        return None
    operator = match[2]
    try:
        left, right, result = map(_parse_number, match.group(1, 3, 4))
        expected = evaluate_expression(f"({left}) {operator} ({right})")
    except ValueError:
        return None
    return (left, operator, right, result) if result == expected else None


@dataclass(frozen=True)
class Hand:
    """Hands with the same numbers are equal, whichever steps produced them."""

    numbers: tuple[Number, ...]  # sorted
    expressions: tuple[str, ...] = field(compare=False)  # the expression for each number
    step: str = field(default="", compare=False)  # the last step applied

    @staticmethod
    def deal(puzzle: str) -> Hand:
        words = puzzle.split()
        if len(words) != 4 or not all(re.fullmatch(r"\d{1,4}", word) for word in words):
            raise InputError(f"a puzzle is four whole numbers, such as 4 9 10 13, not {puzzle!r}")
        numbers = tuple(sorted(int(word) for word in words))
        return Hand(numbers, tuple(str(number) for number in numbers))

    def __str__(self) -> str:
        return " ".join(map(str, self.numbers))

    def apply_step(self, line: str) -> Hand | None:
        """Return the next hand, or None if the step is incorrect or an operand is missing."""
        step = _parse_step(line)
        if step is None:
            return None
        left, operator, right, result = step
        numbers = list(self.numbers)
        expressions = list(self.expressions)
        operand_texts = []
        for operand in (left, right):
            if operand not in numbers:
                return None
            operand_texts.append(expressions.pop(numbers.index(operand)))
            numbers.remove(operand)
        index = bisect(numbers, result)
        numbers.insert(index, result)
        expressions.insert(index, f"({operand_texts[0]} {operator} {operand_texts[1]})")
        return Hand(tuple(numbers), tuple(expressions), f"{left} {operator} {right} = {result}")

    def describe(self) -> str:
        return f"{self.step}, leaving {self}" if self.step else str(self)

    @property
    def expression(self) -> str:
        """The expression for a terminal hand's only number, without the outer parentheses."""
        return self.expressions[0][1:-1]


class Play24:
    """The game in the tokens of `cot.tasks.game24`. One reply is a table of all the next steps."""

    propose_decoding = Decoding(max_tokens=42)  # six pairs of numbers, seven tokens in each row
    value_decoding = Decoding(max_tokens=1)

    def propose(self, hand: Hand, /) -> Call:
        return Prompt(f"{hand} steps"), self.propose_decoding

    def split_steps(self, reply: str) -> list[str]:
        """Convert each cell of the table to a step, such as "10 - 4 = 6"."""
        steps = []
        for left, right, cells in _TABLE_ROW.findall(reply):
            for operator, cell in zip("+-*/", cells.split(), strict=True):
                if cell != ".":
                    steps.append(f"{left} {operator} {right} = {cell}")
        return steps or [reply]  # so that a reply with no table counts as malformed

    def children(self, hand: Hand, replies: Sequence[Trace], /) -> list[Hand | None]:
        steps = [step for reply in replies for step in self.split_steps(reply.visible)]
        return [hand.apply_step(step) for step in dict.fromkeys(steps)]

    def value(self, hands: Sequence[Hand], /) -> Search[list[float]]:
        calls = [(Prompt(f"{hand} value"), self.value_decoding) for hand in hands]
        return by_score(calls, compute_solvable_probability)

    def solved(self, hand: Hand, /) -> bool:
        return hand.numbers == (24,)

    def finished(self, hand: Hand, /) -> bool:
        return len(hand.numbers) == 1


def compute_solvable_probability(trace: Trace) -> float:
    """Return P("sure"). The only other reply is "impossible", which has the complement."""
    probability = exp(sum(trace.logprobs))
    return probability if trace.text == " sure" else 1 - probability


def generate_single_chains(
    model: Model, hands: Sequence[Hand], temperature: float = 0, seed: int = 0
) -> list[tuple[Hand | None, int]]:
    """The baseline without search: apply the model's preferred step three times.

    For each hand, return the terminal hand (None after an invalid step) and the token count.
    """
    decoding = Decoding(temperature=temperature, max_tokens=5)

    def run_chain(hand: Hand | None) -> Search[tuple[Hand | None, int]]:
        token_count = 0
        while hand is not None and len(hand.numbers) > 1:
            (traces,) = yield [(Prompt(f"{hand} best"), decoding)]
            hand = hand.apply_step(traces[0].text)
            token_count += traces[0].prompt_tokens + len(traces[0].tokens)
        return hand, token_count

    return run_search(model, gather_searches([run_chain(hand) for hand in hands]), seed)


_PROPOSE_PROMPT = """\
We are making 24 from some numbers. A step joins two of them with +, -, * or /.
List promising next steps, one a line, and nothing else. Write fractions as 7/2.

Numbers: 3 5 7 12
12 / 3 = 4
7 - 5 = 2
5 + 7 = 12
3 * 7 = 21

Numbers: {}
"""
_VALUE_PROMPT = """\
Can these numbers make exactly 24 with +, -, * and /, each used once?
Try a few ways, then end with one word: sure, likely or impossible.

Numbers: 2 12
2 * 12 = 24, so: sure

Numbers: 1 2 2
Even (1 + 2) * 2 is only 6, so: impossible

Numbers: {}
"""
_VOTE_PROMPT = """\
Which of these lists is likeliest to make exactly 24 with +, -, * and /, each number used once?
{}
Think briefly, then end with "Best:" and the list's label.
"""
_VERDICT_SCORES = {"sure": 20, "likely": 1, "impossible": 0.001}  # the paper's weights


class Play24InEnglish(Play24):
    """The game for a pretrained model. Three samples score each hand, or vote among the hands."""

    propose_decoding = Decoding(max_tokens=96, stop=("Numbers:",))
    value_decoding = Decoding(n=3, temperature=0.7, max_tokens=96, stop=("Numbers:",))

    def __init__(self, voting: bool = False) -> None:
        self.voting = voting

    def propose(self, hand: Hand, /) -> Call:
        return Prompt(_PROPOSE_PROMPT.format(hand)), self.propose_decoding

    def split_steps(self, reply: str) -> list[str]:
        return [line for line in reply.splitlines() if line.strip()]

    def value(self, hands: Sequence[Hand], /) -> Search[list[float]]:
        if self.voting:
            listing = "\n".join(f"{label}: {hand}" for label, hand in enumerate(hands, 1))
            call = (Prompt(_VOTE_PROMPT.format(listing)), self.value_decoding)
            return by_vote(call, len(hands), parse_vote)
        calls = [(Prompt(_VALUE_PROMPT.format(hand)), self.value_decoding) for hand in hands]
        return by_score(calls, score_verdict)


def score_verdict(trace: Trace) -> float:
    """Score a reply by its last verdict, which overrides any previous one."""
    verdicts = re.findall(r"\b(sure|likely|impossible)\b", trace.visible.lower())
    return _VERDICT_SCORES[verdicts[-1]] if verdicts else 0


def parse_vote(trace: Trace) -> int | None:
    """Return the index of the hand that a reply votes for. The prompt's labels start at 1."""
    labels = re.findall(r"best\W{0,5}(\d{1,4})", trace.visible.lower())
    return int(labels[-1]) - 1 if labels else None
