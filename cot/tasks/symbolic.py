"""Wei et al.'s two symbolic tasks, whose inputs can be made longer than any in training.

In one, a coin starts heads up, and each person flips it or passes it on. In the other, the answer
is the last letter of each name. A chain takes one step for each person:

    coin Ada flips Ben passes ? <think> Ada tails Ben tails = tails
    letters Ada Ben Aiko ? <think> Ada a Ben n Aiko o = a n o

>>> CoinFlip().truth("coin Ada flips Ben passes")
'tails'
>>> LastLetter().truth("letters Ada Ben Aiko")
'a n o'
"""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from string import ascii_lowercase

from cot.answers import TINY
from cot.core import Example, Question
from cot.errors import InputError
from cot.tasks import held_out
from cot.tasks.base import BaseTask, StreamingTask
from cot.tasks.names import PEOPLE

_NAMES = PEOPLE[:40]

WorkedProblem = tuple[str, str, str]  # a question's text, its chain, and its answer


def _check_question(question: str, pattern: str, example: str) -> None:
    if not re.fullmatch(pattern, question):
        raise InputError(f"expected a question such as: {example}")
    names = re.findall(r"[A-Z]\w+", question)
    if len(set(names)) < len(names):
        raise InputError("each name must occur only once")


@dataclass(frozen=True)
class Symbolic(BaseTask):
    """Questions about 1 to `longest` different people, alternately with and without a chain."""

    seed: int = 0
    # With only shorter questions, a model counts its steps and never learns to follow the names.
    longest: int = 12
    count: int = 12_000  # of training examples
    form = replace(TINY, question="{} ?", max_tokens=160)

    @abstractmethod
    def sample_problem(self, names: list[str], rng: Random) -> WorkedProblem:
        """Sample a question about `names`, with its chain and its answer."""

    @abstractmethod
    def truth(self, question: str) -> str:
        """Find the answer from the question's text alone, independently of `sample_problem`."""

    @cached_property
    def training_problems(self) -> list[WorkedProblem]:
        rng = Random(f"train {self.seed}")
        problems = []
        for _ in range(self.count):
            length = rng.randint(1, self.longest)
            problems.append(self.sample_problem(rng.sample(_NAMES, length), rng))
        return problems

    def examples(self) -> list[Example]:
        examples = []
        for i, (text, chain, answer) in enumerate(self.training_problems):
            if i % 2 == 0:
                examples.append(Example(f"{text} ? =", answer))
            else:
                examples.append(Example(f"{text} ? <think>", f"{chain} = {answer}"))
        return examples

    def get_training_questions(self) -> list[Question]:
        """Return the training questions about two or three people."""
        questions = []
        for text, chain, answer in self.training_problems:
            name_count = len(chain.split()) // 2
            if name_count in (2, 3):
                questions.append(Question(text, answer, f"{chain} = {answer}"))
        return questions

    def test(self, length: int, count: int = 100) -> list[Question]:
        """Return up to `count` distinct held-out questions about `length` people."""
        rng = Random(f"test {length} {self.seed}")
        can_overlap = length <= self.longest
        training_texts = {text for text, _, _ in self.training_problems} if can_overlap else set()
        texts = []
        for _ in range(2 * count):
            text, _, _ = self.sample_problem(rng.sample(_NAMES, length), rng)
            texts.append(text)
        unseen = [text for text in dict.fromkeys(texts) if text not in training_texts]
        return [Question(text, self.truth(text)) for text in unseen[:count]]

    def get_test_questions(self) -> list[Question]:
        return self.test(min(4, self.longest))


class CoinFlip(Symbolic):
    name = "coin-flip"
    kind = "yes-no"
    keyword = "coin"
    example_question = "coin Ada flips Ben passes"
    word_groups = (("people", _NAMES), ("after each name", ["flips", "passes"]))

    def vocabulary(self) -> list[str]:
        return ["?", "=", "<think>", "coin", "flips", "passes", "heads", "tails", *_NAMES]

    def sample_problem(self, names: list[str], rng: Random) -> WorkedProblem:
        side = "heads"
        events = []
        chain = []
        for name in names:
            action = rng.choice(["flips", "passes"])
            if action == "flips":
                side = "tails" if side == "heads" else "heads"
            events.append(f"{name} {action}")
            chain.append(f"{name} {side}")
        return f"coin {' '.join(events)}", " ".join(chain), side

    def truth(self, question: str) -> str:
        pattern = r"coin( [A-Z]\w+ (flips|passes))+"
        _check_question(question, pattern, "coin Ada flips Ben passes, with a verb each")
        flips = question.split().count("flips")
        return "heads" if flips % 2 == 0 else "tails"

    def to_english(self, question: Question) -> Question:
        events = question.text.removeprefix("coin ")
        events = events.replace(" flips", " flips it.").replace(" passes", " leaves it.")
        text = f"A coin is heads up. {events} Is it heads up now?"
        chain, _, _ = question.solution.partition(" =")
        steps = re.sub(r"(\w+) (heads|tails)", r"After \1 it shows \2.", chain)
        answer = "yes" if question.answer == "heads" else "no"
        return Question(text, answer, f"{steps} The answer is {answer}.")


class DirectCoinFlip(StreamingTask, CoinFlip):
    """The baseline: an infinite stream of the same questions, all with no chain."""

    capabilities = frozenset({"direct"})
    default_methods = ("direct",)

    def stream_examples(self, block: int) -> Iterator[Example]:
        rng = Random(f"train {block} {self.seed}")
        while True:
            names = rng.sample(_NAMES, rng.randint(1, self.longest))
            text, _, answer = self.sample_problem(names, rng)
            if not held_out(text, self.seed):
                yield Example(f"{text} ? =", answer)

    def test(self, length: int, count: int = 100) -> list[Question]:
        """Return questions that neither this task nor `CoinFlip` trains on."""
        questions = super().test(length, 6 * count)
        return [question for question in questions if held_out(question.text, self.seed)][:count]


class LastLetter(Symbolic):
    name = "last-letter"
    keyword = "letters"
    example_question = "letters Ada Ben"
    word_groups = (("people", _NAMES),)

    def vocabulary(self) -> list[str]:
        return ["?", "=", "<think>", "letters", *ascii_lowercase, *_NAMES]

    def sample_problem(self, names: list[str], rng: Random) -> WorkedProblem:
        chain = " ".join(f"{name} {name[-1]}" for name in names)
        answer = " ".join([name[-1] for name in names])
        return f"letters {' '.join(names)}", chain, answer

    def truth(self, question: str) -> str:
        _check_question(question, r"letters( [A-Z]\w+)+", "letters Ada Ben")
        last_letters = re.findall(r"[A-Z]\w*(\w)", question)
        return " ".join(last_letters)

    def to_english(self, question: Question) -> Question:
        names = question.text.split()[1:]
        text = f"Join the last letters of {', '.join(names)} into one word."
        steps = "".join(f"{name} ends in {name[-1]}. " for name in names)
        answer = str(question.answer).replace(" ", "")
        return Question(text, answer, f"{steps}The answer is {answer}.")
