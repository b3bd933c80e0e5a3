"""Generation with erasure. The prefix stays in the KV cache, and only the suffix is encoded again.

>>> import cot
>>> from cot.core import Prompt
>>> trained_model = cot.load("qbf")
>>> (formula,) = trained_model.task.sample(3, count=1)
>>> ((trace,),) = trained_model.model.generate([Prompt(" ".join(formula.prompt()))])
>>> trace.text.split()[-5:] == ["[SEP]", formula.truth(), "[RETURN]", "=", formula.truth()]
True

The trace includes the erased tokens. In the cache, the sequence's next slot moves back over them.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cot.core import Decoding, Trace
from cot.errors import InputError
from cot.models.engine import Engine, Network
from cot.models.kv_cache import IntArray
from cot.models.sequences import BatchState, BoolArray, Request
from cot.pencil.rule import Context, Rule, find_pencil_erasure
from cot.transformer import Transformer
from cot.vocabulary import Vocabulary


@dataclass(eq=False)
class ErasingEngine[NetworkT: Network = Transformer](Engine[NetworkT, Vocabulary]):
    rule: Rule = find_pencil_erasure

    def create_batch_state(
        self, requests: Sequence[Request], decoding: Decoding, window: int
    ) -> BatchState:
        return _ErasingSequences(self, requests, decoding, window)

    def get_shared_prefix_length(self, prompts: Sequence[list[int]]) -> int:
        return 0  # the rule may erase a part of the prompt


class _ErasingSequences(BatchState):
    def __init__[N: Network](
        self, engine: ErasingEngine[N], requests: Sequence[Request], decoding: Decoding, window: int
    ) -> None:
        super().__init__(requests, engine.tokenizer, decoding, window)
        self.vocabulary = engine.tokenizer
        self.contexts = [Context(request.prompt.text.split(), engine.rule) for request in requests]
        for context, request in zip(self.contexts, requests, strict=True):
            context.tokens += request.prompt.prefill.split()  # excluded from prompt_length
        self.uncached_tokens: list[deque[str]] = [deque() for _ in requests]
        self.is_malformed = np.zeros(len(requests), bool)

    def get_token_limit(self, decoding: Decoding, shortest_prompt: int) -> int:
        return decoding.max_tokens  # with erasure, a completion can be longer than the window

    def advance_slots(self, tokens: IntArray) -> None:
        steps = list(map(self._advance_one, self.running.tolist(), tokens.tolist(), strict=True))
        self.next_tokens, self.slots, is_accepted = np.array(steps).T
        self.token_counts[self.running] += is_accepted

    def _advance_one(self, sequence: int, token: int) -> tuple[int, int, bool]:
        """Return the next input token, its cache slot, and whether `token` joins the trace."""
        context = self.contexts[sequence]
        uncached = self.uncached_tokens[sequence]
        is_accepted = not uncached  # sampled tokens are discarded while a suffix is being encoded
        if is_accepted:
            try:
                _, new_tokens = context.append(self.vocabulary.words[token])
            except InputError:
                self.is_malformed[sequence] = True
                return token, 0, True
            uncached.extend(new_tokens)
        slot = len(context.tokens) - len(uncached)
        return self.vocabulary.ids[uncached.popleft()], slot, is_accepted

    def find_finished(self, branches: IntArray) -> BoolArray:
        return super().find_finished(branches) | self.is_malformed[self.running]

    def build_trace(self, sequence: int) -> Trace:
        trace = super().build_trace(sequence)
        if self.is_malformed[sequence] and trace.stop == "length":
            return trace._replace(stop="malformed")
        return trace
