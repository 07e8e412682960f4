"""The plots of a `costs` result."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from carecurve.report.blocks import Plot
from carecurve.report.cells import list_distinct_values
from carecurve.report.design_plots import BalanceRow, build_balance_plot
from carecurve.report.plotting import (
    add_legend,
    build_subgroup_plot,
    compute_dodge_offset,
    configure_dollar_axes,
    configure_time_axes,
    draw_open_markers,
    draw_reference_line,
    draw_ribbon,
    draw_zero_crossing,
    extract_columns,
    format_legend_label,
    get_arm_style,
    get_series_style,
)
from carecurve.report.views.cost_models import METHOD_NAMES
from carecurve.report.views.costs.expected_cost import build_expected_cost_plots
from carecurve.report.views.costs.view import CostView
from carecurve.report.views.savings import convert_to_saving, get_saving_label
from carecurve.results.diagnostics.costs import KnotProbability
from carecurve.results.estimates import Estimate

BAND_CAPTION = "Each band holds its whole curve with 95% confidence. Open markers are unadjusted."
TOTALS_CAPTION = "For a member who stays enrolled, by the end of each period, with 95% intervals."
DECOMPOSITION_CAPTION = "The two-part model's split of the average saving, with 95% intervals."
BAR_HATCHES = ("", "///", "...", "xxx", "---")
KNOTS_CAPTION = (
    "The chance of a knot in each interval. The dashed line is the chance before seeing data."
)


def build_cost_plots(view: CostView) -> list[Plot]:
    """Return the plots for which `view` has estimates."""
    two_part = view.diagnostics.two_part
    plots = [*build_expected_cost_plots(view), _build_mean_cost_plot(view)]
    if view.verdicts:
        plots.append(_build_savings_plot(view))
    if view.find_conclusive("net_difference"):
        draw = partial(_draw_totals, view, "net_difference", "Net saving per member")
        caption = f"{TOTALS_CAPTION} A star marks break-even."
        plots.append(Plot("totals", "Net saving to date", caption, draw, topic="duration"))
    elif view.find_conclusive("cumulative_difference"):
        draw = partial(_draw_totals, view, "cumulative_difference", "Saving per member")
        plots.append(Plot("totals", "Saving to date", TOTALS_CAPTION, draw, topic="duration"))
    if view.find_conclusive("average_from_amount"):
        draw = partial(_draw_decomposition, view)
        title = "Saving from any use and from amount"
        plots.append(Plot("parts", title, DECOMPOSITION_CAPTION, draw, topic="sources"))
    if two_part and two_part.knot_probabilities:
        draw = partial(_draw_knot_probabilities, view, two_part.knot_probabilities)
        plots.append(Plot("bends", "Where the curve bends", KNOTS_CAPTION, draw, topic="methods"))
    return [*plots, *_build_subgroup_plots(view), *_build_balance_plots(view)]


def _build_mean_cost_plot(view: CostView) -> Plot:
    # With several program arms this is the first page's chart, which must match the verdicts.
    has_model = view.diagnostics.two_part and len(view.arms) <= 2
    method = "two_part" if has_model else view.primary_method
    sentences = [view.format_inconclusive_caption()] if view.inconclusive_arms else []
    sentences.append(
        f"Lines are the {METHOD_NAMES[method].lower()} estimates, with 95% intervals. Open markers "
        "are observed means."
    )
    return Plot(
        "curves", "Cost by arm", " ".join(sentences), partial(_draw_mean_costs, view, method)
    )


def _build_savings_plot(view: CostView) -> Plot:
    title = "Savings over time"
    caption = "Above zero is a saving."
    if view.inconclusive_arms:
        title = "Difference over time"
        caption = view.format_inconclusive_caption()
    draw = partial(_draw_savings, view)
    return Plot("savings", title, f"{caption} {BAND_CAPTION}", draw, topic="duration")


def _build_subgroup_plots(view: CostView) -> list[Plot]:
    averages = view.find_with_subgroups(view.summary_term, view.primary_method)
    if not any(row.subgroup for row in averages):
        return []
    title = "Difference by subgroup" if view.inconclusive_arms else "Savings by subgroup"
    x_label = f"{get_saving_label(view)}, $ {view.summary_unit}"
    savings = list(map(convert_to_saving, view.convert_costs(averages)))
    return [build_subgroup_plot(title, savings, view.arms, x_label, view.format_subgroup)]


def _build_balance_plots(view: CostView) -> list[Plot]:
    balance = view.diagnostics.balance
    is_weighted = view.options.balance or view.options.weights
    rows = [
        BalanceRow(
            row.covariate if len(view.arms) == 2 else f"{row.covariate}, {row.arm}",
            row.difference_before,
            row.difference_after if is_weighted else None,
        )
        for row in (balance.covariates if balance else ())
        if row.difference_before is not None
    ]
    return [build_balance_plot(rows)] if rows else []


def _center_periods(view: CostView, estimates: list[Estimate]) -> list[Estimate]:
    offset = view.periods.midpoint_offset
    return [replace(row, time=(row.time or 0) + offset) for row in estimates]


def _draw_series(
    view: CostView, axes: Axes, arm: str, fitted: list[Estimate], observed: list[Estimate]
) -> None:
    style = get_arm_style(view.arms, arm)
    draw_ribbon(axes, _center_periods(view, fitted), style, arm)
    columns = extract_columns(_center_periods(view, observed))
    draw_open_markers(axes, columns.time, columns.estimate, style)


def _draw_mean_costs(view: CostView, method: str, axes: Axes) -> None:
    for arm in view.arms:
        fitted = view.find_costs("mean_cost", arm=arm, method=method)
        observed = view.find_costs("mean_cost", arm=arm, method="observed")
        _draw_series(view, axes, arm, fitted, observed)
    axes.set_ylim(bottom=0)
    configure_dollar_axes(axes, view.options.time_unit, f"Mean cost\n{view.cost_unit}")


def _draw_savings(view: CostView, axes: Axes) -> None:
    term = view.curve_term
    for arm in list_distinct_values(view.record.find(term), "arm"):
        band = view.find_savings(f"{term}_band", arm=arm, method=view.primary_method)
        _draw_series(view, axes, arm, band, view.find_savings(term, arm=arm, method="observed"))
    draw_reference_line(axes)
    y_label = f"{get_saving_label(view)}\n{view.cost_unit}"
    configure_dollar_axes(axes, view.options.time_unit, y_label)


def _draw_totals(view: CostView, term: str, y_label: str, axes: Axes) -> None:
    period_ends = view.diagnostics.period_ends or []
    for arm in list_distinct_values(view.find_conclusive(term), "arm"):
        style = get_arm_style(view.arms, arm)
        labels = {"arm": arm, "method": view.primary_method}
        # A running total is labeled by its period's time, but accrues at the period's end.
        totals = [
            replace(convert_to_saving(row), time=end_time)
            for row, end_time in zip(view.record.find(f"{term}_to_date", **labels), period_ends)
        ]
        draw_ribbon(axes, totals, style, arm, has_markers=True)
        for break_even in view.record.find("break_even_time", **labels):
            if break_even.estimate is not None:
                draw_zero_crossing(axes, break_even.estimate, style)
    draw_reference_line(axes)
    configure_dollar_axes(axes, view.options.time_unit, y_label)


def _draw_decomposition(view: CostView, axes: Axes) -> None:
    terms = ("average_from_any_use", "average_from_amount")
    arms = list_distinct_values(view.find_conclusive("average_from_amount"), "arm")
    for index, arm in enumerate(arms):
        parts = extract_columns([view.find_savings(term, arm=arm)[0] for term in terms])
        positions = np.arange(len(terms)) + compute_dodge_offset(index, len(arms))
        axes.bar(
            positions,
            parts.estimate,
            width=0.62 / len(arms),
            color=get_arm_style(view.arms, arm)["color"],
            edgecolor="white",
            hatch=BAR_HATCHES[index % len(BAR_HATCHES)],
            label=format_legend_label(arm),
        )
        axes.vlines(positions, parts.conf_low, parts.conf_high, color="black", linewidth=1)
    draw_reference_line(axes)
    configure_dollar_axes(axes, view.options.time_unit, f"Saving\n{view.cost_unit}")
    axes.set_xticks([0, 1], ["Any cost at all", "Amount, if any"])
    axes.set_xlabel("Source of the saving")
    add_legend(axes, is_below=True)


def _draw_knot_probabilities(view: CostView, knots: list[KnotProbability], axes: Axes) -> None:
    edges = [knots[0].start_time, *(knot.end_time for knot in knots)]
    color = get_series_style(1)["color"]
    axes.stairs([knot.posterior for knot in knots], edges, fill=True, color=color, alpha=0.7)
    axes.stairs([knot.prior for knot in knots], edges, baseline=None, color="black", linestyle="--")
    configure_time_axes(axes, view.options.time_unit, "Chance of a bend")
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
