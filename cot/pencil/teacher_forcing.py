"""Teacher forcing: find in one pass where greedy decoding would diverge from a reference run.

>>> import cot
>>> trained_model = cot.load("qbf")
>>> example = trained_model.task.examples()[0]
>>> corrupted = Example(example.prompt, "no " + example.completion)
>>> find_first_mismatches(trained_model.model, [example, corrupted])
[None, 0]
"""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from cot.core import Example
from cot.models.hardware import use_threads
from cot.pencil.erasing import ErasingEngine
from cot.pencil.layout import SparseBatch, encode_run, split_run
from cot.training.step import compute_target_logits

_CHUNK_LENGTH = 1024  # the chunks after the first mismatch are skipped


def find_first_mismatches(model: ErasingEngine, examples: Iterable[Example]) -> list[int | None]:
    """Return for each completion the index of the first mispredicted token, or None."""
    # One thread per run is faster than torch's intra-op threads, which busy-wait.
    with use_threads(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(partial(_find_first_mismatch, model), examples))


@torch.inference_mode()
def _find_first_mismatch(model: ErasingEngine, example: Example) -> int | None:
    match_count = 0
    for chunk in split_run(encode_run(example, model), _CHUNK_LENGTH):
        batch = SparseBatch.from_run(chunk).to(model.device)
        logits, target_indices = compute_target_logits(model.network, batch)
        is_mismatch = logits.argmax(dim=-1) != batch.targets[0, target_indices]
        if is_mismatch.any():
            return match_count + int(is_mismatch.nonzero()[0])
        match_count += len(target_indices)
    # A full match includes the end token. A lower count means that the run overflowed the window.
    return None if match_count > len(example.completion.split()) else match_count
