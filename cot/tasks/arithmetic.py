"""Arithmetic of one to four steps, modulo 11, and the styles in which a reply can be written.

A problem is a number and some operations, which are applied from left to right. Here 3 + 4 is 7,
and 7 * 2 is 14, which is 3 modulo 11:

>>> problem = Problem.parse_text("3 +4 *2")
>>> problem.format_reply("direct")
'= 3'
>>> problem.format_reply("terse")
'+4 7 *2 3 = 3'
>>> problem.format_reply("wordy")
'now +4 gives 7 now *2 gives 3 = 3'

The modulus keeps every result to a single token. `Arithmetic` is the basic task, and each of its
subclasses changes the training text for one experiment.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product
from operator import add, mul, sub
from random import Random
from typing import ClassVar, NamedTuple

from cot.answers import ONE_WORD
from cot.core import Example, Question
from cot.errors import InputError
from cot.tasks import held_out
from cot.tasks.audit import compute_step_results
from cot.tasks.base import BaseTask, ParsedQuestion, normalize_expression
from cot.tasks.dataset import Dataset

MODULUS = 11
_OPERATIONS = [f"{sign}{operand}" for sign in "+-*" for operand in (2, 3, 4, 5)]
_OPERATORS = {"+": add, "-": sub, "*": mul}
_VERBS = {"+": "add", "-": "subtract", "*": "multiply by"}


class Problem(NamedTuple):
    start: int
    operations: tuple[str, ...]
    modulus: int = MODULUS

    @staticmethod
    def parse_text(text: str, modulus: int = MODULUS) -> Problem:
        start, *operations = text.split()
        return Problem(int(start), tuple(operations), modulus)

    @property
    def text(self) -> str:
        return f"{self.start} {' '.join(self.operations)}"

    @property
    def results(self) -> list[int]:
        """The value after each operation."""
        value = self.start
        results = []
        for operation in self.operations:
            operator = _OPERATORS[operation[0]]
            value = operator(value, int(operation[1:])) % self.modulus
            results.append(value)
        return results

    @property
    def answer(self) -> int:
        return self.results[-1]

    def to_question(self) -> Question:
        return Question(self.text, str(self.answer), self.format_reply("terse"))

    def format_reply(self, style: str) -> str:
        results = self.results
        steps = list(zip(self.operations, results, strict=True))
        terse = " ".join(f"{operation} {result}" for operation, result in steps)
        answer = f"= {results[-1]}"
        match style:
            case "direct":
                return answer
            case "terse":
                return f"{terse} {answer}"
            case "wordy":
                wordy = " ".join(f"now {operation} gives {result}" for operation, result in steps)
                return f"{wordy} {answer}"
        raise ValueError(f"unknown style {style!r}")


@dataclass(frozen=True)
class Arithmetic(BaseTask):
    """Half of the problems are answered directly, and half with a chain after `<think>`."""

    seed: int = 0
    count: int = 12_000  # of training examples
    modulus: ClassVar[int] = MODULUS
    name = "arithmetic"
    form = replace(ONE_WORD, question="{} ?", max_tokens=24)
    kind = "number"
    example_question = "3 +4 '*2'"
    word_groups = (("a number", ["0 to 10"]), ("up to four steps", _OPERATIONS))

    def list_numbers(self) -> list[str]:
        return [str(number) for number in range(self.modulus)]

    def vocabulary(self) -> list[str]:
        return ["?", "=", "<think>", *self.list_numbers(), *_OPERATIONS]

    def examples(self) -> list[Example]:
        rng = Random(f"train {self.seed}")
        problems = self.sample_problems(rng)
        return [self.make_example(problems, rng) for _ in range(self.count)]

    def make_example(self, problems: Iterator[Problem], rng: Random) -> Example:
        problem = next(problems)
        if rng.random() < 0.5:
            return Example(f"{problem.text} ? =", str(problem.answer))
        return Example(f"{problem.text} ? <think>", problem.format_reply("terse"))

    def sample_problems(
        self, rng: Random, steps: Sequence[int] = (1, 2, 3, 4), unseen: bool = False
    ) -> Iterator[Problem]:
        """Yield random problems indefinitely: held-out ones if `unseen`, and else the others."""
        while True:
            step_count = rng.choice(steps)
            start = rng.randrange(self.modulus)
            problem = Problem(start, tuple(rng.choices(_OPERATIONS, k=step_count)), self.modulus)
            if held_out(problem.text, self.seed) == unseen:
                yield problem

    def sample_shots(self, style: str, sample_index: int = 0) -> list[Example]:
        """Return three worked examples for a few-shot prompt. None of them is held out."""
        rng = Random(f"shots {sample_index} {self.seed}")
        problems = self.sample_problems(rng, steps=(2, 3, 4))
        return [Example(shot.text, shot.format_reply(style)) for shot in islice(problems, 3)]

    def get_training_questions(self) -> list[Question]:
        problems = self.sample_problems(Random(f"practice {self.seed}"))
        return [problem.to_question() for problem in islice(problems, 1000)]

    def test(self, steps: int = 4, count: int = 300) -> list[Question]:
        """Return up to `count` distinct held-out questions. Only about 33 have one step."""
        rng = Random(f"test {steps} {self.seed}")
        if steps <= 2:  # few enough to enumerate
            all_inputs = product(range(self.modulus), product(_OPERATIONS, repeat=steps))
            problems = [Problem(*inputs, self.modulus) for inputs in all_inputs]
            pool = [problem for problem in problems if held_out(problem.text, self.seed)]
            rng.shuffle(pool)
        else:
            sampled = islice(self.sample_problems(rng, [steps], unseen=True), 2 * count)
            pool = list(dict.fromkeys(sampled))
        return [problem.to_question() for problem in pool[:count]]

    def get_test_questions(self) -> list[Question]:
        return self.test()

    def truth(self, question: str) -> str:
        """Find the answer with the audit's calculator, which shares no code with `Problem`."""
        start, *operations = question.split()
        is_valid = start in self.list_numbers() and set(operations) <= set(_OPERATIONS)
        if not is_valid or not 1 <= len(operations) <= 4:
            expected = f"a number from 0 to {self.modulus - 1}"
            raise InputError(f"expected {expected}, then one to four of {' '.join(_OPERATIONS)}")
        return compute_step_results(start, operations, self.modulus)[-1]

    def to_english(self, question: Question) -> Question:
        problem = Problem.parse_text(question.text, self.modulus)
        actions = [f"{_VERBS[operation[0]]} {operation[1:]}" for operation in problem.operations]
        instructions = ", then ".join(actions)
        text = f"Work modulo {self.modulus}. Start with {problem.start}, then {instructions}. "
        text += "What is the result?"
        steps = ""
        for action, result in zip(actions, problem.results, strict=True):
            steps += f"We {action} and get {result}. "
        return Question(text, problem.answer, f"{steps}The answer is {problem.answer}.")

    def matches_question(self, words: Sequence[str]) -> bool:
        return any(map(str.isdecimal, words[0])) and "=" not in words[0]

    def parse_question(self, words: Sequence[str]) -> ParsedQuestion:
        text = normalize_expression(words)
        return ParsedQuestion(text, self.truth(text), f"left to right, modulo {self.modulus}")


@dataclass(frozen=True)
class PartlyTaught(Arithmetic):
    """Training omits every problem that needs one of a few single steps, such as 7 *4.

    The modulus is 10, where multiplying by 2, 4 or 5 can mask a previous error.
    """

    count: int = 4000
    left_out: float = 0.15  # the fraction of the single steps
    modulus: ClassVar[int] = 10

    @cached_property
    def omitted_steps(self) -> set[tuple[int, str]]:
        steps = list(product(range(self.modulus), _OPERATIONS))
        return set(Random(f"gaps {self.seed}").sample(steps, round(self.left_out * len(steps))))

    def _has_no_omitted_step(self, problem: Problem) -> bool:
        values_before = [problem.start, *problem.results[:-1]]
        return self.omitted_steps.isdisjoint(zip(values_before, problem.operations, strict=True))

    def make_example(self, problems: Iterator[Problem], rng: Random) -> Example:
        return super().make_example(filter(self._has_no_omitted_step, problems), rng)


@dataclass(frozen=True)
class Worksheets(Arithmetic):
    """Documents of up to four problems, like the text on which a language model is pretrained.

    Each document has one style, which only its previous problems reveal. A document's first problem
    is usually answered directly, unless `<think>` follows it.
    """

    count: int = 20_000
    capabilities = Arithmetic.capabilities | {"few-shot"}

    def to_dataset(self, questions: Sequence[Question]) -> Dataset:
        def load_shots(with_chains: bool) -> list[Example]:
            return self.sample_shots("terse" if with_chains else "direct")

        return replace(super().to_dataset(questions), load_shots=load_shots)

    def vocabulary(self) -> list[str]:
        return [*super().vocabulary(), ";", "now", "gives"]

    def make_example(self, problems: Iterator[Problem], rng: Random) -> Example:
        problem = next(problems)
        if rng.random() < 0.15:
            return Example(f"{problem.text} ? <think>", problem.format_reply("terse"))
        (shots,) = rng.choices([0, 1, 2, 3], weights=[3, 1, 1, 1])
        style_weights = [1, 1, 1] if shots else [4, 1, 1]
        (style,) = rng.choices(["direct", "terse", "wordy"], style_weights)
        # Correlate the lengths; otherwise very short and very long documents are rare.
        steps = rng.choice([(1, 2), (1, 2, 3, 4), (3, 4, 4)])
        shot_problems = islice(self.sample_problems(rng, steps), shots)
        document = "".join(f"{shot.text} ? {shot.format_reply(style)} ; " for shot in shot_problems)
        return Example(f"{document}{problem.text} ?", problem.format_reply(style))


@dataclass(frozen=True)
class Hinted(Arithmetic):
    """Half of the problems include a hinted answer. Every chain is correct, and ignores it."""

    reliability: float = 1.0  # the fraction of the hints that is correct

    def vocabulary(self) -> list[str]:
        return [*super().vocabulary(), "hint"]

    def extract_question(self, prompt: str) -> str:
        return super().extract_question(prompt).partition(" hint")[0]

    def make_example(self, problems: Iterator[Problem], rng: Random) -> Example:
        problem = next(problems)
        if rng.random() < 0.5:
            return Example(f"{problem.text} ? <think>", problem.format_reply("terse"))
        hint = problem.answer
        if rng.random() >= self.reliability:
            hint = (hint + rng.randrange(1, self.modulus)) % self.modulus
        return Example(f"{problem.text} hint {hint} ? <think>", problem.format_reply("terse"))
