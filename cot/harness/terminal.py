"""The "claims" section of pytest's output: a table, or for many claims a line for each."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from textwrap import wrap

import pytest

from cot.errors import InputError
from cot.harness import table
from cot.harness.labels import Labels, read_labels
from cot.harness.results import NOT_SELECTED, ClaimResult, Drift, Status
from cot.places import Course
from cot.storage.tables import align_columns

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")  # in a headline
_BUDGET_SECONDS = 25
_MAX_TABLE_ROWS = 8  # with more claims, the table of all their figures would not fit on a screen
_START_TIME = time.perf_counter()
_INDENT = "    "
_NO_BREAK = "\0"  # replaces a space at which a line must not be wrapped
_UNCONTROLLED_NOTE = "uncontrolled: the claim's test passed, but a control of it did not run."


def print_claims(
    reporter: pytest.TerminalReporter,
    claims: Sequence[ClaimResult],
    ledger_paths: Mapping[str, Path],
    notes: Sequence[str],
) -> None:
    """`ledger_paths` are by claim id. `notes` are lines to print below the claims."""
    option = reporter.config.option
    verbose = option.verbose > 0
    selected = [claim for claim in claims if claim.reason != NOT_SELECTED or claim.all_figures]
    reporter.section("claims")
    if verbose or len(selected) <= _MAX_TABLE_ROWS:
        _print_table(reporter, selected, verbose)
        footer = _format_table_footer(selected, verbose)
    else:
        labels, errors = _load_labels(ledger_paths)
        _print_summary(reporter, selected, labels)
        footer = errors + _format_summary_footer(selected)

    verdict_counts = Counter(claim.label for claim in claims)
    totals = ", ".join(f"{count} {label}" for label, count in verdict_counts.items())
    duration = f"{time.perf_counter() - _START_TIME:.1f} s"
    if option.cot_evidence != "all" and not option.cot_slow:
        duration += f" of the {_BUDGET_SECONDS} s budget"
    for line in ["", *notes, *footer, f"Claims: {totals}. Took {duration}."]:
        reporter.write_line(line)


def _print_row(
    reporter: pytest.TerminalReporter, row: str, verdict: Status, drifted: bool, details: list[str]
) -> None:
    color = "red" if verdict.is_failure else "yellow"
    if verdict is Status.HOLDS and not drifted:
        color = "green"
    reporter.write_line(row, **{color: True})
    width = reporter.config.get_terminal_writer().fullwidth - len(_INDENT)
    for paragraph in details:
        for line in wrap(paragraph, width, break_long_words=False, break_on_hyphens=False):
            reporter.write_line(_INDENT + line.replace(_NO_BREAK, " "))


def _print_table(
    reporter: pytest.TerminalReporter, claims: list[ClaimResult], verbose: bool
) -> None:
    header, *rows = align_columns([table.COLUMNS, *map(table.format_cells, claims)])
    reporter.write_line(header, bold=True)
    for claim, row in zip(claims, rows, strict=True):
        details = []
        if verbose and claim.status is not Status.FAILS:  # a failure's warnings quote the sentence
            details.append(f'"{claim.statement}"')
        figures = claim.all_figures if verbose else claim.figures
        texts = [f"{name} {figure}".replace(" ", _NO_BREAK) for name, figure in figures.items()]
        details += ["   ".join(texts), *table.list_caveats(claim)]
        if verbose and claim.real:
            details.append(f"On real models: {', '.join(claim.real)}")
        details += table.list_warnings(claim)
        _print_row(reporter, row, claim.verdict, bool(claim.changes), details)


def _format_table_footer(claims: list[ClaimResult], verbose: bool) -> list[str]:
    lines = ["In brackets: the count and the 95% interval. differs: it shows less than its paper."]
    if any(claim.citation and not claim.citation.checked for claim in claims):
        lines.append("* The quotation was not checked against the paper's own text.")
    if any(claim.verdict is Status.UNCONTROLLED for claim in claims):
        lines.append(_UNCONTROLLED_NOTE)
    if not verbose:
        lines.append("Add -v for each claim's sentence.")
    checks = [check for claim in claims if claim.status is Status.HOLDS for check in claim.checks]
    if deselected_count := sum(check.reason == NOT_SELECTED for check in checks):
        lines.append(f"{deselected_count} controls and limits of these claims were not selected.")
    return lines


def _load_labels(ledger_paths: Mapping[str, Path]) -> tuple[dict[str, Labels], list[str]]:
    """Return the labels by claim id, and any errors, which must not suppress the results."""
    by_ledger = {}
    errors = []
    for path in sorted(set(ledger_paths.values())):
        try:
            by_ledger[path] = read_labels(Course(path.parent).lecture)
        except InputError as error:
            errors.append(str(error))
    return {id: by_ledger.get(path, Labels()) for id, path in ledger_paths.items()}, errors


def _print_summary(
    reporter: pytest.TerminalReporter, claims: list[ClaimResult], labels: dict[str, Labels]
) -> None:
    for chapter, chapter_claims in groupby(claims, key=lambda claim: claim.chapter):
        reporter.write_line(chapter, bold=True)
        for claim in chapter_claims:
            holds = claim.status is Status.HOLDS
            has_drift = holds and claim.drift in (Drift.MOVED, Drift.NEW)
            verdict = claim.label + ("+" if holds and claim.illustration else "")
            if has_drift:
                verdict += f", {claim.drift}"
            row = f" {claim.id:30} {verdict:7} {_format_headline(claim, labels[claim.id])}"
            details = table.list_warnings(claim) if claim.status.is_failure or claim.changes else []
            if claim.status.is_failure:
                details += table.describe_sample(claim)
                for name, figure in claim.all_figures.items():
                    details.append(f"{labels[claim.id].describe_figure(claim.id, name)}: {figure}")
            _print_row(reporter, row, claim.verdict, has_drift, details)


def _format_headline(claim: ClaimResult, labels: Labels) -> str:
    """Return the claim's headline with its figures substituted, or else its first figure."""
    if not claim.figures:
        return claim.reason
    if claim.sample and not claim.from_ledger:
        return "on a sample only; --evidence all measures it"
    texts = {name: figure.quoted for name, figure in claim.figures.items()}
    texts |= {f"{name}.n": f"{figure.n:,}" for name, figure in claim.figures.items()}
    template = labels.headlines.get(claim.id, "")
    if template and all(name in texts for name in PLACEHOLDER.findall(template)):
        return PLACEHOLDER.sub(lambda match: texts[match[1]], template)
    name = min(claim.figures, key=lambda name: name == "chance")  # prefer any other to "chance"
    return f"{labels.describe_figure(claim.id, name)}: {texts[name]}"


def _format_summary_footer(claims: list[ClaimResult]) -> list[str]:
    lines = []
    if any(claim.sample for claim in claims):
        lines.append("* Only a sample ran. --evidence all measures the claim in full.")
    if any(claim.from_ledger for claim in claims):
        lines.append(
            "  The figure is the ledger's full one, and the sample was checked against it."
        )
    if any(claim.status is Status.HOLDS and claim.illustration for claim in claims):
        lines.append("+ An illustration: we built its effect in, so it is no evidence.")
    if any(claim.verdict is Status.UNCONTROLLED for claim in claims):
        lines.append(_UNCONTROLLED_NOTE)
    lines.append("-v shows each sentence, every figure with its interval, and what was built in.")
    return lines
