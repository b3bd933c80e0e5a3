"""The shell game: a ball is under one of five cups, and up to ten swaps follow.

The question "3 1-3 2-5 1-4" starts with the ball under cup 3, swaps cups 1 and 3, and so on. The
intermediate state "@2 1" means that after swap 2 the ball is under cup 1. `style` sets the reply:

>>> for style in ("direct", "chain", "dots", "copy", "after"):
...     print(f"{style:7}", Cups(style=style).format_reply("3 1-3 2-5 1-4", Random(0)))
direct  = 4
chain   @1 1 @2 1 = 4
dots    . . . . = 4
copy    3 1-3 2-5 1-4 = 4
after   = 4 @1 1 @2 1

The style "skipping" is a chain that omits random states. Every example is correct.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations, islice
from random import Random
from typing import ClassVar, Literal, get_args

from cot.answers import ONE_WORD
from cot.core import Example, Question
from cot.errors import InputError
from cot.tasks import held_out
from cot.tasks.base import ParsedQuestion, StreamingTask, normalize_expression

CUPS = "12345"
MAX_MOVE_COUNT = 10
# Each example in the style "skipping" samples its probability of writing a state from these.
_STATE_PROBABILITIES = (0, 0, 0, 0.15, 0.15, 0.3, 0.6, 1)
_LENGTHS = range(1, MAX_MOVE_COUNT + 1)

Style = Literal["direct", "chain", "dots", "copy", "after", "skipping"]


@dataclass(frozen=True)
class Cups(StreamingTask):
    seed: int = 0
    style: Style = "chain"  # a model is trained on this style only

    moves: ClassVar[Sequence[str]] = [f"{a}-{b}" for a, b in combinations(CUPS, 2)]
    name = keyword = "cups"
    form = replace(ONE_WORD, question="{} ?", trigger="", max_tokens=22)
    default_methods = ("plain",)
    example_question = "cups 3 1-3 2-5 1-4"
    word_groups = (("a cup", CUPS), ("up to ten swaps", moves), ("in a thought", ["@1 to @9"]))

    def __post_init__(self) -> None:
        if self.style not in get_args(Style):
            raise InputError(f"the styles are {', '.join(get_args(Style))}, not {self.style!r}")

    def apply_move(self, cup: str, move: str) -> str:
        a, b = move.split("-")
        return {a: b, b: a}.get(cup, cup)

    def track_ball(self, question: str) -> list[str]:
        """Return the ball's cup after each move."""
        start, *moves = question.split()
        return list(accumulate(moves, self.apply_move, initial=start))[1:]

    def truth(self, question: str) -> str:
        start, *moves = question.split() or [""]
        if start not in set(CUPS) or len(moves) not in _LENGTHS or set(moves) - set(self.moves):
            choices = " ".join(self.moves)
            raise InputError(f"expected a cup from 1 to 5, then 1 to {MAX_MOVE_COUNT} of {choices}")
        return self.track_ball(question)[-1]

    def format_reply(self, question: str, rng: Random) -> str:
        *intermediate_cups, final_cup = self.track_ball(question)
        states = [f"@{number} {cup}" for number, cup in enumerate(intermediate_cups, 1)]
        answer = f"= {final_cup}"
        match self.style:
            case "direct":
                return answer
            case "chain":
                return " ".join([*states, answer])
            case "dots":
                return ". . " * len(states) + answer
            case "copy":
                return f"{question} {answer}"
            case "after":
                return " ".join([answer, *states])
            case "skipping":
                probability = rng.choice(_STATE_PROBABILITIES)
                written = [state for state in states if rng.random() < probability]
                return " ".join([*written, answer])

    def vocabulary(self) -> list[str]:
        labels = [f"@{number}" for number in range(1, MAX_MOVE_COUNT)]
        return ["?", "=", ".", *CUPS, *self.moves, *labels]

    def _sample_texts(self, rng: Random, lengths: Sequence[int], unseen: bool) -> Iterator[str]:
        """Yield random questions indefinitely: held-out ones if `unseen`, and else the others."""
        while True:
            moves = rng.choices(self.moves, k=rng.choice(lengths))
            question = " ".join([rng.choice(CUPS), *moves])
            if held_out(question, self.seed) == unseen:
                yield question

    def stream_examples(self, block: int) -> Iterator[Example]:
        rng = Random(f"train {block} {self.seed}")
        for question in self._sample_texts(rng, _LENGTHS, unseen=False):
            yield Example(f"{question} ?", self.format_reply(question, rng))

    def test(self, length: int = MAX_MOVE_COUNT, count: int = 300) -> list[Question]:
        """Return up to `count` distinct held-out questions with `length` moves."""
        if length not in _LENGTHS:
            raise InputError(f"a question has 1 to {MAX_MOVE_COUNT} moves, not {length}")
        texts = self._sample_texts(Random(f"test {length} {self.seed}"), [length], unseen=True)
        distinct = dict.fromkeys(islice(texts, count + count // 10))
        return [Question(text, self.track_ball(text)[-1]) for text in islice(distinct, count)]

    def get_test_questions(self) -> list[Question]:
        return self.test()

    def get_training_questions(self) -> list[Question]:
        texts = self._sample_texts(Random(f"practice {self.seed}"), _LENGTHS, unseen=False)
        return [Question(text, self.track_ball(text)[-1]) for text in islice(texts, 2000)]

    def plan_budget(self, question: str, budget: int) -> tuple[Sequence[str], int]:
        """Space the forced states evenly. Each costs two tokens: its label and its cup."""
        move_count = len(question.split()) - 1
        interval_count = min(move_count, budget // 2 + 1)
        numbers = [move_count * i // interval_count for i in range(1, interval_count)]
        return tuple(f" @{number}" for number in numbers), 1

    def matches_question(self, words: Sequence[str]) -> bool:
        return len(words) > 1 and set(words[1:]) <= set(self.moves)


class Sums(Cups):
    """A commutative variant, in which a move shifts the ball around a circle of cups."""

    moves = ("+1", "+2", "+3", "+4")
    name = keyword = "sums"
    example_question = "sums 3 +1 +4 +2"
    word_groups = (("a cup", CUPS), ("up to ten moves", moves), ("in a thought", ["@1 to @9"]))

    def apply_move(self, cup: str, move: str) -> str:
        return CUPS[(CUPS.index(cup) + int(move)) % len(CUPS)]

    def matches_question(self, words: Sequence[str]) -> bool:
        return super().matches_question(normalize_expression(words).split())

    def parse_question(self, words: Sequence[str]) -> ParsedQuestion:
        text = normalize_expression(words)
        return ParsedQuestion(text, self.truth(text))
