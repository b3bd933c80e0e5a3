"""Write the report: a page with the lecture and its evidence, plots, JSON and LaTeX macros."""

import json
import re
from itertools import groupby
from pathlib import Path

from markdown_it import MarkdownIt
from markupsafe import Markup
from tqdm import tqdm

from cot.documents import plots
from cot.documents.pages import render_template
from cot.harness.labels import Labels
from cot.harness.provenance import describe_provenance, is_draft, list_draft_reasons, list_omissions
from cot.harness.results import ClaimResult, Run, qualify_name
from cot.harness.table import format_headline_table
from cot.slides.build.charts import RATE_LABEL, Picture, get_rates, list_charts
from cot.slides.build.reference_resolver import Lecture, resolve_lecture
from cot.slides.build.source_parser import LectureSource
from cot.storage.migrations import FORMAT_VERSION, list_report_plots
from cot.storage.outputs import OutputDirectory

REPORT_FILES = ["index.html", "numbers.json", "numbers.tex"]
_HEADLINE_TABLE = "headline.md"
_HEADLINE_PLOT = "plots/headline"
_MARKDOWN = MarkdownIt("js-default")  # enables tables, and escapes raw HTML
_SPEAKER_ONLY = re.compile(r"^In the room:.*?(\n\n|\Z)", re.DOTALL | re.MULTILINE)
# An undefined key is a LaTeX error, so that no slide silently shows a blank.
_LOOKUP_MACRO = (
    r"\newcommand\cotlookup[1]{\ifcsname cot@#1\endcsname\csname cot@#1\endcsname"
    r"\else\textbf{??}\PackageError{cot}{no figure #1}"
    r"{numbers.json has the names. Some need --evidence all.}\fi}"
)


def build_report(source: LectureSource, run: Run, outputs: OutputDirectory) -> Lecture:
    charts_by_claim = {claim.id: list_charts(claim, run, source.labels) for claim in run.claims}
    charts = [chart for claim_charts in charts_by_claim.values() for chart in claim_charts]
    core_claims = [claim for claim in run.claims if claim.card and claim.figures]
    names = [name for chart in charts for name in plots.list_plot_files(f"plots/{chart.name}")]
    if core_claims:
        names += [_HEADLINE_TABLE, *plots.list_plot_files(_HEADLINE_PLOT)]
    outputs.check_conflicts(names)
    # Remove a previous report's other plots, so that no slide keeps including a stale one.
    for name in {_HEADLINE_TABLE, *outputs.checksums, *list_report_plots(outputs.path)}:
        if name not in names and (name == _HEADLINE_TABLE or Path(name).parent == Path("plots")):
            outputs.remove_file(name)

    svgs = {}
    for chart in tqdm(charts, "plots", leave=False, unit="plot", delay=1):
        svgs[chart.name] = plots.save_plot(chart.draw(), outputs, f"plots/{chart.name}")
    if core_claims:
        _write_headline(core_claims, run, source.labels, outputs)
    outputs.write_file("numbers.json", _format_numbers_json(run, charts, source.labels))
    outputs.write_file("numbers.tex", _format_macros(run))

    def render_svg(picture: Picture) -> bytes:
        return svgs.get(picture.name) or plots.render_plot(picture.draw(), "svg")  # a diagram

    lecture = resolve_lecture(source, run)
    claim_groups = groupby(run.claims, key=lambda claim: claim.chapter)
    page = render_template(
        "report.html",
        title=source.title,
        chapters=lecture.chapters,
        claim_groups=[(title, list(claims)) for title, claims in claim_groups],
        draft_reasons=list_draft_reasons(run),
        omissions=list_omissions(run),
        charts_by_claim=charts_by_claim,
        render_svg=render_svg,
        render_markdown=lambda text: Markup(_MARKDOWN.render(_SPEAKER_ONLY.sub("", text))),
        render_inline=lambda text: Markup(_MARKDOWN.renderInline(text)),
        describe=source.labels.describe_figure,
        describe_provenance=describe_provenance,
        qualify_name=qualify_name,
    )
    outputs.write_file("index.html", page)
    return lecture


def _write_headline(
    claims: list[ClaimResult], run: Run, labels: Labels, outputs: OutputDirectory
) -> None:
    """Write the README's table and plot of the core claims, which are those marked `card`."""
    rows = [(claim.id, claim.statement, claim.figures) for claim in claims]
    table = format_headline_table(rows, labels.describe_figure)
    bars = []
    for claim in claims:
        first_rates = list(get_rates(claim).items())[:2]
        bars += [(labels.describe_figure(claim.id, name), figure) for name, figure in first_rates]
    canvas = plots.draw_bar_chart(bars, RATE_LABEL)
    if any(is_draft(claim, run) for claim in claims):
        table = f"**Not the lecture's numbers.**\n\n{table}"
        plots.add_draft_watermark(canvas)
    outputs.write_file(_HEADLINE_TABLE, table)
    plots.save_plot(canvas, outputs, _HEADLINE_PLOT)


def _format_numbers_json(run: Run, charts: list[Picture], labels: Labels) -> str:
    figures = {}
    descriptions = {}
    for claim in run.claims:
        id = claim.id
        figures[id] = {name: figure._asdict() for name, figure in claim.all_figures.items()}
        descriptions[id] = {name: labels.describe_figure(id, name) for name in figures[id]}
    captions = {chart.name: chart.caption for chart in charts}
    illustrations = {claim.id: claim.illustration for claim in run.claims if claim.illustration}
    provenance = {claim.id: describe_provenance(claim) for claim in run.claims}
    numbers = {
        "format": FORMAT_VERSION,
        "lecture": not list_draft_reasons(run),
        "caveats": list_draft_reasons(run),
        "left_out": list_omissions(run),
        "claims": figures,
        "descriptions": descriptions,
        "illustrations": illustrations,
        "from_ledger": {id: text for id, text in provenance.items() if text},
        "plots": list(captions),
        "captions": captions,
    }
    return json.dumps(numbers, indent=1)


def _format_macros(run: Run) -> str:
    r"""Define `\cotfigure`, `\cotlow`, `\cothigh`, `\cotcount` and `\cotillustration`."""
    lines = [_LOOKUP_MACRO]
    for field in ("figure", "low", "high", "count"):
        lines.append(rf"\newcommand\cot{field}[2]{{\cotlookup{{#1/#2/{field}}}}}")
    for reason in list_draft_reasons(run):
        lines.append(rf"\PackageWarning{{cot}}{{Not the lecture's numbers: {reason}}}")
    for claim in run.claims:
        if claim.from_ledger and claim.deferred:
            lines.append(rf"\PackageWarning{{cot}}{{From the ledger, and not run: {claim.id}}}")
        mark = r"\textsuperscript{draft}" if is_draft(claim, run) else ""
        for name, figure in claim.all_figures.items():
            fields = {
                "figure": figure.quoted,
                "low": figure.format_number(figure.low),
                "high": figure.format_number(figure.high),
                "count": f"{figure.n:,}",
            }
            for field, text in fields.items():
                lines.append(_define_key(f"{claim.id}/{name}/{field}", _escape_number(text) + mark))
    lines.append(r"\newcommand\cotillustration[1]{\cotlookup{#1/illustration}}")
    for claim in run.claims:
        if claim.illustration is not None:  # None is unknown, so the key stays undefined
            footnote = f"An illustration. {claim.illustration}" if claim.illustration else ""
            lines.append(_define_key(f"{claim.id}/illustration", _escape_text(footnote)))
    return "\n".join(lines) + "\n"


def _define_key(key: str, latex: str) -> str:
    return rf"\expandafter\def\csname cot@{key}\endcsname{{{latex}}}"


def _escape_text(text: str) -> str:
    """Replace each special character by its code point, so that none can act as a command."""
    one_line = " ".join(text.split())
    return re.sub(r"[\\{}$&#^_~%<>|]", lambda match: rf"\symbol{{{ord(match[0])}}}", one_line)


def _escape_number(number: str) -> str:
    """Make `number` render the same in text mode and in math mode."""
    number = number.replace("%", r"\%")
    number = number.replace(",", "{,}")
    number = number.replace(" points", r"\mbox{ points}")
    return re.sub("^-", r"\\ensuremath{-}", number)
