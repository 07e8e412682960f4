"""The gradient of the REML deviance, in the notation of `likelihood`.

The gradient in a patient's covariance is W - Q D Q' - (WZ) K (WZ)'. Q is the patient's rows of
V^-1 U, and D the second moments of the coefficients that give the residual. The gradient in G has
the same form, with M in place of W and WZ, and Q = B - MKB.
"""

import numpy as np

from carecurve.models.linear_mixed.products import (
    add_group_effects,
    subtract_block_products,
)
from carecurve.models.linear_mixed.structures import (
    CovarianceStructure,
    add_patient_gradient,
    locate_block,
)
from carecurve.models.linear_mixed.sufficient_statistics import (
    FIRST_SCHEDULE_ROW,
    PATIENT_COUNT,
    PSEUDO_PATIENT_COUNT,
    VISIT_COUNT,
    SufficientStatistics,
)
from carecurve.models.linear_mixed.workspace import CORRELATION, PRECISION, Workspace
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_callee, compile_inline
from carecurve.numerics.linalg import fill_array


@compile_inline
def _fill_second_moments(solution: Floats, residual_weight: float, moments: Floats) -> None:
    """Fill D, which is C plus `residual_weight` times the outer product of [0 -b 1]."""
    coefficient_count = solution.shape[1]
    coefficients = solution[coefficient_count]
    response = len(moments) - 1
    offset = response - coefficient_count
    fill_array(moments.reshape(-1), 0.0)
    moments[response, response] = residual_weight
    for i in range(coefficient_count):
        weight = residual_weight * coefficients[i]
        moments[response, offset + i] = moments[offset + i, response] = -weight
        for j in range(coefficient_count):
            moments[offset + i, offset + j] = solution[i, j] + weight * coefficients[j]


@compile_inline
def _fill_gradient_factors(residual_weight: float, workspace: Workspace) -> None:
    """Overwrite `weighted_values` with [WZ Q], and fill `projected_values` with [WZK QD]."""
    weighted_values = workspace.weighted_values
    projected_values = workspace.projected_values
    dimension, cluster_count, _ = workspace.conditional_covariance.shape
    _fill_second_moments(workspace.solution, residual_weight, workspace.cross_products)
    if dimension:
        effects = workspace.values[len(weighted_values) - dimension * cluster_count :]
        effects_by_cluster = effects.reshape(dimension, cluster_count, -1)
        add_group_effects(
            weighted_values, effects_by_cluster, 1.0, workspace.row_clusters, weighted_values
        )
    np.dot(weighted_values, workspace.cross_products, projected_values)
    if dimension:
        add_group_effects(
            weighted_values,
            workspace.conditional_covariance,
            1.0,
            workspace.row_clusters,
            projected_values,
        )


@compile_inline
def _fill_cluster_gradient(start: int, workspace: Workspace, gradient: Floats) -> None:
    """Fill the `gradient` in the packed G, from the clusters' rows at the flat index `start`."""
    dimension, cluster_count, _ = workspace.conditional_covariance.shape
    weighted_values = workspace.weighted_values.reshape(-1)[start:]
    products = weighted_values.reshape(dimension, cluster_count, -1)
    matrix = workspace.pattern.factor
    for j in range(dimension):
        for k in range(j + 1):
            matrix[j, k] = 0.0
            for cluster in range(cluster_count):
                matrix[j, k] += products[j, cluster, k]
    projected_values = workspace.projected_values.reshape(-1)[start:]
    subtract_block_products(projected_values, weighted_values, dimension, matrix)
    gradient[0] = matrix[0, 0]
    if dimension == 2:
        gradient[1] = 2.0 * matrix[1, 0]
        gradient[2] = matrix[1, 1]


@compile_callee
def fill_deviance_gradient(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    residual_weight: float,
    workspace: Workspace,
    gradient: Floats,
) -> None:
    """Fill the `gradient` in the natural parameters of the last call of `compute_deviance`.

    That call's buffers are overwritten, except `solution`. `residual_weight` is 1 for the deviance,
    or 0 for only its log determinants, whose negative Hessian is the deviance's expected Hessian.
    """
    patterns = statistics.patterns
    matrix, _, correlation = workspace.pattern
    weighted_values = workspace.weighted_values.reshape(-1)
    projected_values = workspace.projected_values.reshape(-1)
    _fill_gradient_factors(residual_weight, workspace)
    fill_array(gradient, 0.0)
    start = entry = 0
    for pattern in range(len(patterns)):
        visit_count = patterns[pattern, VISIT_COUNT]
        patient_count = patterns[pattern, PATIENT_COUNT]
        for j in range(visit_count):
            for k in range(j + 1):
                matrix[j, k] = patient_count * workspace.pattern_entries[entry, PRECISION]
                correlation[j, k] = workspace.pattern_entries[entry, CORRELATION]
                entry += 1
        row_count = visit_count * patterns[pattern, PSEUDO_PATIENT_COUNT]
        stop = start + row_count * workspace.values.shape[1]
        subtract_block_products(
            projected_values[start:stop], weighted_values[start:stop], visit_count, matrix
        )
        first_row = patterns[pattern, FIRST_SCHEDULE_ROW]
        add_patient_gradient(
            structure, statistics.schedule, first_row, visit_count, matrix, correlation, gradient
        )
        start = stop
    if structure.cluster_dim:
        offset, _ = locate_block(structure, structure.residual_variance_count + 1)
        _fill_cluster_gradient(start, workspace, gradient[offset:])
