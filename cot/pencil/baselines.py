"""Cheap baselines. The higher their accuracy, the less a model's accuracy shows about its search.

`predict_in_one_pass` is a greedy heuristic with no backtracking. `predict_from_features` trains
gradient-boosted trees on surface features, such as the number of universal quantifiers.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
lazy from sklearn.ensemble import HistGradientBoostingClassifier

from cot.pencil.tasks.einstein import Puzzle
from cot.pencil.tasks.houses import PEOPLE, RELATION_OFFSETS
from cot.pencil.tasks.qbf import Qbf
from cot.pencil.tasks.sat import Sat

Problem = Qbf | Sat | Puzzle


def get_answer_choices(problem: Problem) -> Sequence[str]:
    return PEOPLE[: problem.size] if isinstance(problem, Puzzle) else ("True", "False")


def predict_in_one_pass(problem: Problem) -> str:
    return _propagate_offsets(problem) if isinstance(problem, Puzzle) else _assign_greedily(problem)


def _assign_greedily(formula: Qbf | Sat) -> str:
    """Assign each variable once: an E satisfies its heavier literal, and an A falsifies it."""
    quantifiers = formula.quantifiers
    clauses = formula.clauses
    unassigned = list(range(1, len(quantifiers) + 1))
    while unassigned and () not in clauses:
        weights: defaultdict[int, float] = defaultdict(float)
        for clause in clauses:
            # The fewer other existential literals a clause has, the more it depends on this one.
            existential_count = sum(quantifiers[abs(literal) - 1] == "E" for literal in clause)
            for literal in clause:
                other_count = existential_count - (quantifiers[abs(literal) - 1] == "E")
                weights[literal] += 3.0**-other_count if other_count else 100
        variable = unassigned[0]
        if isinstance(formula, Sat):  # no quantifier prefix fixes the order
            variable = max(unassigned, key=lambda v: abs(weights[v] - weights[-v]))
        heavier = variable if weights[variable] >= weights[-variable] else -variable
        true_literal = heavier if quantifiers[variable - 1] == "E" else -heavier
        unsatisfied = [clause for clause in clauses if true_literal not in clause]
        clauses = tuple(tuple(x for x in clause if x != -true_literal) for clause in unsatisfied)
        unassigned.remove(variable)
    return str(() not in clauses)


def _propagate_offsets(puzzle: Puzzle) -> str:
    """Search the clues breadth-first for each item's possible offsets from the fish's house."""
    edges = []
    for a, relation, b in puzzle.clues:
        if relation == "in":  # an absolute position is an offset from the origin
            b, deltas = "origin", [-int(b)]
        else:
            deltas = list(RELATION_OFFSETS[relation])
        edges += [(a, b, deltas), (b, a, [-delta for delta in deltas])]
    offsets = {"fish": {0}}
    queue = ["fish"]
    for item in queue:  # the loop appends to it
        for a, b, deltas in edges:
            if a == item and b not in offsets:
                offsets[b] = {offset + delta for offset in offsets[a] for delta in deltas}
                queue.append(b)

    def estimate_probability(person: str) -> float:
        if person not in offsets:
            return 1 / puzzle.size
        return (0 in offsets[person]) / len(offsets[person])

    return max(get_answer_choices(puzzle), key=estimate_probability)


def predict_from_features(train_set: Sequence[Problem], test_set: Sequence[Problem]) -> list[str]:
    """Return an answer for each problem of `test_set`. All problems have one type and one size."""
    choices = get_answer_choices(train_set[0])
    rows = [_extract_features(problem, choice) for problem in train_set for choice in choices]
    answers = [problem.truth() for problem in train_set]
    labels = [choice == answer for answer in answers for choice in choices]
    classifier = HistGradientBoostingClassifier(max_depth=4, random_state=0).fit(rows, labels)

    rows = [_extract_features(problem, choice) for problem in test_set for choice in choices]
    probabilities = classifier.predict_proba(rows)[:, 1].reshape(len(test_set), len(choices))
    return [choices[index] for index in np.argmax(probabilities, axis=1)]


def _extract_features(problem: Problem, choice: str) -> list[int]:
    if isinstance(problem, Puzzle):
        return _extract_puzzle_features(problem, choice)
    # Evidence for True is evidence against False. Without the sign, no single split would help.
    sign = 1 if choice == "True" else -1
    return [sign * feature for feature in [1, *_extract_formula_features(problem)]]


def _extract_formula_features(formula: Qbf | Sat) -> list[int]:
    """The first features are the number of universal quantifiers and their indicators.

    >>> _extract_formula_features(Qbf("AEA", clauses=((-1, 2, 3),)))[:4]
    [2, 1, 0, 1]
    """
    is_universal = [quantifier == "A" for quantifier in formula.quantifiers]
    features = [sum(is_universal), *map(int, is_universal)]

    # Histograms of the clauses, by their numbers of universal literals and of negated literals.
    clauses = formula.clauses
    universal = Counter(sum(is_universal[abs(x) - 1] for x in clause) for clause in clauses)
    negated = Counter(sum(x < 0 for x in clause) for clause in clauses)
    features += [histogram[k] for histogram in (universal, negated) for k in range(4)]

    # A variable that mostly occurs with one sign is easy to assign.
    occurrences = Counter(literal for clause in clauses for literal in clause)
    imbalances = [abs(occurrences[v] - occurrences[-v]) for v in range(1, len(is_universal) + 1)]
    features += [sum(imbalances), *sorted(imbalances), len(occurrences)]

    # A histogram of clause pairs, by their numbers of shared literals and of negated ones.
    pairs: Counter[tuple[int, int]] = Counter()
    for a, b in combinations(clauses, 2):
        pairs[sum(x in b for x in a), sum(-x in b for x in a)] += 1
    return features + [pairs[shared, k] for shared in range(4) for k in range(4 - shared)]


def _extract_puzzle_features(puzzle: Puzzle, person: str) -> list[int]:
    """Count the clues about `person` and about the fish, and the neighbours that they share."""
    features = []
    neighbours = []
    for item in (person, "fish"):
        clues = [clue for clue in puzzle.clues if item in clue]
        relations = Counter(relation for _, relation, _ in clues)
        features += [len(clues), *(relations[relation] for relation in ["in", *RELATION_OFFSETS])]
        features.append(max([int(b) for _, relation, b in clues if relation == "in"], default=0))
        neighbours.append({b if a == item else a for a, _, b in clues})
    return [*features, len(neighbours[0] & neighbours[1])]
