"""The two-hop task, with some facts that training includes only as one-hop examples.

>>> task = NeverComposed()
>>> len(task.never_composed_facts), len(task.get_never_composed_questions()) > 30
(160, True)

No two-hop training example uses one of those facts, as its first hop or as its second.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

from cot.core import Question
from cot.tasks.names import PEOPLE
from cot.tasks.two_hop import LEADER, TO_ANIMAL, TO_CITY, Hops, Split, TwoHop, split


@dataclass(frozen=True)
class NeverComposed(TwoHop):
    shown: float = 0.7  # of the combinations that use no such fact
    alone: float = 0.2  # the fraction of the non-leader facts that is never composed

    @cached_property
    def never_composed_facts(self) -> set[Hops]:
        candidates = [fact for fact in self.facts if fact[1] != LEADER]
        selected, _ = split(candidates, self.alone, self.seed)
        return set(selected)

    @cached_property
    def combinations(self) -> Split:
        return Split(*split(self._select_combinations(0), self.shown, self.seed))

    def get_fact_keys(self, hops: Hops) -> tuple[Hops, Hops]:
        person, first, second = hops
        return (person, first), (self.facts[person, first], second)

    def get_never_composed_questions(self) -> list[Question]:
        return self.make_questions(self._select_combinations(2))

    def _select_combinations(self, count: int) -> list[Hops]:
        """Return the combinations in which `count` of the two facts are never composed."""
        return [
            hops
            for hops in product(PEOPLE, TO_CITY, TO_ANIMAL)
            if len(self.never_composed_facts.intersection(self.get_fact_keys(hops))) == count
        ]
