"""Quantified Boolean formulas, decided by backtracking.

For all x1, is there an x2 such that (not x1) or x2?

>>> formula = Qbf("AE", clauses=((-1, 2),))
>>> print(*formula.prompt())
#1 A1 #2 E2 #3 -1 2 #4 end ?
>>> print(*formula.generate_thoughts())  # doctest: +NORMALIZE_WHITESPACE
#1 A1 [CALL] 1=T #2 E2 [CALL] 2=T #3 -1 no 2 yes #4 end [SEP] True [RETURN] [SEP] True [RETURN]
      [CALL] 1=F #2 E2 [CALL] 2=T #3 -1 yes #4 end [SEP] True [RETURN] [SEP] True [RETURN]

The model executes the formula line by line. At a quantifier it tries each value in a separate call.
At a clause it copies each literal and emits its value, until one is true.
"""

from dataclasses import dataclass
from random import Random

from cot.pencil.rule import CALL, RETURN, SEP
from cot.pencil.task import TokenGenerator, format_numbered_lines, make_line_labels
from cot.pencil.tasks import logic
from cot.pencil.tasks.logic import Clause, Clauses

_Line = str | Clause  # a quantifier with its variable, such as "A1", or a clause


def _get_last_variable(clause: Clause) -> int:
    return max(map(abs, clause), default=0)


def _evaluate_lines(lines: list[_Line], start: int, assignment: set[int]) -> TokenGenerator:
    """Evaluate `lines[start:]`. `assignment` contains the literals that are true."""
    for number, line in enumerate(lines[start:], start + 1):
        yield f"#{number}"
        if isinstance(line, str):
            yield line
            return (yield from _try_values(line, lines, number, assignment))
        for literal in line:
            yield str(literal)
            if literal in assignment:
                yield "yes"
                break
            yield "no"
        else:
            yield "conflict"
            return "False"
    yield from (f"#{len(lines) + 1}", "end")
    return "True"


def _try_values(
    quantifier: str, lines: list[_Line], start: int, assignment: set[int]
) -> TokenGenerator:
    """Evaluate `lines[start:]` with the variable true, then false. Only the answers are kept."""
    variable = int(quantifier[1:])
    short_circuit_answer = "True" if quantifier.startswith("E") else "False"
    for value, literal in (("T", variable), ("F", -variable)):
        yield from (CALL, f"{variable}={value}")
        answer = yield from _evaluate_lines(lines, start, assignment | {literal})
        yield from (SEP, answer, RETURN)
        if answer == short_circuit_answer:
            break
    return answer


@dataclass(frozen=True)
class Qbf:
    quantifiers: str  # "E" or "A" for each of the variables 1, 2, ..., outermost first
    clauses: Clauses

    def _build_lines(self) -> list[_Line]:
        """Put each clause directly after the quantifier of its last variable."""
        lines: list[_Line] = [clause for clause in self.clauses if not clause]
        for variable, quantifier in enumerate(self.quantifiers, 1):
            lines.append(f"{quantifier}{variable}")
            lines += [clause for clause in self.clauses if _get_last_variable(clause) == variable]
        return lines

    def prompt(self) -> list[str]:
        lines = [[line] if isinstance(line, str) else line for line in self._build_lines()]
        return [*format_numbered_lines(lines), "?"]

    def generate_thoughts(self) -> TokenGenerator:
        return _evaluate_lines(self._build_lines(), 0, set())

    def truth(self) -> str:
        return str(logic.evaluate_formula(self.quantifiers, self.clauses))

    def get_group_key(self) -> str:
        in_prompt_order = tuple(sorted(self.clauses, key=_get_last_variable))
        return f"{self.quantifiers} {logic.strip_signs(in_prompt_order)}"


class QbfTask(logic.FormulaTask):
    """Minimal pairs of QBFs with three literals per clause and uniformly random quantifiers."""

    name = "qbf"
    clauses_per_variable = 2

    def vocabulary(self) -> list[str]:
        size = max(self.sizes)
        quantifiers = [f"{quantifier}{v}" for v in range(1, size + 1) for quantifier in "EA"]
        labels = make_line_labels(size + self.get_clause_count(size))
        return super().vocabulary() + quantifiers + labels

    def sample_group(self, size: int, rng: Random) -> list[Qbf]:
        while True:
            quantifiers = "".join(rng.choices("EA", k=size))
            if pair := self.sample_minimal_pair(quantifiers, rng):
                return [Qbf(quantifiers, clauses) for clauses in pair]


class IndependentQbfs(QbfTask):
    """Balanced by rejection sampling, not by minimal pairs, so surface features leak the answer."""

    def sample_group(self, size: int, rng: Random) -> list[Qbf]:
        target_truth = rng.random() < 0.5
        while True:
            quantifiers = "".join(rng.choices("EA", k=size))
            clauses = logic.sample_clauses(size, self.get_clause_count(size), rng)
            if logic.evaluate_formula(quantifiers, clauses) == target_truth:
                return [Qbf(quantifiers, clauses)]
