"""Preallocated buffers for the deviance and its gradient, in the notation of `likelihood`.

`n` is the maximum visit count, `p` the coefficient count, `d` the dimension of a cluster's effects
and `w` = d + p + 1.
"""

from typing import NamedTuple

import numpy as np

from carecurve.models.linear_mixed.sufficient_statistics import (
    CLUSTER_INTERCEPT,
    FIRST_SCHEDULE_ROW,
    PSEUDO_PATIENT_COUNT,
    VISIT_COUNT,
    SufficientStatistics,
)
from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.jit import compile_callee, compile_inline

# Columns of `Workspace.pattern_entries`.
PRECISION, CORRELATION = range(2)


class PatternBuffers(NamedTuple):
    """The matrices of the current visit pattern."""

    factor: Floats  # (n, n): the covariance, then its Cholesky factor
    precision: Floats  # (n, n): W
    correlation: Floats  # (n, n): the AR(1) correlation


class Workspace(NamedTuple):
    """All buffers for one data set. `compute_deviance` leaves its estimates in `solution`.

    Rows are ordered by pattern, visit and pseudo-patient, so that one product applies W to a whole
    pattern. They are followed by d rows for each cluster, ordered by effect and cluster.
    """

    values: Floats  # (rows, w): U; for a cluster, -KB with zeros in place of the columns of Z
    weighted_values: Floats  # (rows, w): WU; for a cluster, B
    projected_values: Floats  # (rows, w): the gradient's second factor
    row_clusters: Ints
    conditional_covariance: Floats  # (d, clusters, d): K
    cross_products: Floats  # (w, w): U'V^-1 U, or the gradient's D
    information: Floats  # (p + 1, p + 1): U'V^-1 U without Z
    solution: Floats  # (p + 1, p): the coefficient covariance C, then the coefficients
    pattern: PatternBuffers
    pattern_entries: Floats  # (entries, 2): the lower triangles of all patterns
    natural_parameters: Floats  # at the trial point
    natural_gradient: Floats


@compile_callee
def build_workspace(
    statistics: SufficientStatistics, cluster_dim: int, parameter_count: int
) -> Workspace:
    """Return zeroed buffers, with the pseudo-patients of `statistics` in `values`."""
    patterns = statistics.patterns
    column_count = statistics.values.shape[1]
    width = cluster_dim + column_count
    max_visit_count = 2  # the cluster gradient uses two rows of the same buffers
    row_count = cluster_dim * statistics.cluster_count
    entry_count = 0
    for pattern in range(len(patterns)):
        visit_count = patterns[pattern, VISIT_COUNT]
        max_visit_count = max(max_visit_count, visit_count)
        row_count += visit_count * patterns[pattern, PSEUDO_PATIENT_COUNT]
        entry_count += visit_count * (visit_count + 1) // 2
    square_shape = (max_visit_count, max_visit_count)
    workspace = Workspace(
        values=np.zeros((row_count, width)),
        weighted_values=np.zeros((row_count, width)),
        projected_values=np.zeros((row_count, width)),
        row_clusters=np.zeros(row_count, np.int64),
        conditional_covariance=np.zeros((cluster_dim, statistics.cluster_count, cluster_dim)),
        cross_products=np.zeros((width, width)),
        information=np.zeros((column_count, column_count)),
        solution=np.zeros((column_count, column_count - 1)),
        pattern=PatternBuffers(
            np.zeros(square_shape), np.zeros(square_shape), np.zeros(square_shape)
        ),
        pattern_entries=np.zeros((entry_count, 2)),
        natural_parameters=np.zeros(parameter_count),
        natural_gradient=np.zeros(parameter_count),
    )
    _arrange_rows(statistics, cluster_dim, workspace.values, workspace.row_clusters)
    return workspace


@compile_inline
def _arrange_rows(
    statistics: SufficientStatistics, cluster_dim: int, values: Floats, row_clusters: Ints
) -> None:
    patterns = statistics.patterns
    row = first_patient = 0
    for pattern in range(len(patterns)):
        visit_count = patterns[pattern, VISIT_COUNT]
        patient_count = patterns[pattern, PSEUDO_PATIENT_COUNT]
        first_row = row
        for j in range(visit_count):
            schedule_row = patterns[pattern, FIRST_SCHEDULE_ROW] + j
            for i in range(patient_count):
                loading = statistics.cluster_loading[first_patient + i]
                for k in range(cluster_dim):
                    values[row, k] = (
                        loading * statistics.schedule[schedule_row, CLUSTER_INTERCEPT + k]
                    )
                source_row = first_row + i * visit_count + j
                for k in range(statistics.values.shape[1]):
                    values[row, cluster_dim + k] = statistics.values[source_row, k]
                row_clusters[row] = statistics.cluster_index[first_patient + i]
                row += 1
        first_patient += patient_count
    for k in range(len(values) - row):
        row_clusters[row + k] = k % statistics.cluster_count
