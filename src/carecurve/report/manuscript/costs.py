"""The manuscript tables of a `costs` result."""

from carecurve.report.cells import (
    format_count,
    get_point_estimate,
)
from carecurve.report.manuscript.tables import (
    BASELINE_TITLE,
    ManuscriptTable,
    build_flow_table,
    create_number_formatter,
    format_standardized_difference,
    list_difference_headers,
    list_inconclusive_notes,
)
from carecurve.report.views.cost_models import METHOD_NAMES
from carecurve.report.views.costs.view import CostView
from carecurve.report.views.savings import format_saving_cell, get_saving_label
from carecurve.results.diagnostics.costs import CovariateBalance
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_dollars, format_p_value


def build_cost_tables(view: CostView) -> list[ManuscriptTable]:
    """Return the tables of baseline characteristics, participant flow and periods."""
    return [_build_baseline_table(view), build_flow_table(view, {}), _build_period_table(view)]


def _build_baseline_table(view: CostView) -> ManuscriptTable:
    balance = view.diagnostics.balance
    if balance is None or not balance.covariates:
        note = "The analysis compares no covariates. Any baseline costs are in the table by period."
        return ManuscriptTable(BASELINE_TITLE, notes=[note])
    is_weighted = bool(view.options.weights or view.options.balance)
    rows_by_covariate: dict[str, list[CovariateBalance]] = {}
    for row in balance.covariates:
        rows_by_covariate.setdefault(row.covariate, []).append(row)
    rows = []
    for name, comparisons in rows_by_covariate.items():
        means = [comparisons[0].control_mean, *(row.arm_mean for row in comparisons)]
        differences = [row.difference_before for row in comparisons]
        if is_weighted:
            differences += [row.difference_after for row in comparisons]
        mean_cells = map(create_number_formatter(means), means)
        rows.append([name, *mean_cells, *map(format_standardized_difference, differences)])
    counts = view.sample.patients_by_arm
    header = [
        "Characteristic",
        *(f"{arm} (n = {format_count(counts[arm])})" for arm in view.arms),
        *list_difference_headers(view, "Standardized difference"),
        *(list_difference_headers(view, "After weighting") if is_weighted else ()),
    ]
    notes = [
        "Values are unweighted means of the analyzed patients, or proportions for a category.",
        f"A standardized difference is the arm's mean minus that of {view.arms[0]}, divided by "
        "the square root of their average variance.",
    ]
    return ManuscriptTable(BASELINE_TITLE, header, rows, notes)


def _format_comparison(matches: list[Estimate]) -> list[str]:
    return [format_saving_cell(matches), format_p_value(matches[0].p_value if matches else None)]


def _build_period_table(view: CostView) -> ManuscriptTable:
    by_time = view.sample.patients_by_time
    method = view.primary_method
    rows = []
    for index, time in enumerate(by_time.times):
        for arm in view.arms:
            labels = {"arm": arm, "time": time}
            is_control = arm == view.arms[0]
            observed = view.find_costs("mean_cost", method="observed", **labels)
            comparison = ["", ""]
            if not is_control and time in view.periods.follow_up_times:
                differences = view.find_costs(view.curve_term, method=method, **labels)
                comparison = _format_comparison(differences)
            rows.append(
                [
                    view.format_time_cell(time) if is_control else "",
                    arm,
                    format_count(by_time.patient_counts[arm][index]),
                    format_dollars(get_point_estimate(observed)),
                    *comparison,
                ]
            )
    for arm in view.arms[1:]:
        averages = view.find_costs(view.summary_term, arm=arm, method=method)
        label = "All follow-up"
        if view.summary_unit != view.cost_unit:
            label += f", {view.summary_unit}"
        rows.append([label, arm, "", "", *_format_comparison(averages)])
    header = [
        view.time_label,
        "Arm",
        "n",
        "Observed mean",
        f"{get_saving_label(view)} ({view.interval_label})",
        "p",
    ]
    notes = [*list_inconclusive_notes(view), f"Costs are {view.cost_unit}."]
    if len(view.arms) == 1:
        return ManuscriptTable("Costs by period", header[:4], [row[:4] for row in rows], notes, 2)
    notes.append(
        f"Method: {METHOD_NAMES[method]}. A saving is the adjusted difference from "
        f"{view.arms[0]}, and is positive if the arm cost less."
    )
    if not view.options.randomized:
        notes.append(f"It assumes parallel trends on the {view.options.trend} scale.")
    if view.options.weights or view.options.balance:
        notes.append("Means and savings are weighted.")
    notes += view.list_covariate_sentences()
    notes.append("Intervals and p-values are not adjusted for multiple comparisons.")
    return ManuscriptTable("Costs by period", header, rows, notes, 2)
