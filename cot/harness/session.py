"""The end of a pytest session: compare the results with their ledgers, save them and print them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from cot.errors import InputError
from cot.harness.accept import update_ledger
from cot.harness.drift import compare_with_ledger
from cot.harness.full_results import fill_from_ledger
from cot.harness.ledger import Ledger, read_ledger
from cot.harness.recorder import RETRAIN_MESSAGES, Recorder
from cot.harness.results import NOT_SELECTED, ClaimResult, Drift, Run, Status
from cot.harness.runs import write_run
from cot.harness.table import format_job_summary
from cot.harness.terminal import print_claims
from cot.places import Course
from cot.storage.files import report_write_errors


class SessionFinisher:
    def __init__(self, config: pytest.Config, recorder: Recorder) -> None:
        self.config = config
        self.option = config.option
        self.seed = config.option.cot_seed or 0
        self.recorder = recorder
        self.claims: dict[str, ClaimResult] = {}  # by id
        self.entries: Ledger = {}  # of all the ledgers
        self.displayed_claims: list[ClaimResult] = []
        self.uncollected_ids: list[str] = []  # in a ledger, but their files were not collected
        self.notes: list[str] = []  # lines to print below the table
        self.failures: list[str] = []  # reasons to fail the run even if every test passes

    @pytest.hookimpl(tryfirst=True)  # before --junitxml writes its file
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_usage_error = session.exitstatus == pytest.ExitCode.USAGE_ERROR
        if hasattr(self.config, "workerinput") or self.option.collectonly or is_usage_error:
            return
        collection = self.recorder.collection
        self.claims = {claim.id: self.recorder.add_outcomes(claim) for claim in collection.claims}
        pytest_passed = session.exitstatus == pytest.ExitCode.OK
        if pytest_passed and self.claims:  # as after pytest.exit(returncode=0)
            self.failures += self.recorder.errors
        for claim in self.claims.values():
            self._check_claim(claim, pytest_passed)
        ledger_paths = sorted(set(collection.ledger_paths.values()))
        for path in ledger_paths:
            with self._record_errors():
                self._check_ledger(path, pytest_passed)

        claims = list(self.claims.values())
        has_outdated_weights = any(claim.uses_outdated_weights for claim in claims)
        has_all_files = all(self._has_collected_all(path.parent) for path in ledger_paths)
        run = Run.model_construct(
            seed=self.seed,
            retrained=self.option.cot_retrain or has_outdated_weights,
            whole=bool(claims) and has_all_files,
            left_out=self.uncollected_ids,
            errors=self.recorder.errors,
            claims=claims,
        )
        self.displayed_claims = [self._select_figures(claim, run) for claim in run.claims]
        if self.option.cot_claims_json:
            with self._record_errors():
                write_run(self.config.invocation_params.dir / self.option.cot_claims_json, run)
        if run.claims and os.environ.get("GITHUB_STEP_SUMMARY"):
            path = Path(os.environ["GITHUB_STEP_SUMMARY"])
            with self._record_errors(), report_write_errors(path), path.open("a") as file:
                file.write(format_job_summary(self.displayed_claims) + "\n")
        if self.failures and pytest_passed:
            self._report_failure()
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.displayed_claims:
            notes = self.config.stash[RETRAIN_MESSAGES] + self.notes
            ledger_paths = self.recorder.collection.ledger_paths
            print_claims(terminalreporter, self.displayed_claims, ledger_paths, notes)
        for failure in self.failures:
            terminalreporter.write_line(f"This run fails. {failure}", red=True)

    @contextmanager
    def _record_errors(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.failures.append(str(error))

    def _check_claim(self, claim: ClaimResult, pytest_passed: bool) -> None:
        if pytest_passed and claim.status.is_failure:  # pytest passes a run with an xfail test
            self.failures.append(f"{claim.id} fails")
        for result in claim.tests.values():
            if result.status is Status.NOT_RUN and result.reason != NOT_SELECTED:
                if self.option.cot_evidence == "all":
                    self.failures.append(f"--evidence all: {claim.id} did not run: {result.reason}")
                elif result.skipped and self.option.cot_strict_drift:
                    self.failures.append(f"--strict-drift: {result.test} was skipped")

    def _check_ledger(self, path: Path, pytest_passed: bool) -> None:
        entries = read_ledger(path)
        collection = self.recorder.collection
        samples = collection.extra_samples
        # A sample precedes its full measurement, which is therefore accepted last.
        claims = [self.recorder.add_outcomes(sample, is_extra=True) for sample in samples]
        claims += self.claims.values()
        claims = [claim for claim in claims if collection.ledger_paths[claim.id] == path]
        compared = [compare_with_ledger(claim, entries, self.seed) for claim in claims]
        self.claims |= {claim.id: claim for claim in compared}
        self.entries |= entries

        missing_ids = [id for id in entries if id not in collection.ledger_paths]
        removed_ids = []  # in the ledger, but in no test file
        if self._has_collected_all(path.parent):
            removed_ids = missing_ids
        else:
            self.uncollected_ids += missing_ids
        if self.recorder.has_skipped_file and missing_ids and self.option.cot_strict_drift:
            ids = ", ".join(missing_ids)
            self.failures.append(f"--strict-drift: a skipped file may define {ids}")

        if not self.option.cot_accept:
            self._report_drift(compared, removed_ids)
        elif pytest_passed and not self.failures:
            self.notes += update_ledger(path, entries, compared, removed_ids)
            self.entries |= read_ledger(path)
        else:
            raise InputError(f"--accept refused: the run has failures, so {path} is unchanged")

    def _report_drift(self, claims: list[ClaimResult], removed_ids: list[str]) -> None:
        drifted = []
        for claim in claims:
            if claim.status is Status.HOLDS and claim.drift is not Drift.UNCHANGED:
                drifted.append(f"{claim.id} ({claim.drift})")
        drifted += [f"{id} (vanished)" for id in removed_ids]
        if drifted:
            hint = "; if that is intended, run with --accept" if self.seed == 0 else ""
            messages = self.failures if self.option.cot_strict_drift else self.notes
            messages.append(f"The ledger differs on {', '.join(drifted)}{hint}")

    def _has_collected_all(self, directory: Path) -> bool:
        """Return whether pytest collected every test file in `directory`."""
        ignores_files = self.option.ignore or self.option.ignore_glob
        is_filtered = ignores_files or self.config.getoption("lf", False)  # --last-failed
        if self.recorder.errors or self.recorder.has_skipped_file or is_filtered:
            return False
        start = self.config.invocation_params.dir
        requested = [(start / argument).resolve() for argument in self.config.args]
        return any(directory.resolve().is_relative_to(path) for path in requested)

    def _select_figures(self, claim: ClaimResult, run: Run) -> ClaimResult:
        """Return a sampled claim with the ledger's full figures, if its sample agrees."""
        if not claim.sample or claim.status is not Status.HOLDS:
            return claim
        course = Course(self.recorder.collection.ledger_paths[claim.id].parent)
        filled = fill_from_ledger(claim, self.entries, run, course)
        return filled if filled.from_ledger and filled.verdict is claim.verdict else claim

    def _report_failure(self) -> None:
        """Add a failed test, so that pytest's last line and its JUnit file show the failure."""
        location = ("claims", None, "the verdict on the run")
        message = "\n".join(self.failures)
        report = pytest.TestReport("claims::verdict", location, {}, "failed", message, "call")
        plugins = self.config.pluginmanager
        # The terminal would show a progress of over 100%, and --last-failed would never clear it.
        terminal = plugins.get_plugin("terminalreporter")
        excluded = list(filter(None, [terminal, plugins.get_plugin("lfplugin")]))
        plugins.subset_hook_caller("pytest_runtest_logreport", excluded)(report=report)
        if terminal:
            terminal.stats.setdefault("failed", []).append(report)
