"""The Game of 24: make 24 from four numbers with + - * /, using each number once.

>>> is_solution("4 9 10 13", "(10 - 4) * (13 - 9)")
True
>>> is_solvable((4, 4, 10)), is_solvable((1, 1, 1))
(True, False)

A state is the numbers that are left. The tiny model works with integers from 0 to 100, and
learns to answer three prompts about a state:

    4 4 10 best     10 - 4 = 6                       a step to a solvable state
    4 4 10 steps    4 4 : 8 0 16 1 10 4 : 14 6 ...   a table of all the steps
    4 4 10 value    sure                             whether the state is solvable

A single chain uses only `best`, and a tree search uses the other two. The table gives each pair's
sum, difference, product and quotient, with a dot where the result is not allowed:

>>> format_step_table((4, 10))
'10 4 : 14 6 40 .'
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, combinations_with_replacement
from random import Random

from cot.answers import english
from cot.core import Example, Question
from cot.errors import InputError
from cot.tasks import held_out
from cot.tasks.base import BaseTask, ParsedQuestion
from cot.tasks.calculator import evaluate_expression
from cot.tasks.dataset import Dataset

_MAX_VALUE = 100
_OPERATORS = "+-*/"
_POWER = re.compile(r"\*\s*\*|\^")

Numbers = tuple[int, ...]  # a state, sorted
Step = tuple[int, str, int, int]  # 10 - 4 = 6 is (10, "-", 4, 6)


def is_solution(puzzle: str, expression: str) -> bool:
    """Return whether the expression equals 24, and uses each of the puzzle's numbers once."""
    used = re.findall(r"[\d.]+", expression)
    if sorted(used) != sorted(puzzle.split()) or _POWER.search(expression):
        return False
    try:
        return evaluate_expression(expression) == 24
    except InputError:
        return False


@cache
def apply_operators(a: int, b: int) -> list[int | None]:
    """Return a + b, a - b, a * b and a / b, with None for any that the model has no token for."""
    allowed = [value if 0 <= value <= _MAX_VALUE else None for value in (a + b, a - b, a * b)]
    divides = b != 0 and a % b == 0 and 0 <= a // b <= _MAX_VALUE
    allowed.append(a // b if divides else None)
    return allowed


def format_step_table(numbers: Numbers) -> str:
    rows = []
    for smaller, larger in combinations(numbers, 2):
        results = apply_operators(larger, smaller)
        cells = ["." if result is None else str(result) for result in results]
        rows.append(f"{larger} {smaller} : {' '.join(cells)}")
    return " ".join(rows)


def iterate_steps(numbers: Numbers) -> Iterator[tuple[Step, Numbers]]:
    """Yield each legal step, with the state that it leads to."""
    for i, j in combinations(range(len(numbers)), 2):
        smaller = numbers[i]
        larger = numbers[j]
        rest = numbers[:i] + numbers[i + 1 : j] + numbers[j + 1 :]
        for sign, result in zip(_OPERATORS, apply_operators(larger, smaller), strict=True):
            if result is not None:
                yield (larger, sign, smaller, result), tuple(sorted((*rest, result)))


@cache
def is_solvable(numbers: Numbers) -> bool:
    """Return whether legal steps can turn these numbers into 24."""
    return numbers == (24,) or any(is_solvable(child) for _, child in iterate_steps(numbers))


def list_solvable_steps(numbers: Numbers) -> list[str]:
    """Return the distinct steps that lead to a solvable state."""
    texts = []
    for (a, sign, b, result), child in iterate_steps(numbers):
        if is_solvable(child):
            texts.append(f"{a} {sign} {b} = {result}")
    return list(dict.fromkeys(texts))


def format_numbers(numbers: Numbers) -> str:
    return " ".join(map(str, numbers))


@dataclass(frozen=True)
class Game24(BaseTask):
    seed: int = 0

    name = "game-of-24"
    capabilities = frozenset({"tree-search"})
    default_methods = ("tree",)
    rule = "the checker"
    example_question = "4 9 10 13"
    word_groups = (("four numbers", ["1 to 13"]),)

    def list_puzzles(self, unseen: bool) -> list[Numbers]:
        """Return solvable hands of four cards from 1 to 13: the held-out ones, or the others."""
        hands = list(filter(is_solvable, combinations_with_replacement(range(1, 14), 4)))
        Random(self.seed).shuffle(hands)
        return [hand for hand in hands if held_out(format_numbers(hand), self.seed) == unseen]

    def test(self) -> list[Numbers]:
        return self.list_puzzles(unseen=True)[:100]

    @cached_property
    def training_states(self) -> dict[int, list[Numbers]]:
        """The training puzzles and all the states that they lead to, by their count of numbers."""
        states = {4: self.list_puzzles(unseen=False)}
        for size in (3, 2):
            reached = [child for state in states[size + 1] for _, child in iterate_steps(state)]
            states[size] = list(dict.fromkeys(reached))
        return states

    def vocabulary(self) -> list[str]:
        step_words = ["best", "steps", "=", ":", ".", *_OPERATORS]
        numbers = [str(number) for number in range(_MAX_VALUE + 1)]
        return [*step_words, "value", "sure", "impossible", *numbers]

    def examples(self) -> list[Example]:
        examples = []
        for states in self.training_states.values():
            for state in states:
                examples += _make_state_examples(state)
        return examples

    def get_test_questions(self) -> list[Question]:
        """A search's answer is whether `is_solution` accepts it, so the correct answer is True."""
        return [Question(format_numbers(hand), True) for hand in self.list_puzzles(unseen=True)]

    def to_english_dataset(self, strict: bool) -> Dataset:
        dataset = self.to_dataset(self.get_test_questions())
        dataset = replace(dataset, form=english(), is_english=True)
        return replace(dataset, capabilities={"tree-search", "tree-voting"})

    def matches_question(self, words: Sequence[str]) -> bool:
        return all(map(str.isdecimal, words))

    def parse_question(self, words: Sequence[str]) -> ParsedQuestion:
        if len(words) != 4 or not set(words) <= set(map(str, range(1, 14))):
            raise InputError(f"expected four integers from 1 to 13, not {' '.join(words)!r}")
        return ParsedQuestion(" ".join(words), True)


class Game24NewStates(Game24):
    """Training also omits every state of three numbers that a test puzzle can lead to.

    So a search on those puzzles cannot succeed by memorizing which states were solvable.
    """

    @cached_property
    def training_states(self) -> dict[int, list[Numbers]]:
        states = Game24(self.seed).training_states
        reached = {child for puzzle in self.test() for _, child in iterate_steps(puzzle)}
        return states | {3: [state for state in states[3] if state not in reached]}


def _make_state_examples(state: Numbers) -> list[Example]:
    text = format_numbers(state)
    solvable = is_solvable(state)
    examples = [Example(f"{text} steps", format_step_table(state))]
    if len(state) < 4:  # a search never evaluates the puzzle itself
        verdict = "sure" if solvable else "impossible"
        examples += [Example(f"{text} value", verdict)] * 2
    if solvable:
        # Few states are solvable. We repeat them, so that the chain is as well trained as the tree.
        repeats = 12 if len(state) == 2 else 4
        best = [Example(f"{text} best", step) for step in list_solvable_steps(state)]
        examples += best * repeats
    return examples
