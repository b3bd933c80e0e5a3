"""`make checked`: verify the lecture's checkpoints without the cache, and list their keys.

A new installation skips the verification of a listed checkpoint until the library's source changes.
"""

import os

from tqdm import tqdm

from cot.places import LECTURE
from cot.training.checkpoint import load_checkpoint
from cot.training.store import Store
from cot.training.verification import VERIFIED_KEYS_PATH, compute_list_key, is_defined_in_package

STORE = Store(LECTURE)
# A key covers only the package's source, so a recipe with a class from elsewhere is never listed.
RECIPES = [
    recipe
    for recipe in LECTURE.load_recipes().values()
    if recipe.committable and is_defined_in_package(recipe, recipe.task)
]


def format_checked_list():
    lines = []
    for recipe in RECIPES:
        checkpoint = load_checkpoint(STORE.get_committed_path(recipe))
        key = compute_list_key(recipe, checkpoint, STORE.load_initial_weights(recipe))
        lines.append(f"{key} {recipe.name}\n")
    return "".join(lines)


if __name__ == "__main__":
    os.environ["COT_RECHECK"] = "1"
    for recipe in tqdm(RECIPES, unit="checkpoint"):
        STORE.verify_checkpoint(recipe, STORE.get_committed_path(recipe))  # raises on a mismatch
    VERIFIED_KEYS_PATH.write_text(format_checked_list())
