"""Second-order information about the variance parameters."""

import math
from typing import NamedTuple

from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_callee
from carecurve.numerics.linalg import diagonalize_symmetric_matrix

# An eigenvalue of the scaled Hessian below this threshold marks an unidentified direction.
MIN_EIGENVALUE = 1e-7


class Curvature(NamedTuple):
    """The deviance's inverse Hessian, as the sum of v v' / eigenvalue over the `eigenvectors` v."""

    eigenvalues: Floats
    eigenvectors: Floats  # one per row
    covariance_jacobian: Floats  # (parameters, p, p): derivatives of the coefficient covariance


@compile_callee
def decompose_hessian(hessian: Floats, curvature: Curvature) -> None:
    """Fill the eigenvalues and eigenvectors of `curvature`, overwriting `hessian`.

    The Hessian is first scaled to a unit diagonal, so `MIN_EIGENVALUE` is independent of units.
    """
    parameter_count = len(hessian)
    max_diagonal = 0.0
    for i in range(parameter_count):
        max_diagonal = max(max_diagonal, abs(hessian[i, i]))
    scales = curvature.eigenvalues  # temporary storage until the last loop
    for i in range(parameter_count):
        scales[i] = 1.0 / math.sqrt(abs(hessian[i, i]) + 1e-14 * max_diagonal + 1e-3)
        for j in range(i + 1):
            hessian[i, j] = 0.5 * (hessian[i, j] + hessian[j, i]) * scales[i] * scales[j]
            hessian[j, i] = hessian[i, j]
    diagonalize_symmetric_matrix(hessian, curvature.eigenvectors)
    for i in range(parameter_count):
        for j in range(parameter_count):
            curvature.eigenvectors[i, j] *= scales[j]
    for i in range(parameter_count):
        curvature.eigenvalues[i] = hessian[i, i]


@compile_callee
def fill_covariance_derivative(
    derivative: Floats, perturbed_solution: Floats, solution: Floats, step_size: float
) -> None:
    """Fill `derivative` with the forward difference of the coefficient covariance."""
    for i in range(len(derivative)):
        for j in range(len(derivative)):
            derivative[i, j] = (perturbed_solution[i, j] - solution[i, j]) / step_size
