"""The plots of a `compare` result."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from carecurve.report.blocks import Plot
from carecurve.report.plotting import (
    configure_dollar_axes,
    configure_time_axes,
    draw_reference_line,
    draw_ribbon,
    extract_columns,
    format_legend_label,
    get_series_style,
)
from carecurve.report.views.compare.view import ComparisonView
from carecurve.report.views.cost_models import COST_UNIT, METHOD_NAMES
from carecurve.report.views.savings import convert_to_saving, get_saving_label

RATIOS_CAPTION = (
    "Each model's expected cost over the observed, averaged over arms. 1 is a perfect fit."
)


def build_comparison_plots(view: ComparisonView) -> list[Plot]:
    """Return the plot of all models' fit, then one plot for each program arm and comparator."""
    draw = partial(_draw_ratios, view)
    plots = [Plot("ratios", "Expected over observed cost", RATIOS_CAPTION, draw, height_inches=4.3)]
    comparators = [method for method in view.fitted_methods if method != "two_part"]
    for number, verdict in enumerate(view.verdicts, 1):
        caption = (
            f"{verdict.arm} against {view.options.control}, with bands that hold over the "
            "whole curve."
        )
        if verdict.pattern == "inconclusive":
            caption = f"{view.format_inconclusive_caption()} {caption}"
        for method in comparators:
            draw = partial(_draw_differences, view, str(verdict.arm), method)
            name = f"{method}_{number}"
            plots.append(Plot(name, METHOD_NAMES[method], caption, draw, 3.3, "duration"))
    return plots


def _draw_ratios(view: ComparisonView, axes: Axes) -> None:
    for index, method in enumerate(view.fitted_methods, 1):
        estimates = view.record.find("expected_to_observed", method=method)
        ratios = extract_columns([row for row in estimates if row.estimate])
        times, time_indices = np.unique(ratios.time, return_inverse=True)
        mean_ratios = np.bincount(time_indices, ratios.estimate) / np.bincount(time_indices)
        axes.plot(times, mean_ratios, label=METHOD_NAMES[method], **get_series_style(index))
    draw_reference_line(axes, 1)
    configure_time_axes(axes, view.options.time_unit, "Expected / observed")


def _draw_differences(view: ComparisonView, arm: str, comparator: str, axes: Axes) -> None:
    for index, method in enumerate(("two_part", comparator)):
        if band := view.record.find("difference_in_changes_band", arm=arm, method=method):
            draw_ribbon(
                axes,
                list(map(convert_to_saving, band)),
                get_series_style(index),
                METHOD_NAMES[method],
            )
    robust = extract_columns(view.record.find("difference_in_changes", arm=arm, method="robust"))
    label = format_legend_label(METHOD_NAMES["robust"])
    axes.plot(robust.time, -robust.estimate, "--", label=label, **get_series_style(2))
    draw_reference_line(axes)
    configure_dollar_axes(axes, view.options.time_unit, f"{get_saving_label(view)}\n{COST_UNIT}")
