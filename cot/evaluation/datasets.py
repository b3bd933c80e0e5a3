"""Load a dataset from a task, from GSM8K, or from the user's file.

A tiny model gets its task in the task's vocabulary. Any other model gets it in English.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cot.core import Example
from cot.errors import InputError
from cot.evaluation import published
from cot.evaluation.files import DEFAULT_OPTIONS, DataOptions, format_answer, read_questions
from cot.places import Course, find_course, recipe_named
from cot.storage.files import hash_files
from cot.storage.tables import escape_control_characters
from cot.tasks.dataset import Dataset
lazy from cot.tasks.adapter import adapt_task
lazy from cot.tasks.registry import TASK_REGISTRY


def load_dataset(
    name: str,
    recipe_name: str | None = None,
    options: DataOptions = DEFAULT_OPTIONS,
    train: Path | None = None,
    course: Course | None = None,
) -> Dataset:
    """Return the dataset with this name or path, for the tiny model `recipe_name` if there is one.

    `train` is a file of questions for few-shot examples, which replaces the dataset's own.
    """
    course = course or find_course()
    strict = options.rule == "strict"
    if recipe_name and train:
        raise InputError("a tiny model takes its examples from its own task; leave out --train")
    if recipe_name:
        dataset = _load_recipe_dataset(name, recipe_named(recipe_name, course))
    elif name.lower() == "gsm8k":
        dataset = _load_gsm8k(strict)
    elif name in TASK_REGISTRY:
        recipe = course.find_default_recipe(type(TASK_REGISTRY[name]))
        dataset = recipe.task.to_english_dataset(strict)
    elif Path(name).is_file():
        dataset = load_file_dataset(Path(name), options)
    else:
        raise InputError(f"{name!r} is not a file, or one of: gsm8k, {', '.join(TASK_REGISTRY)}")

    has_field_names = options.has_field_names and not train
    if not dataset.entries and (options.kind not in (None, dataset.kind) or has_field_names):
        raise InputError(f"--kind and the fields' names are for a file of questions, not {name}")
    if train:
        pool, _, _ = read_questions(train, replace(options, kind=dataset.kind))
        digest = hash_files([train])
        return replace(dataset, load_train=lambda: pool, load_shots=None, train_digest=digest)
    return dataset


def _load_recipe_dataset(name: str, recipe: Any) -> Dataset:
    """Use the recipe's own task, since the facts and the held-out questions depend on its seed."""
    task = adapt_task(recipe.task)
    if name not in (task.name, recipe.name):
        raise InputError(
            f"the tiny model {recipe.name} was not trained on {name}; "
            f"use --data {task.name}, or a model hf:NAME"
        )
    questions = task.get_test_questions()
    if not questions:
        raise InputError(f"{task.name} has no held-out questions; return some from its unseen()")
    return task.to_dataset(questions)


def load_file_dataset(path: Path, options: DataOptions) -> Dataset:
    questions, kind, entries = read_questions(path, options)
    dataset = Dataset.from_english(path.name, questions, kind, options.rule == "strict")
    return replace(dataset, entries=entries, format_answer=format_answer)


def _load_gsm8k(strict: bool) -> Dataset:
    def load_shots(with_chains: bool) -> Sequence[Example]:
        return published.load_gsm8k_examples("COT" if with_chains else "standard")

    dataset = Dataset.from_english("gsm8k", published.load_gsm8k(), "number", strict)
    load_train = partial(published.load_gsm8k, "train")
    return replace(dataset, load_train=load_train, load_shots=load_shots)


def format_first_question(dataset: Dataset) -> str:
    """Describe the first question, so that the user sees at once if the file was misread."""
    question = dataset.test[0]
    if dataset.is_search:
        return f"The first of {len(dataset.test):,} problems: {question.text}"
    lines = [f"The first of {len(dataset.test):,} questions, as a model sees it:"]
    lines += [f"    {line}" for line in dataset.form.question.format(question.text).split("\n")]
    kind = f" Answers are read as: {dataset.kind}." if dataset.is_english else ""
    lines.append(f"Its right answer is {question.answer}.{kind}")
    if dataset.entries and dataset.entries[0].unused_fields:
        lines.append(f"Fields that are not used: {', '.join(dataset.entries[0].unused_fields)}.")
    return "\n".join(map(escape_control_characters, lines)) + "\n"
