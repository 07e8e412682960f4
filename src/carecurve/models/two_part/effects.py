"""Gibbs updates of the coefficients, with random effects integrated out, and of patient effects.

For a patient with n use rows and m amount rows, prior covariance B and error precision w, the two
effects have posterior covariance K = (B^-1 + diag(n, w m))^-1. Integrating them out subtracts
S' K S from any cross-product, where S is the patient's sums. The response has the current fixed
effects subtracted, so the coefficients are drawn as increments, and any of them can be held fixed.
"""

import math

import numpy as np

from carecurve.models.two_part.layout import (
    GROUP_AMOUNT_ROWS,
    GROUP_ARM,
    GROUP_PATIENTS,
    GROUP_USE_ROWS,
    POLYNOMIAL_TERMS,
    Layout,
    Part,
)
from carecurve.models.two_part.model import Priors
from carecurve.models.two_part.state import (
    AMOUNT,
    AMOUNT_CONDITIONAL_SD,
    AMOUNT_LOADING,
    TREND,
    USE,
    USE_SD,
    State,
    Workspace,
)
from carecurve.models.two_part.variances import (
    LIKELIHOOD_ROWS,
    LINEAR_AMOUNT,
    LINEAR_USE,
    M00,
    M11,
    UNIT_COUNT,
    update_covariance,
)
from carecurve.models.two_part.variates import (
    INITIAL_ADAPTATION_RATE,
    draw_multivariate_normal,
    draw_stream_key,
)
from carecurve.numerics import special
from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.jit import compile_inline, compile_reproducible
from carecurve.numerics.linalg import (
    add_multiple,
    assign_multiple,
    compute_dot_product,
    factor_cholesky,
    fill_array,
    solve_lower_triangular,
)

# Columns of the table of group posteriors: K, its Cholesky factor L, then n, w m and w.
POSTERIOR_COLUMNS = 9
K11, K12, K22, L11, L21, L22, USE_WEIGHT, AMOUNT_WEIGHT, ERROR_PRECISION = range(POSTERIOR_COLUMNS)
# Columns of a group's sums of squares and products of its patients' residual sums.
USE_SQUARES, CROSS_PRODUCTS, AMOUNT_SQUARES = range(3)
# The correlation of a patient's standardized effects in consecutive sweeps (Adler 1981).
EFFECT_AUTOCORRELATION = -0.7


@compile_reproducible
def compute_precision(factor: Floats) -> tuple[float, float, float]:
    """Return the lower triangle of the inverse of the covariance with Cholesky factor `factor`."""
    a = factor[USE_SD]
    b = factor[AMOUNT_LOADING]
    c = factor[AMOUNT_CONDITIONAL_SD]
    return (1.0 + (b / c) ** 2) / (a * a), -b / (a * c * c), 1.0 / (c * c)


@compile_inline
def compute_group_posteriors(state: State, workspace: Workspace, layout: Layout) -> Floats:
    """Return the table of group posteriors, shape (groups, POSTERIOR_COLUMNS)."""
    groups = layout.groups
    posteriors = np.zeros((len(groups), POSTERIOR_COLUMNS))
    for group in range(len(groups)):
        arm = int(groups[group, GROUP_ARM])
        w = workspace.error_precision[arm]
        p11, p12, p22 = compute_precision(state.patient_factor[arm])
        p11 += groups[group, GROUP_USE_ROWS]
        p22 += w * groups[group, GROUP_AMOUNT_ROWS]
        determinant = p11 * p22 - p12 * p12
        posteriors[group, K11] = p22 / determinant
        posteriors[group, K12] = -p12 / determinant
        posteriors[group, K22] = p11 / determinant
        posteriors[group, L11] = math.sqrt(p22 / determinant)
        posteriors[group, L22] = 1.0 / math.sqrt(p22)
        posteriors[group, L21] = posteriors[group, K12] / posteriors[group, L11]
        posteriors[group, USE_WEIGHT] = groups[group, GROUP_USE_ROWS]
        posteriors[group, AMOUNT_WEIGHT] = w * groups[group, GROUP_AMOUNT_ROWS]
        posteriors[group, ERROR_PRECISION] = w
    return posteriors


@compile_inline
def build_coefficient_system(
    use: Part,
    amount: Part,
    state: State,
    workspace: Workspace,
    layout: Layout,
    posteriors: Floats,
    p: int,
) -> Floats:
    """Return the precision of the increments of the first `p` coefficients of both parts.

    Their linear terms are an extra last row. Patient effects are integrated out, and
    `workspace.patient_buffer` receives diag(1, w) K S.
    """
    system = np.zeros((2 * p + 1, 2 * p))
    cross_products = layout.group_cross_products
    first_amount = state.coefficients.shape[1]
    for j in range(p):
        use_block = system[j][: j + 1]
        cross_block = system[p + j][:p]
        amount_block = system[p + j][p : p + j + 1]
        for arm in range(len(use.gram_matrices)):
            add_multiple(use_block, 1.0, use.gram_matrices[arm, j])
            add_multiple(amount_block, workspace.error_precision[arm], amount.gram_matrices[arm, j])
        use_block[j] += workspace.prior_precision[USE, j]
        amount_block[j] += workspace.prior_precision[AMOUNT, j]
        for group in range(len(posteriors)):
            w = posteriors[group, ERROR_PRECISION]
            amount_products = cross_products[group, first_amount + j]
            add_multiple(use_block, -posteriors[group, K11], cross_products[group, j])
            add_multiple(cross_block, -w * posteriors[group, K12], amount_products)
            add_multiple(
                amount_block, -w * w * posteriors[group, K22], amount_products[first_amount:]
            )
    shrunken_sums = workspace.patient_buffer
    _shrink_patient_sums(workspace.patient_sums, layout.group_offsets, posteriors, shrunken_sums)
    for part_index in range(2):
        for j in range(p):
            correction = compute_dot_product(
                layout.design_sums[part_index, j], shrunken_sums[part_index]
            )
            correction += (
                workspace.prior_precision[part_index, j] * state.coefficients[part_index, j]
            )
            system[2 * p, part_index * p + j] = workspace.linear_terms[part_index, j] - correction
    return system


@compile_reproducible
def _shrink_patient_sums(
    sums: Floats, offsets: Ints, posteriors: Floats, shrunken_sums: Floats
) -> None:
    for group in range(len(posteriors)):
        k11 = posteriors[group, K11]
        k12 = posteriors[group, K12]
        k22 = posteriors[group, K22]
        w = posteriors[group, ERROR_PRECISION]
        for i in range(offsets[group], offsets[group + 1]):
            use_sum = sums[USE, i]
            amount_sum = sums[AMOUNT, i]
            shrunken_sums[USE, i] = k11 * use_sum + k12 * amount_sum
            shrunken_sums[AMOUNT, i] = w * (k12 * use_sum + k22 * amount_sum)


@compile_inline
def draw_coefficients(
    rng: np.random.Generator, state: State, workspace: Workspace, layout: Layout, system: Floats
) -> Floats:
    """Draw both parts' coefficients jointly into `state`, and return their increments."""
    dimension = system.shape[1]
    p = dimension // 2
    increments = system[dimension]
    if math.isnan(factor_cholesky(system, dimension)):
        fill_array(increments, math.nan)
    solve_lower_triangular(system, increments, dimension)
    draw_multivariate_normal(rng, system, increments, dimension)
    first_constant = POLYNOMIAL_TERMS * len(state.sigma)
    for index in range(dimension):
        part_index, j = index // p, index % p
        state.coefficients[part_index, j] += increments[index]
        if 0 <= j - first_constant < len(layout.constant_covariates):
            covariate = layout.constant_covariates[j - first_constant]
            add_multiple(workspace.covariate_terms[part_index], increments[index], covariate)
    return increments


@compile_reproducible
def _fill_residual_sums(
    sums: Floats,
    layout: Layout,
    posteriors: Floats,
    increments: Floats,
    cluster_effects: Floats,
    residual_sums: Floats,
) -> None:
    """Fill `residual_sums` with `sums` minus the cluster effects and coefficient `increments`."""
    p = len(increments) // 2
    for part_index in range(2):
        fill_array(residual_sums[part_index], 0.0)
        for j in range(p):
            design = layout.design_sums[part_index, j]
            add_multiple(residual_sums[part_index], increments[part_index * p + j], design)
    offsets = layout.group_offsets
    for group in range(len(posteriors)):
        use_weight = posteriors[group, USE_WEIGHT]
        amount_weight = posteriors[group, AMOUNT_WEIGHT]
        w = posteriors[group, ERROR_PRECISION]
        for i in range(offsets[group], offsets[group + 1]):
            cluster = layout.cluster_index[i]
            fitted_use = residual_sums[USE, i] + use_weight * cluster_effects[USE, cluster]
            trend_term = layout.time_sums[i] * cluster_effects[TREND, cluster]
            fitted_amount = amount_weight * cluster_effects[AMOUNT, cluster] + w * (
                residual_sums[AMOUNT, i] + trend_term
            )
            residual_sums[USE, i] = sums[USE, i] - fitted_use
            residual_sums[AMOUNT, i] = sums[AMOUNT, i] - fitted_amount


@compile_inline
def standardize_patient_effects(
    rng: np.random.Generator,
    state: State,
    workspace: Workspace,
    layout: Layout,
    posteriors: Floats,
    adaptation_rate: float,
) -> None:
    """Replace each patient's effects, K S + L z, by an over-relaxed draw of z.

    z is standard normal for any parameters, so these may change before `restore_patient_effects`.
    """
    sums = workspace.patient_buffer
    no_increments = workspace.cell_sums[:0]
    _fill_residual_sums(
        workspace.patient_sums, layout, posteriors, no_increments, state.cluster_effects, sums
    )
    effects = workspace.patient_effects
    offsets = layout.group_offsets
    correlation = 0.0 if adaptation_rate >= INITIAL_ADAPTATION_RATE else EFFECT_AUTOCORRELATION
    for group in range(len(posteriors)):
        k11, k12, k22, l11, l21, l22 = _get_covariance_terms(posteriors, group)
        use_scale = correlation / l11
        amount_scale = correlation / l22
        loading = l21 / l22
        for i in range(offsets[group], offsets[group + 1]):
            z1 = use_scale * (effects[USE, i] - k11 * sums[USE, i] - k12 * sums[AMOUNT, i])
            deviation = effects[AMOUNT, i] - k12 * sums[USE, i] - k22 * sums[AMOUNT, i]
            effects[USE, i] = z1
            effects[AMOUNT, i] = amount_scale * deviation - loading * z1
    normals = np.zeros(effects.shape[1], np.float32)
    noise_sd = math.sqrt(1.0 - correlation * correlation)
    for part_index in range(2):
        special.fill_standard_normals(draw_stream_key(rng), normals)
        add_multiple(effects[part_index], noise_sd, normals)


@compile_reproducible
def _get_covariance_terms(
    posteriors: Floats, group: int
) -> tuple[float, float, float, float, float, float]:
    row = posteriors[group]
    return row[K11], row[K12], row[K22], row[L11], row[L21], row[L22]


@compile_reproducible
def _sum_squares_by_group(sums: Floats, offsets: Ints) -> Floats:
    """Return each group's sums of squares and products of its patients' `sums`."""
    squares = np.zeros((len(offsets) - 1, 3))
    for group in range(len(squares)):
        use_squares = cross_products = amount_squares = 0.0
        for i in range(offsets[group], offsets[group + 1]):
            use_squares += sums[USE, i] * sums[USE, i]
            cross_products += sums[USE, i] * sums[AMOUNT, i]
            amount_squares += sums[AMOUNT, i] * sums[AMOUNT, i]
        squares[group, USE_SQUARES] = use_squares
        squares[group, CROSS_PRODUCTS] = cross_products
        squares[group, AMOUNT_SQUARES] = amount_squares
    return squares


@compile_reproducible
def _fill_pseudo_patients(
    groups: Floats, posteriors: Floats, squares: Floats, first_group: int, likelihoods: Floats
) -> None:
    """Fill `likelihoods` with two pseudo-patients for each group from `first_group` on.

    Their linear terms are the Cholesky factor of the group's `squares`, so that together they have
    the group's likelihood.
    """
    for unit in range(0, likelihoods.shape[1], 2):
        group = first_group + unit // 2
        l11 = math.sqrt(squares[group, USE_SQUARES])
        l21 = squares[group, CROSS_PRODUCTS] / l11 if l11 > 0.0 else 0.0
        likelihoods[M00, unit] = likelihoods[M00, unit + 1] = posteriors[group, USE_WEIGHT]
        likelihoods[M11, unit] = likelihoods[M11, unit + 1] = posteriors[group, AMOUNT_WEIGHT]
        likelihoods[UNIT_COUNT, unit] = groups[group, GROUP_PATIENTS]
        likelihoods[LINEAR_USE, unit] = l11
        likelihoods[LINEAR_AMOUNT, unit] = l21
        l22 = math.sqrt(max(squares[group, AMOUNT_SQUARES] - l21 * l21, 0.0))
        likelihoods[LINEAR_AMOUNT, unit + 1] = l22


@compile_inline
def update_patient_covariances(
    rng: np.random.Generator,
    state: State,
    workspace: Workspace,
    layout: Layout,
    posteriors: Floats,
    increments: Floats,
    arms_per_variance: int,
    priors: Priors,
    adaptation_rate: float,
) -> None:
    """Update each patient covariance with the patient effects integrated out.

    `workspace.patient_buffer` receives the residual sums S at the coefficients' `increments`.
    """
    sums = workspace.patient_buffer
    _fill_residual_sums(
        workspace.patient_sums, layout, posteriors, increments, state.cluster_effects, sums
    )
    squares = _sum_squares_by_group(sums, layout.group_offsets)
    groups = layout.groups
    row_count = workspace.row_buffers.shape[1]
    stop_group = 0
    for arm in range(0, len(state.sigma), arms_per_variance):
        first_group = stop_group
        while stop_group < len(groups) and groups[stop_group, GROUP_ARM] < arm + arms_per_variance:
            stop_group += 1
        likelihoods = np.zeros((LIKELIHOOD_ROWS, 2 * (stop_group - first_group)))
        _fill_pseudo_patients(groups, posteriors, squares, first_group, likelihoods)
        factor = state.patient_factor[arm]
        step_sizes = workspace.covariance_step_sizes[arm]
        update_covariance(
            rng, factor, 0.0, likelihoods, step_sizes, row_count, priors, adaptation_rate
        )
        for other_arm in range(arm + 1, arm + arms_per_variance):
            assign_multiple(state.patient_factor[other_arm], 1.0, factor)


@compile_reproducible
def restore_patient_effects(
    effects: Floats, sums: Floats, offsets: Ints, posteriors: Floats
) -> None:
    """Replace z in `effects` by K S + L z, for the `sums` S from `update_patient_covariances`."""
    for group in range(len(posteriors)):
        k11, k12, k22, l11, l21, l22 = _get_covariance_terms(posteriors, group)
        for i in range(offsets[group], offsets[group + 1]):
            s1 = sums[USE, i]
            s2 = sums[AMOUNT, i]
            z1 = effects[USE, i]
            z2 = effects[AMOUNT, i]
            effects[USE, i] = k11 * s1 + k12 * s2 + l11 * z1
            effects[AMOUNT, i] = k12 * s1 + k22 * s2 + l21 * z1 + l22 * z2
