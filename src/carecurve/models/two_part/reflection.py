"""A Metropolis-Hastings move of two parameters, with the latent variables integrated out.

The model is Gaussian given its latent variables, but conditioning on them makes the parameters
that set their scale mix slowly. This move holds only their ranks fixed. It approximates the two
parameters' conditional posterior by a normal distribution, and proposes a point near the current
one's mirror image in it. That takes two passes over the rows, and is almost always accepted.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from carecurve.models.two_part.latents import LatentRows, evaluate_expansion, process_rows
from carecurve.models.two_part.variates import (
    INITIAL_ADAPTATION_RATE,
    MAX_STEP_SIZE,
    TRANSIENT_ADAPTATION_RATE,
    accept_proposal,
    draw_standard_normal,
    draw_stream_key,
)
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_inline, compile_reproducible

RANK_JITTER = 0.2
# A proposal's correlation with the current point is the cosine of an angle. An angle near pi
# reflects, and where that is rejected the step size shrinks it, toward a short Langevin step.
MAX_ANGLE = 2.5
MAX_NEWTON_STEP = 0.5
# Without a heavy tail, a step from afar is so unlikely in reverse that it is always rejected.
CAUCHY_WEIGHT = 0.05
MIN_PRECISION = 4.0
MIN_SDS_PER_FLAT_WIDTH = 5.0
FINITE_DIFFERENCE_STEP = 1e-3
STENCIL = ((0.0, 0.0), (1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0), (1.0, 1.0))
# With few rows the approximation is poor and a pass is cheap, so shorter proposals follow.
EXTRA_PROPOSAL_ROWS = 1_200
MAX_PROPOSALS = 4


class MovePoint(NamedTuple):
    """The arguments of `process_rows` at a point, and the log posterior's terms other than Phi."""

    scale: float
    shift: float
    log_density: float


class Proposal(NamedTuple):
    """A mixture of normal and Cauchy steps, with the Cholesky factor L of their precision."""

    mean_u: float
    mean_v: float
    l00: float
    l10: float
    l11: float


@compile_reproducible
def _build_proposal(values: Floats, angle: float, flat_width: float) -> Proposal:
    """Return the proposal from a point, given the log posterior's `values` at its `STENCIL`."""
    h = FINITE_DIFFERENCE_STEP
    center, u_plus, u_minus, v_plus, v_minus, corner = values
    l00 = math.sqrt(max((2.0 * center - u_plus - u_minus) / (h * h), MIN_PRECISION))
    l10 = (u_plus + v_plus - center - corner) / (h * h) / l00
    v_precision = (2.0 * center - v_plus - v_minus) / (h * h) - l10 * l10
    l11 = math.sqrt(max(v_precision, MIN_PRECISION))
    whitened_u = (u_plus - u_minus) / (2.0 * h) / l00
    step_v = ((v_plus - v_minus) / (2.0 * h) - l10 * whitened_u) / (l11 * l11)
    if l11 * flat_width < MIN_SDS_PER_FLAT_WIDTH:
        # The curvature does not predict the edge of a flat region, so v takes a random walk.
        l11 = 1.0 / flat_width
        step_v = 0.0
        angle = min(angle, 0.5 * math.pi)
    step_u = (whitened_u - l10 * step_v) / l00
    multiplier = (1.0 - math.cos(angle)) / max(1.0, (abs(step_u) + abs(step_v)) / MAX_NEWTON_STEP)
    sd = math.sin(angle)
    return Proposal(multiplier * step_u, multiplier * step_v, l00 / sd, l10 / sd, l11 / sd)


@compile_reproducible
def _compute_log_density(proposal: Proposal, u: float, v: float) -> float:
    z0 = proposal.l00 * (u - proposal.mean_u) + proposal.l10 * (v - proposal.mean_v)
    z1 = proposal.l11 * (v - proposal.mean_v)
    squared_norm = z0 * z0 + z1 * z1
    cauchy_density = 1.0 / ((1.0 + squared_norm) * math.sqrt(1.0 + squared_norm))
    density = (1.0 - CAUCHY_WEIGHT) * math.exp(-0.5 * squared_norm) + CAUCHY_WEIGHT * cauchy_density
    return math.log(proposal.l00 * proposal.l11 * density)


@compile_reproducible
def _draw_steps(rng: np.random.Generator, proposal: Proposal) -> tuple[float, float]:
    divisor = draw_standard_normal(rng) if rng.random() < CAUCHY_WEIGHT else 1.0
    noise_v = draw_standard_normal(rng) / divisor / proposal.l11
    noise_u = (draw_standard_normal(rng) / divisor - proposal.l10 * noise_v) / proposal.l00
    return proposal.mean_u + noise_u, proposal.mean_v + noise_v


def build_reflection_move(
    evaluate_point: Callable[[Any, float, float], MovePoint],
) -> Callable[..., tuple[float, float, bool]]:
    """Return a move. `evaluate_point` takes its `target`, and steps u and v of the parameters."""

    @compile_inline
    def run_move(
        rng: np.random.Generator,
        target: Any,
        rows: LatentRows,
        flat_width: float,
        step_size: float,
        adaptation_rate: float,
    ) -> tuple[float, float, bool]:
        """Redraw the latent variables of `rows`. Return u, v and whether the reflection succeeded.

        `flat_width` is the width of a region of v with a flat likelihood, or infinite if none.
        """
        # Far from the posterior, a Newton step converges fastest, and any ascent is accepted.
        is_transient = adaptation_rate >= TRANSIENT_ADAPTATION_RATE
        angle = 0.5 * math.pi if is_transient else MAX_ANGLE * step_size / MAX_STEP_SIZE
        jitter = 1.0 if adaptation_rate >= INITIAL_ADAPTATION_RATE else RANK_JITTER
        key = draw_stream_key(rng)
        proposal_count = min(1 + EXTRA_PROPOSAL_ROWS // (len(rows.base) + 1), MAX_PROPOSALS)
        values = np.zeros(len(STENCIL))
        current_values = np.zeros(len(STENCIL))
        u = v = step_u = step_v = forward_density = 0.0
        is_reflected = False
        # The first pass is at the current point. The last returns to it after a rejection.
        for pass_index in range(proposal_count + 2):
            scale, shift, _ = evaluate_point(target, u + step_u, v + step_v)
            expansion = process_rows(rows, scale, shift, pass_index == 0, key, jitter)
            if pass_index > proposal_count:
                break
            for k in range(len(values)):
                scale, shift, log_density = evaluate_point(
                    target,
                    u + step_u + FINITE_DIFFERENCE_STEP * STENCIL[k][0],
                    v + step_v + FINITE_DIFFERENCE_STEP * STENCIL[k][1],
                )
                values[k] = log_density + evaluate_expansion(expansion, scale, shift)
            log_ratio = values[0] - current_values[0]
            if not is_transient:
                reverse = _build_proposal(values, angle, flat_width)
                log_ratio += _compute_log_density(reverse, -step_u, -step_v) - forward_density
            is_accepted = pass_index == 0 or accept_proposal(rng, log_ratio)
            if is_accepted:
                u += step_u
                v += step_v
                values, current_values = current_values, values
                is_reflected |= pass_index == 1
            step_u = step_v = 0.0
            if pass_index < proposal_count:
                if pass_index:
                    angle = 0.5 * math.pi * (1.0 - rng.random())
                forward = _build_proposal(current_values, angle, flat_width)
                step_u, step_v = _draw_steps(rng, forward)
                forward_density = _compute_log_density(forward, step_u, step_v)
            elif is_accepted:
                break
        return u, v, is_reflected

    return run_move
