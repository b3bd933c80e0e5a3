"""A dataset: test questions, their format, and the training questions for few-shot prompts."""

from collections.abc import Callable, Hashable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from cot.answers import Kind, english
from cot.core import Example, Format, Question
from cot.errors import InputError

# How a model can be asked. Each method requires one of these.
Capability = Literal[
    "direct", "plain", "scratchpad", "few-shot", "tree-search", "tree-voting", "graph-search"
]


@dataclass(frozen=True)
class Dataset:
    name: str
    test: Sequence[Question]
    form: Format
    rule: str  # describes how a reply is scored
    capabilities: Set[Capability] = frozenset({"direct", "plain", "scratchpad", "few-shot"})
    # These two are functions, so that only the methods that need examples load them.
    load_train: Callable[[], Sequence[Question]] = list
    load_shots: Callable[[bool], Sequence[Example]] | None = None  # takes with_chains
    task: Any = None  # a BaseTask, unless the questions come from a file
    is_english: bool = True  # otherwise the questions are in a tiny model's vocabulary
    kind: Kind = "text"
    format_answer: Callable[[Hashable], str] = str
    train_digest: str | None = None  # of the user's file of training questions
    entries: Sequence[Any] = ()  # for a user's file, the parsed row of each question

    @classmethod
    def from_english(
        cls, name: str, questions: Sequence[Question], kind: Kind, strict: bool, **fields: Any
    ) -> Self:
        rule = "the stated answer" + (" only" if strict else ", else the last one mentioned")
        return cls(name, questions, english(kind, strict), rule, kind=kind, **fields)

    @property
    def is_search(self) -> bool:
        """Whether a search solves the questions, and a checker scores its result."""
        return "direct" not in self.capabilities

    @cached_property
    def train(self) -> Sequence[Question]:
        return self.load_train()

    @cached_property
    def pool(self) -> list[Question]:
        """The training questions that are not test questions, and so can be few-shot examples."""
        test_texts = {_normalize_text(question.text) for question in self.test}
        pool = [item for item in self.train if _normalize_text(item.text) not in test_texts]
        if not pool:
            raise InputError(
                "this method needs questions to take examples from; "
                "give --train FILE with questions that are not scored"
            )
        return pool

    def has_chains(self) -> bool:
        return bool(self.load_shots) or any(question.solution for question in self.train)

    def get_shots(self, count: int, with_chains: bool) -> Sequence[Example]:
        """Return up to `count` few-shot examples, with their chains or with only their answers."""
        if self.load_shots:
            return self.load_shots(with_chains)[:count]
        if not with_chains:
            cue = self.form.cue.strip()
            period = "." if self.is_english else ""
            return [
                Example(question.text, f"{cue} {self.format_answer(question.answer)}{period}")
                for question in self.pool[:count]
            ]
        shots = [Example(text, solution) for text, _, solution in self.pool if solution]
        if not shots:
            raise InputError(
                "few-shot chains need worked examples; give --train FILE with a column `chain`"
            )
        return shots[:count]


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split())
