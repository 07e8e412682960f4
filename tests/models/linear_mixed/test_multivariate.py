"""The multivariate regression, against the general REML engine."""

import numpy as np
import pytest

from carecurve import ConvergenceError
from carecurve.models.linear_mixed import multivariate
from carecurve.models.linear_mixed.multivariate import PatternMoments, fit_multivariate
from carecurve.models.linear_mixed.reml import DatasetBatch, fit_reml
from carecurve.models.linear_mixed.structures import (
    build_covariance_structure,
    unpack_variance_components,
)


def build_moments(design, responses, is_observed):
    """Return moments in which each patient is a pattern."""
    values = np.hstack([design, responses * is_observed])
    products = values[:, :, None] * values[:, None]
    return PatternMoments(is_observed, np.ones((1, len(values))), products[None])


def test_fit_equals_reml_with_gaps_and_dropout():
    rng = np.random.default_rng(3)
    design = np.column_stack([np.ones(40), rng.normal(size=40)])
    responses = rng.normal(size=(40, 3)).cumsum(axis=1) + design[:, 1:]
    is_observed = rng.random((40, 3)) > 0.25
    is_observed[~is_observed.any(axis=1), 0] = True
    patients, visits = np.nonzero(is_observed)
    columns = (np.eye(3)[visits][:, :, None] * design[patients, None]).reshape(-1, 6)
    batch = DatasetBatch(
        values=np.column_stack([columns, responses[is_observed]]),
        time=visits.astype(float),
        visit_index=visits.copy(),
        patient_offsets=np.append(0, is_observed.sum(axis=1).cumsum()),
        cluster_index=np.zeros(40, np.int64),
        arm_index=np.zeros(40, np.int64),
        dataset_offsets=np.array([0, 40]),
        shared_column_count=0,
    )
    structure = build_covariance_structure("unstructured", 3, None)
    expected = fit_reml(batch, structure)
    expected_covariance = unpack_variance_components(structure, expected.variance_parameters[0])[0]
    fit = fit_multivariate(build_moments(design, responses, is_observed))
    # The general engine stops within 1e-4 standard errors of the optimum.
    assert fit.coefficients.ravel() == pytest.approx(expected.coefficients.values[0], abs=2e-5)
    assert fit.covariance[0] == pytest.approx(expected_covariance, abs=1e-4)


def test_iteration_limit_raises(monkeypatch):
    monkeypatch.setattr(multivariate, "MAX_ITERATIONS", 1)
    responses = np.random.default_rng(1).normal(size=(20, 2))
    with pytest.raises(ConvergenceError, match="imputation model"):
        fit_multivariate(build_moments(np.ones((20, 1)), responses, np.ones((20, 2), bool)))
