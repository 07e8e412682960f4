"""The styles and drawing primitives that the plots of all analyses share."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from carecurve.numerics.arrays import Floats
from carecurve.report.blocks import Plot
from carecurve.report.cells import measure_text_width, shorten_label
from carecurve.results.estimates import Estimate

Style: TypeAlias = dict[str, Any]
"""The `color` and `marker` keywords of `Axes.plot`."""

# Okabe and Ito's palette. Markers also differ, so that series are distinct in grayscale.
COLORS = ("#555555", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "os^Dv<>"
LINE_STYLES = ("--", "-", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)), (0, (1, 3)))
MAX_TICK_LABEL_LENGTH = 32
MAX_LEGEND_LABEL_WIDTH = 56
# A legend with more or wider entries could cover the data, so it is placed under the axes.
MAX_INSET_LEGEND_ENTRIES = 1
MAX_INSET_LEGEND_WIDTH = 28


class EstimateColumns(NamedTuple):
    """Fields of a sequence of estimates as arrays, with NaN for None."""

    time: Floats
    estimate: Floats
    conf_low: Floats
    conf_high: Floats


def extract_columns(estimates: Sequence[Estimate]) -> EstimateColumns:
    """Return the times, values and interval limits of `estimates`."""
    return EstimateColumns._make(
        np.array([getattr(row, name) for row in estimates], float)
        for name in EstimateColumns._fields
    )


def get_series_style(index: int) -> Style:
    """Return the style of series `index`. The marker shifts each time the colors repeat."""
    return {
        "color": COLORS[index % len(COLORS)],
        "marker": MARKERS[(index + index // len(COLORS)) % len(MARKERS)],
    }


def get_arm_style(arms: Sequence[str], arm: str | None) -> Style:
    """Return the style of `arm`, which is the same in every plot of a result with `arms`."""
    return get_series_style(arms.index(arm) if arm in arms else 1)


def format_legend_label(label: str | None) -> str:
    """Return `label` after a space, because Matplotlib omits labels that start with "_"."""
    return f" {shorten_label(str(label), MAX_LEGEND_LABEL_WIDTH)}"


def compute_dodge_offset(index: int, series_count: int) -> float:
    """Return the offset from a category's tick that separates series `index` from the others."""
    return 0.7 * ((index + 0.5) / series_count - 0.5)


def draw_ribbon(
    axes: Axes, estimates: Sequence[Estimate], style: Style, label: str, has_markers: bool = False
) -> None:
    """Draw `estimates` over time as a line inside their shaded intervals."""
    time, estimate, conf_low, conf_high = extract_columns(estimates)
    if len(time) == 1:
        axes.vlines(time, conf_low, conf_high, color=style["color"], alpha=0.4, linewidth=4)
    axes.fill_between(time, conf_low, conf_high, color=style["color"], alpha=0.15, linewidth=0)
    line_style = style if has_markers or len(time) == 1 else style | {"marker": ""}
    if style["color"] in COLORS:
        line_style = {"linestyle": LINE_STYLES[COLORS.index(style["color"])]} | line_style
    axes.plot(time, estimate, label=format_legend_label(label), **line_style)


def draw_open_markers(axes: Axes, times: Floats, values: Floats, style: Style) -> None:
    """Draw observed `values` at `times`."""
    axes.plot(times, values, linestyle="", markerfacecolor="white", **style)


def draw_zero_crossing(axes: Axes, time: float, style: Style) -> None:
    """Draw a star on the time axis at `time`."""
    axes.plot(time, 0, "*", color=style["color"], markersize=13, zorder=5)


def draw_reference_line(axes: Axes, value: float = 0, linestyle: str = "-") -> None:
    """Draw a horizontal line at `value`."""
    axes.axhline(value, color="black", linewidth=0.8, linestyle=linestyle)


def configure_time_axes(axes: Axes, time_unit: str | None, y_label: str) -> None:
    """Label the axes of a plot over time, and add a legend if any series has a label."""
    axes.set(xlabel=f"{(time_unit or 'time').capitalize()} since the start", ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    add_legend(axes)


def add_legend(axes: Axes, is_below: bool = False) -> None:
    """Add a legend if any series has a label: under the axes if `is_below`, or if it is large."""
    _, labels = axes.get_legend_handles_labels()
    if not labels:
        return
    width = max(map(measure_text_width, labels))
    is_small = len(labels) <= MAX_INSET_LEGEND_ENTRIES and width <= MAX_INSET_LEGEND_WIDTH
    if is_small and not is_below:
        axes.legend()
        return
    # The offset, in inches, clears the tick labels and the axis label at any plot height.
    offset = ScaledTranslation(0, -0.42, axes.figure.dpi_scale_trans)
    column_count = max(1, min(3, MAX_LEGEND_LABEL_WIDTH // (width + 5)))
    if sum(measure_text_width(label) + 6 for label in labels) <= MAX_LEGEND_LABEL_WIDTH:
        column_count = len(labels)
    axes.legend(
        loc="upper right",
        bbox_to_anchor=(1, 0),
        bbox_transform=axes.transAxes + offset,
        ncols=column_count,
        fontsize=8,
        columnspacing=1,
        labelspacing=0.25,
    )


def configure_dollar_axes(axes: Axes, time_unit: str | None, y_label: str) -> None:
    """Apply `configure_time_axes`, and format the y-axis in dollars."""
    configure_time_axes(axes, time_unit, y_label)
    axes.yaxis.set_major_formatter(FuncFormatter(format_dollar_tick))


def format_dollar_tick(value: float, _position: int) -> str:
    """Return the label of a tick on an axis in dollars."""
    return f"{'-' if value < 0 else ''}${abs(value):,.10g}"


def build_subgroup_plot(
    title: str,
    estimates: Sequence[Estimate],
    arms: Sequence[str],
    x_label: str,
    format_subgroup: Callable[[str], str] = str,
) -> Plot:
    """Return a forest plot of `estimates`, with one row for each subgroup and arm."""
    labels = [format_subgroup(row.subgroup) if row.subgroup else "Overall" for row in estimates]
    draw = partial(_draw_forest, estimates, labels, arms, x_label)
    height_inches = 1.7 + 0.22 * len(estimates) + 0.15 * (len(arms) - 2)
    return Plot("subgroups", title, "Lines are 95% intervals.", draw, height_inches, "subgroups")


def label_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Label the y-axis with one row for each of `labels`, from the top down."""
    tick_labels = [shorten_label(label, MAX_TICK_LABEL_LENGTH) for label in labels]
    axes.set_yticks(range(len(labels)), tick_labels, parse_math=False, fontsize=9)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(False, axis="y")


def _draw_forest(
    estimates: Sequence[Estimate],
    labels: Sequence[str],
    arms: Sequence[str],
    x_label: str,
    axes: Axes,
) -> None:
    columns = extract_columns(estimates)
    labeled_arms = set()
    for index, row in enumerate(estimates):
        style = get_arm_style(arms, row.arm)
        label = None if row.arm in labeled_arms else format_legend_label(row.arm)
        labeled_arms.add(row.arm)
        limits = [columns.conf_low[index], columns.conf_high[index]]
        axes.plot(limits, [index, index], color=style["color"])
        axes.plot(columns.estimate[index], index, linestyle="", label=label, **style)
    # The arms of one subgroup share its label.
    is_first = [label != previous for previous, label in pairwise(["", *labels])]
    label_rows(axes, [label if first else "" for label, first in zip(labels, is_first)])
    if not all(is_first):
        for index in np.flatnonzero(is_first)[1:]:
            axes.axhline(index - 0.5, color=COLORS[0], linewidth=0.4)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(x_label)
    if len(labeled_arms) > 1:
        add_legend(axes, is_below=True)
