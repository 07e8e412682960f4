"""The observed values that an outcome result stores beside its estimates."""

from typing import Any

import numpy as np

from carecurve.analyses.outcomes.families import POISSON, Family
from carecurve.analyses.outcomes.probabilities import find_split_category
from carecurve.analyses.outcomes.regression import compute_cell_indices
from carecurve.data.panel import Panel
from carecurve.data.visits import Schedule
from carecurve.numerics.arrays import Bools, Floats


def summarize_observations(panel: Panel, schedule: Schedule, family: Family) -> dict[str, Any]:
    """Return the fields of `OutcomeDiagnostics` that describe the data."""
    fields: dict[str, Any] = {}
    values = panel.value
    if family.has_thresholds:
        values, fields["event_label"] = dichotomize_outcome(panel)
    exposures = _sum_by_cell(panel, schedule, panel.get_auxiliary_values("exposure"))
    means = _sum_by_cell(panel, schedule, values) / np.where(exposures, exposures, np.nan)
    fields["observed_means"] = dict(zip(panel.arms, means.tolist()))
    if family is POISSON:
        fields["event_row_counts"] = _count_events(panel, schedule, [values > 0])
    masks = [values > 0, values == 0] if family.has_thresholds else [values > 0]
    if not family.is_linear and (subgroups := list(panel.iterate_subgroups())):
        fields["subgroup_event_counts"] = {
            label: _count_events(panel, schedule, [mask & is_member for mask in masks])
            for label, is_member in subgroups
        }
    return fields


def dichotomize_outcome(panel: Panel) -> tuple[Floats, str]:
    """Return the indicator and the label of the event whose probability is reported."""
    levels = np.unique(panel.value)
    min_level = levels[find_split_category(panel.value) + 1]
    label = panel.value_levels[int(min_level)] if panel.value_levels else f"{min_level:g}"
    if min_level < levels[-1]:
        label += " or higher"
    return (panel.value >= min_level).astype(float), label


def _sum_by_cell(panel: Panel, schedule: Schedule, values: Floats | Bools) -> Floats:
    """Return the sums of `values`, with shape (n_arms, n_visits)."""
    cell_count = len(panel.arms) * len(schedule.times)
    sums = np.bincount(compute_cell_indices(panel, schedule), values, cell_count)
    return sums.reshape(len(panel.arms), -1)


def _count_events(panel: Panel, schedule: Schedule, masks: list[Bools]) -> dict[str, list[int]]:
    """Return the smallest number of rows in any of `masks`, by arm and visit."""
    counts = np.min([_sum_by_cell(panel, schedule, mask) for mask in masks], axis=0)
    return dict(zip(panel.arms, counts.astype(int).tolist()))
