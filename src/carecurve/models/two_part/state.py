"""One chain's parameters and workspace."""

import math
from typing import NamedTuple

import numpy as np

from carecurve.models.two_part.layout import POLYNOMIAL_TERMS
from carecurve.models.two_part.model import MAX_KNOTS, MIN_CLUSTERS_TO_MARGINALIZE, TwoPartModel
from carecurve.models.two_part.variates import MAX_STEP_SIZE
from carecurve.numerics.arrays import Floats

# Indices of the two parts, and of a cluster's three random effects. They are NumPy integers because
# Numba compiles a callee once for each distinct Python integer that is passed to it.
USE, AMOUNT, TREND = np.arange(3)
# Indices of a, b and c in a Cholesky factor (see `State`).
USE_SD, AMOUNT_LOADING, AMOUNT_CONDITIONAL_SD = range(3)
# Rows of `Workspace.row_buffers`. They hold the linear predictor, then the amount's residuals; the
# terms of the predictor that a move scales; the ranks of the latent variables; the response of the
# conditionally Gaussian model; and the constant 1.
PREDICTORS, SCALED_TERMS, RANKS, RESPONSES, ONES = range(5)


class State(NamedTuple):
    """The recorded parameters. Each is a view of one vector, which is copied to record a draw.

    A 2 x 2 covariance is stored as its Cholesky factor (a, b, c). For independent standard normal
    e1 and e2, the use effect is a e1 and the amount effect is b e1 + c e2.
    """

    coefficients: Floats  # (parts, p)
    n_knots: Floats  # (1,)
    knots: Floats  # (MAX_KNOTS,)
    knot_coefficients: Floats  # (arms, MAX_KNOTS)
    sigma: Floats  # (arms,): the scale of the skew-normal error
    delta: Floats  # (arms,): its skewness parameter, from -1 to 1
    patient_factor: Floats  # (arms, 3)
    cluster_factor: Floats  # (3,)
    trend_sd: Floats  # (1,)
    coefficient_variance: Floats  # (parts,)
    cluster_effects: Floats  # (3, clusters)


class Workspace(NamedTuple):
    """Unrecorded parameters, proposal step sizes, and buffers that every sweep reuses."""

    patient_effects: Floats  # (parts, patients)
    latents: Floats  # (parts, rows): magnitudes of the probit and half-normal latent variables
    covariate_terms: Floats  # (parts, patients): of the time-constant covariates
    step_sizes: Floats  # (parts, arms + 1): for each arm, then for moves of all arms at once
    covariance_step_sizes: Floats  # (arms + 1, 4): for each arm's patients, then for clusters
    prior_precision: Floats  # (parts, p)
    error_precision: Floats  # (arms,): of the amount, given its half-normal latent variable
    row_buffers: Floats  # (5, rows): PREDICTORS to ONES
    patient_buffer: Floats  # (parts, patients): temporary values
    patient_sums: Floats  # (3, patients): weighted responses, by USE, AMOUNT and TREND
    linear_terms: Floats  # (parts, p): X' W times the response
    fitted_curve: Floats  # (cells,)
    cell_sums: Floats  # (cells,): the spline's partial residuals


def _get_parameter_shapes(model: TwoPartModel) -> list[tuple[int, ...]]:
    """Return the shape of each field of `State`, in field order."""
    arm_count, column_count = model.use.gram_matrices.shape[:2]
    shapes = {
        "coefficients": (2, column_count),
        "n_knots": (1,),
        "knots": (MAX_KNOTS,),
        "knot_coefficients": (arm_count, MAX_KNOTS),
        "sigma": (arm_count,),
        "delta": (arm_count,),
        "patient_factor": (arm_count, 3),
        "cluster_factor": (3,),
        "trend_sd": (1,),
        "coefficient_variance": (2,),
        "cluster_effects": (3, max(model.structure.cluster_count, 1)),
    }
    return [shapes[name] for name in State._fields]


def count_recorded_parameters(model: TwoPartModel) -> int:
    """Return the length of a draw. It includes `cluster_effects` only if the means need them."""
    lengths = [math.prod(shape) for shape in _get_parameter_shapes(model)]
    has_cluster_effects = model.structure.cluster_count < MIN_CLUSTERS_TO_MARGINALIZE
    return sum(lengths if has_cluster_effects else lengths[:-1])


def unpack_state(vectors: Floats, model: TwoPartModel) -> State:
    """Return named views of one parameter vector, or of an array of draws."""
    views = []
    offset = 0
    for shape in _get_parameter_shapes(model):
        block = vectors[..., offset : offset + math.prod(shape)]
        views.append(block.reshape(*vectors.shape[:-1], *shape) if block.size else block)
        offset += math.prod(shape)
    return State(*views)


def draw_initial_parameters(model: TwoPartModel, rng: np.random.Generator) -> Floats:
    """Return a parameter vector near a moment estimate, overdispersed so that R-hat is valid."""
    from scipy.special import ndtri

    parameters = np.zeros(sum(math.prod(shape) for shape in _get_parameter_shapes(model)))
    state = unpack_state(parameters, model)
    structure = model.structure
    log_cost = model.amount.response
    times = model.layout.times
    # Adjacent rows share a cell, so their differences estimate the scale about the curve.
    scale = max(float(np.median(np.abs(np.diff(log_cost)))), 0.05) if len(log_cost) > 1 else 1.0
    state.sigma[:] = 0.8 * scale * rng.uniform(0.8, 1.25)
    state.delta[:] = rng.uniform(-0.3, 0.3)
    use_proportion = (len(log_cost) + 0.5) / (count_rows(model) + 1)
    intercepts = slice(0, POLYNOMIAL_TERMS * structure.arm_count, POLYNOMIAL_TERMS)
    state.coefficients[USE, intercepts] = 1.3 * ndtri(use_proportion) + rng.normal(0, 0.2)
    state.patient_factor[:] = np.array([0.8, 0.0, 0.6 * scale]) * rng.uniform(0.7, 1.4, 3)
    if structure.cluster_count:
        state.cluster_factor[:] = np.array([0.4, 0.0, 0.4]) * rng.uniform(0.7, 1.4, 3)
    state.trend_sd[:] = 0.1 if structure.has_cluster_trends else 0.0
    state.coefficient_variance[:] = 1.0
    knots = rng.uniform(times[0], times[-1], 3) if structure.has_free_knots else model.knots
    state.n_knots[:] = len(knots)
    state.knots[: len(knots)] = knots
    return parameters


def allocate_workspace(model: TwoPartModel) -> Workspace:
    arm_count, column_count = model.use.gram_matrices.shape[:2]
    patient_count = len(model.layout.cluster_index)
    row_count = count_rows(model)
    cell_count = arm_count * len(model.layout.times)
    row_buffers = np.zeros((ONES + 1, row_count), np.float32)
    row_buffers[ONES] = 1
    return Workspace(
        patient_effects=np.zeros((2, patient_count)),
        latents=np.zeros((2, row_count), np.float32),
        covariate_terms=np.zeros((2, patient_count)),
        step_sizes=np.full((2, arm_count + 1), MAX_STEP_SIZE),
        covariance_step_sizes=np.full((arm_count + 1, 4), 0.1),
        prior_precision=np.zeros((2, column_count)),
        error_precision=np.zeros(arm_count),
        row_buffers=row_buffers,
        patient_buffer=np.zeros((2, patient_count)),
        patient_sums=np.zeros((3, patient_count)),
        linear_terms=np.zeros((2, column_count)),
        fitted_curve=np.zeros(cell_count),
        cell_sums=np.zeros(cell_count),
    )


def count_rows(model: TwoPartModel) -> int:
    return max(len(model.use.response), len(model.amount.response))
