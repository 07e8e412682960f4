"""Arrange a panel as one row per patient, for the imputation model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.responses import (
    BASELINE_COVARIATE,
    broadcast_baseline,
    select_patients_with_baseline,
)
from carecurve.core.errors import InputError, format_option
from carecurve.data.covariates import build_covariate_design
from carecurve.data.limits import validate_limit
from carecurve.data.panel import Panel, Variable, select_variable_rows
from carecurve.data.visits import infer_schedule
from carecurve.models.linear_mixed.multivariate import PatternMoments, find_last_visits
from carecurve.numerics.arrays import Bools, Floats, Ints
from carecurve.results.formatting import format_time

# At either limit, the jackknife takes minutes.
MAX_COEFFICIENT_COUNT = 600
MAX_PATTERN_COUNT = 2048


@dataclass(frozen=True)
class WideTrial:
    """The design and responses of each patient.

    The responses are the changes from baseline. Without randomization the baseline score precedes
    them, so that it predicts missing scores but does not adjust the effect.
    """

    arms: tuple[str, ...]
    times: Floats
    """The follow-up times, which are the last responses."""
    values: Floats
    """One row per patient: arm indicators, covariates, then responses with 0 where missing."""
    response_scale: float
    """The outcome units in one unit of the responses."""
    is_observed: Bools
    """Shape (patterns, responses)."""
    pattern_indices: Ints
    arm_indices: Ints
    cluster_indices: Ints | None

    @property
    def follow_up_slice(self) -> slice:
        """Selects the responses at `times`."""
        return slice(-len(self.times), None)

    @property
    def column_count(self) -> int:
        return int(self.values.shape[1] - self.is_observed.shape[1])

    @cached_property
    def is_after_dropout(self) -> Bools:
        """Shape (patterns, responses): marks the visits after the last observed one."""
        return np.arange(self.is_observed.shape[1]) > find_last_visits(self.is_observed)[:, None]

    @cached_property
    def moments(self) -> PatternMoments:
        return self.compute_moments(np.zeros_like(self.pattern_indices), 1)

    @property
    def cell_counts(self) -> Floats:
        """Shape (patterns, arms): the patient counts."""
        arms = np.arange(len(self.arms))
        return np.asarray(self.moments.products[0][:, arms, arms])

    def compute_moments(self, dataset_indices: Ints, dataset_count: int) -> PatternMoments:
        """Return the moments of data sets 0 to `dataset_count` - 1. Other patients are ignored."""
        pattern_count = len(self.is_observed)
        patients = np.flatnonzero((dataset_indices >= 0) & (dataset_indices < dataset_count))
        cells = dataset_indices[patients] * pattern_count + self.pattern_indices[patients]
        counts = np.bincount(cells, minlength=dataset_count * pattern_count)
        sorted_values = self.values.take(patients[np.argsort(cells)], axis=0)
        stops = np.cumsum(counts)
        width = self.values.shape[1]
        products = np.zeros((len(counts), width, width))
        for cell in np.flatnonzero(counts):
            rows = sorted_values[stops[cell] - counts[cell] : stops[cell]]
            products[cell] = rows.T @ rows
        return PatternMoments(
            self.is_observed,
            counts.reshape(dataset_count, -1).astype(float),
            products.reshape(dataset_count, -1, width, width),
        )


def build_wide_trial(panel: Panel, options: OutcomeOptions) -> WideTrial:
    """Return every patient of `panel`, including those with no follow-up, or raise `InputError`."""
    if not options.randomized:
        panel = select_patients_with_baseline(panel)
    schedule = infer_schedule(panel)
    if not schedule.is_regular:
        raise InputError(
            f"{format_option('missing')} needs shared times. Round times to the scheduled visit."
        )
    validate_limit("visits", len(schedule.times), "The data", "Average over longer periods.")
    baseline_scores = broadcast_baseline(panel, panel.value)
    changes = np.full((panel.n_patients, len(schedule.times)), np.nan)
    changes[panel.patient, schedule.visit_indices] = panel.value - baseline_scores
    responses = changes[:, schedule.times > 0]
    is_observed = ~np.isnan(responses)
    responses = np.where(is_observed, responses, 0.0)
    responses -= is_observed * (responses.sum(axis=0) / is_observed.sum(axis=0))
    response_scale = float(np.linalg.norm(responses) / np.sqrt(is_observed.sum())) or 1.0
    responses /= response_scale

    first_rows = panel.first_row_indices
    covariates = build_covariate_design(
        _select_patient_rows(panel, baseline_scores), should_drop_redundant=True
    )
    if not options.randomized and BASELINE_COVARIATE in covariates.names:
        # The baseline is the last covariate, so it now counts as the first response.
        is_observed = np.column_stack([np.ones(len(responses), bool), is_observed])
    arm_indices = panel.arm[first_rows]
    arm_indicators = np.eye(len(panel.arms))[arm_indices]
    bit_values = 1 << np.arange(is_observed.shape[1])
    pattern_codes, pattern_indices = np.unique(is_observed @ bit_values, return_inverse=True)
    trial = WideTrial(
        arms=panel.arms,
        times=schedule.times[schedule.times > 0],
        values=np.hstack([arm_indicators, covariates.standardized, responses]),
        response_scale=response_scale,
        is_observed=pattern_codes[:, None] & bit_values > 0,
        pattern_indices=pattern_indices,
        arm_indices=arm_indices,
        cluster_indices=None if panel.cluster is None else panel.cluster[first_rows],
    )
    _validate_model_size(trial)
    _validate_visit_counts(trial)
    return trial


def _select_patient_rows(panel: Panel, baseline_scores: Floats) -> Panel:
    """Return the first row of each patient, with `baseline_scores` as the last covariate."""
    first_rows = panel.first_row_indices
    for name, variable in panel.covariates.items():
        if (variable.values != variable.values[first_rows][panel.patient]).any():
            raise InputError(
                f"Covariate '{name}' varies within patients, so it has no value at a missed "
                f"visit. With {format_option('missing')}, use its baseline value or remove it."
            )
    covariates = {**panel.covariates, BASELINE_COVARIATE: Variable(baseline_scores)}
    return replace(
        panel,
        patient=np.arange(len(first_rows)),
        arm=panel.arm[first_rows],
        time=np.zeros(len(first_rows)),
        covariates=select_variable_rows(covariates, first_rows),
    )


def _validate_model_size(trial: WideTrial) -> None:
    pattern_count, response_count = trial.is_observed.shape
    coefficient_count = trial.column_count * response_count
    if coefficient_count > MAX_COEFFICIENT_COUNT:
        raise InputError(
            f"The imputation model of {format_option('missing')} has {coefficient_count:,} "
            f"coefficients, one for each arm and covariate term at each visit; the limit is "
            f"{MAX_COEFFICIENT_COUNT}. Use fewer covariates or visits."
        )
    if pattern_count > MAX_PATTERN_COUNT:
        raise InputError(
            f"The data has {pattern_count:,} patterns of missed visits; the limit of "
            f"{format_option('missing')} is {MAX_PATTERN_COUNT:,}. Average over longer periods."
        )


def _validate_visit_counts(trial: WideTrial) -> None:
    """Raise `InputError` unless the regression of each visit on the others is estimable."""
    is_observed = trial.is_observed[:, trial.follow_up_slice]
    pair_counts = (is_observed.T * trial.cell_counts.sum(axis=1)) @ is_observed
    min_count = trial.values.shape[1] + 2
    if pair_counts.min() < min_count:
        indices = np.unique(np.unravel_index(pair_counts.argmin(), pair_counts.shape))
        if pair_counts.diagonal().min() < min_count:
            indices = pair_counts.diagonal().argmin(keepdims=True)
        times = " and ".join(f"time {format_time(time)}" for time in trial.times[indices])
        raise InputError(
            f"{format_option('missing')} needs {min_count} patients who were observed at {times}, "
            "and there are fewer. Remove the rows of a sparse visit, or use fewer covariates."
        )
