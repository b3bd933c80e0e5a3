"""Read a formula in DIMACS, the format of SAT solvers, or in QDIMACS, which adds quantifiers.

    c a comment
    p cnf 2 2     the header: 2 variables and 2 clauses
    a 1 0         only in QDIMACS: for all x1,
    e 2 0         there exists an x2, such that
    1 2 0         (x1 or x2) and
    -1 -2 0       (not x1 or not x2)

A literal is a variable's number, negative for "not". A 0 terminates a clause or a quantifier line.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cot.errors import InputError
from cot.pencil.tasks.qbf import Qbf
from cot.pencil.tasks.sat import Sat
from cot.storage.tables import read_text

_MAX_VARIABLES = {"SAT": 60, "QBF": 20}  # a run's length is exponential in the variable count
_MAX_CLAUSES = 1000
_MAX_MEGABYTES = 1


def read_formula(path: Path) -> Sat | Qbf:
    lines = _iterate_lines(path)
    location, fields = next(lines, (str(path), []))
    if fields[:2] != ["p", "cnf"] or len(fields) != 4:
        raise InputError(f"{location}: expected the header 'p cnf VARIABLES CLAUSES'")
    variable_count, clause_count = _parse_integers(fields[2:], location)

    quantifiers: dict[int, str] = {}  # "A" or "E" for each quantified variable, outermost first
    literals: list[int] = []  # a clause may span lines, so they are split into clauses afterwards
    for location, fields in lines:
        if fields[0] not in ("a", "e"):
            literals += _parse_integers(fields, location, variable_count)
            continue
        for variable in filter(None, _parse_integers(fields[1:], location, variable_count)):
            if variable < 0 or variable in quantifiers or literals:
                raise InputError(
                    f"{location}: cannot quantify {variable}; "
                    "each variable is quantified once, without a sign, before the clauses"
                )
            quantifiers[variable] = fields[0].upper()

    clauses = _split_clauses(literals)
    if len(clauses) != clause_count:
        raise InputError(
            f"{path} declares {clause_count} clauses and has {len(clauses)}; "
            "the file may be truncated, or a terminating 0 may be missing"
        )
    return _build_formula(quantifiers, clauses)


def _iterate_lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the location (for error messages) and the fields of each line, skipping comments."""
    if path.stat().st_size > _MAX_MEGABYTES * 2**20:
        raise InputError(f"{path} is larger than the limit of {_MAX_MEGABYTES} MB")
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.lower().split()
        if not fields or fields[0].startswith("c"):
            continue
        if fields[0] == "%":  # SATLIB files end with this line and an extra 0
            return
        yield f"{path}, line {line_number}", fields


def _parse_integers(fields: list[str], location: str, max_variable: int | None = None) -> list[int]:
    for field in fields:
        if not re.fullmatch(r"[-+]?[0-9]{1,9}", field):
            raise InputError(f"{location}: {field[:20]!r} is not an integer of up to 9 digits")
        variable = abs(int(field))
        if max_variable is not None and variable > max_variable:
            raise InputError(
                f"{location}: there is no variable {variable}; the header declares {max_variable}"
            )
    return list(map(int, fields))


def _split_clauses(literals: list[int]) -> list[list[int]]:
    clauses: list[list[int]] = [[]]
    for literal in literals:
        if literal == 0:
            clauses.append([])
        else:
            clauses[-1].append(literal)
    return clauses if clauses[-1] else clauses[:-1]  # the last 0 is optional


def _build_formula(quantifiers: dict[int, str], clauses: list[list[int]]) -> Sat | Qbf:
    """Renumber the variables from 1, in the order in which the procedure should assign them.

    Free variables, which QDIMACS treats as existential, come first, by descending frequency.
    """
    occurrences = Counter(abs(literal) for clause in clauses for literal in clause)
    free = [variable for variable, _ in occurrences.most_common() if variable not in quantifiers]
    variables = [*free, *quantifiers]
    formula_type = "QBF" if quantifiers else "SAT"
    if len(variables) > _MAX_VARIABLES[formula_type] or len(clauses) > _MAX_CLAUSES:
        raise InputError(
            f"the limit for {formula_type} is {_MAX_VARIABLES[formula_type]} variables and "
            f"{_MAX_CLAUSES} clauses, and this formula has {len(variables)} and {len(clauses)}"
        )

    literal_map = {variable: number for number, variable in enumerate(variables, 1)}
    literal_map |= {-variable: -number for variable, number in literal_map.items()}
    literal_sets = [{literal_map[literal] for literal in clause} for clause in clauses]
    renumbered = tuple(tuple(sorted(literals, key=abs)) for literals in literal_sets)
    if quantifiers:
        return Qbf("E" * len(free) + "".join(quantifiers.values()), renumbered)
    return Sat(len(variables), renumbered)
