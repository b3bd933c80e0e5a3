"""Bar charts, line charts and attention maps, sized for slides.

For colour-blind readers, the palette is Okabe-Ito, and lines also differ in marker and dash style.
matplotlib's `Figure` is imported as `Canvas`, because here a `Figure` is a measured number.
"""

from collections.abc import Container, Mapping, Sequence
from io import BytesIO
from textwrap import fill
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator, NullFormatter

from cot.stats import Figure
from cot.storage.outputs import OutputDirectory

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
WIDTH = 10  # inches; with _HEIGHT, the area of a 16:9 slide between title and caption
STYLE: dict[Any, Any] = {
    "font.size": 16,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "cot",  # makes the SVG deterministic
    "text.parse_math": False,  # a dollar sign in a label is literal
}
_HEIGHT = 3.8
_MARKERS = "osD^vPX"
_DASHES = ["-", "--", "-."]  # dotted is reserved for reference lines
_MAX_MARKERS = 30  # a line with more points is solid, with no markers
_LEGEND_WIDTH = 19  # characters
_LABEL_BOX = {"facecolor": "white", "edgecolor": "none", "pad": 1}  # hides lines behind a number
_REFERENCE_STYLE: dict[str, Any] = {"color": "#555555", "linestyle": ":", "linewidth": 2.2}

_LabelledFigure = tuple[str, Figure]


@matplotlib.rc_context(STYLE)
def draw_bar_chart(
    figures: Sequence[_LabelledFigure],
    x_label: str,
    reference: _LabelledFigure | None = None,
    highlighted_rows: Container[int] = (),
) -> Canvas:
    """Draw a bar with an interval for each figure, and a line at `reference`, such as chance."""
    canvas = Canvas(figsize=(WIDTH, max(_HEIGHT, 0.8 + 0.4 * len(figures))), layout="constrained")
    axes = canvas.add_subplot(xlabel=x_label)
    for row, (_, figure) in enumerate(figures):
        value = figure.scale * figure.value
        low = figure.scale * figure.low
        high = figure.scale * figure.high
        error_bar = [[max(0, value - low)], [max(0, high - value)]] if high > low else None
        colour = COLOURS[4] if row in highlighted_rows else COLOURS[0]
        axes.barh(row, value, height=0.65, xerr=error_bar, color=colour)
        bar_end = (max(high, 0), row)
        axes.annotate(
            figure.quoted, bar_end, (6, 0), textcoords="offset points", va="center", bbox=_LABEL_BOX
        )
    label_width = 46 if len(figures) > 5 else 32  # with few bars, a label can take two lines
    axes.set_yticks(range(len(figures)), [fill(label, label_width) for label, _ in figures])
    axes.invert_yaxis()
    if all(figure.kind in ("rate", "chance") for _, figure in figures):
        axes.set_xlim(0, 100)
    if reference:
        label, figure = reference
        x = figure.scale * figure.value
        line = axes.axvline(x, **_REFERENCE_STYLE)
        axes.text(x, 1.01, label, color=line.get_color(), transform=axes.get_xaxis_transform())
    return canvas


@matplotlib.rc_context(STYLE)
def draw_line_chart(
    lines: Mapping[str, Sequence[tuple[Any, Figure]]],
    x_label: str,
    y_label: str,
    log_axes: str = "",
    reference: _LabelledFigure | None = None,
) -> Canvas:
    """Draw each line's (x, y) points. `log_axes` is "", "x", "y" or "xy"."""
    canvas = Canvas(figsize=(WIDTH, _HEIGHT), layout="constrained")
    axes = canvas.add_subplot(xlabel=x_label, ylabel=fill(y_label, 22))
    for index, (label, points) in enumerate(lines.items()):
        _draw_line(axes, index, fill(label, _LEGEND_WIDTH), points)
    if reference:
        label, figure = reference
        y = figure.scale * figure.value
        axes.axhline(y, label=fill(label, _LEGEND_WIDTH), **_REFERENCE_STYLE)

    xs = [x for points in lines.values() for x, _ in points]
    if all(isinstance(x, int) for x in xs):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if all(isinstance(x, str) for x in xs):
        axes.tick_params("x", labelrotation=25)
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        if name in log_axes:
            axes.set(**{f"{name}scale": "log"})
            axis.set_major_formatter(lambda tick, _: f"{tick:,.10g}")  # 1,000 instead of 10^3
            axis.set_minor_formatter(NullFormatter())
    canvas.legend(loc="outside right upper")
    return canvas


def _draw_line(axes: Axes, index: int, label: str, points: Sequence[tuple[Any, Figure]]) -> None:
    """Draw one line with a band for its intervals. `index` selects its style."""
    xs = [x for x, _ in points]
    values = [y.scale * y.value for _, y in points]
    if label == "chance":
        axes.plot(xs, values, label=label, **_REFERENCE_STYLE)
        return
    is_dense = len(points) > _MAX_MARKERS
    colour = COLOURS[index % len(COLOURS)]
    marker = None if is_dense else _MARKERS[index % len(_MARKERS)]
    dash = "-" if is_dense else _DASHES[index % len(_DASHES)]
    lows = [y.scale * y.low for _, y in points]
    highs = [y.scale * y.high for _, y in points]
    if min(values, default=0) >= 0:  # the band of a count, for example, must not be negative
        lows = [max(0, low) for low in lows]
    axes.plot(xs, values, dash, color=colour, marker=marker, linewidth=2.2, label=label)
    axes.fill_between(xs, lows, highs, color=colour, alpha=0.15, linewidth=0)


@matplotlib.rc_context(STYLE)
def attention(words: Sequence[str], weights: Sequence[Any]) -> Canvas:
    """Draw each layer's attention `weights` [1, H, T, T] as a heatmap, averaged over heads."""
    size = max(4.5, 0.3 * len(words))
    canvas = Canvas(figsize=(size * len(weights), size), layout="constrained")
    for layer, layer_weights in enumerate(weights, 1):
        axes = canvas.add_subplot(1, len(weights), layer)
        axes.imshow(layer_weights[0].mean(0).tolist(), cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(words)), words, rotation=90, fontsize=12)
        axes.set_yticks(range(len(words)), words, fontsize=12)
        axes.set(title=f"layer {layer}", xlabel="looks at this token", ylabel="this token")
    return canvas


def add_draft_watermark(canvas: Canvas) -> None:
    style: dict[str, Any] = {"size": 30, "color": COLOURS[1], "alpha": 0.4, "rotation": 15}
    canvas.text(0.5, 0.5, "not the lecture's numbers", ha="center", va="center", **style)


@matplotlib.rc_context(STYLE)
def render_plot(canvas: Canvas, file_format: str) -> bytes:
    # Without its date and creator, an SVG changes only when the plot does.
    metadata = {"Date": None, "Creator": None} if file_format == "svg" else None
    buffer = BytesIO()
    canvas.savefig(buffer, format=file_format, dpi=160, metadata=metadata)
    return buffer.getvalue()


def list_plot_files(stem: str) -> list[str]:
    return [f"{stem}.png", f"{stem}.svg"]


def save_plot(canvas: Canvas, outputs: OutputDirectory, stem: str) -> bytes:
    """Write a PNG and an SVG, and return the SVG."""
    png_name, svg_name = list_plot_files(stem)
    outputs.write_file(png_name, render_plot(canvas, "png"))
    canvas.set_layout_engine("none")  # reuse the PNG's layout, which took a third of its time
    svg = render_plot(canvas, "svg")
    outputs.write_file(svg_name, svg)
    return svg
