"""The rendering of plots as Matplotlib figures and as SVG."""

import io
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from carecurve.core.errors import InputError
from carecurve.report.blocks import Plot
from carecurve.report.cells import replace_control_characters, shorten_label

# At this width, the text of a plot is legible when it is scaled to a phone screen.
PLOT_WIDTH_INCHES = 4.9
MAX_COLUMN_COUNT = 2
MAX_TITLE_WIDTH = 52
MAX_AXIS_LABEL_WIDTHS = {"x": 60, "y": 40}
RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 10,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.edgecolor": "#8a929b",
    "xtick.color": "#505861",
    "ytick.color": "#505861",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 4.5,
    # Text stays text, so that the viewer draws it with fonts that cover any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "carecurve",
}


@dataclass(frozen=True)
class RenderedPlot:
    """A plot and its SVG, which is rendered once for both the page and the figure file."""

    plot: Plot
    svg: str


def draw_plots(plots: Sequence[Plot]) -> Figure:
    """Return one figure with `plots` in a grid."""
    column_count = min(len(plots), MAX_COLUMN_COUNT)
    row_count = math.ceil(len(plots) / column_count)
    row_height = max(plot.height_inches for plot in plots)
    with mpl.rc_context(RC_PARAMS):
        figure_size = (PLOT_WIDTH_INCHES * column_count, row_height * row_count)
        figure = Figure(figure_size, layout="constrained")
        for number, plot in enumerate(plots, 1):
            axes = figure.add_subplot(row_count, column_count, number)
            axes.set_title(shorten_label(plot.title, MAX_TITLE_WIDTH))
            plot.draw(axes)
            _shorten_axis_labels(axes)
    return figure


def _shorten_axis_labels(axes: Axes) -> None:
    """Shorten each line that a user's label, such as an arm's name, makes wider than the plot."""
    for name, label in (("x", axes.xaxis.label), ("y", axes.yaxis.label)):
        lines = label.get_text().split("\n")
        max_width = MAX_AXIS_LABEL_WIDTHS[name]
        label.set_text("\n".join(shorten_label(line, max_width) for line in lines))


def draw_named_plot(plots: Sequence[Plot], name: str | None) -> Figure:
    """Return a figure of the plot called `name`, or of all `plots` if `name` is None."""
    if not plots:
        raise InputError("This result has no plots.")
    selected_plots = [plot for plot in plots if name in (None, plot.name)]
    if not selected_plots:
        plot_names = ", ".join(plot.name for plot in plots)
        raise InputError(f"This result has no plot named {name!r}. Its plots are: {plot_names}.")
    return draw_plots(selected_plots)


def render_svg(plot: Plot) -> str:
    """Return `plot` as SVG, without a timestamp so that the output is reproducible."""
    buffer = io.StringIO()
    with mpl.rc_context(RC_PARAMS), warnings.catch_warnings():
        # Matplotlib's font only measures the text, so a glyph that it lacks is still displayed.
        warnings.filterwarnings("ignore", "(?s)Glyph .* missing from|Matplotlib currently does not")
        draw_plots([plot]).savefig(buffer, format="svg", metadata={"Date": None})
    return replace_control_characters(buffer.getvalue())
