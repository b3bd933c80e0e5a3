"""A course's own task and recipe. Run as a script, it trains them with the `cot` on the path."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from cot.core import Example
from cot.training.recipe import Recipe
from cot.training.store import Store


@dataclass(frozen=True)
class Echo:
    seed: int = 0
    words: tuple[str, ...] = ("a", "b")

    def vocabulary(self):
        return self.words

    def examples(self):
        return [Example(word, word) for word in self.words]


# The model's config is the third field, and has another name and class in each release.
CONFIG = fields(Recipe)[2].default_factory(layers=1, width=8)
RECIPE = Recipe("echo", Echo(), CONFIG, steps=30, batch_tokens=8, slow=True)

if __name__ == "__main__":
    store = Store(committed=Path("checkpoints"), precision="float32", slow=True)
    store.train(RECIPE, store.committed_path(RECIPE))
    store.model(replace(RECIPE, task=Echo(seed=1)))  # another seed goes into the user cache
