"""Small-sample inference: the Satterthwaite and Kenward-Roger approximations."""

import math

import numpy as np

from carecurve.models.linear_mixed.curvature import (
    MIN_EIGENVALUE,
    Curvature,
    decompose_hessian,
    fill_covariance_derivative,
)
from carecurve.models.linear_mixed.gradient import fill_deviance_gradient
from carecurve.models.linear_mixed.likelihood import compute_deviance
from carecurve.models.linear_mixed.structures import (
    CovarianceStructure,
    fill_parameter_directions,
    locate_block,
)
from carecurve.models.linear_mixed.sufficient_statistics import SufficientStatistics
from carecurve.models.linear_mixed.workspace import Workspace
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_callee, compile_inline
from carecurve.numerics.linalg import add_multiple, assign_multiple, compute_dot_product, fill_array

DF_METHODS = ("satterthwaite", "kenward-roger", "unbounded")
SATTERTHWAITE = DF_METHODS.index("satterthwaite")
UNBOUNDED = DF_METHODS.index("unbounded")
# Lower bounds on adjusted variance / unadjusted variance. "unbounded" can underestimate the
# between-cluster variance by chance. The exact Kenward-Roger adjustment never reduces a variance,
# but its finite differences can near a singular covariance.
MIN_VARIANCE_RATIOS = {"unbounded": 0.25, "kenward-roger": 1.0}
FINITE_DIFFERENCE_STEP = 1e-6
# In standard errors of the variance parameters.
SECOND_DIFFERENCE_STEP = 0.01


@compile_callee
def fill_covariance_derivatives(curvature: Curvature, derivatives: Floats) -> None:
    """Fill the `derivatives` D of the coefficient covariance C, per standard error along each
    uncorrelated direction of the variance parameters.

    A contrast c has 2 (c'Cc)^2 / sum (c'Dc)^2 degrees of freedom.
    """
    for k in range(len(derivatives)):
        derivative = derivatives[k].reshape(-1)
        fill_array(derivative, 0.0)
        if curvature.eigenvalues[k] > MIN_EIGENVALUE:
            for j in range(len(derivatives)):
                weight = curvature.eigenvectors[k, j] * math.sqrt(2.0 / curvature.eigenvalues[k])
                add_multiple(derivative, weight, curvature.covariance_jacobian[j].reshape(-1))


@compile_inline
def fill_expected_curvature(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    natural_parameters: Floats,
    decay_rate: float,
    workspace: Workspace,
    solution: Floats,
    curvature: Curvature,
) -> Floats:
    """Overwrite `curvature` with the expected Hessian along each of the returned directions,
    which are rows of changes in `natural_parameters`."""
    parameter_count = len(natural_parameters)
    directions = np.zeros((parameter_count, parameter_count))
    factor = np.zeros((structure.patient_dim, structure.patient_dim))
    fill_parameter_directions(structure, natural_parameters, factor, directions)
    trial_parameters = workspace.natural_parameters
    trial_gradient = workspace.natural_gradient
    gradient = np.zeros(parameter_count)
    hessian = np.zeros((parameter_count, parameter_count))
    compute_deviance(statistics, structure, natural_parameters, decay_rate, workspace)
    fill_deviance_gradient(statistics, structure, 0.0, workspace, gradient)
    for k in range(parameter_count):
        assign_multiple(trial_parameters, 1.0, natural_parameters)
        add_multiple(trial_parameters, FINITE_DIFFERENCE_STEP, directions[k])
        compute_deviance(statistics, structure, trial_parameters, decay_rate, workspace)
        fill_deviance_gradient(statistics, structure, 0.0, workspace, trial_gradient)
        fill_covariance_derivative(
            curvature.covariance_jacobian[k], workspace.solution, solution, FINITE_DIFFERENCE_STEP
        )
        add_multiple(trial_gradient, -1.0, gradient)
        for j in range(parameter_count):
            gradient_change = compute_dot_product(directions[j], trial_gradient)
            hessian[k, j] = -gradient_change / FINITE_DIFFERENCE_STEP
    decompose_hessian(hessian, curvature)
    for k in range(parameter_count):
        if curvature.eigenvalues[k] < 100.0 * MIN_EIGENVALUE:
            curvature.eigenvalues[k] = 0.0
    return directions


@compile_inline
def add_kenward_roger_adjustment(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    natural_parameters: Floats,
    decay_rate: float,
    workspace: Workspace,
    solution: Floats,
    curvature: Curvature,
    directions: Floats,
    covariance: Floats,
) -> None:
    """Adjust the coefficient `covariance`, given the expected `curvature` along `directions`.

    For a model covariance that is linear in its parameters, the adjustment of Kenward and Roger
    (1997) is minus the second derivative of the coefficient covariance, summed over one standard
    error along each uncorrelated direction of the variance parameters.
    """
    trial_parameters = workspace.natural_parameters
    for k in range(len(natural_parameters)):
        eigenvalue = curvature.eigenvalues[k]
        if eigenvalue > 0.0:
            for sign in (-1.0, 1.0):
                assign_multiple(trial_parameters, 1.0, natural_parameters)
                step_size = sign * SECOND_DIFFERENCE_STEP * math.sqrt(2.0 / eigenvalue)
                for j in range(len(directions)):
                    weight = step_size * curvature.eigenvectors[k, j]
                    add_multiple(trial_parameters, weight, directions[j])
                compute_deviance(statistics, structure, trial_parameters, decay_rate, workspace)
                for i in range(len(covariance)):
                    for j in range(len(covariance)):
                        difference = workspace.solution[i, j] - solution[i, j]
                        covariance[i, j] -= difference / SECOND_DIFFERENCE_STEP**2


@compile_inline
def add_unbounded_adjustment(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    natural_parameters: Floats,
    decay_rate: float,
    workspace: Workspace,
    curvature: Curvature,
    directions: Floats,
    covariance: Floats,
) -> None:
    """Adjust `covariance` by one Fisher scoring step that allows negative cluster variances.

    Variances bounded at 0 are biased upward, which halves the type I error rate with few clusters.
    The step is 0 unless the optimum is on that boundary.
    """
    parameter_count = len(natural_parameters)
    gradient = workspace.natural_gradient
    compute_deviance(statistics, structure, natural_parameters, decay_rate, workspace)
    fill_deviance_gradient(statistics, structure, 1.0, workspace, gradient)
    cluster_offset, _ = locate_block(structure, structure.residual_variance_count + 1)
    fill_array(gradient[:cluster_offset], 0.0)
    if structure.has_ar1:
        gradient[-1] = 0.0
    for k in range(parameter_count):
        gradient[k] *= directions[k, k]  # Each cluster direction changes one parameter.
    for k in range(parameter_count):
        eigenvector = curvature.eigenvectors[k]
        if curvature.eigenvalues[k] > 0.0:
            step_size = -compute_dot_product(eigenvector, gradient) / curvature.eigenvalues[k]
            for j in range(parameter_count):
                for i in range(len(covariance)):
                    add_multiple(
                        covariance[i],
                        step_size * eigenvector[j],
                        curvature.covariance_jacobian[j, i],
                    )
