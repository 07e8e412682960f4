"""The covariance and degrees of freedom of a cumulative logit model's estimates."""

from dataclasses import replace

import numpy as np

from carecurve.analyses.outcomes.specification import ModelSpecification
from carecurve.models.cluster_sandwich import CLUSTER_SANDWICH, apply_cluster_sandwich
from carecurve.models.coefficients import Coefficients, floor_covariance
from carecurve.models.generalized_mixed.maximum_likelihood import (
    MaximumLikelihoodFit,
    compute_cluster_information,
    compute_information_matrix,
    compute_sandwich_covariance,
)
from carecurve.models.generalized_mixed.quadrature import MarginalLikelihood
from carecurve.numerics.arrays import Floats

# With more clusters than this, the degrees-of-freedom correction is negligible.
MAX_CLUSTERS_FOR_CORRECTION = 100
# In standard errors of the cluster variance parameters.
DERIVATIVE_STEP = 0.01


def infer_fixed_parameters(
    likelihood: MarginalLikelihood,
    optimum: MaximumLikelihoodFit,
    fixed_count: int,
    specification: ModelSpecification,
) -> tuple[Coefficients, Floats]:
    """Return the first `fixed_count` parameters, and the covariance of all parameters."""
    model = likelihood.model
    covariance = optimum.covariance
    if specification.has_robust_errors:
        covariance = compute_sandwich_covariance(model, optimum)
    block = slice(fixed_count)
    fixed_covariance = covariance[None, block, block].copy()
    coefficients = Coefficients(
        optimum.parameter_vector[None, block],
        fixed_covariance,
        fixed_covariance,
        np.zeros_like(fixed_covariance)[None],
    )
    if specification.df_method == CLUSTER_SANDWICH:
        coefficients = _apply_sandwich(coefficients, likelihood, optimum)
        covariance[block, block] = coefficients.covariance[0]
    elif specification.cluster_effects and model.cluster_index.max() < MAX_CLUSTERS_FOR_CORRECTION:
        coefficients = _correct_for_few_clusters(coefficients, likelihood, optimum)
    return coefficients, covariance


def _apply_sandwich(
    coefficients: Coefficients, likelihood: MarginalLikelihood, optimum: MaximumLikelihoodFit
) -> Coefficients:
    """Replace the known-variance part of the covariance by the cluster sandwich."""
    information, scores = compute_cluster_information(likelihood, optimum)
    robust = apply_cluster_sandwich(coefficients, information[None], scores[None])
    # Log odds ratios scale with the variance parameters, whose error stays model-based.
    covariance = floor_covariance(coefficients.covariance, robust.unadjusted_covariance, 1.0)
    variance_error = covariance - robust.unadjusted_covariance
    return replace(robust, covariance=robust.covariance + variance_error)


def _correct_for_few_clusters(
    coefficients: Coefficients, likelihood: MarginalLikelihood, optimum: MaximumLikelihoodFit
) -> Coefficients:
    """Return `coefficients` with an approximate REML covariance and Satterthwaite's df."""
    fixed_count = coefficients.values.shape[1]
    conditional_covariance = np.linalg.inv(optimum.information[:fixed_count, :fixed_count])
    derivatives = _compute_covariance_derivatives(likelihood, optimum, fixed_count)
    # Maximum likelihood underestimates the variance of few clusters. Take one REML scoring step.
    steps = 0.5 * np.trace(np.linalg.solve(conditional_covariance, derivatives), axis1=1, axis2=2)
    corrected = coefficients.covariance + np.tensordot(steps, derivatives, 1)
    # The step is unstable on a flat likelihood. The known-variance covariance is a lower bound.
    corrected = floor_covariance(corrected, conditional_covariance[None], 1.0)
    return Coefficients(
        coefficients.values, corrected, conditional_covariance[None], derivatives[None]
    )


def _compute_covariance_derivatives(
    likelihood: MarginalLikelihood, optimum: MaximumLikelihoodFit, fixed_count: int
) -> Floats:
    """Differentiate the fixed effects' covariance along the cluster parameters' principal axes."""
    cluster_block = slice(-len(likelihood.model.free_factor_indices[1][0]), None)
    eigenvalues, eigenvectors = np.linalg.eigh(optimum.covariance[cluster_block, cluster_block])
    # On the boundary the curvature can be near 0 although the likelihood decreases nearby.
    max_sd = 1 + np.abs(optimum.parameter_vector[cluster_block]).max()
    derivatives = []
    for axis in (eigenvectors * np.sqrt(np.abs(eigenvalues)).clip(max=max_sd)).T:
        # Use central differences: at a variance of 0 the factor's rotation is unidentified, and
        # a one-sided step would increase that variance.
        step = np.zeros(len(optimum.parameter_vector))
        step[cluster_block] = DERIVATIVE_STEP * axis
        forward = compute_information_matrix(
            likelihood, optimum.parameter_vector + step, fixed_count, optimum.has_louis_information
        )
        backward = compute_information_matrix(
            likelihood, optimum.parameter_vector - step, fixed_count, optimum.has_louis_information
        )
        difference = np.linalg.inv(forward) - np.linalg.inv(backward)
        derivatives.append(difference / (2 * DERIVATIVE_STEP))
    return np.array(derivatives)
