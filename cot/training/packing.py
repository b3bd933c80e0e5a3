"""Sequence packing: several examples share a row of a batch, so that little of it is padding.

Each example counts its positions from 0, and attends only to its own tokens:

>>> examples = [Example("a", "b"), Example("b", "a"), Example("a b", "a b")]
>>> batch = Corpus(examples, Vocabulary(["a", "b"]), window=8).make_batch([[0, 1], [2]])
>>> batch.positions.tolist()
[[0, 1, 0, 1], [0, 1, 2, 3]]
>>> batch.expires.tolist()  # the column from which each token is masked
[[2, 2, 4, 4], [4, 4, 4, 4]]
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import batched, chain, islice

import numpy as np
import torch
from numpy.typing import NDArray

from cot.core import Example, Task
from cot.errors import InputError
from cot.tasks.base import get_examples
from cot.training.step import NO_LOSS, Batch, make_inputs_and_targets
from cot.vocabulary import END, Vocabulary


class Corpus:
    """Examples, encoded once and concatenated."""

    def __init__(self, examples: Sequence[Example], vocabulary: Vocabulary, window: int) -> None:
        if not examples or not all(prompt.strip() for prompt, _ in examples):
            raise InputError("a task needs at least one example, and each example a prompt")
        encode = vocabulary.encode
        pairs = [
            make_inputs_and_targets(encode(prompt), encode(f"{completion} {END}"))
            for prompt, completion in examples
        ]
        self.tokens = np.fromiter(chain.from_iterable(inputs for inputs, _ in pairs), np.int64)
        self.targets = np.fromiter(chain.from_iterable(targets for _, targets in pairs), np.int64)
        self.lengths = np.array([len(inputs) for inputs, _ in pairs])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.width = int(self.lengths.max())  # of a row
        if self.width >= window:
            raise InputError(f"an example has {self.width + 1} tokens, but the window is {window}")

    def iterate_batches(self, batch_tokens: int, seed: int, skip: int = 0) -> Iterator[Batch]:
        """Return an infinite iterator over batches of packed rows, without the first `skip`."""
        row_groups = batched(self.pack_rows(seed), max(1, batch_tokens // self.width), strict=True)
        return map(self.make_batch, islice(row_groups, skip, None))

    def pack_rows(self, seed: int) -> Iterator[list[int]]:
        """Shuffle the examples in every epoch, and yield the example indices of each row."""
        rng = np.random.default_rng(seed)
        lengths = self.lengths.tolist()
        # Best-fit bin packing. One open row for each free capacity keeps the order shuffled.
        open_rows: dict[int, list[int]] = {}
        while True:
            for i in rng.permutation(len(lengths)).tolist():
                fitting = (free for free in range(lengths[i], self.width) if free in open_rows)
                capacity = next(fitting, self.width)  # the tightest fit, or else a new row
                row = [*open_rows.pop(capacity, []), i]
                capacity -= lengths[i]
                if capacity in open_rows:
                    yield open_rows[capacity]
                open_rows[capacity] = row

    def make_batch(
        self, rows: Sequence[Sequence[int]], weights: NDArray[np.float32] | None = None
    ) -> Batch:
        """`rows` has the example indices of each row, and `weights` each example's loss weight."""
        indices = np.fromiter(chain.from_iterable(rows), np.int64)
        lengths = self.lengths[indices]
        loss_weights = np.ones(len(indices), np.float32) if weights is None else weights[indices]

        # Treat the batch's tokens as one flat sequence.
        ends = np.cumsum(lengths)
        positions = np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
        corpus_indices = np.repeat(self.starts[indices], lengths) + positions
        remaining_lengths = np.repeat(lengths, lengths) - positions

        # Then scatter them into right-padded rows.
        last_examples = np.cumsum([len(row) for row in rows]) - 1
        row_lengths = np.diff(ends[last_examples], prepend=0)
        is_token = np.arange(self.width) < row_lengths[:, None]

        def pad_rows(values: NDArray[np.generic], padding: int) -> torch.Tensor:
            grid = np.full(is_token.shape, padding, values.dtype)
            grid[is_token] = values
            return torch.from_numpy(grid)

        return Batch(
            tokens=pad_rows(self.tokens[corpus_indices], 0),
            targets=pad_rows(self.targets[corpus_indices], NO_LOSS),
            positions=pad_rows(positions, 0),
            expires=torch.arange(self.width) + pad_rows(remaining_lengths, 1),
            weights=pad_rows(np.repeat(loss_weights, lengths), 0),
        )


@lru_cache(maxsize=4)  # several recipes often share a task
def get_corpus(task: Task, window: int) -> Corpus:
    return Corpus(get_examples(task), Vocabulary(task.vocabulary()), window)
