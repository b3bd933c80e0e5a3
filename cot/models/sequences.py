"""The decoding state of a batch: each sequence's tokens, scores and stop conditions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cot.core import Decoding, Prompt, StopReason, Trace
from cot.models.kv_cache import IntArray

FloatArray = NDArray[np.float32]
BoolArray = NDArray[np.bool_]


class Tokenizer(Protocol):
    end_ids: Sequence[int]

    def encode_prompt(self, prompt: Prompt) -> list[int]: ...

    def decode_pieces(self, ids: Sequence[int]) -> list[str]:
        """Return the text of each token."""

    def finalize_trace(self, trace: Trace, stops: Sequence[str]) -> Trace:
        """Post-process `trace`, and truncate it at the first of `stops`."""


class Request(NamedTuple):
    prompt: Prompt
    ids: tuple[int, ...]  # without the shared prefix
    prompt_tokens: int  # the length including that prefix


class BatchState:
    def __init__(
        self, requests: Sequence[Request], tokenizer: Tokenizer, decoding: Decoding, window: int
    ) -> None:
        """`window` is the context length minus the length of the shared prefix."""
        self.requests = requests
        self.tokenizer = tokenizer
        self.stops = decoding.stop
        self.window = window
        prompt_lengths = np.array([len(request.ids) for request in requests])
        self.max_tokens = self.get_token_limit(decoding, int(prompt_lengths.min()))

        shape = (len(requests), self.max_tokens)
        self.ids = np.zeros(shape, np.int64)
        self.logprobs = np.zeros(shape, np.float32)
        self.margins = np.zeros(shape, np.float32)
        self.token_counts = np.zeros(len(requests), np.int64)  # of generated tokens

        # These three arrays have one entry per unfinished sequence.
        self.running = np.arange(len(requests))
        self.next_tokens = np.zeros(len(requests), np.int64)  # the next input to the network
        self.slots = prompt_lengths - 1  # the cache slot of that token

    def get_token_limit(self, decoding: Decoding, shortest_prompt: int) -> int:
        return min(decoding.max_tokens, self.window - shortest_prompt)

    def append_tokens(self, tokens: IntArray, logprobs: FloatArray, margins: FloatArray) -> None:
        index = (self.running, self.token_counts[self.running])
        self.ids[index] = tokens
        self.logprobs[index] = logprobs
        self.margins[index] = margins
        self.advance_slots(tokens)

    def advance_slots(self, tokens: IntArray) -> None:
        self.next_tokens = tokens
        self.slots = self.slots + 1
        self.token_counts[self.running] += 1

    def find_finished(self, branches: IntArray) -> BoolArray:
        """Return a mask of the running sequences that have ended, checking each branch once."""
        done: BoolArray = self.token_counts[self.running] == self.max_tokens
        done |= self.slots + 1 >= self.window
        for end_id in self.tokenizer.end_ids:
            done |= self.next_tokens == end_id
        if self.stops:
            members = dict(zip(branches.tolist(), self.running.tolist(), strict=True))
            stopped = {branch: self._has_stop(member) for branch, member in members.items()}
            done |= np.array([stopped[branch] for branch in branches.tolist()])
        return done

    def _has_stop(self, sequence: int) -> bool:
        tail_length = max(len(stop.encode()) for stop in self.stops)  # a token is at least a byte
        ids = self.ids[sequence, : self.token_counts[sequence]]
        tail = "".join(self.tokenizer.decode_pieces(ids[-tail_length:].tolist()))
        # A stop sequence inside a thought does not end the trace.
        return any(stop in tail for stop in self.stops) and self.build_trace(sequence).stop == "end"

    def pop_finished(self, done: BoolArray, branches: IntArray) -> Iterator[tuple[int, Trace]]:
        """Yield the index and trace of each sequence in `done`, and remove it from the batch."""
        traces: dict[int, Trace] = {}  # built once per branch
        pairs = zip(self.running[done].tolist(), branches[done].tolist(), strict=True)
        for sequence, branch in pairs:
            if branch not in traces:
                traces[branch] = self.build_trace(sequence)
            trace = traces[branch]
            prompt = self.requests[sequence].prompt  # two prompts can have the same tokens
            yield sequence, trace if trace.prompt == prompt else trace._replace(prompt=prompt)
        self.running = self.running[~done]
        self.next_tokens = self.next_tokens[~done]
        self.slots = self.slots[~done]

    def build_trace(self, sequence: int) -> Trace:
        prompt, _, prompt_tokens = self.requests[sequence]
        ids = self.ids[sequence, : self.token_counts[sequence]].tolist()
        stop: StopReason = "length"
        if ids[-1] in self.tokenizer.end_ids:
            ids.pop()
            stop = "end"
        pieces = self.tokenizer.decode_pieces(ids)
        logprobs = self.logprobs[sequence, : len(ids)].tolist()
        margins = self.margins[sequence, : len(ids)].tolist()
        trace = Trace(prompt, "".join(pieces), pieces, logprobs, margins, stop, prompt_tokens)
        return self.tokenizer.finalize_trace(trace, self.stops)
