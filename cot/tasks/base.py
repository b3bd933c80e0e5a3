"""The interface through which the commands and `TrainedModel` use every task.

A task overrides what differs from these defaults. One that does not inherit from `BaseTask` gets
the interface from `adapter.py`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from cot.answers import ONE_WORD, TINY, Kind
from cot.core import Example, Format, Question, Task
from cot.errors import InputError, make_unknown_name_error
from cot.tasks import held_out
from cot.tasks.dataset import Capability, Dataset


class ParsedQuestion(NamedTuple):
    """A question that the user typed, in the task's vocabulary."""

    text: str
    answer: Hashable
    answer_note: str = ""
    methods: Sequence[str] = ()  # replaces the task's `default_methods`
    shots: Mapping[str, Example] = {}  # by label, examples to compare as one-shot prompts


@lru_cache(maxsize=2)  # the corpus, the fingerprint and the commands all need them
def get_examples(task: Task) -> Sequence[Example]:
    return list(task.examples())


class BaseTask(ABC):
    seed: int
    form: Format = TINY
    rule = "what follows ="  # describes how a tiny model's reply is scored
    kind: Kind = "text"  # the type of its answers in English
    capabilities: Set[Capability] = frozenset({"direct", "plain", "scratchpad"})
    default_methods: Sequence[str] = ("direct", "scratchpad")
    keyword = ""  # a first word that selects this task in `cot ask`
    example_question = ""
    word_groups: Sequence[tuple[str, Sequence[str]]] = ()  # for `cot ask --list`

    @property
    def name(self) -> str:
        """The name for `cot eval --data`. By default, SwapDigits is swap-digits."""
        return format_task_name(self)

    @abstractmethod
    def vocabulary(self) -> Sequence[str]: ...

    @abstractmethod
    def examples(self) -> Sequence[Example]: ...

    @abstractmethod
    def get_test_questions(self) -> Sequence[Question]:
        """Return the held-out questions that `cot eval` and `cot train --set` score."""

    def truth(self, question: str) -> Hashable:
        raise InputError(f"the task {self.name} has no method truth(question) to give an answer")

    def with_answer(self, question: str | Question) -> Question:
        """Return `question` with its answer, as the text that a tiny model would write."""
        if isinstance(question, str):
            question = Question(question, self.truth(question))
        if self.form.read in (TINY.read, ONE_WORD.read):
            return question._replace(answer=" ".join(str(question.answer).split()))
        return question

    # Evaluation

    def get_training_questions(self) -> Sequence[Question]:
        """Return questions that are not held out, for few-shot prompts and for rewards."""
        return []

    def to_dataset(self, questions: Sequence[Question]) -> Dataset:
        """Return `questions` as a dataset for a tiny model of this task."""
        return Dataset(
            self.name,
            questions,
            self.form,
            self.rule,
            self.capabilities,
            self.get_training_questions,
            task=self,
            is_english=False,
        )

    def to_english(self, question: Question) -> Question:
        raise InputError(f"the task {self.name} has no English version; use its tiny model")

    def to_english_dataset(self, strict: bool) -> Dataset:
        """Return the test questions as a dataset for a pretrained model."""

        def load_train() -> list[Question]:
            return [self.to_english(question) for question in self.get_training_questions()]

        test = [self.to_english(question) for question in self.get_test_questions()]
        return Dataset.from_english(self.name, test, self.kind, strict, load_train=load_train)

    def plan_budget(self, question: str, budget: int) -> tuple[Sequence[str], int]:
        """Return budget forcing's `openings` and `thought_tokens` for `budget` tokens in total."""
        return ("",), budget

    # Questions that the user types

    def matches_question(self, words: Sequence[str]) -> bool:
        """Return whether `words` have the syntax of this task's questions, with no `keyword`."""
        return False

    def split_question(self, text: str) -> list[str]:
        """Split a typed question. The keyword is dropped unless it is in the vocabulary."""
        words = split_words(text)
        if words[0].lower() == self.keyword and self.keyword not in self.vocabulary():
            return words[1:]
        return words

    def parse_question(self, words: Sequence[str]) -> ParsedQuestion:
        text = self.match_vocabulary(words)
        return ParsedQuestion(text, self.truth(text))

    def match_vocabulary(self, words: Sequence[str]) -> str:
        """Join `words`, each in the letter case that it has in the vocabulary."""
        vocabulary = self.vocabulary()
        spellings = {word.casefold(): word for word in vocabulary}
        for word in words:
            if word.casefold() not in spellings:
                error = make_unknown_name_error(word, vocabulary)
                raise InputError(f"{error}. `cot ask --list` shows them all")
        return " ".join(
            word if word in vocabulary else spellings[word.casefold()] for word in words
        )

    def extract_question(self, prompt: str) -> str:
        """Return the question in a training prompt, without the text that `form` adds to it."""
        prefix, _, suffix = self.form.question.partition("{}")
        text = prompt.removeprefix(prefix).removesuffix(self.form.trigger)
        text = text.removesuffix(self.form.cue)
        return text.partition(suffix)[0] if suffix else text

    def get_training_texts(self) -> set[str]:
        """Return the text of every question in the training examples."""
        documents = (prompt.split(self.form.separator) for prompt, _ in get_examples(self))
        return {self.extract_question(prompt) for prompts in documents for prompt in prompts}

    def describe_training_overlap(self, question: str) -> str:
        return "shown" if question in self.get_training_texts() else "never shown"

    def describe_prefill(self, question: str, thought: str) -> str:
        """Describe the answer that `thought` implies, if the task can derive it."""
        return ""


class StreamingTask(BaseTask):
    """A task with an infinite stream of training examples. The recipe `Endless` trains on it."""

    sample_size = 100  # of `examples`

    @abstractmethod
    def stream_examples(self, block: int) -> Iterator[Example]:
        """Yield training examples indefinitely. `block` seeds the stream."""

    def examples(self) -> list[Example]:
        return list(islice(self.stream_examples(0), self.sample_size))

    def describe_training_overlap(self, question: str) -> str:
        return "never shown" if held_out(question, self.seed) else "perhaps shown"


def format_task_name(task: object) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])", "-", type(task).__name__).lower()


def split_words(text: str) -> list[str]:
    """Split without punctuation and 's, so that "Ada's home?" gives Ada and home."""
    words = re.sub(r"[,?\[\]]|['’]s\b", " ", text).split()
    return words or ["?"]  # an empty question is then rejected as an unknown word


def normalize_expression(words: Sequence[str]) -> str:
    """Attach each operator to its operand: 3+4*2 and 3 + 4 x 2 both give 3 +4 *2."""
    text = re.sub("[x×]", "*", " ".join(words))
    text = re.sub(r" ?([-+*]) ?", r" \1", text)
    return text.removesuffix("=").strip()
