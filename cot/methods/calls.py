"""Searches as generators, so that the model calls of many searches share a batch.

A search never calls the model. It yields a list of calls, and is sent their replies. It can run
another search with `yield from`. This one has the model double a number until it reaches 20:

>>> def double_to_20(number):
...     while number < 20:
...         (traces,) = yield [(Prompt(str(number)), Decoding())]
...         number = int(traces[0].text)
...     return number

`gather_searches` combines searches, as `asyncio.gather` combines coroutines, and `run_search`
executes their calls. This fake model prints each batch:

>>> class DoublingModel:
...     def generate(self, prompts, decoding):
...         print([prompt.text for prompt in prompts])
...         return [[Trace(p, str(2 * int(p.text)), [], [], [], "end")] for p in prompts]
>>> run_search(DoublingModel(), gather_searches([double_to_20(7), double_to_20(3)]))
['7', '3']
['14', '6']
['12']
[28, 24]
"""

from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, cast

from cot.core import Decoding, Model, Prompt, Trace

Call = tuple[Prompt, Decoding]
Replies = list[list[Trace]]  # for each call, its `decoding.n` traces
type Search[T] = Generator[list[Call], Replies, T]  # yields calls, is sent replies, returns a T


def run_search[T](model: Model, search: Search[T], seed: int = 0) -> T:
    """Execute the calls of `search` on `model` until it returns, and return its result."""
    replies: Any = None  # sending None starts a generator
    turn_seed = seed * 1000
    while True:
        try:
            calls = search.send(replies)
        except StopIteration as stop:
            return cast(T, stop.value)
        replies = _execute_calls(model, calls, turn_seed)
        turn_seed += 1  # so that a repeated call gets new samples


def _execute_calls(model: Model, calls: Sequence[Call], seed: int) -> Replies:
    """Generate one batch for each `Decoding`, and return the replies in the order of `calls`."""
    batches: defaultdict[Decoding, list[Prompt]] = defaultdict(list)
    for prompt, decoding in calls:
        batches[decoding].append(prompt)
    replies = {}
    for decoding, prompts in batches.items():
        replies[decoding] = iter(model.generate(prompts, replace(decoding, seed=seed)))
    return [next(replies[decoding]) for _, decoding in calls]


def gather_searches[T](searches: Sequence[Search[T]]) -> Search[list[T]]:
    """Advance all `searches` at each turn, concatenating their calls. Return their results."""
    results: list[Any] = [None] * len(searches)
    replies_by_search: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        calls_by_search = {}  # by the index of each unfinished search
        for index, replies in replies_by_search.items():
            try:
                calls_by_search[index] = searches[index].send(replies)
            except StopIteration as stop:
                results[index] = stop.value
        if not calls_by_search:
            return results

        all_replies = yield [call for calls in calls_by_search.values() for call in calls]
        remaining = iter(all_replies)
        replies_by_search = {}
        for index, calls in calls_by_search.items():
            replies_by_search[index] = [next(remaining) for _ in calls]


@dataclass
class Usage:
    """A search's budget and its usage so far. Both prompt and completion tokens count."""

    max_calls: float = inf  # never exceeded
    max_tokens: float = inf  # the last turn may exceed it, as reply lengths are unknown in advance
    calls: int = 0
    tokens: int = 0
    exhausted: bool = False  # whether the budget ended the search
    traces: list[Trace] = field(default_factory=list, repr=False)


def enforce_budget[T](search: Search[T], usage: Usage) -> Search[T | None]:
    """Forward the calls of `search` and record them in `usage`. Return None if over the budget."""
    replies: Any = None
    while True:
        try:
            calls = search.send(replies)
        except StopIteration as stop:
            return cast(T, stop.value)
        is_allowed = usage.calls + len(calls) <= usage.max_calls and usage.tokens < usage.max_tokens
        if calls and not is_allowed:
            usage.exhausted = True
            search.close()
            return None
        replies = yield calls
        usage.calls += len(calls)
        for traces in replies:
            usage.tokens += traces[0].prompt_tokens  # the samples of one call share their prompt
            usage.tokens += sum(len(trace.tokens) for trace in traces)
            usage.traces += traces
