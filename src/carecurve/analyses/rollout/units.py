"""The dense period-by-unit arrays on which group-time effects are estimated."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from carecurve.analyses.rollout.calendar_times import NEVER
from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.analyses.rollout.rows import (
    SPACING_TOLERANCE,
    build_wedge_rows,
    compute_period_length,
    compute_rates,
    get_patient_starts,
    index_periods,
    index_start_groups,
)
from carecurve.analyses.rollout.stepped_wedge_rows import adjust_for_covariates
from carecurve.core.errors import InputError, format_option
from carecurve.data.covariates import build_covariate_design
from carecurve.data.panel import Panel, Variable, select_variable_rows
from carecurve.numerics.arrays import Floats, Ints

MIN_CLUSTERS = 4
MAX_UNIT_PERIODS = 100_000_000
EVENT_TIME_DECIMALS = 2
PRODUCT_COLUMN_COUNT = 2048


@dataclass(frozen=True)
class UnitPanel:
    """Units sorted by start, so that a cohort and its comparison units are both slices."""

    times: Floats
    values: Floats
    """Shape (periods, units), per unit of exposure, and 0 where the unit has no row."""
    weights: Floats
    """Shape (periods, units): weight times exposure, and 0 where the unit has no row."""
    design: Floats
    """Shape (terms, units): ones, then the standardized covariates."""
    clusters: Ints | None
    starts: Floats
    """The start of each cohort. The last cohort is untreated in every period."""
    onsets: Ints
    """The index of each cohort's first period that is treated, or in the anticipation window."""
    cohort_offsets: Ints
    """The index of each cohort's first unit, followed by the unit count."""
    is_never_treated_comparison: bool

    @property
    def treated_cohort_count(self) -> int:
        return int((self.starts <= self.times[-1]).sum())

    @property
    def cluster_count(self) -> int:
        return self.values.shape[1] if self.clusters is None else int(self.clusters.max()) + 1

    @cached_property
    def cohort_indices(self) -> Ints:
        return np.repeat(np.arange(len(self.starts)), np.diff(self.cohort_offsets))

    @cached_property
    def event_times(self) -> Floats:
        """Shape (treated cohorts, periods). Rounding merges times such as thirds of a year."""
        elapsed_times = self.times - self.starts[: self.treated_cohort_count, None]
        step = compute_period_length(self.times)
        step_counts = elapsed_times / step
        if np.abs(step_counts - step_counts.round()).max() < SPACING_TOLERANCE:
            return np.asarray(step_counts.round() * step).round(9)
        return np.asarray(step_counts.round(EVENT_TIME_DECIMALS) * step).round(9)

    @cached_property
    def has_constant_weights(self) -> bool:
        """Whether the panel is balanced, with the same weights in every period."""
        return bool((self.weights == self.weights[0]).all())

    @cached_property
    def unit_weights(self) -> Floats:
        """Each unit's mean weight over the periods in which it has a row."""
        if self.has_constant_weights:
            return np.asarray(self.weights[0])
        return np.asarray(self.weights.sum(axis=0) / np.count_nonzero(self.weights, axis=0))

    def get_cohort_slice(self, cohort: int) -> slice:
        return slice(self.cohort_offsets[cohort], self.cohort_offsets[cohort + 1])

    def iterate_comparisons(self, cohort: int) -> Iterator[tuple[slice, slice]]:
        """Yield runs of periods with the same comparison units and weights, and those units."""
        period_count = len(self.times)
        last_untreated_periods = np.maximum(np.arange(period_count), self.onsets[cohort])
        if self.is_never_treated_comparison:
            last_untreated_periods[:] = period_count - 1
        first_cohorts = np.searchsorted(self.onsets, last_untreated_periods, side="right")
        is_new_run = (np.diff(first_cohorts, prepend=-1) != 0) | (not self.has_constant_weights)
        run_starts = np.flatnonzero(is_new_run)
        for start, stop in zip(run_starts, [*run_starts[1:], period_count]):
            first_unit = self.cohort_offsets[first_cohorts[start]]
            yield slice(start, stop), slice(first_unit, self.cohort_offsets[-1])

    def sum_by_cluster(self, values: Floats) -> Floats:
        """Sum the columns of `values`, shape (rows, units), within clusters."""
        if self.clusters is None:
            return values
        return sum_columns(values, self.clusters, self.cluster_count)


def sum_columns(values: Floats, group_indices: Ints, group_count: int) -> Floats:
    """Sum the columns of `values` by `group_indices`, into `group_count` columns."""
    sums = [np.bincount(group_indices, row, group_count) for row in values]
    return np.array(sums, float).reshape(len(values), group_count)


def add_product(totals: Floats, weights: Floats, scores: Floats) -> None:
    """Add `weights @ scores` to `totals`, without a temporary array of that size."""
    for start in range(0, totals.shape[1], PRODUCT_COLUMN_COUNT):
        columns = slice(start, start + PRODUCT_COLUMN_COUNT)
        totals[:, columns] += weights @ scores[:, columns]


def build_unit_panel(panel: Panel, options: RolloutOptions) -> UnitPanel:
    """Return the arrays of `panel`, whose last period has an untreated row."""
    times, period_indices = index_periods(panel)
    _validate_size(panel, len(times))
    starts = get_patient_starts(panel)
    starts = np.where(starts - options.anticipation > times[-1], NEVER, starts)
    unit_order = np.argsort(starts, kind="stable")
    unit_indices = np.empty_like(unit_order)
    unit_indices[unit_order] = np.arange(len(unit_order))
    cell_indices = period_indices * len(starts) + unit_indices[panel.patient]
    values, weights = np.zeros((2, len(times), len(starts)))
    values.ravel()[cell_indices], weights.ravel()[cell_indices] = compute_rates(panel)
    first_rows = panel.first_row_indices[unit_order]
    cohort_starts, cohort_offsets = np.unique(starts[unit_order], return_index=True)
    return UnitPanel(
        times=times,
        values=values,
        weights=weights,
        design=_build_design(panel, first_rows),
        clusters=None if panel.cluster is None else panel.cluster[first_rows],
        starts=cohort_starts,
        onsets=np.searchsorted(times, cohort_starts - options.anticipation),
        cohort_offsets=np.append(cohort_offsets, len(starts)),
        is_never_treated_comparison=options.comparison == "never-treated",
    )


def _validate_size(panel: Panel, period_count: int) -> None:
    cluster_count = panel.n_clusters or panel.n_patients
    if cluster_count < MIN_CLUSTERS:
        raise InputError(
            f"The analysis needs at least {MIN_CLUSTERS} clusters or independent units with a "
            f"baseline, and the data have {cluster_count}. Check {format_option('cluster')}."
        )
    if panel.n_patients * period_count > MAX_UNIT_PERIODS:
        raise InputError(
            f"The data have {panel.n_patients * period_count:,} combinations of patient and "
            f"period; the limit is {MAX_UNIT_PERIODS:,}. Use longer periods, or clinic totals."
        )


def _build_design(panel: Panel, first_rows: Ints) -> Floats:
    """Take covariates from each unit's first row, because the program can affect later values."""
    unit_count = len(first_rows)
    zeros = np.zeros(unit_count, np.int64)
    covariates = select_variable_rows(panel.covariates, first_rows)
    units = Panel(panel.arms, np.arange(unit_count), zeros, zeros, zeros, covariates=covariates)
    terms = build_covariate_design(units, should_drop_redundant=True).standardized
    return np.ascontiguousarray(np.vstack([np.ones(unit_count), terms.T]))


def collapse_cross_sections(panel: Panel, options: RolloutOptions) -> Panel:
    """Return one row per cluster, start and period, adjusted for the patients' covariates."""
    assert panel.cluster is not None
    rows = build_wedge_rows(panel, index_start_groups(panel))
    rows = adjust_for_covariates(rows, options.is_proportional)
    cells, first_rows = np.unique(rows.cell_indices, return_index=True)
    covariates = {}
    if rows.covariates is not None and rows.covariates.size:
        means = rows.average_cells(rows.covariates)[cells]
        covariates = {str(index): Variable(column) for index, column in enumerate(means.T)}
    return replace(
        panel,
        patient=rows.cluster_indices[first_rows],
        arm=panel.arm[first_rows],
        time=panel.time[first_rows],
        value=rows.compute_cell_means()[cells],
        cluster=panel.cluster[first_rows],
        covariates=covariates,
        auxiliary_variables={
            "start": panel.auxiliary_variables["start"].select_rows(first_rows),
            "weight": Variable(rows.cell_sizes[cells]),
        },
    )
