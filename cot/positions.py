"""Relative position encodings: the alternatives to a learned embedding for each position.

Each wraps the model's attention function, and transforms its queries and keys. With rotary
positions, a score depends only on the distance between two tokens:

>>> score = lambda layer, q, k, v: (q @ k.mT)[0, 0, 1, 0].item()
>>> x = torch.ones(1, 1, 2, 8)
>>> for positions in ([0, 1], [70, 71], [0, 3]):
...     print(round(with_rotary(score, torch.tensor([positions]), 1, 8)(0, x, x, x), 2))
7.05
7.05
3.73
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]  # (layer, q, k, v) -> attention output

_NEARBY_BIAS_MAGNITUDE = 3.0  # about three times that of an untrained query's entries


def compute_frequencies(head_width: int, device: torch.device) -> Tensor:
    return 1000.0 ** -(torch.arange(0, head_width, 2, device=device) / head_width)


def _with_rotation(attend: Attend, positions: Tensor, frequencies: Tensor) -> Attend:
    angles = positions[:, None, :, None] * frequencies  # [B, 1, T, D / 2]
    rotations = torch.polar(torch.ones_like(angles), angles)  # as complex numbers

    def rotate_pairs(x: Tensor) -> Tensor:
        pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * rotations).flatten(-2).to(x.dtype)

    return lambda layer, q, k, v: attend(layer, rotate_pairs(q), rotate_pairs(k), v)


def with_rotary(attend: Attend, positions: Tensor, heads: int, head_width: int) -> Attend:
    """RoPE (Su et al. 2021): rotate each pair of dimensions by position × its frequency."""
    return _with_rotation(attend, positions, compute_frequencies(head_width, positions.device))


def with_recency(attend: Attend, positions: Tensor, heads: int, head_width: int) -> Attend:
    """As in ALiBi (Press et al. 2022), half of the heads add slope × position to a key's score."""
    slopes = [2.0**-head if head < heads / 2 else 0.0 for head in range(heads)]
    head_slopes = torch.tensor(slopes, device=positions.device)[:, None, None]
    bias = positions[:, None, :, None] * head_slopes  # [B, H, T, 1]

    def attend_with_bias(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # The bias replaces one dimension of q · k, so that it works with any `attend`.
        k = torch.cat([k[..., 1:], bias.to(k.dtype).expand_as(k[..., :1])], dim=-1)
        q = torch.cat([q[..., 1:], torch.full_like(q[..., :1], q.shape[-1] ** 0.5)], dim=-1)
        return attend(layer, q, k, v)

    return attend_with_bias


def with_nearby(attend: Attend, positions: Tensor, heads: int, head_width: int) -> Attend:
    """Rotary positions for long contexts, with two changes that make lookups quick to learn.

    Every other pair of dimensions has frequency 0, so it can match a token at any distance. And
    some heads are biased to a fixed offset, which is slow to learn otherwise: in layer 0, head h
    attends h + 1 tokens back, and in later layers, head 0 attends one token back.
    """
    frequencies, biases = _compute_attention_biases(heads, head_width, positions.device)
    rotary = _with_rotation(attend, positions, frequencies)

    def attend_with_bias(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        query_bias, key_bias = biases[min(layer, 1)]
        return rotary(layer, q + query_bias.to(q.dtype), k + key_bias.to(k.dtype), v)

    return attend_with_bias


@cache
@torch.inference_mode(False)  # training may use the tensors that generation has cached
def _compute_attention_biases(
    heads: int, head_width: int, device: torch.device
) -> tuple[Tensor, list[tuple[Tensor, ...]]]:
    """Return the frequencies, and the (q, k) biases [H, 1, D] of layer 0 and of later layers."""
    frequencies = compute_frequencies(head_width, device)
    frequencies[1::2] = 0
    magnitudes = _NEARBY_BIAS_MAGNITUDE * (frequencies > 0)
    head = torch.arange(heads, device=device)
    # After rotation, a biased query best matches the biased key that is head + 1 tokens back.
    offsets = torch.stack([head + 1, torch.zeros_like(head)])
    angles = -offsets[..., None, None] * frequencies
    biases = torch.view_as_real(torch.polar(magnitudes, angles)).flatten(-2)
    is_first_head = (head == 0)[:, None, None]
    return frequencies, [biases.unbind(), (is_first_head * biases).unbind()]


RELATIVE_ENCODINGS = {"rotary": with_rotary, "recency": with_recency, "nearby": with_nearby}
