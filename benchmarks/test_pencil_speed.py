"""PENCIL's layout and cached generation, against naive baselines and release 0.1.0."""

import subprocess
import sys
from itertools import islice

import pytest
import torch
from clock import time_best_round
from test_engine import compute_next_logits

import cot
from cot.core import Decoding, Prompt
from cot.models.hardware import resolve_dtype, use_threads
from cot.pencil.layout import SparseBatch, encode_run
from cot.pencil.rule import RETURN, Context, find_pencil_erasure
from cot.pencil.task import make_example
from cot.places import ROOT, recipe_named
from cot.training.step import NO_LOSS, Batch
from cot.training.trainer import Trainer

pytestmark = pytest.mark.peer
RECIPE = recipe_named("qbf")


def build_segment_batch(example, ids):
    """Return a batch with one row per segment between erasures, including its whole context."""
    context = Context(example.prompt.split(), find_pencil_erasure)
    rows = []
    targets = []
    for token in [*example.completion.split(), "<end>"]:
        targets.append(ids[token])
        if token in (RETURN, "<end>"):
            inputs = [ids[t] for t in context.tokens]
            rows.append((inputs, [NO_LOSS] * (len(inputs) - len(targets)) + targets))
            targets = []
        context.append(token)
    width = max(len(tokens) for tokens, _ in rows)
    tokens = torch.tensor([row + [0] * (width - len(row)) for row, _ in rows])
    targets = torch.tensor([row + [NO_LOSS] * (width - len(row)) for _, row in rows])
    return Batch(tokens, targets)


def test_layout_speeds_up_training(benchmark, add_row):
    trainer = Trainer(RECIPE, resolve_dtype("auto", "cpu"))
    examples = [make_example(formula) for formula in RECIPE.task.sample(8, 60, "train")]

    def train_with_layout():
        for example in examples:
            trainer.step(SparseBatch.from_run(encode_run(example, trainer.model)), 0.1)

    def train_with_segments():
        for example in examples:
            trainer.step(build_segment_batch(example, trainer.model.tokenizer.ids), 0.1)

    benchmark.pedantic(train_with_layout, rounds=2)
    throughput = 60 / benchmark.stats["min"]
    baseline_throughput = 60 / time_best_round(train_with_segments, rounds=2)[0]
    title = "PENCIL, training on QBF with n = 8"
    peer = f"each context apart: {baseline_throughput:.1f} runs/s"
    add_row(
        "peers", title, f"{throughput:.0f} runs/s", peer, f"{throughput / baseline_throughput:.1f}"
    )
    assert throughput / baseline_throughput >= 4


# Each version builds its own batches. Throughput counts the tokens that have a target.
RELEASE_SETUP = """
from cot.models.size import Size
from cot.tasks.logic import {task}
from cot.training.recipe import LongThoughts
from cot.training.long_thoughts import RunTrainer
size = Size(3, 64, 2, {window}, "rotary")
trainer = RunTrainer(LongThoughts("", {task}(sizes=(10,)), size, 99, 3072))
batches = trainer.batches()
"""
CURRENT_SETUP = """
from cot.places import recipe_named
from cot.training.trainer import Trainer
trainer = Trainer(recipe_named("{name}").with_changes(sizes=(10,), window={window}))
batches = trainer.recipe.iterate_batches(trainer.model)
"""
THROUGHPUT_SCRIPT = """
import time
trainer.step(next(batches), 0.1)
tokens = 0
started = time.perf_counter()
while tokens < 60_000:
    batch = next(batches)
    trainer.step(batch, 0.1)
    tokens += int((batch.targets >= 0).sum())
print(tokens / (time.perf_counter() - started))
"""


@pytest.mark.parametrize(
    ("name", "window", "min_ratio"),
    # The release's cost grows with the window, so test the recipe's and the smallest feasible one.
    [("qbf", 512, 2), ("sat", 1024, 2), ("qbf", 256, 1), ("sat", 512, 1)],
)
def test_training_is_faster_than_first_release(
    benchmark, add_row, release_directory, name, window, min_ratio
):
    def measure_throughput(setup, directory):
        code = setup + THROUGHPUT_SCRIPT
        code = code.format(name=name, task=f"{name.title()}Task", window=window)
        return float(subprocess.check_output([sys.executable, "-c", code], cwd=directory))

    def measure_both_versions():
        rounds = [
            (
                measure_throughput(CURRENT_SETUP, ROOT),
                measure_throughput(RELEASE_SETUP, release_directory),
            )
            for _ in range(2)
        ]
        return map(max, zip(*rounds, strict=True))

    throughput, baseline_throughput = benchmark.pedantic(measure_both_versions)
    title = f"PENCIL, training on {name.upper()} with n = 10, window {window:,}"
    peer = f"release 0.1.0: {baseline_throughput:,.0f} tokens/s"
    add_row(
        "peers",
        title,
        f"{throughput:,.0f} tokens/s",
        peer,
        f"{throughput / baseline_throughput:.1f}",
    )
    assert throughput / baseline_throughput >= min_ratio


def test_cached_generation_speeds_up_solving(benchmark, add_row):
    model = cot.load(RECIPE).model
    formulas = RECIPE.task.sample(8, 200, "train")
    prompts = [Prompt(" ".join(formula.prompt())) for formula in formulas]

    def generate_without_cache(count):
        for formula in islice(formulas, count):
            context = Context(formula.prompt(), find_pencil_erasure)
            while True:
                ids = [model.tokenizer.ids[token] for token in context.tokens]
                logits = compute_next_logits(model, ids)
                token = model.tokenizer.words[int(logits.argmax())]
                if token == "<end>":
                    break
                context.append(token)

    benchmark.pedantic(model.generate, (prompts, Decoding(max_tokens=20_000)))
    with use_threads(1):
        baseline_throughput = 10 / time_best_round(generate_without_cache, 10)[0]
    throughput = 200 / benchmark.stats["min"]
    peer = f"one at a time, with no cache: {baseline_throughput:.1f} runs/s"
    add_row(
        "peers",
        "PENCIL, solving those",
        f"{throughput:.0f} runs/s",
        peer,
        f"{throughput / baseline_throughput:.1f}",
    )
    assert throughput / baseline_throughput >= 20
