"""Compute the descriptive statistics of the manuscript tables."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from carecurve.analyses.outcomes.diagnostics import dichotomize_outcome
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.regression import compute_cell_indices
from carecurve.analyses.outcomes.responses import convert_to_rates
from carecurve.data.panel import Panel, Variable
from carecurve.data.visits import Schedule
from carecurve.numerics.arrays import Floats, Ints
from carecurve.results.diagnostics.descriptives import (
    Characteristic,
    Descriptives,
    FlowStep,
    Moments,
)
from carecurve.results.schema import Count

# The total, mean and SD determine the frequencies of up to this many distinct values.
MAX_DERIVABLE_LEVELS = 3


def compute_descriptives(
    panel: Panel,
    visit_panel: Panel,
    schedule: Schedule,
    analyzed_panel: Panel,
    options: OutcomeOptions,
) -> Descriptives:
    """Describe the loaded `panel`, and `visit_panel` at the visits of its `schedule`."""
    visit_moments = {}
    if options.outcome_type == "continuous":
        visit_count = len(schedule.times)
        cell_indices = compute_cell_indices(visit_panel, schedule)
        cells = _compute_moments(visit_panel.value, cell_indices, len(panel.arms) * visit_count)
        for index, arm in enumerate(panel.arms):
            visit_moments[arm] = cells[index * visit_count : (index + 1) * visit_count]
    return Descriptives(
        characteristics=list(_iterate_characteristics(panel, options)),
        flow=_count_flow(panel, analyzed_panel),
        visit_moments=visit_moments,
    )


def _count_flow(panel: Panel, analyzed_panel: Panel) -> dict[FlowStep, dict[str, Count]]:
    usable = panel.summarize_sample()["patients_by_arm"]
    analyzed = analyzed_panel.summarize_sample()["patients_by_arm"]
    input_counts: dict[str, Count] = dict(zip(panel.arms, panel.input_patient_counts))
    return {
        "input": input_counts,
        "unusable": {arm: count - usable[arm] for arm, count in input_counts.items()},
        "usable": usable,
        "excluded": {arm: usable[arm] - analyzed[arm] for arm in usable},
    }


def _iterate_characteristics(panel: Panel, options: OutcomeOptions) -> Iterator[Characteristic]:
    first_rows = panel.first_row_indices
    for name, variable in panel.covariates.items():
        yield from _describe_variable(panel, name, variable, first_rows)
    baseline_rows = np.flatnonzero(panel.time == 0)
    if not len(baseline_rows):
        return
    values = convert_to_rates(panel).value
    event_label = None
    if options.outcome_type in ("binary", "ordinal"):
        values, event_label = dichotomize_outcome(panel)
    outcome = _build_characteristic(
        panel, options.outcome, event_label, values[baseline_rows], baseline_rows
    )
    yield outcome.model_copy(update={"is_outcome": True})


def _describe_variable(
    panel: Panel, name: str, variable: Variable, row_indices: Ints
) -> Iterator[Characteristic]:
    """Yield one row for each category. A numeric variable with two values is categorical."""
    values = variable.values[row_indices]
    codes = np.unique(values)
    if variable.levels is None and len(codes) != 2:
        yield _build_characteristic(panel, name, None, values, row_indices)
        return
    for code in codes:
        level = variable.levels[int(code)] if variable.levels else f"{code:g}"
        yield _build_characteristic(panel, name, level, (values == code).astype(float), row_indices)


def _build_characteristic(
    panel: Panel, name: str, level: str | None, values: Floats, row_indices: Ints
) -> Characteristic:
    control, *programs = moments = _compute_moments(values, panel.arm[row_indices], len(panel.arms))
    return Characteristic(
        name=name,
        level=level,
        moments=dict(zip(panel.arms, moments)),
        standardized_differences={
            arm: _compute_standardized_difference(program, control, level is not None)
            for arm, program in zip(panel.arms[1:], programs)
        },
    )


def _compute_standardized_difference(
    program: Moments, control: Moments, is_proportion: bool
) -> float | None:
    if program.mean is None or control.mean is None or program.sd is None or control.sd is None:
        return None
    variance_sum = program.sd**2 + control.sd**2
    if is_proportion:
        variance_sum = sum(mean * (1 - mean) for mean in (program.mean, control.mean))
    return (program.mean - control.mean) / sqrt(variance_sum / 2) if variance_sum else None


def _compute_moments(values: Floats, group_indices: Ints, group_count: int) -> list[Moments]:
    boundaries = np.cumsum(np.bincount(group_indices, minlength=group_count))[:-1]
    groups = np.split(values[np.argsort(group_indices, kind="stable")], boundaries)
    return list(map(_summarize_values, groups))


def _summarize_values(values: Floats) -> Moments:
    if not len(values):
        return Moments(patient_count=0)
    frequencies = np.unique(values, return_counts=True)[1]
    # With more values, the moments still disclose how few patients differ from the mode.
    min_count = len(values) - frequencies.max()
    if len(frequencies) <= MAX_DERIVABLE_LEVELS:
        min_count = frequencies.min()
    sd = values.std(ddof=1) if len(frequencies) > 1 else 0.0
    return Moments(
        patient_count=len(values),
        mean=values.mean(),
        sd=sd if len(values) > 1 else None,
        min_derivable_count=min_count,
    )
