"""Random instances of Einstein's puzzle, as a training task.

>>> (puzzle,) = EinsteinTask().sample(3, count=1)
>>> houses.ITEM_CATEGORY[puzzle.truth()]
'people'
"""

from itertools import combinations, permutations
from random import Random

from cot.pencil.task import COMMON_TOKENS, PencilTask, make_line_labels
from cot.pencil.tasks import houses
from cot.pencil.tasks.einstein import Puzzle
from cot.pencil.tasks.houses import ITEM_CATEGORY, RELATION_OFFSETS, Assignment, Clue
from cot.pencil.tasks.search import SEARCH_TOKENS


def _list_true_clues(solution: Assignment) -> list[Clue]:
    """Omit the clues that link a person to a pet, which would leak the owner of the fish."""
    clues = []
    for a, b in permutations(solution, 2):
        if {ITEM_CATEGORY[a], ITEM_CATEGORY[b]} != {"people", "pets"}:
            offset = solution[b] - solution[a]
            clues += [(a, name, b) for name in RELATION_OFFSETS if offset in RELATION_OFFSETS[name]]
    return clues + [(item, "in", str(house)) for item, house in solution.items()]


class EinsteinTask(PencilTask):
    """Puzzles with `size` houses, `size` categories and exactly one solution."""

    name = "einstein"
    supported_sizes = range(3, 6)

    def vocabulary(self) -> list[str]:
        max_size = max(self.sizes)
        tokens = COMMON_TOKENS + SEARCH_TOKENS + make_line_labels(2 * max_size**2)
        tokens += ["ok", "conflict", "nowhere", "free", "back", "in", *RELATION_OFFSETS]
        for category, items in houses.get_categories(max_size).items():
            tokens += [category, *items]
        for length in range(1, max_size + 1):
            tokens += ["".join(domain) for domain in combinations("12345"[:max_size], length)]
        return tokens + [f"{size}x{size}" for size in range(3, max_size + 1)]

    def sample_group(self, size: int, rng: Random) -> list[Puzzle]:
        """Sample a solution, then add true clues until it is unique."""
        solution = {}
        for items in houses.get_categories(size).values():
            for house, item in enumerate(rng.sample(items, size), 1):
                solution[item] = house
        candidates = _list_true_clues(solution)
        rng.shuffle(candidates)
        clues: list[Clue] = []
        while True:
            solutions = houses.PuzzleSolver(size, clues).iter_solutions()
            spurious = next((other for other in solutions if other != solution), None)
            if spurious is None:
                return [Puzzle(size, tuple(clues))]
            violated = (clue for clue in candidates if not houses.is_clue_satisfied(clue, spurious))
            clues.append(next(violated))
