"""A market whose prices change from day to day, so that few-shot examples carry information.

A question names three items, and asks for the sum of their prices, modulo 7. A worked example gives
each price and the running total. A bare example gives only the sum:

>>> today = {"fig": 3, "oat": 5, "yam": 2}
>>> worked("fig oat yam", today).completion
'<think> fig 3 3 oat 5 1 yam 2 3 = 3'
>>> bare("fig oat yam", today).completion
'= 3'

A training document has several such examples from one day. A model can memorize an item's default
price, but it can learn today's price only in context, from the document's previous examples:

>>> import cot
>>> from cot.methods.prompting import few_shot
>>> (result,) = cot.load("prices").ask(few_shot, "yam fig oat", [worked("fig oat yam", today)])
>>> result.traces[0].reply
' <think> yam 2 2 fig 3 5 oat 5 3 = 3'
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from random import Random

from cot.answers import ONE_WORD
from cot.core import Example, Question
from cot.errors import InputError
from cot.tasks import held_out
from cot.tasks.base import ParsedQuestion, StreamingTask

MODULUS = 7
ITEMS = """
apple bean beet cherry corn date egg fig grape kale leek lemon
lime mango melon oat olive onion pea pear plum rice rye yam
""".split()
VOLATILE = ITEMS[:6]  # these have a new price every day
STABLE = ITEMS[6:]
_PRICE_CHANGE_PROBABILITY = 0.1  # for a stable item
# Each document samples from these the probability that an example in it has no chain.
_BARE_PROBABILITIES = (0, 0, 0, 0.3, 0.7)

PriceTable = Mapping[str, int]  # each item's price


def total(question: str, day: PriceTable) -> str:
    return str(sum(day[item] for item in question.split()) % MODULUS)


def worked(question: str, day: PriceTable) -> Example:
    running = 0
    steps = []
    for item in question.split():
        running = (running + day[item]) % MODULUS
        steps.append(f"{item} {day[item]} {running}")
    return Example(question, f"<think> {' '.join(steps)} = {running}")


def bare(question: str, day: PriceTable) -> Example:
    return Example(question, f"= {total(question, day)}")


@dataclass(frozen=True)
class Prices(StreamingTask):
    seed: int = 0

    name = keyword = "prices"
    form = replace(ONE_WORD, question="{} ?", stop=(" ;",), max_tokens=13)
    capabilities = StreamingTask.capabilities | {"few-shot"}
    default_methods = ("scratchpad",)
    example_question = "prices fig=3 oat=5 yam=2"
    word_groups = (("three items", ITEMS), ("today's price, if you give one", "0123456"))
    sample_size = 20

    @cached_property
    def default_prices(self) -> PriceTable:
        rng = Random(f"usual {self.seed}")
        return {item: rng.randrange(MODULUS) for item in ITEMS}

    def sample_daily_prices(self, rng: Random) -> PriceTable:
        day = dict(self.default_prices)
        for item in ITEMS:
            if item in VOLATILE or rng.random() < _PRICE_CHANGE_PROBABILITY:
                day[item] = rng.randrange(MODULUS)
        return day

    def sample_texts(self, rng: Random, items: Sequence[str], unseen: bool) -> Iterator[str]:
        """Yield random questions about `items`: held-out ones if `unseen`, and else the others."""
        while True:
            question = " ".join(rng.sample(items, 3))
            if held_out(question, self.seed) == unseen:
                yield question

    def sample_question(self, rng: Random, items: Sequence[str], day: PriceTable) -> Question:
        """Return a held-out question about `items`, with its answer at the prices of `day`."""
        text = next(self.sample_texts(rng, items, unseen=True))
        return Question(text, total(text, day))

    def truth(self, question: str) -> str:
        """Return the answer at the default prices."""
        items = question.split()
        if len(items) != 3 or not set(items) <= set(ITEMS):
            raise InputError(f"expected three of these items: {' '.join(ITEMS)}")
        return total(question, self.default_prices)

    def test(self, count: int = 100) -> list[Question]:
        """Return held-out questions that need no examples: stable items at default prices."""
        rng = Random(f"test {self.seed}")
        return [self.sample_question(rng, STABLE, self.default_prices) for _ in range(count)]

    def vocabulary(self) -> list[str]:
        return ["?", "=", ";", "<think>", *map(str, range(MODULUS)), *ITEMS]

    def stream_examples(self, block: int) -> Iterator[Example]:
        rng = Random(f"train {block} {self.seed}")
        while True:
            day = self.sample_daily_prices(rng)
            document_items = rng.sample(
                ITEMS, rng.choice([4, 6, 8, 24])
            )  # among a few, items recur
            bare_probability = rng.choice(_BARE_PROBABILITIES)
            questions = self.sample_texts(rng, document_items, unseen=False)
            document = []
            for question in islice(questions, rng.choice([3, 7])):
                make_example = bare if rng.random() < bare_probability else worked
                document.append(f"{question} ? {make_example(question, day).completion}")
            first_word, rest = " ; ".join(document).split(" ", 1)
            yield Example(first_word, f"{rest} ;")  # the whole document counts in the loss

    def get_test_questions(self) -> list[Question]:
        return self.test()

    def get_training_questions(self) -> list[Question]:
        texts = islice(self.sample_texts(Random(f"practice {self.seed}"), STABLE, False), 200)
        return [
            Question(
                text, total(text, self.default_prices), worked(text, self.default_prices).completion
            )
            for text in texts
        ]

    def matches_question(self, words: Sequence[str]) -> bool:
        return words[0].lower().partition("=")[0] in ITEMS

    def parse_question(self, words: Sequence[str]) -> ParsedQuestion:
        """An item may have a price, as in fig=3. A one-shot example then gives the new prices."""
        parts = [word.partition("=") for word in words]
        question = super().parse_question([item for item, _, _ in parts])
        if not any(equals for _, equals, _ in parts):
            return question
        day = dict(self.default_prices)
        for item, (_, equals, price) in zip(question.text.split(), parts, strict=True):
            if equals and not re.fullmatch("[0-6]", price):
                raise InputError(f"a price is an integer from 0 to 6, not {price!r}")
            day[item] = int(price) if equals else day[item]
        shot_text = " ".join(reversed(question.text.split()))
        shots = {"bare example": bare(shot_text, day), "worked example": worked(shot_text, day)}
        return question._replace(answer=total(question.text, day), shots=shots)
