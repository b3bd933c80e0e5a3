"""A recipe is everything that determines a model's weights. claims/recipes.py has the lecture's.

>>> from cot.tasks.two_hop import TwoHop
>>> recipe = Recipe("mine", TwoHop(), ModelConfig(width=96), steps=300)
>>> changed = recipe.with_changes(shown=0.1, layers=3, steps=500)
>>> changed.task.shown, changed.config.layers, changed.steps
(0.1, 3, 500)

For another kind of training, a subclass such as `Reinforcement` overrides `iterate_batches`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from inspect import get_annotations
from math import inf
from numbers import Integral, Real
from typing import Any, ClassVar, Self, get_origin

from cot.core import Task
from cot.errors import InputError, make_unknown_name_error
from cot.models.engine import Engine, TransformerEngine
from cot.training.packing import get_corpus
from cot.training.step import Batch
from cot.transformer import ModelConfig, Transformer
from cot.vocabulary import Vocabulary

Evaluation = dict[str, list[int]]  # for each metric, a value for each question

_WARMUP_STEPS = 20
_ACCEPTED_TYPES: dict[type, tuple[Any, str]] = {  # by a field's type, with a description
    bool: (bool, "True or False"),
    int: (Integral, "an integer"),
    float: (Real, "a number"),
    tuple: (tuple | list | range, "a tuple"),
}


@dataclass(frozen=True)
class Recipe:
    name: str
    task: Task
    config: ModelConfig = field(default_factory=ModelConfig)
    steps: int = 400
    batch_tokens: int = 1024
    muon_lr: float = 0.02  # the learning rate of the blocks; optimizer.py explains Muon
    adamw_lr: float = 0.005  # the learning rate of the embeddings and the head
    weight_decay: float = 0.1
    slow: bool = False  # it takes over a minute on two cores, so it is trained only on request
    committable: ClassVar[bool] = True  # whether its weights belong in checkpoints/

    def __post_init__(self) -> None:
        _validate_task(self.task)
        _reject_ignored_overrides(self)
        for name in ("steps", "batch_tokens"):
            if _cast_value(name, getattr(self, name), int) < 1:
                raise InputError(f"{name} must be at least 1, not {getattr(self, name)}")
        if self.task.seed < 0:
            raise InputError(f"seed must be at least 0, not {self.task.seed}")
        for name in ("muon_lr", "adamw_lr", "weight_decay"):
            if not 0 <= getattr(self, name) < inf:
                raise InputError(f"{name} must be finite and at least 0, not {getattr(self, name)}")

    def create_untrained_model(self, device: str = "cpu") -> TransformerEngine:
        vocabulary = Vocabulary(self.task.vocabulary())
        network = Transformer(self.config, len(vocabulary), self.task.seed)
        return Engine(network.to(device), vocabulary, device)

    def iterate_batches(self, model: TransformerEngine, first_step: int = 0) -> Iterator[Batch]:
        """Yield a batch for each step from `first_step` on. `model` is the one being trained."""
        corpus = get_corpus(self.task, self.config.window)
        return corpus.iterate_batches(self.batch_tokens, self.task.seed, skip=first_step)

    def compute_lr_scale(self, step: int) -> float:
        """The learning rate schedule: linear warm-up, a constant 1, and linear decay to 0."""
        warmup = (step + 1) / _WARMUP_STEPS
        decay = 2 * (1 - step / self.steps)  # below 1 in the second half of training
        return min(warmup, 1.0, decay)

    def evaluate_held_out(self, model: TransformerEngine) -> Evaluation:
        """Override this to evaluate the model ten times during training."""
        return {}

    def with_changes(self, **changes: Any) -> Self:
        """Return a copy with these fields changed, in the recipe, its task or its config."""
        task = changes.pop("task", self.task)
        config = changes.pop("config", self.config)
        known_names = list_field_names(task, config, self)
        for name in changes:
            if name not in known_names:
                raise make_unknown_name_error(name, known_names, "field")
            if known_names.count(name) > 1:
                raise InputError(f"two fields are named {name}; use dataclasses.replace on one")
        task = replace(task, **_select_changes(task, changes))
        config = replace(config, **_select_changes(config, changes))
        return replace(self, task=task, config=config, **_select_changes(self, changes))


def list_field_names(*instances: Any) -> list[str]:
    return [spec.name for instance in instances for spec in fields(instance)]


def _validate_task(task: Any) -> None:
    if isinstance(task, type):
        raise InputError(f"task must be an instance, not a class: write {task.__name__}()")
    name = type(task).__name__
    if not is_dataclass(task) or type(task).__hash__ is None:
        raise InputError(f"{name} must be a frozen dataclass: add @dataclass(frozen=True)")
    if "seed" not in list_field_names(task):
        raise InputError(f"{name} needs the field `seed: int = 0`, which seeds its data")
    for method in ("vocabulary", "examples"):
        if not callable(getattr(task, method, None)):
            raise InputError(f"{name} needs a method {method}()")
    _reject_ignored_overrides(task)


def _reject_ignored_overrides(instance: Any) -> None:
    """Reject a subclass's new default for a field, if `dataclasses` would silently ignore it."""
    for cls in type(instance).__mro__:
        declared = get_annotations(cls) if "__dataclass_fields__" in vars(cls) else {}
        for name in list_field_names(instance):
            if name in vars(cls) and name not in declared:
                raise InputError(
                    f"{cls.__name__}.{name} would be ignored: give it a type annotation, "
                    "and decorate the class with @dataclass(frozen=True)"
                )


def _select_changes(instance: Any, changes: dict[str, Any]) -> dict[str, Any]:
    """Return the changes that name a field of this dataclass, each cast to the field's type."""
    types = {spec.name: spec.type for spec in fields(instance) if spec.name in changes}
    return {name: _cast_value(name, changes[name], types[name]) for name in types}


def _cast_value(name: str, value: Any, annotation: Any) -> Any:
    field_type = get_origin(annotation) or annotation
    if field_type not in _ACCEPTED_TYPES:
        return value
    accepted_types, description = _ACCEPTED_TYPES[field_type]
    if not isinstance(value, accepted_types):
        raise InputError(f"{name} must be {description}, not {value!r}")
    return field_type(value)
