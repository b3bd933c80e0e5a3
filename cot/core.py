"""The types that every module shares.

A `Task` has `Example`s to train on and `Question`s to be tested on. A method formats a question as
a `Prompt`. A `Model` continues it, which gives a `Trace`, and a `Format` extracts the answer:

>>> from cot.answers import TINY
>>> prompt = Prompt("Ada home", prefill=" =")
>>> trace = Trace(prompt, " Oslo", [" Oslo"], logprobs=[-0.1], margins=[0.8], stop="end")
>>> trace.reply
' = Oslo'
>>> TINY.answer(trace)
'Oslo'
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from cot import reasoning_tags
from cot.errors import InputError

_MAX_SAMPLE_COUNT = 100_000  # of one prompt
MAX_VOTE_COUNT = 10_000  # in a command

# Where a model's weights came from. "outdated" ones were retrained automatically,
# because the committed checkpoint is missing, or no longer matches its recipe or the code.
Origin = Literal["committed", "retrained", "outdated", "untrained"]


class Example(NamedTuple):
    """A training example. Only the completion's tokens count in the loss."""

    prompt: str
    completion: str


class Question(NamedTuple):
    text: str
    answer: Hashable
    solution: str = ""  # a reply with its chain, if one is known


Questions = Sequence[str | Question]


def to_question_list(questions: Questions) -> list[str | Question]:
    """Accept one question or many, each as a string or a `Question`."""
    if isinstance(questions, str | Question):
        return [questions]
    if callable(questions):
        name = getattr(questions, "__name__", "questions")
        raise InputError(f"expected questions, and got a function; call it, as in {name}()")
    question_list = list(questions)
    for question in question_list:
        if not isinstance(question, str | Question):
            kind = type(question).__name__
            raise InputError(f"a question is a text or a Question, and this one is a {kind}")
    return question_list


def get_question_text(question: str | Question) -> str:
    return question if isinstance(question, str) else question.text


def get_question_texts(questions: Questions) -> list[str]:
    return [get_question_text(question) for question in to_question_list(questions)]


class Task(Hashable, Protocol):
    """What training needs: a frozen dataclass whose seed determines all of its data."""

    @property
    def seed(self) -> int: ...

    def vocabulary(self) -> Sequence[str]: ...

    def examples(self) -> Sequence[Example]: ...


class Prompt(NamedTuple):
    text: str
    prefill: str = ""  # the start of the reply, which the model continues


@dataclass(frozen=True)
class Decoding:
    """How to turn a model's probabilities into text. The default is one greedy continuation."""

    n: int = 1  # continuations of each prompt
    temperature: float = 0.0  # 0 is greedy decoding
    branch: bool = False  # start continuation k with the k-th most probable token
    max_tokens: int = 256
    stop: tuple[str, ...] = ()  # stop strings
    seed: int = 0
    logprobs: bool = False  # ask a server for log-probabilities; a local model always gives them

    def __post_init__(self) -> None:
        if not 1 <= self.n <= _MAX_SAMPLE_COUNT:
            raise InputError(f"n must be at least 1 and at most {_MAX_SAMPLE_COUNT}, not {self.n}")
        if self.max_tokens < 1:
            raise InputError(f"max_tokens must be at least 1, not {self.max_tokens}")
        if not 0 <= self.temperature < float("inf"):
            raise InputError(
                f"temperature must be a finite number from 0 up, not {self.temperature}"
            )


GREEDY = Decoding()
StopReason = Literal["end", "length", "malformed"]


class Trace(NamedTuple):
    """One continuation of a prompt."""

    prompt: Prompt
    text: str
    tokens: Sequence[str]  # their concatenation is `text`; the end token is omitted
    logprobs: Sequence[float]  # of each token at temperature 1, whatever the sampling temperature
    margins: Sequence[float]  # at each token, the highest probability minus the second highest
    stop: StopReason
    prompt_tokens: int = 0

    @property
    def reply(self) -> str:
        """The prefill, followed by the generated text."""
        return self.prompt.prefill + self.text

    @property
    def thought(self) -> str:
        """A reasoning model's reasoning, without its tags."""
        spans = reasoning_tags.find_thought_spans(self.reply)
        return "\n".join(reasoning_tags.strip_tags(self.reply[start:end]) for start, end in spans)

    @property
    def visible(self) -> str:
        """A reasoning model's text outside its reasoning tags."""
        return reasoning_tags.mask_thoughts(self.reply)[len(self.prompt.prefill) :].strip()

    def require_logprobs(self) -> None:
        if len(self.logprobs) < len(self.tokens):
            raise InputError("this method needs log-probabilities, and the model gives none")

    def truncate_at_stop(self, stops: Sequence[str]) -> Trace:
        """Truncate the trace before its first stop string, if it has one."""
        offsets = [self.text.index(stop) for stop in stops if stop in self.text]
        return self.truncate_text(min(offsets)) if offsets else self

    def truncate_outside_thought(self, stops: Sequence[str]) -> Trace:
        """Like `truncate_at_stop`, but ignore the stop strings within reasoning tags."""
        start = len(self.prompt.prefill)
        reply_offsets = [reasoning_tags.find_stop(self.reply, stop, start) for stop in stops]
        offsets = [offset - start for offset in reply_offsets if offset is not None]
        return self.truncate_text(min(offsets)) if offsets else self

    def truncate_text(self, offset: int) -> Trace:
        kept = []
        start = 0
        for token in self.tokens:
            if start >= offset:
                break
            kept.append(token[: offset - start])  # the offset may be inside a token
            start += len(token)
        return self._replace(
            text=self.text[:offset],
            tokens=kept,
            logprobs=self.logprobs[: len(kept)],
            margins=self.margins[: len(kept)],
            stop="end",
        )


class Model(Protocol):
    """The interface that a method uses, for a tiny, pretrained or served model."""

    def generate(self, prompts: Sequence[Prompt], decoding: Decoding = GREEDY) -> list[list[Trace]]:
        """Return `decoding.n` continuations for each prompt, in the prompts' order."""


class StreamingModel(ABC):
    """A `Model` that yields each trace as soon as it ends. Every backend here is one."""

    @abstractmethod
    def stream_traces(
        self, prompts: Sequence[Prompt], decoding: Decoding
    ) -> Iterator[tuple[int, int, Trace]]:
        """Yield the prompt's index, the continuation's index and the trace, in any order."""

    def generate(self, prompts: Sequence[Prompt], decoding: Decoding = GREEDY) -> list[list[Trace]]:
        if not all(isinstance(prompt, Prompt) for prompt in prompts):
            raise InputError('generate takes a list of prompts, as in [Prompt("Ada home =")]')
        traces: list[list[Any]] = [[None] * decoding.n for _ in prompts]
        for i, k, trace in self.stream_traces(prompts, decoding):
            traces[i][k] = trace
        return traces


class ExtractedAnswer(NamedTuple):
    """An answer, and its span of characters in the reply."""

    value: Hashable
    start: int
    end: int


@dataclass(frozen=True)
class Format:
    """A prompt template and an answer extractor, so that a method works on any model."""

    read: Callable[[str], ExtractedAnswer | None]  # extracts the answer from a reply
    question: str = "{}"  # a template for the question's text
    trigger: str = " <think>"  # a prefill that elicits a chain of thought
    cue: str = " ="  # the answer follows this
    separator: str = " ; "  # between the examples of a few-shot prompt
    stop: tuple[str, ...] = ()  # stop strings for any reply
    answer_stop: tuple[str, ...] = ()  # further stop strings for a direct answer
    max_tokens: int = 64
    end_of_thought: str = ""  # for a reasoning model, the tag that closes what the trigger opens

    def is_cut_off_thought(self, trace: Trace) -> bool:
        return bool(self.end_of_thought) and trace.stop == "length" and not trace.visible

    def append_cue(self, reply: str) -> str:
        """Add the cue to a reply, after which the model must answer."""
        if self.end_of_thought and reasoning_tags.is_thinking(reply):
            reply += f"\n{self.end_of_thought}\n"
        return reply + self.cue

    def answer(self, trace: Trace) -> Hashable | None:
        extracted = self.read(trace.reply)
        return extracted.value if extracted else None


class Result(NamedTuple):
    """A method's answer to one question, with every trace that it generated.

    A search's answer is its checker's verdict: whether it is solved, or its error count.
    """

    answer: Hashable | None
    traces: Sequence[Trace]

    @property
    def tokens(self) -> int:
        return sum(len(trace.tokens) for trace in self.traces)


def grade_results(results: Sequence[Result], questions: Sequence[Question]) -> list[bool]:
    """Return for each question whether its result has the correct answer."""
    if any(isinstance(question, str) for question in questions):
        raise InputError("a text has no answer to compare with; pass Question(text, answer)")
    pairs = zip(results, questions, strict=True)
    return [result.answer == question.answer for result, question in pairs]
