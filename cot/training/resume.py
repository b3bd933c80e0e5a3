"""Resumable training: the trainer's state is saved periodically, and restored by the next run."""

import time
from collections.abc import Callable
from contextlib import suppress
from math import isfinite
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from cot.errors import InputError, UnusableCheckpointError
from cot.models.engine import TransformerEngine
from cot.training.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from cot.training.trainer import Trainer

StepCallback = Callable[[int, TransformerEngine], None]  # receives the step number and the model

_SAVE_INTERVAL_SECONDS = 20
_EVALUATION_COUNT = 10  # in one training run


def train_resumably(
    trainer: Trainer, state_path: Path, progress: bool, on_step: StepCallback | None
) -> dict[str, Any]:
    """Train to the last step, and return the losses and the evaluations as JSON."""
    recipe = trainer.recipe
    history: dict[str, Any] = {"losses": [], "curve": {}}  # the format calls evaluations "curve"
    with suppress(UnusableCheckpointError):
        saved_state, history = load_checkpoint(state_path)
        for name, tensor in trainer.get_state().items():
            tensor.copy_(saved_state[name])

    start = len(history["losses"])
    losses = trainer.run(start)
    bar = tqdm(losses, recipe.name, recipe.steps, initial=start, unit="step", disable=not progress)
    last_save_time = time.monotonic()
    for step, loss in enumerate(bar, start + 1):
        if not isfinite(loss):
            raise InputError(f"the loss is {loss} at step {step}; lower muon_lr or adamw_lr")
        bar.set_postfix_str(f"loss={loss:.4f}", refresh=False)
        history["losses"].append(float(f"{loss:.4g}"))
        if on_step:
            on_step(step, trainer.model)
        is_evaluation_step = step % max(1, recipe.steps // _EVALUATION_COUNT) == 0
        if is_evaluation_step and (metrics := recipe.evaluate_held_out(trainer.model)):
            lists = {name: torch.as_tensor(values).tolist() for name, values in metrics.items()}
            history["curve"][str(step)] = lists  # JSON has no tensors or arrays
        if time.monotonic() - last_save_time > _SAVE_INTERVAL_SECONDS:
            state = {name: tensor.cpu() for name, tensor in trainer.get_state().items()}
            save_checkpoint(state_path, Checkpoint(state, history))
            last_save_time = time.monotonic()
    return history
