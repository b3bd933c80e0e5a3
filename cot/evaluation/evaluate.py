"""Compare methods on one model and one dataset."""

import json
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import batched, count
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cot.core import Question, Result
from cot.documents import plots
from cot.errors import InputError
from cot.evaluation.datasets import load_dataset
from cot.evaluation.experiment import describe_experiment, start_experiment
from cot.evaluation.model_spec import ModelSpec
from cot.evaluation.scores import Score, write_page
from cot.methods.base import Context, Method, Settings
from cot.methods.registry import get_methods, list_unused_settings
from cot.models.recorded import TraceCache
from cot.places import Course, find_course
from cot.stats import rate
from cot.storage.migrations import FORMAT_VERSION
from cot.storage.resumable import ResumableDirectory
from cot.tasks.dataset import Dataset

_BATCH_SIZE = 64  # questions whose traces are in memory at once
_PLOT_STEM = "accuracy"


def evaluate_model(
    model: str | ModelSpec,
    data: str | Path | Dataset,
    methods: Sequence[str],
    output_directory: str | Path,
    *,
    settings: Settings | None = None,
    limit: int | None = None,
    max_tokens: int | None = None,
    course: Course | None = None,
) -> dict[str, Score]:
    """Return each method's score, and write the replies. A repeated call resumes.

    The arguments are those of `cot eval`. `load_dataset` has the options for reading `data`.
    """
    course = course or find_course()
    settings = settings or Settings()
    spec = ModelSpec(model) if isinstance(model, str) else model
    if not isinstance(spec, ModelSpec):
        raise InputError(f"model must be a name or a ModelSpec, not a {type(model).__name__}")
    if isinstance(methods, str):
        raise InputError(f"methods must be a list of names, not the string {methods!r}")
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    if not isinstance(data, Dataset):
        data = load_dataset(str(data), spec.get_recipe_name(course), course=course)
    selected = get_methods(methods, data)
    unused = list_unused_settings(selected, settings)
    if unused:  # this is no error, since a directory's later runs must repeat its settings
        print(f"None of these methods uses {', '.join(unused)}", file=sys.stderr)
    for method in selected:  # before any method has made a paid call
        if method.requires == "few-shot":
            replace(data, test=data.test[:limit]).get_shots(1, method.needs_chains)

    directory = ResumableDirectory(Path(output_directory))
    directory.check_conflicts(["summary.json", "replies.html", *plots.list_plot_files(_PLOT_STEM)])
    directory.check_conflicts(f"{name}.jsonl" for name in methods)
    load_once = cache(lambda: spec.load_model(selected, settings, course))
    bar = tqdm(total=len(selected) * len(data.test[:limit]), unit="question", miniters=0)
    trace_counter = count(1)

    def count_trace() -> None:
        bar.set_postfix_str(f"{next(trace_counter)} new traces", refresh=False)
        bar.update(0)  # redraws at the bar's own rate limit

    with bar, directory.lock_directory():
        traces_path = directory.path / "traces.sqlite"
        with closing(TraceCache(lambda: load_once().model, traces_path, count_trace)) as traces:
            configuration = describe_experiment(spec, data, settings)
            cached_model, dataset = start_experiment(
                directory, configuration, data, traces, load_once, max_tokens
            )
            dataset = replace(dataset, test=dataset.test[:limit])
            context = Context(cached_model, dataset, settings, directory.path)
            scores = {
                method.name: _score_method(method, context, spec.model, directory, bar)
                for method in selected
            }
        _write_summary(directory, f"{spec.model} on {data.name}", dataset, scores)
    return scores


def _score_method(
    method: Method, context: Context, model_name: str, directory: ResumableDirectory, bar: tqdm[Any]
) -> Score:
    bar.set_description(method.name)
    solve = method.create_solver(context)
    score = Score()
    with directory.open_file(f"{method.name}.jsonl") as file:
        for questions in batched(context.dataset.test, _BATCH_SIZE, strict=False):
            results = solve([question.text for question in questions])
            for question, result in zip(questions, results, strict=True):
                score.add_result(question, result, not method.is_truncation_expected)
                row = _make_row(question, result, method, context.dataset.kind, model_name)
                file.write(f"{json.dumps(row, default=str)}\n".encode())  # str for a Fraction
            bar.update(len(questions))
    return score


def _make_row(
    question: Question, result: Result, method: Method, kind: str, model_name: str
) -> dict[str, Any]:
    replies = []
    for trace in result.traces:
        reply: dict[str, object] = {"text": trace.reply, "stop": trace.stop}
        if method.needs_branching:  # its answer depends on these
            reply |= {"tokens": trace.tokens, "logprobs": trace.logprobs, "margins": trace.margins}
        replies.append(reply)
    return {
        "question": question.text,
        "truth": question.answer,
        "answer": result.answer,
        "right": result.answer == question.answer,
        "method": method.name,
        "kind": kind,
        "replies": replies,
        "model": model_name,
    }


def _write_summary(
    directory: ResumableDirectory, title: str, dataset: Dataset, scores: dict[str, Score]
) -> None:
    methods = {name: score.to_json() for name, score in scores.items()}
    summary = {"format": FORMAT_VERSION, "rule": dataset.rule, "methods": methods}
    directory.write_file("summary.json", json.dumps(summary, indent=1))
    bars = [
        (f"{name}\n{score.token_count:,} tokens", rate(score.outcomes))
        for name, score in scores.items()
    ]
    plots.save_plot(
        plots.draw_bar_chart(bars, "right (%), with 95% interval"), directory, _PLOT_STEM
    )
    write_page(directory, "replies.html", title, dataset, scores)
