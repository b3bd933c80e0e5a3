"""Paths: the built-in lecture, a user's course, and the user cache.

A course is a directory of claims, with its own recipes, checkpoints and ledger:

    claims/test_*.py     the claims
    claims/recipes.py    RECIPES, the list of models that they load by name
    claims/ledger.json   the figures as they are quoted
    claims/lecture/      the text of the slides, and the labels of the figures and plots
    checkpoints/         the committed weights

The lecture is one course. Any other inherits the lecture's recipes, and can override them by name.
"""

import os
import runpy
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from cot.errors import InputError, make_unknown_name_error

PACKAGE = Path(__file__).resolve().parent
INSTALLED = (PACKAGE / "claims").is_dir()  # the wheel has the lecture inside the package
ROOT = PACKAGE if INSTALLED else PACKAGE.parent
CLAIMS = ROOT / "claims"
CHECKPOINTS = ROOT / "checkpoints"
NOTEBOOKS = ROOT / "notebooks"

_RECIPE_CACHE: dict[Path, dict[str, Any]] = {}  # like sys.modules, for each recipes.py


class Course(NamedTuple):
    claims: Path

    @property
    def checkpoints(self) -> Path:
        # Only a directory named `claims` is known to be inside the course's root directory.
        root = self.claims.parent if self.claims.name == "claims" else self.claims
        return root / "checkpoints"

    @property
    def lecture(self) -> Path:
        return self.claims / "lecture"

    def load_own_recipes(self) -> dict[str, Any]:
        """Return the recipes of this course's recipes.py by name. This imports torch."""
        path = self.claims / "recipes.py"
        if path not in _RECIPE_CACHE:
            _RECIPE_CACHE[path] = {}  # stops the recursion if the file calls `recipe_named`
            try:
                _RECIPE_CACHE[path] = _read_recipes(path)
            except BaseException:
                del _RECIPE_CACHE[path]
                raise
        return _RECIPE_CACHE[path]

    def load_recipes(self) -> dict[str, Any]:
        return LECTURE.load_own_recipes() | self.load_own_recipes()

    def find_default_recipe(self, task_type: type) -> Any:
        """Return the first recipe whose task is an instance of `task_type`."""
        for recipe in self.load_recipes().values():
            if isinstance(recipe.task, task_type):
                return recipe
        raise InputError(f"no recipe of {self.claims} has a task of type {task_type.__name__}")


LECTURE = Course(CLAIMS)


def find_course(directory: Path | None = None) -> Course:
    """Return the course in `directory`, or by default the working directory's, else the lecture."""
    if directory is None:
        claims = Path("claims").resolve()
        return Course(claims) if (claims / "recipes.py").is_file() else LECTURE
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory of claims")
    if (directory / "claims").is_dir():  # the course's root directory is accepted too
        directory = directory / "claims"
    return Course(directory.resolve())


def recipe_named(name: Any, course: Course | None = None) -> Any:
    """Return the course's recipe with this name. A `Recipe` is returned unchanged."""
    if _is_recipe(name):
        return name
    if not isinstance(name, str):
        raise InputError(f"expected a recipe's name or a Recipe, and got a {type(name).__name__}")
    recipes = (course or find_course()).load_recipes()
    if name not in recipes:
        raise make_unknown_name_error(name, list(recipes), "recipe")
    return recipes[name]


def find_checkpoint(directory: Path, recipe_name: str) -> Path:
    """Fall back on the lecture's checkpoint if `directory` has none with that name."""
    path = directory / f"{recipe_name}.safetensors"
    return path if path.exists() else CHECKPOINTS / path.name


def get_cache_directory() -> Path:
    return Path(os.environ.get("COT_CACHE") or user_cache_path("cot"))


def _read_recipes(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    if path.parent != CLAIMS:
        sys.path.append(str(path.parent))  # it may import a task from a sibling module
    recipes = runpy.run_path(str(path)).get("RECIPES")  # `claims` is not a package
    if not isinstance(recipes, list | tuple) or not all(map(_is_recipe, recipes)):
        raise InputError(f"{path} must define RECIPES, a list of Recipe objects")
    for name, count in Counter(recipe.name for recipe in recipes).items():
        if count > 1:
            raise InputError(f"{path} has two recipes named {name}")
    return {recipe.name: recipe for recipe in recipes}


def _is_recipe(value: object) -> bool:
    return hasattr(value, "iterate_batches")  # importing `Recipe` would import torch
