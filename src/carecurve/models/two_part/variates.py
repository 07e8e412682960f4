"""Random variates and Metropolis primitives that the moves share."""

import math

import numpy as np

from carecurve.numerics import special
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_reproducible
from carecurve.numerics.linalg import solve_upper_triangular

TARGET_ACCEPTANCE_RATE = 0.3
MAX_STEP_SIZE = 2.0
# The adaptation rates of the first two phases of warm-up, in which a chain is still far from the
# posterior. In the first, nothing is over-relaxed, because the previous values are not typical.
INITIAL_ADAPTATION_RATE = 0.5
TRANSIENT_ADAPTATION_RATE = 0.4


@compile_reproducible
def draw_stream_key(rng: np.random.Generator) -> int:
    """Return the key of a counter-based random stream, which a vectorized loop can draw from."""
    return int(rng.random() * 2.0**53) ^ (int(rng.random() * 2.0**31) << 32)


@compile_reproducible
def draw_standard_normal(rng: np.random.Generator) -> float:
    return float(special.normal_quantile(rng.random()))


@compile_reproducible
def draw_inverse_gamma(rng: np.random.Generator, shape: float, scale: float) -> float:
    """Draw by Marsaglia and Tsang (2000), for `shape` >= 1. NumPy's takes a second to compile."""
    d = shape - 1.0 / 3.0
    while True:
        z = draw_standard_normal(rng)
        root = 1.0 + z / math.sqrt(9.0 * d)
        v = root * root * root
        if v > 0.0 and accept_proposal(rng, 0.5 * z * z + d * (1.0 - v + math.log(v))):
            return scale / (d * v)


@compile_reproducible
def draw_multivariate_normal(
    rng: np.random.Generator, factor: Floats, whitened: Floats, dimension: int
) -> None:
    """Overwrite `whitened`, L^-1 b, with a draw of precision L L' and mean (L L')^-1 b."""
    for k in range(dimension):
        whitened[k] += draw_standard_normal(rng)
    solve_upper_triangular(factor, whitened, dimension)


@compile_reproducible
def draw_bactrian_step(rng: np.random.Generator, step_size: float) -> float:
    """Return a bimodal step (Yang and Rodriguez 2013), which avoids proposals near 0."""
    return step_size * (0.31 * draw_standard_normal(rng) + (0.95 if rng.random() < 0.5 else -0.95))


@compile_reproducible
def accept_proposal(rng: np.random.Generator, log_ratio: float) -> bool:
    """Return whether the Metropolis rule accepts. A `log_ratio` of NaN is rejected."""
    return math.log(rng.random()) < log_ratio


@compile_reproducible
def adapt_step_size(step_size: float, is_accepted: bool, adaptation_rate: float) -> float:
    """Return `step_size` after a Robbins-Monro update. `adaptation_rate` is 0 after warm-up."""
    multiplier = math.exp(adaptation_rate * (is_accepted - TARGET_ACCEPTANCE_RATE))
    return min(step_size * multiplier, MAX_STEP_SIZE)
