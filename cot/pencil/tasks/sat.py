"""SAT, decided by DPLL: unit propagation, then a guess for an unassigned variable.

>>> formula = Sat(2, clauses=((-1,), (1, 2)))
>>> print(*formula.prompt())
n=2 #1 -1 #2 1 2 #3 end ?
>>> print(*formula.propagate_constraints(formula.create_domains()))
#1 -1 open so 1=F #2 1 no 2 open so 2=T #3 end

Each literal is followed by its value: "yes", "no", or "open" if it is unassigned (written 1=TF in a
summary). That takes one lookup. Evaluating a whole clause in one token takes three, at which a tiny
model's error rate is too high. The loop around these passes is in `search.py`.
"""

from dataclasses import dataclass
from random import Random

from cot.pencil.task import TokenGenerator, format_numbered_lines, make_line_labels
from cot.pencil.tasks.logic import Clause, Clauses, FormulaTask, evaluate_formula, strip_signs
from cot.pencil.tasks.search import SEARCH_TOKENS, ConstraintProblem, Domains


@dataclass(frozen=True)
class Sat(ConstraintProblem):
    variable_count: int
    clauses: Clauses

    @property
    def quantifiers(self) -> str:
        return "E" * self.variable_count

    def prompt(self) -> list[str]:
        return [f"n={self.variable_count}", *format_numbered_lines(self.clauses), "?"]

    def create_domains(self) -> Domains:
        return {str(variable): "TF" for variable in range(1, self.variable_count + 1)}

    def format_domain(self, variable: str, domain: str) -> list[str]:
        return [f"{variable}={domain}"]

    def propagate_constraints(self, domains: Domains) -> TokenGenerator:
        for number, clause in enumerate(self.clauses, 1):
            yield f"#{number}"
            if (yield from self._propagate_clause(clause, domains)) == "conflict":
                return "conflict"
        yield from (f"#{len(self.clauses) + 1}", "end")
        return "ok"

    def _propagate_clause(self, clause: Clause, domains: Domains) -> TokenGenerator:
        """Stop at a true literal or a second unassigned one. Otherwise assign the unit literal."""
        unit_assignment = None
        for literal in clause:
            yield str(literal)
            variable = str(abs(literal))
            satisfying_value = "T" if literal > 0 else "F"
            if domains[variable] == satisfying_value:
                yield "yes"
                return "ok"
            if satisfying_value not in domains[variable]:
                yield "no"
                continue
            yield "open"
            if unit_assignment:
                return "ok"
            unit_assignment = (variable, satisfying_value)
        if not unit_assignment:
            return "conflict"
        variable, value = unit_assignment
        domains[variable] = value
        yield from ("so", *self.format_domain(variable, value))
        return "ok"

    def derive_answer(self, domains: Domains) -> TokenGenerator:
        yield from ()
        return "True"

    def truth(self) -> str:
        return str(evaluate_formula(self.quantifiers, self.clauses))

    def get_group_key(self) -> str:
        return str(strip_signs(self.clauses))


class SatTask(FormulaTask):
    """Minimal pairs of 3-SAT formulas."""

    name = "sat"
    clauses_per_variable = 4.3  # the phase transition, where random 3-SAT is hardest

    def vocabulary(self) -> list[str]:
        size = max(self.sizes)
        tokens = super().vocabulary() + SEARCH_TOKENS
        tokens += make_line_labels(self.get_clause_count(size))
        for v in range(1, size + 1):
            tokens += [f"{v}=TF", f"n={v}"]
        return [*tokens, "open"]

    def sample_group(self, size: int, rng: Random) -> list[Sat]:
        while True:
            if pair := self.sample_minimal_pair("E" * size, rng):
                return [Sat(size, clauses) for clauses in pair]
