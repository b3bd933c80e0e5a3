"""A recipe as JSON, which identifies its checkpoint.

Fields at their default values are stored separately. So a new field changes no recipe's identity,
and a changed default is still detected:

>>> from cot.tasks.two_hop import TwoHop
>>> recipe = Recipe("mine", TwoHop(shown=0.1), steps=300)
>>> serialize_recipe(recipe).settings
{'steps': 300, 'task.shown': 0.1}
>>> find_changed_fields(serialize_recipe(recipe), serialize_recipe(recipe.with_changes(width=32)))
['config.width was 64, and is now 32']
"""

import json
from collections.abc import Iterator, Mapping, Set
from dataclasses import MISSING, fields, is_dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

from cot.training.recipe import Recipe


class SerializedRecipe(NamedTuple):
    settings: dict[str, Any]  # by dotted key, the fields that differ from a default or have none
    defaults: dict[str, Any]  # the other fields


def serialize_recipe(recipe: Recipe) -> SerializedRecipe:
    serialized = SerializedRecipe({}, {})
    for key, value, default in sorted(_flatten_fields(recipe)):
        json_value = _convert_to_json(value)
        is_default = default is not MISSING and json_value == _convert_to_json(default)
        target = serialized.defaults if is_default else serialized.settings
        target[key] = json_value
    return serialized


def _flatten_fields(instance: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted key, the value and the default of each field of nested dataclasses."""
    for field in fields(instance):
        if isinstance(instance, Recipe) and field.name in ("name", "slow"):
            continue  # they do not affect the weights
        value = getattr(instance, field.name)
        if is_dataclass(type(value)):
            yield from _flatten_fields(value, f"{prefix}{field.name}.")
        else:
            default = field.default if field.default_factory is MISSING else field.default_factory()
            yield prefix + field.name, value, default


def _convert_to_json(value: Any) -> Any:
    """Return a JSON value that is the same in every process, unlike the repr of a set."""
    match value:
        case None | bool():
            return value
        case Integral():
            return int(value)
        case Real():
            return float(value)
        case str():
            return str(value)
        case Mapping():
            return {str(key): _convert_to_json(item) for key, item in value.items()}
        case Set():
            return sorted(map(_convert_to_json, value), key=json.dumps)
        case tuple() | list():
            return [_convert_to_json(item) for item in value]
    if is_dataclass(type(value)):
        return {key: _convert_to_json(item) for key, item, _ in _flatten_fields(value)}
    return getattr(value, "__qualname__", None) or repr(value)  # a function's repr has its address


def find_changed_fields(old: SerializedRecipe, new: SerializedRecipe) -> list[str]:
    """Describe each difference, except a field that was added or removed at its default value."""
    old_values = old.defaults | old.settings
    new_values = new.defaults | new.settings
    changes = []
    for key in sorted(old_values | new_values):
        old_text = json.dumps(old_values.get(key))
        new_text = json.dumps(new_values.get(key))
        if key in old_values and key in new_values:
            if old_values[key] != new_values[key]:
                changes.append(f"{key} was {old_text}, and is now {new_text}")
        elif key in old.settings:
            changes.append(f"{key} was {old_text}, and is no longer a field")
        elif key in new.settings:
            changes.append(f"{key} was not a field, and is now {new_text}")
    return changes
