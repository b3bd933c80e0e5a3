from collections.abc import Sequence
from dataclasses import replace
from textwrap import fill
from typing import Annotated, Any

from cyclopts import Parameter

import cot
from cot.cli.options import ClaimsDirectory, Device, NonNegative, Positive, SampleCount
from cot.cli.variants import Changes, apply_changes, format_changes
from cot.core import Question
from cot.errors import InputError, SlowRecipeError, StaleCheckpointError
from cot.methods.base import Context, Method, Settings
from cot.methods.comparison import compare_methods
from cot.methods.registry import (
    PREFILL,
    SELF_CONSISTENCY,
    get_methods,
    list_unused_settings,
)
from cot.places import LECTURE, Course, find_course, recipe_named
from cot.tasks.adapter import adapt_task
from cot.tasks.registry import TASK_REGISTRY, find_task


def run_ask(
    *words: Annotated[str, Parameter(show=False)],
    list_words: Annotated[bool, Parameter(name="--list")] = False,
    method: list[str] | None = None,
    prefill: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    vote: SampleCount | None = None,
    temperature: float | None = None,
    seed: NonNegative | None = None,
    budget: Positive | None = None,
    recipe_name: Annotated[str | None, Parameter(name="--recipe")] = None,
    changes: Changes = None,
    claims: ClaimsDirectory = None,
    device: Device = "cpu",
) -> None:
    """Ask a tiny model one question, and show its answers beside the truth.

    The question's words select the task and the model. `cot ask --list` shows each task's syntax.

    For example:
      cot ask Ada birthplace mascot --prefill Oslo --vote 25
      cot ask cups 3 1-3 2-5 1-4 --recipe cups-skipping --method budget-forcing
      cot ask 4 9 10 13

    Args:
        list_words: List the tasks, each with an example and its vocabulary.
        method: A method from `cot eval --help`; repeat the option to compare several
            (default: those that the model was trained for).
        prefill: Also ask with this text at the start of the scratchpad; repeatable.
        vote: For each single-call method, also take the most frequent answer of N samples.
        temperature: The temperature of a vote's samples (default: 1).
        seed: The random seed for sampling (default: 0).
        budget: The maximum number of thought tokens in budget-forcing.
        recipe_name: Ask this model from `cot train --list`, and not the task's default.
    """
    course = find_course(claims)
    if list_words:
        if words or {vote, temperature, seed, budget} != {None} or method or prefill or changes:
            raise InputError("--list takes no question, and no option but --recipe")
        return _print_vocabularies(recipe_name, course)
    if not words:
        raise InputError("give a question, such as: Ada birthplace mascot; --list shows the words")

    text = " ".join(words)
    recipe = apply_changes(_find_recipe(text, recipe_name, course), changes)
    task = adapt_task(recipe.task)
    try:
        question = task.parse_question(task.split_question(text))
    except InputError as error:
        if recipe_name or course == LECTURE:
            raise
        raise InputError(f"{error}. For a model of your own course, add --recipe NAME") from None
    dataset = task.to_dataset([Question(question.text, question.answer)])
    thoughts = [task.match_vocabulary(thought.split()) for thought in prefill or []]

    names = method or question.methods or task.default_methods
    methods = get_methods([*names, PREFILL.name] if thoughts else names, dataset)
    if vote and not any(method.is_single_call for method in methods):
        methods = get_methods([*names, SELF_CONSISTENCY.name], dataset)
    if not vote:
        _check_sampling_options(methods, temperature=temperature, seed=seed)
    settings = Settings(
        samples=vote or Settings.samples,
        temperature=1.0 if temperature is None else temperature,
        seed=seed or 0,
        budget=budget,
    )
    first_thought = min(thoughts, default=None)  # an empty one sorts first, and is rejected
    if "--budget" in list_unused_settings(methods, replace(settings, prefill=first_thought)):
        raise InputError("--budget is only for --method budget-forcing")

    try:
        model = cot.load(recipe, device=device, course=course).model
    except StaleCheckpointError, SlowRecipeError:
        if not changes:
            raise
        command = f"cot train {recipe.name} {format_changes(changes)}"
        raise InputError(f"this variant trains for over a minute; first run: {command}") from None
    context = Context(model, dataset, settings)
    print(*compare_methods(context, question, methods, thoughts, bool(vote)), sep="\n")


def _find_recipe(text: str, recipe_name: str | None, course: Course) -> Any:
    matched = find_task(text)
    if not recipe_name:
        return course.find_default_recipe(type(matched))
    recipe = recipe_named(recipe_name, course)
    task = adapt_task(recipe.task)
    if task.name != matched.name and not task.matches_question(task.split_question(text)):
        default = course.find_default_recipe(type(matched)).name
        raise InputError(f"{recipe.name} was not trained on {matched.name}; {default} was")
    return recipe


def _check_sampling_options(methods: Sequence[Method], **options: float | None) -> None:
    for name, value in options.items():
        # A tiny model's tree search is greedy, so it ignores the seed.
        readers = [
            item for item in methods if name in item.settings and item.requires != "tree-search"
        ]
        if value is not None and not readers:
            if methods[0].render_search:
                raise InputError(f"this search takes no --{name}")
            raise InputError(f"--{name} is for a vote's samples; add --vote N, or --vote 1 for one")


def _print_vocabularies(recipe_name: str | None, course: Course) -> None:
    if recipe_name:
        vocabulary = recipe_named(recipe_name, course).task.vocabulary()
        return _print_words(f"{recipe_name} knows", vocabulary)
    for name, task in TASK_REGISTRY.items():
        print(f"{name}, as in: cot ask {task.example_question}")
        for label, words in task.word_groups:
            _print_words(label, words)
    if course != LECTURE:
        print("For a model of your own course, add --recipe NAME.")


def _print_words(label: str, words: Sequence[str]) -> None:
    text = f"{label}: {' '.join(words)}"
    print(fill(text, 100, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False))
