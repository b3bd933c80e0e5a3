"""A fingerprint records how the code behaved when it trained a checkpoint.

It repeats the first training steps, which a changed loss or optimizer alters, and an edited comment
does not. A data stream can also start correctly, and then repeat itself or stay on easy examples.
Generating every batch would take minutes, so it hashes small batches from across the schedule.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, islice
from math import log
from typing import Any

import torch

from cot.core import GREEDY, Decoding, Prompt, Task, Trace
from cot.models.hardware import use_threads
from cot.storage.files import hash_values
from cot.tasks.base import get_examples
from cot.training.checkpoint import Checkpoint, Weights
from cot.training.identity import serialize_recipe
from cot.training.recipe import Recipe
from cot.training.step import NO_LOSS, Batch, compute_target_logits
from cot.training.trainer import Trainer

_FIRST_BATCH_COUNT = 4
_TOKEN_LIMIT = 256  # of each of those: enough to detect a change, and cheap for the largest recipe
_PROBE_STRIDE = 64  # a recipe's blocks of steps start at its multiples, where seeking is cheapest
_MAX_PROBE_COUNT = 20
_PROBE_BATCH_TOKENS = 128


@dataclass(frozen=True)
class Fingerprint:
    recipe: dict[str, Any]  # `SerializedRecipe.settings`
    defaults: dict[str, Any]  # `SerializedRecipe.defaults`
    data: str  # a digest of the task's examples and of the first batches
    batch_schedule: str | None  # a digest of batches up to the last step; format 1 has none
    schedule: str  # a digest of each step's learning rate
    losses: list[float]  # of the first steps, in float32
    norms: list[float]  # the log norm of each weight and optimizer state after those steps
    probe: list[float]  # some logits of the trained weights
    recipe_digest: str | None = None  # format 1 has this instead of `recipe` and `defaults`


@use_threads(1)
def compute_fingerprint(recipe: Recipe, weights: Weights, initial: Weights | None) -> Fingerprint:
    """`weights` are the trained weights, and `initial` those that training started from, if any."""
    trainer = Trainer(recipe, initial_weights=initial)
    batches = list(islice(trainer.iterate_batches(0), _FIRST_BATCH_COUNT))
    data = hash_values(
        hash_examples(recipe.task),
        list(recipe.task.vocabulary()),
        [field for batch in batches for field in _serialize_batch(batch)],
        hash_weights(initial),
    )

    # A changed optimizer would hardly show during the warm-up. So these steps use the full
    # learning rate, and repeat the first two batches.
    truncated = [_truncate_batch(batch) for batch in batches]
    losses = [trainer.step(batch, lr_scale=1.0) for batch in truncated + truncated[:2]]
    norms = [log(tensor.norm().item() + 1e-6) for tensor in trainer.get_state().values()]

    trainer.network.load_state_dict(weights)
    with torch.no_grad():
        logits = compute_target_logits(trainer.network, truncated[0])[0].flatten()
    probe = logits[torch.linspace(0, len(logits) - 1, 64).long()].tolist()

    dry_run = _DryRunTrainer(recipe)
    schedule = hash_values([round(lr_scale, 6) for lr_scale in dry_run.run()])
    batch_schedule = hash_values(hash_batch_schedule(recipe), dry_run.batch_indices)
    settings, defaults = serialize_recipe(recipe)
    return Fingerprint(settings, defaults, data, batch_schedule, schedule, losses, norms, probe)


@cache  # several recipes often share a task
def hash_examples(task: Task) -> str:
    return hash_values(get_examples(task))


def hash_weights(weights: Weights | None) -> str | None:
    return Checkpoint(weights, {}).compute_checksum() if weights else None


def hash_batch_schedule(recipe: Recipe) -> str:
    probe_tokens = recipe.batch_tokens
    # A course's own `iterate_batches` may need the full batch_tokens to fit even one row.
    if recipe.iterate_batches.__module__.startswith("cot."):
        probe_tokens = min(probe_tokens, _PROBE_BATCH_TOKENS)
    trainer = _create_probe_trainer(replace(recipe, batch_tokens=probe_tokens))

    last_block = (recipe.steps - 1) // _PROBE_STRIDE
    blocks = {round(last_block * i / _MAX_PROBE_COUNT) for i in range(1, _MAX_PROBE_COUNT + 1)}
    probe_steps = [_PROBE_STRIDE * block for block in sorted(blocks)]

    # Consecutive steps show that the stream advances from one block to the next by itself.
    batches = list(islice(trainer.iterate_batches(0), min(recipe.steps, _PROBE_STRIDE + 1)))
    batches += [next(trainer.iterate_batches(step)) for step in [*probe_steps, recipe.steps - 1]]
    # At full size, a late batch of a fixed corpus depends on the shuffle of every previous epoch.
    batches.append(next(_create_probe_trainer(recipe).iterate_batches(probe_steps[-1])))
    return hash_values([_serialize_batch(batch) for batch in batches])


def _create_probe_trainer(recipe: Recipe) -> Trainer:
    # `Reinforcement` samples its batches from the model. Real samples would be slow, and among so
    # many, another processor's rounding would change one.
    trainer = Trainer(recipe)
    trainer.model.generate = _generate_stubs  # type: ignore[method-assign]
    return trainer


def _generate_stubs(prompts: Sequence[Prompt], decoding: Decoding = GREEDY) -> list[list[Trace]]:
    """Reply with a prefix of each prompt, whose length depends on `decoding.seed`."""
    groups = []
    for prompt in prompts:
        tokens = [f" {word}" for word in prompt.text.split()[: decoding.seed % 3]]
        groups.append([Trace(prompt, "".join(tokens), tokens, [], [], "end")] * decoding.n)
    return groups


class _DryRunTrainer(Trainer):
    """Runs the whole training loop without training, to record the arguments of each step."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.batch_indices: list[int] = []

    def iterate_batches(self, first_step: int) -> Iterator[Any]:
        return count(first_step)  # each batch is replaced by its index

    def step(self, batch: Any, lr_scale: float) -> float:
        self.batch_indices.append(batch)
        return lr_scale


def _truncate_batch(batch: Batch) -> Batch:
    """Return the first rows. A very long row is truncated some way after its first target."""
    row_count = max(1, _TOKEN_LIMIT // batch.tokens.shape[1])
    first_target = int((batch.targets[0] != NO_LOSS).int().argmax())
    return batch.map_tensors(lambda tensor: tensor[:row_count, : first_target + 2 * _TOKEN_LIMIT])


def _serialize_batch(batch: Batch) -> list[bytes]:
    weights = torch.ones(batch.tokens.shape) if batch.weights is None else batch.weights
    fields = [batch.tokens, batch.targets, batch.positions, batch.expires, weights]
    return [field.numpy().tobytes() for field in fields if field is not None]
