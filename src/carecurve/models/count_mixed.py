"""Poisson and negative binomial models with a normal random intercept for each patient.

A patient's log rate is x'beta + sd * z, with z standard normal, so an SD of 0 is an interior point.
The likelihood is integrated by adaptive Gauss-Hermite quadrature. Its Hessian is the posterior mean
of the conditional Hessian plus the posterior covariance of the score, so Newton's method needs one
pass over the data per step. The parameter vector is beta, sd and, for the negative binomial, the
log of the shape: given the mean m, the variance is m + m^2 / shape.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from carecurve.core.errors import ConvergenceError
from carecurve.models.poisson import CountRows, solve_estimating_equations
from carecurve.numerics.arrays import Floats, Ints

NODE_COUNT = 15
# Arrays of shape (nodes, rows) stay in the processor's cache at this many rows.
BLOCK_ROW_COUNT = 2048
MAX_ITERATIONS = 60
MAX_STEP_HALVINGS = 12
# On the Newton decrement, which is the squared distance to the maximum in standard errors.
CONVERGENCE_TOLERANCE = 1e-6
# Within this decrement a step is accepted, because quadrature error can exceed its gain.
FULL_STEP_DECREMENT = 0.01
MODE_TOLERANCE = 1e-3
MAX_STEP = 1.5
MIN_EIGENVALUE = 1e-8
INITIAL_SD = 0.8
INITIAL_LOG_SHAPE = 1.0
# Above this, the negative binomial is taken to be at its limit, the Poisson distribution.
MAX_LOG_SHAPE = 12.0


@dataclass(frozen=True)
class CountMixedFit:
    """A maximum likelihood fit. Its covariance is valid only if the model is."""

    coefficients: Floats
    covariance: Floats
    patient_variance: float
    overdispersion: float
    """1 / shape, which is 0 for the Poisson distribution."""
    log_likelihood: float


class _Derivatives(NamedTuple):
    log_likelihood: float
    gradient: Floats
    hessian: Floats


@dataclass
class _Block:
    """The rows of consecutive patients, with the posterior modes of z from the last evaluation."""

    counts: Floats
    log_exposures: Floats
    design_matrix: Floats
    patient_indices: Ints
    first_row_indices: Ints
    modes: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.modes = np.zeros(len(self.first_row_indices))

    def sum_by_patient(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.first_row_indices, axis=-1)


def fit_count_mixed_models(rows: CountRows) -> tuple[CountMixedFit, CountMixedFit]:
    """Return the Poisson and the negative binomial fit. `rows` must be ordered by patient."""
    blocks = list(_iterate_blocks(rows))
    scales = np.sqrt((rows.design_matrix**2).mean(axis=0))
    for block in blocks:
        block.design_matrix = block.design_matrix / scales
    initial_parameters = np.append(solve_estimating_equations(rows) * scales, INITIAL_SD)
    parameters, derivatives = _maximize_likelihood(blocks, initial_parameters)
    poisson = _build_fit(parameters, derivatives, scales)
    # An SD of 0 is a stationary point, so the second fit must not start there.
    parameters[-1] = max(abs(parameters[-1]), INITIAL_SD / 4)
    parameters, derivatives = _maximize_likelihood(blocks, np.append(parameters, INITIAL_LOG_SHAPE))
    if parameters[-1] > MAX_LOG_SHAPE or derivatives.log_likelihood < poisson.log_likelihood:
        return poisson, poisson
    return poisson, _build_fit(parameters, derivatives, scales)


def _iterate_blocks(rows: CountRows) -> Iterator[_Block]:
    is_first = np.diff(rows.patient_indices, prepend=-1) != 0
    offsets = np.append(np.flatnonzero(is_first), len(is_first))
    boundaries = offsets[np.searchsorted(offsets, np.arange(0, len(is_first), BLOCK_ROW_COUNT))]
    for start, stop in pairwise(np.unique([*boundaries, len(is_first)])):
        yield _Block(
            rows.counts[start:stop],
            np.log(rows.exposures[start:stop]),
            rows.design_matrix[start:stop],
            np.cumsum(is_first[start:stop]) - 1,
            np.flatnonzero(is_first[start:stop]),
        )


def _build_fit(parameters: Floats, derivatives: _Derivatives, scales: Floats) -> CountMixedFit:
    column_count = len(scales)
    eigenvalues, eigenvectors = np.linalg.eigh(-derivatives.hessian)
    factor = eigenvectors[:column_count] / np.sqrt(np.abs(eigenvalues).clip(min=MIN_EIGENVALUE))
    factor /= scales[:, None]
    sd, *log_shapes = parameters[column_count:]
    return CountMixedFit(
        parameters[:column_count] / scales,
        factor @ factor.T,
        patient_variance=float(sd**2),
        overdispersion=float(np.exp(-log_shapes[0])) if log_shapes else 0.0,
        log_likelihood=derivatives.log_likelihood,
    )


def _maximize_likelihood(blocks: list[_Block], parameters: Floats) -> tuple[Floats, _Derivatives]:
    def compute_derivatives(values: Floats) -> _Derivatives:
        terms = zip(*(_integrate_block(block, values) for block in blocks))
        return _Derivatives._make(map(sum, terms))

    has_shape = len(parameters) > blocks[0].design_matrix.shape[1] + 1
    current = compute_derivatives(parameters)
    for _ in range(MAX_ITERATIONS):
        if not np.isfinite(current.hessian).all():
            break
        # Absolute eigenvalues give an ascent direction where the likelihood is not concave.
        eigenvalues, eigenvectors = np.linalg.eigh(current.hessian)
        step = eigenvectors @ (
            current.gradient @ eigenvectors / np.abs(eigenvalues).clip(min=MIN_EIGENVALUE)
        )
        decrement = current.gradient @ step
        if decrement < CONVERGENCE_TOLERANCE or (has_shape and parameters[-1] > MAX_LOG_SHAPE):
            return parameters, current
        step /= max(np.abs(step).max() / MAX_STEP, 1)
        for _ in range(MAX_STEP_HALVINGS):
            candidate = compute_derivatives(parameters + step)
            if candidate.log_likelihood > current.log_likelihood or decrement < FULL_STEP_DECREMENT:
                break
            step /= 2
        else:
            break
        parameters = parameters + step
        current = candidate
    raise ConvergenceError("Newton's method did not converge for the mixed model of the counts.")


def _compute_scores(counts: Floats, means: Floats, shape: float | None) -> tuple[Floats, Floats]:
    """Return the log density's first derivative in the log mean, and minus its second."""
    if shape is None:
        return counts - means, means
    fractions = means / (shape + means)
    expected_counts = (counts + shape) * fractions
    return counts - expected_counts, expected_counts * (1 - fractions)


def _update_modes(block: _Block, predictors: Floats, sd: float, shape: float | None) -> Floats:
    """Move `block.modes` to the posterior modes, and return the posterior SDs there."""
    max_step = 1 / max(abs(sd), MIN_EIGENVALUE)
    for _ in range(MAX_ITERATIONS):
        means = np.exp(predictors + (sd * block.modes)[block.patient_indices])
        scores, weights = _compute_scores(block.counts, means, shape)
        precisions = 1 + sd**2 * block.sum_by_patient(weights)
        steps = (sd * block.sum_by_patient(scores) - block.modes) / precisions
        block.modes = block.modes + steps.clip(-max_step, max_step)
        if (steps**2 * precisions).max() < MODE_TOLERANCE**2:
            break
    return np.asarray(1 / np.sqrt(precisions))


def _integrate_block(block: _Block, parameters: Floats) -> _Derivatives:
    """Return the derivatives of the block's likelihood. Arrays have one row for each node."""
    from scipy.special import gammaln

    counts = block.counts
    columns = block.design_matrix.T
    column_count = len(columns)
    sd, *log_shapes = parameters[column_count:]
    shape = float(np.exp(log_shapes[0])) if log_shapes else None
    predictors = block.log_exposures + parameters[:column_count] @ columns
    posterior_sds = _update_modes(block, predictors, sd, shape)
    nodes = block.modes + _NODES[:, None] * posterior_sds
    means = np.exp(predictors) * np.exp(sd * nodes)[:, block.patient_indices]
    scores, weights = _compute_scores(counts, means, shape)
    constant = counts @ predictors - gammaln(counts + 1).sum()
    penalties = means
    if shape is not None:
        log_ratios = np.log1p(means / shape)
        penalties = (counts + shape) * log_ratios
        log_gammas, digammas, trigammas = _compute_gamma_differences(counts, shape)
        constant += log_gammas.sum() - counts.sum() * np.log(shape)
    log_terms = sd * nodes * block.sum_by_patient(counts) - block.sum_by_patient(penalties)
    log_terms += _LOG_WEIGHTS[:, None] - nodes**2 / 2
    max_terms = log_terms.max(axis=0)
    posterior = np.exp(log_terms - max_terms)
    totals = posterior.sum(axis=0)
    posterior /= totals
    log_likelihood = constant + (max_terms + np.log(totals * posterior_sds)).sum()

    def compute_mean_derivatives(values: Floats, node_weights: Floats) -> Floats:
        """Return the sum of `values` times the derivatives of the log mean in beta and sd."""
        row_values = np.einsum("kr,kr->r", values, node_weights[:, block.patient_indices])
        return np.append(
            columns @ row_values, np.vdot(block.sum_by_patient(values), node_weights * nodes)
        )

    node_scores = [block.sum_by_patient(scores * column) for column in columns]
    node_scores.append(nodes * block.sum_by_patient(scores))
    hessian = np.zeros((len(parameters), len(parameters)))
    mean_weights = np.einsum("kr,kr->r", weights, posterior[:, block.patient_indices])
    hessian[:column_count, :column_count] = -(columns * mean_weights) @ columns.T
    sd_row = -compute_mean_derivatives(weights, posterior * nodes)
    hessian[column_count, : column_count + 1] = hessian[: column_count + 1, column_count] = sd_row
    if shape is not None:
        shape_terms = shape * (digammas - log_ratios)
        node_scores.append(block.sum_by_patient(shape_terms - scores))
        scaled_fractions = shape * means / (shape + means)
        cross_terms = weights - scaled_fractions
        hessian[-1, :-1] = hessian[:-1, -1] = compute_mean_derivatives(cross_terms, posterior)
        curvatures = block.sum_by_patient(shape_terms + scaled_fractions - cross_terms)
        hessian[-1, -1] = np.vdot(curvatures, posterior) + shape**2 * trigammas.sum()
    stacked_scores = np.array(node_scores)
    patient_scores = np.einsum("pki,ki->pi", stacked_scores, posterior)
    deviations = (stacked_scores - patient_scores[:, None]) * np.sqrt(posterior)
    deviations = deviations.reshape(len(parameters), -1)
    return _Derivatives(
        float(log_likelihood), patient_scores.sum(axis=1), hessian + deviations @ deviations.T
    )


def _compute_gamma_differences(counts: Floats, shape: float) -> Floats:
    """Return f(count + shape) - f(shape), for f the log gamma function and two derivatives."""
    from scipy.special import digamma, gammaln, zeta

    distinct_counts, indices = np.unique(counts, return_inverse=True)
    arguments = np.append(0, distinct_counts) + shape
    values = np.array([gammaln(arguments), digamma(arguments), zeta(2, arguments)])
    return np.asarray((values[:, 1:] - values[:, :1])[:, indices])


_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(NODE_COUNT)
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum()) + _NODES**2 / 2
