"""The layout of a whole run, with all of its erasures, as one training sequence.

An erased token stays in the sequence, but expires: token i attends to j if j <= i < expires[j].
A returned answer is appended again, with the position that it has after the erasure.

>>> from cot.pencil.rule import find_pencil_erasure
>>> layout = _build_layout(["q"], "[CALL] t [SEP] a [RETURN] z <end>".split(), find_pencil_erasure)
>>> layout.tokens
['q', '[CALL]', 't', '[SEP]', 'a', 'a', 'z']
>>> layout.positions
[0, 1, 2, 3, 4, 1, 2]
>>> layout.expires
[7, 5, 5, 5, 5, 7, 7]

The loss equals that of training on each reduced context separately, with far fewer tokens.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cot.core import Example
from cot.models.kv_cache import IntArray
from cot.pencil.erasing import ErasingEngine
from cot.pencil.rule import Context, Rule
from cot.positions import Attend
from cot.training.step import NO_LOSS, Batch
from cot.transformer import attention, make_attention_mask
from cot.vocabulary import END

_QUERY_BLOCK_SIZE = 128  # the queries of a block share one list of keys
_TARGETS, _POSITIONS, _LIFETIMES = 1, 2, 3  # row indices of an encoded run; row 0 has the tokens


class _Layout(NamedTuple):
    tokens: list[str]
    targets: list[str | None]  # only a generated token is a target, never the prompt or a copy
    positions: list[int]
    expires: list[int]


def _build_layout(prompt: Sequence[str], run: Sequence[str], rule: Rule) -> _Layout:
    """`run[-1]` is the end token, which is a target and never an input."""
    context = Context(prompt, rule)
    tokens = list(prompt)
    targets: list[str | None] = [None] * len(prompt)
    positions = list(range(len(prompt)))
    expires = [0] * len(prompt)
    live_indices = list(range(len(prompt)))  # the index in `tokens` of each token of the context
    for generated_token in run[:-1]:
        targets[-1] = generated_token
        cached_length, new_tokens = context.append(generated_token)
        while len(live_indices) > cached_length:
            expires[live_indices.pop()] = len(tokens)
        for token in new_tokens:
            positions.append(len(live_indices))
            live_indices.append(len(tokens))
            tokens.append(token)
            targets.append(None)
            expires.append(0)
    targets[-1] = run[-1]
    for index in live_indices:
        expires[index] = len(tokens)
    return _Layout(tokens, targets, positions, expires)


def encode_run(example: Example, model: ErasingEngine) -> IntArray:
    """Return the layout as a [4, T] array of tokens, targets, positions and lifetimes.

    A lifetime is `expires` relative to the token's index, so encoded runs can be concatenated.
    Like generation, the result is truncated where a context overflows the window.
    """
    layout = _build_layout(example.prompt.split(), [*example.completion.split(), END], model.rule)
    ids = model.tokenizer.ids
    tokens = [ids[token] for token in layout.tokens]
    targets = [ids[target] if target else NO_LOSS for target in layout.targets]
    lifetimes = np.array(layout.expires) - np.arange(len(tokens))
    run = np.array([tokens, targets, layout.positions, lifetimes])
    (overflow_indices,) = np.nonzero(run[_POSITIONS] >= model.network.window - 1)
    return _slice_run(run, 0, int(overflow_indices[0])) if len(overflow_indices) else run


def _slice_run(run: IntArray, start: int, end: int) -> IntArray:
    """Return `run[:, start:end]`, preceded by the tokens that are still live at `start`."""
    expires = run[_LIFETIMES] + np.arange(run.shape[1])
    (live_indices,) = np.nonzero(expires[:start] > start)
    indices = np.concatenate([live_indices, np.arange(start, end)])
    chunk = run[:, indices]
    chunk[_TARGETS, : len(live_indices)] = NO_LOSS  # their targets belong to a previous chunk
    chunk[_LIFETIMES] = np.searchsorted(indices, expires[indices]) - np.arange(len(indices))
    return chunk


def split_run(run: IntArray, min_length: int) -> Iterator[IntArray]:
    """Yield chunks that end at the first erasure after `min_length` tokens, where few are live."""
    (erasure_indices,) = np.nonzero(np.diff(run[_POSITIONS]) < 1)
    start = 0
    for end in (erasure_indices + 1).tolist():
        if end - start >= min_length:
            yield _slice_run(run, start, end)
            start = end
    yield _slice_run(run, start, run.shape[1])


class SparseBatch(Batch):
    """One row of concatenated runs, with block-sparse attention that skips the erased tokens."""

    @classmethod
    def from_run(cls, run: IntArray) -> SparseBatch:
        tokens, targets, positions, lifetimes = torch.from_numpy(run[:, None].copy())
        return cls(tokens, targets, positions, lifetimes + torch.arange(run.shape[1]))

    def make_attention(self) -> Attend:
        """A block of queries attends to its own keys, and to those that are live at its start."""
        assert self.expires is not None
        expires = self.expires[0]
        keys_by_block = []
        masks = []
        keys = torch.arange(0, device=expires.device)
        for queries in torch.arange(len(expires), device=expires.device).split(_QUERY_BLOCK_SIZE):
            keys = torch.cat([keys[expires[keys] > queries[0]], queries])
            is_visible = (keys <= queries[:, None]) & (queries[:, None] < expires[keys])
            keys_by_block.append(keys)
            masks.append(make_attention_mask(is_visible[None]))
        key_indices = torch.cat(keys_by_block)
        key_counts = [len(keys) for keys in keys_by_block]

        def gather_blocks(x: Tensor) -> Sequence[Tensor]:
            # One gather for all blocks, with each token's heads contiguous, is by far the fastest.
            gathered = x[0].transpose(0, 1).index_select(0, key_indices)  # [keys, H, D]
            return [block.transpose(0, 1)[None] for block in gathered.split(key_counts)]

        def attend_blockwise(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            blocks = q.split(_QUERY_BLOCK_SIZE, dim=2)
            outputs = map(attention, blocks, gather_blocks(k), gather_blocks(v), masks, strict=True)
            return torch.cat(list(outputs), dim=2)

        return attend_blockwise
