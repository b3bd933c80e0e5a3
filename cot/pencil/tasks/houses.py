"""The items and clues of Einstein's puzzle, and a reference solver that emits no thoughts.

>>> clues = [("Brit", "left-of", "Dane"), ("dog", "in", "1")]
>>> (solution,) = PuzzleSolver(2, clues).iter_solutions()
>>> sorted(solution.items())
[('Brit', 1), ('Dane', 2), ('dog', 1), ('fish', 2)]
"""

from collections.abc import Iterator, Sequence

CATEGORIES = {
    "people": ("Brit", "Dane", "Swede", "German", "Norwegian"),
    "pets": ("fish", "dog", "cat", "bird", "horse"),
    "colours": ("red", "green", "blue", "white", "yellow"),
    "drinks": ("tea", "milk", "coffee", "water", "juice"),
    "sports": ("chess", "golf", "judo", "polo", "tennis"),
}
PEOPLE = CATEGORIES["people"]
ITEM_CATEGORY = {item: category for category, items in CATEGORIES.items() for item in items}
# For a clue (a, relation, b), the allowed values of house[b] - house[a].
RELATION_OFFSETS = {"with": (0,), "left-of": (1,), "right-of": (-1,), "beside": (-1, 1)}

Clue = tuple[str, str, str]  # ("red", "left-of", "dog"), or ("tea", "in", "2")
Assignment = dict[str, int]  # each item's house
_Domains = dict[str, list[int]]  # each unassigned item's possible houses


def get_categories(size: int) -> dict[str, tuple[str, ...]]:
    """Return the first `size` items of the first `size` categories."""
    return {category: CATEGORIES[category][:size] for category in list(CATEGORIES)[:size]}


def is_clue_satisfied(clue: Clue, assignment: Assignment) -> bool:
    a, relation, b = clue
    if relation == "in":
        return assignment[a] == int(b)
    return assignment[b] - assignment[a] in RELATION_OFFSETS[relation]


class PuzzleSolver:
    """Backtracking with forward checking."""

    def __init__(self, size: int, clues: Sequence[Clue]) -> None:
        items = [item for category in get_categories(size).values() for item in category]
        self.domains = {item: list(range(1, size + 1)) for item in items}
        self.binary_clues: dict[str, list[Clue]] = {item: [] for item in items}
        for clue in clues:
            a, relation, b = clue
            if relation == "in":
                self.domains[a] = [int(b)]
            else:
                self.binary_clues[a].append(clue)
                self.binary_clues[b].append(clue)

    def iter_solutions(self) -> Iterator[Assignment]:
        return self._extend_assignment({}, dict(self.domains))

    def _extend_assignment(self, assignment: Assignment, domains: _Domains) -> Iterator[Assignment]:
        if not domains:
            yield assignment
            return
        # The dom/deg heuristic: an item with few houses and many clues fails soonest.
        clues = self.binary_clues
        item = min(domains, key=lambda item: len(domains[item]) / (0.1 + len(clues[item])))
        for house in domains.pop(item):
            pruned = self._prune_domains(domains, item, house)
            yield from self._extend_assignment(assignment | {item: house}, pruned)

    def _prune_domains(self, domains: _Domains, item: str, house: int) -> _Domains:
        """Return a copy of `domains` that is consistent with `item` being in `house`."""
        pruned = dict(domains)
        for other in CATEGORIES[ITEM_CATEGORY[item]]:
            if other in pruned:
                pruned[other] = [h for h in pruned[other] if h != house]
        for clue in self.binary_clues[item]:
            a, _, b = clue
            other = b if a == item else a
            if other in pruned:
                pruned[other] = [
                    h for h in pruned[other] if is_clue_satisfied(clue, {item: house, other: h})
                ]
        return pruned
