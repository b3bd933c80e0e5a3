"""The checkpoint store: verification, its cache, retraining and resuming."""

import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from safetensors import safe_open
from torch.nn import functional as F

from cot.errors import InputError, SlowRecipeError, StaleCheckpointError
from cot.places import CHECKPOINTS, CLAIMS, LECTURE, NOTEBOOKS, PACKAGE, ROOT
from cot.tasks.two_hop import TwoHop
from cot.training import fingerprint, optimizer, packing, resume, verification
from cot.training.checkpoint import load_checkpoint, save_checkpoint
from cot.training.recipe import Recipe
from cot.training.store import Store
from cot.training.trainer import Trainer
from cot.transformer import ModelConfig


def clear_data_caches():
    packing.get_corpus.cache_clear()
    packing.get_examples.cache_clear()
    fingerprint.hash_examples.cache_clear()


@pytest.fixture
def store(toy, tmp_path):
    """A store in which the toy recipe is committed."""
    store = Store(committed=tmp_path / "committed", precision="float32")
    store.train(toy, store.get_committed_path(toy))
    yield store
    clear_data_caches()


@pytest.fixture
def fingerprint_spy(monkeypatch):
    """Counts the verifications that miss the cache."""
    monkeypatch.delenv("COT_RECHECK", raising=False)
    spy = Mock(wraps=fingerprint.compute_fingerprint)
    monkeypatch.setattr(fingerprint, "compute_fingerprint", spy)
    return spy


def test_matching_checkpoint_loads_without_retraining(store, toy, monkeypatch):
    monkeypatch.setenv("COT_RECHECK", "1")
    store.model(toy)
    assert store.messages == []


def test_verification_is_cached_until_source_changes(store, toy, monkeypatch, fingerprint_spy):
    store.model(toy)
    assert fingerprint_spy.call_count == 0
    monkeypatch.setattr(verification, "_hash_installation", lambda: "edited")
    store.model(toy)
    store.model(toy)
    assert fingerprint_spy.call_count == 1
    assert store.messages == []


def test_listed_key_skips_verification_until_library_changes(
    monkeypatch, tmp_path, fingerprint_spy
):
    recipe = LECTURE.load_recipes()["two-hop"]
    checkpoint = load_checkpoint(Store().get_committed_path(recipe))
    list_path = tmp_path / "checked.txt"
    list_path.write_text(verification.compute_list_key(recipe, checkpoint, None))
    monkeypatch.setattr(verification, "VERIFIED_KEYS_PATH", list_path)
    Store().model(recipe)
    assert fingerprint_spy.call_count == 0
    monkeypatch.setattr(verification, "_hash_library", lambda: "edited")
    Store().model(recipe)
    assert fingerprint_spy.call_count == 1


def test_library_hash_excludes_exactly_the_tool_layers():
    """The import contract keeps the layers above `pencil` out of training."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    contracts = settings["tool"]["importlinter"]["contracts"]
    (layers,) = (contract["layers"] for contract in contracts if contract["type"] == "layers")
    tools = re.findall(r"\w+", " ".join(layers[: layers.index("pencil")]))
    assert set(verification.TOOL_DIRECTORIES) == {*tools, CLAIMS.name, NOTEBOOKS.name}


ORIGINAL_EXAMPLES = TwoHop.examples
DIGEST_MISMATCH = r"digest is \w{16}, expected \w{16}"
NUMBER_MISMATCH = r"\d+ is -?[\d.]+, expected -?[\d.]+ \(tolerance [\d.]+\)"


@pytest.mark.parametrize(
    ("target", "attribute", "replacement", "reason"),
    [
        (
            TwoHop,
            "examples",
            lambda self: ORIGINAL_EXAMPLES(self)[:-1],
            f"training data {DIGEST_MISMATCH}",
        ),
        (
            Recipe,
            "compute_lr_scale",
            lambda self, step: min((step + 1) / 20, 1),
            f"learning rate schedule {DIGEST_MISMATCH}",
        ),
        (
            torch.nn.LayerNorm,
            "forward",
            lambda self, x: F.rms_norm(x, x.shape[-1:]),
            f"probe logit {NUMBER_MISMATCH}",
        ),
        (optimizer, "MOMENTUM", 0.95, f"optimizer log norm {NUMBER_MISMATCH}"),
        (optimizer, "orthogonalize_matrices", lambda x: x, f"loss at step {NUMBER_MISMATCH}"),
    ],
    ids=["data", "schedule", "network", "momentum", "orthogonalization"],
)
def test_code_change_retrains_quick_recipe_and_marks_slow_recipe_stale(
    store, toy, monkeypatch, target, attribute, replacement, reason
):
    committed_bytes = store.get_committed_path(toy).read_bytes()
    monkeypatch.setattr(target, attribute, replacement)
    monkeypatch.setattr(verification, "_hash_installation", lambda: "edited")
    clear_data_caches()
    with pytest.raises(StaleCheckpointError, match=f"toy is stale .*{reason}"):
        store.model(replace(toy, slow=True))
    store.model(toy)
    assert re.search(f"retrained .*{reason}", store.messages[0])
    assert store.get_committed_path(toy).read_bytes() == committed_bytes


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"weight_decay": 0.21}, "weight_decay was 0.1, and is now 0.21"),
        ({"config": ModelConfig()}, "config.width was 16, and is now 64"),
    ],
)
def test_changed_recipe_is_retrained(store, toy, changes, reason):
    store.model(replace(toy, **changes))
    assert reason in store.messages[0]


def test_shape_mismatch_names_the_weight(store, toy):
    path = store.get_committed_path(toy)
    checkpoint = load_checkpoint(path)
    checkpoint.tensors["lm_head.weight"] = torch.zeros(2, 3)
    save_checkpoint(path, checkpoint)
    with pytest.raises(StaleCheckpointError, match=r"lm_head.weight is \[312, 16\], expected \[2,"):
        store.model(replace(toy, slow=True))


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[:-9],
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content.replace(b"probe", b"prune"),
    ],
    ids=["empty", "truncated", "bit-flip", "edited-header"],
)
def test_corrupt_checkpoint_is_retrained(store, toy, corrupt):
    path = store.get_committed_path(toy)
    path.write_bytes(corrupt(path.read_bytes()))
    store.model(toy)
    assert "toy.safetensors is corrupt" in store.messages[0]


def test_pickle_is_never_executed(store, toy, tmp_path):
    class TouchOnUnpickle:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    torch.save(TouchOnUnpickle(), store.get_committed_path(toy))
    store.model(toy)
    assert "is corrupt" in store.messages[0]
    assert not (tmp_path / "executed").exists()


def test_slow_recipe_trains_only_with_slow_option(store, toy):
    slow_recipe = toy.with_changes(slow=True, seed=3)
    with pytest.raises(SlowRecipeError, match="--slow"):
        store.model(slow_recipe)
    replace(store, slow=True).model(slow_recipe)
    assert "for seed 3" in store.messages[0]


def test_retrain_trains_once_per_run_id_across_workers(store, toy):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: replace(store, retrain="first").model(toy), range(3)))
    assert len(store.messages) == 1
    replace(store, retrain="second").model(toy)
    assert len(store.messages) == 2


def test_interrupted_training_resumes_to_identical_weights(store, toy, monkeypatch, tmp_path):
    lr_scales = []
    original_step = Trainer.step

    def raise_at_twelfth_step(self, batch, lr_scale):
        lr_scales.append(lr_scale)
        if len(lr_scales) == 12:
            raise KeyboardInterrupt
        return original_step(self, batch, lr_scale)

    monkeypatch.setattr(resume, "_SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(Trainer, "step", raise_at_twelfth_step)
    with pytest.raises(KeyboardInterrupt):
        store.train(toy, tmp_path / "resumed")
    resumed = store.train(toy, tmp_path / "resumed")
    assert lr_scales[12] == toy.compute_lr_scale(11)
    expected = load_checkpoint(store.get_committed_path(toy))
    torch.testing.assert_close(resumed.tensors, expected.tensors, atol=0, rtol=0)


def test_weight_names_match_released_format():
    with safe_open(CHECKPOINTS / "two-hop.safetensors", "pt") as file:
        assert {"embedding", "place", "head", "blocks.1.qkv"} <= set(file.keys())


def test_trainer_that_stops_early_fails_verification(store, toy, monkeypatch):
    original_run = Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda *args: islice(original_run(*args), 20))
    monkeypatch.setenv("COT_RECHECK", "1")
    with pytest.raises(StaleCheckpointError, match="learning rate schedule"):
        store.model(replace(toy, slow=True))


def test_unwritable_cache_blocks_training_but_not_loading(store, toy, monkeypatch, tmp_path):
    (tmp_path / "a-file").touch()
    monkeypatch.setenv("COT_CACHE", str(tmp_path / "a-file/cache"))
    store.model(toy)
    assert store.messages == []
    with pytest.raises(InputError, match=r"is not writable.*set COT_CACHE"):
        store.model(toy.with_changes(seed=1))


def test_unavailable_device_is_rejected():
    with pytest.raises(InputError, match="'abacus' is not available"):
        Store(device="abacus")


def test_verification_tolerates_edited_comment_and_other_cpu_kernels(tmp_path, monkeypatch):
    for directory in (PACKAGE, CLAIMS, CHECKPOINTS):
        shutil.copytree(directory, tmp_path / directory.name)
    with (tmp_path / "cot/training/trainer.py").open("a") as file:
        file.write("# a comment\n")
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    monkeypatch.setenv("MKL_CBWR", "COMPATIBLE")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "SSE41")
    script = """if True:
        from cot.places import LECTURE, ROOT
        from cot.training.store import Store
        for recipe in LECTURE.load_recipes().values():
            if recipe.committable:
                Store().verify_checkpoint(recipe, Store().get_committed_path(recipe))
        print(ROOT)
    """
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stdout.strip() == str(tmp_path), process.stderr


def test_committed_checkpoints_match_recipes_and_total_under_15_mb():
    files = [file for file in CHECKPOINTS.iterdir() if file != verification.VERIFIED_KEYS_PATH]
    expected_names = {name for name, recipe in LECTURE.load_recipes().items() if recipe.committable}
    assert {file.stem for file in files} == expected_names
    assert sum(file.stat().st_size for file in files) < 15e6
