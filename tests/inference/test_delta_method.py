import numpy as np
import pytest
from scipy import stats

from carecurve.inference.delta_method import DeltaMethod, perturb_parameters


def test_ratio_interval_is_symmetric_on_log_scale():
    parameters = np.array([12.0, 4.0])
    covariance = np.array([[1.0, 0.2], [0.2, 0.25]])
    numerators, denominators = perturb_parameters(parameters, np.eye(2)).T
    uncertainty = DeltaMethod.from_covariance(covariance, df=9)
    estimate = uncertainty.build_estimate("ratio", numerators / denominators, ratio=True)
    log_gradient = np.array([1 / 12, -1 / 4])
    margin = stats.t.ppf(0.975, 9) * np.sqrt(log_gradient @ covariance @ log_gradient)
    # The finite differences are one-sided, with a step of 1e-6.
    assert (estimate.conf_low, estimate.estimate, estimate.conf_high) == pytest.approx(
        3 * np.exp([-margin, 0, margin]), rel=1e-5
    )


def test_band_of_independent_estimates_has_the_sidak_level():
    uncertainty = DeltaMethod.from_covariance(np.eye(2), df=1e6)
    _, upper_limits = uncertainty.compute_band(perturb_parameters(np.zeros(2), np.eye(2)), 0.05)
    assert 2 * stats.norm.sf(upper_limits[0]) == pytest.approx(1 - 0.95**0.5, rel=0.02)
