"""The plots of an impact result."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from carecurve.report.blocks import Plot
from carecurve.report.cells import format_label
from carecurve.report.cost_chart import CostSeries, draw_actual_and_expected
from carecurve.report.design_plots import BalanceRow, build_balance_plot, build_funnel_plot
from carecurve.report.plotting import (
    add_legend,
    build_subgroup_plot,
    configure_dollar_axes,
    draw_reference_line,
    draw_ribbon,
    extract_columns,
    get_series_style,
)
from carecurve.report.views.impact.tables import label_methods
from carecurve.report.views.savings import PMPM_UNIT, convert_to_saving, get_saving_label
from carecurve.report.waterfall import draw_dollar_bars, draw_waterfall

if TYPE_CHECKING:
    from carecurve.report.views.impact.view import ImpactView

INCONCLUSIVE_CAPTION = "The result is inconclusive, so a gap here is not evidence of an effect."
SAVINGS_CAPTION = (
    "Above zero is a lower cost. The band holds the whole curve with 95% confidence. A constant "
    "percentage is worth fewer dollars as the expected cost falls."
)
METHODS_CAPTION = (
    "A comparison with the enrollees' own previous year includes the change that would have "
    "happened anyway. Lines are 95% intervals."
)
OVERLAP_CAPTION = "Members by resemblance to enrollees, in bins with a tenth of the enrollees each."


def build_impact_plots(view: "ImpactView") -> list[Plot]:
    """Return the plots, most important first."""
    diagnostics = view.diagnostics
    noun = "Difference" if view.is_inconclusive else "Savings"
    effect_plots = [
        Plot(
            "curves",
            "Actual and expected cost",
            "Expected cost follows similar members who were not in the program.",
            partial(_draw_costs, view),
            3.2,
        ),
        Plot(
            "savings",
            f"{noun} by month",
            SAVINGS_CAPTION,
            partial(_draw_savings, view),
            3.2,
            "duration",
        ),
        _build_method_plot(view),
        *_build_category_plots(view, f"{noun} by service category"),
        *_build_subgroup_plots(view, f"{noun} by subgroup"),
    ]
    if view.is_inconclusive:
        effect_plots = [
            replace(plot, caption=f"{INCONCLUSIVE_CAPTION} {plot.caption}") for plot in effect_plots
        ]
    return [
        *effect_plots,
        build_funnel_plot("enrollees", "Enrollees", diagnostics.enrollee_steps),
        build_funnel_plot("comparison", "Comparison members", diagnostics.candidate_steps),
        build_balance_plot(
            BalanceRow(format_label(row.feature), row.difference_before, row.difference_after)
            for row in diagnostics.balance
            if row.difference_before is not None
        ),
        Plot("overlap", "Overlap", OVERLAP_CAPTION, partial(_draw_overlap, view), 3.9, "design"),
    ]


def _build_method_plot(view: "ImpactView") -> Plot:
    savings = {
        label: convert_to_saving(view.record.get("average_pmpm_difference", method=method))
        for method, label in label_methods(view).items()
    }
    draw = partial(draw_dollar_bars, savings, f"{get_saving_label(view)} {PMPM_UNIT}")
    return Plot("methods", "Enrollees compared with", METHODS_CAPTION, draw, 2.2)


def _build_category_plots(view: "ImpactView", title: str) -> list[Plot]:
    parts = {
        format_label(category): convert_to_saving(
            view.record.get(f"average_pmpm_difference[{category}]")
        )
        for category in view.list_qualifiers("average_pmpm_difference")
    }
    if not parts:
        return []
    total = convert_to_saving(view.record.get("average_pmpm_difference", method="robust"))
    draw = partial(draw_waterfall, parts, total, f"{get_saving_label(view)} {PMPM_UNIT}")
    caption = (
        "Each bar starts where the one above ends, and a hatched bar is a higher cost. Lines are "
        "95% intervals."
    )
    return [Plot("categories", title, caption, draw, 1.3 + 0.3 * len(parts), "sources")]


def _build_subgroup_plots(view: "ImpactView", title: str) -> list[Plot]:
    savings = [
        convert_to_saving(row)
        for row in view.record.estimates
        if (row.term, row.method) == ("average_pmpm_difference", "robust")
    ]
    if len(savings) < 2:
        return []
    arms = list(view.sample.patients_by_arm)
    x_label = f"{get_saving_label(view)}, $ {PMPM_UNIT}"
    return [build_subgroup_plot(title, savings, arms, x_label, view.format_subgroup)]


def _draw_costs(view: "ImpactView", axes: Axes) -> None:
    actual = extract_columns(view.record.find("actual_pmpm_by_month"))
    expected = extract_columns(view.record.find("expected_pmpm_by_month"))
    # Each value is drawn at the middle of its month.
    midpoints = actual.time - np.sign(actual.time) / 2
    before, after = (
        CostSeries(midpoints[mask], actual.estimate[mask], expected.estimate[mask])
        for mask in (midpoints < 0, midpoints > 0)
    )
    draw_actual_and_expected(axes, before, after, 0, view.main_verdicts[0].direction != "unclear")
    configure_dollar_axes(axes, "months", f"Cost {PMPM_UNIT}")


def _draw_savings(view: "ImpactView", axes: Axes) -> None:
    band = list(map(convert_to_saving, view.record.find("pmpm_difference_band")))
    draw_ribbon(axes, band, get_series_style(1), view.program_arm)
    draw_reference_line(axes)
    configure_dollar_axes(axes, "months", f"{get_saving_label(view)}\n{PMPM_UNIT}")


def _draw_overlap(view: "ImpactView", axes: Axes) -> None:
    overlap = view.diagnostics.overlap
    series = {
        "All candidates": overlap.candidate_proportions,
        "Enrollees": overlap.enrollee_proportions,
        "Weighted comparison": overlap.comparison_proportions,
    }
    for index, (label, proportions) in enumerate(series.items()):
        axes.plot(
            range(1, len(proportions) + 1), proportions, label=label, **get_series_style(index)
        )
    axes.set(xlabel="Balancing score, from least to most like an enrollee", ylabel="Proportion")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(axes, is_below=True)
