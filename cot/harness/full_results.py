"""Complete a default run with the ledger's full figures, for the summary, slides and report.

The default run measures a long claim only on a sample, and defers tests that are long or need a
download. A sample is a regression check, so its own figures are never quoted.
"""

import ast
from collections.abc import Iterable
from typing import Any

from cot.harness.ledger import Entry, Ledger
from cot.harness.results import BaseResult, ClaimResult, Drift, Run, Status
from cot.places import Course, find_checkpoint
from cot.storage.files import hash_files, hash_values


def fill_from_ledger(claim: ClaimResult, ledger: Ledger, run: Run, course: Course) -> ClaimResult:
    """Return the claim with the ledger's figures wherever this run supports them."""
    entry = ledger.get(claim.id) if _can_quote_ledger(claim, run) else None
    updates = {}
    for test_name, result in claim.tests.items():
        is_sampled = bool(claim.sample) and result.status is not Status.NOT_RUN
        needs_ledger = is_sampled or result.deferred
        if needs_ledger and entry and _is_entry_current(entry, test_name, claim, course):
            updates[test_name] = {
                "figures": entry.get_figures(test_name),
                "plots": entry.tests[test_name].plots,
                "transcripts": entry.tests[test_name].transcripts,
                "from_ledger": True,
            }
        elif is_sampled:
            updates[test_name] = _discard_sample(claim, result)
    return claim.with_updates(updates) if updates else claim


def _can_quote_ledger(claim: ClaimResult, run: Run) -> bool:
    """Return whether the claim agrees with the ledger, or was deferred only for a download."""
    # The tolerance of retrained weights is too wide to confirm anything that was not measured.
    is_retrained = any("retrained" in result.weights for result in claim.tests.values())
    if is_retrained or not run.has_lecture_weights:
        return False
    if claim.status is Status.NOT_RUN:
        return claim.deferred and claim.needs_download
    return claim.status is Status.HOLDS and claim.drift is Drift.UNCHANGED


def _is_entry_current(entry: Entry, test_name: str, claim: ClaimResult, course: Course) -> bool:
    """Return whether the test was accepted in full with its current sentence, code and weights."""
    accepted = entry.tests.get(test_name)
    if accepted is None or test_name in entry.outdated or entry.statement != claim.statement:
        return False
    result = claim.tests[test_name]
    return (
        accepted.statement == result.statement
        and accepted.code == hash_code(result.source)
        and accepted.checkpoints == hash_checkpoints(accepted.checkpoints, course)
    )


def hash_code(source: str) -> str:
    """Hash a test function's statements, without its docstring, comments or formatting."""
    function = ast.parse(source.lstrip()).body[0]
    assert isinstance(function, ast.FunctionDef)
    return hash_values([ast.unparse(statement) for statement in function.body[1:]])


def hash_checkpoints(recipe_names: Iterable[str], course: Course) -> dict[str, str]:
    """Hash the committed checkpoint of each recipe that has one."""
    paths = {name: find_checkpoint(course.checkpoints, name) for name in recipe_names}
    return {name: hash_files([path]) for name, path in paths.items() if path.exists()}


def _discard_sample(claim: ClaimResult, result: BaseResult) -> dict[str, Any]:
    """Without full figures, a test that passed on its sample counts as not run."""
    update: dict[str, Any] = {"figures": {}, "plots": [], "transcripts": []}
    if not result.status.is_failure:
        cause = "its sample differs from the ledger"
        if claim.drift is not Drift.MOVED:
            cause = "only a sample ran, and the ledger has no current full figures for it"
        update |= {"status": Status.NOT_RUN, "reason": f"{cause}; add --evidence all"}
    return update
