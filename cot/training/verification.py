"""Verify that the current code would have trained a checkpoint, by comparing fingerprints.

That takes seconds, so a pass is cached in two ways: as a marker file in the user cache, and, for
the lecture's checkpoints, as a key in checkpoints/checked.txt, which `make checked` writes.
"""

import os
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from importlib.metadata import version
from math import isclose
from pathlib import Path
from platform import python_version

from cot.errors import UnusableCheckpointError, WriteError
from cot.places import CHECKPOINTS, get_cache_directory
from cot.storage.files import hash_source, hash_values, write_atomically
from cot.storage.migrations import matches_recipe_digest
from cot.training import fingerprint
from cot.training.checkpoint import Checkpoint, Weights
from cot.training.identity import SerializedRecipe, find_changed_fields, serialize_recipe
from cot.training.recipe import Recipe

VERIFIED_KEYS_PATH = CHECKPOINTS / "checked.txt"
# Code that cannot affect training. The wheel has claims/ and notebooks/ inside the package.
TOOL_DIRECTORIES = "claims cli documents evaluation grading harness notebooks slides".split()


def verify_recipe(recipe: Recipe, checkpoint: Checkpoint) -> None:
    stored = fingerprint.Fingerprint(**checkpoint.metadata["fingerprint"])
    serialized = serialize_recipe(recipe)
    if stored.recipe_digest:
        fields = asdict(replace(recipe, name="", slow=False))
        is_same = matches_recipe_digest(stored.recipe_digest, fields, serialized.defaults)
        changes = [] if is_same else ["a checkpoint of format 1 cannot name the field"]
    else:
        changes = find_changed_fields(SerializedRecipe(stored.recipe, stored.defaults), serialized)
    if changes:
        raise UnusableCheckpointError(f"its recipe has changed: {'; '.join(changes)}")


def verify_behavior(recipe: Recipe, checkpoint: Checkpoint, initial: Weights | None) -> None:
    """Raise on a fingerprint mismatch. `initial` has the weights that training started from."""
    marker = get_marker_path(recipe, checkpoint, initial)
    listed_keys = VERIFIED_KEYS_PATH.read_text().split() if VERIFIED_KEYS_PATH.exists() else []
    has_passed = marker.exists() or compute_list_key(recipe, checkpoint, initial) in listed_keys
    if has_passed and not os.environ.get("COT_RECHECK"):
        return

    network = recipe.create_untrained_model().network
    shapes = {name: list(weight.shape) for name, weight in network.state_dict().items()}
    stored_shapes = {name: list(weight.shape) for name, weight in checkpoint.tensors.items()}
    for name in shapes | stored_shapes:
        _require_equal(f"the shape of {name}", shapes.get(name), stored_shapes.get(name))

    stored = fingerprint.Fingerprint(**checkpoint.metadata["fingerprint"])
    current = fingerprint.compute_fingerprint(recipe, checkpoint.tensors, initial)
    _require_equal("the training data digest", current.data, stored.data)
    _require_equal("the learning rate schedule digest", current.schedule, stored.schedule)
    if stored.batch_schedule:
        _require_equal("the batch schedule digest", current.batch_schedule, stored.batch_schedule)
    # The tolerances allow for another processor's rounding.
    _require_close("probe logit", current.probe, stored.probe, 5e-3)
    _require_close("training loss at step", current.losses, stored.losses, 2e-4)
    # Sorted, because the order in which the code lists its tensors is not part of its behavior.
    _require_close("optimizer log norm", sorted(current.norms), sorted(stored.norms), 2e-3)
    with suppress(WriteError):  # with a read-only cache, the next run verifies again
        write_atomically(marker, "")


def _require_equal(label: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise UnusableCheckpointError(f"{label} is {actual}, expected {expected}")


def _require_close(label: str, actual: list[float], expected: list[float], atol: float) -> None:
    _require_equal(f"the number of values for {label!r}", len(actual), len(expected))
    for number, (value, stored) in enumerate(zip(actual, expected, strict=True), start=1):
        if not isclose(value, stored, rel_tol=0, abs_tol=atol):
            raise UnusableCheckpointError(
                f"{label} {number} is {value:.4f}, expected {stored:.4f} (tolerance {atol:g})"
            )


def get_marker_path(recipe: Recipe, checkpoint: Checkpoint, initial: Weights | None) -> Path:
    """Return the path of the empty file that records that this checkpoint passed verification."""
    weights = (checkpoint.compute_checksum(), fingerprint.hash_weights(initial))
    return get_cache_directory() / "checked" / hash_values(compute_source_key(recipe), *weights)


def compute_list_key(recipe: Recipe, checkpoint: Checkpoint, initial: Weights | None) -> str:
    """Return the key in checked.txt. It changes with the weights, the recipe or the library."""
    weights = (checkpoint.compute_checksum(), fingerprint.hash_weights(initial))
    is_built_in = is_defined_in_package(recipe, recipe.task)
    return hash_values(describe_recipe(recipe), is_built_in, _hash_library(), weights)


def compute_source_key(recipe: Recipe) -> str:
    """Return a key that changes with the recipe, the package's source and its dependencies."""
    defaults = serialize_recipe(recipe).defaults
    key = hash_values(describe_recipe(recipe), defaults, _hash_installation())
    if is_defined_in_package(recipe, recipe.task):
        return key
    # The source hash does not cover a user's classes, so their output goes into the key.
    schedule = [recipe.compute_lr_scale(step) for step in range(recipe.steps)]
    data = [fingerprint.hash_examples(recipe.task), list(recipe.task.vocabulary())]
    return hash_values(key, data, fingerprint.hash_batch_schedule(recipe), schedule)


def describe_recipe(recipe: Recipe) -> list[object]:
    """Return the recipe's part of a cache key, without the defaults that `verify_recipe` checks."""
    return [type(recipe).__name__, type(recipe.task).__name__, serialize_recipe(recipe).settings]


def is_defined_in_package(*instances: object) -> bool:
    return all(type(instance).__module__.startswith("cot.") for instance in instances)


@cache
def _hash_library() -> str:
    return hash_source(exclude=TOOL_DIRECTORIES)


@cache
def _hash_installation() -> str:
    return hash_values(hash_source(), python_version(), version("torch"), version("numpy"))
