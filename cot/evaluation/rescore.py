"""Score saved replies, from `cot eval` or from elsewhere. This loads no model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cot.core import Question, Result, Task
from cot.errors import InputError
from cot.evaluation.datasets import load_dataset, load_file_dataset
from cot.evaluation.files import DEFAULT_OPTIONS, DataOptions
from cot.evaluation.model_spec import is_recipe_name
from cot.evaluation.predictions import match_question_indices, read_predictions
from cot.evaluation.rows import Row
from cot.evaluation.scores import Score, write_page
from cot.methods.registry import METHOD_REGISTRY, SELF_CONSISTENCY
from cot.places import Course, recipe_named
from cot.storage.migrations import migrate_eval_row
from cot.storage.outputs import OutputDirectory
from cot.tasks.dataset import Dataset
lazy from cot.evaluation.experiment import CONFIGURATION_FILE
lazy from cot.storage.resumable import ResumableDirectory
lazy from cot.tasks.adapter import adapt_task

_SEARCH_MESSAGE = "a search is scored by its checker as it runs; use cot eval"


def score_predictions(
    path: str | Path,
    data: str | None = None,
    options: DataOptions = DEFAULT_OPTIONS,
    completion_field: str | None = None,
    page: Path | None = None,
    course: Course | None = None,
) -> tuple[Dataset, Score]:
    """Score the replies in `path` against `data`, and write them to the HTML file `page`."""
    path = Path(path)
    if path.is_dir():
        names = ", ".join(sorted(file.name for file in path.glob("*.jsonl")))
        raise InputError(f"{path} is a directory; name a file of replies in it: {names}")
    predictions = read_predictions(path, completion_field)
    if not predictions:
        raise InputError(f"{path} has no completions")
    rows = [row for row, _ in predictions]
    is_eval_output = {"truth", "replies"} <= rows[0].cells.keys()
    metadata = migrate_eval_row(rows[0].cells if is_eval_output else {}, path)

    # The replies of an unknown method are aggregated by a vote.
    method_name = str(metadata["method"])
    known = [method for method in METHOD_REGISTRY if is_eval_output and method.name == method_name]
    method = known[0] if known else SELF_CONSISTENCY
    if method.render_search:
        raise InputError(_SEARCH_MESSAGE)
    recipe_name = None
    if is_eval_output:  # in format 1, only the directory's configuration names the model
        directory = ResumableDirectory(path.parent)
        model = metadata.get("model") or directory.read_settings(CONFIGURATION_FILE).get("model")
        recipe_name = model if model and is_recipe_name(model) else None
    if data:
        dataset = load_dataset(data, recipe_name, options, course=course)
    elif not is_eval_output or options.has_field_names:
        raise InputError("give --data, with the questions and their right answers")
    elif recipe_name:
        dataset = _restore_task_dataset(rows, recipe_named(recipe_name, course).task)
    else:
        options = replace(options, answer_field="truth", kind=options.kind or metadata["kind"])
        dataset = replace(load_file_dataset(path, options), name="its questions", entries=())
    if dataset.is_search:
        raise InputError(_SEARCH_MESSAGE)

    indices = match_question_indices(rows, dataset)
    if len(indices) != len(dataset.test) and not is_eval_output:  # cot eval has --limit
        raise InputError(f"{path} has {len(indices)} completions for {len(dataset.test)} questions")
    score = Score(is_voted=not known and any(len(traces) > 1 for _, traces in predictions))
    for index, (_, traces) in sorted(zip(indices, predictions, strict=True)):
        if method.needs_branching and any(trace.text and not trace.margins for trace in traces):
            raise InputError("these replies lack their confidence; run their cot eval once more")
        answer = method.select_answer(traces, dataset.form)
        score.add_result(dataset.test[index], Result(answer, traces))
    if page:
        title = f"{path.name} on {dataset.name}"
        write_page(OutputDirectory(page.parent), page.name, title, dataset, {method_name: score})
    return dataset, score


def _restore_task_dataset(rows: Sequence[Row], recipe_task: Task) -> Dataset:
    """JSON cannot store every type of answer, so prefer the task's own to the saved one."""
    task = adapt_task(recipe_task)
    answers = {question.text: question.answer for question in task.get_test_questions()}
    saved = [(row.cells["question"], row.cells["truth"]) for row in rows]
    return task.to_dataset([Question(text, answers.get(text, truth)) for text, truth in saved])
