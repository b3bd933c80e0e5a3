"""The training loop: it repeats `train_step` on the batches that a recipe supplies.

>>> from cot.tasks.two_hop import TwoHop
>>> losses = list(Trainer(Recipe("mine", TwoHop(), steps=30)).run())
>>> losses[-1] < losses[0]
True
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from cot.models.hardware import use_threads
from cot.training.data_parallel import train_sharded_step
from cot.training.optimizer import MuonWithAdamW
from cot.training.recipe import Recipe
from cot.training.step import Batch, train_step

_MIN_SHARDED_WIDTH = 96  # a narrower model spends its time in Python code, which holds the GIL


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        dtype: torch.dtype = torch.float32,  # of the arithmetic; the weights stay in float32
        device: str = "cpu",
        initial_weights: dict[str, Tensor] | None = None,
    ) -> None:
        self.recipe = recipe
        self.bfloat16 = dtype == torch.bfloat16
        self.model = recipe.create_untrained_model(device)
        self.network = self.model.network
        if initial_weights:
            self.network.load_state_dict(initial_weights)
        # Sharding does not depend on the core count, so neither do the trained weights.
        is_wide = recipe.config.width >= _MIN_SHARDED_WIDTH
        self.is_sharded = device == "cpu" and is_wide and not recipe.slow
        uses_second_core = self.is_sharded and torch.get_num_threads() > 1
        self.pool = ThreadPoolExecutor(1) if uses_second_core else None
        self.optimizer = MuonWithAdamW(self.network, recipe, dtype, self.pool)

    def run(self, first_step: int = 0) -> Iterator[float]:
        """Train from `first_step` to the recipe's last step, and yield each step's loss."""
        batches = self.iterate_batches(first_step)
        for step in range(first_step, self.recipe.steps):
            # Only a slow recipe's matrices are large enough to gain from torch's intra-op threads.
            with use_threads(None if self.recipe.slow else 1):
                loss = self.step(next(batches), self.recipe.compute_lr_scale(step))
            yield loss

    def iterate_batches(self, first_step: int) -> Iterator[Batch]:
        return self.recipe.iterate_batches(self.model, first_step)

    def step(self, batch: Batch, lr_scale: float) -> float:
        self.optimizer.lr_scale = lr_scale
        batch = batch.to(self.model.device)
        if self.is_sharded:
            return train_sharded_step(self.network, self.optimizer, batch, self.bfloat16, self.pool)
        return train_step(self.network, self.optimizer, batch, self.bfloat16)

    def get_state(self) -> dict[str, Tensor]:
        """Return the live weights and optimizer state. Copying into them restores a saved run."""
        return self.network.state_dict() | self.optimizer.get_state()
