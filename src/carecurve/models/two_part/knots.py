"""Reversible-jump moves of the knots, with the spline coefficients integrated out.

Every basis function is a quadratic from some time on, so its cross-products follow from sums over
the later times. The cost of a move is independent of the numbers of patients and distinct times.
"""

import math

import numpy as np

from carecurve.models.two_part.layout import POLYNOMIAL_TERMS, Layout
from carecurve.models.two_part.model import MAX_KNOTS, Priors
from carecurve.models.two_part.state import AMOUNT, State, Workspace
from carecurve.models.two_part.variates import (
    accept_proposal,
    draw_multivariate_normal,
    draw_standard_normal,
)
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_inline, compile_reproducible
from carecurve.numerics.linalg import factor_cholesky, solve_lower_triangular

# More rows concentrate the knots' posterior, and make a move cheap relative to a pass over them.
MIN_MOVES = 8
ROWS_PER_MOVE = 4_000
# Cumulative probabilities of the move types. The remainder are random-walk relocations.
BIRTH_THRESHOLD = 0.3
DEATH_THRESHOLD = 0.6
UNIFORM_RELOCATION_THRESHOLD = 0.7
MAX_RELOCATION_SD = 0.4
MIN_RELOCATION_SD_RATIO = 0.02

MAX_BASIS_FUNCTIONS = MAX_KNOTS + POLYNOMIAL_TERMS
# Columns of the basis table: a function's coefficients of 1, t and t^2, and the index of the first
# time in its support.
CONSTANT, LINEAR, QUADRATIC, SUPPORT_START = range(4)
# The row of an arm's system that holds the linear terms, below the precision matrix.
LINEAR_TERMS_ROW = MAX_BASIS_FUNCTIONS


@compile_reproducible
def _fill_knot_basis(knots: Floats, knot_count: int, times: Floats, basis: Floats) -> None:
    """Store each (t - knot)^2 in the rows of `basis` after the polynomial's."""
    for k in range(knot_count):
        low = 0
        high = len(times)
        while low < high:
            middle = (low + high) // 2
            if times[middle] <= knots[k]:
                low = middle + 1
            else:
                high = middle
        basis[POLYNOMIAL_TERMS + k, CONSTANT] = knots[k] * knots[k]
        basis[POLYNOMIAL_TERMS + k, LINEAR] = -2.0 * knots[k]
        basis[POLYNOMIAL_TERMS + k, QUADRATIC] = 1.0
        basis[POLYNOMIAL_TERMS + k, SUPPORT_START] = low


@compile_reproducible
def _compute_log_evidence(
    knots: Floats,
    knot_count: int,
    layout: Layout,
    workspace: Workspace,
    tail_sums: Floats,
    basis: Floats,
    systems: Floats,
) -> float:
    """Return the log marginal likelihood of the first `knot_count` of `knots`.

    `systems` receives each arm's precision factor L and whitened linear terms L^-1 b.
    """
    moments = layout.tail_moments
    prior_precision = workspace.prior_precision
    _fill_knot_basis(knots, knot_count, layout.times, basis)
    dimension = POLYNOMIAL_TERMS + knot_count
    # Knot terms have the same prior precision as the linear term.
    log_evidence = 0.5 * len(systems) * knot_count * math.log(prior_precision[AMOUNT, LINEAR])
    for arm in range(len(systems)):
        weight = workspace.error_precision[arm]
        precision = systems[arm]
        linear_terms = systems[arm, LINEAR_TERMS_ROW]
        for j in range(dimension):
            linear_terms[j] = 0.0
            for power in range(POLYNOMIAL_TERMS):
                linear_terms[j] += (
                    weight * basis[j, power] * tail_sums[arm, int(basis[j, SUPPORT_START]), power]
                )
            for k in range(j + 1):
                start = int(max(basis[j, SUPPORT_START], basis[k, SUPPORT_START]))
                cross_product = 0.0
                for j_power in range(POLYNOMIAL_TERMS):
                    for k_power in range(POLYNOMIAL_TERMS):
                        coefficient = basis[j, j_power] * basis[k, k_power]
                        cross_product += coefficient * moments[arm, start, j_power + k_power]
                precision[j, k] = weight * cross_product
            precision[j, j] += prior_precision[AMOUNT, min(j, LINEAR)]
        log_evidence -= 0.5 * factor_cholesky(precision, dimension)
        solve_lower_triangular(precision, linear_terms, dimension)
        for j in range(dimension):
            log_evidence += 0.5 * linear_terms[j] * linear_terms[j]
    return log_evidence


@compile_reproducible
def _propose_knots(
    rng: np.random.Generator, knots: Floats, knot_count: int, times: Floats, knot_rate: float
) -> tuple[int, float]:
    """Modify `knots` in place. Return the new count and the log prior and proposal ratio."""
    move_variate = rng.random()
    knot_index = int(rng.random() * knot_count)
    uniform_time = times[0] + rng.random() * (times[-1] - times[0])
    if move_variate < BIRTH_THRESHOLD:
        if knot_count == MAX_KNOTS:
            return knot_count, -math.inf
        # The location is drawn from its prior, so only the Poisson ratio remains.
        knots[knot_count] = uniform_time
        return knot_count + 1, math.log(knot_rate / (knot_count + 1))
    if move_variate < DEATH_THRESHOLD:
        knots[knot_index] = knots[knot_count - 1]
        return knot_count - 1, math.log(knot_count / knot_rate) if knot_count > 1 else -math.inf
    step_size = MAX_RELOCATION_SD * MIN_RELOCATION_SD_RATIO ** (rng.random() ** 2)
    step = step_size * draw_standard_normal(rng)
    is_uniform = move_variate < UNIFORM_RELOCATION_THRESHOLD
    knots[knot_index] = uniform_time if is_uniform else knots[knot_index] + step
    return knot_count, 0.0 if times[0] <= knots[knot_index] <= times[-1] else -math.inf


@compile_reproducible
def _fill_tail_sums(cell_sums: Floats, times: Floats, tail_sums: Floats) -> None:
    """Sum `cell_sums` times 1, t and t^2 over each arm's cells from each time on."""
    for arm in range(len(tail_sums)):
        for j in range(len(times) - 1, -1, -1):
            term = cell_sums[arm * len(times) + j]
            for power in range(POLYNOMIAL_TERMS):
                tail_sums[arm, j, power] = tail_sums[arm, j + 1, power] + term
                term *= times[j]


@compile_reproducible
def _draw_spline_coefficients(
    rng: np.random.Generator, state: State, systems: Floats, knot_count: int
) -> None:
    for arm in range(len(systems)):
        coefficients = systems[arm, LINEAR_TERMS_ROW]
        draw_multivariate_normal(rng, systems[arm], coefficients, POLYNOMIAL_TERMS + knot_count)
        for k in range(POLYNOMIAL_TERMS):
            state.coefficients[AMOUNT, POLYNOMIAL_TERMS * arm + k] = coefficients[k]
        for k in range(MAX_KNOTS):
            state.knot_coefficients[arm, k] = (
                coefficients[POLYNOMIAL_TERMS + k] if k < knot_count else 0.0
            )


@compile_inline
def update_spline(
    rng: np.random.Generator,
    state: State,
    workspace: Workspace,
    layout: Layout,
    priors: Priors,
    has_free_knots: bool,
) -> None:
    """Update the knots, and then draw each arm's spline, given `workspace.cell_sums`."""
    times = layout.times
    arm_count = len(state.sigma)
    knots = state.knots
    tail_sums = np.zeros((arm_count, len(times) + 1, POLYNOMIAL_TERMS))
    _fill_tail_sums(workspace.cell_sums, times, tail_sums)
    basis = np.zeros((MAX_BASIS_FUNCTIONS, SUPPORT_START + 1))
    basis[CONSTANT, CONSTANT] = basis[LINEAR, LINEAR] = basis[QUADRATIC, QUADRATIC] = 1.0
    systems = np.zeros((arm_count, LINEAR_TERMS_ROW + 1, MAX_BASIS_FUNCTIONS))
    knot_count = int(state.n_knots[0])
    proposal = np.zeros(MAX_KNOTS)
    log_evidence = _compute_log_evidence(
        knots, knot_count, layout, workspace, tail_sums, basis, systems
    )
    for _ in range(
        MIN_MOVES + workspace.row_buffers.shape[1] // ROWS_PER_MOVE if has_free_knots else 0
    ):
        for k in range(knot_count):
            proposal[k] = knots[k]
        proposed_count, log_ratio = _propose_knots(
            rng, proposal, knot_count, times, priors.knot_rate
        )
        if log_ratio > -math.inf:
            proposed_log_evidence = _compute_log_evidence(
                proposal, proposed_count, layout, workspace, tail_sums, basis, systems
            )
            if accept_proposal(rng, proposed_log_evidence - log_evidence + log_ratio):
                knot_count = proposed_count
                log_evidence = proposed_log_evidence
                for k in range(knot_count):
                    knots[k] = proposal[k]
    state.n_knots[0] = knot_count
    # A rejected proposal leaves its own factors in `systems`.
    _compute_log_evidence(knots, knot_count, layout, workspace, tail_sums, basis, systems)
    _draw_spline_coefficients(rng, state, systems, knot_count)


@compile_reproducible
def fill_curve(state: State, part_index: int, times: Floats, curve: Floats) -> None:
    """Fill `curve` with the polynomial and knot terms of each cell."""
    knot_count = int(state.n_knots[0]) if part_index == AMOUNT else 0
    coefficients = state.coefficients[part_index]
    for arm in range(len(state.sigma)):
        intercept = coefficients[POLYNOMIAL_TERMS * arm + CONSTANT]
        linear = coefficients[POLYNOMIAL_TERMS * arm + LINEAR]
        quadratic = coefficients[POLYNOMIAL_TERMS * arm + QUADRATIC]
        for j in range(len(times)):
            time = times[j]
            value = intercept + time * (linear + time * quadratic)
            for k in range(knot_count):
                value += state.knot_coefficients[arm, k] * max(time - state.knots[k], 0.0) ** 2
            curve[arm * len(times) + j] = value
