import numpy as np
import pytest
from scipy.linalg import block_diag, sqrtm
from scipy.optimize import minimize

from carecurve.models.linear_mixed.cluster_periods import ClusterPeriodBatch, fit_cluster_periods

CLUSTER_COUNT = 12
PERIOD_COUNT = 4
EFFECT_CONTRAST = np.eye(PERIOD_COUNT + 1)[-1]


def make_batch(cluster_sd=0.7, dataset_count=1):
    rng = np.random.default_rng(3)
    is_treated = np.arange(PERIOD_COUNT) > np.arange(CLUSTER_COUNT)[:, None] % 3
    periods = np.broadcast_to(np.eye(PERIOD_COUNT), (CLUSTER_COUNT, PERIOD_COUNT, PERIOD_COUNT))
    sizes = rng.choice([2.0, 10, 80], is_treated.shape)
    shape = (dataset_count, *sizes.shape)
    means = 6 + is_treated + rng.normal(0, np.sqrt(0.2 + 4 / sizes), shape)
    means += cluster_sd * rng.standard_normal((dataset_count, CLUSTER_COUNT, 1))
    sizes[[0, 4, 5], [0, 2, 3]] = 0
    means[:, sizes == 0] = np.nan
    return ClusterPeriodBatch(np.dstack([periods, is_treated]), means, sizes)


def build_dense_model(batch, variances):
    is_observed = batch.sizes > 0
    blocks = [
        variances[0] + np.diag(variances[1] + variances[2] / sizes[sizes > 0])
        for sizes in batch.sizes
    ]
    return batch.design[is_observed], batch.means[0, is_observed], block_diag(*blocks)


def compute_dense_deviance(variances, batch):
    design, response, covariance = build_dense_model(batch, variances)
    precision = np.linalg.inv(covariance)
    information = design.T @ precision @ design
    residuals = response - design @ np.linalg.solve(information, design.T @ precision @ response)
    log_determinants = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return log_determinants + residuals @ precision @ residuals


@pytest.mark.parametrize("cluster_sd", [0.0, 0.7])
def test_variances_maximize_dense_restricted_likelihood(cluster_sd):
    batch = make_batch(cluster_sd)
    variances = fit_cluster_periods(batch).variances[0]
    optimum = minimize(
        compute_dense_deviance, np.ones(3), (batch,), bounds=[(1e-8, None)] * 3, tol=1e-12
    )
    assert compute_dense_deviance(variances, batch) == pytest.approx(optimum.fun, abs=1e-5)
    assert variances == pytest.approx(optimum.x, rel=0.005, abs=1e-4)


def compute_dense_weight_variance(batch, variances):
    """Differentiate the effect's least-squares weights, for Kackar and Harville's variance."""

    def compute_weights(values):
        design, _, covariance = build_dense_model(batch, values)
        weighted_design = np.linalg.solve(covariance, design)
        return np.linalg.solve(design.T @ weighted_design, weighted_design.T)

    design, _, covariance = build_dense_model(batch, variances)
    projection = np.linalg.solve(
        covariance, np.eye(len(design)) - design @ compute_weights(variances)
    )
    products = [projection @ build_dense_model(batch, unit)[2] for unit in np.eye(3)]
    information = np.einsum("kab,lba->kl", products, products) / 2
    differences = [
        compute_weights(variances + step) - compute_weights(variances - step)
        for step in 1e-5 * np.eye(3)
    ]
    derivatives = np.array(differences)[:, -1] / 2e-5
    return np.trace(np.linalg.solve(information, derivatives @ covariance @ derivatives.T))


def test_standard_errors_match_dense_cr2():
    batch = make_batch()
    fits = fit_cluster_periods(batch)
    design, response, covariance = build_dense_model(batch, fits.variances[0])
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    design = whitening @ design
    response = whitening @ response
    bread = np.linalg.inv(design.T @ design)
    residual_projection = np.eye(len(design)) - design @ bread @ design.T
    cluster_indices = np.nonzero(batch.sizes)[0]
    influences = []
    for cluster in range(CLUSTER_COUNT):
        rows = cluster_indices == cluster
        adjustment = np.linalg.inv(sqrtm(residual_projection[np.ix_(rows, rows)]))
        influences.append(bread[-1] @ design[rows].T @ adjustment @ residual_projection[rows])
    eigenvalues = np.linalg.eigvalsh(np.inner(influences, influences))
    expected = [
        bread[-1] @ design.T @ response,
        np.hypot(
            np.linalg.norm(np.array(influences) @ response),
            np.sqrt(compute_dense_weight_variance(batch, fits.variances[0])),
        ),
        eigenvalues.sum() ** 2 / (eigenvalues**2).sum(),
    ]
    assert np.ravel(fits.coefficients.test_contrast(EFFECT_CONTRAST)) == pytest.approx(expected)
    assert fits.coefficients.model_based.covariance[0] == pytest.approx(bread)


@pytest.mark.parametrize("has_log_link", [False, True])
def test_fit_is_independent_of_batch_and_units(has_log_link):
    batch = make_batch(dataset_count=3)
    rescaled_batch = ClusterPeriodBatch(batch.design, 1e6 * batch.means[2:], batch.sizes / 1e3)
    test, rescaled_test = (
        np.array(
            fit_cluster_periods(data, has_log_link).coefficients.test_contrast(EFFECT_CONTRAST)
        )
        for data in (batch, rescaled_batch)
    )
    unit = 1 if has_log_link else 1e6
    assert rescaled_test[:, 0] == pytest.approx(test[:, 2] * [unit, unit, 1])


def test_log_link_recovers_exact_ratio_despite_unequal_cluster_levels():
    batch = make_batch()
    levels = np.outer(np.geomspace(1, 200, CLUSTER_COUNT), [1, 1.2, 0.9, 2])
    means = levels * 0.7 ** batch.design[..., -1]
    fits = fit_cluster_periods(ClusterPeriodBatch(batch.design, means[None], batch.sizes), True)
    assert np.exp(fits.coefficients.values[0, -1]) == pytest.approx(0.7, abs=1e-5)


def test_log_link_converges_with_a_cluster_without_events():
    batch = make_batch()
    rng = np.random.default_rng(1)
    rates = 0.7 ** batch.design[..., -1] * rng.lognormal(0, 0.5, (40, *batch.sizes.shape))
    rates[:, 1] = 0
    means = rng.poisson(30 * rates) / 30
    fits = fit_cluster_periods(
        ClusterPeriodBatch(batch.design, means, 30.0 * (batch.sizes > 0)), True
    )
    # The mean of the 40 estimates has a standard error of 0.045.
    assert fits.coefficients.values[:, -1].mean() == pytest.approx(np.log(0.7), abs=0.135)
