"""Standardize the design and response, so that a REML fit is invariant to their units."""

import math

import numpy as np

from carecurve.models.linear_mixed.sufficient_statistics import (
    PATIENT_COUNT,
    PSEUDO_PATIENT_COUNT,
    VISIT_COUNT,
)
from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.jit import compile_callee, compile_inline
from carecurve.numerics.linalg import (
    assign_multiple,
    factor_cholesky,
    solve_lower_triangular,
    solve_upper_triangular,
)


@compile_inline
def _fit_least_squares(
    values: Floats, row_count: int, scales: Floats, coefficients: Floats
) -> bool:
    """Fill `coefficients` and the root-mean-square `scales`. Return whether X is singular."""
    coefficient_count = len(coefficients)
    column_count = coefficient_count + 1
    cross_products = np.zeros((column_count, column_count))
    np.dot(values.T, values, cross_products)
    for i in range(column_count):
        scales[i] = math.sqrt(cross_products[i, i] / row_count)
    log_determinant = factor_cholesky(cross_products, coefficient_count)
    is_singular = math.isnan(log_determinant) or row_count <= coefficient_count
    for i in range(coefficient_count):
        is_singular |= cross_products[i, i] ** 2 < 1e-11 * row_count * scales[i] ** 2
    assign_multiple(coefficients, 1.0, cross_products[coefficient_count])
    solve_lower_triangular(cross_products, coefficients, coefficient_count)
    solve_upper_triangular(cross_products, coefficients, coefficient_count)
    return is_singular


@compile_callee
def standardize_values(
    values: Floats, patterns: Ints, row_count: int, scales: Floats, ols_coefficients: Floats
) -> float:
    """Scale the design in `values`, and replace the response by scaled least-squares residuals.

    Fill `scales` and `ols_coefficients`. Return the intraclass correlation of the residuals, or
    NaN if the design is singular or the residuals are 0.
    """
    is_singular = _fit_least_squares(values, row_count, scales, ols_coefficients)
    coefficient_count = response = len(ols_coefficients)
    sum_of_squares = sum_of_squared_totals = pair_count = 0.0
    row = 0
    for pattern in range(len(patterns)):
        visit_count = patterns[pattern, VISIT_COUNT]
        pair_count += patterns[pattern, PATIENT_COUNT] * visit_count * (visit_count - 1)
        for _ in range(patterns[pattern, PSEUDO_PATIENT_COUNT]):
            patient_total = 0.0
            for j in range(row, row + visit_count):
                for k in range(coefficient_count):
                    values[j, response] -= values[j, k] * ols_coefficients[k]
                    values[j, k] /= scales[k]
                patient_total += values[j, response]
                sum_of_squares += values[j, response] ** 2
            sum_of_squared_totals += patient_total * patient_total
            row += visit_count
    if is_singular or not sum_of_squares > 1e-20 * row_count * scales[response] ** 2:
        return math.nan
    scales[response] = math.sqrt(sum_of_squares / (row_count - coefficient_count))
    for j in range(len(values)):
        values[j, response] /= scales[response]
    covariance = (sum_of_squared_totals - sum_of_squares) / max(pair_count, 1.0)
    return min(max(covariance / scales[response] ** 2, 0.05), 0.99)


@compile_callee
def restore_units(
    deviance: float,
    row_count: int,
    scales: Floats,
    ols_coefficients: Floats,
    solution: Floats,
    adjusted_covariance: Floats,
    covariance_derivatives: Floats,
) -> float:
    """Undo `standardize_values` in the last three arrays, and return the log likelihood."""
    coefficient_count = response = len(ols_coefficients)
    deviance += (row_count - coefficient_count) * math.log(2.0 * math.pi * scales[response] ** 2)
    for i in range(coefficient_count):
        deviance += 2.0 * math.log(scales[i])
        solution[response, i] = (
            ols_coefficients[i] + solution[response, i] * scales[response] / scales[i]
        )
        for j in range(coefficient_count):
            covariance_scale = scales[response] ** 2 / (scales[i] * scales[j])
            solution[i, j] *= covariance_scale
            adjusted_covariance[i, j] *= covariance_scale
            for k in range(len(covariance_derivatives)):
                covariance_derivatives[k, i, j] *= covariance_scale
    return -0.5 * deviance
