"""A variance that is valid for cohorts of few clusters, down to one.

A sandwich estimates each cluster's variance from its own residuals, and a cohort of one has none.
Following Pan (2001), the covariance over periods is therefore estimated from all clusters together,
and scaled by cluster size. A block is the units of one cluster that share a start.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from carecurve.analyses.rollout.units import UnitPanel, sum_columns
from carecurve.analyses.rollout.untreated_model import UntreatedModel, divide_or_zero
from carecurve.data.panel import renumber_codes
from carecurve.numerics.arrays import Bools, Floats, Ints
from carecurve.numerics.matrices import factor_covariance

# Cohorts are pooled, smallest first, up to this many blocks. The sandwich suffices for the others.
MAX_POOLED_BLOCKS = 500
# A limit on blocks times periods squared, to which the memory use is proportional.
MAX_POOLED_ENTRIES = 4_000_000
# Relative to their mean. It keeps the variance of a block with no events positive.
MIN_VARIANCE_FACTOR = 0.01


@dataclass(frozen=True)
class Blocks:
    """The block of each unit, and the attributes of each block."""

    indices: Ints
    clusters: Ints
    is_pooled: Bools

    @classmethod
    def from_units(cls, units: UnitPanel) -> Self:
        cohort_count = len(units.starts)
        unit_clusters = units.clusters
        if unit_clusters is None:
            indices = unit_clusters = np.arange(units.cluster_count)
        else:
            indices = renumber_codes(unit_clusters * cohort_count + units.cohort_indices)
        clusters, cohorts = np.zeros((2, indices.max() + 1), np.int64)
        clusters[indices] = unit_clusters
        cohorts[indices] = units.cohort_indices
        block_counts = np.bincount(cohorts)
        cumulative_counts = (block_counts <= block_counts[:, None]) @ block_counts
        limit = min(MAX_POOLED_BLOCKS, MAX_POOLED_ENTRIES // len(units.times) ** 2)
        is_pooled = (cumulative_counts <= limit) | (block_counts == 1)
        return cls(indices, clusters, is_pooled[cohorts])

    def sum_units(self, values: Floats) -> Floats:
        """Sum the columns of `values`, shape (rows, units), within blocks."""
        return sum_columns(values, self.indices, len(self.clusters))


class PooledVariance(NamedTuple):
    """The variance that the pooled blocks contribute."""

    covariance: Floats
    """Of the summaries."""
    block_variances: Floats
    """Shape (summaries, pooled blocks)."""
    cell_variances: Floats
    df: float


def estimate_pooled_variance(
    units: UnitPanel,
    blocks: Blocks,
    model: UntreatedModel,
    fitted_effects: Floats,
    summary_weights: Floats,
    block_loadings: Floats,
) -> PooledVariance:
    """Return the pooled variance of the summaries and of the cells.

    `fitted_effects`, shape (cohorts, periods), are differences or, for a proportional `model`,
    relative changes. `block_loadings`, shape (cohorts, periods, pooled blocks), are the derivatives
    of each cell with respect to a block's change in level since the cohort's baseline.
    """
    sizes = blocks.sum_units(units.weights)
    residuals, covariate_df = _compute_residuals(units, blocks, model, fitted_effects, sizes)
    factors = _fit_variance_factors(units, blocks, model, residuals, sizes)
    df = max(units.cluster_count - 2 - covariate_df, 1.0)
    root = _estimate_covariance_root(residuals, sizes > 0, factors) * np.sqrt(
        units.cluster_count / df
    )
    loadings = block_loadings * np.sqrt(factors[blocks.is_pooled])
    pooled_sizes = sizes[:, blocks.is_pooled]
    coefficients = np.einsum("qgt,gtb->qbt", summary_weights, loadings, optimize=True)
    cell_variances = np.zeros(loadings.shape[:2])
    for cohort, onset in enumerate(units.onsets[: len(loadings)]):
        baseline_weights = divide_or_zero(pooled_sizes[:onset], pooled_sizes[:onset].sum(axis=0)).T
        totals = summary_weights[:, cohort] @ loadings[cohort]
        coefficients[:, :, :onset] -= totals[:, :, None] * baseline_weights
        change_roots = root[:, None] - baseline_weights @ root[:onset]
        cell_variances[cohort] = ((change_roots**2).sum(axis=2) * loadings[cohort] ** 2).sum(axis=1)
    error_weights = coefficients @ root
    flat_weights = error_weights.reshape(len(error_weights), -1)
    return PooledVariance(
        flat_weights @ flat_weights.T, (error_weights**2).sum(axis=2), cell_variances, df
    )


def _compute_residuals(
    units: UnitPanel, blocks: Blocks, model: UntreatedModel, fitted_effects: Floats, sizes: Floats
) -> tuple[Floats, float]:
    """Return mean residuals by period and block, and the cluster df that the covariates use."""
    cohort_effects = np.zeros((len(units.times), len(units.starts)))
    cohort_effects[:, : len(fitted_effects)] = fitted_effects.T
    unit_effects = cohort_effects[:, units.cohort_indices]
    if model.is_proportional:
        fitted = np.outer(model.period_effects, model.unit_levels) * (1 + unit_effects)
    else:
        fitted = model.period_effects[:, None] + model.unit_levels + unit_effects
    residuals = (units.values - fitted) / model.period_scales[:, None]
    covariate_df = 0.0
    if len(design := units.design) > 1:
        residuals -= divide_or_zero((residuals * units.weights).sum(axis=0), units.weights.sum(0))
        for period_residuals, weights in zip(residuals, units.weights):
            weighted_design = design * weights
            solution = np.linalg.lstsq(
                weighted_design @ design.T, weighted_design @ period_residuals
            )
            period_residuals -= solution[0] @ design
        # This trace counts a covariate by its share of variance between clusters.
        totals = units.sum_by_cluster(design * units.unit_weights)
        gram_matrix = design * units.unit_weights @ design.T
        between_matrix = totals / totals[0] @ totals.T
        covariate_df = float(np.trace(np.linalg.lstsq(gram_matrix, between_matrix)[0])) - 1
    means = divide_or_zero(blocks.sum_units(residuals * units.weights), sizes)
    is_observed = sizes > 0
    return (means - means.sum(axis=0) / is_observed.sum(axis=0)) * is_observed, covariate_df


def _fit_variance_factors(
    units: UnitPanel, blocks: Blocks, model: UntreatedModel, residuals: Floats, sizes: Floats
) -> Floats:
    """Return relative block variances: a constant plus a term in 1 / size, neither negative."""
    period_counts = np.count_nonzero(sizes, axis=0)
    levels = np.ones(sizes.shape[1])
    if model.is_proportional:
        totals = blocks.sum_units(units.weights * units.values).sum(axis=0)
        levels = totals / (model.period_scales @ sizes)
    terms = np.array([levels**2, levels * period_counts / sizes.sum(axis=0)])
    terms = (terms / terms.mean(axis=1, keepdims=True)).clip(MIN_VARIANCE_FACTOR)
    proportions = np.linspace(0, 1, 11)[:, None]
    candidates = proportions * terms[0] + (1 - proportions) * terms[1]
    # Select by normal likelihood, profiled over the overall scale.
    dfs = period_counts - 1
    scales = ((residuals**2).sum(axis=0) / candidates).sum(axis=1).clip(1e-300)
    deviances = dfs.sum() * np.log(scales) + np.log(candidates) @ dfs
    return np.asarray(candidates[deviances.argmin()])


def _estimate_covariance_root(residuals: Floats, is_observed: Bools, factors: Floats) -> Floats:
    """Return R with R R' the covariance over periods of a block whose factor is 1."""
    precisions = is_observed / factors
    period_means = (residuals * precisions).sum(axis=1) / precisions.sum(axis=1)
    standardized = (residuals - period_means[:, None]) * np.sqrt(precisions)
    pair_counts = is_observed.astype(float) @ is_observed.T
    covariance = divide_or_zero(standardized @ standardized.T, pair_counts)
    return factor_covariance(covariance, clip_negative=True)
