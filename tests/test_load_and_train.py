"""`cot.load` and `cot.train`, as a student in a notebook calls them."""

import subprocess
import sys
from dataclasses import dataclass
from itertools import repeat

import pytest
import torch

import cot
from cot.core import Question
from cot.errors import InputError
from cot.generate import generate
from cot.methods.prompting import direct, scratchpad
from cot.methods.self_consistency import self_consistency
from cot.places import CHECKPOINTS
from cot.storage.files import hash_files
from cot.training.recipe import Recipe
from cot.training.step import Batch


@pytest.fixture(scope="module")
def trained_model():
    return cot.load("two-hop")


def test_train_applies_changes_records_losses_and_keeps_committed_checkpoints(capsys):
    before = hash_files(CHECKPOINTS.iterdir())
    trained_model = cot.train("two-hop", shown=0.1, width=16, steps=30, seed=3)
    assert (len(trained_model.task.unseen()), trained_model.task.seed) == (1440, 3)
    assert trained_model.model.network.lm_head.in_features == 16
    assert len(trained_model.curve) == 30 and trained_model.curve[-1] < trained_model.curve[0]
    assert "30/30" in capsys.readouterr().err
    assert hash_files(CHECKPOINTS.iterdir()) == before


def test_train_always_trains_and_load_uses_cache(toy, capsys):
    first = cot.train(toy)
    capsys.readouterr()
    loaded = cot.load(toy)
    assert "30/30" not in capsys.readouterr().err and loaded.curve == first.curve
    torch.testing.assert_close(loaded.model.network.state_dict(), first.model.network.state_dict())
    cot.train(toy)
    assert "30/30" in capsys.readouterr().err


def test_task_without_source_file_trains():
    script = """if True:
        import cot, dataclasses
        from cot.core import Example
        from cot.training.recipe import Recipe

        @dataclasses.dataclass(frozen=True)
        class Echo:
            seed: int = 0
            def vocabulary(self): return ["a", "b"]
            def examples(self): return [Example("a", "a"), Example("b", "b")]

        assert cot.train(Recipe("echo", Echo(), steps=40, batch_tokens=8)).curve[-1] < 0.1
    """
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_task_that_reads_variable_trains_on_its_new_value():
    answer = "a"

    @dataclass(frozen=True)
    class ClosureTask:
        seed: int = 0

        def vocabulary(self):
            return ["a", "b"]

        def examples(self):
            yield ("a", answer)

    for entry_point, answer in [(cot.train, "a"), (cot.train, "b"), (cot.load, "a")]:
        model = entry_point(Recipe("closure", ClosureTask(), steps=40, batch_tokens=8)).model
        assert generate(model.network, model.tokenizer, "a") == answer


def test_recipe_can_supply_plain_batches_and_tensor_metrics(toy):
    class PlainBatchRecipe(Recipe):
        def iterate_batches(self, model, first_step=0):
            return repeat(Batch(torch.tensor([[1, 2]]), torch.tensor([[2, 0]])))

        def evaluate_held_out(self, model):
            return {"ones": torch.ones(2, dtype=torch.int64)}

    trained_model = cot.train(PlainBatchRecipe("plain", toy.task, toy.config, steps=10))
    assert trained_model.evaluations[10] == {"ones": [1, 1]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shwon": 0.1}, "nearest known: shown"),
        ({"lr": 0.1}, "muon_lr"),
        ({"steps": "100"}, "steps must be an integer"),
        ({"steps": 0}, "at least 1"),
        ({"shown": 40}, "from 0 to 1"),
        ({"width": 50}, "multiple of 4"),
        ({"positions": "absolute"}, "learned, rotary, recency or nearby"),
        ({"window": 4}, "window is 4"),
        ({"precision": "half"}, "auto, float32 or bfloat16"),
        ({"seed": -1}, "seed"),
        ({"adamw_lr": 1e30, "steps": 9}, "lower muon_lr or adamw_lr"),
    ],
)
def test_invalid_change_raises_input_error(changes, message):
    with pytest.raises(InputError, match=message):
        cot.train("two-hop", **changes)


def test_methods_accept_questions_and_texts(trained_model):
    questions = trained_model.task.unseen()[:5]
    texts = [question.text for question in questions]
    expected = trained_model.ask(scratchpad, questions)
    assert trained_model.ask(scratchpad, texts) == expected
    assert scratchpad(trained_model.model, questions, trained_model.task.form) == expected
    assert scratchpad(trained_model, iter(texts), trained_model.task.form) == expected
    assert (
        trained_model.right(scratchpad, texts)
        == trained_model.right(scratchpad, questions)
        == [True] * 5
    )
    assert (
        trained_model.right(scratchpad, texts[0])
        == trained_model.right(scratchpad, questions[0])
        == [True]
    )
    assert trained_model.right(self_consistency, questions, n=5) == [True] * 5
    assert trained_model.right(direct, Question("Ada home", "nowhere")) == [False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda trained: trained.right(scratchpad, trained.task.unseen),
            r"call it, as in unseen\(\)",
        ),
        (
            lambda trained: trained.right(trained.task.unseen(), scratchpad),
            "first argument is a method",
        ),
        (lambda trained: trained.ask("scratchpad", ["Ada home"]), "first argument is a method"),
        (lambda trained: trained.ask(direct, trained.task.examples()), "a text or a Question"),
        (lambda trained: trained.model.generate(["Ada home ="]), "list of prompts"),
        (lambda trained: trained.ask(direct, "Ada home ="), "question alone"),
        (lambda trained: trained.ask(scratchpad, ""), "question alone"),
        (
            lambda trained: generate(trained.model.network, trained.model.tokenizer, "Ada " * 16),
            "1 to 15",
        ),
        (lambda _: cot.load("cups-chain").task.test(0), "1 to 10 moves"),
        (lambda _: cot.load("prices").right(scratchpad, "fig oat"), "three of these"),
        (lambda _: cot.load("twohop"), "nearest known: two-hop"),
        (lambda trained: cot.train(trained.task), "or a Recipe"),
    ],
)
def test_invalid_argument_raises_input_error(trained_model, call, message):
    with pytest.raises(InputError, match=message):
        call(trained_model)
