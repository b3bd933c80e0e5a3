"""Synthetic facts about people, cities and animals, and questions that compose two of them.

The model is trained on three kinds of example:

    Ada birthplace = Hamburg                              a fact, which is one hop
    Ada birthplace mascot = dog                           two hops, answered directly
    Ada birthplace mascot <think> Hamburg mascot = dog    two hops, with a scratchpad

Hamburg is the bridge entity: the answer to the first hop, and the subject of the second.

>>> task = TwoHop()
>>> task.follow("Ada", "birthplace"), task.follow("Hamburg", "mascot")
('Hamburg', 'dog')
>>> task.unseen()[0]
Question(text='Alan birthplace statue', answer='puma', solution='')

Training includes every fact, but only some combinations of a person and two relations. Each city
also has a `leader`. Leaders are trained as facts, and by default they are never a bridge.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from random import Random
from typing import NamedTuple

from cot.answers import ONE_WORD
from cot.core import Example, Question, get_question_text
from cot.errors import InputError
from cot.tasks.base import BaseTask, ParsedQuestion
from cot.tasks.names import ANIMALS, CITIES, NAME_GROUPS, PEOPLE

TO_CITY = ("birthplace", "home", "school", "workplace")
TO_ANIMAL = ("mascot", "emblem", "statue", "weathervane")
LEADER = "leader"

Hops = tuple[str, ...]  # an entity, then the relations to follow from it


def split[T](combinations: Sequence[T], share: float, seed: int) -> tuple[list[T], list[T]]:
    """Return a random `share` of the combinations for training, and the rest for testing.

    The split precedes formatting, so a test combination is unseen with and without a scratchpad.
    """
    distinct = list(dict.fromkeys(combinations))
    Random(seed).shuffle(distinct)
    train_count = round(share * len(distinct))
    return distinct[:train_count], distinct[train_count:]


class Split(NamedTuple):
    shown: list[Hops]
    unseen: list[Hops]


@dataclass(frozen=True)
class TwoHop(BaseTask):
    seed: int = 0
    shown: float = 0.4  # the fraction of the combinations that is in the training set
    leaders_shown: float = 0.0  # the same for the combinations whose bridge is a leader
    one_kind: bool = False  # every relation leads from a person to a person

    name = "two-hop"
    form = ONE_WORD
    example_question = "Ada birthplace mascot"
    word_groups = (("a person has", TO_CITY), ("a city has", (*TO_ANIMAL, LEADER)), *NAME_GROUPS)

    def __post_init__(self) -> None:
        if not (0 <= self.shown <= 1 and 0 <= self.leaders_shown <= 1):
            raise InputError(f"shown and leaders_shown must be from 0 to 1: {self}")

    @cached_property
    def facts(self) -> dict[Hops, str]:
        rng = Random(f"facts {self.seed}")
        cities = PEOPLE if self.one_kind else CITIES
        animals = PEOPLE if self.one_kind else ANIMALS
        facts: dict[Hops, str] = {}
        for person, relation in product(PEOPLE, TO_CITY):
            facts[person, relation] = rng.choice(cities)
        for city, relation in product(cities, TO_ANIMAL):
            facts[city, relation] = rng.choice(animals)
        for city in cities:
            facts[city, LEADER] = rng.choice(PEOPLE)
        return facts

    @cached_property
    def combinations(self) -> Split:
        all_hops: list[Hops] = list(product(PEOPLE, TO_CITY, TO_ANIMAL))
        return Split(*split(all_hops, self.shown, self.seed))

    @cached_property
    def leader_combinations(self) -> Split:
        subjects, relations = (PEOPLE, TO_ANIMAL) if self.one_kind else (CITIES, TO_CITY)
        all_hops: list[Hops] = list(product(subjects, [LEADER], relations))
        return Split(*split(all_hops, self.leaders_shown, self.seed))

    def vocabulary(self) -> list[str]:
        return ["=", "<think>", *TO_CITY, *TO_ANIMAL, LEADER, *PEOPLE, *CITIES, *ANIMALS]

    def examples(self) -> list[Example]:
        examples = []
        for (name, relation), answer in self.facts.items():
            examples.append(Example(f"{name} {relation} =", answer))
        for name, first, second in self.combinations.shown + self.leader_combinations.shown:
            question = f"{name} {first} {second}"
            bridge = self.facts[name, first]
            answer = self.facts[bridge, second]
            examples.append(Example(f"{question} =", answer))
            examples.append(Example(f"{question} <think>", f"{bridge} {second} = {answer}"))
        return examples

    def singles(self) -> list[Question]:
        """Return each fact as a one-hop question."""
        return self.make_questions(list(self.facts))

    def unseen(self) -> list[Question]:
        return self.make_questions(self.combinations.unseen)

    def get_leader_questions(self) -> list[Question]:
        """Return the unseen questions whose bridge is a leader, such as "Oslo leader home"."""
        return self.make_questions(self.leader_combinations.unseen)

    def make_questions(self, all_hops: Sequence[Hops]) -> list[Question]:
        return [Question(" ".join(hops), self.follow(*hops)) for hops in all_hops]

    def follow(self, name: str, *relations: str) -> str:
        for relation in relations:
            if (name, relation) not in self.facts:
                known = ", ".join(fact[1] for fact in self.facts if fact[0] == name)
                raise InputError(f"{name} has no {relation}; {name} has: {known or 'no relations'}")
            name = self.facts[name, relation]
        return name

    def truth(self, question: str | Question) -> str:
        words = get_question_text(question).split()
        if len(words) not in (2, 3):
            raise InputError("expected a name and one or two relations, as in: Ada home mascot")
        return self.follow(*words)

    def bridge(self, question: str | Question) -> str:
        name, first, _ = get_question_text(question).split()
        return self.facts[name, first]

    def with_bridge(self, question: Question, bridge: str) -> Question:
        """Return the question with the answer that `bridge` implies."""
        return Question(question.text, self.follow(bridge, question.text.split()[2]))

    def sample_wrong_bridge(self, question: Question, rng: Random) -> str:
        """Sample another entity that has the second relation. It may imply the same answer."""
        second = question.text.split()[2]
        names = [name for name, relation in self.facts if relation == second]
        names.remove(self.bridge(question))
        return rng.choice(names)

    def get_test_questions(self) -> list[Question]:
        return self.unseen()

    def parse_question(self, words: Sequence[str]) -> ParsedQuestion:
        methods = ["direct"] if len(words) == 2 else []  # no fact is trained with a scratchpad
        return super().parse_question(words)._replace(methods=methods)

    def describe_prefill(self, question: str, thought: str) -> str:
        answer = self.facts.get((thought, question.split()[-1]))
        return f"{thought} implies {answer}" if answer else ""
