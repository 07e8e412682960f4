"""Relative-magnitudes bounds, against a linear program and simulated coverage."""

import numpy as np
import pytest
from scipy.optimize import linprog

from carecurve.inference.trend_bounds import TrendBounds

TIMES = np.array([-4.0, -2.0, -1.0, 0.0, 1.0, 3.0])
GAPS = np.array([0.5, -0.1, 0.3, 4.0, 5.0, 7.0])
WEIGHTS = np.array([0.5, 0.3, 0.2])


def create_bounds(gaps=GAPS, std_error=0.2):
    return TrendBounds.from_event_study(TIMES, gaps, std_error**2 * np.eye(6), WEIGHTS, np.inf)


@pytest.mark.parametrize("magnitude", [0, 0.5, 2])
def test_interval_without_noise_is_the_identified_set(magnitude):
    max_slope = magnitude * 0.4
    # The unknowns are the untreated gaps after the start, relative to the last one before it.
    slopes = (np.eye(3) - np.eye(3, k=-1)) / np.diff(TIMES[2:])[:, None]
    min_bias = linprog(WEIGHTS, np.vstack([slopes, -slopes]), [max_slope] * 6, bounds=(None, None))
    effect = WEIGHTS @ GAPS[3:] - GAPS[2]
    interval = create_bounds(std_error=0).compute_interval(magnitude)
    assert interval == pytest.approx((effect + min_bias.fun, effect - min_bias.fun))


@pytest.mark.parametrize("sign", [-1, 1])
def test_interval_reaches_zero_at_the_breakdown_magnitude(sign):
    bounds = create_bounds(sign * GAPS)
    limits = bounds.compute_interval(bounds.compute_breakdown_magnitude())
    assert limits[sign < 0] == pytest.approx(0, abs=1e-9)


def test_breakdown_magnitude_of_an_unclear_effect_is_zero():
    assert create_bounds(std_error=10).compute_breakdown_magnitude() == 0


def test_interval_covers_zero_when_a_drift_continues():
    samples = np.random.default_rng(0).normal(0.15 * TIMES, 0.2, (1000, 6))
    limits = np.array([create_bounds(sample).compute_interval(1) for sample in samples])
    unadjusted_limits = np.array([create_bounds(sample).compute_interval(0) for sample in samples])
    assert np.mean((limits[:, 0] <= 0) & (limits[:, 1] >= 0)) >= 0.95
    assert np.mean(unadjusted_limits[:, 0] <= 0) < 0.8


def test_one_pre_start_time_gives_no_bounds():
    assert TrendBounds.from_event_study(TIMES[2:], GAPS[2:], np.eye(4), WEIGHTS, 10) is None
