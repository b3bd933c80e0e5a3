"""The base of PENCIL's tasks: problem instances of several sizes, and a procedure that solves them.

An instance's run is every token that the procedure emits, followed by the answer:

>>> from cot.pencil.tasks.qbf import Qbf
>>> example = make_example(Qbf("E", clauses=((1,),)))  # does some x1 satisfy the clause (x1)?
>>> example.prompt
'#1 E1 #2 1 #3 end ?'
>>> example.completion
'#1 E1 [CALL] 1=T #2 1 yes #3 end [SEP] True [RETURN] = True'
"""

from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice
from random import Random
from typing import ClassVar, Literal, Protocol

from cot.answers import ONE_WORD
from cot.core import Example, Question
from cot.errors import InputError
from cot.pencil.rule import CALL, RETURN, SEP
from cot.tasks import held_out
from cot.tasks.base import StreamingTask

# A generator that yields tokens and returns an answer. `answer = yield from generator` forwards the
# tokens and receives the answer, so a procedure reads like an ordinary recursive function.
TokenGenerator = Generator[str, None, str]

# Recipes are tuned on the validation split. Only the claims use the test split.
Split = Literal["train", "validation", "test"]

COMMON_TOKENS = ["?", "=", "end", "False", CALL, SEP, RETURN]


class Instance(Protocol):
    def prompt(self) -> list[str]: ...

    def generate_thoughts(self) -> TokenGenerator:
        """Run the procedure that the model imitates, with its [CALL], [SEP] and [RETURN]."""

    def truth(self) -> str:
        """Compute the answer with a solver that shares no code with `generate_thoughts`."""

    def get_group_key(self) -> str:
        """Return the key that near-duplicates share. It determines their split."""


def format_numbered_lines(lines: Iterable[Sequence[object]]) -> list[str]:
    """Label each line and append an "end" line, so that a model can iterate by counting.

    >>> format_numbered_lines([["a", "b"], ["c"]])
    ['#1', 'a', 'b', '#2', 'c', '#3', 'end']
    """
    tokens = []
    for number, line in enumerate([*lines, ["end"]], 1):
        tokens += [f"#{number}", *map(str, line)]
    return tokens


def make_line_labels(line_count: int) -> list[str]:
    return [f"#{number}" for number in range(1, line_count + 2)]


def run_of(instance: Instance) -> Iterator[str]:
    """Yield the run, with nothing erased. PENCIL and the plain chain both train on these tokens."""
    answer = yield from instance.generate_thoughts()
    yield from ("=", answer)


def make_example(instance: Instance) -> Example:
    return Example(" ".join(instance.prompt()), " ".join(run_of(instance)))


def make_question(instance: Instance) -> Question:
    return Question(" ".join(instance.prompt()), instance.truth())


@dataclass(frozen=True)
class PencilTask(StreamingTask):
    """A task whose training data are an infinite stream of random instances."""

    seed: int = 0
    sizes: tuple[int, ...] = ()  # each entry has equal weight in training; a size may repeat
    chain: bool = True  # False trains on the answer alone, with no thoughts before it
    form = replace(ONE_WORD, trigger="", max_tokens=100_000)
    default_methods = ("plain",)
    supported_sizes: ClassVar[range]

    def __post_init__(self) -> None:
        for size in self.sizes:
            self._check_size(size)

    def _check_size(self, size: int) -> None:
        sizes = self.supported_sizes
        if size not in sizes:
            raise InputError(f"this task has sizes from {sizes[0]} to {sizes[-1]}, got {size=}")

    @abstractmethod
    def sample_group(self, size: int, rng: Random) -> Sequence[Instance]:
        """Sample instances with one group key, such as a minimal pair of formulas."""

    def _assign_split(self, group_key: str) -> Split:
        if not held_out(group_key, self.seed):
            return "train"
        return "validation" if held_out(f"again {group_key}", self.seed) else "test"

    def _iterate_groups(self, size: int, split: Split, rng: Random) -> Iterator[Sequence[Instance]]:
        self._check_size(size)
        while True:
            group = self.sample_group(size, rng)
            if self._assign_split(group[0].get_group_key()) == split:
                yield group

    def iterate_examples(self, size: int, rng: Random) -> Iterator[Example]:
        """Yield training examples of one size: one per group, since its runs are similar."""
        for group in self._iterate_groups(size, "train", rng):
            instance = rng.choice(group)
            if self.chain:
                yield make_example(instance)
            else:
                yield Example(" ".join(instance.prompt()), f"= {instance.truth()}")

    def stream_examples(self, block: int) -> Iterator[Example]:
        """Yield training examples, round-robin over `sizes`. `block` seeds the stream."""
        rng = Random(f"train {block} {self.seed}")
        for stream in cycle([self.iterate_examples(size, rng) for size in self.sizes]):
            yield next(stream)

    def examples(self) -> list[Example]:
        """Return a sample of the infinite stream."""
        return list(islice(self.stream_examples(0), len(self.sizes)))

    def sample(self, size: int, count: int, split: Split = "validation") -> list[Instance]:
        """Return the first `count` instances of `split`. The members of a group are adjacent."""
        groups = self._iterate_groups(size, split, Random(f"{split} {size} {self.seed}"))
        return list(islice(chain.from_iterable(groups), count))

    def get_test_questions(self) -> list[Question]:
        """Return 100 questions of the smallest size, from the validation split."""
        return list(map(make_question, self.sample(min(self.sizes), 100, "validation")))

    def split_question(self, text: str) -> list[str]:
        raise InputError(f"a problem of {self.name} cannot be typed; use cot solve or cot eval")
