"""The base of SAT and QBF: clauses, their truth table, and minimal pairs.

The literal 3 means x3, and -3 means not x3. A clause is a disjunction of literals. SAT asks whether
some assignment satisfies every clause. A quantified Boolean formula (QBF) puts "there exists" (E)
or "for all" (A) before each variable. For all x1 there is an equal x2, but no x1 equals every x2:

>>> equality = ((-1, 2), (1, -2))
>>> evaluate_formula("AE", equality), evaluate_formula("EA", equality)
(True, False)
"""

from functools import cache
from random import Random
from typing import ClassVar

from cot.pencil.task import COMMON_TOKENS, PencilTask

Clause = tuple[int, ...]
Clauses = tuple[Clause, ...]


@cache
def _compute_literal_masks(variable_count: int) -> dict[int, int]:
    """Map each literal to a bitmask of the truth table's rows in which it is true.

    In row r, variable v has the value of bit v - 1 of r.
    """
    all_rows = 2 ** (2**variable_count) - 1
    masks = {}
    for variable in range(1, variable_count + 1):
        # Dividing by 3, 5, 17, ... gives the bit patterns ...01010101, ...00110011, ...00001111.
        run_length = 2 ** (variable - 1)
        masks[-variable] = all_rows // (2**run_length + 1)
        masks[variable] = all_rows ^ masks[-variable]
    return masks


def evaluate_formula(quantifiers: str, clauses: Clauses) -> bool:
    """Compute the truth table, then eliminate the quantifiers, innermost first."""
    literal_masks = _compute_literal_masks(len(quantifiers))
    row_count = 2 ** len(quantifiers)
    table = (1 << row_count) - 1
    for clause in clauses:
        clause_mask = 0
        for literal in clause:
            clause_mask |= literal_masks[literal]
        table &= clause_mask
    for quantifier in reversed(quantifiers):
        row_count //= 2
        if_true = table >> row_count  # the last variable is true in the upper half of the rows
        if_false = table - (if_true << row_count)
        table = if_true | if_false if quantifier == "E" else if_true & if_false
    return bool(table)


def sample_clauses(variable_count: int, clause_count: int, rng: Random) -> Clauses:
    """Sample clauses of three distinct variables, each negated with probability 0.5."""
    variables = range(1, variable_count + 1)
    return tuple(_sample_signs(rng.sample(variables, 3), rng) for _ in range(clause_count))


def _sample_signs(clause: Clause | list[int], rng: Random) -> Clause:
    return tuple([literal if rng.random() < 0.5 else -literal for literal in clause])


def strip_signs(clauses: Clauses) -> list[list[int]]:
    return [[abs(literal) for literal in clause] for clause in clauses]


class FormulaTask(PencilTask):
    """Random formulas whose size is their number of variables."""

    supported_sizes = range(3, 21)
    clauses_per_variable: ClassVar[float]

    def get_clause_count(self, size: int) -> int:
        return round(self.clauses_per_variable * size)

    def vocabulary(self) -> list[str]:
        tokens = [*COMMON_TOKENS, "True", "yes", "no", "conflict"]
        for v in range(1, max(self.sizes) + 1):
            tokens += [f"{v}", f"{-v}", f"{v}=T", f"{v}=F"]
        return tokens

    def sample_minimal_pair(self, quantifiers: str, rng: Random) -> list[Clauses]:
        """Resample the signs of one clause at a time until the truth value flips, or return [].

        The formulas before and after the flip (the lecture's "twins") differ only in one clause's
        signs, so counts of quantifiers or variables cannot distinguish them.
        """
        clauses = sample_clauses(len(quantifiers), self.get_clause_count(len(quantifiers)), rng)
        truth = evaluate_formula(quantifiers, clauses)
        for _ in clauses:
            i = rng.randrange(len(clauses))
            mutated = (*clauses[:i], _sample_signs(clauses[i], rng), *clauses[i + 1 :])
            if evaluate_formula(quantifiers, mutated) != truth:
                return [clauses, mutated]
            clauses = mutated
        return []
