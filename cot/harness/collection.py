"""Collect the claims of a test module, each with its checks, as results that have not run yet."""

import ast
import inspect
from functools import cache
from pathlib import Path
from types import ModuleType

from cot.errors import InputError
from cot.harness.claim import Declaration, TestFunction, get_declaration
from cot.harness.results import ClaimResult

_Fields = dict[str, object]


@cache
def collect_claims(module: ModuleType) -> list[ClaimResult]:
    tests = []
    for member in vars(module).values():
        if declaration := get_declaration(member):
            tests.append((member, declaration))
    claims = [(test, declaration) for test, declaration in tests if declaration.role == "claim"]
    checks: dict[str, list[_Fields]] = {declaration.id: [] for _, declaration in claims}
    for test, declaration in tests:
        id, role = declaration.id, declaration.role
        if id not in checks:
            raise InputError(f"{test.__name__} is a {role} of {id!r}, which is not in its file")
        if role != "claim":
            checks[id].append(_describe_test(test) | {"role": role, "long": declaration.long})
    return [_build_claim(module, test, claim, checks[claim.id]) for test, claim in claims]


def find_claim(module: ModuleType, id: str) -> ClaimResult:
    return next(claim for claim in collect_claims(module) if claim.id == id)


def _build_claim(
    module: ModuleType, test: TestFunction, declaration: Declaration, checks: list[_Fields]
) -> ClaimResult:
    id = declaration.id
    has_control = any(check["role"] == "control" for check in checks)
    if declaration.evidence == "trained" and not has_control:
        raise InputError(f"{id} has no control: add a test marked @control({id!r}) to its file")
    title = inspect.getdoc(module) or Path(str(module.__file__)).stem
    fields = vars(declaration) | _describe_test(test)
    del fields["role"]
    fields |= {
        "paper": declaration.paper.verdict if declaration.paper else None,
        "citation": declaration.paper,
        "chapter": title.partition("\n")[0].rstrip("."),
        "card": any(mark.name == "card" for mark in getattr(test, "pytestmark", [])),
        "checks": checks,
    }
    return ClaimResult.from_fields(fields, f"{id} has an invalid")


def _describe_test(test: TestFunction) -> _Fields:
    """Return a test's sentence, name and source. Reject a comparison that lacks its `assert`."""
    source = inspect.getsource(test)
    for node in ast.walk(ast.parse(source.lstrip())):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare):
            raise InputError(f"{test.__name__} has a comparison with no assert before it")
    first_paragraph = (inspect.getdoc(test) or "").partition("\n\n")[0]
    return {"statement": " ".join(first_paragraph.split()), "test": test.__name__, "source": source}
