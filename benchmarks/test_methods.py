"""Each method on each backend, called from Python, on a few questions and on ten times as many."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import pytest
from clock import format_seconds, time_best_round
from llama import SMOLLM, serve_model

import cot
from cot.evaluation.datasets import load_dataset
from cot.methods.base import Context, Settings
from cot.methods.registry import METHOD_REGISTRY, get_methods
from cot.models import huggingface
from cot.models.recorded import TraceCache
from cot.models.server import ServerModel

SETTINGS = Settings(samples=4, shots=4, pool=8, prefill="now")
BACKENDS = ("trained", "replay", "hf", "server")  # in the order of the table's columns
RECIPE_NAMES = {"arithmetic": "worksheets", "game-of-24": "game-of-24", "sorting": "sorting"}
SEARCH_TASKS = {"tree-search": "game-of-24", "tree-voting": "game-of-24", "graph-search": "sorting"}
CASES = [(SEARCH_TASKS.get(item.requires, "arithmetic"), item.name) for item in METHOD_REGISTRY]


@pytest.fixture(scope="module")
def pretrained_models(tmp_path_factory):
    """SmolLM2 in this process, and on a llama.cpp server."""
    directory = tmp_path_factory.mktemp("llama")
    with serve_model(directory, "--parallel", "8", "--ctx-size", "16384") as url:
        yield huggingface.load(SMOLLM), ServerModel("smol", url)


def time_method(model, method_name, dataset, question_count, directory):
    """Time `question_count` questions and ten times as many, each including example selection."""
    (method,) = get_methods([method_name], dataset)

    def solve_questions(questions):
        output_directory = Path(mkdtemp(dir=directory))  # or active-prompt would reuse its file
        solve = method.create_solver(Context(model, dataset, SETTINGS, output_directory))
        return solve([question.text for question in questions])

    solve_questions(dataset.test[-1:])  # warm-up, which triggers the method's lazy imports
    small_seconds, _ = time_best_round(solve_questions, dataset.test[:question_count])
    large_seconds, _ = time_best_round(solve_questions, dataset.test[: 10 * question_count])
    return small_seconds, large_seconds


@pytest.mark.parametrize(("task", "method"), CASES)
def test_method_scales_linearly(benchmark, add_row, pretrained_models, tmp_path, task, method):
    durations = {}
    if method != "tree-voting":  # no recipe trains a model for it
        dataset = load_dataset(task, RECIPE_NAMES[task])
        model = cot.load(RECIPE_NAMES[task]).model
        durations["trained"] = time_method(model, method, dataset, 10, tmp_path)
        with closing(TraceCache(lambda: model, tmp_path / "traces")) as cached_model:
            time_method(cached_model, method, dataset, 10, tmp_path)  # fills the cache
            durations["replay"] = time_method(cached_model, method, dataset, 10, tmp_path)

    english_dataset = load_dataset(task)
    english_dataset = replace(english_dataset, form=replace(english_dataset.form, max_tokens=24))
    local_model, server_model = pretrained_models
    arguments = (method, english_dataset, 1, tmp_path)
    durations["hf"] = benchmark.pedantic(time_method, (local_model, *arguments))
    durations["server"] = time_method(server_model, *arguments)

    cells = [format_seconds(*durations[name]) if name in durations else "" for name in BACKENDS]
    add_row("methods", f"`{method}` on {task}", *cells)
    # The factor is 20 and not 10, because a single question may be faster than the average.
    assert all(large < 20 * small + 0.1 for small, large in durations.values())
