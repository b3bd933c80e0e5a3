"""The recipe for runs that are longer than the model's window.

>>> from cot.pencil.tasks.qbf import QbfTask
>>> from cot.transformer import ModelConfig
>>> recipe = LongThoughts("example", QbfTask(sizes=(3, 4)), ModelConfig(window=128))
>>> batch = next(recipe.iterate_batches(recipe.create_untrained_model()))
>>> len(batch.tokens), batch.tokens.numel() >= recipe.batch_tokens  # a single row
(1, True)
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from random import Random
from statistics import fmean

import numpy as np

from cot.errors import InputError
from cot.models.engine import TransformerEngine
from cot.models.kv_cache import IntArray
from cot.pencil.erasing import ErasingEngine
from cot.pencil.layout import SparseBatch, encode_run, split_run
from cot.pencil.rule import find_pencil_erasure, longest_context, make_sliding_window_rule
from cot.pencil.task import PencilTask, make_example
from cot.pencil.teacher_forcing import find_first_mismatches
from cot.training.recipe import Evaluation, Recipe
from cot.training.step import NO_LOSS, Batch
from cot.transformer import Transformer

_BLOCK_STEPS = 64  # each block of steps has its own seed, so that training can resume
_CHUNK_LENGTH = 768
_MAX_CHUNKS_PER_RUN = 4  # a new instance is more informative than further chunks
_CURRICULUM_FRACTION = 0.1  # this first fraction of the steps uses only the smallest size


@dataclass(frozen=True)
class LongThoughts(Recipe):
    """Trains on new runs at every step, in the layout that `layout.py` describes."""

    task: PencilTask
    erasing: bool = True  # False gives the baseline: a plain chain in a sliding window

    def create_untrained_model(self, device: str = "cpu") -> ErasingEngine:
        model = super().create_untrained_model(device)
        rule = find_pencil_erasure if self.erasing else make_sliding_window_rule(self.config.window)
        return ErasingEngine(model.network, model.tokenizer, device, rule=rule)

    def iterate_batches(self, model: TransformerEngine, first_step: int = 0) -> Iterator[Batch]:
        assert isinstance(model, ErasingEngine)
        self._check_window()
        for block in count(first_step // _BLOCK_STEPS):
            skip_count = max(0, first_step - block * _BLOCK_STEPS)
            yield from islice(self._iterate_block(model, block), skip_count, _BLOCK_STEPS)

    def _check_window(self) -> None:
        """A run that overflows the window is truncated. Raise if that is the typical case."""
        size = max(self.task.sizes)
        context_lengths = []
        for prompt, run in islice(self.task.iterate_examples(size, Random(0)), 3):
            required_text = f"{prompt} {run}" if self.erasing else prompt
            context_lengths.append(longest_context(required_text.split()))
        if min(context_lengths) >= self.config.window - 2:
            raise InputError(
                f"size {size} needs a context of at least {min(context_lengths)} tokens, "
                f"which overflows window={self.config.window}"
            )

    def _iterate_block(self, model: ErasingEngine, block: int) -> Iterator[Batch]:
        """Fill each batch with chunks of several runs, since one long run has little diversity."""
        weights = Counter(self.task.sizes)
        if block * _BLOCK_STEPS < _CURRICULUM_FRACTION * self.steps:
            weights = Counter([min(weights)])
        rng = Random(f"train {block} {self.task.seed}")
        streams = {size: self._iterate_chunks(model, size, rng) for size in weights}

        # Weighted fair queuing: the size with the fewest tokens per weight supplies the next chunk.
        tokens_per_weight = {size: rng.random() * _CHUNK_LENGTH / weights[size] for size in weights}
        while True:
            chunks = []
            token_count = 0
            while token_count < self.batch_tokens:
                size = min(weights, key=tokens_per_weight.__getitem__)
                chunk = next(streams[size])
                tokens_per_weight[size] += chunk.shape[1] / weights[size]
                chunks.append(chunk)
                token_count += chunk.shape[1]
            yield SparseBatch.from_run(np.concatenate(chunks, axis=1))

    def _iterate_chunks(self, model: ErasingEngine, size: int, rng: Random) -> Iterator[IntArray]:
        for example in self.task.iterate_examples(size, rng):
            chunks = list(split_run(encode_run(example, model), _CHUNK_LENGTH))
            rng.shuffle(chunks)
            yield from chunks[:_MAX_CHUNKS_PER_RUN]

    def evaluate_held_out(self, model: TransformerEngine) -> Evaluation:
        """Return the exact matches among 40 validation runs, at the smallest and largest size."""
        assert isinstance(model, ErasingEngine)
        exact_matches = {}
        for size in sorted({min(self.task.sizes), max(self.task.sizes)}):
            examples = map(make_example, self.task.sample(size, 40, "validation"))
            mismatches = find_first_mismatches(model, examples)
            exact_matches[str(size)] = [int(index is None) for index in mismatches]
        return exact_matches

    def estimate_training_flops(self) -> float:
        """Extrapolate from 16 batches at each of 20 evenly spaced points of the schedule."""
        model = self.create_untrained_model()
        batches: list[Batch] = []
        for point in range(20):
            block = round((point + 0.5) / 20 * self.steps / _BLOCK_STEPS)
            batches += islice(self._iterate_block(model, block), 16)
        return self.steps * fmean(count_step_flops(batch, model.network) for batch in batches)


def count_step_flops(batch: Batch, network: Transformer) -> int:
    """Count the FLOPs of a training step's matrix products, excluding masked attention scores."""
    assert batch.positions is not None
    layers = network.config.layers
    width = network.config.width
    token_count = batch.tokens.numel()
    key_count = int((batch.positions + 1).sum())
    target_count = int((batch.targets != NO_LOSS).sum())
    attention = layers * (token_count * 4 * width**2 + key_count * 2 * width)
    mlp = ((layers - 1) * token_count + target_count) * 8 * width**2  # last MLP: targets only
    head = target_count * network.lm_head.weight.numel()
    # A multiply-add is 2 FLOPs, and the backward pass costs twice the forward pass.
    return 6 * (attention + mlp + head)


class ForGpu(LongThoughts):
    """Too large to train on a CPU or to commit. It is trained only by name, into the user cache."""

    committable = False
