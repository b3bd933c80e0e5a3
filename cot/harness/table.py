"""The cells and notes of the table of claims, and its Markdown form. `terminal.py` prints it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from cot.harness.provenance import describe_provenance
from cot.harness.results import NOT_SELECTED, ClaimResult, Status
from cot.stats import Figure

COLUMNS = ["claim", "verdict", "drift", "evidence", "paper"]


def format_cells(claim: ClaimResult) -> list[str]:
    evidence = "illustration" if claim.illustration else claim.evidence
    is_unchecked = claim.citation and not claim.citation.checked
    paper = f"{claim.paper}*" if is_unchecked else claim.paper
    return [claim.id, claim.label, claim.drift or "-", evidence, paper or "-"]


def describe_sample(claim: ClaimResult) -> list[str]:
    if claim.from_ledger:
        return [f"* {describe_provenance(claim)}"]
    if claim.sample and claim.all_figures:
        return [f"* These figures are a sample's, and are not for quoting: {claim.sample}"]
    return []


def list_caveats(claim: ClaimResult) -> list[str]:
    built_in = [f"Built in: {claim.illustration}"] if claim.illustration else []
    return describe_sample(claim) + built_in


def list_warnings(claim: ClaimResult) -> list[str]:
    """Describe the claim's failure, drift and skipped checks."""
    if claim.status is Status.FAILS:
        return [f'"{claim.statement}"', claim.reason, *claim.changes]
    if claim.status is not Status.HOLDS:
        return [claim.reason, *claim.changes]
    lines = list(claim.changes)
    for check in claim.checks:
        if check.status is Status.NOT_RUN and check.reason != NOT_SELECTED:
            lines.append(f"its {check.role} did not run: {check.reason}")
    return lines


def format_job_summary(claims: Sequence[ClaimResult]) -> str:
    """Return the table for the summary page of a job in GitHub Actions."""
    rows = []
    for claim in claims:
        lines = [f"{name} {figure}" for name, figure in claim.figures.items()]
        lines += list_caveats(claim) + list_warnings(claim)
        rows.append([*format_cells(claim), "\n".join(lines)])
    return _format_markdown([*COLUMNS, "figures"], rows)


def format_headline_table(
    claims: Iterable[tuple[str, str, Mapping[str, Figure]]], describe: Callable[[str, str], str]
) -> str:
    """Return the README's table, from the id, the sentence and the figures of each claim."""
    rows = []
    for id, statement, figures in claims:
        lines = [f"{describe(id, name)}: {figure.quoted}" for name, figure in figures.items()]
        rows.append([id, statement, "\n".join(lines)])
    return _format_markdown(["claim", "the sentence on the slide", "measured"], rows)


def _format_markdown(header: list[str], rows: list[list[str]]) -> str:
    separator = ["---"] * len(header)
    lines = [" | ".join(map(escape_markdown, row)) for row in [header, separator, *rows]]
    return "".join(f"| {line} |\n" for line in lines)


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#^@{}])", r"\\\1", text).replace("\n", "<br>")
