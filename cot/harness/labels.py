"""The labels of a course's figures and plots, from `claims/lecture/figures.toml`.

    [leader-bridge]
    headline = "{scratch} of {scratch.n} right"    the claim's line in the summary of a run
    scratch = "with a scratchpad"                  a figure's description, and its bar's label
    control.scratch = "after some were shown"

    [[leader-bridge.plots]]                        one for each plot, in the claim's order
    caption = "Both ways stay at chance."          any of the fields of `PlotLabels`

They are separate from the claims, so that editing a label requires no new run.
"""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cot.harness.results import Schema
from cot.storage.files import report_corrupt_file
from cot.storage.tables import read_text


class PlotLabels(Schema):
    caption: str = ""  # what the reader should see in the plot
    bars: Sequence[str] = ()  # the names of figures to draw below the claim's own bars
    line: str = ""  # the name of a figure to draw as a reference line, such as "chance"
    label: str = ""  # the axis label, if the claim recorded no plot


@dataclass(frozen=True)
class Labels:
    descriptions: dict[str, dict[str, str]] = field(default_factory=dict)  # by id, then by name
    plots: dict[str, list[PlotLabels]] = field(default_factory=dict)
    headlines: dict[str, str] = field(default_factory=dict)

    def describe_figure(self, id: str, name: str) -> str:
        """Return the description of the figure `name`, which defaults to its name with spaces."""
        default = name.replace(".", ": ").replace("-", " ")
        return self.descriptions.get(id, {}).get(name, default)

    def get_plot_labels(self, id: str, index: int) -> PlotLabels:
        plots = self.plots.get(id, [])
        return plots[index] if index < len(plots) else PlotLabels()


def read_labels(directory: Path) -> Labels:
    path = directory / "figures.toml"
    labels = Labels()
    if path.exists():
        with report_corrupt_file(path, "correct that entry"):
            for id, table in tomllib.loads(read_text(path)).items():
                plots = table.pop("plots", [])
                labels.plots[id] = [PlotLabels.from_fields(plot, id, ValueError) for plot in plots]
                labels.headlines[id] = table.pop("headline", "")
                labels.descriptions[id] = _flatten_table(table)
    return labels


def _flatten_table(table: dict[str, Any]) -> dict[str, str]:
    """Restore dotted names such as `control.scratch`, which TOML parses as nested tables."""
    texts = {}
    for key, value in table.items():
        if isinstance(value, str):
            texts[key] = value
        else:
            texts |= {f"{key}.{name}": text for name, text in _flatten_table(value).items()}
    return texts
