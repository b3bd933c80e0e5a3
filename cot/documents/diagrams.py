r"""Draw box-and-arrow diagrams from text.

Each line is a path. Nodes with the same text are merged, unless a tag such as #2 distinguishes
them. A node between asterisks is highlighted, and an empty line starts another diagram.

>>> parse_diagram("Ada --birthplace--> *Hamburg* --mascot--> dog").edges
[('Ada', 'birthplace', '*Hamburg*'), ('*Hamburg*', 'mascot', 'dog')]
>>> parse_diagram("question --> 7 --> vote\nquestion --> 7#2 --> vote").columns
[['question'], ['7', '7#2'], ['vote']]
"""

import re
from graphlib import CycleError, TopologicalSorter
from textwrap import fill
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from cot.documents.plots import COLOURS, STYLE, WIDTH
from cot.errors import InputError

_ARROW = re.compile(r" --(?:(\S.*?)--)??> ")
_MAX_FONT_SIZE = 23  # points
_CHARACTER_WIDTH = 0.56 / 72  # mean, in inches per point of font size
_ROW_HEIGHT = 0.8  # inches


class Diagram(NamedTuple):
    columns: list[list[str]]  # the nodes, grouped by their longest distance from a root
    edges: list[tuple[str, str, str]]  # source, label, target


def parse_diagram(text: str) -> Diagram:
    nodes = []
    edges: list[tuple[str, str, str]] = []
    for line in text.splitlines():
        parts = [(part or "").strip() for part in _ARROW.split(line)]  # node, label, node, ...
        nodes += parts[::2]
        edges += zip(parts[:-1:2], parts[1::2], parts[2::2], strict=True)
    parents = {node: [source for source, _, target in edges if target == node] for node in nodes}
    sorter = TopologicalSorter(parents)
    try:
        sorter.prepare()
    except CycleError as error:
        node = error.args[1][0]
        raise InputError(f"a diagram has a cycle at {node}; name the second {node}#2") from None
    columns = []
    while ready := sorter.get_ready():
        columns.append(sorted(ready, key=nodes.index))
        sorter.done(*ready)
    return Diagram(columns, edges)


@matplotlib.rc_context(STYLE)
def draw_diagrams(text: str) -> Canvas:
    diagrams = [parse_diagram(part) for part in re.split(r"\n\s*\n", text.strip())]
    row_counts = [max(map(len, diagram.columns)) for diagram in diagrams]
    max_width = max(sum(_compute_widths(diagram)) for diagram in diagrams)
    font_size = min(_MAX_FONT_SIZE, WIDTH / (max_width + 2) / _CHARACTER_WIDTH)
    margin = (WIDTH / (font_size * _CHARACTER_WIDTH) - max_width) / 2
    canvas = Canvas(figsize=(WIDTH, _ROW_HEIGHT * sum(row_counts)))
    grid = canvas.add_gridspec(
        len(diagrams), left=0, bottom=0, right=1, top=1, hspace=0, height_ratios=row_counts
    )
    for index, diagram in enumerate(diagrams):
        axes = canvas.add_subplot(grid[index], xlim=(-margin, max_width + margin), ylim=(1, 0))
        axes.set_axis_off()
        _draw_diagram(axes, diagram, font_size)
    return canvas


def _format_node(node: str) -> str:
    untagged = re.sub(r"#\w+$", "", node)
    return fill(re.sub(r"^\*(.*)\*$", r"\1", untagged), 20)


def _measure_width(text: str) -> int:
    return max(map(len, text.split("\n")))


def _compute_widths(diagram: Diagram) -> list[int]:
    """Return the width in characters of each column, followed by that of the gap after it."""
    widths = []
    for column in diagram.columns:
        labels = [fill(label, 12) for source, label, _ in diagram.edges if source in column]
        widths.append(2 + max(_measure_width(_format_node(node)) for node in column))
        widths.append(max((max(3, 1 + _measure_width(label)) for label in labels), default=0))
    return widths


def _draw_diagram(axes: Axes, diagram: Diagram, size: float) -> None:
    """x is in characters, and y runs from 0 at the top to 1. `size` is the font size."""
    widths = _compute_widths(diagram)
    texts = {}
    label_xs = {}
    for index, column in enumerate(diagram.columns):
        right = sum(widths[: 2 * index + 1])
        for row, node in enumerate(column):
            x = right - widths[2 * index] / 2
            y = (row + 0.5) / len(column)
            colour = "#F0E442" if node.startswith("*") else "#E8F1F8"
            box = {"boxstyle": "round,pad=0.25", "facecolor": colour, "edgecolor": COLOURS[0]}
            texts[node] = axes.text(
                x, y, _format_node(node), size=size, ha="center", va="center", bbox=box
            )
            label_xs[node] = right + widths[2 * index + 1] / 2
    for source, label, target in diagram.edges:
        tail, head = texts[source], texts[target]
        arrow = {"arrowstyle": "-|>", "color": "black"}
        patches = {"patchA": tail.get_bbox_patch(), "patchB": head.get_bbox_patch()}
        axes.annotate("", head.get_position(), tail.get_position(), arrowprops=arrow | patches)
        y = (tail.get_position()[1] + head.get_position()[1]) / 2
        axes.text(label_xs[source], y, fill(label, 12), size=0.85 * size, ha="center", va="bottom")
