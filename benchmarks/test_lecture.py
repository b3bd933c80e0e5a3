"""The run time of each chapter's claims, and the training time of each recipe."""

from dataclasses import replace
from itertools import islice

import pytest
from clock import format_seconds, time_best_round

from cot.models.hardware import resolve_dtype
from cot.places import CLAIMS, LECTURE
from cot.training.store import Store
from cot.training.trainer import Trainer

RECIPES = LECTURE.load_recipes()
QUICK_RECIPES = [recipe for recipe in RECIPES.values() if not recipe.slow]
SLOW_RECIPES = [recipe for recipe in RECIPES.values() if recipe.slow and recipe.committable]
# A chapter whose source contains one of these runs more with `--evidence all` than by default.
FULL_EVIDENCE_MARKERS = ("long=True", "sample=", '"pretrained"')


def format_measurement(measurement):
    return f"{format_seconds(measurement.seconds)}, {measurement.megabytes:,.0f} MB"


@pytest.mark.parametrize("chapter", sorted(CLAIMS.glob("test_*.py")), ids=lambda path: path.stem)
def test_chapter_runs_within_budget(benchmark, add_row, measure_command, chapter):
    default_run = benchmark.pedantic(measure_command, ("pytest", chapter))
    if any(marker in chapter.read_text() for marker in FULL_EVIDENCE_MARKERS):
        full_run = measure_command("pytest", chapter, "--evidence=all")
        full_cell = format_measurement(full_run)
    else:
        full_run = default_run
        full_cell = "the same"
    add_row("chapters", f"`{chapter.name}`", format_measurement(default_run), full_cell)
    assert default_run.seconds < 10 and full_run.megabytes < 4000


@pytest.mark.parametrize("recipe", QUICK_RECIPES, ids=lambda recipe: recipe.name)
def test_quick_recipe_trains_in_under_one_minute(benchmark, add_row, tmp_path, recipe):
    benchmark.pedantic(Store(LECTURE).train, (recipe, tmp_path / "weights"))
    seconds = benchmark.stats["min"]
    add_row("recipes", recipe.name, f"{recipe.steps:,}", format_seconds(seconds))
    assert seconds < 60


def test_training_time_scales_linearly_with_steps(benchmark, add_row, tmp_path):
    recipe = RECIPES["two-hop"]
    long_recipe = replace(recipe, steps=10 * recipe.steps)
    baseline_seconds, _ = time_best_round(Store(LECTURE).train, recipe, tmp_path / "weights")
    benchmark.pedantic(Store(LECTURE).train, (long_recipe, tmp_path / "weights"))
    seconds = benchmark.stats["min"]
    add_row(
        "recipes", "two-hop, ten times as long", f"{long_recipe.steps:,}", format_seconds(seconds)
    )
    assert seconds < 12 * baseline_seconds


@pytest.mark.parametrize("recipe", SLOW_RECIPES, ids=lambda recipe: recipe.name)
def test_slow_recipe_extrapolates_to_under_30_minutes(benchmark, add_row, recipe):
    steps = Trainer(recipe, dtype=resolve_dtype("auto", "cpu")).run(recipe.steps // 2)
    next(steps)  # warm-up
    benchmark.pedantic(list, (islice(steps, 80),))
    minutes = benchmark.stats["min"] / 80 * recipe.steps / 60
    add_row("recipes", recipe.name, f"{recipe.steps:,}", f"about {minutes:.1f} min")
    assert minutes < 30
