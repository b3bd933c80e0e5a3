"""The KV cache stores the keys and values of previous tokens, so none is computed twice.

Each row has one slot per token. Here the third token is processed alone, and gets the same logits
as in a forward pass over the whole sequence:

>>> from cot.transformer import ModelConfig, Transformer
>>> network = Transformer(ModelConfig(), vocab_size=10).requires_grad_(False)
>>> tokens = torch.tensor([[3, 1, 4]])
>>> slots = torch.tensor([[0, 1, 2]])
>>> cache = KVCache()
>>> _ = network(tokens[:, :2], slots[:, :2], cache.make_slot_attention(slots[:, :2]))
>>> last = network(tokens[:, 2:], slots[:, 2:], cache.make_slot_attention(slots[:, 2:]))
>>> torch.allclose(last, network(tokens)[:, 2:], atol=1e-6)
True

Shapes: B rows, H heads, T new tokens, P prefix tokens, and head dimension D.
"""

from math import ceil

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from cot.positions import Attend
from cot.transformer import attention, make_attention_mask

IntArray = NDArray[np.int64]
_MIN_SLOTS = 16  # over fewer, torch's softmax is not vectorised, and is ten times slower
_MIN_MATMUL_SIZE = 400  # multiplications; torch computes a smaller product in a slow scalar loop


def compute_capacity(slot_count: int) -> int:
    """Return how many slots to allocate for `slot_count`, so that reallocation is rare."""
    return _MIN_SLOTS * ceil(1.25 * slot_count / _MIN_SLOTS)


class KVCache:
    def __init__(self, prefix: KVCache | None = None) -> None:
        """`prefix` holds one copy of the tokens with which every row begins."""
        self._prefix = prefix
        self.prefix_length: int = prefix.length if prefix else 0
        self.length: int = 0  # of the longest row, without the prefix
        self.layers: dict[int, Tensor] = {}  # each is [2, B, H, slots, D]: keys, then values

    def make_slot_attention(self, slots: Tensor) -> Attend:
        """Return an attention function that caches the new tokens at `slots` [B, T].

        A token attends to the prefix and to its row up to its own slot, so padding is masked.
        """
        self.length = int(slots.max()) + 1
        span = max(self.length, _MIN_SLOTS)
        key_slots = torch.arange(-self.prefix_length, span, device=slots.device)
        causal_mask = make_attention_mask(key_slots <= slots[..., None])  # [B, 1, T, P + span]
        rows = torch.arange(len(slots), device=slots.device)[:, None]

        def attend(
            layer: int, q: Tensor, k: Tensor, v: Tensor, window_starts: Tensor | None = None
        ) -> Tensor:
            keys, values = self._ensure_capacity(layer, k, span)
            keys[rows, :, slots] = k.transpose(1, 2)
            values[rows, :, slots] = v.transpose(1, 2)
            mask = causal_mask
            if window_starts is not None:  # sliding-window or chunked attention
                positions = key_slots + self.prefix_length
                mask = mask + make_attention_mask(positions >= window_starts[..., None])
            return self._apply_attention(layer, q, keys[:, :, :span], values[:, :, :span], mask)

        return attend

    def _ensure_capacity(self, layer: int, k: Tensor, span: int) -> tuple[Tensor, Tensor]:
        """Return the layer's keys and values, with the rows of `k` and at least `span` slots."""
        row_count, head_count, _, head_dim = k.shape
        if layer not in self.layers:
            capacity = compute_capacity(self.length)
            self.layers[layer] = k.new_zeros(2, row_count, head_count, capacity, head_dim)
        elif span > self.layers[layer].shape[3]:
            padding = compute_capacity(self.length) - self.layers[layer].shape[3]
            self.layers[layer] = F.pad(self.layers[layer][:, :row_count], (0, 0, 0, padding))
        buffer = self.layers[layer]
        return buffer[0, :row_count], buffer[1, :row_count]

    def _apply_attention(self, layer: int, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        group_size = q.shape[1] // k.shape[1]
        if group_size > 1:
            # Grouped-query attention: fold the query heads of each key head into the token axis.
            queries = q.reshape(*k.shape[:2], -1, q.shape[3])
            if q.shape[2] > 1:  # a single token's mask broadcasts
                mask = torch.cat([mask] * group_size, dim=2)
            return self._apply_attention(layer, queries, k, v, mask).reshape(q.shape)
        if self._prefix and self.prefix_length:
            prefix = self._prefix.layers[layer][:, 0, :, : self.prefix_length]
            return _attend_with_prefix(prefix, q, k, v, mask)
        if q.shape[2] == 1 and k.shape[2] * k.shape[3] < _MIN_MATMUL_SIZE:
            return F.scaled_dot_product_attention(q, k, v, mask.to(q.dtype))
        return attention(q, k, v, mask)

    def fork_rows(self, rows: IntArray, branches: IntArray) -> tuple[IntArray, IntArray]:
        """Give each branch its own copy of its row, and drop the unused rows.

        For each sequence, `rows` has its row, and `branches` an id that identical sequences share.
        The ids must sort by row. Return each sequence's new row, and one sequence per new row.
        """
        _, members, branch_indices = np.unique(branches, return_index=True, return_inverse=True)
        old_rows = rows[members]
        row_count = len(old_rows)

        # A row's first branch keeps its index, which minimises copying. The others fill the gaps.
        moves = old_rows >= row_count
        moves[1:] |= old_rows[1:] == old_rows[:-1]
        new_rows = old_rows.copy()
        new_rows[moves] = np.delete(np.arange(row_count), old_rows[~moves])

        for layer, buffer in self.layers.items():
            if row_count > buffer.shape[1]:  # uninitialised rows cost no time until they are used
                self.layers[layer] = buffer.new_empty(2, len(rows), *buffer.shape[2:])
                self.layers[layer][:, : buffer.shape[1]] = buffer
        if moves.any():
            sources, targets = torch.as_tensor(old_rows[moves]), torch.as_tensor(new_rows[moves])
            for buffer in self.layers.values():
                copies = buffer.index_select(1, sources.to(buffer.device))
                buffer.index_copy_(1, targets.to(buffer.device), copies)
        return new_rows[branch_indices], members[np.argsort(new_rows)]


def _attend_with_prefix(prefix: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """Attend over the shared `prefix` [2, H, P, D] and each row's tokens, without copying it."""
    prefix_k, prefix_v = prefix
    q = q * q.shape[-1] ** -0.5
    prefix_scores = torch.einsum("bhtd,hpd->bhtp", q, prefix_k)
    scores = torch.cat([prefix_scores, q @ k.mT], dim=-1)
    weights = (scores + mask.to(q.dtype)).softmax(dim=-1)
    prefix_weights, row_weights = weights.split([prefix_k.shape[1], k.shape[2]], dim=-1)
    return torch.add(torch.einsum("bhtp,hpd->bhtd", prefix_weights, prefix_v), row_weights @ v)
