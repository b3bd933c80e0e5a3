"""The checkpoint store returns the trained model for a recipe.

>>> from cot.places import recipe_named
>>> Store().load(recipe_named("two-hop")).model.network.config.width
96

It looks for a checkpoint that passes verification: first among the course's committed ones, then
in the user cache. If there is none, it trains one into the user cache.
"""

import time
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from cot.core import Origin
from cot.errors import InputError, SlowRecipeError, StaleCheckpointError, UnusableCheckpointError
from cot.models.engine import TransformerEngine
from cot.models.hardware import check_device, resolve_dtype
from cot.places import Course, find_checkpoint, find_course, get_cache_directory
from cot.storage.files import hash_json, write_atomically
from cot.storage.migrations import find_cached_checkpoints
from cot.tasks.base import get_examples
from cot.training import verification
from cot.training.checkpoint import Checkpoint, Weights, load_checkpoint, save_checkpoint
from cot.training.fingerprint import compute_fingerprint, hash_examples
from cot.training.packing import get_corpus
from cot.training.recipe import Recipe
from cot.training.reinforce import Reinforcement
from cot.training.resume import StepCallback, train_resumably
from cot.training.trained_model import TrainedModel
from cot.training.trainer import Trainer


class LoadedWeights(NamedTuple):
    recipe_name: str
    origin: Origin


@dataclass
class Store:
    course: Course = field(default_factory=find_course)
    committed: Path | None = None  # the checkpoint directory; by default, the course's
    device: str = "cpu"
    precision: str = "auto"
    retrain: str | None = None  # for --retrain: a run id; only that run's weights are accepted
    slow: bool = False  # whether slow recipes may be trained
    progress: bool = False
    on_step: StepCallback | None = None
    messages: list[str] = field(default_factory=list)  # what was trained, and why
    loaded: list[LoadedWeights] = field(default_factory=list)  # one for each returned model

    def __post_init__(self) -> None:
        self.dtype = resolve_dtype(self.precision, check_device(self.device))

    def load(self, recipe: Recipe) -> TrainedModel:
        _invalidate_user_data(recipe)
        checkpoint, origin = self._resolve_checkpoint(recipe)
        return self._build_model(recipe, checkpoint, origin)

    def model(self, recipe: Recipe) -> TransformerEngine:
        return self.load(recipe).model

    def retrain_model(self, recipe: Recipe) -> TrainedModel:
        """Train into the user cache, even if a valid checkpoint exists."""
        _invalidate_user_data(recipe)
        with self.lock_recipe(recipe):
            checkpoint = self.train(recipe, self.get_cached_path(recipe))
        return self._build_model(recipe, checkpoint, "retrained")

    def train(self, recipe: Recipe, path: Path) -> Checkpoint:
        """Train from scratch, or resume an interrupted run of the same code, and write `path`."""
        initial_weights = self.load_initial_weights(recipe)
        trainer = Trainer(recipe, self.dtype, self.device, initial_weights)
        source_key = verification.compute_source_key(recipe)
        state_path = self.get_cached_path(recipe).with_suffix(f".{source_key}.unfinished")
        history = train_resumably(trainer, state_path, self.progress, self.on_step)

        weights = {name: w.cpu().half() for name, w in trainer.network.state_dict().items()}
        fingerprint = asdict(compute_fingerprint(recipe, weights, initial_weights))
        metadata = {"fingerprint": fingerprint, "precision": str(self.dtype), "run": self.retrain}
        checkpoint = Checkpoint(weights, metadata | history)
        save_checkpoint(path, checkpoint)
        write_atomically(verification.get_marker_path(recipe, checkpoint, initial_weights), "")
        state_path.unlink(missing_ok=True)
        return checkpoint

    def verify_checkpoint(self, recipe: Recipe, path: Path) -> Checkpoint:
        """Return the checkpoint if the current code would have trained it, and raise otherwise."""
        checkpoint = load_checkpoint(path)
        verification.verify_recipe(recipe, checkpoint)  # first, since the next line may train
        verification.verify_behavior(recipe, checkpoint, self.load_initial_weights(recipe))
        return checkpoint

    def load_initial_weights(self, recipe: Recipe) -> Weights | None:
        if not isinstance(recipe, Reinforcement):
            return None
        checkpoint, _ = self._resolve_checkpoint(recipe.start)
        return checkpoint.tensors

    def get_committed_path(self, recipe: Recipe) -> Path:
        return (self.committed or self.course.checkpoints) / f"{recipe.name}.safetensors"

    def get_cached_path(self, recipe: Recipe) -> Path:
        key = hash_json([verification.describe_recipe(recipe), str(self.dtype), self.device])
        return get_cache_directory() / "checkpoints" / f"{recipe.name}-v2{key}.safetensors"

    def lock_recipe(self, recipe: Recipe) -> AbstractContextManager[object]:
        try:
            return FileLock(self.get_cached_path(recipe).with_suffix(".lock")).acquire()
        except OSError as error:
            raise InputError(
                f"cannot train {recipe.name}: the cache {get_cache_directory()} is not writable "
                f"({error.strerror}); set COT_CACHE to a writable directory"
            ) from error

    def _build_model(self, recipe: Recipe, checkpoint: Checkpoint, origin: Origin) -> TrainedModel:
        self.loaded.append(LoadedWeights(recipe.name, origin))
        model = recipe.create_untrained_model(self.device)
        model.network.load_state_dict(checkpoint.tensors)
        evaluations = {int(step): metrics for step, metrics in checkpoint.metadata["curve"].items()}
        return TrainedModel(recipe, model, checkpoint.metadata["losses"], evaluations)

    def _resolve_checkpoint(self, recipe: Recipe) -> tuple[Checkpoint, Origin]:
        may_train = self.slow or not recipe.slow
        if self.retrain or recipe.task.seed != 0:  # only seed 0 is committed
            cached = self._load_from_cache(recipe)
            if not cached and not may_train:
                raise SlowRecipeError(f"{recipe.name} takes over a minute to train; add --slow")
            reason = "as requested" if self.retrain else f"for seed {recipe.task.seed}"
            return cached or self._train_under_lock(recipe, reason), "retrained"

        path = find_checkpoint(self.committed or self.course.checkpoints, recipe.name)
        try:
            return self.verify_checkpoint(recipe, path), "committed"
        except UnusableCheckpointError as error:
            reason = f"because {error}"

        # A recipe that a claim creates for itself is not in RECIPES, and has no committed weights.
        is_listed = recipe.committable and self.course.load_recipes().get(recipe.name) == recipe
        if is_listed:
            reason += f"; commit new weights with: cot train {recipe.name} --commit"
        cached = self._load_from_cache(recipe)
        if cached:
            self.messages.append(f"{recipe.name}: using retrained weights from the cache, {reason}")
        elif not may_train:
            hint = "" if is_listed else "; add --slow"
            raise StaleCheckpointError(f"{recipe.name} is stale {reason}{hint}")
        origin: Origin = "outdated" if is_listed else "retrained"
        return cached or self._train_under_lock(recipe, reason), origin

    def _train_under_lock(self, recipe: Recipe, reason: str) -> Checkpoint:
        with self.lock_recipe(recipe):
            if cached := self._load_from_cache(recipe):  # the lock's previous holder trained it
                return cached
            start_time = time.perf_counter()
            checkpoint = self.train(recipe, self.get_cached_path(recipe))
        seconds = time.perf_counter() - start_time
        self.messages.append(f"{recipe.name}: retrained in {seconds:.1f} s, {reason}")
        return checkpoint

    def _load_from_cache(self, recipe: Recipe) -> Checkpoint | None:
        path = self.get_cached_path(recipe)
        for candidate in [path, *find_cached_checkpoints(path.parent, recipe.name)]:
            with suppress(UnusableCheckpointError):
                metadata = load_checkpoint(candidate).metadata
                matches_run = not self.retrain or metadata["run"] == self.retrain
                if matches_run and metadata["precision"] == str(self.dtype):
                    return self.verify_checkpoint(recipe, candidate)
        return None


def _invalidate_user_data(recipe: Recipe) -> None:
    """A notebook's task can read variables that have changed since its examples were cached."""
    if not verification.is_defined_in_package(recipe.task):
        for function in (get_examples, get_corpus, hash_examples):
            function.cache_clear()
