"""Compiled loops over the rows of each patient.

`patient_offsets` holds the first row of each patient, then the row count. Row indices are
unsigned, which removes Numba's check for negative indices.
"""

import numpy as np

from carecurve.models.generalized_mixed.families import (
    FAMILY_SCORE_1,
    FAMILY_SCORE_2,
    LOG_DENSITY,
    SCORE,
    SECOND_DERIVATIVE,
)
from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.jit import compile_kernel

# The first axis of an array of posterior derivatives: the log posterior, its gradient in the two
# effects, and the upper triangle of its negative Hessian.
POSTERIOR_TERM_COUNT = 6
LOG_POSTERIOR, GRADIENT_0, GRADIENT_1, PRECISION_00, PRECISION_01, PRECISION_11 = range(
    POSTERIOR_TERM_COUNT
)
# The first axis of an array of posterior expectations by row: the score, the score times each
# effect, and the two family scores.
EXPECTATION_COUNT = 5
MEAN_SCORE, MEAN_EFFECT_SCORE_0, MEAN_EFFECT_SCORE_1, MEAN_FAMILY_SCORE_1, MEAN_FAMILY_SCORE_2 = (
    range(EXPECTATION_COUNT)
)
MEAN_EFFECT_SCORES = slice(MEAN_EFFECT_SCORE_0, MEAN_EFFECT_SCORE_1 + 1)


@compile_kernel
def compute_linear_predictor(
    offset: Floats, loading: Floats, effects: Floats, patient_offsets: Ints
) -> Floats:
    """Return the predictor, shape (nodes, rows), at `effects`, shape (2, nodes, patients)."""
    predictor = np.empty((effects.shape[1], len(offset)))
    for node in range(len(predictor)):
        for i in range(len(patient_offsets) - 1):
            effect_0 = effects[0, node, i]
            effect_1 = effects[1, node, i]
            for row in range(np.uint64(patient_offsets[i]), np.uint64(patient_offsets[i + 1])):
                predictor[node, row] = (
                    offset[row] + loading[0, row] * effect_0 + loading[1, row] * effect_1
                )
    return predictor


@compile_kernel
def sum_by_patient(values: Floats, patient_offsets: Ints) -> Floats:
    """Reduce `values` from shape (nodes, rows) to (nodes, patients)."""
    sums = np.zeros((len(values), len(patient_offsets) - 1))
    for node in range(len(values)):
        for i in range(len(patient_offsets) - 1):
            total = 0.0
            for row in range(np.uint64(patient_offsets[i]), np.uint64(patient_offsets[i + 1])):
                total += values[node, row]
            sums[node, i] = total
    return sums


@compile_kernel
def add_posterior_terms(
    density_terms: Floats, loading: Floats, patient_offsets: Ints, posterior_terms: Floats
) -> None:
    """Add the `density_terms` at one node to each patient's `posterior_terms`."""
    for i in range(len(patient_offsets) - 1):
        log_density = gradient_0 = gradient_1 = precision_00 = precision_01 = precision_11 = 0.0
        for row in range(np.uint64(patient_offsets[i]), np.uint64(patient_offsets[i + 1])):
            loading_0 = loading[0, row]
            loading_1 = loading[1, row]
            score = density_terms[SCORE, 0, row]
            second_derivative = density_terms[SECOND_DERIVATIVE, 0, row]
            log_density += density_terms[LOG_DENSITY, 0, row]
            gradient_0 += score * loading_0
            gradient_1 += score * loading_1
            precision_00 -= second_derivative * loading_0 * loading_0
            precision_01 -= second_derivative * loading_0 * loading_1
            precision_11 -= second_derivative * loading_1 * loading_1
        totals = (log_density, gradient_0, gradient_1, precision_00, precision_01, precision_11)
        for term_index, total in enumerate(totals):
            posterior_terms[term_index, i] += total


@compile_kernel
def add_expectations(
    density_terms: Floats,
    weights: Floats,
    effects: Floats,
    patient_offsets: Ints,
    expectations: Floats,
) -> None:
    """Add the scores in `density_terms`, summed over nodes with `weights`, to `expectations`."""
    for node in range(len(weights)):
        for i in range(len(patient_offsets) - 1):
            weight = weights[node, i]
            weighted_effect_0 = weight * effects[0, node, i]
            weighted_effect_1 = weight * effects[1, node, i]
            for row in range(np.uint64(patient_offsets[i]), np.uint64(patient_offsets[i + 1])):
                expectations[MEAN_SCORE, row] += weight * density_terms[SCORE, node, row]
                expectations[MEAN_EFFECT_SCORE_0, row] += (
                    weighted_effect_0 * density_terms[SCORE, node, row]
                )
                expectations[MEAN_EFFECT_SCORE_1, row] += (
                    weighted_effect_1 * density_terms[SCORE, node, row]
                )
                expectations[MEAN_FAMILY_SCORE_1, row] += (
                    weight * density_terms[FAMILY_SCORE_1, node, row]
                )
                expectations[MEAN_FAMILY_SCORE_2, row] += (
                    weight * density_terms[FAMILY_SCORE_2, node, row]
                )


@compile_kernel
def add_row_information(
    density_terms: Floats,
    weights: Floats,
    multipliers: Floats,
    columns: Floats,
    multiplier_indices: Ints,
    patient_offsets: Ints,
    patient_groups: Ints,
    information: Floats,
    scores: Floats,
    loading: Floats,
    effect_scores: Floats,
    precisions: Floats,
) -> None:
    """Add each group's expected negative Hessian to `information`, and each patient's gradient
    given the effects to `scores`, shape (patients, nodes, parameters). Add the same derivatives in
    the effects to `precisions`, shape (patients, 2, 2), and `effect_scores`, (patients, nodes, 2).

    A predictor's derivative in parameter j is `columns[row, j]` times entry `multiplier_indices[j]`
    of `multipliers`, which holds (1, first effect, second effect) by node and patient.
    """
    column_count = columns.shape[1]
    moments = np.empty((3, 3))
    products = np.empty((3, column_count))
    for i in range(len(patient_offsets) - 1):
        group = np.uint64(patient_groups[i])
        for row in range(np.uint64(patient_offsets[i]), np.uint64(patient_offsets[i + 1])):
            m00 = m01 = m02 = m11 = m12 = m22 = 0.0
            for node in range(len(weights)):
                curvature = -weights[node, i] * density_terms[SECOND_DERIVATIVE, node, row]
                effect_0 = multipliers[1, node, i]
                effect_1 = multipliers[2, node, i]
                m00 += curvature
                m01 += curvature * effect_0
                m02 += curvature * effect_1
                m11 += curvature * effect_0 * effect_0
                m12 += curvature * effect_0 * effect_1
                m22 += curvature * effect_1 * effect_1
                score = density_terms[SCORE, node, row]
                effect_scores[i, node, 0] += score * loading[0, row]
                effect_scores[i, node, 1] += score * loading[1, row]
                for j in range(column_count):
                    scores[i, node, j] += score * columns[row, j]
            for j in range(2):
                for k in range(2):
                    precisions[i, j, k] += m00 * loading[j, row] * loading[k, row]
            for index, moment in enumerate((m00, m01, m02, m01, m11, m12, m02, m12, m22)):
                moments[index // 3, index % 3] = moment
            for j in range(column_count):
                for index in range(3):
                    moment = moments[index, np.uint64(multiplier_indices[j])]
                    products[index, j] = moment * columns[row, j]
            for j in range(column_count):
                value = columns[row, j]
                if value != 0:
                    multiplier_index = np.uint64(multiplier_indices[j])
                    for k in range(column_count):
                        information[group, j, k] += value * products[multiplier_index, k]
        for node in range(len(weights)):
            for j in range(column_count):
                scores[i, node, j] *= multipliers[np.uint64(multiplier_indices[j]), node, i]
