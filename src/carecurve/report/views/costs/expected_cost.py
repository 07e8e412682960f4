"""The first page's chart of a `costs` result with two arms: actual against expected cost."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from carecurve.report.blocks import Plot
from carecurve.report.cost_chart import CostSeries, draw_actual_and_expected
from carecurve.report.plotting import configure_dollar_axes
from carecurve.report.views.costs.view import CostView


def build_expected_cost_plots(view: CostView) -> list[Plot]:
    """Return the chart, or nothing unless there is exactly one program arm."""
    if len(view.arms) != 2 or not view.verdicts:
        return []
    caption = f"Expected cost is that of {view.options.control}"
    caption += (
        "." if view.options.randomized else ", shifted to match the program before the start."
    )
    if view.inconclusive_arms:
        caption = f"{view.format_inconclusive_caption()} {caption}"
    return [Plot("expected", "Actual and expected cost", caption, partial(_draw_costs, view), 3.2)]


def _map_times_to_values(view: CostView, term: str, arm: str) -> dict[float, float]:
    rows = view.find_costs(term, arm=arm, method=view.primary_method)
    return {
        row.time: row.estimate for row in rows if row.time is not None and row.estimate is not None
    }


def _compute_series(view: CostView) -> tuple[CostSeries, CostSeries]:
    """Return the baseline and the follow-up. In follow-up, the gap is the estimated difference."""
    control, arm = view.arms
    arm_costs = _map_times_to_values(view, "mean_cost", arm)
    control_costs = _map_times_to_values(view, "mean_cost", control)
    differences = _map_times_to_values(view, view.curve_term, arm)
    start_time = min(view.periods.follow_up_times)
    times = [time for time in arm_costs if time < start_time and time in control_costs]
    actual = np.array([arm_costs[time] for time in times])
    expected = np.array([control_costs[time] for time in times])
    if times and not view.options.randomized:
        if view.options.trend == "proportional" and expected.sum() > 0:
            expected *= actual.sum() / expected.sum()
        else:
            expected += actual.mean() - expected.mean()
    baseline = CostSeries(np.array(times), actual, expected)
    times = [time for time in differences if time in arm_costs]
    actual = np.array([arm_costs[time] for time in times])
    expected = actual - np.array([differences[time] for time in times])
    return baseline, CostSeries(np.array(times), actual, expected)


def _draw_costs(view: CostView, axes: Axes) -> None:
    baseline, follow_up = (
        series._replace(times=series.times + view.periods.midpoint_offset)
        for series in _compute_series(view)
    )
    is_clear = view.main_verdicts[0].direction != "unclear"
    draw_actual_and_expected(axes, baseline, follow_up, view.options.baseline_time or 0, is_clear)
    configure_dollar_axes(axes, view.options.time_unit, f"Cost {view.cost_unit}")
