"""The chart of actual against expected cost, before and after the start."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from carecurve.numerics.arrays import Floats
from carecurve.report.plotting import COLORS, Style, get_series_style
from carecurve.results.formatting import format_dollars

# A line through more points than this is legible without markers.
MAX_MARKED_POINTS = 8
MAX_PEAK_RATIO = 4
CLIPPED_AXIS_RATIO = 2


class CostSeries(NamedTuple):
    """Actual and expected cost at `times`."""

    times: Floats
    actual: Floats
    expected: Floats


def draw_actual_and_expected(
    axes: Axes, before: CostSeries, after: CostSeries, start_time: float, should_shade: bool
) -> None:
    """Draw both costs with a break at `start_time`, and shade their gap if `should_shade`."""
    styles: dict[str, Style] = {
        "Expected without the program": get_series_style(0) | {"linestyle": "--"},
        "Actual": get_series_style(1) | {"linewidth": 2},
    }
    has_markers = min(len(before.times) or MAX_MARKED_POINTS, len(after.times)) < MAX_MARKED_POINTS
    for (label, style), field_name in zip(styles.items(), ("expected", "actual")):
        line_style = style if has_markers else style | {"marker": ""}
        axes.plot(before.times, getattr(before, field_name), **line_style)
        axes.plot(after.times, getattr(after, field_name), label=label, **line_style)
    if should_shade:
        axes.fill_between(*after, color=COLORS[1], alpha=0.15, linewidth=0)
    axes.axvline(start_time, color="black", linewidth=0.8)
    axes.annotate(
        "Start",
        (start_time, 1),
        (3, -2),
        xycoords=axes.get_xaxis_transform(),
        textcoords="offset points",
        va="top",
        fontsize=9,
    )
    axes.margins(y=0.15)
    axes.set_ylim(bottom=0)
    _clip_baseline_peak(axes, before, after)


def _clip_baseline_peak(axes: Axes, before: CostSeries, after: CostSeries) -> None:
    """Cut off a spike before the start, such as a qualifying stay, that would flatten the rest."""
    if not len(before.times) or not len(after.times):
        return
    typical_cost = np.nanmax([*after.actual, *after.expected, np.nanmedian(before.actual)])
    peak = np.nanmax(before.actual)
    if peak > MAX_PEAK_RATIO * typical_cost > 0:
        axes.set_ylim(top=CLIPPED_AXIS_RATIO * typical_cost)
        label = f"Peak, off the scale: {format_dollars(float(f'{peak:.2g}'))}"
        axes.text(0.02, 0.99, label, transform=axes.transAxes, va="top", fontsize=8)
