"""Covariance structures for the linear mixed model.

A patient's rows have covariance F Psi F' + R, where F is 1, (1, t) or visit indicators, and the
residual covariance R is independent, AR(1) or diagonal by visit. A cluster adds Z G Z', where Z
is 1 or (1, t).

The natural parameters are the lower triangles of Psi, each residual variance and G. The covariance
is linear in them, which gives the Kenward-Roger derivatives. The optimizer's parameters are their
Cholesky factors with unconstrained signs, so a variance of 0 is an interior point.

AR(1) appends one entry to both vectors. The Cholesky parameter is the log of the decay rate. The
natural parameter is the coefficient of lag * correlation: it is 0, but its gradient gives the
gradient of the decay rate.
"""

import math
from typing import NamedTuple

import numpy as np

from carecurve.models.linear_mixed.sufficient_statistics import TIME, VISIT
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_callee
from carecurve.numerics.linalg import factor_cholesky

MAX_LOG_DECAY_RATE = 30.0


class CovarianceStructure(NamedTuple):
    """The dimensions and options of the patient, residual and cluster covariances."""

    patient_dim: int
    is_unstructured: bool
    residual_variance_count: int  # 0, 1 or the number of visits
    has_ar1: bool
    cluster_dim: int
    has_cluster_change_effects: bool = (
        False  # cluster effects apply to changes from baseline, not to levels
    )

    @property
    def is_time_dependent(self) -> bool:
        """If false, patients with equal row counts have the same covariance matrix."""
        return (
            max(self.patient_dim, self.residual_variance_count, self.cluster_dim) > 1
            or self.has_ar1
        )

    @property
    def parameter_count(self) -> int:
        triangle_sizes = [dim * (dim + 1) // 2 for dim in (self.patient_dim, self.cluster_dim)]
        return sum(triangle_sizes) + self.residual_variance_count + self.has_ar1


def build_covariance_structure(
    name: str, visit_count: int, cluster_effects: str | None
) -> CovarianceStructure:
    """Return the structure `name` for data with `visit_count` distinct visits."""
    patient_dim, residual_variance_count = {
        "independent": (0, 1),
        "intercept": (1, 1),
        "slope": (2, 1),
        "ar1": (1, 1),
        "slope-ar1": (2, 1),
        "by-visit": (1, visit_count),
        "unstructured": (visit_count, 0),
    }[name]
    return CovarianceStructure(
        patient_dim=patient_dim,
        is_unstructured=name == "unstructured",
        residual_variance_count=residual_variance_count,
        has_ar1=name in ("ar1", "slope-ar1"),
        cluster_dim={None: 0, "intercept": 1, "slope": 2, "change": 2}[cluster_effects],
        has_cluster_change_effects=cluster_effects == "change",
    )


@compile_callee
def locate_block(structure: CovarianceStructure, block_index: int) -> tuple[int, int]:
    """Return the parameter offset and dimension of a block: Psi, each residual variance, then G."""
    if block_index == 0:
        return 0, structure.patient_dim
    offset = structure.patient_dim * (structure.patient_dim + 1) // 2 + block_index - 1
    return offset, 1 if block_index <= structure.residual_variance_count else structure.cluster_dim


@compile_callee
def _pack_index(row: int, column: int) -> int:
    """Return the index of a symmetric matrix's entry in its packed lower triangle."""
    lower_row = max(row, column)
    return lower_row * (lower_row + 1) // 2 + min(row, column)


@compile_callee
def fill_natural_parameters(
    structure: CovarianceStructure, cholesky_parameters: Floats, natural_parameters: Floats
) -> float:
    """Fill `natural_parameters` from `cholesky_parameters`, and return the AR(1) decay rate."""
    for block_index in range(structure.residual_variance_count + 2):
        offset, dimension = locate_block(structure, block_index)
        for i in range(dimension):
            for j in range(i + 1):
                total = 0.0
                for k in range(j + 1):
                    total += (
                        cholesky_parameters[offset + _pack_index(i, k)]
                        * cholesky_parameters[offset + _pack_index(j, k)]
                    )
                natural_parameters[offset + _pack_index(i, j)] = total
    if not structure.has_ar1:
        return 0.0
    natural_parameters[-1] = 0.0
    return math.exp(min(cholesky_parameters[-1], MAX_LOG_DECAY_RATE))


@compile_callee
def apply_chain_rule(
    structure: CovarianceStructure,
    cholesky_parameters: Floats,
    natural_gradient: Floats,
    cholesky_gradient: Floats,
) -> None:
    """Fill `cholesky_gradient` from the gradient with respect to the natural parameters."""
    for block_index in range(structure.residual_variance_count + 2):
        offset, dimension = locate_block(structure, block_index)
        for i in range(dimension):
            for k in range(i + 1):
                total = 0.0
                for j in range(k, dimension):
                    total += (
                        (2.0 if i == j else 1.0)
                        * natural_gradient[offset + _pack_index(i, j)]
                        * cholesky_parameters[offset + _pack_index(j, k)]
                    )
                cholesky_gradient[offset + _pack_index(i, k)] = total
    if structure.has_ar1:
        residual_offset = structure.patient_dim * (structure.patient_dim + 1) // 2
        variance = cholesky_parameters[residual_offset] ** 2
        decay_rate = math.exp(min(cholesky_parameters[-1], MAX_LOG_DECAY_RATE))
        cholesky_gradient[-1] = -natural_gradient[-1] * variance * decay_rate


@compile_callee
def fill_initial_parameters(
    structure: CovarianceStructure, correlation: float, parameters: Floats
) -> None:
    """Fill the Cholesky `parameters` for a response of variance 1 and intraclass `correlation`."""
    for block_index in range(structure.residual_variance_count + 2):
        offset, dimension = locate_block(structure, block_index)
        for i in range(dimension):
            if block_index > structure.residual_variance_count:
                parameters[offset + _pack_index(i, i)] = 0.2 / (1 + i)
            elif block_index > 0:
                parameters[offset] = math.sqrt(1.0 - correlation) if structure.patient_dim else 1.0
            elif structure.is_unstructured:
                # The Cholesky factor of an exchangeable correlation matrix.
                covariance = correlation * (1.0 - correlation) / (1.0 + (i - 1) * correlation)
                conditional_sd = math.sqrt(covariance + 1.0 - correlation)
                for row in range(i, dimension):
                    parameters[_pack_index(row, i)] = covariance / conditional_sd
                parameters[_pack_index(i, i)] = conditional_sd
            else:
                parameters[_pack_index(i, i)] = 0.2 if i else math.sqrt(correlation)


@compile_callee
def fill_parameter_directions(
    structure: CovarianceStructure, natural_parameters: Floats, factor: Floats, directions: Floats
) -> None:
    """Fill the rows of `directions` with a basis in which the information is well conditioned.

    The information about the entries of Psi has the squared condition number of Psi, so its
    directions are L (E_ij + E_ji) L', for the Cholesky `factor` L of Psi plus a residual variance.
    Every other direction is one natural parameter, scaled by its magnitude.
    """
    dimension = structure.patient_dim
    for k in range(len(directions)):
        directions[k, k] = abs(natural_parameters[k]) + 0.01
    for i in range(dimension):
        for j in range(i + 1):
            factor[i, j] = natural_parameters[_pack_index(i, j)]
        if structure.residual_variance_count:
            factor[i, i] += natural_parameters[dimension * (dimension + 1) // 2]
    factor_cholesky(factor, dimension)
    for i in range(dimension):
        for j in range(i + 1):
            for row in range(dimension):
                for column in range(row + 1):
                    directions[_pack_index(i, j), _pack_index(row, column)] = (
                        factor[row, i] * factor[column, j] + factor[row, j] * factor[column, i]
                    )


@compile_callee
def fill_patient_covariance(
    structure: CovarianceStructure,
    natural_parameters: Floats,
    decay_rate: float,
    schedule: Floats,
    first_row: int,
    visit_count: int,
    covariance: Floats,
    correlation: Floats,
) -> None:
    """Fill the lower triangles of `covariance` and the AR(1) `correlation` for one pattern."""
    residual_offset = structure.patient_dim * (structure.patient_dim + 1) // 2
    for j in range(visit_count):
        time_j = schedule[first_row + j, TIME]
        visit = int(schedule[first_row + j, VISIT])
        if structure.has_ar1 and j:
            decay = math.exp(-decay_rate * (time_j - schedule[first_row + j - 1, TIME]))
            for k in range(j):
                correlation[j, k] = decay * correlation[j - 1, k]
        correlation[j, j] = 1.0
        for k in range(j + 1):
            time_k = schedule[first_row + k, TIME]
            if structure.is_unstructured:
                value = natural_parameters[_pack_index(visit, int(schedule[first_row + k, VISIT]))]
            else:
                value = natural_parameters[0] if structure.patient_dim else 0.0
                if structure.patient_dim == 2:
                    value += (
                        natural_parameters[1] * (time_j + time_k)
                        + natural_parameters[2] * time_j * time_k
                    )
                if structure.has_ar1:
                    value += (
                        natural_parameters[residual_offset]
                        + natural_parameters[-1] * (time_j - time_k)
                    ) * correlation[j, k]
                elif j == k:
                    residual_index = visit if structure.residual_variance_count > 1 else 0
                    value += natural_parameters[residual_offset + residual_index]
            covariance[j, k] = value


@compile_callee
def add_patient_gradient(
    structure: CovarianceStructure,
    schedule: Floats,
    first_row: int,
    visit_count: int,
    covariance_gradient: Floats,
    correlation: Floats,
    gradient: Floats,
) -> None:
    """Apply the adjoint of `fill_patient_covariance` to `covariance_gradient`, adding the result
    to `gradient`."""
    residual_offset = structure.patient_dim * (structure.patient_dim + 1) // 2
    for j in range(visit_count):
        time_j = schedule[first_row + j, TIME]
        visit = int(schedule[first_row + j, VISIT])
        for k in range(j + 1):
            time_k = schedule[first_row + k, TIME]
            value = covariance_gradient[j, k] * (1.0 if j == k else 2.0)
            if structure.is_unstructured:
                gradient[_pack_index(visit, int(schedule[first_row + k, VISIT]))] += value
                continue
            if structure.patient_dim:
                gradient[0] += value
            if structure.patient_dim == 2:
                gradient[1] += value * (time_j + time_k)
                gradient[2] += value * time_j * time_k
            if structure.has_ar1:
                gradient[residual_offset] += value * correlation[j, k]
                gradient[-1] += value * correlation[j, k] * (time_j - time_k)
            elif j == k:
                residual_index = visit if structure.residual_variance_count > 1 else 0
                gradient[residual_offset + residual_index] += value


def unpack_variance_components(
    structure: CovarianceStructure, natural_parameters: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the patient covariance Psi, the residual variances and the cluster covariance G."""
    residual_offset = structure.patient_dim * (structure.patient_dim + 1) // 2
    cluster_offset = residual_offset + structure.residual_variance_count
    return (
        _unpack_symmetric_matrix(natural_parameters, structure.patient_dim),
        natural_parameters[residual_offset:cluster_offset],
        _unpack_symmetric_matrix(natural_parameters[cluster_offset:], structure.cluster_dim),
    )


def _unpack_symmetric_matrix(packed_values: Floats, dimension: int) -> Floats:
    matrix = np.zeros((dimension, dimension))
    rows, columns = np.tril_indices(dimension)
    matrix[rows, columns] = matrix[columns, rows] = packed_values[: len(rows)]
    return matrix
