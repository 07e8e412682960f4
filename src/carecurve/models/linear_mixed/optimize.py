"""Minimize the REML deviance by Newton's method, with BFGS updates between Hessian evaluations."""

import math
from typing import NamedTuple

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
    apply_chain_rule,
    fill_natural_parameters,
)
from carecurve.models.linear_mixed.sufficient_statistics import SufficientStatistics
from carecurve.models.linear_mixed.workspace import Workspace
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_callee, compile_inline
from carecurve.numerics.linalg import (
    add_multiple,
    assign_multiple,
    compute_dot_product,
    copy_rows,
    fill_array,
)

MAX_NEWTON_ITERATIONS = 100
# A Hessian costs one evaluation per parameter, and is followed by that many steps plus these.
EXTRA_BFGS_STEPS = 24
MAX_LINE_SEARCH_STEPS = 25
BACKTRACKING_FACTOR = 0.4
# The bound on half the squared Newton decrement: estimates are within 1e-4 SE of the optimum.
DEVIANCE_TOLERANCE = 1e-8
# With irregular times each patient is a pattern, and the last digits of a variance near 0 would
# take half of the evaluations. The coefficients' error is of a lower order than the variances'.
MANY_PATTERN_COUNT = 2000
MANY_PATTERN_TOLERANCE = 1e-3
# A stationary point with a scaled Hessian eigenvalue at or below this value is a saddle point.
SADDLE_EIGENVALUE = -1e-3
FINITE_DIFFERENCE_STEP = 1e-6


class SolverState(NamedTuple):
    """The current iterate, in Cholesky parameters, and the solver's buffers."""

    parameters: Floats
    gradient: Floats
    trial_parameters: Floats
    trial_gradient: Floats
    step: Floats
    hessian: Floats
    inverse_hessian: Floats


@compile_inline
def allocate_solver_state(parameter_count: int) -> SolverState:
    return SolverState(
        parameters=np.zeros(parameter_count),
        gradient=np.zeros(parameter_count),
        trial_parameters=np.zeros(parameter_count),
        trial_gradient=np.zeros(parameter_count),
        step=np.zeros(parameter_count),
        hessian=np.zeros((parameter_count, parameter_count)),
        inverse_hessian=np.zeros((parameter_count, parameter_count)),
    )


@compile_inline
def _evaluate_objective(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    workspace: Workspace,
    parameters: Floats,
    gradient: Floats,
) -> float:
    """Return the deviance at the Cholesky `parameters`, and fill its `gradient`."""
    natural_parameters = workspace.natural_parameters
    natural_gradient = workspace.natural_gradient
    decay_rate = fill_natural_parameters(structure, parameters, natural_parameters)
    deviance = compute_deviance(statistics, structure, natural_parameters, decay_rate, workspace)
    fill_deviance_gradient(statistics, structure, 1.0, workspace, natural_gradient)
    apply_chain_rule(structure, parameters, natural_gradient, gradient)
    return deviance


@compile_inline
def _update_curvature(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    workspace: Workspace,
    state: SolverState,
    solution: Floats,
    curvature: Curvature,
) -> None:
    """Fill `curvature` at `state.parameters`, by forward differences of the gradient."""
    for k in range(len(state.parameters)):
        assign_multiple(state.trial_parameters, 1.0, state.parameters)
        step_size = FINITE_DIFFERENCE_STEP * (abs(state.parameters[k]) + 0.01)
        state.trial_parameters[k] += step_size
        _evaluate_objective(
            statistics, structure, workspace, state.trial_parameters, state.trial_gradient
        )
        fill_covariance_derivative(
            curvature.covariance_jacobian[k], workspace.solution, solution, step_size
        )
        for j in range(len(state.parameters)):
            state.hessian[k, j] = (state.trial_gradient[j] - state.gradient[j]) / step_size
    decompose_hessian(state.hessian, curvature)


@compile_callee
def _reset_inverse_hessian(curvature: Curvature, inverse_hessian: Floats) -> int:
    """Fill `inverse_hessian`, and return the index of the minimum eigenvalue.

    Eigenvalues are replaced by their magnitudes, so that every step is a descent direction.
    """
    eigenvalues = curvature.eigenvalues
    eigenvectors = curvature.eigenvectors
    min_index = 0
    for i in range(len(eigenvalues)):
        fill_array(inverse_hessian[i], 0.0)
        for k in range(len(eigenvalues)):
            magnitude = max(abs(eigenvalues[k]), 100.0 * MIN_EIGENVALUE)
            add_multiple(inverse_hessian[i], eigenvectors[k, i] / magnitude, eigenvectors[k])
        if eigenvalues[i] < eigenvalues[min_index]:
            min_index = i
    return min_index


@compile_callee
def _apply_bfgs_update(
    inverse_hessian: Floats, step: Floats, gradient_change: Floats, work_buffer: Floats
) -> None:
    """Update `inverse_hessian`, unless `step` violates the curvature condition."""
    step_curvature = compute_dot_product(step, gradient_change)
    if step_curvature > 1e-12:
        for i in range(len(step)):
            work_buffer[i] = compute_dot_product(inverse_hessian[i], gradient_change)
        weight = (
            1.0 + compute_dot_product(work_buffer, gradient_change) / step_curvature
        ) / step_curvature
        for i in range(len(step)):
            add_multiple(
                inverse_hessian[i], weight * step[i] - work_buffer[i] / step_curvature, step
            )
            add_multiple(inverse_hessian[i], -step[i] / step_curvature, work_buffer)


@compile_callee
def _compute_newton_step(inverse_hessian: Floats, gradient: Floats, step: Floats) -> float:
    """Fill `step`, and return its predicted decrease: half the squared Newton decrement."""
    for i in range(len(step)):
        step[i] = -compute_dot_product(inverse_hessian[i], gradient)
    return -0.5 * compute_dot_product(step, gradient)


@compile_inline
def _run_line_search(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    workspace: Workspace,
    state: SolverState,
    deviance: float,
) -> float:
    """Backtrack along `state.step`, clipped to norm 1, until `deviance` does not increase.

    Return the deviance at `state.trial_parameters`, or NaN if every step length is rejected.
    """
    step = state.step
    assign_multiple(step, min(1.0, 1.0 / math.sqrt(compute_dot_product(step, step))), step)
    trial_deviance = math.nan
    for _ in range(MAX_LINE_SEARCH_STEPS):
        for i in range(len(step)):
            state.trial_parameters[i] = state.parameters[i] + step[i]
        trial_deviance = _evaluate_objective(
            statistics, structure, workspace, state.trial_parameters, state.trial_gradient
        )
        if trial_deviance < deviance + 1e-14 * abs(deviance):
            break
        trial_deviance = math.nan
        assign_multiple(step, BACKTRACKING_FACTOR, step)
    return trial_deviance


@compile_callee
def _accept_step(state: SolverState) -> None:
    """Move to the trial point and update the inverse Hessian, overwriting the trial buffers."""
    gradient_change = state.trial_gradient
    for i in range(len(state.parameters)):
        new_gradient = state.trial_gradient[i]
        gradient_change[i] = new_gradient - state.gradient[i]
        state.gradient[i] = new_gradient
        state.parameters[i] = state.trial_parameters[i]
    _apply_bfgs_update(state.inverse_hessian, state.step, gradient_change, state.trial_parameters)


@compile_inline
def _run_bfgs_steps(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    workspace: Workspace,
    state: SolverState,
    solution: Floats,
    curvature: Curvature,
    deviance: float,
    tolerance: float,
) -> tuple[float, float]:
    """Take a Newton step, then BFGS steps. Return the deviance and last predicted decrease."""
    min_index = _reset_inverse_hessian(curvature, state.inverse_hessian)
    predicted_decrease = 0.0
    for step_index in range(len(state.parameters) + EXTRA_BFGS_STEPS):
        predicted_decrease = _compute_newton_step(state.inverse_hessian, state.gradient, state.step)
        if predicted_decrease < tolerance * (0.01 if step_index else 1.0):
            if step_index or curvature.eigenvalues[min_index] > SADDLE_EIGENVALUE:
                break
            assign_multiple(state.step, 1.0, curvature.eigenvectors[min_index])
        trial_deviance = _run_line_search(statistics, structure, workspace, state, deviance)
        if math.isnan(trial_deviance):
            break
        deviance = trial_deviance
        _accept_step(state)
        copy_rows(solution, workspace.solution)
    return deviance, predicted_decrease


@compile_callee
def minimize_deviance(
    statistics: SufficientStatistics,
    structure: CovarianceStructure,
    workspace: Workspace,
    state: SolverState,
    solution: Floats,
    curvature: Curvature,
) -> float:
    """Minimize from `state.parameters`. Return the deviance, or NaN if it does not converge.

    The solver follows negative curvature, so it does not stop at a variance of 0 that is a saddle
    point. On return, `state.parameters`, `solution` and `curvature` describe the minimum.
    """
    deviance = _evaluate_objective(
        statistics, structure, workspace, state.parameters, state.gradient
    )
    copy_rows(solution, workspace.solution)
    if math.isnan(deviance):
        return math.nan
    has_many_patterns = len(statistics.patterns) > MANY_PATTERN_COUNT
    tolerance = MANY_PATTERN_TOLERANCE if has_many_patterns else DEVIANCE_TOLERANCE
    for _ in range(MAX_NEWTON_ITERATIONS):
        _update_curvature(statistics, structure, workspace, state, solution, curvature)
        previous_deviance = deviance
        deviance, predicted_decrease = _run_bfgs_steps(
            statistics,
            structure,
            workspace,
            state,
            solution,
            curvature,
            previous_deviance,
            tolerance,
        )
        if previous_deviance - deviance < 0.1 * tolerance:
            # Rounding error can stall the line search near the minimum, so the bound is looser.
            return (
                deviance
                if predicted_decrease < max(1e4 * DEVIANCE_TOLERANCE, tolerance)
                else math.nan
            )
    return math.nan
