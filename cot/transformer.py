"""The whole model: a decoder-only transformer, as in GPT-2.

In shapes, B is the batch size, T the sequence length, C the model width, H the number of attention
heads, D = C / H the head width, and V the vocabulary size.

>>> network = Transformer(ModelConfig(layers=2, width=64, heads=2), vocab_size=10)
>>> tokens = torch.tensor([[3, 1, 4]])
>>> network(tokens).shape  # at each position, a score (logit) for each possible next token
torch.Size([1, 3, 10])
>>> network.activations(tokens).attention[0].shape  # the attention weights of layer 0
torch.Size([1, 2, 3, 3])
"""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cot.errors import InputError
from cot.positions import RELATIVE_ENCODINGS, Attend


@dataclass(frozen=True)
class ModelConfig:
    layers: int = 2
    width: int = 64
    heads: int = 2
    window: int = 16  # the context window: the maximum sequence length
    positions: Literal["learned", "rotary", "recency", "nearby"] = "learned"

    def __post_init__(self) -> None:
        if min(self.layers, self.width, self.heads, self.window) < 1:
            raise InputError(f"layers, width, heads and window must each be at least 1: {self}")
        if self.positions not in ("learned", *RELATIVE_ENCODINGS):
            raise InputError(f"positions must be learned, rotary, recency or nearby: {self}")
        multiple = 2 * self.heads if self.positions in ("rotary", "nearby") else self.heads
        if self.width % multiple:
            raise InputError(f"width must be a multiple of {multiple} to split into heads: {self}")


def make_attention_mask(visible: Tensor) -> Tensor:
    """Convert "query i may attend to key j" to an additive mask: 0 if true, and -inf if false."""
    return torch.where(visible, 0.0, -torch.inf).unsqueeze(-3)  # broadcast over the heads


def make_causal_mask(tokens: Tensor) -> Tensor:
    """Let each token attend to itself and to the tokens before it."""
    index = torch.arange(tokens.shape[1], device=tokens.device)
    return make_attention_mask(index[None, :] <= index[:, None])


def compute_attention_weights(q: Tensor, k: Tensor, mask: Tensor) -> Tensor:
    """Return softmax(q · k / √D + mask): for each query, a distribution over the keys."""
    scores = torch.add(mask.to(q.dtype), q @ k.mT, alpha=q.shape[-1] ** -0.5)  # [B, H, T, T]
    return scores.softmax(dim=-1)


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """Return each query's attention-weighted mean of the values. q, k and v are [B, H, T, D]."""
    if k.shape[2] > 48 and q.shape[2] > 1:  # the fused kernel is faster on long sequences
        return F.scaled_dot_product_attention(q, k, v, mask.to(q.dtype))
    return compute_attention_weights(q, k, mask) @ v


# The model computes attention through a callback, `attend(layer, q, k, v)`. The trainer passes
# one with another mask, the engine passes one with a KV cache, and you can pass your own.
def make_masked_attention(mask: Tensor) -> Attend:
    return lambda layer, q, k, v: attention(q, k, v, mask)


class SelfAttention(nn.Module):
    """Each token matches its query (q) against the keys (k), and reads those tokens' values (v)."""

    def __init__(self, config: ModelConfig, layer: int) -> None:
        super().__init__()
        self.layer = layer
        self.heads = config.heads
        self.qkv = nn.Linear(config.width, 3 * config.width, bias=False)
        self.out = nn.Linear(config.width, config.width, bias=False)

    def forward(self, x: Tensor, attend: Attend) -> Tensor:
        qkv = self.qkv(x).unflatten(-1, (3, self.heads, -1))  # [B, T, 3, H, D]
        q, k, v = (part.transpose(1, 2) for part in qkv.unbind(2))  # each [B, H, T, D]
        y = attend(self.layer, q, k, v)
        y = y.transpose(1, 2).flatten(2)  # concatenate the heads: [B, T, C]
        return self.out(y)


class MLP(nn.Module):
    """The feed-forward network, which transforms each token independently."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.up = nn.Linear(config.width, 4 * config.width, bias=False)
        self.down = nn.Linear(4 * config.width, config.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.up(x).relu())


class Block(nn.Module):
    def __init__(self, config: ModelConfig, layer: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(config.width, elementwise_affine=False)
        self.attention = SelfAttention(config, layer)
        self.norm2 = nn.LayerNorm(config.width, elementwise_affine=False)
        self.mlp = MLP(config)

    def forward(self, x: Tensor, attend: Attend, logit_indices: Tensor | None = None) -> Tensor:
        x = x + self.attention(self.norm1(x), attend)
        if logit_indices is not None:  # select before the final MLP: [B * T, C] -> [N, C]
            x = x.flatten(0, 1).index_select(0, logit_indices)
        return x + self.mlp(self.norm2(x))


class Activations(NamedTuple):
    logits: Tensor  # [B, T, V]
    hidden_states: list[Tensor]  # the output of each block, [B, T, C]
    attention: list[Tensor]  # the attention weights of each block, [B, H, queries, keys]


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig, vocab_size: int, seed: int = 0) -> None:
        super().__init__()
        self.config = config
        self.window = config.window
        self.token_embedding = nn.Embedding(vocab_size, config.width)
        if config.positions == "learned":
            self.position_embedding = nn.Embedding(config.window, config.width)
        self.blocks = nn.ModuleList(Block(config, layer) for layer in range(config.layers))
        self.final_norm = nn.LayerNorm(config.width, elementwise_affine=False)
        self.lm_head = nn.Linear(config.width, vocab_size, bias=False)
        self._initialize_weights(torch.Generator().manual_seed(seed))

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor | None = None,
        attend: Attend | None = None,
        logit_indices: Tensor | None = None,
    ) -> Tensor:
        """Return the logits [B, T, V] for the token ids [B, T].

        The other arguments are for speed. `positions` [B, T] lets several sequences share a row.
        With N `logit_indices` into the flattened batch, only their logits [N, V] are computed.
        """
        if positions is None:
            self._validate_tokens(tokens)
            positions = torch.arange(tokens.shape[1], device=tokens.device)[None]
        if attend is None:
            attend = make_masked_attention(make_causal_mask(tokens))

        x = self.token_embedding(tokens)  # [B, T, C]
        if self.config.positions == "learned":
            x = x + self.position_embedding(positions)
        else:  # later chapters use these; skip them on a first reading
            wrap = RELATIVE_ENCODINGS[self.config.positions]
            attend = wrap(attend, positions, self.config.heads, x.shape[-1] // self.config.heads)
        if torch.is_autocast_enabled(x.device.type):  # in mixed precision, x is bfloat16 too
            x = x.to(torch.get_autocast_dtype(x.device.type))

        *other_blocks, last_block = self.blocks
        for block in other_blocks:
            x = block(x, attend)
        x = last_block(x, attend, logit_indices)
        return self.lm_head(self.final_norm(x)).float()

    @torch.no_grad()
    def activations(self, tokens: Tensor) -> Activations:
        """Run a forward pass, and record its hidden states and attention weights."""
        hidden_states: list[Tensor] = []
        attention_weights: list[Tensor] = []

        def record_attention(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            attention_weights.append(compute_attention_weights(q, k, make_causal_mask(tokens)))
            return attention_weights[-1] @ v

        def record_hidden_state(block: nn.Module, inputs: object, output: Tensor) -> None:
            hidden_states.append(output)

        with ExitStack() as hooks:  # removes the hooks on exit
            for block in self.blocks:
                hooks.enter_context(block.register_forward_hook(record_hidden_state))
            logits = self(tokens, attend=record_attention)
        return Activations(logits, hidden_states, attention_weights)

    @torch.no_grad()
    def _initialize_weights(self, generator: torch.Generator) -> None:
        block_std = self.config.width**-0.5
        stds = {"token_embedding": 0.5, "position_embedding": 0.5, "lm_head": 0.02}
        for name, weight in self.named_parameters():
            if name.endswith(("out.weight", "down.weight")):
                weight.zero_()  # each block starts as the identity, which speeds up training
            else:
                std = stds.get(name.removesuffix(".weight"), block_std)
                uniform = 2 * torch.rand(weight.shape, generator=generator) - 1  # its std is 1 / √3
                weight.copy_(uniform * std * 3**0.5)

    def _validate_tokens(self, tokens: Tensor) -> None:
        if not isinstance(tokens, Tensor) or tokens.dim() != 2:
            raise InputError("tokens must be a tensor of ids [B, T]; use TrainedModel.encode(text)")
        if tokens.shape[1] > self.window:
            raise InputError(f"got {tokens.shape[1]} tokens, but the window is {self.window}")
