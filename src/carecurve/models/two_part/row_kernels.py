"""Passes over one part's rows that gather or sum the terms of each patient."""

import numpy as np

from carecurve.models.two_part.layout import POLYNOMIAL_TERMS, Layout, Part
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_reproducible
from carecurve.numerics.linalg import add_multiple, compute_dot_product, fill_array


@compile_reproducible
def fill_row_terms(
    part: Part, times: Floats, curve: Floats, intercepts: Floats, slopes: Floats, terms: Floats
) -> None:
    """Fill `terms` from each cell's `curve` and each patient's effects. `slopes` may be empty."""
    patient_index = part.patient_index
    offsets = part.cell_offsets
    for cell in range(len(curve)):
        curve_value = curve[cell]
        time = times[cell % len(times)]
        if len(slopes):
            for row in range(np.uint64(offsets[cell]), np.uint64(offsets[cell + 1])):
                patient = patient_index[row]
                terms[row] = curve_value + intercepts[patient] + time * slopes[patient]
        else:
            for row in range(np.uint64(offsets[cell]), np.uint64(offsets[cell + 1])):
                terms[row] = curve_value + intercepts[patient_index[row]]


@compile_reproducible
def add_varying_terms(part: Part, coefficients: Floats, sign: float, terms: Floats) -> None:
    """Add `sign` times the terms of the time-varying covariates to `terms`."""
    first_varying = len(coefficients) - len(part.varying_covariates)
    for k in range(len(part.varying_covariates)):
        add_multiple(terms, sign * coefficients[first_varying + k], part.varying_covariates[k])


@compile_reproducible
def accumulate_sufficient_statistics(
    part: Part,
    layout: Layout,
    response: Floats,
    curve: Floats,
    covariate_terms: Floats,
    arm_weights: Floats,
    patient_sums: Floats,
    trend_sums: Floats,
    linear_terms: Floats,
) -> None:
    """Overwrite `response` with weight * (response - curve - covariate term); sum it by patient.

    `trend_sums`, unless it is empty, receives the same sums multiplied by time. `linear_terms`
    receives the dot product with each design column, or only with the polynomials if it is shorter.
    """
    patient_index = part.patient_index
    offsets = part.cell_offsets
    times = layout.times
    fill_array(patient_sums, 0.0)
    fill_array(trend_sums, 0.0)
    fill_array(linear_terms, 0.0)
    for row in range(len(patient_index) if len(layout.constant_covariates) else 0):
        response[row] -= covariate_terms[patient_index[row]]
    for cell in range(len(curve)):
        arm = cell // len(times)
        time = times[cell % len(times)]
        weight = arm_weights[arm]
        curve_value = curve[cell]
        cell_sum = 0.0
        for row in range(np.uint64(offsets[cell]), np.uint64(offsets[cell + 1])):
            response[row] = weight * (response[row] - curve_value)
            cell_sum += response[row]
        for row in range(np.uint64(offsets[cell]), np.uint64(offsets[cell + 1])):
            patient_sums[patient_index[row]] += response[row]
        if len(trend_sums):
            for row in range(np.uint64(offsets[cell]), np.uint64(offsets[cell + 1])):
                trend_sums[patient_index[row]] += time * response[row]
        linear_terms[POLYNOMIAL_TERMS * arm] += cell_sum
        linear_terms[POLYNOMIAL_TERMS * arm + 1] += cell_sum * time
        linear_terms[POLYNOMIAL_TERMS * arm + 2] += cell_sum * time * time
    first_constant = POLYNOMIAL_TERMS * len(arm_weights)
    first_varying = first_constant + len(layout.constant_covariates)
    for column in range(first_constant, len(linear_terms)):
        if column < first_varying:
            covariate = layout.constant_covariates[column - first_constant]
            linear_terms[column] = compute_dot_product(covariate, patient_sums)
        else:
            covariate = part.varying_covariates[column - first_varying]
            linear_terms[column] = compute_dot_product(covariate, response)


@compile_reproducible
def get_row_range(part: Part, first_arm: int, stop_arm: int) -> slice:
    time_count = (len(part.cell_offsets) - 1) // len(part.gram_matrices)
    offsets = part.cell_offsets
    return slice(offsets[first_arm * time_count], offsets[stop_arm * time_count])
