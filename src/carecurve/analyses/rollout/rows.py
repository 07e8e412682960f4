"""The periods and starts of a rollout's rows, and the rows that a comparison can use."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.analyses.rollout.stepped_wedge_rows import WedgeRows
from carecurve.core.errors import InputError, format_option
from carecurve.data.covariates import build_covariate_design
from carecurve.data.panel import Panel, Variable, renumber_codes
from carecurve.numerics.arrays import Bools, Floats, Ints

# Below this share of treated rows with a baseline row, patients are repeated cross sections.
MIN_FOLLOWED_PROPORTION = 0.5
# In periods. Months given in days, or as fractions of a year, are not exactly even.
SPACING_TOLERANCE = 0.25


class ComparableRows(NamedTuple):
    panel: Panel
    panel_with_late_entrants: Panel
    """It also has the treated units with no row before the start, which R's did keeps."""
    is_cross_section: bool


def index_periods(panel: Panel) -> tuple[Floats, Ints]:
    """Return the sorted distinct times, and each row's index in them."""
    times = pl.Series(panel.time).unique().sort().to_numpy()
    return times, np.searchsorted(times, panel.time)


def compute_period_length(times: Floats) -> float:
    """Return the smallest gap between `times` or, if they are even up to rounding, the mean gap."""
    gaps = np.diff(times)
    if not len(gaps):
        return 1.0
    return float(gaps.mean() if np.ptp(gaps) <= SPACING_TOLERANCE * gaps.min() else gaps.min())


def get_patient_starts(panel: Panel) -> Floats:
    """Return the start of each patient."""
    return panel.get_auxiliary_values("start")[panel.first_row_indices]


def compute_rates(panel: Panel) -> tuple[Floats, Floats]:
    """Return each row's value per unit of exposure, and its weight times its exposure."""
    weights = panel.get_auxiliary_values("weight")
    if "exposure" not in panel.auxiliary_variables:
        return panel.value, weights
    exposures = panel.get_auxiliary_values("exposure")
    return panel.value / exposures, weights * exposures


def align_starts(panel: Panel, options: RolloutOptions) -> Panel:
    """Move each start to the first period at or after it, and validate the variation in starts."""
    times = pl.Series(panel.time).unique().sort().to_numpy()
    starts = get_patient_starts(panel)
    if not (panel.time >= panel.get_auxiliary_values("start")).any():
        raise InputError(
            f"No row is treated: every value of '{options.start}' is blank, or after its unit's "
            f"last row. Give each start on the scale of '{options.time}'."
        )
    is_inside = (starts > times[0]) & (starts < times[-1])
    aligned_starts = starts.copy()
    aligned_starts[is_inside] = times[np.searchsorted(times, starts[is_inside])]
    if np.ptp(aligned_starts.clip(times[0])) == 0:
        cause = "is treated from the first period" if starts.max() <= times[0] else "has one start"
        raise InputError(
            f"Everyone {cause} (column '{options.start}'), so the program's effect cannot be "
            "separated from the passage of time. Add units that start later or never."
        )
    if np.array_equal(starts, aligned_starts):
        return panel
    variables = {**panel.auxiliary_variables, "start": Variable(aligned_starts[panel.patient])}
    return replace(panel, auxiliary_variables=variables).add_note(
        "A start between two periods was moved to the later one."
    )


def select_comparable_rows(panel: Panel, options: RolloutOptions) -> ComparableRows:
    """Return the rows that have a baseline and a comparison, or raise `InputError` if none has."""
    if options.comparison == "never-treated" and get_patient_starts(panel).max() < (
        panel.time.max() + options.anticipation + 1e-9
    ):
        raise InputError(
            f"Every unit starts within the data, so none is never treated. Pass "
            f"{format_option('comparison', 'not-yet-treated')}."
        )
    has_baseline_period = _compute_onsets(panel, options) > panel.time.min()
    if not has_baseline_period.all():
        _validate_treated_rows(panel, has_baseline_period, "are treated from the first period")
        has_zero_start = (panel.get_auxiliary_values("start")[~has_baseline_period] == 0).any()
        zero_text = " A start of 0 is a time here; leave it blank for never." * bool(has_zero_start)
        panel = panel.filter_rows(has_baseline_period, "treated from the first period").add_note(
            f"Units treated from the first period have no baseline, and are excluded.{zero_text}"
        )
    is_untreated = panel.time < _compute_onsets(panel, options)
    has_baseline = is_untreated[panel.first_row_indices][panel.patient]
    is_cross_section = panel.cluster is not None and bool(
        has_baseline[~is_untreated].mean() < MIN_FOLLOWED_PROPORTION
    )
    if is_cross_section:
        panel = panel.add_note(
            "Most treated rows belong to patients with no row before the start, so clusters are "
            "followed instead of patients. A change in their mix of patients can bias the result."
        )
        group_indices = index_start_groups(panel)
        has_baseline = np.bincount(group_indices, is_untreated)[group_indices] > 0
    _validate_treated_rows(
        panel,
        has_baseline,
        f"have no row before their start. For cross sections, pass {format_option('cluster')}",
    )
    has_comparison = panel.time <= panel.time[is_untreated].max()
    _validate_treated_rows(
        panel, has_baseline & has_comparison, "are observed only when no unit is untreated"
    )
    panel = panel.filter_rows(has_comparison, "no untreated comparison in the period")
    followed_panel = panel.filter_rows(has_baseline[has_comparison], "no row before the start")
    return ComparableRows(followed_panel, panel, is_cross_section)


def _compute_onsets(panel: Panel, options: RolloutOptions) -> Floats:
    return panel.get_auxiliary_values("start") - options.anticipation


def _validate_treated_rows(panel: Panel, is_included: Bools, problem: str) -> None:
    if not (is_included & (panel.time >= panel.get_auxiliary_values("start"))).any():
        raise InputError(
            f"All treated units {problem}. The effect needs a period before the start, and units "
            f"that start later or never. Check {format_option('start')} and "
            f"{format_option('anticipation')}."
        )


def index_start_groups(panel: Panel) -> Ints:
    """Return a code for each row's combination of cluster and start."""
    starts, start_indices = np.unique(get_patient_starts(panel), return_inverse=True)
    return renumber_codes(panel.unit_indices * len(starts) + start_indices[panel.patient])


def build_wedge_rows(panel: Panel, cluster_indices: Ints) -> WedgeRows:
    """Return `panel` in the form of the cluster-period analyses."""
    times, period_indices = index_periods(panel)
    starts = panel.get_auxiliary_values("start")
    step = compute_period_length(times)
    elapsed_periods = np.round((panel.time - starts) / step)
    covariates = build_covariate_design(panel, should_drop_redundant=True).standardized
    return WedgeRows(
        *compute_rates(panel),
        patient_indices=panel.patient,
        cluster_indices=cluster_indices,
        period_indices=period_indices,
        exposure_times=np.where(panel.time >= starts, elapsed_periods + 1, 0).astype(np.int64),
        covariates=covariates if covariates.size else None,
    )
