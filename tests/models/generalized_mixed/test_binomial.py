import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import log_expit

from carecurve.models.generalized_mixed.binomial import fit_nested_logit


def test_fit_maximizes_likelihood_on_a_dense_grid():
    rng = np.random.default_rng(2)
    is_treated = np.arange(4) > np.arange(15)[:, None] % 3
    log_odds = -1 + 0.5 * is_treated + rng.normal(0, 0.5, (15, 1)) + rng.normal(0, 0.5, (15, 4))
    events = rng.binomial(20, np.exp(log_expit(log_odds)))
    design = np.column_stack([np.ones(60), is_treated.ravel()])
    fit = fit_nested_logit(events.ravel() * 1.0, np.full(60, 20.0), design, np.arange(60) // 4)
    nodes, weights = hermegauss(50)
    weights /= weights.sum()

    def compute_log_likelihood(parameters):
        random_effects = parameters[2] * nodes + parameters[3] * nodes[:, None]
        predictor = (design @ parameters[:2]).reshape(15, 4, 1, 1) + random_effects
        log_densities = events[..., None, None] * predictor + 20 * log_expit(-predictor)
        return np.log((np.exp(log_densities) @ weights).prod(axis=1) @ weights).sum()

    optimum = fit.parameter_vector
    assert fit.log_likelihood == pytest.approx(compute_log_likelihood(optimum), abs=1e-3)
    for step in 0.02 * np.sqrt(fit.covariance.diagonal()) * np.vstack([np.eye(4), -np.eye(4)]):
        assert compute_log_likelihood(optimum + step) < compute_log_likelihood(optimum)
