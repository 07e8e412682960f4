"""The REML deviance, at a cost that is linear in the number of pseudo-patients.

Let Z be the cluster design, U = [Z X y], W the inverse of a patient's covariance and G the cluster
covariance. Each cluster has B = Z'WU, whose first columns are M = Z'WZ, and K = (G^-1 + M)^-1.
Then U'V^-1 U = U'WU - sum B'KB, and the rows of V^-1 U are W(U - ZKB).
"""

import math

import numpy as np

from carecurve.models.linear_mixed.products import (
    add_group_effects,
    add_group_products,
    multiply_block,
)
from carecurve.models.linear_mixed.structures import (
    CovarianceStructure,
    fill_patient_covariance,
    locate_block,
)
from carecurve.models.linear_mixed.sufficient_statistics import (
    FIRST_SCHEDULE_ROW,
    PATIENT_COUNT,
    PSEUDO_PATIENT_COUNT,
    VISIT_COUNT,
    SufficientStatistics,
)
from carecurve.models.linear_mixed.workspace import (
    CORRELATION,
    PRECISION,
    PatternBuffers,
    Workspace,
)
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_callee, compile_inline
from carecurve.numerics.linalg import factor_cholesky, fill_array, invert_from_cholesky


@compile_inline
def invert_pattern_covariance(
    structure: CovarianceStructure,
    natural_parameters: Floats,
    decay_rate: float,
    schedule: Floats,
    first_row: int,
    visit_count: int,
    buffers: PatternBuffers,
) -> float:
    """Fill `buffers` for one visit pattern, and return the log determinant of its covariance."""
    factor, precision, correlation = buffers
    fill_patient_covariance(
        structure,
        natural_parameters,
        decay_rate,
        schedule,
        first_row,
        visit_count,
        factor,
        correlation,
    )
    log_determinant = factor_cholesky(factor, visit_count)
    invert_from_cholesky(factor, precision, visit_count)
    return log_determinant


@compile_inline
def _fill_conditional_covariance(
    cluster_covariance: Floats, cluster_products: Floats, conditional_covariance: Floats
) -> float:
    """Fill K from the packed G and each cluster's B. Return the sum of log det(I + GM)."""
    has_slope = len(cluster_products) == 2
    g0 = cluster_covariance[0]
    g1 = cluster_covariance[1] if has_slope else 0.0
    g2 = cluster_covariance[2] if has_slope else 0.0
    det_g = g0 * g2 - g1 * g1
    log_determinant = 0.0
    for cluster in range(cluster_products.shape[1]):
        m0 = cluster_products[0, cluster, 0]
        m1 = cluster_products[1, cluster, 0] if has_slope else 0.0
        m2 = cluster_products[1, cluster, 1] if has_slope else 0.0
        determinant = 1.0 + g0 * m0 + 2.0 * g1 * m1 + g2 * m2 + det_g * (m0 * m2 - m1 * m1)
        log_determinant += math.log(determinant) if determinant > 0.0 else math.nan
        conditional_covariance[0, cluster, 0] = (g0 + det_g * m2) / determinant
        if has_slope:
            conditional_covariance[1, cluster, 0] = (g1 - det_g * m1) / determinant
            conditional_covariance[0, cluster, 1] = conditional_covariance[1, cluster, 0]
            conditional_covariance[1, cluster, 1] = (g2 + det_g * m0) / determinant
    return log_determinant


@compile_inline
def _integrate_cluster_effects(cluster_covariance: Floats, workspace: Workspace) -> float:
    """Fill the clusters' rows of `workspace`, and return the sum of log det(I + GM)."""
    dimension, cluster_count, _ = workspace.conditional_covariance.shape
    row_count = len(workspace.values) - dimension * cluster_count
    effects = workspace.values[row_count:]
    products = workspace.weighted_values[row_count:].reshape(dimension, cluster_count, -1)
    fill_array(effects.reshape(-1), 0.0)
    fill_array(products.reshape(-1), 0.0)
    add_group_products(
        workspace.values, workspace.weighted_values, workspace.row_clusters[:row_count], products
    )
    log_determinant = _fill_conditional_covariance(
        cluster_covariance, products, workspace.conditional_covariance
    )
    covariance_rows = workspace.conditional_covariance.reshape(-1, dimension)
    add_group_effects(covariance_rows, products, -1.0, workspace.row_clusters[row_count:], effects)
    for row in range(len(effects)):
        effects[row, 0] = effects[row, dimension - 1] = 0.0
    return log_determinant


@compile_inline
def _profile_coefficients(cross_products: Floats, information: Floats, solution: Floats) -> float:
    """Fill `solution`. Return log det X'V^-1 X plus the residual sum of squares."""
    coefficient_count = response = solution.shape[1]
    offset = len(cross_products) - len(information)
    for i in range(len(information)):
        for j in range(i + 1):
            information[i, j] = cross_products[offset + i, offset + j]
    deviance = factor_cholesky(information, coefficient_count)
    deviance += float(information[response, response])
    invert_from_cholesky(information, solution, coefficient_count)
    for i in range(coefficient_count):
        solution[response, i] = 0.0
        for j in range(coefficient_count):
            solution[response, i] += solution[i, j] * information[response, j]
        deviance -= solution[response, i] * information[response, i]
    return deviance


@compile_callee
def compute_deviance(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    natural_parameters: Floats,
    decay_rate: float,
    workspace: Workspace,
) -> float:
    """Return -2 times the restricted log likelihood without its constant, or NaN if the
    covariance is not positive definite."""
    patterns = statistics.patterns
    buffers = workspace.pattern
    values = workspace.values.reshape(-1)
    weighted_values = workspace.weighted_values.reshape(-1)
    deviance = 0.0
    start = entry = 0
    for pattern in range(len(patterns)):
        first_row = patterns[pattern, FIRST_SCHEDULE_ROW]
        visit_count = patterns[pattern, VISIT_COUNT]
        deviance += patterns[pattern, PATIENT_COUNT] * invert_pattern_covariance(
            structure,
            natural_parameters,
            decay_rate,
            statistics.schedule,
            first_row,
            visit_count,
            buffers,
        )
        for j in range(visit_count):
            for k in range(j + 1):
                workspace.pattern_entries[entry, PRECISION] = buffers.precision[j, k]
                workspace.pattern_entries[entry, CORRELATION] = buffers.correlation[j, k]
                entry += 1
        row_count = visit_count * patterns[pattern, PSEUDO_PATIENT_COUNT]
        stop = start + row_count * workspace.values.shape[1]
        multiply_block(
            buffers.precision, visit_count, values[start:stop], weighted_values[start:stop]
        )
        start = stop
    if structure.cluster_dim:
        offset, _ = locate_block(structure, structure.residual_variance_count + 1)
        deviance += _integrate_cluster_effects(natural_parameters[offset:], workspace)
    np.dot(workspace.values.T, workspace.weighted_values, workspace.cross_products)
    return deviance + _profile_coefficients(
        workspace.cross_products, workspace.information, workspace.solution
    )
