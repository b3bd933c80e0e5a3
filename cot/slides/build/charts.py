"""A claim's plots, with the captions, extra bars and reference lines from figures.toml."""

from collections.abc import Callable
from functools import partial
from textwrap import fill
from typing import NamedTuple

from matplotlib.figure import Figure as Canvas

from cot.documents import plots
from cot.harness.labels import Labels
from cot.harness.provenance import is_draft
from cot.harness.results import BarPlot, ClaimResult, LinePlot, Plot, Run
from cot.stats import Figure

RATE_LABEL = "%, with 95% interval"


class Picture(NamedTuple):
    name: str  # the file's stem
    caption: str
    alt_text: str
    draw: Callable[[], Canvas]


def list_charts(claim: ClaimResult, run: Run, labels: Labels) -> list[Picture]:
    """Return the plots that `claim` recorded, or by default one bar chart of its figures."""
    recorded = [plot for result in claim.tests.values() for plot in result.plots]
    if not recorded and claim.figures:
        if any(name in claim.figures for name in labels.get_plot_labels(claim.id, 0).bars):
            recorded = [BarPlot(label=RATE_LABEL, bars={})]
        elif rates := get_rates(claim):
            recorded = [BarPlot(label=RATE_LABEL, bars=rates)]
        else:
            recorded = [BarPlot(label="", bars=claim.figures)]
    charts = []
    for index, plot in enumerate(recorded):
        name = f"{claim.id}-{index + 1}" if index else claim.id
        caption = labels.get_plot_labels(claim.id, index).caption
        draw = partial(_draw_chart, plot, index, claim, run, labels)
        charts.append(Picture(name, caption, f"A plot of {claim.id}", draw))
    return charts


def get_rates(claim: ClaimResult) -> dict[str, Figure]:
    return {name: figure for name, figure in claim.figures.items() if figure.kind == "rate"}


def _draw_chart(plot: Plot, index: int, claim: ClaimResult, run: Run, labels: Labels) -> Canvas:
    options = labels.get_plot_labels(claim.id, index)
    figures = claim.all_figures  # lacks the figures of a control that did not run
    descriptions = {name: labels.describe_figure(claim.id, name) for name in figures}
    line = options.line
    reference = (descriptions[line], figures[line]) if line in figures else None
    if isinstance(plot, LinePlot):
        canvas = plots.draw_line_chart(plot.lines, plot.x, plot.y, plot.log, reference)
    else:
        bars = plot.bars | {name: figures[name] for name in options.bars if name in figures}
        labelled_bars = [(descriptions.get(name, name), figure) for name, figure in bars.items()]
        check_rows = [row for row, name in enumerate(bars) if name in figures and "." in name]
        canvas = plots.draw_bar_chart(
            labelled_bars, options.label or plot.label, reference, check_rows
        )
    if claim.illustration:
        footnote = fill(f"An illustration. {claim.illustration}", width=100)
        canvas.supxlabel(footnote, fontsize=13, parse_math=False)
    if is_draft(claim, run):
        plots.add_draft_watermark(canvas)
    return canvas
