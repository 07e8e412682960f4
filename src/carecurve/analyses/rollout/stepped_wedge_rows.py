"""Reduce the rows of a stepped-wedge trial to cluster-period means.

The means are adjusted for patient covariates and, in a cohort with missing rows, for which patients
each mean contains. Treatment is constant within a cluster-period, so neither adjustment uses it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from carecurve.numerics.arrays import Bools, Floats, Ints
from carecurve.numerics.matrices import sum_weighted_groups

# A covariate with less than this share of its variance within cells gets a coefficient in the
# model of the means, because the within-cell estimate would be imprecise.
MIN_WITHIN_VARIANCE_SHARE = 0.1
MAX_NEWTON_ITERATIONS = 25
MAX_LOG_STEP = 2.0
MAX_BACKFITTING_ITERATIONS = 300
# On a change in the predictor, in log units or in SDs of the outcome.
PREDICTOR_TOLERANCE = 1e-5
# Relative to the mean weight. The lower bound keeps a multiplier positive if all outcomes are 0.
VARIANCE_RATIO_BOUNDS = np.array([1e-6, 1e9])


@dataclass(frozen=True)
class WedgeRows:
    """One entry per row. Indices are dense codes, and a patient belongs to one cluster."""

    outcomes: Floats
    """A cost or count is per unit of exposure."""
    weights: Floats
    """The sampling weight times the exposure."""
    patient_indices: Ints
    cluster_indices: Ints
    period_indices: Ints
    exposure_times: Ints
    """1 in the first treated period, and 0 before it. Constant within a cluster-period."""
    covariates: Floats | None = None
    """Shape (rows, k)."""

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The number of clusters and of periods."""
        return int(self.cluster_indices.max()) + 1, int(self.period_indices.max()) + 1

    @cached_property
    def cell_indices(self) -> Ints:
        """Each row's index in a flattened array of `shape`."""
        return self.cluster_indices.astype(np.int64) * self.shape[1] + self.period_indices

    @cached_property
    def cell_sizes(self) -> Floats:
        return self.sum_cells(self.weights)

    @cached_property
    def cluster_starts(self) -> Ints:
        """The index of each cluster's first treated period, or the period count if it has none."""
        starts = np.full(*self.shape)
        is_treated = self.exposure_times > 0
        row_starts = self.period_indices - self.exposure_times + 1
        starts[self.cluster_indices[is_treated]] = row_starts[is_treated]
        return starts

    @cached_property
    def patient_row_counts(self) -> Ints:
        return np.bincount(self.patient_indices)

    @cached_property
    def patient_clusters(self) -> Ints:
        clusters = np.zeros(len(self.patient_row_counts), np.int64)
        clusters[self.patient_indices] = self.cluster_indices
        return clusters

    @property
    def is_cohort(self) -> bool:
        """Whether a patient has several rows, and patients are not themselves the clusters."""
        patient_count = np.count_nonzero(self.patient_row_counts)
        return bool(self.shape[0] < patient_count < len(self.outcomes))

    @property
    def has_turnover(self) -> bool:
        """Whether a cohort has a patient who lacks a period in which the cluster is observed."""
        period_counts = np.count_nonzero(self.cell_sizes.reshape(self.shape), axis=1)
        is_incomplete = self.patient_row_counts < period_counts[self.patient_clusters]
        return self.is_cohort and bool(is_incomplete[self.patient_indices].any())

    def sum_cells(self, values: Floats) -> Floats:
        return np.bincount(self.cell_indices, values, self.shape[0] * self.shape[1])

    def average_cells(self, values: Floats, weights: Floats | None = None) -> Floats:
        """Return the (cells, k) weighted means of (rows, k) `values`, or 0 for an empty cell."""
        weights = self.weights if weights is None else weights
        totals = sum_weighted_groups(self.cell_indices, weights, values, len(self.cell_sizes))
        return _divide_or_zero(totals, self.sum_cells(weights)[:, None])

    def compute_cell_means(self) -> Floats:
        return _divide_or_zero(self.sum_cells(self.weights * self.outcomes), self.cell_sizes)


def _divide_or_zero(numerators: Floats, denominators: Floats) -> Floats:
    quotients = np.zeros(numerators.shape)
    return np.divide(numerators, denominators, out=quotients, where=denominators > 0)


def _remove_offsets(rows: WedgeRows, offsets: Floats, has_log_link: bool) -> WedgeRows:
    """Return `rows` as if each row's term `offsets` in the linear predictor were 0."""
    if not has_log_link:
        return replace(rows, outcomes=rows.outcomes - offsets)
    multipliers = np.exp(offsets)
    return replace(rows, outcomes=rows.outcomes / multipliers, weights=rows.weights * multipliers)


def adjust_for_covariates(rows: WedgeRows, has_log_link: bool) -> WedgeRows:
    """Remove the effects of patient covariates. Cell-level ones remain, standardized."""
    if rows.covariates is None:
        return rows
    centered = rows.covariates - np.average(rows.covariates, axis=0, weights=rows.weights)
    values = _divide_or_zero(centered, np.sqrt(rows.weights @ centered**2 / rows.weights.sum()))
    deviations = values - rows.average_cells(values)[rows.cell_indices]
    within_shares = rows.weights @ deviations**2 / rows.weights.sum()
    is_patient_level: Bools = within_shares >= MIN_WITHIN_VARIANCE_SHARE
    rows = replace(rows, covariates=values[:, ~is_patient_level])
    if not is_patient_level.any():
        return rows
    offsets = _fit_covariate_offsets(rows, values[:, is_patient_level], has_log_link)
    return _remove_offsets(rows, offsets, has_log_link)


def _fit_covariate_offsets(rows: WedgeRows, covariates: Floats, has_log_link: bool) -> Floats:
    """Return the covariates' term in a linear or Poisson regression with an effect per cell."""
    offsets = np.zeros(len(covariates))
    for _ in range(MAX_NEWTON_ITERATIONS if has_log_link else 1):
        adjusted_rows = _remove_offsets(rows, offsets, has_log_link)
        means = adjusted_rows.compute_cell_means()[rows.cell_indices]
        weights = adjusted_rows.weights * (means if has_log_link else 1)
        deviations = covariates - rows.average_cells(covariates, weights)[rows.cell_indices]
        gradient = (adjusted_rows.weights * (adjusted_rows.outcomes - means)) @ deviations
        coefficient_step = np.linalg.lstsq(deviations.T * weights @ deviations, gradient, 1e-9)[0]
        step = covariates @ coefficient_step
        step_length = np.abs(step).max()
        offsets += step * (MAX_LOG_STEP / max(step_length, MAX_LOG_STEP) if has_log_link else 1)
        if step_length < PREDICTOR_TOLERANCE:
            break
    if has_log_link:
        # The multipliers average 1, so that the means keep their scale.
        offsets -= np.log(np.average(np.exp(offsets), weights=rows.weights))
    return offsets


def adjust_for_turnover(rows: WedgeRows, has_log_link: bool) -> WedgeRows:
    """Remove the predicted patient effects, from a model with a fixed effect for each cell.

    The effects are normal intercepts or, with a log link, gamma multipliers. If that model holds,
    the adjusted means are unbiased even if leaving depends on a patient's earlier outcomes.
    """
    if not rows.has_turnover:
        return rows
    tolerance = PREDICTOR_TOLERANCE * (1 if has_log_link else rows.outcomes.std())
    effects = np.zeros(len(rows.patient_row_counts))
    mean_weight = (rows.weights * (rows.outcomes if has_log_link else 1)).mean()
    variance_ratio = float(mean_weight)
    for _ in range(MAX_BACKFITTING_ITERATIONS):
        previous_effects = effects
        effects, variance_ratio = _update_effects(rows, effects, variance_ratio, has_log_link)
        variance_ratio = np.clip(variance_ratio, *(mean_weight * VARIANCE_RATIO_BOUNDS))
        if np.abs(effects - previous_effects).max() <= tolerance:
            break
    offsets = np.log1p(effects) if has_log_link else effects
    return _remove_offsets(rows, offsets[rows.patient_indices], has_log_link)


def _update_effects(
    rows: WedgeRows, effects: Floats, variance_ratio: float, has_log_link: bool
) -> tuple[Floats, float]:
    """Return the next patient effects, and the next residual variance over their variance.

    With a log link, a patient's multiplier is 1 + effect. The variances follow the fixed-point
    form of the REML equations. Moment estimates would be biased by selective dropout.
    """
    offsets = (np.log1p(effects) if has_log_link else effects)[rows.patient_indices]
    means = _remove_offsets(rows, offsets, has_log_link).compute_cell_means()[rows.cell_indices]
    residuals = rows.outcomes - means
    weights = rows.weights
    if has_log_link:
        residuals = _divide_or_zero(residuals, means)
        weights = weights * means
    patient_weights = np.bincount(rows.patient_indices, weights)
    residual_totals = np.bincount(rows.patient_indices, weights * residuals)
    effects = residual_totals / (patient_weights + variance_ratio)
    # The solution is centered within each cluster. Imposing that speeds up convergence.
    patient_counts = np.bincount(rows.patient_clusters).clip(min=1)
    centers = (np.bincount(rows.patient_clusters, effects) / patient_counts)[rows.patient_clusters]
    effects = (effects - centers) / (1 + centers * has_log_link)
    reliabilities = patient_weights / (patient_weights + variance_ratio)
    effect_df = reliabilities @ (1 - 1 / patient_counts[rows.patient_clusters])
    residual_df = max(len(weights) - np.count_nonzero(rows.cell_sizes) - effect_df, 1)
    residual_variance = weights @ (residuals - effects[rows.patient_indices]) ** 2 / residual_df
    effect_squares = effects @ effects
    return effects, residual_variance * effect_df / effect_squares if effect_squares else np.inf
