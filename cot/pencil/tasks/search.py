"""Constraint propagation with backtracking, which solves both SAT and Einstein's puzzle.

A variable's domain is the set of values that it can still take. A pass over the constraints narrows
the domains. At a fixed point, the search guesses a value in a new call.

    [CALL] domains  a pass  again  [SEP] [CALL] narrower domains  again [RETURN]

That is a tail call: the summary erases the pass, and opens a call that the next summary can erase.
"""

from abc import ABC, abstractmethod

from cot.pencil.rule import CALL, RETURN, SEP
from cot.pencil.task import TokenGenerator

Domains = dict[str, str]  # each variable's possible values, one character per value
SEARCH_TOKENS = ["so", "again", "settled", "guess", "solved"]


class ConstraintProblem(ABC):
    @abstractmethod
    def create_domains(self) -> Domains: ...

    @abstractmethod
    def format_domain(self, variable: str, domain: str) -> list[str]: ...

    @abstractmethod
    def propagate_constraints(self, domains: Domains) -> TokenGenerator:
        """Narrow `domains` in place, in one pass. Return "conflict" or "ok"."""

    @abstractmethod
    def derive_answer(self, domains: Domains) -> TokenGenerator:
        """Return the answer, given a solution."""

    def generate_thoughts(self) -> TokenGenerator:
        domains = self.create_domains()
        yield from (CALL, *self._format_summary(domains))
        answer = yield from self._search_solution(domains)
        yield from (SEP, answer, RETURN)
        return answer

    def _format_summary(self, domains: Domains) -> list[str]:
        return [token for entry in domains.items() for token in self.format_domain(*entry)]

    def _search_solution(self, domains: Domains) -> TokenGenerator:
        """Return the answer, or "False" if `domains` contain no solution."""
        while True:
            previous_domains = dict(domains)
            if (yield from self.propagate_constraints(domains)) == "conflict":
                yield "conflict"
                return "False"
            status = "settled" if domains == previous_domains else "again"
            yield from (status, SEP, CALL, *self._format_summary(domains), status, RETURN)
            if status == "again":
                continue

            # List the variables, since a model cannot reliably find the first unassigned one.
            for variable, domain in domains.items():
                yield from self.format_domain(variable, domain)
                if len(domain) > 1:
                    break
            else:
                yield "solved"
                return (yield from self.derive_answer(domains))

            yield from ("guess", CALL, *self.format_domain(variable, domain[0]))
            answer = yield from self._search_solution(domains | {variable: domain[0]})
            yield from (SEP, answer, RETURN)
            if answer != "False":
                return answer

            # Backtrack: remove the guessed value from the domain, and continue in this call.
            domains[variable] = domain[1:]
            yield from self.format_domain(variable, domains[variable])
            yield from (SEP, CALL, *self._format_summary(domains), "again", RETURN)
