"""Whether a run has the lecture's figures: from the committed weights, and equal to the ledger's.

Slides and reports that are built from any other run mark its unverified figures as drafts.
"""

from cot.harness.results import ClaimResult, Drift, Run, Status


def list_draft_reasons(run: Run) -> list[str]:
    """Return the reasons why this run's numbers are not the lecture's own, if there are any."""
    drifted_count = sum(claim.drift in (Drift.MOVED, Drift.NEW) for claim in run.claims)
    measured = [claim for claim in run.claims if claim.all_figures and not claim.from_ledger]
    uncompared_count = sum(claim.drift is None for claim in measured)

    reasons = []
    if run.seed != 0:
        reasons.append(f"it used seed {run.seed}")
    if run.edited:
        reasons.append("it was edited after it was saved")
    if run.retrained:
        reasons.append("its models were retrained")
    if run.failure_count:
        reasons.append(f"{run.failure_count} of the claims failed or are stale")
    if drifted_count:
        reasons.append(f"{drifted_count} of the claims differ from the ledger")
    if uncompared_count:
        reasons.append(f"{uncompared_count} of the claims could not be compared with the ledger")
    return reasons


def list_omissions(run: Run) -> list[str]:
    """Return the claims and checks that did not run. They do not make the other figures drafts."""
    not_run = [claim.id for claim in run.claims if not claim.is_available] + run.left_out
    unchecked = []
    for claim in run.claims:
        if claim.is_available and not all(check.is_available for check in claim.checks):
            unchecked.append(claim.id)

    omissions = []
    if not_run:
        omissions.append(f"the claims {', '.join(not_run)}")
    elif not run.whole:
        omissions.append("any claims in other files")
    if unchecked:
        omissions.append(f"some controls or limits of {', '.join(unchecked)}")
    return omissions


def is_draft(claim: ClaimResult, run: Run) -> bool:
    """Return whether a claim's figures may differ from those that the lecture quotes."""
    if run.edited or not run.has_lecture_weights:
        return True
    is_unchanged = claim.status is Status.HOLDS and claim.drift is Drift.UNCHANGED
    return not (is_unchanged or claim.from_ledger)


def describe_provenance(claim: ClaimResult) -> str:
    """Describe which of the claim's figures this run did not measure, if any."""
    if claim.from_ledger and claim.deferred:
        return "The figures are the ledger's. This run did not measure or check them."
    sentences = []
    if claim.from_ledger:
        sentences.append("The figures are the ledger's.")
        sentences.append(f"A sample was checked against it: {claim.sample}")
    names = [name for name, result in claim.tests.items() if result.from_ledger and result.deferred]
    if names:
        sentences.append(f"Its {' and '.join(names)} did not run; those figures are the ledger's.")
    return " ".join(sentences)
