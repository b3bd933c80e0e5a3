"""A lecture on chain-of-thought reasoning in which every claim is a test.

>>> import cot
>>> from cot.methods.prompting import scratchpad
>>> trained_model = cot.load("two-hop")
>>> trained_model.right(scratchpad, trained_model.task.unseen()[:3])
[True, True, True]
"""

import sys
from typing import Any

# A lazy import happens when its name is first used, so `import cot` loads no torch.
lazy from cot.places import Course, find_course, recipe_named
lazy from cot.training.recipe import Recipe
lazy from cot.training.store import Store
lazy from cot.training.trained_model import TrainedModel

__all__ = ["load", "train"]


def load(
    recipe: str | Recipe, *, device: str = "cpu", course: Course | None = None
) -> TrainedModel:
    """Return a trained model with its task. `cot train --list` shows the recipes' names.

    A name gives the lecture's weights. Any other `Recipe` is trained once, into the user cache.
    """
    store = Store(course or find_course(), device=device, progress=True)
    trained_model = store.load(recipe_named(recipe, course))
    for message in store.messages:
        print(message, file=sys.stderr)
    return trained_model


def train(
    recipe: str | Recipe, *, device: str = "cpu", precision: str = "auto", **changes: Any
) -> TrainedModel:
    """Train a model from scratch, with any field of its recipe, task or config changed.

    For example, `cot.train("two-hop", shown=0.1, width=64, steps=500)`. The weights go into the
    user cache, and the lecture's stay as they are. An interrupted call resumes when it is repeated.
    """
    changed = recipe_named(recipe).with_changes(**changes)
    store = Store(device=device, precision=precision, slow=True, progress=True)
    return store.retrain_model(changed)
