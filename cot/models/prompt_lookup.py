"""Prompt lookup (Saxena 2023): speculative decoding of a single sequence, without a draft model.

A forward pass over four tokens costs little more than a pass over one, so each pass includes a
draft of the next tokens. If a draft token is then sampled, its logits are ready. If not, its cache
slot is overwritten. The draft is what followed the last n-gram at its previous occurrence:

>>> propose_draft([7, 1, 2, 3, 4, 5, 9, 1, 2])
[3, 4, 5]
"""

import threading
from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from cot.models.kv_cache import KVCache

_MAX_DRAFT_LENGTH = 3
_MAX_NGRAM_LENGTH = 3


def propose_draft(ids: list[int]) -> list[int]:
    for length in range(_MAX_NGRAM_LENGTH, 0, -1):
        ngram = ids[-length:]
        for end in range(len(ids) - 1, length - 1, -1):  # prefer the most recent match
            if ids[end - length : end] == ngram:
                return ids[end : end + _MAX_DRAFT_LENGTH]
    return []


class PromptLookup(threading.local):  # each thread has its own sequence and cache
    def __init__(self, engine_forward: Callable[..., Tensor], window: int) -> None:
        self._engine_forward = engine_forward
        self._window = window
        self._cache = KVCache()
        self._ids: list[int] = []  # the accepted tokens, all of which are cached
        self._draft: list[tuple[int, Tensor]] = []  # each draft token, and the logits after it

    def prefill_prompt(self, prompt: Sequence[int]) -> Tensor:
        """Start a new sequence, and reuse the cached prefix that it shares with the last one."""
        limit = min(len(self._ids), len(prompt) - 1)
        prefix_length = next((i for i in range(limit) if self._ids[i] != prompt[i]), limit)
        self._ids = self._ids[:prefix_length]  # stays valid if the forward pass is interrupted
        self._draft = []
        logits = self._run_forward(list(prompt[prefix_length:]), logit_count=1)
        self._ids = list(prompt)
        return logits

    def compute_next_logits(self, token: int) -> Tensor:
        if not self._draft or self._draft[0][0] != token:
            tokens = [token, *propose_draft([*self._ids, token])][: self._window - len(self._ids)]
            logits = self._run_forward(tokens, logit_count=len(tokens))
            self._draft = list(zip(tokens, logits.split(1), strict=True))
        self._ids.append(token)
        _, logits = self._draft.pop(0)
        return logits

    def _run_forward(self, tokens: list[int], logit_count: int) -> Tensor:
        """Cache `tokens` after the accepted ones, and return the last `logit_count` logits."""
        indices = np.arange(len(tokens))
        slots = len(self._ids) + indices[None]
        return self._engine_forward(np.array([tokens]), slots, self._cache, indices[-logit_count:])
