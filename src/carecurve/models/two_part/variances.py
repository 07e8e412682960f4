"""Updates of the random-effect covariances and of the coefficients' prior variances."""

import math
from typing import NamedTuple

import numpy as np

from carecurve.models.two_part.layout import POLYNOMIAL_TERMS
from carecurve.models.two_part.model import Priors
from carecurve.models.two_part.state import (
    AMOUNT,
    AMOUNT_CONDITIONAL_SD,
    AMOUNT_LOADING,
    USE_SD,
    State,
)
from carecurve.models.two_part.variates import (
    accept_proposal,
    adapt_step_size,
    draw_bactrian_step,
    draw_inverse_gamma,
)
from carecurve.numerics import special
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_reproducible
from carecurve.numerics.linalg import compute_dot_product

# With two or three times some coefficients are not identified, and their variance could diverge.
MAX_COEFFICIENT_VARIANCE = 1e4
# Enough Metropolis cycles for a nearly independent draw, unless they would cost as much as a pass
# over the rows.
MIN_CYCLES = 3
MAX_CYCLES = 12
ROWS_PER_UNIT = 20

# Rows of a likelihood table. Each column is a unit (a cluster or a pseudo-patient) whose random
# effects x have the likelihood exp(b' x - x' M x / 2). The rows are the lower triangle of M, the
# number of units that share M, and the linear terms b.
LIKELIHOOD_ROWS = 10
M00, M10, M11, M20, M21, M22, UNIT_COUNT, LINEAR_USE, LINEAR_AMOUNT, LINEAR_TREND = range(
    LIKELIHOOD_ROWS
)
# The coordinates of a covariance's random walk.
LOG_USE_SD, LOG_AMOUNT_SD, ATANH_CORRELATION, LOG_TREND_SD = range(4)


class CovarianceFactor(NamedTuple):
    """The Cholesky factor (a, b, c) of `State`, and the trend SD s, which is 0 without trends."""

    use_sd: float
    amount_loading: float
    amount_conditional_sd: float
    trend_sd: float


@compile_reproducible
def _compute_wishart_log_prior(a: float, b: float, c: float, priors: Priors) -> float:
    """Return the inverse-Wishart log prior as a density of the Cholesky factor (a, b, c)."""
    trace = 1.0 / (a * a) + (1.0 + b * b / (a * a)) / (c * c)
    df = priors.wishart_df
    return -(df + 1.0) * math.log(a) - (df + 2.0) * math.log(c) - 0.5 * priors.wishart_scale * trace


@compile_reproducible
def _propose_factor(factor: CovarianceFactor, coordinate: int, ratio: float) -> CovarianceFactor:
    """Return `factor` with log `ratio` added to `coordinate`."""
    a, b, c, s = factor
    if coordinate == LOG_USE_SD:
        return CovarianceFactor(ratio * a, b, c, s)
    if coordinate == LOG_AMOUNT_SD:
        return CovarianceFactor(a, ratio * b, ratio * c, s)
    if coordinate == LOG_TREND_SD:
        return CovarianceFactor(a, b, c, ratio * s)
    amount_sd = math.sqrt(b * b + c * c)
    exp_z = ratio * (amount_sd + b) / c  # z = atanh(correlation)
    b = amount_sd * (exp_z - 1.0 / exp_z) / (exp_z + 1.0 / exp_z)
    c = 2.0 * amount_sd / (exp_z + 1.0 / exp_z)
    return CovarianceFactor(a, b, c, s)


@compile_reproducible
def _compute_log_posterior(factor: CovarianceFactor, likelihoods: Floats, priors: Priors) -> float:
    """Return the log posterior of the factor L, as a density of the random walk's coordinates.

    Integrating out a unit's effects gives |P|^(-1/2) exp(h' P^-1 h / 2), where P = I + L' M L and
    h is L' times the linear terms. P is factored by Gaussian elimination.
    """
    a, b, c, s = factor
    log_posterior = _compute_wishart_log_prior(a, b, c, priors) + math.log(
        a * c * math.sqrt(b * b + c * c)
    )
    if s > 0.0:
        log_posterior -= 2.0 * priors.trend_shape * math.log(s) + priors.trend_scale / (s * s)
    for k in range(likelihoods.shape[1]):
        ml10 = a * likelihoods[M10, k] + b * likelihoods[M11, k]  # entry (1, 0) of M L
        p00 = 1.0 + a * (a * likelihoods[M00, k] + b * likelihoods[M10, k]) + b * ml10
        p10 = c * ml10
        p20 = s * (a * likelihoods[M20, k] + b * likelihoods[M21, k])
        inverse00 = 1.0 / p00
        p11 = 1.0 + c * c * likelihoods[M11, k] - p10 * p10 * inverse00
        p21 = s * c * likelihoods[M21, k] - p20 * p10 * inverse00
        inverse11 = 1.0 / p11
        p22 = 1.0 + s * s * likelihoods[M22, k] - p20 * p20 * inverse00 - p21 * p21 * inverse11
        h0 = a * likelihoods[LINEAR_USE, k] + b * likelihoods[LINEAR_AMOUNT, k]
        h1 = c * likelihoods[LINEAR_AMOUNT, k] - p10 * inverse00 * h0
        h2 = s * likelihoods[LINEAR_TREND, k] - p20 * inverse00 * h0 - p21 * inverse11 * h1
        quadratic_form = h0 * h0 * inverse00 + h1 * h1 * inverse11 + h2 * h2 / p22
        log_determinant = likelihoods[UNIT_COUNT, k] * special.log(p00 * p11 * p22)
        log_posterior += 0.5 * (quadratic_form - log_determinant)
    return log_posterior


@compile_reproducible
def update_covariance(
    rng: np.random.Generator,
    factor: Floats,
    trend_sd: float,
    likelihoods: Floats,
    step_sizes: Floats,
    row_count: int,
    priors: Priors,
    adaptation_rate: float,
) -> float:
    """Update `factor` in place with its random effects integrated out. Return the new trend SD."""
    current = CovarianceFactor(
        factor[USE_SD], factor[AMOUNT_LOADING], factor[AMOUNT_CONDITIONAL_SD], trend_sd
    )
    log_posterior = _compute_log_posterior(current, likelihoods, priors)
    coordinate_count = 4 if trend_sd > 0.0 else 3
    extra_cycles = row_count // (ROWS_PER_UNIT * (likelihoods.shape[1] + 10))
    for iteration in range(min(MIN_CYCLES + extra_cycles, MAX_CYCLES) * coordinate_count):
        coordinate = iteration % coordinate_count
        ratio = math.exp(draw_bactrian_step(rng, step_sizes[coordinate]))
        proposal = _propose_factor(current, coordinate, ratio)
        proposed_log_posterior = _compute_log_posterior(proposal, likelihoods, priors)
        is_accepted = accept_proposal(rng, proposed_log_posterior - log_posterior)
        step_sizes[coordinate] = adapt_step_size(
            step_sizes[coordinate], is_accepted, adaptation_rate / MIN_CYCLES
        )
        if is_accepted:
            current = proposal
            log_posterior = proposed_log_posterior
    factor[USE_SD] = current.use_sd
    factor[AMOUNT_LOADING] = current.amount_loading
    factor[AMOUNT_CONDITIONAL_SD] = current.amount_conditional_sd
    return current.trend_sd


@compile_reproducible
def update_coefficient_variances(rng: np.random.Generator, state: State, priors: Priors) -> None:
    """Draw the prior variance of each part's time coefficients, which exclude its intercepts."""
    arm_count = len(state.sigma)
    for part_index in range(2):
        coefficient_count = 2.0 * arm_count
        sum_of_squares = 0.0
        for arm in range(arm_count):
            sum_of_squares += state.coefficients[part_index, POLYNOMIAL_TERMS * arm + 1] ** 2
            sum_of_squares += state.coefficients[part_index, POLYNOMIAL_TERMS * arm + 2] ** 2
            if part_index == AMOUNT:
                coefficient_count += state.n_knots[0]
                knot_coefficients = state.knot_coefficients[arm]
                sum_of_squares += compute_dot_product(knot_coefficients, knot_coefficients)
        shape = priors.coefficient_shape + 0.5 * coefficient_count
        variance = draw_inverse_gamma(rng, shape, priors.coefficient_scale + 0.5 * sum_of_squares)
        if variance < MAX_COEFFICIENT_VARIANCE:
            state.coefficient_variance[part_index] = variance


@compile_reproducible
def fill_prior_precision(state: State, prior_precision: Floats, priors: Priors) -> None:
    """Fill `prior_precision`, shape (parts, p), at the current `state.coefficient_variance`."""
    for part_index in range(2):
        for column in range(prior_precision.shape[1]):
            if column >= POLYNOMIAL_TERMS * len(state.sigma):
                variance = priors.covariate_sd**2
            elif column % POLYNOMIAL_TERMS:
                variance = state.coefficient_variance[part_index]
            else:
                variance = priors.intercept_sd**2
            prior_precision[part_index, column] = 1.0 / variance
