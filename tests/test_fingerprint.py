"""The fingerprint: the recipe's identity, and the batches across the whole schedule."""

import subprocess
import sys
from dataclasses import dataclass, field, make_dataclass, replace
from itertools import cycle, islice, repeat

import pytest
import torch

from cot.errors import StaleCheckpointError, UnusableCheckpointError
from cot.pencil import training as pencil_training
from cot.places import recipe_named
from cot.tasks.cups import Cups
from cot.training import endless, packing, reinforce
from cot.training.endless import Endless
from cot.training.recipe import Recipe
from cot.training.step import Batch
from cot.training.store import Store
from cot.training.trainer import Trainer
from cot.transformer import ModelConfig


@pytest.fixture
def store(toy, tmp_path):
    store = Store(committed=tmp_path / "committed", precision="float32")
    store.train(toy, store.get_committed_path(toy))
    return store


def extend_recipe(recipe, field_name, default, **values):
    """Return the recipe as a slow one, of a subclass that declares this field and default."""
    declared = [(field_name, float, field(default=default))]
    subclass = make_dataclass("Extended", declared, bases=(Recipe,), frozen=True)
    old_values = {name: value for name, value in vars(recipe).items() if name != field_name}
    return subclass(**old_values | values | {"slow": True})


def test_new_field_invalidates_checkpoint_only_if_set(store, toy):
    store.load(extend_recipe(toy, "dropout", 0.0))
    with pytest.raises(StaleCheckpointError, match=r"dropout was not a field, and is now 0\.5"):
        store.load(extend_recipe(toy, "dropout", 0.0, dropout=0.5))


def test_changed_default_invalidates_checkpoint_unless_old_value_is_set(store, toy):
    with pytest.raises(StaleCheckpointError, match=r"muon_lr was 0\.02, and is now 0\.03"):
        store.load(extend_recipe(toy, "muon_lr", 0.03))
    store.load(extend_recipe(toy, "muon_lr", 0.03, muon_lr=0.02))


def test_mismatch_names_field_of_start_recipe():
    recipe = recipe_named("rewarded")
    changed = replace(recipe, start=replace(recipe.start, steps=7))
    with pytest.raises(UnusableCheckpointError, match=r"start\.steps was 1300, and is now 7"):
        Store().verify_checkpoint(changed, Store().get_committed_path(recipe))


def test_sets_and_functions_serialize_identically_across_processes(monkeypatch):
    script = """if True:
        from cot.training.identity import _convert_to_json
        print(_convert_to_json([frozenset("abcdef"), lambda: 0]))
    """
    for hash_seed in ("1", "2"):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        output = subprocess.check_output([sys.executable, "-c", script], text=True)
        assert output.strip() == "[['a', 'b', 'c', 'd', 'e', 'f'], '<lambda>']"


ORIGINAL_STREAM = Cups.stream_examples


def make_cyclic(method, period):
    return lambda *args: cycle(islice(method(*args), period))


def make_stalling_stream(last_block):
    return lambda task, block: ORIGINAL_STREAM(task, min(block, last_block))


def run_on_first_batch(trainer, first_step=0):
    batch = next(trainer.iterate_batches(first_step))
    for step in range(first_step, trainer.recipe.steps):
        yield trainer.step(batch, trainer.recipe.compute_lr_scale(step))


@pytest.mark.parametrize(
    ("recipe_name", "target", "attribute", "replacement"),
    [
        ("cups-chain", Cups, "stream_examples", make_stalling_stream(0)),
        (
            "cups-direct",
            Cups,
            "stream_examples",
            make_stalling_stream(450),
        ),
        (
            "cups-chain",
            Cups,
            "stream_examples",
            make_stalling_stream(73),
        ),
        ("cups-chain", endless, "count", repeat),
        ("qbf", pencil_training, "_CURRICULUM_FRACTION", 1.0),
        ("qbf", pencil_training, "_CURRICULUM_FRACTION", 0.2),
        ("qbf", pencil_training, "count", repeat),
        ("rewarded", reinforce, "count", lambda first: cycle(range(first, first + 10))),
        (
            "two-hop",
            packing.Corpus,
            "pack_rows",
            make_cyclic(packing.Corpus.pack_rows, 5000),
        ),
        ("two-hop", Trainer, "iterate_batches", make_cyclic(Trainer.iterate_batches, 10)),
        ("two-hop", Trainer, "run", run_on_first_batch),
    ],
)
def test_change_after_first_batches_fails_verification(
    monkeypatch, recipe_name, target, attribute, replacement
):
    recipe = recipe_named(recipe_name)
    store = Store()
    initial_weights = store.load_initial_weights(recipe)
    monkeypatch.setattr(store, "load_initial_weights", lambda _: initial_weights)
    monkeypatch.setenv("COT_RECHECK", "1")
    monkeypatch.setattr(target, attribute, replacement)
    with pytest.raises(UnusableCheckpointError, match="batch schedule digest"):
        store.verify_checkpoint(recipe, store.get_committed_path(recipe))


@dataclass(frozen=True)
class WideRowRecipe(Recipe):
    def iterate_batches(self, model, first_step=0):
        tokens = torch.ones(self.batch_tokens // 200, 200, dtype=torch.long)
        assert len(tokens) > 0
        return repeat(Batch(tokens, tokens))


def test_user_batches_are_probed_at_full_batch_tokens(toy):
    recipe = WideRowRecipe("wide", toy.task, ModelConfig(width=8, window=200), steps=2)
    assert len(Store().load(recipe).curve) == 2


@dataclass(frozen=True)
class UserCups(Cups):
    pass


def test_changed_user_stream_invalidates_cached_verification(tmp_path, monkeypatch):
    recipe = Endless("mine", UserCups(), ModelConfig(width=8, window=36), 20, 64, slow=True)
    store = Store(committed=tmp_path)
    store.train(recipe, store.get_committed_path(recipe))
    store.load(recipe)
    monkeypatch.setattr(UserCups, "stream_examples", make_stalling_stream(1))
    with pytest.raises(StaleCheckpointError, match="batch schedule digest"):
        store.load(recipe)
