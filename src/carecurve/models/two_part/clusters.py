"""Gibbs updates of the cluster effects, with patient effects integrated out.

The symbols n, m, w and K are those of `effects.py`, and M is that of `variances.py`.
"""

import math

import numpy as np

from carecurve.models.two_part.effects import (
    AMOUNT_WEIGHT,
    ERROR_PRECISION,
    K11,
    K12,
    K22,
    USE_WEIGHT,
    compute_precision,
)
from carecurve.models.two_part.layout import (
    AMOUNT_DESIGN,
    COHORT_CLUSTER,
    COHORT_GROUP,
    COHORT_PATIENTS,
    COHORT_SQUARED_TIME_SUM,
    COHORT_SUM_OF_SQUARED_TIMES,
    COHORT_TIME_SUM,
    GROUP_AMOUNT_ROWS,
    SCALED_AMOUNT_DESIGN,
    SCALED_USE_DESIGN,
    TREND_DESIGN,
    USE_DESIGN,
    Layout,
    Structure,
)
from carecurve.models.two_part.model import Priors
from carecurve.models.two_part.state import AMOUNT, TREND, USE, State, Workspace
from carecurve.models.two_part.variances import (
    LIKELIHOOD_ROWS,
    LINEAR_AMOUNT,
    LINEAR_TREND,
    LINEAR_USE,
    M00,
    M10,
    M11,
    M20,
    M21,
    M22,
    UNIT_COUNT,
    update_covariance,
)
from carecurve.models.two_part.variates import draw_stream_key
from carecurve.numerics import special
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_inline, compile_reproducible
from carecurve.numerics.linalg import add_multiple, assign_multiple, compute_dot_product, fill_array

EFFECT_COUNT = 3  # USE, AMOUNT and TREND


@compile_reproducible
def _accumulate_cohorts(
    layout: Layout,
    posteriors: Floats,
    has_trends: bool,
    likelihoods: Floats,
    cross_products: Floats,
) -> None:
    """Add each cohort's terms to its cluster's M in `likelihoods`, and to `cross_products`."""
    sums = layout.cohort_sums
    design = layout.cohort_design_sums
    p = cross_products.shape[1] // 2
    for i in range(len(sums)):
        cluster = layout.cohort_keys[i, COHORT_CLUSTER]
        group = layout.cohort_keys[i, COHORT_GROUP]
        n = posteriors[group, USE_WEIGHT]
        wm = posteriors[group, AMOUNT_WEIGHT]
        w = posteriors[group, ERROR_PRECISION]
        k11 = posteriors[group, K11]
        k12 = posteriors[group, K12]
        k22 = posteriors[group, K22]
        use_shrinkage = 1.0 - n * k11
        amount_shrinkage = 1.0 - wm * k22
        likelihoods[M00, cluster] += sums[i, COHORT_PATIENTS] * n * use_shrinkage
        likelihoods[M10, cluster] -= sums[i, COHORT_PATIENTS] * n * wm * k12
        likelihoods[M11, cluster] += sums[i, COHORT_PATIENTS] * wm * amount_shrinkage
        for j in range(p):
            cross_products[USE, j, cluster] += use_shrinkage * design[i, USE_DESIGN, j]
            cross_products[USE, p + j, cluster] -= n * k12 * w * design[i, AMOUNT_DESIGN, j]
            cross_products[AMOUNT, j, cluster] -= wm * k12 * design[i, USE_DESIGN, j]
            cross_products[AMOUNT, p + j, cluster] += (
                amount_shrinkage * w * design[i, AMOUNT_DESIGN, j]
            )
        if has_trends:
            likelihoods[M20, cluster] -= n * k12 * w * sums[i, COHORT_TIME_SUM]
            likelihoods[M21, cluster] += amount_shrinkage * w * sums[i, COHORT_TIME_SUM]
            likelihoods[M22, cluster] += w * (
                sums[i, COHORT_SUM_OF_SQUARED_TIMES] - w * k22 * sums[i, COHORT_SQUARED_TIME_SUM]
            )
            for j in range(p):
                cross_products[TREND, j, cluster] -= w * k12 * design[i, SCALED_USE_DESIGN, j]
                cross_products[TREND, p + j, cluster] += w * (
                    design[i, TREND_DESIGN, j] - w * k22 * design[i, SCALED_AMOUNT_DESIGN, j]
                )


@compile_inline
def build_cluster_system(
    workspace: Workspace, layout: Layout, posteriors: Floats, structure: Structure, p: int
) -> tuple[Floats, Floats]:
    """Return the clusters' likelihood table, and their cross-products with `p` design columns.

    The cross-products have shape (EFFECT_COUNT, 2p, clusters). `workspace.patient_buffer` must hold
    the output of `build_coefficient_system`.
    """
    likelihoods = np.zeros((LIKELIHOOD_ROWS, structure.cluster_count))
    cross_products = np.zeros((EFFECT_COUNT, 2 * p, structure.cluster_count))
    if not structure.cluster_count:
        return likelihoods, cross_products
    fill_array(likelihoods[UNIT_COUNT], 1.0)
    has_trends = structure.has_cluster_trends
    _accumulate_cohorts(layout, posteriors, has_trends, likelihoods, cross_products)
    sums = workspace.patient_sums
    shrunken_sums = workspace.patient_buffer
    offsets = layout.group_offsets
    for group in range(len(posteriors)):
        use_rows = posteriors[group, USE_WEIGHT]
        amount_rows = layout.groups[group, GROUP_AMOUNT_ROWS]
        for i in range(offsets[group], offsets[group + 1]):
            cluster = layout.cluster_index[i]
            shrunken_amount = shrunken_sums[AMOUNT, i]
            likelihoods[LINEAR_USE, cluster] += sums[USE, i] - use_rows * shrunken_sums[USE, i]
            likelihoods[LINEAR_AMOUNT, cluster] += sums[AMOUNT, i] - amount_rows * shrunken_amount
            if has_trends:
                trend_term = sums[TREND, i] - layout.time_sums[i] * shrunken_amount
                likelihoods[LINEAR_TREND, cluster] += trend_term
    return likelihoods, cross_products


@compile_reproducible
def _whiten_vectors(factors: Floats, use: Floats, amount: Floats, trend: Floats) -> None:
    """Multiply each cluster's (`use`, `amount`, `trend`) by the inverse of its factor, in place."""
    for i in range(len(use)):
        use[i] *= factors[M00, i]
    for i in range(len(use)):
        amount[i] = (amount[i] - factors[M10, i] * use[i]) * factors[M11, i]
    for i in range(len(use)):
        solved_terms = factors[M20, i] * use[i] + factors[M21, i] * amount[i]
        trend[i] = (trend[i] - solved_terms) * factors[M22, i]


@compile_inline
def _factor_precisions(state: State, likelihoods: Floats) -> Floats:
    """Return the Cholesky factor L of each cluster's posterior precision, laid out as its M.

    The diagonal holds reciprocals, and the linear terms are multiplied by L^-1.
    """
    factors = np.zeros(likelihoods.shape)
    p00, p10, p11 = compute_precision(state.cluster_factor)
    has_trends = state.trend_sd[0] > 0.0
    for i in range(likelihoods.shape[1]):
        l00 = 1.0 / math.sqrt(likelihoods[M00, i] + p00)
        l10 = (likelihoods[M10, i] + p10) * l00
        l20 = likelihoods[M20, i] * l00
        l11 = 1.0 / math.sqrt(likelihoods[M11, i] + p11 - l10 * l10)
        l21 = (likelihoods[M21, i] - l20 * l10) * l11
        factors[M00, i] = l00
        factors[M10, i] = l10
        factors[M11, i] = l11
        if has_trends:
            pivot = likelihoods[M22, i] + 1.0 / state.trend_sd[0] ** 2 - l20 * l20 - l21 * l21
            factors[M20, i] = l20
            factors[M21, i] = l21
            factors[M22, i] = 1.0 / math.sqrt(pivot)
    for effect in range(EFFECT_COUNT):
        assign_multiple(factors[LINEAR_USE + effect], 1.0, likelihoods[LINEAR_USE + effect])
    _whiten_vectors(factors, factors[LINEAR_USE], factors[LINEAR_AMOUNT], factors[LINEAR_TREND])
    return factors


@compile_inline
def marginalize_clusters(
    state: State, likelihoods: Floats, cross_products: Floats, system: Floats
) -> None:
    """Integrate the cluster effects out of the coefficients' `system`, by Schur complement."""
    factors = _factor_precisions(state, likelihoods)
    dimension = system.shape[1]
    whitened = np.zeros(cross_products.shape)
    for j in range(dimension):
        for effect in range(EFFECT_COUNT):
            assign_multiple(whitened[effect, j], 1.0, cross_products[effect, j])
        _whiten_vectors(factors, whitened[USE, j], whitened[AMOUNT, j], whitened[TREND, j])
        for effect in range(EFFECT_COUNT if state.trend_sd[0] > 0.0 else EFFECT_COUNT - 1):
            column = whitened[effect, j]
            system[dimension, j] -= compute_dot_product(column, factors[LINEAR_USE + effect])
            for i in range(j + 1):
                system[j, i] -= compute_dot_product(column, whitened[effect, i])


@compile_reproducible
def subtract_fixed_effects(likelihoods: Floats, cross_products: Floats, increments: Floats) -> None:
    """Condition the linear terms of `likelihoods` on the coefficients' `increments`."""
    for effect in range(EFFECT_COUNT):
        for j in range(len(increments)):
            add_multiple(
                likelihoods[LINEAR_USE + effect], -increments[j], cross_products[effect, j]
            )


@compile_inline
def update_clusters(
    rng: np.random.Generator,
    state: State,
    workspace: Workspace,
    likelihoods: Floats,
    priors: Priors,
    adaptation_rate: float,
) -> None:
    """Update the cluster covariance and trend SD, and then draw the cluster effects."""
    state.trend_sd[0] = update_covariance(
        rng,
        state.cluster_factor,
        state.trend_sd[0],
        likelihoods,
        workspace.covariance_step_sizes[len(state.sigma)],
        workspace.row_buffers.shape[1],
        priors,
        adaptation_rate,
    )
    factors = _factor_precisions(state, likelihoods)
    effects = state.cluster_effects
    cluster_count = likelihoods.shape[1]
    normals = np.zeros(cluster_count, np.float32)
    for effect in range(EFFECT_COUNT):
        special.fill_standard_normals(draw_stream_key(rng), normals)
        for i in range(cluster_count):
            effects[effect, i] = factors[LINEAR_USE + effect, i] + normals[i]
    use = effects[USE]
    amount = effects[AMOUNT]
    trend = effects[TREND]
    for i in range(cluster_count):
        trend[i] *= factors[M22, i]
        amount[i] = (amount[i] - factors[M21, i] * trend[i]) * factors[M11, i]
        solved_terms = factors[M10, i] * amount[i] + factors[M20, i] * trend[i]
        use[i] = (use[i] - solved_terms) * factors[M00, i]
