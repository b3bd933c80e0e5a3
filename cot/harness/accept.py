"""`--accept`: write what a run measured into the ledger."""

from difflib import unified_diff
from pathlib import Path

from cot.errors import InputError
from cot.harness import ledger
from cot.harness.full_results import hash_checkpoints, hash_code
from cot.harness.ledger import AcceptedTest, Entry, Ledger, Measurement
from cot.harness.results import ClaimResult, Drift, Status, get_test_name
from cot.harness.tolerance import accept_figure
from cot.places import Course

_MAX_DIFF_WIDTH = 200  # a plotted line or a transcript can have thousands of characters


def update_ledger(
    path: Path, old: Ledger, claims: list[ClaimResult], removed_ids: list[str]
) -> list[str]:
    """Accept `claims` in order into the ledger at `path`, and return the lines of the diff."""
    if any(claim.uses_outdated_weights for claim in claims):
        raise InputError("--accept refused: first commit the retrained weights listed above")
    new = {id: entry for id, entry in old.items() if id not in removed_ids}
    passed = [claim for claim in claims if claim.status is Status.HOLDS]
    sampled_ids = {claim.id for claim in passed if claim.sample}
    for claim in passed:
        new[claim.id] = accept_claim(claim, new.get(claim.id), Course(path.parent))
        if claim.id not in sampled_ids:  # a previous run's sample cannot confirm these full figures
            new[claim.id].sample = None
    ledger.write_ledger(path, new)

    before = ledger.serialize_ledger(old).splitlines()
    after = ledger.serialize_ledger(new).splitlines()
    diff = unified_diff(before, after, str(path), "accepted", lineterm="")
    lines = [line[:_MAX_DIFF_WIDTH] for line in diff] or [f"{path}: no change"]
    if outdated_ids := [id for id, entry in new.items() if entry.outdated]:
        lines.append(
            f"Some full figures of {', '.join(outdated_ids)} predate an accepted change, and are "
            "not quoted until you run with --accept --evidence all"
        )
    return lines


def accept_claim(claim: ClaimResult, entry: Entry | None, course: Course) -> Entry:
    """Return the new entry of a claim that was compared with `entry`.

    Tests that were not measured in full keep their figures. If the claim has drifted, they are
    marked as outdated, so that no slide quotes them until they are measured again.
    """
    entry = entry or Entry(statement=claim.statement, figures={})
    outdated = set(entry.outdated)
    if claim.drift is not Drift.UNCHANGED:
        outdated |= entry.test_names
    if claim.sample:
        update = {"sample": _merge_measurement(claim, entry.sample, course)}
    else:
        update = dict(_merge_measurement(claim, entry, course))
        outdated -= {name for name, result in claim.tests.items() if result.status is Status.HOLDS}
    # Track only the tests whose full figures a default run may take from the ledger.
    if claim.sample or entry.sample or claim.needs_download:
        outdated &= claim.tests.keys()
    else:
        outdated &= {name for name, result in claim.tests.items() if result.long}
    return entry.model_copy(update={**update, "outdated": sorted(outdated)})


def _merge_measurement(claim: ClaimResult, old: Measurement | None, course: Course) -> Measurement:
    """Return the tests that passed as they were measured, and the others as they are in `old`."""
    old = old or Measurement(statement=claim.statement, figures={})
    kept = {name for name, result in claim.tests.items() if result.status is not Status.HOLDS}
    new = Measurement(statement=claim.statement, figures={})

    for name, figure in claim.all_figures.items():
        new.figures[name] = accept_figure(figure, old.figures.get(name))
    for name, accepted in old.figures.items():
        if get_test_name(name) in kept:
            new.figures.setdefault(name, accepted)

    for name, result in claim.tests.items():
        if name not in kept:
            new.tests[name] = AcceptedTest(
                statement=result.statement,
                code=hash_code(result.source),
                checkpoints=hash_checkpoints(result.checkpoints, course),
                plots=result.plots,
                # A ledger is committed, and downloaded data may not be redistributed.
                transcripts=[] if claim.needs_download else result.transcripts,
            )
        elif name in old.tests:
            new.tests[name] = old.tests[name]
    for label, values in old.plot_excerpts.items():
        if get_test_name(label.partition(":")[0]) in kept:
            new.plot_excerpts[label] = values
    return new
