"""Fit many simulated trials at once, with the specification and solvers of `outcomes`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from carecurve.analyses.outcomes.categorical import CategoricalData, fit_logit
from carecurve.analyses.outcomes.continuous import fit_linear_batch
from carecurve.analyses.outcomes.design import Design, build_design
from carecurve.analyses.outcomes.dropout import adjust_for_dropout, center_by_group
from carecurve.analyses.outcomes.families import CUMULATIVE_LOGIT, GAUSSIAN
from carecurve.analyses.outcomes.kendall import compute_patient_taus
from carecurve.analyses.outcomes.options import MethodOptions
from carecurve.analyses.outcomes.specification import (
    BaselineHandling,
    MeanSpecification,
    ModelSpecification,
    ObservationPattern,
    resolve_mean_specification,
    resolve_specification,
)
from carecurve.analyses.outcomes.trajectories import KENDALL_TAU, Trajectory
from carecurve.core.errors import ConvergenceError
from carecurve.models.coefficients import Coefficients, TTest
from carecurve.models.linear_mixed.reml import DatasetBatch
from carecurve.numerics.arrays import Floats, Ints
from carecurve.power.replicate_rows import ReplicateRows
from carecurve.simulation.trials import Trial


class FitGroup(NamedTuple):
    """The coefficients of replicates that were fitted together."""

    replicate_indices: Ints
    coefficients: Coefficients


@dataclass(frozen=True)
class BatchFits:
    """One model's fits. A replicate whose fit failed has NaN results."""

    design: Design
    groups: Sequence[FitGroup]
    replicate_count: int

    def test_effect(self, arm: int, change_weights: Floats) -> TTest:
        """Test the difference between `arm` and the control in each replicate."""
        statistics = np.full((len(TTest._fields), self.replicate_count), np.nan)
        for replicate_indices, coefficients in self.groups:
            contrast = self._build_contrast(arm, change_weights, coefficients)
            statistics[:, replicate_indices] = coefficients.test_contrast(contrast)
        return TTest(*statistics)

    def compute_joint_p_values(self, arm: int, weight_matrix: Floats) -> Floats:
        """Return the p-values for the hypothesis that all effects in `weight_matrix` are 0."""
        p_values = np.full(self.replicate_count, np.nan)
        for replicate_indices, coefficients in self.groups:
            contrasts = [self._build_contrast(arm, row, coefficients) for row in weight_matrix]
            test = coefficients.test_joint_contrasts(np.array(contrasts))
            p_values[replicate_indices] = test["p_value"]
        return p_values

    def _build_contrast(self, arm: int, weights: Floats, coefficients: Coefficients) -> Floats:
        contrast = np.asarray(self.design.build_effect_contrast(arm, weights))
        return np.append(contrast, np.zeros(coefficients.values.shape[1] - len(contrast)))


def resolve_trial_mean(
    trial: Trial, trajectory: Trajectory, options: MethodOptions
) -> MeanSpecification:
    """Return the mean specification that `outcomes` selects for data from `trial`."""
    return resolve_mean_specification(
        options,
        trial.options.outcome_type,
        trajectory,
        is_clustered=trial.clinic_count > 0,
        has_shared_clusters=trial.options.shared_clinics,
    )


def build_trial_design(trial: Trial, specification: MeanSpecification) -> Design:
    """Return the design for the scheduled visits of `trial`."""
    initial_period = specification.initial_period or trial.times[1]
    group_weights = np.eye(len(trial.options.arms))
    return build_design(specification, group_weights, trial.times[1:], initial_period)


def fit_replicates(
    rows: ReplicateRows, mean: MeanSpecification, options: MethodOptions
) -> BatchFits:
    """Fit each replicate with the specification that its own observation pattern selects."""
    if mean.trajectory.is_rank_summary:
        return fit_taus(rows, rows.response, options)
    design = build_trial_design(rows.trial, mean)
    if mean.baseline is BaselineHandling.CHANGE_WITH_DROPOUT_ADJUSTMENT and rows.is_observed.all():
        mean = replace(mean, baseline=BaselineHandling.CHANGE)  # There is no dropout to adjust for.
    patterns = _summarize_patterns(rows)
    specifications = {
        pattern: resolve_specification(options, mean, pattern) for pattern in set(patterns)
    }
    indices_by_specification: dict[ModelSpecification, list[int]] = {}
    for index, pattern in enumerate(patterns):
        indices_by_specification.setdefault(specifications[pattern], []).append(index)
    groups = []
    for specification, index_list in indices_by_specification.items():
        indices = np.array(index_list)
        for group in _FITTERS[mean.family](rows.select_replicates(indices), design, specification):
            groups.append(FitGroup(indices[group.replicate_indices], group.coefficients))
    return BatchFits(design, groups, rows.replicate_count)


def _summarize_patterns(rows: ReplicateRows) -> list[ObservationPattern]:
    visit_count = rows.is_observed.shape[2]
    if rows.samples.times is not None:
        irregular_pattern = ObservationPattern(visit_count, visit_count=0, min_pair_count=0)
        return [irregular_pattern] * rows.replicate_count
    attendance = rows.is_observed.astype(np.float32)
    min_pair_counts = (attendance.mT @ attendance).min(axis=(1, 2))
    return [ObservationPattern(visit_count, visit_count, int(count)) for count in min_pair_counts]


def _fit_gaussian_replicates(
    rows: ReplicateRows, design: Design, specification: ModelSpecification
) -> Iterator[FitGroup]:
    is_baseline_covariate = specification.baseline is BaselineHandling.CHANGE_WITH_COVARIATE
    batch = rows.build_batch(design, is_baseline_covariate)
    fits, _ = fit_linear_batch(batch, specification)
    coefficients = fits.coefficients
    if specification.baseline is BaselineHandling.CHANGE_WITH_DROPOUT_ADJUSTMENT:
        cell_indices = rows.trial.cell_indices
        baseline_residuals = center_by_group(rows.samples.scores[:, :, 0].T, cell_indices).T.ravel()
        coefficients = adjust_for_dropout(batch, specification, coefficients, baseline_residuals)
    yield FitGroup(np.arange(rows.replicate_count), coefficients)


def _fit_logit_replicates(
    rows: ReplicateRows, design: Design, specification: ModelSpecification
) -> Iterator[FitGroup]:
    """Fit one replicate at a time, and skip those that fail."""
    patient_count = len(rows.trial.arm_indices)
    values = rows.build_values(design)
    patient_indices = np.repeat(
        np.tile(np.arange(patient_count), rows.replicate_count), rows.patient_row_counts
    )
    replicate_offsets = rows.patient_offsets[::patient_count]
    for index in range(rows.replicate_count):
        row_slice = slice(replicate_offsets[index], replicate_offsets[index + 1])
        data = CategoricalData(
            categories=np.unique(values[row_slice, -1], return_inverse=True)[1],
            design_matrix=values[row_slice, :-1],
            times=rows.times[row_slice],
            patient_indices=patient_indices[row_slice],
            cluster_indices=rows.cluster_indices,
        )
        if not (data.categories.any() and data.design_matrix.any(axis=0).all()):
            continue
        try:
            fit = fit_logit(data, specification, design.curve.initial_period)
        except ConvergenceError:
            continue
        yield FitGroup(np.array([index]), fit.coefficients)


_FITTERS = {GAUSSIAN: _fit_gaussian_replicates, CUMULATIVE_LOGIT: _fit_logit_replicates}


def fit_batch(batch: DatasetBatch, design: Design, specification: ModelSpecification) -> BatchFits:
    """Fit the same linear mixed model to every data set of `batch`."""
    replicate_count = len(batch.dataset_offsets) - 1
    fits, _ = fit_linear_batch(batch, specification)
    group = FitGroup(np.arange(replicate_count), fits.coefficients)
    return BatchFits(design, [group], replicate_count)


def fit_taus(follow_up_rows: ReplicateRows, response: Floats, options: MethodOptions) -> BatchFits:
    """Compare Kendall's tau of `response` between arms, with cluster effects if there are any."""
    trial = follow_up_rows.trial
    patient_count = len(trial.arm_indices)
    mean = resolve_trial_mean(trial, KENDALL_TAU, options)
    design = build_trial_design(trial, mean)
    taus = compute_patient_taus(response, follow_up_rows.patient_offsets)
    defined_indices = np.flatnonzero(~np.isnan(taus))
    patient_indices = defined_indices % patient_count
    arm_indices = trial.arm_indices[patient_indices]
    values = np.eye(design.column_count, design.column_count + 1).take(arm_indices, axis=0)
    values[:, -1] = taus[defined_indices]
    replicate_offsets = patient_count * np.arange(follow_up_rows.replicate_count + 1)
    batch = DatasetBatch(
        values=values,
        time=np.ones(len(values)),
        visit_index=np.zeros(len(values), np.int64),
        patient_offsets=np.arange(len(values) + 1),
        cluster_index=follow_up_rows.cluster_indices[patient_indices],
        arm_index=arm_indices,
        dataset_offsets=np.searchsorted(defined_indices, replicate_offsets),
        shared_column_count=design.column_count,
    )
    pattern = ObservationPattern(
        max_rows_per_patient=1, visit_count=1, min_pair_count=patient_count
    )
    return fit_batch(batch, design, resolve_specification(options, mean, pattern))


def convert_to_z_scores(test: TTest) -> Floats:
    """Return the standard normal values with the same p-value and sign as the t statistics."""
    from scipy.special import ndtri, stdtr

    t_statistics = test.estimate / test.std_error
    tail_probabilities = np.maximum(stdtr(test.df, -np.abs(t_statistics)), 1e-300)
    return np.asarray(-np.sign(t_statistics) * ndtri(tail_probabilities))
