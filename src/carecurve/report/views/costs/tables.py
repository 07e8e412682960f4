"""The tables of a `costs` result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from carecurve.report.blocks import Block, ReportTable, Section
from carecurve.report.cells import (
    EMPTY_CELL,
    format_arm_counts,
    format_count,
    format_estimate_cell,
    format_time_value,
    get_point_estimate,
)
from carecurve.report.views.cost_models import METHOD_NAMES
from carecurve.report.views.costs.totals import (
    build_member_totals_section,
    build_program_totals_section,
)
from carecurve.report.views.savings import convert_to_saving, format_saving_cell, get_saving_label
from carecurve.report.views.trend_bounds import build_trend_bounds_section
from carecurve.results.diagnostics.costs import KnotProbability
from carecurve.results.formatting import (
    format_dollars,
    format_interval,
    format_number,
    format_p_value,
    format_percent,
)

if TYPE_CHECKING:
    from carecurve.report.views.costs.view import CostView

HEADERS_BY_EXIT_REASON = {"death": "Died", "lapse": "Lapsed", "data_end": "Data ended"}
# A knot is reported if its posterior probability exceeds both of these thresholds.
MIN_KNOT_PROBABILITY = 0.5
MIN_POSTERIOR_TO_PRIOR_RATIO = 1.5


def build_cost_sections(view: CostView) -> list[Section]:
    """Return the sections of estimates. A result with one arm has no differences."""
    has_comparison = bool(view.record.find("average_difference"))
    sections = []
    if has_comparison:
        sections += [
            build_program_totals_section(view),
            _build_average_section(view),
            _build_difference_by_time_section(view),
            build_member_totals_section(view),
            build_trend_bounds_section(
                view,
                f"{get_saving_label(view)} {view.cost_unit}",
                lambda row: format_interval(
                    convert_to_saving(*view.convert_costs([row])), format_dollars
                ),
            ),
        ]
    return [
        *sections,
        _build_mean_cost_section(view, is_detail=has_comparison),
        Section("Any use and amount", _describe_decomposition(view), topic="sources"),
        Section("Two-part model", _describe_two_part_fit(view), topic="methods"),
        _build_subgroup_section(view),
        _build_exit_section(view),
        Section("Balance", _build_balance_blocks(view), topic="design"),
    ]


def _build_average_section(view: CostView) -> Section:
    headers_by_term = {
        "average_difference": "Same dollar trend",
        "average_proportional_difference": "Same % trend",
    }
    if view.options.randomized:
        headers_by_term = {"average_difference": get_saving_label(view)}
    averages = sorted(
        view.record.find("average_difference"),
        key=lambda row: (str(row.arm), row.method != view.primary_method),
    )
    rows = []
    for row in averages:
        method_name = METHOD_NAMES[str(row.method)]
        if row.method == view.primary_method:
            method_name += " (primary)"
        matches = [
            view.find_costs(term, arm=row.arm, method=row.method) for term in headers_by_term
        ]
        cells = list(map(format_saving_cell, matches))
        rows.append([str(row.arm), method_name, *cells])
    introduction = (
        f"{get_saving_label(view)} {view.cost_unit} against {view.options.control}, with "
        f"95% intervals. Every period counts equally here. {view.periods.define_period()}"
    ).strip()
    table = ReportTable(["Arm", "Method", *headers_by_term.values()], rows, label_column_count=2)
    return Section("Average by method", [*view.build_inconclusive_messages(), introduction, table])


def _build_difference_by_time_section(view: CostView) -> Section:
    rows = []
    for row in view.find_costs(view.curve_term, method=view.primary_method):
        labels = {"arm": row.arm, "time": row.time}
        (band,) = view.find_savings(f"{view.curve_term}_band", method=row.method, **labels)
        ratio = view.record.get("ratio_of_changes", method=row.method, **labels)
        (observed,) = view.find_savings(view.curve_term, method="observed", **labels)
        rows.append(
            [
                str(row.arm),
                view.format_time_cell(row.time),
                format_saving_cell([row]),
                format_interval(band, format_dollars),
                format_number(ratio.estimate),
                format_dollars(observed.estimate),
            ]
        )
    value_headers = [
        f"{get_saving_label(view)} (95% interval)",
        "Whole-curve band",
        "Cost ratio",
        "Observed",
    ]
    header = ["Arm", view.time_label, *value_headers]
    caption = f"{METHOD_NAMES[view.primary_method]} estimates {view.cost_unit}"
    if not view.options.randomized:
        caption += f", assuming parallel trends on the {view.options.trend} scale"
    table = ReportTable(header, rows, label_column_count=2, caption=f"{caption}.")
    return Section("By period", [table], topic="duration")


def _build_mean_cost_section(view: CostView, is_detail: bool) -> Section:
    rows = []
    for row in view.find_costs("mean_cost", method=view.primary_method):
        labels = {"arm": row.arm, "time": row.time, "method": "observed"}
        rows.append(
            [
                str(row.arm),
                view.format_time_cell(row.time),
                format_estimate_cell([row], format_dollars),
                format_dollars(get_point_estimate(view.find_costs("mean_cost", **labels))),
                format_percent(get_point_estimate(view.record.find("any_use", **labels))),
            ]
        )
    estimate_header = f"{METHOD_NAMES[view.primary_method]} (95% interval)"
    header = ["Arm", view.time_label, estimate_header, "Observed", "Any use"]
    caption = f"Cost {view.cost_unit}."
    table = ReportTable(header, rows, label_column_count=2, caption=caption)
    return Section("Mean cost by period", [table], is_detail)


def _describe_decomposition(view: CostView) -> list[str]:
    return [
        f"For {row.arm}, the two-part model attributes a saving of {format_saving_cell([row])} "
        f"{view.cost_unit} to whether members had any cost, and "
        f"{format_saving_cell(view.find_costs('average_from_amount', arm=row.arm))} to the amount."
        for row in view.convert_costs(view.find_conclusive("average_from_any_use"))
    ]


def _describe_two_part_fit(view: CostView) -> list[str]:
    two_part = view.diagnostics.two_part
    if two_part is None:
        return []
    paragraphs = []
    if two_part.knot_probabilities:
        paragraphs.append(_describe_knots(two_part.knot_probabilities))
    paragraphs.append(
        f"Converged: {two_part.chain_count} chains of {two_part.draws_per_chain:,} draws, largest "
        f"R-hat {two_part.max_rhat:.3f}, smallest effective sample size {two_part.min_ess:,.0f}."
    )
    return paragraphs


def _describe_knots(knots: list[KnotProbability]) -> str:
    intervals = ", ".join(
        f"{format_time_value(knot.start_time)} to {format_time_value(knot.end_time)} "
        f"({format_percent(knot.posterior)})"
        for knot in knots
        if knot.posterior > max(MIN_KNOT_PROBABILITY, MIN_POSTERIOR_TO_PRIOR_RATIO * knot.prior)
    )
    if not intervals:
        return "No bend in the curve stands out."
    return f"The curve probably bends at times {intervals}."


def _build_subgroup_section(view: CostView) -> Section:
    averages = view.find_with_subgroups(view.summary_term, view.primary_method)
    rows = [
        [
            str(row.arm),
            view.format_subgroup(row.subgroup),
            format_count(view.sample.patients_by_subgroup[row.subgroup][str(row.arm)]),
            format_saving_cell([row]),
            format_p_value(row.p_value),
        ]
        for arm in view.arms
        for row in view.convert_costs(averages)
        if row.subgroup is not None and row.arm == arm
    ]
    header = ["Arm", "Subgroup", "Patients", f"{get_saving_label(view)} (95% interval)", "p"]
    table = ReportTable(header, rows, 2, caption=f"In dollars {view.summary_unit}.")
    footnotes = view.subgroup_verdict_texts
    return Section("Subgroups", [table] if rows else [], footnotes=footnotes, topic="subgroups")


def _build_exit_section(view: CostView) -> Section:
    proportions = {
        (reason, arm): proportion
        for check in view.diagnostics.checks
        for reason, proportions_by_arm in check.exit_proportions.items()
        for arm, proportion in proportions_by_arm.items()
    }
    rows = [
        [
            arm,
            *(format_percent(proportions.get((reason, arm))) for reason in HEADERS_BY_EXIT_REASON),
        ]
        for arm in view.arms
    ]
    table = ReportTable(["Arm", *HEADERS_BY_EXIT_REASON.values()], rows)
    return Section("How follow-up ended", [table] if proportions else [], topic="design")


def _build_balance_blocks(view: CostView) -> list[Block]:
    balance = view.diagnostics.balance
    if balance is None:
        return []
    is_weighted = bool(view.options.balance or view.options.weights)
    header = ["Covariate", "Arm", "Mean", "Control", "Std. difference"]
    if is_weighted:
        header.append("Weighted")
    rows = []
    for row in balance.covariates:
        statistics = [row.arm_mean, row.control_mean, row.difference_before]
        if is_weighted:
            statistics.append(row.difference_after)
        rows.append([row.covariate, row.arm, *map(_format_balance_statistic, statistics)])
    blocks: list[Block] = []
    if rows:
        caption = "Standardized differences under 0.1 are small."
        blocks.append(ReportTable(header, rows, label_column_count=2, caption=caption))
    if is_weighted:
        sample_sizes = format_arm_counts(balance.effective_sample_sizes)
        blocks.append(f"Effective patients after weighting: {sample_sizes}.")
    return blocks


def _format_balance_statistic(value: float | None) -> str:
    if value is None:
        return EMPTY_CELL
    return format_number(value) if abs(value) >= 1 else f"{value:z.3f}"
