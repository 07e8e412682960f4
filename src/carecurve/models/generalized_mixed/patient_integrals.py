"""Integrate out one or two random effects per patient, by adaptive Gauss-Hermite quadrature.

The effects are standard normal vectors e, which enter a row's predictor as z'Le, so a variance of
0 is an interior point. Arrays of effects have shape (2, ...). With one effect, the second is 0.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from carecurve.models.generalized_mixed.families import (
    DENSITY_TERM_COUNT,
    LOG_DENSITY,
    SCORE,
    Family,
)
from carecurve.models.generalized_mixed.row_kernels import (
    EXPECTATION_COUNT,
    GRADIENT_0,
    GRADIENT_1,
    LOG_POSTERIOR,
    POSTERIOR_TERM_COUNT,
    PRECISION_00,
    PRECISION_11,
    add_expectations,
    add_posterior_terms,
    compute_linear_predictor,
    sum_by_patient,
)
from carecurve.numerics.arrays import Floats, Ints

# The bound on the Newton decrement at a posterior mode.
MODE_TOLERANCE = 1e-5
MAX_NEWTON_ITERATIONS = 60
# In posterior standard deviations.
FINITE_DIFFERENCE_STEP = 0.02


@dataclass(frozen=True)
class QuadratureRule:
    """A product rule for the bivariate standard normal distribution."""

    points: Floats
    """Shape (2, nodes). The second coordinate varies fastest."""
    weights: Floats
    node_counts: tuple[int, int]


@cache
def build_hermite_rule(first_node_count: int, second_node_count: int) -> QuadratureRule:
    first_points, first_weights = hermegauss(first_node_count)
    second_points, second_weights = hermegauss(second_node_count)
    return QuadratureRule(
        points=np.array(
            [np.repeat(first_points, second_node_count), np.tile(second_points, first_node_count)]
        ),
        weights=np.outer(first_weights, second_weights).ravel() / (2 * np.pi),
        node_counts=(first_node_count, second_node_count),
    )


@dataclass(frozen=True)
class ConditionalPart:
    """The rows of one response part, given the parameters and cluster effects.

    The patients repeat for each cluster node of a batch. Only `response` is not repeated.
    """

    family: Family
    family_parameters: Floats
    response: Floats
    offset: Floats
    loading: Floats
    """Shape (2, rows): L'z."""
    patient_offsets: Ints
    """The first row of each patient, then the row count."""
    has_second_effect: bool

    def compute_density_terms(self, effects: Floats) -> Floats:
        """Return the family's density terms at `effects`, shape (2, nodes, patients)."""
        predictor = compute_linear_predictor(
            self.offset, self.loading, np.ascontiguousarray(effects), self.patient_offsets
        )
        node_count = len(predictor)
        predictor = predictor.reshape(-1, len(self.response))
        terms = np.empty((DENSITY_TERM_COUNT, *predictor.shape))
        self.family.fill_density_terms(self.response, self.family_parameters, predictor, terms)
        return terms.reshape(DENSITY_TERM_COUNT, node_count, -1)


class PartPosterior(NamedTuple):
    """The distinct nodes of one part, their posterior weights, and its density terms there."""

    nodes: Floats
    weights: Floats
    terms: Floats


class PatientPosterior(NamedTuple):
    """The quadrature of each patient's effects."""

    log_likelihoods: Floats
    nodes: Floats
    weights: Floats
    """Shape (nodes, patients)."""
    parts: list[PartPosterior]


def _compute_posterior_terms(parts: list[ConditionalPart], effects: Floats) -> Floats:
    """Return each patient's log posterior and its derivatives at `effects`, shape (2, patients)."""
    terms = np.zeros((POSTERIOR_TERM_COUNT, effects.shape[1]))
    terms[LOG_POSTERIOR] = -0.5 * (effects * effects).sum(axis=0)
    terms[GRADIENT_0 : GRADIENT_1 + 1] = -effects
    terms[PRECISION_00] = terms[PRECISION_11] = 1.0
    for part in parts:
        density_terms = part.compute_density_terms(effects[:, None])
        add_posterior_terms(density_terms, part.loading, part.patient_offsets, terms)
    return terms


def update_modes(parts: list[ConditionalPart], modes: Floats) -> Floats:
    """Overwrite `modes` with the posterior modes, and return the packed Cholesky factors, shape
    (3, patients), of the Laplace covariances.

    Every family is log-concave, so the damped Newton iteration converges.
    """
    terms = _compute_posterior_terms(parts, modes)
    damping = np.ones(modes.shape[1])
    for _ in range(MAX_NEWTON_ITERATIONS):
        # g is the gradient and h the negative Hessian. h - I is positive semidefinite, which gives
        # a lower bound on the determinant that guards against rounding error.
        log_posterior, g0, g1, h00, h01, h11 = terms
        determinant = np.maximum(h00 * h11 - h01 * h01, h00 + h11 - 1)
        step = np.array([h11 * g0 - h01 * g1, h00 * g1 - h01 * g0]) / determinant
        if not (step[0] * g0 + step[1] * g1).max() > MODE_TOLERANCE**2:
            break
        trial_modes = modes + damping * step
        trial_terms = _compute_posterior_terms(parts, trial_modes)
        is_accepted = trial_terms[LOG_POSTERIOR] >= log_posterior - 1e-7 * (
            1 + np.abs(log_posterior)
        )
        np.copyto(modes, trial_modes, where=is_accepted)
        np.copyto(terms, trial_terms, where=is_accepted)
        damping = np.where(is_accepted, np.minimum(2 * damping, 1), damping / 4)
    first_sd = np.sqrt(h11 / determinant)
    return np.array([first_sd, -h01 / determinant / first_sd, 1 / np.sqrt(h11)])


def compute_adaptive_nodes(centers: Floats, factors: Floats, rule: QuadratureRule) -> Floats:
    """Return nodes, shape (2, nodes, units), from `centers`, shape (2, units), and the packed
    Cholesky `factors`, shape (3, units). A unit is a patient or a cluster."""
    first_points, second_points = rule.points[:, :, None]
    return np.array(
        [
            centers[0] + factors[0] * first_points,
            centers[1] + factors[1] * first_points + factors[2] * second_points,
        ]
    )


def compute_posterior_weights(
    log_densities: Floats, nodes: Floats, factors: Floats, rule: QuadratureRule
) -> tuple[Floats, Floats]:
    """Return each unit's log marginal likelihood, and its posterior weights by node."""
    log_rule_weights = np.log(rule.weights) + 0.5 * (rule.points**2).sum(axis=0)
    log_weights = log_densities - 0.5 * (nodes[0] ** 2 + nodes[1] ** 2) + log_rule_weights[:, None]
    max_log_weight = log_weights.max(axis=0)
    weights = np.exp(log_weights - max_log_weight)
    total_weight = weights.sum(axis=0)
    return max_log_weight + np.log(total_weight * factors[0] * factors[2]), weights / total_weight


def compute_patient_posterior(
    parts: list[ConditionalPart], modes: Floats, factors: Floats, rule: QuadratureRule
) -> PatientPosterior:
    """Apply `rule` to each patient, centered on `modes` and scaled by `factors`."""
    nodes = compute_adaptive_nodes(modes, factors, rule)
    first_count, second_count = rule.node_counts
    patient_count = modes.shape[1]
    # A part without the second effect needs one evaluation per value of the first.
    nodes_by_part = [
        np.ascontiguousarray(nodes if part.has_second_effect else nodes[:, ::second_count])
        for part in parts
    ]
    terms_by_part = [
        part.compute_density_terms(part_nodes) for part, part_nodes in zip(parts, nodes_by_part)
    ]
    log_densities = np.zeros((first_count, second_count, patient_count))
    for part, terms in zip(parts, terms_by_part):
        part_log_densities = sum_by_patient(terms[LOG_DENSITY], part.patient_offsets)
        log_densities += part_log_densities.reshape(first_count, -1, patient_count)
    log_likelihoods, weights = compute_posterior_weights(
        log_densities.reshape(-1, patient_count), nodes, factors, rule
    )
    first_weights = weights.reshape(first_count, second_count, -1).sum(axis=1)
    part_posteriors = [
        PartPosterior(part_nodes, weights if part.has_second_effect else first_weights, terms)
        for part, terms, part_nodes in zip(parts, terms_by_part, nodes_by_part)
    ]
    return PatientPosterior(log_likelihoods, nodes, weights, part_posteriors)


def compute_expectations(part: ConditionalPart, posterior: PartPosterior) -> Floats:
    """Return the posterior expectations of the scores, shape (EXPECTATION_COUNT, rows)."""
    nodes, weights, terms = posterior
    expectations = np.zeros((EXPECTATION_COUNT, len(part.offset)))
    add_expectations(terms, weights, nodes, part.patient_offsets, expectations)
    return expectations


def integrate_patients(
    parts: list[ConditionalPart], modes: Floats, factors: Floats, rule: QuadratureRule
) -> tuple[Floats, list[Floats]]:
    """Return each patient's log likelihood and each part's expectations by row."""
    posterior = compute_patient_posterior(parts, modes, factors, rule)
    expectations = list(map(compute_expectations, parts, posterior.parts))
    if len(parts) == 1 and rule.node_counts[1] == 1:
        _add_node_derivatives(parts[0], modes[0], factors[0], *posterior.parts[0], expectations[0])
    return posterior.log_likelihoods, expectations


def _compute_posterior_score(part: ConditionalPart, terms: Floats, effects: Floats) -> Floats:
    """Return the derivative of the log posterior in the first effect, by node and patient."""
    likelihood_score = sum_by_patient(terms[SCORE] * part.loading[0], part.patient_offsets)
    return np.asarray(likelihood_score - effects[0])


def _add_node_derivatives(
    part: ConditionalPart,
    modes: Floats,
    scales: Floats,
    nodes: Floats,
    weights: Floats,
    terms: Floats,
    expectations: Floats,
) -> None:
    """Add the gradient term that results from the dependence of `nodes` on the parameters.

    The term is 0 for an exact rule, but not when a large variance skews the integrand. It is a
    combination of the score's derivatives at the mode, computed with a three-point stencil.
    """
    weighted_scores = weights * _compute_posterior_score(part, terms, nodes)
    center_derivative = weighted_scores.sum(axis=0)
    log_scale_derivative = 1 + (weighted_scores * (nodes[0] - modes)).sum(axis=0)
    step = FINITE_DIFFERENCE_STEP
    stencil = np.zeros((2, 3, len(scales)))
    stencil[0] = modes + step * scales * np.array([[-1], [0], [1]])
    stencil_terms = part.compute_density_terms(stencil)
    stencil_scores = _compute_posterior_score(part, stencil_terms, stencil)
    third_derivative = np.array([1, -2, 1]) @ stencil_scores * scales / step**2
    odd_weight = (center_derivative * scales + 0.5 * log_scale_derivative * third_derivative) / (
        2 * step
    )
    even_weight = 0.5 * log_scale_derivative / step**2
    stencil_weights = np.array(
        [even_weight - odd_weight, -2 * even_weight, even_weight + odd_weight]
    )
    add_expectations(stencil_terms, stencil_weights, stencil, part.patient_offsets, expectations)
