"""The move of the use part's scale and intercept."""

import math
from typing import NamedTuple

import numpy as np

from carecurve.models.two_part.effects import compute_precision
from carecurve.models.two_part.latents import LatentRows
from carecurve.models.two_part.layout import GROUP_ARM, POLYNOMIAL_TERMS, Layout, Part, Structure
from carecurve.models.two_part.model import Priors
from carecurve.models.two_part.reflection import MovePoint, build_reflection_move
from carecurve.models.two_part.row_kernels import fill_row_terms, get_row_range
from carecurve.models.two_part.state import (
    PREDICTORS,
    RANKS,
    RESPONSES,
    SCALED_TERMS,
    USE,
    USE_SD,
    State,
    Workspace,
)
from carecurve.models.two_part.variates import adapt_step_size
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_reproducible
from carecurve.numerics.linalg import scale_array

# If arms have their own variances, one sweep in this many scales the whole part, not each arm.
JOINT_MOVE_INTERVAL = 4


class ProbitTarget(NamedTuple):
    """The prior of the parameters that a move scales, as sums over them."""

    intercept: float  # of the first arm
    jacobian_power: float  # includes the inverse-Wishart priors' powers of the scale
    wishart_trace: float
    squared_z_scores: float  # of the coefficients
    intercept_score: float  # the sum of precision times intercept
    intercept_precision: float


@compile_reproducible
def _evaluate_point(target: ProbitTarget, u: float, v: float) -> MovePoint:
    """Multiply the predictor by exp(`u`), and shift it to add `v` to `target.intercept`."""
    scale = math.exp(u)
    shift = v + (1.0 - scale) * target.intercept
    quadratic_form = scale * scale * target.squared_z_scores + shift * (
        2.0 * scale * target.intercept_score + shift * target.intercept_precision
    )
    quadratic_form += target.wishart_trace / (scale * scale)
    return MovePoint(scale, shift, target.jacobian_power * u - 0.5 * quadratic_form)


_run_move = build_reflection_move(_evaluate_point)


@compile_reproducible
def _build_target(
    coefficients: Floats,
    precisions: Floats,
    arm_count: int,
    factor_count: int,
    use_precision: float,
    priors: Priors,
) -> ProbitTarget:
    """`use_precision` is the sum of the first entries of `factor_count` inverse covariances."""
    squared_z_scores = intercept_score = 0.0
    for k in range(len(coefficients)):
        squared_z_scores += precisions[k] * coefficients[k] * coefficients[k]
    for arm in range(arm_count):
        intercept_score += precisions[0] * coefficients[POLYNOMIAL_TERMS * arm]
    return ProbitTarget(
        coefficients[0],
        len(coefficients) - 1 - factor_count * priors.wishart_df,
        priors.wishart_scale * use_precision,
        squared_z_scores,
        intercept_score,
        arm_count * precisions[0],
    )


@compile_reproducible
def update_probit_part(
    rng: np.random.Generator,
    part: Part,
    layout: Layout,
    state: State,
    workspace: Workspace,
    structure: Structure,
    priors: Priors,
    sweep: int,
    adaptation_rate: float,
) -> None:
    """Scale and shift the whole predictor, or each arm's curve and patient effects.

    On entry the row buffer `PREDICTORS` holds the linear predictor. On return `RESPONSES` holds the
    signed latent variables.
    """
    arm_count = structure.arm_count
    is_joint = not structure.has_arm_variances or arm_count == 1 or sweep % JOINT_MOVE_INTERVAL == 0
    buffers = workspace.row_buffers
    effects = workspace.patient_effects[USE]
    terms = buffers[PREDICTORS if is_joint else SCALED_TERMS]
    if not is_joint:
        fill_row_terms(part, layout.times, workspace.fitted_curve, effects, effects[:0], terms)
    arms_per_move = arm_count if is_joint else 1
    for first_arm in range(0, arm_count, arms_per_move):
        stop_arm = first_arm + arms_per_move
        stop_column = state.coefficients.shape[1] if is_joint else POLYNOMIAL_TERMS * stop_arm
        columns = slice(POLYNOMIAL_TERMS * first_arm, stop_column)
        coefficients = state.coefficients[USE][columns]
        factor_count = arms_per_move if structure.has_arm_variances else 1
        use_precision = 0.0
        for arm in range(first_arm, first_arm + factor_count):
            use_precision += compute_precision(state.patient_factor[arm])[0]
        if is_joint and structure.cluster_count:
            factor_count += 1
            use_precision += compute_precision(state.cluster_factor)[0]
        precisions = workspace.prior_precision[USE][columns]
        target = _build_target(
            coefficients, precisions, arms_per_move, factor_count, use_precision, priors
        )
        block = get_row_range(part, first_arm, stop_arm)
        rows = LatentRows(
            buffers[PREDICTORS][block],
            terms[block],
            part.response[block],
            workspace.latents[USE][block],
            buffers[RANKS][block],
        )
        step_sizes = workspace.step_sizes[USE][arm_count if is_joint else first_arm :]
        u, v, is_accepted = _run_move(rng, target, rows, math.inf, step_sizes[0], adaptation_rate)
        step_sizes[0] = adapt_step_size(step_sizes[0], is_accepted, adaptation_rate)

        scale, shift, _ = _evaluate_point(target, u, v)
        scale_array(coefficients, scale)
        for arm in range(first_arm, stop_arm):
            state.coefficients[USE, POLYNOMIAL_TERMS * arm] += shift
            state.patient_factor[arm, USE_SD] *= scale
        offsets = layout.group_offsets
        for group in range(len(layout.groups)):
            if first_arm <= layout.groups[group, GROUP_ARM] < stop_arm:
                scale_array(effects[offsets[group] : offsets[group + 1]], scale)
        if is_joint:
            state.cluster_factor[USE_SD] *= scale
            scale_array(state.cluster_effects[USE], scale)
            scale_array(workspace.covariate_terms[USE], scale)
    for row in range(len(part.response)):
        buffers[RESPONSES, row] = part.response[row] * workspace.latents[USE, row]
