import shlex
import time
from collections.abc import Iterable, Sequence
from typing import Annotated

from cyclopts import Parameter

from cot.cli.options import ClaimsDirectory, Device, Precision
from cot.cli.variants import Changes, apply_changes, format_changes
from cot.errors import InputError
from cot.places import INSTALLED, LECTURE, Course, find_course, recipe_named
lazy from cot.cli.live_chart import LiveChart
lazy from cot.training.recipe import Recipe
lazy from cot.training.store import Store


def run_train(
    *recipe_names: str,
    slow: bool = False,
    list_recipes: Annotated[bool, Parameter(name="--list")] = False,
    commit: bool = False,
    changes: Changes = None,
    claims: ClaimsDirectory = None,
    precision: Precision = "auto",
    device: Device = "cpu",
) -> None:
    """Retrain tiny models.

    A recipe is a tiny model's task, size and training settings. A quick recipe trains in under a
    minute. The weights go into the user cache, and the claims keep using the committed ones,
    unless you add --commit. With --set, the command shows the held-out accuracy during training.

    For example:
      cot train --list
      cot train two-hop
      cot train two-hop --set shown=0.1

    Args:
        recipe_names: The recipes to train (default: every quick recipe).
        slow: If no recipe is named, train the slow recipes too.
        list_recipes: List the recipes, and train nothing.
        commit: Replace the weights in checkpoints/, from which the claims' figures come.
        precision: The dtype for training; auto is bfloat16 if the hardware has it.
    """
    course = find_course(claims)
    if changes and (len(recipe_names) != 1 or commit or list_recipes):
        raise InputError("--set takes one RECIPE, and neither --commit nor --list")
    if list_recipes:
        if recipe_names or commit or slow:
            raise InputError("--list trains nothing, so it takes no RECIPE, --commit or --slow")
        return _print_recipes(course.load_recipes().values())

    recipes = [recipe_named(name, course) for name in recipe_names] or [
        recipe
        for recipe in course.load_own_recipes().values()
        if recipe.committable and (slow or not recipe.slow)
    ]
    if not recipes:
        raise InputError(f"{course.claims / 'recipes.py'} has no quick recipe; name one to train")
    store = Store(course, device=device, precision=precision, progress=True)
    if changes:
        course_option = f" --claims {shlex.quote(str(claims))}" if claims else ""
        recipe = apply_changes(recipes[0], changes)
        _train_variant(recipe, store, format_changes(changes) + course_option)
    elif commit:
        _check_committable(course, recipes)
        train_recipes(recipes, store, commit=True)
        print("The claims' figures may have moved. Run them, and if they did, add --accept.")
    else:
        train_recipes(recipes, store, commit=False)
        print("The committed weights are unchanged. --commit replaces them.")


def train_recipes(recipes: Iterable[Recipe], store: Store, commit: bool) -> None:
    for recipe in recipes:
        start_time = time.perf_counter()
        path = store.get_committed_path(recipe) if commit else store.get_cached_path(recipe)
        with store.lock_recipe(recipe):
            store.train(recipe, path)
        print(f"{recipe.name}: trained in {time.perf_counter() - start_time:.1f} s, wrote {path}")


def _train_variant(recipe: Recipe, store: Store, ask_options: str) -> None:
    chart = store.on_step = LiveChart(recipe)
    trained_model = store.retrain_model(recipe)
    for method_name, accuracy in chart.measure_accuracy(trained_model).items():
        print(f"{method_name}, on all unseen questions: {accuracy}")
    question = shlex.quote(chart.questions[0].text) if chart.questions else "QUESTION"
    print("The committed weights are unchanged. To ask this variant a question, run:")
    print(f"cot ask {question} --recipe {recipe.name} {ask_options}")


def _check_committable(course: Course, recipes: Sequence[Recipe]) -> None:
    if course == LECTURE and INSTALLED:
        raise InputError("--commit needs a checkout, or a course of your own from cot init")
    for recipe in recipes:
        if not recipe.committable:
            raise InputError(f"{recipe.name} is too large to commit; leave out --commit")
        if recipe.task.seed != 0:
            raise InputError(f"only seed 0 is committed, and {recipe.name} has {recipe.task.seed}")


def _print_recipes(recipes: Iterable[Recipe]) -> None:
    for recipe in recipes:
        speed = "slow" if recipe.slow else "quick"
        layers = "1 layer" if recipe.config.layers == 1 else f"{recipe.config.layers} layers"
        size = f"{layers} of width {recipe.config.width}, {recipe.steps} steps"
        print(f"{recipe.name:24}{speed if recipe.committable else 'gpu, not run':14}{size}")
