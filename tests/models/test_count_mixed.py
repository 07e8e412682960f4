"""The count mixed models against a likelihood that is integrated on a fine grid."""

import numpy as np
import pytest
from scipy import special, stats

from carecurve.models import count_mixed
from carecurve.models.count_mixed import fit_count_mixed_models
from carecurve.models.poisson import CountRows


def simulate_rows(patient_sd, overdispersion, rate=2.0):
    rng = np.random.default_rng(0)
    patient_indices = np.repeat(np.arange(60), rng.integers(1, 6, 60))
    design_matrix = np.column_stack(
        [np.ones(len(patient_indices)), rng.normal(size=len(patient_indices))]
    )
    exposures = rng.uniform(0.2, 2, len(patient_indices))
    intercepts = patient_sd * rng.normal(size=60)[patient_indices]
    means = rate * exposures * np.exp(0.3 * design_matrix[:, 1] + intercepts)
    counts = rng.poisson(means * rng.gamma(1 / overdispersion, overdispersion, len(means)))
    return CountRows(counts.astype(float), exposures, design_matrix, patient_indices)


def integrate_likelihood(rows, parameters):
    *coefficients, variance, overdispersion = parameters
    grid, spacing = np.linspace(-7, 7, 281, retstep=True)
    means = rows.compute_means(coefficients)[:, None] * np.exp(np.sqrt(variance) * grid)
    row_terms = stats.nbinom.logpmf(
        rows.counts[:, None], 1 / overdispersion, 1 / (1 + overdispersion * means)
    )
    patient_terms = np.eye(60)[rows.patient_indices].T @ row_terms + stats.norm.logpdf(grid)
    return special.logsumexp(patient_terms, axis=1, b=spacing).sum()


@pytest.mark.parametrize("rate", [0.5, 200])
def test_negative_binomial_fit_maximizes_the_integrated_likelihood(rate, monkeypatch):
    monkeypatch.setattr(count_mixed, "BLOCK_ROW_COUNT", 50)
    rows = simulate_rows(1.0, 0.5, rate)
    _, fit = fit_count_mixed_models(rows)
    parameters = np.append(fit.coefficients, [fit.patient_variance, fit.overdispersion])
    assert fit.log_likelihood == pytest.approx(integrate_likelihood(rows, parameters), abs=1e-4)
    steps = 1e-3 * np.eye(4)

    def compute_gradient(values):
        return (
            np.array(
                [
                    integrate_likelihood(rows, values + step)
                    - integrate_likelihood(rows, values - step)
                    for step in steps
                ]
            )
            / 2e-3
        )

    gradient = compute_gradient(parameters)
    covariance = -np.linalg.inv(
        [(compute_gradient(parameters + step) - gradient) / 1e-3 for step in steps]
    )
    assert gradient @ covariance @ gradient < 1e-4  # Within 0.01 standard errors.
    np.testing.assert_allclose(fit.covariance.diagonal(), covariance.diagonal()[:2], rtol=0.005)


def test_underdispersed_counts_reduce_both_models_to_poisson_regression():
    rows = CountRows(np.tile([2.0, 3.0], 20), np.ones(40), np.ones((40, 1)), np.arange(40) // 2)
    for fit in fit_count_mixed_models(rows):
        assert (fit.patient_variance, fit.overdispersion) == pytest.approx((0, 0), abs=1e-6)
        assert (fit.coefficients[0], fit.covariance[0, 0]) == pytest.approx(
            (np.log(2.5), 0.01), rel=1e-3
        )
