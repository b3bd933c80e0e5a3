"""Einstein's puzzle: given a row of houses and clues about their contents, who owns the fish?

>>> puzzle = Puzzle(2, clues=(("Brit", "left-of", "Dane"), ("dog", "in", "1")))
>>> print(*puzzle.prompt())
2x2 #1 Brit left-of Dane #2 dog in 1 #3 end ?
>>> puzzle.truth()
'Dane'

An item is a person, pet, colour and so on. Its domain is its possible houses, written as digits:
"dog 23" means that the dog is in house 2 or 3. The loop is in `search.py`. Each token of a pass is
one lookup, or one operation on the immediately preceding tokens:

    #2 red left-of dog         the clue, copied from the prompt
    red 123 left-of 234        red's domain, and the houses that the relation allows for the dog
    dog 235 so dog 23          the dog's domain, before and after the intersection
    right-of 12 red 12 ok      the inverse relation, which changes nothing here

    pets free 123 fish 2 ok free 13 dog 23 so dog 3     a category's items are all-different
"""

from collections.abc import Sequence
from dataclasses import dataclass

from cot.pencil.task import TokenGenerator, format_numbered_lines
from cot.pencil.tasks.houses import PEOPLE, RELATION_OFFSETS, Clue, PuzzleSolver, get_categories
from cot.pencil.tasks.search import ConstraintProblem, Domains

_INVERSE = {"with": "with", "left-of": "right-of", "right-of": "left-of", "beside": "beside"}


def _filter_domain(item: str, allowed_houses: str, domains: Domains) -> TokenGenerator:
    """Restrict `domains[item]` to `allowed_houses`, and return it."""
    yield from (item, domains[item])
    intersection = "".join(house for house in domains[item] if house in allowed_houses)
    if intersection == domains[item]:
        yield "ok"
    else:
        yield from ("so", item, intersection or "nowhere")
        domains[item] = intersection
    return intersection


@dataclass(frozen=True)
class Puzzle(ConstraintProblem):
    size: int
    clues: tuple[Clue, ...]

    @property
    def houses(self) -> str:
        return "12345"[: self.size]

    def prompt(self) -> list[str]:
        return [f"{self.size}x{self.size}", *format_numbered_lines(self.clues), "?"]

    def create_domains(self) -> Domains:
        return {item: self.houses for items in get_categories(self.size).values() for item in items}

    def format_domain(self, variable: str, domain: str) -> list[str]:
        return [variable, domain]

    def propagate_constraints(self, domains: Domains) -> TokenGenerator:
        for number, clue in enumerate(self.clues, 1):
            yield from (f"#{number}", *clue)
            if not (yield from self._apply_clue(clue, domains)):
                return "conflict"
        yield from (f"#{len(self.clues) + 1}", "end")
        for category, items in get_categories(self.size).items():
            # An item excludes its house only for later items, so both orders are needed.
            for label, ordered_items in ((category, items), ("back", items[::-1])):
                yield label
                if not (yield from self._enforce_all_different(ordered_items, domains)):
                    return "conflict"
        return "ok"

    def _apply_clue(self, clue: Clue, domains: Domains) -> TokenGenerator:
        """Narrow the domains of the clue's items. Return "" if one becomes empty."""
        a, relation, b = clue
        yield from (a, domains[a], relation)
        if relation == "in":
            yield b
            return (yield from _filter_domain(a, b, domains))
        if not (yield from self._apply_relation(a, relation, b, domains)):
            return ""
        yield _INVERSE[relation]
        return (yield from self._apply_relation(b, _INVERSE[relation], a, domains))

    def _apply_relation(self, a: str, relation: str, b: str, domains: Domains) -> TokenGenerator:
        """Emit the image of a's domain under `relation`, and restrict b's domain to it."""
        offsets = RELATION_OFFSETS[relation]
        image = {str(int(house) + offset) for house in domains[a] for offset in offsets}
        allowed_houses = "".join(house for house in self.houses if house in image)
        yield allowed_houses or "nowhere"
        return (yield from _filter_domain(b, allowed_houses, domains))

    def _enforce_all_different(self, items: Sequence[str], domains: Domains) -> TokenGenerator:
        """Restrict each item to the free houses. Return "" if a domain becomes empty."""
        free_houses = self.houses
        yield from ("free", free_houses)
        for item in items:
            domain = yield from _filter_domain(item, free_houses, domains)
            if not domain:
                return ""
            if len(domain) == 1:
                free_houses = free_houses.replace(domain, "")
                yield from ("free", free_houses or "nowhere")
        return "ok"

    def derive_answer(self, domains: Domains) -> TokenGenerator:
        """Test each person like a clue. A one-step lookup of the owner is too rare to learn."""
        for person in PEOPLE:
            yield from ("fish", domains["fish"], "with", domains["fish"])
            if (yield from _filter_domain(person, domains["fish"], domains.copy())):
                return person
        raise AssertionError(f"no person shares the fish's house in the solution {domains}")

    def truth(self) -> str:
        (solution,) = PuzzleSolver(self.size, self.clues).iter_solutions()
        return next(person for person in PEOPLE if solution[person] == solution["fish"])

    def get_group_key(self) -> str:
        return str(sorted(self.clues))
