"""Two tasks whose parts can be solved separately and merged: sorting digits, and counting keywords.

Each task has one tiny model, which learns three operations. It can solve an input, merge the
answers for two parts, and refine ("mend") an incorrect answer:

>>> task = Sorting()
>>> digits = ("3", "1", "2")
>>> task.make_solve_prompt(digits).text
'solve 3 1 2 ='
>>> task.make_merge_prompt(["1 3", "2"]).text
'merge 1 3 ; 2 ='
>>> task.make_refine_prompt(digits, "1 3").text
'mend 3 1 2 ; 1 3 ='
>>> task.answer(digits)  # the right reply to all three
'1 2 3'
>>> task.count_errors(digits, "1 3")
1

Training covers every length, so a whole input is as familiar to the model as a part of one.
"""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random
from typing import ClassVar

from cot.answers import english
from cot.core import Decoding, Example, Prompt, Question
from cot.errors import InputError
from cot.tasks import held_out
from cot.tasks.base import BaseTask, ParsedQuestion
from cot.tasks.dataset import Dataset

Items = tuple[str, ...]
_OPERATIONS = ("solve", "merge", "mend")


@dataclass(frozen=True)
class Divisible(BaseTask):
    seed: int = 0
    english: bool = False  # format the prompts for a pretrained model
    count: ClassVar[int]  # of training examples
    lengths: ClassVar[tuple[int, ...]]  # of their inputs; a repeated length is sampled more often
    weights: ClassVar[tuple[int, int, int]]  # the sampling weight of each operation
    instructions: ClassVar[dict[str, str]]  # each operation in English
    input_words: ClassVar[Sequence[str]]
    capabilities = frozenset({"graph-search"})
    default_methods = ("graph",)
    rule = "no error at all"

    def sample_items(self, length: int, rng: Random) -> Items:
        return tuple(rng.choices(self.input_words, k=length))

    @abstractmethod
    def answer(self, items: Items) -> str: ...

    @abstractmethod
    def count_errors(self, items: Items, answer: str) -> int:
        """Count an answer's errors. This shares no code with `answer`, so each checks the other."""

    def make_solve_prompt(self, items: Items) -> Prompt:
        return self._make_prompt("solve", [" ".join(items)])

    def make_merge_prompt(self, answers: Sequence[str]) -> Prompt:
        return self._make_prompt("merge", answers)

    def make_refine_prompt(self, items: Items, answer: str) -> Prompt:
        return self._make_prompt("mend", [" ".join(items), answer])

    def _make_prompt(self, operation: str, parts: Sequence[str]) -> Prompt:
        if self.english:
            instruction = self.instructions[operation]
            lines = [instruction, *parts, "Reply with the result alone, on one line."]
            return Prompt("\n".join(lines))
        return Prompt(f"{operation} {' ; '.join(parts)} =")

    def get_decoding(self, items: Items) -> Decoding:
        """Allow enough tokens for the answer, rounded up so that similar calls share a batch."""
        blocks = len(self.answer(items).split()) // 8 + 1  # of eight words
        tokens_per_block = 32 if self.english else 9
        return Decoding(max_tokens=blocks * tokens_per_block)

    def sample_length(self, rng: Random) -> int:
        return rng.choice(self.lengths)

    def sample_input(self, length: int, rng: Random, unseen: bool) -> Items:
        """Sample a held-out input if `unseen`, and else one that is not held out."""
        while True:
            items = self.sample_items(length, rng)
            if held_out(" ".join(items), self.seed) == unseen:
                return items

    def test(self, length: int, count: int) -> list[Items]:
        rng = Random(f"test {length} {self.seed}")
        return [self.sample_input(length, rng, unseen=True) for _ in range(count)]

    def examples(self) -> list[Example]:
        rng = Random(f"train {self.seed}")
        operations = rng.choices(_OPERATIONS, self.weights, k=self.count)
        return [self._make_example(operation, rng) for operation in operations]

    def _make_example(self, operation: str, rng: Random) -> Example:
        items = self.sample_input(self.sample_length(rng), rng, unseen=False)
        if operation == "solve":
            prompt = self.make_solve_prompt(items)
        elif operation == "merge":
            middle = len(items) // 2
            halves = [self.answer(items[:middle]), self.answer(items[middle:])]
            prompt = self.make_merge_prompt(halves)
        else:
            # For a nearly correct answer, drop the first item and add up to two random ones.
            extra = self.sample_items(rng.randrange(3), rng)
            prompt = self.make_refine_prompt(items, self.answer(items[1:] + extra))
        return Example(prompt.text, self.answer(items))

    def get_test_questions(self) -> list[Question]:
        """A search's answer is the error count of its result, so the correct answer is 0."""
        return [Question(" ".join(items), 0) for items in self.test(length=64, count=100)]

    def to_english_dataset(self, strict: bool) -> Dataset:
        dataset = replace(self, english=True).to_dataset(self.get_test_questions())
        return replace(dataset, form=english(), is_english=True)

    def parse_question(self, words: Sequence[str]) -> ParsedQuestion:
        if not 2 <= len(words) <= max(self.lengths) or not set(words) <= set(self.input_words):
            choices = " ".join(self.input_words)
            raise InputError(f"expected 2 to {max(self.lengths)} of these words: {choices}")
        return ParsedQuestion(" ".join(words), 0)


_DIGITS = "0123456789"


class Sorting(Divisible):
    name = "sorting"
    keyword = "sort"
    example_question = "sort 3 1 4 1 5"
    input_words = _DIGITS
    word_groups = (("up to 128 digits", input_words),)
    count = 6000
    lengths = (16, 16, 16, 32, 32, 64, 128)
    weights = (3, 2, 1)
    instructions: ClassVar[dict[str, str]] = {
        "solve": "Sort these digits in ascending order, keeping every duplicate.",
        "merge": (
            "Merge these sorted lists of digits into one sorted list, keeping every duplicate."
        ),
        "mend": (
            "The second line should be the first one sorted, but it may have errors. Correct it."
        ),
    }

    def vocabulary(self) -> list[str]:
        return [*_OPERATIONS, ";", "=", *_DIGITS]

    def sample_length(self, rng: Random) -> int:
        """Half of the time, sample a length between the standard ones."""
        standard_length = super().sample_length(rng)
        min_length = 2 if standard_length == 16 else standard_length // 2
        intermediate_length = rng.randint(min_length, standard_length)
        return rng.choice([standard_length, intermediate_length])

    def answer(self, items: Items) -> str:
        return " ".join(sorted(items))

    def count_errors(self, items: Items, answer: str) -> int:
        """Count the adjacent pairs that are out of order, and the missing and extra digits."""
        digits = re.findall(r"\d", answer)
        out_of_order = sum(a > b for a, b in pairwise(digits))
        expected_counts = Counter(items)
        actual_counts = Counter(digits)
        missing_count = (expected_counts - actual_counts).total()
        extra_count = (actual_counts - expected_counts).total()
        return out_of_order + missing_count + extra_count


_KEYWORDS = ("Chad", "Cuba", "Fiji", "Iran", "Laos", "Mali", "Peru", "Togo")
_FILLER_WORDS = ("we", "left", "for", "then", "saw", "and", "near", "loved")
_NAME_AND_COUNT = re.compile(r"([A-Z]\w+)\W{1,4}(\d{1,6})")  # such as "Peru 2" or "Peru: 2"


class Counting(Divisible):
    """Count how often each keyword occurs in a passage. An answer reads "Chad 2 Cuba 0 ..."."""

    name = "counting"
    keyword = "count"
    example_question = "count we left Peru for Chad and loved Peru"
    input_words = _KEYWORDS + _FILLER_WORDS
    word_groups = (("up to 256 words", input_words),)
    count = 8000
    lengths = (32, 32, 64, 128, 256)
    weights = (3, 3, 1)
    instructions: ClassVar[dict[str, str]] = {
        "solve": (
            f"Count how often each of {', '.join(_KEYWORDS)} occurs in this passage. "
            "Write each name, then its count."
        ),
        "merge": "Add up these tables of counts. Write each name, then its total.",
        "mend": (
            "The second line should count the names in the first, but it may be wrong. Correct it."
        ),
    }

    def vocabulary(self) -> list[str]:
        counts = [str(count) for count in range(65)]
        return [*_OPERATIONS, ";", "=", *_KEYWORDS, *_FILLER_WORDS, *counts]

    def answer(self, items: Items) -> str:
        return " ".join(f"{keyword} {items.count(keyword)}" for keyword in _KEYWORDS)

    def count_errors(self, items: Items, answer: str) -> int:
        """Sum the absolute errors of the keywords' counts."""
        actual_counts = {name: int(count) for name, count in _NAME_AND_COUNT.findall(answer)}
        expected_counts = Counter(items)
        return sum(
            abs(actual_counts.get(keyword, 0) - expected_counts[keyword]) for keyword in _KEYWORDS
        )
