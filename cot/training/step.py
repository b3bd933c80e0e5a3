"""One training step: predict each next token, compute the loss, and update the weights.

`trainer.py` repeats this step. Here a new model learns to continue the prompt 5 6 7 with 8 and the
end token, 0:

>>> from cot.transformer import ModelConfig
>>> inputs, targets = make_inputs_and_targets(prompt=[5, 6, 7], completion=[8, 0])
>>> inputs, targets
([5, 6, 7, 8], [-1, -1, 8, 0])
>>> batch = Batch(torch.tensor([inputs]), torch.tensor([targets]))
>>> network = Transformer(ModelConfig(), vocab_size=10)
>>> optimizer = torch.optim.AdamW(network.parameters(), lr=0.01)
>>> losses = [train_step(network, optimizer, batch) for _ in range(20)]
>>> losses[0] > 2 and losses[-1] < 0.01
True
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from cot.positions import Attend
from cot.transformer import Transformer, make_attention_mask, make_masked_attention

NO_LOSS = -1  # the target of a token that the loss ignores


def make_inputs_and_targets(
    prompt: Sequence[int], completion: Sequence[int]
) -> tuple[list[int], list[int]]:
    """Return the model's input tokens, and the token that it should predict after each one."""
    inputs = [*prompt, *completion][:-1]
    # The prompt is given, so it is not predicted. Its last token predicts the completion's first.
    targets = [NO_LOSS] * (len(prompt) - 1) + list(completion)
    return inputs, targets


class Batch(NamedTuple):
    tokens: Tensor  # [B, T]
    targets: Tensor  # [B, T]
    # The rest is optional. These two separate the examples that are packed into one row:
    positions: Tensor | None = None  # [B, T]: each token's position in its own example
    expires: Tensor | None = None  # [B, T]: token i attends to token j if j <= i < expires[j]
    weights: Tensor | None = None  # [B, T]: each token's loss weight, for reinforcement learning

    def map_tensors(self, function: Callable[[Tensor], Tensor]) -> Batch:
        return type(self)._make(None if tensor is None else function(tensor) for tensor in self)

    def to(self, device: str) -> Batch:
        return self.map_tensors(lambda tensor: tensor.to(device))

    def make_attention(self) -> Attend | None:
        if self.expires is None:
            return None  # the network's default is causal attention
        i = torch.arange(self.expires.shape[1], device=self.expires.device)[:, None]
        j = i.T
        visible = (j <= i) & (i < self.expires[:, None])  # [B, T, T]
        return make_masked_attention(make_attention_mask(visible))


class Optimizer(Protocol):  # any class of `torch.optim`, or the lecture's own in optimizer.py
    def zero_grad(self) -> None: ...
    def step(self) -> object: ...


def train_step(
    network: Transformer, optimizer: Optimizer, batch: Batch, bfloat16: bool = False
) -> float:
    optimizer.zero_grad()
    with torch.autocast(batch.tokens.device.type, torch.bfloat16, enabled=bfloat16):
        loss = compute_loss(network, batch)
    loss.backward()
    optimizer.step()
    return loss.item()


def compute_loss(network: Transformer, batch: Batch) -> Tensor:
    """Return the cross-entropy: the mean of -log p(target), over the tokens that have a target."""
    logits, indices = compute_target_logits(network, batch)
    losses = F.cross_entropy(logits, batch.targets.flatten()[indices], reduction="none")
    if batch.weights is not None:
        losses = losses * batch.weights.flatten()[indices]
    return losses.mean()


def compute_target_logits(network: Transformer, batch: Batch) -> tuple[Tensor, Tensor]:
    """Return the logits [N, V] of the N tokens that have a target, and their flat indices."""
    indices = (batch.targets.flatten() != NO_LOSS).nonzero()[:, 0]
    logits = network(batch.tokens, batch.positions, batch.make_attention(), logit_indices=indices)
    return logits, indices
