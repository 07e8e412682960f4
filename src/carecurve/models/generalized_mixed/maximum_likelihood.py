"""Maximum likelihood estimates of a generalized mixed model, and their covariance."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from carecurve.core.errors import ConvergenceError
from carecurve.models.coefficients import floor_covariance
from carecurve.models.generalized_mixed.information import (
    LouisInformation,
    compute_louis_information,
)
from carecurve.models.generalized_mixed.quadrature import GeneralizedMixedModel, MarginalLikelihood
from carecurve.numerics.arrays import Floats

# The bound on half the squared Newton decrement. The last step, at most 0.01 SE, is still taken.
LOG_LIKELIHOOD_TOLERANCE = 5e-5
FINITE_DIFFERENCE_STEP = 1e-4
MAX_NEWTON_ITERATIONS = 10
# The minimum eigenvalue magnitude in a Newton step. An eigenvalue at or below its negative
# indicates negative curvature.
MIN_EIGENVALUE = 1e-2
# The bound on the relative error of Louis's information, in the check against a finite difference.
INFORMATION_TOLERANCE = 0.02
MAX_LOUIS_ITERATIONS = 12
MAX_BACKTRACKING_STEPS = 5
# Moving the nodes changes the log likelihood, so a line search accepts a decrease of this size.
QUADRATURE_ERROR_ALLOWANCE = 0.01
LBFGS_OPTIONS = {"gtol": 1e-3, "ftol": 0.0, "maxfun": 200, "maxls": 8, "maxcor": 30}


@dataclass(frozen=True)
class MaximumLikelihoodFit:
    """A local maximum of the likelihood, and its observed information matrix."""

    parameter_vector: Floats
    log_likelihood: float
    information: Floats
    has_louis_information: bool = False
    """Whether Louis's identity is accurate at the maximum. If not, finite differences are used."""

    @property
    def covariance_factor(self) -> Floats:
        """F with F F' = `covariance`. Unidentified directions have variance 0."""
        eigenvalues, eigenvectors = np.linalg.eigh(self.information)
        return np.asarray(eigenvectors / np.sqrt(np.where(eigenvalues > 1e-6, eigenvalues, np.inf)))

    @property
    def covariance(self) -> Floats:
        return self.covariance_factor @ self.covariance_factor.T


class _Iterate(NamedTuple):
    parameters: Floats
    value: float
    gradient: Floats


def compute_sandwich_covariance(model: GeneralizedMixedModel, fit: MaximumLikelihoodFit) -> Floats:
    """Return a covariance that is robust to any correlation within patients.

    `model` must have no cluster effects. The model-based covariance is a lower bound on the result,
    because the scores of a few patients can underestimate the variance.
    """
    # With one cluster per patient, the log likelihoods by cluster are those by patient.
    likelihood = MarginalLikelihood(
        replace(model, cluster_index=np.arange(len(model.cluster_index)), frequency_weights=None)
    )

    def compute_patient_log_likelihoods(parameter_vector: Floats) -> Floats:
        likelihood.compute_value_and_gradient(parameter_vector)
        return likelihood.cluster_log_likelihoods

    log_likelihoods = compute_patient_log_likelihoods(fit.parameter_vector)
    steps = FINITE_DIFFERENCE_STEP * np.eye(len(fit.parameter_vector))
    differences = [
        compute_patient_log_likelihoods(fit.parameter_vector + step) - log_likelihoods
        for step in steps
    ]
    scores = np.array(differences) / FINITE_DIFFERENCE_STEP
    if model.frequency_weights is not None:
        scores *= np.sqrt(model.frequency_weights)
    factor = fit.covariance_factor
    score_covariance = factor.T @ scores @ scores.T @ factor
    floored_covariance = floor_covariance(score_covariance[None], np.eye(len(factor))[None], 1.0)[0]
    return np.asarray(factor @ floored_covariance @ factor.T)


def compute_information_matrix(
    likelihood: MarginalLikelihood,
    parameter_vector: Floats,
    parameter_count: int | None = None,
    should_use_louis: bool = False,
) -> Floats:
    """Return the negative Hessian in the first `parameter_count` parameters (by default, all),
    by Louis's identity or by forward differences of the gradient."""
    _, gradient = likelihood.compute_value_and_gradient(parameter_vector)
    if should_use_louis:
        return _compute_total_information(likelihood).information[
            0, :parameter_count, :parameter_count
        ]
    gradient_changes = []
    for step in FINITE_DIFFERENCE_STEP * np.eye(len(parameter_vector))[:parameter_count]:
        _, trial_gradient = likelihood.compute_value_and_gradient(
            parameter_vector + step, should_recenter=False
        )
        gradient_changes.append(gradient - trial_gradient)
    differences = np.array(gradient_changes)[:, :parameter_count]
    return np.asarray((differences + differences.T) / (2 * FINITE_DIFFERENCE_STEP))


def _compute_total_information(likelihood: MarginalLikelihood) -> LouisInformation:
    single_group = np.zeros(len(likelihood.cluster_log_likelihoods), np.int64)
    return compute_louis_information(likelihood, single_group)


def compute_cluster_information(
    likelihood: MarginalLikelihood, fit: MaximumLikelihoodFit
) -> tuple[Floats, Floats]:
    """Return each cluster's information matrix and score, with the variance parameters fixed."""
    parameter_vector = fit.parameter_vector
    scores = likelihood.compute_cluster_scores(parameter_vector)
    if fit.has_louis_information:
        information = compute_louis_information(likelihood, np.arange(len(scores))).information
        return information[:, : scores.shape[1], : scores.shape[1]], scores
    score_changes = [
        scores - likelihood.compute_cluster_scores(parameter_vector + step, should_recenter=False)
        for step in FINITE_DIFFERENCE_STEP * np.eye(scores.shape[1], len(parameter_vector))
    ]
    differences = np.stack(score_changes, axis=1)
    return (differences + differences.mT) / (2 * FINITE_DIFFERENCE_STEP), scores


# A trial step that overflows gives NaN, and the line search then shortens it.
@np.errstate(all="ignore")
def maximize_likelihood(
    likelihood: MarginalLikelihood, initial_parameters: Floats
) -> MaximumLikelihoodFit:
    """Return a local maximum, never a saddle point, or raise `ConvergenceError`.

    The entries of `initial_parameters` should be of order 1.
    """
    parameters, fit = _run_louis_newton(likelihood, initial_parameters)
    fit = fit or _run_finite_difference_newton(likelihood, parameters)
    likelihood.remove_evaluation_limit()  # later evaluations are for inference only
    return fit


def _build_preconditioner(eigenvalues: Floats, eigenvectors: Floats) -> Floats:
    return np.asarray(eigenvectors / np.sqrt(np.maximum(np.abs(eigenvalues), MIN_EIGENVALUE)))


def _run_louis_newton(
    likelihood: MarginalLikelihood, parameters: Floats
) -> tuple[Floats, MaximumLikelihoodFit | None]:
    """Return the last iterate, and the fit if it is a maximum with accurate information."""
    value, gradient = likelihood.compute_value_and_gradient(parameters)
    point = _Iterate(parameters, value, gradient)
    for _ in range(MAX_LOUIS_ITERATIONS):
        louis = _compute_total_information(likelihood)
        information = louis.information[0]
        if not np.isfinite(information).all():
            break
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        preconditioner = _build_preconditioner(eigenvalues, eigenvectors)
        inverse_information = preconditioner @ preconditioner.T
        step = inverse_information @ point.gradient
        predicted_increase = 0.5 * float(step @ point.gradient)
        is_concave = eigenvalues[0] > -MIN_EIGENVALUE
        if is_concave and predicted_increase < LOG_LIKELIHOOD_TOLERANCE:
            if not _is_accurate(likelihood, point, louis.fixed_node_information[0]):
                break
            return point.parameters, MaximumLikelihoodFit(
                point.parameters + step, point.value + predicted_increase, information, True
            )
        if not is_concave and predicted_increase < 1:  # near a saddle point
            step += np.copysign(0.1, point.gradient @ eigenvectors[:, 0]) * eigenvectors[:, 0]
        if (next_point := _run_bfgs(likelihood, point, step, inverse_information)) is None:
            break
        point = next_point
    return point.parameters, None


def _run_bfgs(
    likelihood: MarginalLikelihood, point: _Iterate, step: Floats, inverse_information: Floats
) -> _Iterate | None:
    """Take `step`, then BFGS steps while each divides the Newton decrement by at least 2.

    Return the last iterate, or None if a line search fails.
    """
    while (next_point := _search_line(likelihood, point, step)) is not None:
        displacement = next_point.parameters - point.parameters
        gradient_decrease = point.gradient - next_point.gradient
        if (curvature := displacement @ gradient_decrease) <= 0:
            break
        projection = np.eye(len(step)) - np.outer(displacement, gradient_decrease) / curvature
        inverse_information = projection @ inverse_information @ projection.T
        inverse_information += np.outer(displacement, displacement) / curvature
        previous_increase = 0.5 * step @ point.gradient
        point, step = next_point, inverse_information @ next_point.gradient
        # The margin makes it likely that the next information matrix confirms convergence.
        if not LOG_LIKELIHOOD_TOLERANCE / 2 < 0.5 * step @ point.gradient < previous_increase / 4:
            break
    return next_point


def _search_line(likelihood: MarginalLikelihood, point: _Iterate, step: Floats) -> _Iterate | None:
    """Shorten `step` until it does not decrease the likelihood. Return None if that fails."""
    step = step / max(1.0, np.abs(step).max())
    for _ in range(MAX_BACKTRACKING_STEPS):
        value, gradient = likelihood.compute_value_and_gradient(point.parameters + step)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            likelihood.reset_nodes()
        elif value > point.value - QUADRATURE_ERROR_ALLOWANCE:
            return _Iterate(point.parameters + step, value, gradient)
        step = step / 3
    return None


def _is_accurate(likelihood: MarginalLikelihood, point: _Iterate, information: Floats) -> bool:
    """Return whether `information` predicts the gradient after a small step along all axes."""
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    # The axes have the length of a standard error, or at most 1.
    axes = eigenvectors / np.sqrt(eigenvalues.clip(1))
    scale = FINITE_DIFFERENCE_STEP / np.abs(axes.sum(axis=1)).max()
    step = scale * axes.sum(axis=1)
    _, new_gradient = likelihood.compute_value_and_gradient(point.parameters + step, False)
    errors = (new_gradient - point.gradient + information @ step) @ axes / scale
    return bool(np.abs(errors).max() < INFORMATION_TOLERANCE)


def _run_finite_difference_newton(
    likelihood: MarginalLikelihood, parameters: Floats
) -> MaximumLikelihoodFit:
    """Maximize by Newton's method near the maximum, and by preconditioned L-BFGS-B elsewhere."""
    for iteration in range(MAX_NEWTON_ITERATIONS):
        information = compute_information_matrix(likelihood, parameters)
        log_likelihood, gradient = likelihood.compute_value_and_gradient(parameters)
        if not np.isfinite(information).all():
            raise ConvergenceError(
                "The Newton solver did not converge: the Hessian of the marginal likelihood is "
                f"not finite at iteration {iteration + 1}."
            )
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        preconditioner = _build_preconditioner(eigenvalues, eigenvectors)
        whitened_gradient = gradient @ preconditioner
        newton_step = preconditioner @ whitened_gradient
        predicted_increase = 0.5 * (whitened_gradient**2).sum()
        if eigenvalues[0] <= -MIN_EIGENVALUE:
            if predicted_increase < 1:  # near a saddle point, so follow the negative curvature
                parameters = parameters + 0.1 * eigenvectors[:, 0]
            parameters = _run_lbfgs(likelihood, parameters, preconditioner)
        elif predicted_increase < LOG_LIKELIHOOD_TOLERANCE:
            return MaximumLikelihoodFit(
                parameters + newton_step, log_likelihood + predicted_increase, information
            )
        elif predicted_increase < (1.0 if iteration else 0.01):
            # This close to the maximum, quadrature error would mislead a line search.
            parameters = parameters + newton_step
        else:
            parameters = _run_lbfgs(likelihood, parameters, preconditioner)
    raise ConvergenceError(
        "The Newton solver did not converge to a local maximum of the marginal likelihood in "
        f"{MAX_NEWTON_ITERATIONS} iterations."
    )


def _run_lbfgs(
    likelihood: MarginalLikelihood, parameters: Floats, preconditioner: Floats
) -> Floats:
    """Maximize over `parameters + preconditioner @ step`, and return the final parameters."""
    from scipy.optimize import minimize

    def compute_loss(step: Floats) -> tuple[float, Floats]:
        value, gradient = likelihood.compute_value_and_gradient(parameters + preconditioner @ step)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -gradient @ preconditioner
        likelihood.reset_nodes()
        return 1e300, np.zeros(len(step))

    result = minimize(
        compute_loss, np.zeros(len(parameters)), jac=True, method="L-BFGS-B", options=LBFGS_OPTIONS
    )
    return np.asarray(parameters + preconditioner @ result.x)
