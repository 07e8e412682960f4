import numba
import numpy as np
import pytest
from scipy import stats
from scipy.special import log_ndtr

from carecurve.models.two_part.latents import LatentRows, evaluate_expansion, process_rows
from carecurve.models.two_part.reflection import RANK_JITTER


@numba.njit
def overrelax_latents(rows, scale, shift):
    """Return the sum of log Phi at `scale` and `shift`, from its expansion."""
    for pass_index in range(2):
        expansion = process_rows(rows, 1.0, 0.0, pass_index == 0, 0x9E3779B9, RANK_JITTER)
    return evaluate_expansion(expansion, scale, shift)


@pytest.mark.parametrize("mean", [-9.0, -1.0, 0.5, 6.0])
def test_overrelaxation_preserves_the_truncated_normal(mean):
    distribution = stats.truncnorm(-mean, np.inf, mean)
    initial_latents = distribution.rvs(100_000, np.random.default_rng(1)).astype(np.float32)
    latents = initial_latents.copy()
    means, signs, ranks = (np.full_like(latents, value) for value in (mean, 1, 0))
    overrelax_latents(LatentRows(means, means, signs, latents, ranks), 1.0, 0.0)
    assert stats.kstest(latents, distribution.cdf).pvalue > 0.001
    assert stats.spearmanr(initial_latents, latents).statistic < -0.4


def test_expansion_matches_the_exact_log_likelihood_nearby():
    base, terms, noise = np.random.default_rng(1).normal(size=(3, 5000)).astype(np.float32)
    signs = np.sign(base + noise)
    rows = LatentRows(base, terms, signs, np.abs(noise), np.zeros_like(noise))
    expected = log_ndtr(signs * (base + 0.03 * terms - 0.04).astype(float)).sum()
    # The second-order terms are about 3, and the rounding error of Phi is under 0.1 in total.
    assert overrelax_latents(rows, 1.03, -0.04) == pytest.approx(expected, abs=0.1)
