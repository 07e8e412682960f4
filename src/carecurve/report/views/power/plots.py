"""The plots of a `power` result."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from carecurve.report.blocks import Plot
from carecurve.report.cells import format_label, list_distinct_values
from carecurve.report.plotting import (
    add_legend,
    compute_dodge_offset,
    draw_reference_line,
    extract_columns,
    get_series_style,
)
from carecurve.report.views.power.view import PowerView

MAX_SIMULATED_CURVE_COUNT = 3
MIN_TESTS_HEIGHT_INCHES = 2.0
TEST_HEIGHT_INCHES = 0.22


def build_power_plots(view: PowerView) -> list[Plot]:
    """Return power by sample size, if several sizes were evaluated, and power by test."""
    plots = []
    curve = view.diagnostics.curve
    if (curve and curve.power) or view.options.curve:
        caption = "Lines are closed-form; markers are simulated."
        draw = partial(_draw_power_by_sample_size, view)
        plots.append(Plot("curve", "Power by study size", caption, draw, height_inches=3.2))
    caption = "Simulated, with 95% Monte Carlo intervals."
    draw = partial(_draw_power_by_test, view)
    test_count = len(list_distinct_values(view.record.find("power"), "method"))
    height = MIN_TESTS_HEIGHT_INCHES + TEST_HEIGHT_INCHES * test_count
    plots.append(Plot("tests", "Power by test", caption, draw, height_inches=height))
    return plots


def _draw_power_by_sample_size(view: PowerView, axes: Axes) -> None:
    curve = view.diagnostics.curve
    closed_form_power = curve.power if curve else {}
    simulated_tests = list_distinct_values(view.record.find("power"), "method")
    tests = list(closed_form_power) or simulated_tests[:MAX_SIMULATED_CURVE_COUNT]
    cluster_period_size = curve.cluster_period_size if curve else None
    patient_counts = {"design": float(cluster_period_size or view.sample.patient_count or 0)}
    patient_counts |= {f"{count:.0f} patients": count for count in view.options.curve}
    scenarios = sorted(patient_counts, key=patient_counts.__getitem__)
    for index, test in enumerate(tests, 1):
        style = get_series_style(index)
        labels = {"arm": view.options.arms[1], "method": test}
        estimates = [view.record.get("power", scenario=name, **labels) for name in scenarios]
        axes.plot(
            [patient_counts[name] for name in scenarios],
            extract_columns(estimates).estimate,
            linestyle="" if closed_form_power else "-",
            label=format_label(test),
            **style,
        )
        if curve and closed_form_power:
            axes.plot(curve.patient_counts, closed_form_power[test], color=style["color"])
    draw_reference_line(axes, view.options.target_power, linestyle="--")
    size_label = "Patients per clinic and period" if cluster_period_size else "Patients in all arms"
    axes.set(xlabel=size_label, ylabel="Power", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(axes)


def _draw_power_by_test(view: PowerView, axes: Axes) -> None:
    arm = view.record.find("power")[0].arm
    arm_estimates = view.record.find("power", arm=arm)
    tests = list_distinct_values(arm_estimates, "method")
    scenarios = list_distinct_values(arm_estimates, "scenario")
    for index, scenario in enumerate(scenarios):
        style = get_series_style(index + 1)
        estimates = view.record.find("power", arm=arm, scenario=scenario)
        test_indices = np.array([tests.index(row.method) for row in estimates])
        positions = test_indices + compute_dodge_offset(index, len(scenarios))
        power = extract_columns(estimates)
        axes.hlines(positions, power.conf_low, power.conf_high, color=style["color"])
        label = f"pattern {scenario}" if isinstance(scenario, int) else scenario
        axes.plot(power.estimate, positions, linestyle="", label=label, **style)
    axes.set_yticks(range(len(tests)), list(map(format_label, tests)))
    axes.set(xlabel="Power", xlim=(-0.03, 1.03), ylim=(len(tests) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if len(scenarios) > 1:
        add_legend(axes, is_below=True)
