"""Louis's information and the solvers that use it, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from carecurve.models.generalized_mixed.families import CumulativeLogit, GeneralizedGamma
from carecurve.models.generalized_mixed.information import compute_louis_information
from carecurve.models.generalized_mixed.initialization import initialize_clustered_fit
from carecurve.models.generalized_mixed.maximum_likelihood import (
    compute_cluster_information,
    compute_information_matrix,
    maximize_likelihood,
)
from carecurve.models.generalized_mixed.merging import merge_identical_patients
from carecurve.models.generalized_mixed.quadrature import (
    GeneralizedMixedModel,
    MarginalLikelihood,
    ResponsePart,
)
from tests.models.generalized_mixed.test_quadrature import (
    build_likelihood,
    build_ordinal_example,
    build_two_part_example,
)

CLUSTER_COUNT = 8
PATIENT_COUNT = 400
VISIT_COUNT = 4
CLUSTER_INDEX = np.arange(PATIENT_COUNT) % CLUSTER_COUNT
PATIENT_INDEX = np.repeat(np.arange(PATIENT_COUNT), VISIT_COUNT)
TIME = np.tile(np.linspace(-1, 1, VISIT_COUNT), PATIENT_COUNT)
LOADING = np.outer([1.0, 0], np.ones(len(TIME)))


def simulate_predictor(rng, patient_sd):
    cluster_effects = rng.normal(size=CLUSTER_COUNT)[CLUSTER_INDEX]
    patient_effects = cluster_effects + patient_sd * rng.normal(size=PATIENT_COUNT)
    return 0.5 * TIME + patient_effects[PATIENT_INDEX]


def build_ordinal_model(patient_sd=1.0):
    """The parameters are a slope, two for the thresholds, and the patient and cluster SDs."""
    rng = np.random.default_rng(1)
    response = np.digitize(rng.logistic(simulate_predictor(rng, patient_sd)), [-1, 1]).astype(float)
    part = ResponsePart(
        CumulativeLogit(3), response, TIME[:, None], PATIENT_INDEX, LOADING, LOADING
    )
    return merge_identical_patients(GeneralizedMixedModel((part,), CLUSTER_INDEX, (25, 1), (5, 1)))


@pytest.mark.parametrize("build_example", [build_ordinal_example, build_two_part_example])
def test_information_matches_finite_differences(build_example):
    example = build_example()
    likelihood = build_likelihood(example, (13, 13), (7, 7))
    expected = compute_information_matrix(likelihood, example.parameter_vector)
    actual = compute_information_matrix(likelihood, example.parameter_vector, should_use_louis=True)
    np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_cluster_information_matches_finite_differences():
    likelihood = MarginalLikelihood(build_ordinal_model())
    fit = maximize_likelihood(likelihood, np.array([0, -1, 0.5, 1.5, 0.3]))
    assert fit.has_louis_information
    actual, _ = compute_cluster_information(likelihood, fit)
    expected, _ = compute_cluster_information(likelihood, replace(fit, has_louis_information=False))
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=5e-3)


def test_intercept_information_is_accurate_with_off_center_cluster_nodes():
    rng = np.random.default_rng(2)
    response = rng.normal(simulate_predictor(rng, 1.0))
    design = np.ones((len(TIME), 1))
    part = ResponsePart(
        GeneralizedGamma("lognormal"), response, design, PATIENT_INDEX, LOADING, LOADING
    )
    likelihood = MarginalLikelihood(GeneralizedMixedModel((part,), CLUSTER_INDEX, (3, 1), (3, 1)))
    likelihood.compute_value_and_gradient(np.array([0, 0, 1, 0.9]))
    likelihood.compute_value_and_gradient(np.array([0, 0, 1, 1.0]), should_recenter=False)
    louis = compute_louis_information(likelihood, np.zeros(CLUSTER_COUNT, np.int64))
    cluster_mean_variance = 1 + (1 + 1 / VISIT_COUNT) * CLUSTER_COUNT / PATIENT_COUNT
    expected = CLUSTER_COUNT / cluster_mean_variance
    assert louis.information[0, 0, 0] == pytest.approx(expected, rel=0.01)
    assert louis.fixed_node_information[0, 0, 0] != pytest.approx(expected, rel=0.1)


def test_solver_uses_finite_differences_when_a_large_variance_skews_the_integrand():
    likelihood = MarginalLikelihood(build_ordinal_model(patient_sd=15.0))
    fit = maximize_likelihood(likelihood, np.array([0, -1, 0.5, 1.5, 0.3]))
    assert not fit.has_louis_information
    _, gradient = likelihood.compute_value_and_gradient(fit.parameter_vector)
    assert np.abs(gradient @ fit.covariance_factor).max() < 0.01


def test_initialization_is_within_one_standard_error_of_the_maximum():
    likelihood = MarginalLikelihood(build_ordinal_model())
    start = initialize_clustered_fit(likelihood, np.array([0, -1, 0.5, 1.5, 0.3]))
    fit = maximize_likelihood(likelihood, start)
    error = start - fit.parameter_vector
    assert error @ fit.information @ error < 1
