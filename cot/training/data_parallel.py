"""Data parallelism on two cores: each thread backpropagates half of a batch's rows.

Torch's intra-op threads spin while they wait for one another, which on a busy machine is slower
than one core. Python's threads sleep.
"""

from collections.abc import Callable
from concurrent.futures import Executor

import torch

from cot.training.step import NO_LOSS, Batch, Optimizer, compute_loss
from cot.transformer import Transformer


def map_pair[Item, Result](
    function: Callable[[Item], Result], first: Item, second: Item, pool: Executor | None
) -> tuple[Result, Result]:
    """Process `first` in this thread, while `pool`, if there is one, processes `second`."""
    if pool is None:
        return function(first), function(second)
    future = pool.submit(function, second)
    return function(first), future.result()


def train_sharded_step(
    network: Transformer, optimizer: Optimizer, batch: Batch, bfloat16: bool, pool: Executor | None
) -> float:
    """`train_step` on two shards. Their gradients sum to the same bits in either order."""

    def backpropagate_shard(rows: slice) -> float:
        shard = batch.map_tensors(lambda tensor: tensor[rows])
        target_count = int((shard.targets != NO_LOSS).sum())
        if target_count == 0:
            return 0.0
        with torch.autocast(shard.tokens.device.type, torch.bfloat16, enabled=bfloat16):
            loss = target_count / total_target_count * compute_loss(network, shard)
        loss.backward()
        return loss.item()

    total_target_count = int((batch.targets != NO_LOSS).sum())
    middle = len(batch.tokens) // 2
    optimizer.zero_grad()
    losses = map_pair(backpropagate_shard, slice(None, middle), slice(middle, None), pool)
    optimizer.step()
    return sum(losses)
