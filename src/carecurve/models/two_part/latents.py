"""Passes over the rows' latent variables, which take most of the sampler's run time.

In both parts a row has a likelihood term Phi(x), and a latent variable that is N(x, 1) truncated
to positive values. A move changes x to sign * (base + (scale - 1) * scaled term + shift).
"""

import math
from typing import NamedTuple

import numpy as np

from carecurve.numerics import special
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_reproducible

# The normal CDF underflows in single precision not far below this. For a smaller argument, log Phi
# keeps its leading term and the latent variable is drawn at this bound. Both approximations change
# the row's score by less than 1%.
MIN_CDF_ARGUMENT = np.float32(-10.0)
MIN_RANK = np.float32(2.0**-25)
MAX_RANK = np.float32(1 - 2.0**-24)
NORMAL_DENSITY_AT_ZERO = np.float32(1 / math.sqrt(2 * math.pi))
# A block fits the fastest cache, and is short enough for sums in single precision.
BLOCK_ROWS = 512


class LatentRows(NamedTuple):
    """The rows that a move affects."""

    base: Floats
    scaled_terms: Floats
    signs: Floats
    latents: Floats
    ranks: Floats


class CdfExpansion(NamedTuple):
    """The second-order Taylor expansion of the sum of log Phi(x) about `scale` and `shift`."""

    scale: float
    shift: float
    value: float
    scale_score: float
    shift_score: float
    scale_information: float
    cross_information: float
    shift_information: float


@compile_reproducible
def evaluate_expansion(expansion: CdfExpansion, scale: float, shift: float) -> float:
    scale -= expansion.scale
    shift -= expansion.shift
    quadratic_form = shift * shift * expansion.shift_information + scale * (
        scale * expansion.scale_information + 2.0 * shift * expansion.cross_information
    )
    linear_form = scale * expansion.scale_score + shift * expansion.shift_score
    return expansion.value + linear_form - 0.5 * quadratic_form


@compile_reproducible
def _overrelax_ranks(
    key: int, jitter: float, start: int, means: Floats, cdf: Floats, latents: Floats, ranks: Floats
) -> None:
    """Fill `ranks` with the reflected ranks of `latents`, whose first row is `start`.

    Ranks are uniform for any parameters, so these may change before the ranks are converted back.
    Reflection (over-relaxation, Neal 1998) halves the autocorrelation time of the latent variables.
    A `jitter` of 1 gives independent ranks.
    """
    for row in range(len(ranks)):
        # Any shift modulo 1 preserves uniformity, so a multiplicative sequence suffices.
        rank = np.float32(jitter * 2.0**-32) * np.float32(np.int32((start + row + 1) * key))
        rank -= special.normal_cdf_float32(means[row] - latents[row]) / cdf[row]
        ranks[row] = max(rank - np.floor(rank), MIN_RANK)


@compile_reproducible
def _convert_ranks(means: Floats, cdf: Floats, ranks: Floats, latents: Floats) -> None:
    for row in range(len(ranks)):
        quantile = special.normal_quantile_float32(min(ranks[row] * cdf[row], MAX_RANK))
        latents[row] = max(means[row] - quantile, np.float32(0.0))


@compile_reproducible
def process_rows(
    rows: LatentRows, scale: float, shift: float, should_rank: bool, key: int, jitter: float
) -> CdfExpansion:
    """Return the expansion about `scale` and `shift`, and update the latent variables there.

    If `should_rank`, fill `rows.ranks` from `rows.latents`. Otherwise do the reverse.
    """
    means = np.zeros(BLOCK_ROWS, np.float32)
    cdf = np.zeros(BLOCK_ROWS, np.float32)
    slope = np.float32(scale - 1.0)
    intercept = np.float32(shift)
    value = g0 = g1 = h00 = h01 = h11 = 0.0
    for start in range(0, len(rows.base), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        base = rows.base[block]
        terms = rows.scaled_terms[block]
        signs = rows.signs[block]
        tail = b0 = b1 = b00 = b01 = b11 = np.float32(0.0)
        for row in range(len(base)):
            x = signs[row] * (base[row] + slope * terms[row] + intercept)
            mean = max(x, MIN_CDF_ARGUMENT)
            probability = special.normal_cdf_float32(mean)
            hazard = NORMAL_DENSITY_AT_ZERO * special.gaussian_float32(mean) / probability
            score = signs[row] * (hazard + (mean - x))
            information = hazard * (hazard + mean)
            tail += (mean - x) * (mean + x)
            b0 += score * terms[row]
            b1 += score
            b00 += information * terms[row] * terms[row]
            b01 += information * terms[row]
            b11 += information
            means[row] = mean
            cdf[row] = probability
        value += 0.5 * float(tail) + special.compute_log_product(cdf[: len(base)])
        g0, g1 = g0 + float(b0), g1 + float(b1)
        h00, h01, h11 = h00 + float(b00), h01 + float(b01), h11 + float(b11)
        if should_rank:
            _overrelax_ranks(key, jitter, start, means, cdf, rows.latents[block], rows.ranks[block])
        else:
            _convert_ranks(means, cdf, rows.ranks[block], rows.latents[block])
    # Expanding about the rounded arguments cancels their error, which the row count amplifies.
    return CdfExpansion(
        1.0 + np.float64(slope), np.float64(intercept), value, g0, g1, h00, h01, h11
    )
