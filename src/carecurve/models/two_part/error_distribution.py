"""The move of the scale and skewness of the amount part's skew-normal error."""

import math
from typing import NamedTuple

import numpy as np

from carecurve.models.two_part.latents import LatentRows
from carecurve.models.two_part.layout import POLYNOMIAL_TERMS, Part
from carecurve.models.two_part.model import Priors
from carecurve.models.two_part.reflection import MovePoint, build_reflection_move
from carecurve.models.two_part.row_kernels import get_row_range
from carecurve.models.two_part.state import (
    AMOUNT,
    ONES,
    PREDICTORS,
    RANKS,
    RESPONSES,
    State,
    Workspace,
)
from carecurve.models.two_part.variates import INITIAL_ADAPTATION_RATE, adapt_step_size
from carecurve.numerics.jit import compile_reproducible

HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)
FLAT_WIDTH_MULTIPLIER = 2.2


class ErrorTarget(NamedTuple):
    """The current error distribution, and the sums that its posterior depends on."""

    sigma: float
    delta: float
    is_delta_fixed: bool
    row_count: int
    residual_sum: float
    sum_of_squares: float
    arm_count: int
    intercept_sum: float
    priors: Priors


@compile_reproducible
def _compute_parameters(target: ErrorTarget, u: float, v: float) -> tuple[float, float]:
    """Return sigma and delta, with `u` added to the error's log SD and `v` to atanh delta."""
    odds = (1.0 + target.delta) / (1.0 - target.delta) * math.exp(2.0 * v)
    delta = target.delta if target.is_delta_fixed else (odds - 1.0) / (odds + 1.0)
    variance_ratio = (1.0 - (HALF_NORMAL_MEAN * target.delta) ** 2) / (
        1.0 - (HALF_NORMAL_MEAN * delta) ** 2
    )
    return target.sigma * math.exp(u) * math.sqrt(variance_ratio), delta


@compile_reproducible
def _evaluate_point(target: ErrorTarget, u: float, v: float) -> MovePoint:
    """The intercepts offset the change in the error's mean, which the data determine precisely."""
    priors = target.priors
    sigma, delta = _compute_parameters(target, u, v)
    shift = HALF_NORMAL_MEAN * (sigma * delta - target.sigma * target.delta)
    squares = target.sum_of_squares + shift * (2.0 * target.residual_sum + shift * target.row_count)
    intercept_squares = shift * (shift * target.arm_count - 2.0 * target.intercept_sum)
    log_density = (
        math.log(1.0 - delta * delta)
        - (target.row_count + 2.0 * priors.sigma_shape) * math.log(sigma)
        - (0.5 * squares + priors.sigma_scale) / sigma**2
        - 0.5 * intercept_squares / priors.intercept_sd**2
    )
    slant = delta / math.sqrt(1.0 - delta * delta) / sigma
    return MovePoint(slant, slant * shift, log_density)


_run_move = build_reflection_move(_evaluate_point)


@compile_reproducible
def update_error_distribution(
    rng: np.random.Generator,
    part: Part,
    state: State,
    workspace: Workspace,
    first_arm: int,
    stop_arm: int,
    priors: Priors,
    adaptation_rate: float,
) -> None:
    """Update the sigma and delta that a range of arms share, and draw their latent variables.

    The row buffer `PREDICTORS` goes from the linear predictor to the residuals, and `RESPONSES`
    receives the skew terms.
    """
    block = get_row_range(part, first_arm, stop_arm)
    buffers = workspace.row_buffers
    residuals = buffers[PREDICTORS][block]
    log_cost = part.response[block]
    residual_sum = sum_of_squares = intercept_sum = 0.0
    for row in range(len(residuals)):
        residuals[row] = log_cost[row] - residuals[row]
        residual_sum += residuals[row]
        sum_of_squares += np.float64(residuals[row]) * residuals[row]
    for arm in range(first_arm, stop_arm):
        intercept_sum += state.coefficients[AMOUNT, POLYNOMIAL_TERMS * arm]
    target = ErrorTarget(
        state.sigma[first_arm],
        state.delta[first_arm],
        # The initial spline's lack of fit would drive delta to its bound, which it leaves slowly.
        adaptation_rate >= INITIAL_ADAPTATION_RATE,
        len(residuals),
        residual_sum,
        sum_of_squares,
        stop_arm - first_arm,
        intercept_sum,
        priors,
    )
    latents = workspace.latents[AMOUNT][block]
    rows = LatentRows(residuals, residuals, buffers[ONES][block], latents, buffers[RANKS][block])
    step_size = workspace.step_sizes[AMOUNT, first_arm]
    # The skewness is cubic in delta, so the likelihood is flat within about n^(-1/6) of 0.
    flat_width = FLAT_WIDTH_MULTIPLIER * (len(residuals) + 1.0) ** (-1.0 / 6.0)
    u, v, is_accepted = _run_move(rng, target, rows, flat_width, step_size, adaptation_rate)
    step_size = adapt_step_size(step_size, is_accepted, adaptation_rate)
    workspace.step_sizes[AMOUNT, first_arm] = step_size

    sigma, delta = _compute_parameters(target, u, v)
    noise_ratio = math.sqrt(1.0 - delta * delta)
    skew_terms = buffers[RESPONSES][block]
    for row in range(len(latents)):
        skew_terms[row] = np.float32(sigma * delta * noise_ratio) * latents[row]
    # The intercepts are not shifted, because the spline is redrawn next.
    for arm in range(first_arm, stop_arm):
        state.sigma[arm] = sigma
        state.delta[arm] = delta
        workspace.error_precision[arm] = 1.0 / (sigma * noise_ratio) ** 2
