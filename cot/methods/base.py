"""The interface through which the commands use every method. `registry.py` has the instances."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from cot.core import MAX_VOTE_COUNT, Format, Model, Result, Trace
from cot.errors import InputError
from cot.tasks.dataset import Capability, Dataset

Solver = Callable[[Sequence[str]], list[Result]]  # a method that needs only the questions' texts


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The methods' hyperparameters.

    Args:
        samples: The number of votes in self-consistency, and of branches in cot-decoding.
        temperature: The sampling temperature of self-consistency.
        shots: The number of examples in a prompt.
        pool: The number of questions from which auto-cot and active-prompt select examples.
        uncertainty: The measure by which active-prompt ranks those questions.
        seed: The random seed for sampling and for the pool.
        prefill: The text with which the method prefill starts each chain.
        budget: The maximum number of thought tokens in budget-forcing (default: a reply's limit).
    """

    samples: int = 10
    temperature: float = 0.7
    shots: int = 8
    pool: int = 200
    uncertainty: Literal["disagreement", "entropy", "variance", "self-confidence"] = "disagreement"
    seed: int = 0
    prefill: str | None = None
    budget: int | None = None

    def __post_init__(self) -> None:
        minimums = {"samples": 1, "temperature": 0, "shots": 1, "pool": 1, "seed": 0, "budget": 1}
        for name, minimum in minimums.items():
            value = getattr(self, name)
            maximum = MAX_VOTE_COUNT if name == "samples" else 2**32 - 1
            if value is not None and not minimum <= value <= maximum:
                raise InputError(f"--{name} must be from {minimum} to {maximum}, not {value}")


class Context(NamedTuple):
    model: Model
    dataset: Dataset
    settings: Settings
    output_directory: Path | None = None


def _select_last_answer(traces: Sequence[Trace], form: Format) -> Hashable | None:
    return form.answer(traces[-1])


def _format_last_reply(traces: Sequence[Trace], form: Format) -> str:
    return traces[-1].reply.strip()


@dataclass(frozen=True)
class Method:
    name: str
    requires: Capability
    create_solver: Callable[[Context], Solver]
    settings: Collection[str] = ()  # the fields of `Settings` that it reads
    # How the method derives its answer from its traces, and how `cot ask` shows them.
    select_answer: Callable[[Sequence[Trace], Format], Hashable | None] = _select_last_answer
    format_traces: Callable[[Sequence[Trace], Format], str] = _format_last_reply
    is_single_call: bool = True  # so a vote can sample the same prompt
    needs_chains: bool = False  # in its few-shot examples
    needs_branching: bool = False  # on the first token, and so log-probabilities
    is_truncation_expected: bool = False  # it ends replies at a token limit by design
    render_search: Callable[[Context, str], list[str]] | None = None  # for `cot ask`
