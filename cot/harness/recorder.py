"""Collect a pytest session's claims, and convert the reports of its tests into results."""

from collections import Counter
from collections.abc import Generator
from functools import reduce
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from pydantic import Field

from cot.errors import make_unknown_name_error
from cot.harness.claim import Declaration, get_declaration
from cot.harness.collection import collect_claims
from cot.harness.figures import Figures
from cot.harness.ledger import find_ledger_path
from cot.harness.results import ClaimResult, Outcome, Schema, Status

if TYPE_CHECKING:
    from cot.training.store import LoadedWeights

FIGURES = pytest.StashKey[Figures]()  # in a test item's stash
RETRAIN_MESSAGES = pytest.StashKey[list[str]]()  # the store's `messages` about retrained models
LOADED_WEIGHTS = pytest.StashKey[list["LoadedWeights"]]()  # by the running test

# `--accept --evidence all` runs a claim's tests twice, with this parameter true for the sample.
# Only a sample that is accepted together with the full figures can confirm them.
SAMPLE_PARAMETER = "cot_is_sample"


class StaleFailure(pytest.fail.Exception):  # type: ignore[name-defined, misc]
    """Fails a test whose checkpoint is outdated, and whose recipe is too slow to retrain now."""


class OptionSkip(pytest.skip.Exception):  # type: ignore[name-defined, misc]
    """Skips a test because of the run's options, as opposed to a test that skips itself."""


class DeferredSkip(OptionSkip):
    """Skips a test that is too long for the default run, or that needs a download."""


def is_extra_sample(item: pytest.Item) -> bool:
    return hasattr(item, "callspec") and bool(item.callspec.params.get(SAMPLE_PARAMETER))


class _Collection(Schema):
    """The collected claims. In a parallel run, the workers send this to the controller."""

    claims: list[ClaimResult] = Field(default_factory=list)
    extra_samples: list[ClaimResult] = Field(default_factory=list)
    ledger_paths: dict[str, Path] = Field(default_factory=dict)  # by claim id
    file_node_ids: dict[str, str] = Field(default_factory=dict)  # by claim id


class Recorder:
    """A plugin object. Under pytest-xdist, each worker's recorder reports to the controller's."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.collection = _Collection.model_construct()
        self.must_send_collection = hasattr(config, "workerinput")
        # {(claim id, function name, is_extra_sample): {node id: outcome}}
        self.outcomes: dict[tuple[str, str, bool], dict[str, Outcome]] = {}
        self.crashed_node_ids: set[str] = set()  # the tests that failed with no outcome
        self.errors: list[str] = []  # why the run is incomplete
        self.has_skipped_file = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.errors.append(f"{report.nodeid} could not be collected")
        if report.skipped:  # its claims must not count as deleted
            self.has_skipped_file = True

    @pytest.hookimpl(tryfirst=True)  # to see every claim, before -k and -m deselect some
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        collection = self.collection
        declarations: dict[pytest.Item, Declaration] = {}
        modules = {}
        for item in items:
            if isinstance(item, pytest.Function) and (declared := get_declaration(item.function)):
                declarations[item] = declared
                modules[item.path] = item.module
                collection.file_node_ids[declared.id] = item.nodeid.partition("::")[0]

        is_quick = self.config.option.cot_evidence == "quick"
        collected_ids = {declaration.id for declaration in declarations.values()}
        extra_ids = {declarations[item].id for item in declarations if is_extra_sample(item)}
        for path in sorted(modules):
            ledger_path = find_ledger_path(path.parent, self.config.rootpath)
            for claim in collect_claims(modules[path]):
                sample = claim.sample if is_quick and claim.id in collected_ids else ""
                collection.claims.append(claim.model_copy(update={"sample": sample}))
                collection.ledger_paths[claim.id] = ledger_path
                if claim.id in extra_ids:
                    collection.extra_samples.append(claim)
        self._check_unique_ids(declarations)
        items.sort(key=is_extra_sample)  # last, so that they cannot affect the full figures
        if self.config.option.cot_claim:
            self._select_claims(items, declarations)

    def _check_unique_ids(self, declarations: dict[pytest.Item, Declaration]) -> None:
        # item_counts detects a parametrized claim. definition_counts includes unselected claims.
        item_counts = Counter(
            declaration.id
            for item, declaration in declarations.items()
            if declaration.role == "claim" and not is_extra_sample(item)
        )
        definition_counts = Counter(claim.id for claim in self.collection.claims)
        for id, total in (item_counts | definition_counts).items():
            if total > 1:
                raise pytest.UsageError(f"a claim must be one test, but {total} have the id {id}")

    def _select_claims(
        self, items: list[pytest.Item], declarations: dict[pytest.Item, Declaration]
    ) -> None:
        """Deselect every test except the claims that --claim names, and their checks."""
        selected_ids = self.config.option.cot_claim
        known_ids = list(self.collection.ledger_paths)
        for id in selected_ids:
            if id not in known_ids:
                raise pytest.UsageError(str(make_unknown_name_error(id, known_ids, "claim")))
        selected = [item for item in declarations if declarations[item].id in selected_ids]
        self.config.hook.pytest_deselected(items=[item for item in items if item not in selected])
        items[:] = selected

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Attach a test's outcome and figures to its report, which also reaches the controller."""
        report = yield
        if self.must_send_collection:  # with the first report, since the worker may crash later
            vars(report)["cot_collection"] = self.collection.model_dump(mode="json")
            self.must_send_collection = False
        if not isinstance(item, pytest.Function):
            return report
        declaration = get_declaration(item.function)
        # A setup or teardown has an outcome only if it did not pass.
        if declaration and (call.when == "call" or not report.passed):
            loaded = item.config.stash[LOADED_WEIGHTS]
            committed = [weights for weights in loaded if weights.origin == "committed"]
            update = {
                **vars(item.stash.get(FIGURES, Figures())),
                "weights": sorted({weights.origin for weights in loaded}),
                "checkpoints": sorted({weights.recipe_name for weights in committed}),
            }
            outcome = _classify_error(call.excinfo).model_copy(update=update)
            key = [declaration.id, item.function.__name__, is_extra_sample(item)]
            vars(report)["cot"] = [key, outcome.model_dump(mode="json")]
            item.user_properties.append(("claim", declaration.id))  # --junitxml saves these
            for name, figure in outcome.figures.items():
                for field in ("value", "n", "low", "high"):
                    item.user_properties.append((f"{name}.{field}", getattr(figure, field)))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "cot_collection"):
            self.collection = _Collection.model_validate(report.cot_collection)
        if hasattr(report, "cot"):
            key, fields = report.cot
            outcome = Outcome.model_validate(fields)
            # Subtests and a failed teardown report the same node again, with the figures so far.
            cases = self.outcomes.setdefault(tuple(key), {})
            cases[report.nodeid] = _select_worse(outcome, cases.get(report.nodeid, outcome))
        elif report.failed:  # the worker process died before it could attach an outcome
            self.crashed_node_ids.add(report.nodeid.partition("[")[0])

    def pytest_keyboard_interrupt(self) -> None:
        """pytest also calls this for `pytest.exit`, and for an error in collection."""
        self.errors.append("pytest stopped before the last test")

    def pytest_internalerror(self) -> None:
        self.errors.append("pytest stopped with an internal error")

    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workeroutput"):  # a worker that ran no test has sent no report
            collection = self.collection.model_dump(mode="json")
            self.config.workeroutput["cot"] = [collection, self.config.stash[RETRAIN_MESSAGES]]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self.errors.append(f"the worker process {node.gateway.id} crashed ({error})")
        if "cot" in getattr(node, "workeroutput", {}):
            collection, messages = node.workeroutput["cot"]
            self.collection = _Collection.model_validate(collection)
            self.config.stash[RETRAIN_MESSAGES] += messages

    def add_outcomes(self, claim: ClaimResult, is_extra: bool = False) -> ClaimResult:
        """Return a collected claim, or extra sample, with the outcomes of its tests."""
        updates = {}
        file_node_id = self.collection.file_node_ids.get(claim.id)
        for test_name, result in claim.tests.items():
            if f"{file_node_id}::{result.test}" in self.crashed_node_ids:
                updates[test_name] = {"status": Status.FAILS, "reason": "its process crashed"}
            elif cases := self.outcomes.get((claim.id, result.test, is_extra)):
                outcomes = [cases[node_id] for node_id in sorted(cases)]
                updates[test_name] = dict(reduce(_merge_outcomes, outcomes))
        return claim.with_updates(updates)


def _classify_error(error: pytest.ExceptionInfo[BaseException] | None) -> Outcome:
    if error is None:
        return Outcome(status=Status.HOLDS, reason="")
    if error.errisinstance(pytest.skip.Exception):
        return Outcome(
            status=Status.NOT_RUN,
            reason=str(error.value).partition("\n")[0],
            skipped=not error.errisinstance(OptionSkip),
            deferred=error.errisinstance(DeferredSkip),
        )
    if error.errisinstance(StaleFailure):
        return Outcome(status=Status.STALE, reason=str(error.value).partition("\n")[0])
    reason = error.exconly(tryshort=True).partition("\n")[0]
    return Outcome(status=Status.FAILS, reason=reason, refuted=error.errisinstance(AssertionError))


def _select_worse(first: Outcome, second: Outcome) -> Outcome:
    return min(first, second, key=lambda outcome: list(Status).index(outcome.status))


def _merge_outcomes(previous: Outcome, current: Outcome) -> Outcome:
    """Combine two cases of a parametrized test: the worse status, and the figures of both."""
    figures = dict(previous.figures)
    for name, figure in current.figures.items():
        if name in figures:  # add the first unused numeric suffix
            name = next(f"{name}-{i}" for i in count(2) if f"{name}-{i}" not in figures)
        figures[name] = figure
    merged = {
        "figures": figures,
        "weights": sorted({*previous.weights, *current.weights}),
        "checkpoints": sorted({*previous.checkpoints, *current.checkpoints}),
    }
    return _select_worse(current, previous).model_copy(update=merged)
