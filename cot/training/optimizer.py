"""The optimizer: Muon (Jordan et al. 2024) for the blocks' matrices, and AdamW for the rest.

Muon is gradient descent with momentum, except that it orthogonalizes each matrix's update. So
directions with small singular values learn as fast as those with large ones:

>>> update = torch.tensor([[[10.0, 0.0], [0.0, 0.1]]])
>>> orthogonalize_matrices(update).round().tolist()
[[[1.0, 0.0], [0.0, 1.0]]]

The classes of `torch.optim` import torch's compiler, which takes longer than a quick recipe trains.
Torch's Muon also always computes in bfloat16, which is slow on processors that lack it.
"""

from concurrent.futures import Executor

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from cot.training.data_parallel import map_pair
from cot.training.recipe import Recipe
from cot.transformer import Transformer

MOMENTUM = 0.9


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move each matrix's singular values towards 1, by five Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT  # a wide matrix has the smaller Gram matrix
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):  # x = 3.4445 x + (-4.7750 G + 2.0315 G²) x, with Jordan et al.'s constants
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x


def _get_gradient(weight: Tensor) -> Tensor:
    assert weight.grad is not None, "call backward() before step()"
    return weight.grad


class MuonWithAdamW:
    def __init__(
        self, network: Transformer, recipe: Recipe, dtype: torch.dtype, pool: Executor | None = None
    ) -> None:
        self.recipe = recipe
        self.dtype = dtype
        self.pool = pool  # a thread on a second core
        self.lr_scale = 1.0  # the trainer sets this from the recipe's schedule
        self.weights: list[Tensor] = list(network.parameters())

        # A stack has the same matrix of every block, so that Muon updates them in one batch.
        by_block = [[w for w in block.parameters() if w.dim() == 2] for block in network.blocks]
        self.stacks = list(zip(*by_block, strict=True))
        self.momenta = [torch.zeros_like(torch.stack(stack)) for stack in self.stacks]

        muon_weights: set[Tensor] = {matrix for stack in self.stacks for matrix in stack}
        self.adamw_weights = [weight for weight in self.weights if weight not in muon_weights]
        self.first_moments = [torch.zeros_like(weight) for weight in self.adamw_weights]
        self.second_moments = [torch.zeros_like(weight) for weight in self.adamw_weights]
        self.step_counts = [weight.new_zeros(()) for weight in self.adamw_weights]

    def get_state(self) -> dict[str, Tensor]:
        tensors = [*self.momenta, *self.first_moments, *self.second_moments, *self.step_counts]
        return {f"optimizer.{i}": tensor for i, tensor in enumerate(tensors)}

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        stacks = list(zip(self.stacks, self.momenta, strict=True))
        map_pair(self._apply_muon, stacks[::2], stacks[1::2], self.pool)
        adamw(
            params=self.adamw_weights,
            grads=[_get_gradient(weight) for weight in self.adamw_weights],
            exp_avgs=self.first_moments,
            exp_avg_sqs=self.second_moments,
            max_exp_avg_sqs=[],
            state_steps=self.step_counts,
            fused=True,
            amsgrad=False,
            maximize=False,
            lr=self.lr_scale * self.recipe.adamw_lr,
            beta1=0.9,
            beta2=0.95,
            eps=1e-8,
            weight_decay=self.recipe.weight_decay,
        )

    @torch.no_grad()  # grad mode is thread-local
    def _apply_muon(self, stacks: list[tuple[tuple[Tensor, ...], Tensor]]) -> None:
        lr = self.lr_scale * self.recipe.muon_lr
        for stack, momentum in stacks:
            gradients = torch.stack([_get_gradient(matrix) for matrix in stack])
            momentum.lerp_(gradients, 1 - MOMENTUM)
            nesterov = gradients.lerp(momentum, MOMENTUM)
            updates = orthogonalize_matrices(nesterov.to(self.dtype))
            rows, columns = stack[0].shape
            step_size = lr * max(1, rows / columns) ** 0.5
            for matrix, update in zip(stack, updates, strict=True):
                matrix.mul_(1 - lr * self.recipe.weight_decay)
                matrix.sub_(update, alpha=step_size)
