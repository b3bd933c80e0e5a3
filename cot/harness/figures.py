"""The `figures` fixture, with which a claim records what it measures.

A figure is a measured number (see `stats.py`), which may be a finite numpy or torch scalar.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from cot import stats
from cot.core import Trace
from cot.errors import InputError
from cot.harness.claim import VALID_NAME
from cot.harness.results import BarPlot, LinePlot, Outcome, Plot, Transcript
from cot.stats import Figure


class Figures:
    """Each method that records a number also returns it, so that the test can assert on it."""

    def __init__(self) -> None:
        self.figures: dict[str, Figure] = {}
        self.plots: list[Plot] = []
        self.transcripts: list[Transcript] = []

    def record(self, name: str, figure: Figure) -> Figure:
        if not VALID_NAME.fullmatch(name) or name in self.figures:
            raise InputError(f"figure name {name!r} must be unique, lower-case and hyphenated")
        self.figures |= Outcome.from_fields({"figures": {name: figure}}, "cannot record").figures
        return self.figures[name]

    def rate(self, name: str, outcomes: Iterable[object]) -> Figure:
        return self.record(name, stats.rate(outcomes))

    def gain(self, after: Iterable[bool], before: Iterable[bool], name: str = "gain") -> Figure:
        return self.record(name, stats.gain(after, before))

    def mean(self, name: str, numbers: Iterable[float]) -> Figure:
        return self.record(name, stats.mean(numbers))

    def exact(self, name: str, value: float) -> float:
        return self.record(name, stats.exact(value)).value

    def chance(self, name: str, probability: float) -> float:
        """Record an exact probability, which is shown as a percentage."""
        figure = stats.exact(probability)._replace(kind="chance")
        return self.record(name, figure).value

    def bars(self, label: str, bars: Mapping[str, Figure]) -> None:
        """Add a bar chart. A claim that adds no plot gets a bar chart of all its rates."""
        named_bars = {str(name): figure for name, figure in bars.items()}
        self.plots.append(BarPlot.from_fields({"label": label, "bars": named_bars}, "cannot plot"))

    def plot(
        self, x: str, y: str, lines: Mapping[str, Mapping[Any, Figure | float]], log: str = ""
    ) -> None:
        """Add a line chart with the axis labels `x` and `y`.

        Each line maps x values to y values. Where those are `Figure`s, a band shows their
        intervals. `log` names the logarithmic axes: "x", "y" or "xy".
        """
        points = {str(name): list(line.items()) for name, line in lines.items()}
        fields = {"x": x, "y": y, "log": log, "lines": points}
        self.plots.append(LinePlot.from_fields(fields, "cannot plot"))

    def show(self, label: str, trace: Trace | str, highlight: str = "") -> None:
        """Add a transcript to the report, and mark the first `highlight` in its reply."""
        prompt, reply = ("", trace) if isinstance(trace, str) else (trace.prompt.text, trace.reply)
        fields = {"label": str(label), "prompt": prompt, "reply": reply, "highlight": highlight}
        self.transcripts.append(Transcript.from_fields(fields, "cannot record"))
