"""The option `--set NAME=VALUE` of `cot train` and `cot ask`, which makes a variant of a recipe."""

import ast
import shlex
from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import Parameter

from cot.errors import InputError

Changes = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        help="Use a variant with another setting of the recipe, its task or its config, such as "
        "steps=500. Repeat the option for several.",
    ),
]


def apply_changes(recipe: Any, changes: Sequence[str] | None) -> Any:
    values = {}
    for change in changes or []:
        name, _, text = map(str.strip, change.partition("="))
        name = name.lower().replace("-", "_")
        if not text or name in values or name in ("name", "task", "config", "start"):
            raise InputError(f"--set takes each setting once, as in shown=0.1, and not {change!r}")
        try:
            values[name] = ast.literal_eval(text.capitalize())  # so that true is True
        except ValueError, SyntaxError:
            values[name] = text
    return recipe.with_changes(**values) if values else recipe


def format_changes(changes: Sequence[str]) -> str:
    return " ".join(f"--set {shlex.quote(change)}" for change in changes)
