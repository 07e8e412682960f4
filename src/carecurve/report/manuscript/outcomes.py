"""The manuscript tables of an `outcomes` result."""

from collections.abc import Callable
from typing import NamedTuple

from carecurve.report.cells import (
    EMPTY_CELL,
    NumberFormatter,
    format_count,
    format_estimate_cell,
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
from carecurve.report.views.outcomes.methods import MODEL_NAMES
from carecurve.report.views.outcomes.view import OutcomeView
from carecurve.results.diagnostics.descriptives import Characteristic, FlowStep, Moments
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_p_value, format_percent, format_time_point
from carecurve.results.rounding import format_rounded, transform_estimate

FLOW_LABELS: dict[FlowStep, str] = {
    "input": "In the data",
    "unusable": "Excluded: no complete row from baseline on",
    "usable": "With usable data",
    "excluded": "Excluded by the model",
}
OLD_RESULT_NOTE = (
    "This result was saved by an earlier CareCurve, which did not store {}. Run the analysis "
    "again to get them."
)
TIME_DECIMALS = 9


class _EffectColumn(NamedTuple):
    """A column of comparisons with the control: `term` by time, then `average_term`."""

    label: str
    term: str
    average_term: str
    format_cell: Callable[[Estimate], str] = lambda row: format_estimate_cell([row])


def build_outcome_tables(view: OutcomeView) -> list[ManuscriptTable]:
    """Return the tables of baseline characteristics, participant flow and visits."""
    descriptives = view.diagnostics.descriptives
    flow = descriptives.flow if descriptives else {}
    steps = {label: flow[step] for step, label in FLOW_LABELS.items() if step in flow}
    return [_build_baseline_table(view), build_flow_table(view, steps), _build_visit_table(view)]


def _build_baseline_table(view: OutcomeView) -> ManuscriptTable:
    descriptives = view.diagnostics.descriptives
    if descriptives is None:
        notes = [OLD_RESULT_NOTE.format("baseline characteristics")]
        return ManuscriptTable(BASELINE_TITLE, notes=notes)
    if not descriptives.characteristics:
        notes = ["The analysis has no covariates and no baseline visit."]
        return ManuscriptTable(BASELINE_TITLE, notes=notes)
    counts = descriptives.flow["usable"]
    header = [
        "Characteristic",
        *(f"{arm} (n = {format_count(counts[arm])})" for arm in view.arms),
        *list_difference_headers(view, "Standardized difference"),
    ]
    rows = [_format_characteristic(view, row) for row in descriptives.characteristics]
    notes = ["The table describes all patients with usable data, before the model's exclusions."]
    if len(view.arms) > 1:
        notes.append(
            f"A standardized difference is the arm's mean or proportion minus that of "
            f"{view.arms[0]}, divided by the square root of their average variance."
        )
    for row in descriptives.characteristics:
        if row.is_outcome and row.moments:
            baseline_counts = "; ".join(
                f"{arm}, {format_count(cell.patient_count)}" for arm, cell in row.moments.items()
            )
            notes.append(f"Patients with a baseline value of {row.name}: {baseline_counts}.")
    return ManuscriptTable(BASELINE_TITLE, header, rows, notes)


def _format_characteristic(view: OutcomeView, row: Characteristic) -> list[str]:
    name = row.name
    if row.is_outcome:
        name += f" per {_get_rate_unit(view)} at baseline" if view.is_count else " at baseline"
    if not row.moments:
        return [name, *[EMPTY_CELL] * (2 * len(view.arms) - 1)]
    cells = [row.moments[arm] for arm in view.arms]
    if row.level is None:
        formatter = create_number_formatter(
            value for cell in cells for value in (cell.mean, cell.sd)
        )
        values = [f"{name}, mean (SD)", *(_format_mean(c.mean, c.sd, formatter) for c in cells)]
    else:
        values = [f"{name}: {row.level}", *map(_format_proportion, cells)]
    differences = (row.standardized_differences[arm] for arm in view.arms[1:])
    return [*values, *map(format_standardized_difference, differences)]


def _format_mean(mean: float | None, sd: float | None, formatter: NumberFormatter) -> str:
    if mean is None or sd is None:
        return formatter(mean)
    return f"{formatter(mean)} ({formatter(sd)})"


def _format_proportion(cell: Moments) -> str:
    """Return "12 (25%)" or, if the patient count is masked, the percentage alone."""
    percent = format_percent(cell.mean)
    if cell.mean is None or isinstance(cell.patient_count, str):
        return percent
    return f"{format_count(round(cell.mean * cell.patient_count))} ({percent})"


def _get_rate_unit(view: OutcomeView) -> str:
    return f"unit of {view.options.exposure}" if view.options.exposure else "visit"


def _format_risk_difference(difference: Estimate) -> str:
    points, interval = format_rounded(transform_estimate(difference, 100))
    return f"{points} ({interval})"


def _list_effect_columns(view: OutcomeView) -> list[_EffectColumn]:
    """Return the columns of comparisons. The table's p-value is that of the last one."""
    if view.primary_model == "kendall":
        return [_EffectColumn("Difference in tau", "effect", "tau_difference")]
    if view.link == "identity":
        return [_EffectColumn("Adjusted difference", "effect", "average_effect")]
    if view.link == "log":
        return [_EffectColumn("Adjusted rate ratio", "rate_ratio", "average_rate_ratio")]
    conditional_column = _EffectColumn(
        "Conditional odds ratio",
        "effect",
        "average_effect",
        lambda row: format_estimate_cell([row.exponentiate_values()]),
    )
    if not view.record.find("risk_difference"):
        return [conditional_column]
    risk_column = _EffectColumn(
        "Adjusted risk difference, percentage points",
        "risk_difference",
        "average_risk_difference",
        _format_risk_difference,
    )
    return [risk_column, _EffectColumn("Adjusted odds ratio", "odds_ratio", "average_odds_ratio")]


def _format_observed_cells(view: OutcomeView, arm: str) -> dict[float, list[str]]:
    """Return the patient count and the observed value of `arm`, by time."""
    by_time = view.sample.patients_by_time
    means_by_arm = view.diagnostics.observed_means
    descriptives = view.diagnostics.descriptives
    visit_moments = descriptives.visit_moments if descriptives else {}
    sds_by_arm = {name: [cell.sd for cell in cells] for name, cells in visit_moments.items()}
    formatter = create_number_formatter(
        value for values in (*means_by_arm.values(), *sds_by_arm.values()) for value in values
    )
    if view.has_observed_proportions:
        formatter = format_percent
    sds = sds_by_arm.get(arm, [None] * len(by_time.times))
    cells = zip(by_time.times, by_time.patient_counts[arm], means_by_arm[arm], sds)
    return {
        round(time, TIME_DECIMALS): [format_count(count), _format_mean(mean, sd, formatter)]
        for time, count, mean, sd in cells
    }


def _index_effects(
    view: OutcomeView, column: _EffectColumn
) -> dict[tuple[str | None, float | None], Estimate]:
    """Return the estimates of `column` by arm and time. The time of the average is None."""
    # Only the primary model has rate ratios, and their method is the name of the estimator.
    labels = {} if view.link == "log" else {"method": view.primary_model}
    return {
        (row.arm, row.time and round(row.time, TIME_DECIMALS)): row
        for term in (column.term, column.average_term)
        for row in view.record.find(term, **labels)
    }


def _build_visit_table(view: OutcomeView) -> ManuscriptTable:
    columns = _list_effect_columns(view)
    effects = [_index_effects(view, column) for column in columns]
    observed = {arm: _format_observed_cells(view, arm) for arm in view.arms}
    # With irregular visits, the model's times need not be those of the visit windows.
    effect_keys = [key for column_effects in effects for key in column_effects]
    times = {*observed[view.arms[0]], *(time for _, time in effect_keys if time is not None)}
    arms = dict.fromkeys([*view.arms, *(str(arm) for arm, _ in effect_keys)])
    has_time_effects = view.primary_model != "kendall"
    rows = []
    for time in (*sorted(times), None):
        label = "All follow-up" if time is None else view.format_time_cell(time)
        for arm in arms:
            matches = [column_effects.get((arm, time)) for column_effects in effects]
            observed_cells = None if time is None else observed.get(arm, {}).get(time)
            if observed_cells is None and not any(matches):
                continue
            is_compared = any(matches) or (has_time_effects and arm != view.arms[0] and time != 0)
            cells = [
                column.format_cell(match) if match else EMPTY_CELL
                for column, match in zip(columns, matches)
            ]
            cells.append(format_p_value(matches[-1].p_value if matches[-1] else None))
            comparison_cells = cells if is_compared else [""] * len(cells)
            rows.append([label, arm, *(observed_cells or ["", ""]), *comparison_cells])
            label = ""
    header = [
        view.time_label,
        "Arm",
        "n",
        _get_observed_label(view),
        *(f"{column.label} ({view.interval_label})" for column in columns),
        "p",
    ]
    title = f"Results for {view.options.outcome} by visit"
    return ManuscriptTable(title, header, rows, _list_visit_notes(view, columns), 2)


def _get_observed_label(view: OutcomeView) -> str:
    if view.has_observed_proportions:
        return "Observed proportion"
    if view.is_count:
        return f"Observed events per {_get_rate_unit(view)}"
    descriptives = view.diagnostics.descriptives
    return "Observed mean (SD)" if descriptives and descriptives.visit_moments else "Observed mean"


def _list_visit_notes(view: OutcomeView, columns: list[_EffectColumn]) -> list[str]:
    options = view.options
    comparison = f"with {view.arms[0]}"
    if options.adherence:
        comparison = f"per unit of {options.adherence}, and are associations, not effects"
    notes = [
        *list_inconclusive_notes(view),
        f"Model: {MODEL_NAMES[view.primary_model]}. Comparisons are {comparison}; "
        f"{options.better} is better.",
    ]
    if view.primary_model not in ("visits", "kendall"):
        notes.append("Comparisons by visit follow the fitted curve, not the observed values.")
    if view.has_baseline and view.primary_model != "kendall":
        is_randomized = options.randomized
        adjustment = "adjusted for baseline" if is_randomized else "net of the gap at baseline"
        notes.append(f"They are {adjustment}.")
    notes += view.list_covariate_sentences()
    if view.diagnostics.event_label and view.has_observed_proportions:
        notes.append(f"The event is that {options.outcome} is {view.diagnostics.event_label}.")
    if columns[-1].label.startswith("Conditional"):
        notes.append("A conditional odds ratio applies to a given patient, not to the population.")
    if len(columns) > 1:
        notes.append("The p-value is that of the odds ratio.")
    if isinstance(options.primary_time, float):
        time = format_time_point(view.find_follow_up_time(options.primary_time), options.time_unit)
        notes.append(f"The primary estimand is the comparison at {time}.")
    elif view.has_primary_estimand:
        notes.append("The primary estimand is the comparison over all follow-up.")
    notes.append("Intervals and p-values are not adjusted for multiple comparisons.")
    if view.diagnostics.descriptives is None and options.outcome_type == "continuous":
        notes.append(OLD_RESULT_NOTE.format("standard deviations"))
    return notes
