"""The counts behind a rollout's estimates, which decide what shared outputs may show."""

import re
from typing import Any

import numpy as np

from carecurve.analyses.rollout.calendar_times import NEVER
from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.analyses.rollout.rows import (
    SPACING_TOLERANCE,
    compute_period_length,
    get_patient_starts,
    index_periods,
)
from carecurve.data.identifiers import DEFAULT_CLUSTER_COLUMNS
from carecurve.data.panel import Panel
from carecurve.data.table import normalize_column_name
from carecurve.numerics.arrays import Floats
from carecurve.results.diagnostics.rollout import Cohort, EventTimeCounts
from carecurve.results.formatting import format_time_unit

AGGREGATE_UNIT_NOUNS = (*DEFAULT_CLUSTER_COLUMNS, "hospital", "facility", "county", "state")
_AGGREGATE_COLUMN_PATTERN = rf"({'|'.join(AGGREGATE_UNIT_NOUNS)})_?(id|name|code|number)?"


def find_aggregate_noun(options: RolloutOptions) -> str | None:
    """Return what a row describes, such as "clinic", or None if it may describe a patient."""
    match = re.fullmatch(_AGGREGATE_COLUMN_PATTERN, normalize_column_name(options.patient))
    return match[1] if match else None


def describe_denominator(panel: Panel, options: RolloutOptions) -> str:
    """Return what a cost or count is divided by, or "" for any other outcome."""
    if options.outcome_type not in ("cost", "count"):
        return ""
    if options.exposure and panel.get_auxiliary_values("exposure").max() > 1 + 1e-6:
        return f"per unit of '{options.exposure}'"
    times = index_periods(panel)[0]
    has_unit_periods = options.time_unit and np.isclose(compute_period_length(times), 1)
    period = format_time_unit(options.time_unit) if has_unit_periods else "period"
    return f"per {find_aggregate_noun(options) or 'member'} per {period}"


def summarize_cohorts(panel: Panel, date_by_time: dict[float, str]) -> list[Cohort]:
    """Return the size of each cohort, with the units that are never treated last."""
    first_rows = panel.first_row_indices
    starts, cohort_indices = np.unique(get_patient_starts(panel), return_inverse=True)
    patient_counts = np.bincount(cohort_indices)
    cluster_counts: Any = [None] * len(starts)
    if panel.cluster is not None:
        pairs = np.unique(panel.cluster[first_rows] * len(starts) + cohort_indices)
        cluster_counts = np.bincount(pairs % len(starts))
    return [
        Cohort(
            start=None if start == NEVER else start,
            start_date=date_by_time.get(start),
            patient_count=patient_count,
            cluster_count=cluster_count,
        )
        for start, patient_count, cluster_count in zip(starts, patient_counts, cluster_counts)
    ]


def count_by_event_time(panel: Panel, event_times: Floats) -> list[EventTimeCounts]:
    """Return the rows, and those with a nonzero outcome, nearest to each of `event_times`."""
    times, period_indices = index_periods(panel)
    starts, cohort_indices = np.unique(get_patient_starts(panel), return_inverse=True)
    cell_indices = cohort_indices[panel.patient] * len(times) + period_indices
    cell_times = (times - starts[:, None]).ravel()
    margin = SPACING_TOLERANCE * compute_period_length(times)
    is_inside = (cell_times > event_times[0] - margin) & (cell_times < event_times[-1] + margin)
    indices = np.searchsorted((event_times[1:] + event_times[:-1]) / 2, cell_times[is_inside])
    row_counts, event_counts = (
        np.bincount(
            indices,
            np.bincount(cell_indices, weights, len(cell_times))[is_inside],
            len(event_times),
        )
        for weights in (None, panel.value != 0)
    )
    return [
        EventTimeCounts(time=time, patient_count=int(row_count), nonzero_count=int(event_count))
        for time, row_count, event_count in zip(event_times, row_counts, event_counts)
    ]
