"""Recipes: their batches, their validation and `with_changes`."""

from dataclasses import dataclass, replace
from itertools import islice
from math import inf

import pytest
import torch

from cot.errors import InputError
from cot.places import CHECKPOINTS, LECTURE, recipe_named
from cot.tasks.two_hop import TwoHop
from cot.training.recipe import Recipe
from cot.training.store import Store


def select_representative_names():
    """Return one recipe name for each combination of task, recipe type and position encoding."""
    by_kind = {}
    for recipe in LECTURE.load_recipes().values():
        if recipe.committable and type(recipe).__name__ != "LongThoughts":
            shuffled = getattr(recipe, "shuffled", False)
            kind = (recipe.task, type(recipe), recipe.config.positions, shuffled)
            by_kind.setdefault(kind, recipe)
    return [recipe.name for recipe in by_kind.values() if "pencil" not in recipe.task.__module__]


@pytest.mark.parametrize("name", [*select_representative_names(), "qbf-direct"])
def test_committed_checkpoint_passes_verification(name):
    recipe = LECTURE.load_recipes()[name]
    committed = Store().verify_checkpoint(recipe, CHECKPOINTS / f"{name}.safetensors")
    assert committed.tensors.keys() == recipe.create_untrained_model().network.state_dict().keys()


@pytest.mark.parametrize("first_step", [3, 8, 13])
@pytest.mark.parametrize("name", ["cups-chain", "two-hop", "cups-rewarded"])
def test_batches_from_first_step_match_uninterrupted_batches(name, first_step):
    recipe = recipe_named(name)
    if name == "cups-rewarded":
        recipe = recipe.with_changes(questions=1, samples=2)
    model = recipe.create_untrained_model()
    expected_batches = islice(recipe.iterate_batches(model), first_step, 20)
    resumed_batches = recipe.iterate_batches(model, first_step)
    for expected, resumed in zip(expected_batches, resumed_batches, strict=False):
        assert torch.equal(expected.tokens, resumed.tokens)


def test_seed_determines_initial_weights(toy):
    first, second = (
        toy.with_changes(seed=seed).create_untrained_model().network for seed in (0, 1)
    )
    assert not torch.equal(first.lm_head.weight, second.lm_head.weight)


@dataclass
class MutableTask:
    seed: int = 0


@dataclass(frozen=True)
class TaskWithoutSeed:
    pass


@dataclass(frozen=True)
class TaskWithoutVocabulary:
    seed: int = 0


@dataclass(frozen=True)
class TaskWithExtraFields(TwoHop):
    width: int = 3
    sizes: tuple[int, ...] = ()


class UndecoratedTask(TwoHop):
    shown: float = 0.1


@dataclass(frozen=True)
class UnannotatedRecipe(Recipe):
    steps = 5


EXTENDED = Recipe("mine", TaskWithExtraFields())


@pytest.mark.parametrize(
    ("create_recipe", "message"),
    [
        (lambda: Recipe("mine", TwoHop), r"write TwoHop\(\)"),
        (lambda: Recipe("mine", MutableTask()), "^MutableTask must be a frozen"),
        (lambda: Recipe("mine", "two-hop"), "^str must be a frozen"),
        (lambda: Recipe("mine", TaskWithoutSeed()), "needs the field `seed"),
        (lambda: Recipe("mine", TaskWithoutVocabulary()), "needs a method vocabulary"),
        (lambda: Recipe("mine", TwoHop(seed=-1)), "seed must be at least 0, not -1"),
        (lambda: Recipe("mine", TwoHop(), batch_tokens=0), "batch_tokens must be at least 1"),
        (lambda: Recipe("mine", TwoHop(), muon_lr=-1), "muon_lr must be .* at least 0, not -1"),
        (lambda: Recipe("mine", TwoHop(), adamw_lr=inf), "adamw_lr must be finite"),
        (lambda: EXTENDED.with_changes(width=8), "two fields are named width"),
        (lambda: EXTENDED.with_changes(shwon=1), "field 'shwon'.*known: shown"),
        (lambda: EXTENDED.with_changes(slow=1), "slow must be True or False, not"),
        (lambda: EXTENDED.with_changes(shown=""), "shown must be a number, not"),
        (lambda: EXTENDED.with_changes(sizes=3), "sizes must be a tuple, not"),
        (lambda: Recipe("mine", UndecoratedTask()), "UndecoratedTask.shown would be ignored"),
        (
            lambda: UnannotatedRecipe("mine", TwoHop()),
            "UnannotatedRecipe.steps would be ignored: .*annotation, and decorate the class",
        ),
        (lambda: Recipe("mine", TwoHop(), steps=1e3), "steps must be an integer, not"),
    ],
)
def test_invalid_task_or_recipe_raises_input_error(create_recipe, message):
    with pytest.raises(InputError, match=message):
        create_recipe()


def test_task_and_config_fields_propagate_to_start_recipe():
    changed = recipe_named("rewarded").with_changes(width=32, seed=5, steps=7, weight_decay=0.5)
    assert (changed.start.config, changed.start.task) == (changed.config, changed.task)
    assert (changed.steps, changed.start.steps) == (7, recipe_named("rewarded").start.steps)


def test_replaced_task_and_config_propagate_to_start_recipe():
    recipe = recipe_named("rewarded")
    task = replace(recipe.task, count=7)
    config = replace(recipe.config, layers=1)
    start = recipe.with_changes(task=task, config=config).start
    assert (start.task, start.config) == (task, config)


def test_changed_value_is_cast_to_field_type():
    changed = EXTENDED.with_changes(sizes=range(2), shown=1, steps=1)
    assert changed.task.sizes == (0, 1) and isinstance(changed.task.shown, float)
