"""The primary estimator: each unit's change from its own level over all periods before a start.

For each cohort and period, treated and comparison units enter on the same terms: a row in that
period, and a row before the cohort's start. Attrition that is common to both therefore cancels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from carecurve.analyses.rollout.contrasts import Contrasts, Key
from carecurve.analyses.rollout.doubly_robust import WeightingFactory
from carecurve.analyses.rollout.effects import CellEffects, Effects
from carecurve.analyses.rollout.pooled_variance import (
    Blocks,
    PooledVariance,
    estimate_pooled_variance,
)
from carecurve.analyses.rollout.units import UnitPanel, add_product, sum_columns
from carecurve.analyses.rollout.untreated_model import (
    UntreatedModel,
    divide_or_zero,
    fit_untreated_model,
)
from carecurve.core.errors import InputError, format_option
from carecurve.numerics.arrays import Bools, Floats
from carecurve.results.estimates import ALPHA

MAX_LEVERAGE = 0.75
# With fewer df the sandwich is too noisy to detect anything that the pooled variance misses.
MIN_SANDWICH_DF = 4
# The other clusters predict one cluster's variance only roughly, however many they are. The pooled
# df are therefore at most this many for each cluster on which a summary effectively rests.
POOLED_DF_PER_CLUSTER = 5


@dataclass(frozen=True)
class RobustFit:
    effects: Effects
    cells: CellEffects
    contrasts: Contrasts
    is_baseline: Bools
    """Shape (cohorts, periods): the cells before the anticipation window."""
    has_omitted_cells: bool
    """Whether an observed treated cell lacks comparable units."""


class _CohortComparison(NamedTuple):
    """Arrays whose first axis is the period."""

    effects: Floats
    expected_values: Floats
    scores: Floats
    """The influence of each unit."""
    block_shares: Floats
    """Each pooled block's share of the weight of its group."""
    block_loadings: Floats


def fit_robust(factory: WeightingFactory, is_proportional: bool) -> RobustFit:
    """Estimate the group-time effects and their summaries."""
    units = factory.units
    model = fit_untreated_model(units, is_proportional)
    blocks = Blocks.from_units(units)
    cohorts = range(units.treated_cohort_count)
    onsets = units.onsets[cohorts, None]
    is_baseline = np.arange(len(units.times)) < onsets
    sizes = np.array([_compute_cell_sizes(units, cohort) for cohort in cohorts])
    # A single baseline period is its own reference.
    sizes[is_baseline & (onsets == 1)] = 0
    observed_count = np.count_nonzero(sizes[units.event_times >= 0])
    cell_values, expected_values, cell_variances = np.zeros((3, *sizes.shape))
    loadings = np.zeros((*sizes.shape, blocks.is_pooled.sum()))
    # The summaries' weights depend on which cells have an estimate, so a gap needs a second pass.
    while True:
        contrasts = _build_contrasts(units, model, sizes, is_baseline)
        weights = contrasts.stack_weights()
        scores = np.zeros((len(weights), units.cluster_count))
        for cohort in cohorts:
            comparison = _compare_cohort(factory, model, blocks, cohort)
            cell_values[cohort], expected_values[cohort] = comparison[:2]
            loadings[cohort] = comparison.block_loadings
            cell_scores = _compute_cluster_scores(units, blocks, comparison)
            cell_variances[cohort] = np.einsum("tc,tc->t", cell_scores, cell_scores)
            add_product(scores, weights[:, cohort], cell_scores)
        if not np.isnan(cell_values[sizes > 0]).any():
            break
        sizes = sizes * ~np.isnan(cell_values)
    cell_values[sizes == 0] = np.nan
    keys = list(contrasts.weights_by_key)
    values = np.tensordot(weights, np.nan_to_num(cell_values), 2)
    expected = np.tensordot(weights, expected_values, 2)
    covariance = scores @ scores.T
    dfs = np.full(len(keys), _count_effective_clusters(units) - 1.0).clip(1)
    cell_df = float(dfs[0])
    if blocks.is_pooled.any():
        relative_values = divide_or_zero(values, expected) if is_proportional else values
        fitted_effects = _broadcast_event_effects(keys, relative_values, contrasts)
        pooled = estimate_pooled_variance(units, blocks, model, fitted_effects, weights, loadings)
        covariance, dfs = _select_wider_variance(blocks, scores, covariance, dfs, pooled)
        cell_variances = np.maximum(cell_variances, pooled.cell_variances)
        cell_df = pooled.df
    return RobustFit(
        Effects(keys, values, covariance, dfs, expected if is_proportional else None),
        CellEffects(cell_values, cell_variances, cell_df),
        contrasts,
        is_baseline,
        has_omitted_cells=bool(contrasts.is_treated.sum() < observed_count),
    )


def _compute_baseline_reliability(weights: Floats, onset: int) -> Floats:
    """Return each unit's baseline weight in full periods, up to 1.

    A few enrolled days give an extreme rate, which must not be projected at full weight.
    """
    return np.asarray(np.minimum(weights[:onset].sum(axis=0) / weights.max(axis=0), 1))


def _compute_cell_sizes(units: UnitPanel, cohort: int) -> Floats:
    weights = units.weights[:, units.get_cohort_slice(cohort)]
    return np.asarray(weights @ _compute_baseline_reliability(weights, units.onsets[cohort]))


def _build_contrasts(
    units: UnitPanel, model: UntreatedModel, sizes: Floats, is_baseline: Bools
) -> Contrasts:
    contrasts = Contrasts(units.event_times, sizes)
    if not contrasts.is_treated.any():
        raise InputError(
            "No treated period has comparable untreated units. They need a row in that period, a "
            "baseline (with a positive cost or count), and covariate values like the treated "
            f"units'. Remove from {format_option('covariates')} any column that separates the two."
        )
    contrasts.add_event_study()
    contrasts.add_margins(units.starts, units.times)
    contrasts.add_trends(model.period_scales if model.is_proportional else None)
    contrasts.add_baseline_summaries(is_baseline)
    return contrasts


def _compare_cohort(
    factory: WeightingFactory, model: UntreatedModel, blocks: Blocks, cohort: int
) -> _CohortComparison:
    units = factory.units
    treated = units.get_cohort_slice(cohort)
    onset = units.onsets[cohort]
    levels = model.estimate_levels(units.values[:onset], units.weights[:onset])
    reliability = (
        1.0 if units.has_constant_weights else _compute_baseline_reliability(units.weights, onset)
    )
    period_count = len(units.times)
    result = _CohortComparison(
        np.full(period_count, np.nan),
        np.zeros(period_count),
        np.zeros(units.values.shape),
        np.zeros((period_count, blocks.is_pooled.sum())),
        np.zeros((period_count, blocks.is_pooled.sum())),
    )
    for periods, controls in units.iterate_comparisons(cohort):
        row_weights = units.weights[periods.start] * reliability
        if (weighting := factory.build_weighting(cohort, controls, row_weights)) is None:
            continue
        treated_values = units.values[periods, treated]
        control_values = units.values[periods, controls]
        treated_level = levels[treated] @ weighting.treated_weights
        control_level = levels[controls] @ weighting.control_weights
        control_means = control_values @ weighting.control_weights
        level_ratio = 1.0
        if not model.is_proportional:
            expected_values = control_means + treated_level - control_level
            scores = weighting.compute_scores(
                treated_values - levels[treated], control_values - levels[controls]
            )
        elif control_level > 0:
            level_ratio = treated_level / control_level
            expected_values = level_ratio * control_means
            growth = control_means[:, None] / control_level
            scores = weighting.compute_scores(
                treated_values - growth * levels[treated],
                control_values - growth * levels[controls],
                np.full(growth.shape, level_ratio),
            )
        else:
            continue
        result.expected_values[periods] = expected_values
        result.effects[periods] = treated_values @ weighting.treated_weights - expected_values
        result.scores[periods, treated], result.scores[periods, controls] = scores
        if result.block_shares.size:
            treated_shares, control_shares = (
                np.bincount(blocks.indices[group], weights, len(blocks.clusters))[blocks.is_pooled]
                for group, weights in (
                    (treated, weighting.treated_weights),
                    (controls, weighting.control_weights),
                )
            )
            result.block_shares[periods] = treated_shares + np.abs(control_shares)
            result.block_loadings[periods] = model.period_scales[periods, None] * (
                treated_shares - level_ratio * control_shares
            )
    return result


def _compute_cluster_scores(
    units: UnitPanel, blocks: Blocks, comparison: _CohortComparison
) -> Floats:
    """Return the clusters' scores, inflated because each residual is shrunk by its leverage."""
    scores = units.sum_by_cluster(comparison.scores)
    if not blocks.is_pooled.any():
        return scores
    pooled_clusters = blocks.clusters[blocks.is_pooled]
    leverages = sum_columns(comparison.block_shares, pooled_clusters, units.cluster_count)
    # A cluster with several starts has a share of both groups.
    leverages /= np.bincount(blocks.clusters).clip(1, 2)
    return np.asarray(scores / np.sqrt(1 - leverages.clip(0, MAX_LEVERAGE)))


def _count_effective_clusters(units: UnitPanel) -> float:
    """Return Kish's effective number of clusters, which unequal weights reduce."""
    sizes = units.sum_by_cluster(units.unit_weights[None])[0]
    effective_count = float(1 / ((sizes / sizes.sum()) ** 2).sum())
    return min(max(effective_count, MIN_SANDWICH_DF + 1), units.cluster_count)


def _broadcast_event_effects(keys: list[Key], values: Floats, contrasts: Contrasts) -> Floats:
    """Return the effect at each cell's event time, so that a cohort of one keeps a residual."""
    indices = [index for index, key in enumerate(keys) if key.term == "effect"]
    event_times = np.array([keys[index].time for index in indices])
    effects = np.interp(contrasts.event_times, event_times, values[indices])
    return np.asarray(effects * ((contrasts.sizes > 0) | (contrasts.event_times >= 0)))


def _select_wider_variance(
    blocks: Blocks, scores: Floats, sandwich: Floats, max_dfs: Floats, pooled: PooledVariance
) -> tuple[Floats, Floats]:
    """Return, for each summary, the variance and df that give the wider interval.

    The sandwich allows clusters to differ in variance, and the pooled variance allows few clusters.
    """
    from scipy.special import stdtrit

    other_scores = np.delete(scores, blocks.clusters[blocks.is_pooled], axis=1)
    covariance = pooled.covariance + other_scores @ other_scores.T
    variances = covariance.diagonal().clip(1e-300)
    variance_shares = pooled.block_variances / variances[:, None]
    effective_counts = 1 / (variance_shares**2).sum(axis=1).clip(1e-12)
    sandwich_dfs = np.minimum((effective_counts - 1).clip(MIN_SANDWICH_DF), max_dfs)
    pooled_dfs = np.minimum(POOLED_DF_PER_CLUSTER * effective_counts, pooled.df)
    sandwich_quantiles, pooled_quantiles = stdtrit([sandwich_dfs, pooled_dfs], 1 - ALPHA / 2)
    is_sandwich_wider = (
        sandwich_quantiles**2 * sandwich.diagonal() > pooled_quantiles**2 * variances
    )
    scales = np.sqrt(np.where(is_sandwich_wider, sandwich.diagonal() / variances, 1))
    dfs = np.where(is_sandwich_wider, sandwich_dfs, pooled_dfs)
    return covariance * np.outer(scales, scales), dfs
