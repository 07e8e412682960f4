"""Horizontal bar charts in dollars: a waterfall of a total's parts, and plain bars."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from carecurve.report.plotting import COLORS, format_dollar_tick, label_rows
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_dollars

BAR_HEIGHT = 0.6
POSITIVE_STYLE: dict[str, Any] = {"facecolor": "#8fc1e3", "edgecolor": COLORS[1]}
NEGATIVE_STYLE: dict[str, Any] = {"facecolor": "white", "edgecolor": COLORS[2], "hatch": "////"}


def draw_waterfall(
    parts: Mapping[str, Estimate], total: Estimate, x_label: str, axes: Axes
) -> None:
    """Draw `parts` end to end from the largest down, and then `total` from zero."""
    ordered_parts = sorted(parts.items(), key=lambda item: -(item[1].estimate or 0))
    start = 0.0
    for index, (_, part) in enumerate(ordered_parts):
        _draw_bar(axes, index, start, part, is_bold=False)
        start += part.estimate or 0
        limits = [index + BAR_HEIGHT / 2, index + 1 - BAR_HEIGHT / 2]
        axes.plot([start, start], limits, color=COLORS[0], linewidth=0.6)
    _draw_bar(axes, len(parts), 0, total, is_bold=True)
    _label_axes(axes, [*(label for label, _ in ordered_parts), "Total"], x_label)


def draw_dollar_bars(estimates: Mapping[str, Estimate], x_label: str, axes: Axes) -> None:
    """Draw `estimates` from zero, and emphasize the first."""
    for index, row in enumerate(estimates.values()):
        _draw_bar(axes, index, 0, row, is_bold=index == 0)
    _label_axes(axes, list(estimates), x_label)


def _label_axes(axes: Axes, row_labels: Sequence[str], x_label: str) -> None:
    label_rows(axes, row_labels)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.set_xlabel(x_label)
    axes.xaxis.set_major_formatter(FuncFormatter(format_dollar_tick))


def _draw_bar(axes: Axes, index: int, start: float, row: Estimate, is_bold: bool) -> None:
    value = row.estimate or 0
    style = NEGATIVE_STYLE if value < 0 else POSITIVE_STYLE
    axes.barh(index, value, BAR_HEIGHT, left=start, linewidth=1.5 if is_bold else 0.7, **style)
    if row.conf_low is not None and row.conf_high is not None:
        axes.hlines(index, start + row.conf_low, start + row.conf_high, "black", linewidth=0.8)
    axes.annotate(
        format_dollars(row.estimate),
        (1, index),
        (42, 0),
        xycoords=axes.get_yaxis_transform(),
        textcoords="offset points",
        ha="right",
        va="center",
        fontsize=9,
        weight="bold" if is_bold else "normal",
    )
