"""The compiled loop that fits each data set of a batch."""

import math
from typing import NamedTuple

import numpy as np

from carecurve.models.linear_mixed.adjustment import (
    SATTERTHWAITE,
    UNBOUNDED,
    add_kenward_roger_adjustment,
    add_unbounded_adjustment,
    fill_covariance_derivatives,
    fill_expected_curvature,
)
from carecurve.models.linear_mixed.curvature import Curvature
from carecurve.models.linear_mixed.optimize import allocate_solver_state, minimize_deviance
from carecurve.models.linear_mixed.standardization import restore_units, standardize_values
from carecurve.models.linear_mixed.structures import (
    CovarianceStructure,
    fill_initial_parameters,
    fill_natural_parameters,
)
from carecurve.models.linear_mixed.sufficient_statistics import (
    PatientRows,
    compute_sufficient_statistics,
    fill_schedule,
)
from carecurve.models.linear_mixed.workspace import build_workspace
from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.jit import compile_kernel
from carecurve.numerics.linalg import assign_multiple, copy_rows, fill_array


class BatchOutput(NamedTuple):
    """The arrays that `fit_datasets` fills. The first axis of each is the data set."""

    solution: Floats  # (datasets, p + 1, p): the coefficient covariance, then the coefficients
    adjusted_covariance: Floats  # NaN if the fit fails
    covariance_derivatives: Floats
    natural_parameters: Floats
    log_likelihood: Floats
    decay_rate: Floats


def allocate_output(
    dataset_count: int, coefficient_count: int, parameter_count: int
) -> BatchOutput:
    covariance_shape = (coefficient_count, coefficient_count)
    return BatchOutput(
        solution=np.zeros((dataset_count, coefficient_count + 1, coefficient_count)),
        adjusted_covariance=np.full((dataset_count, *covariance_shape), np.nan),
        covariance_derivatives=np.zeros((dataset_count, parameter_count, *covariance_shape)),
        natural_parameters=np.zeros((dataset_count, parameter_count)),
        log_likelihood=np.zeros(dataset_count),
        decay_rate=np.zeros(dataset_count),
    )


@compile_kernel
def fit_datasets(
    rows: PatientRows,
    patient_order: Ints,
    dataset_offsets: Ints,
    time_center: float,
    time_scale: float,
    structure: CovarianceStructure,
    df_method: int,
    output: BatchOutput,
) -> None:
    """Fill `output` for each data set. `df_method` is an index into `DF_METHODS`."""
    parameter_count = output.natural_parameters.shape[1]
    coefficient_count = output.solution.shape[2]
    scales = np.zeros(coefficient_count + 1)
    ols_coefficients = np.zeros(coefficient_count)
    state = allocate_solver_state(parameter_count)
    curvature = Curvature(
        eigenvalues=np.zeros(parameter_count),
        eigenvectors=np.zeros((parameter_count, parameter_count)),
        covariance_jacobian=np.zeros((parameter_count, coefficient_count, coefficient_count)),
    )
    for k in range(len(dataset_offsets) - 1):
        start = dataset_offsets[k]
        stop = dataset_offsets[k + 1]
        order = patient_order[start:stop]
        row_count = rows.patient_offsets[stop] - rows.patient_offsets[start]
        statistics = compute_sufficient_statistics(rows, order)
        fill_schedule(
            statistics, rows, order, time_center, time_scale, structure.has_cluster_change_effects
        )
        correlation = standardize_values(
            statistics.values, statistics.patterns, row_count, scales, ols_coefficients
        )
        if math.isnan(correlation):
            continue

        workspace = build_workspace(statistics, structure.cluster_dim, parameter_count)
        solution = output.solution[k]
        fill_array(state.parameters, 0.0)
        fill_initial_parameters(structure, correlation, state.parameters)
        deviance = minimize_deviance(statistics, structure, workspace, state, solution, curvature)
        if math.isnan(deviance):
            continue

        parameters = output.natural_parameters[k]
        covariance = output.adjusted_covariance[k]
        derivatives = output.covariance_derivatives[k]
        decay_rate = fill_natural_parameters(structure, state.parameters, parameters)
        copy_rows(covariance, solution)
        if df_method != SATTERTHWAITE:
            directions = fill_expected_curvature(
                statistics, structure, parameters, decay_rate, workspace, solution, curvature
            )
            if df_method == UNBOUNDED:
                add_unbounded_adjustment(
                    statistics,
                    structure,
                    parameters,
                    decay_rate,
                    workspace,
                    curvature,
                    directions,
                    covariance,
                )
            else:
                add_kenward_roger_adjustment(
                    statistics,
                    structure,
                    parameters,
                    decay_rate,
                    workspace,
                    solution,
                    curvature,
                    directions,
                    covariance,
                )
        fill_covariance_derivatives(curvature, derivatives)
        output.log_likelihood[k] = restore_units(
            deviance, row_count, scales, ols_coefficients, solution, covariance, derivatives
        )
        assign_multiple(parameters, float(scales[coefficient_count]) ** 2, parameters)
        output.decay_rate[k] = decay_rate
