"""Initial values for a model with cluster effects, at the cost of one cluster node per iteration.

Each iteration expands every cluster's log likelihood to second order in the parameters and in the
cluster's own effects. That gives a linear mixed model, whose maximum is the next iterate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from carecurve.models.generalized_mixed.information import compute_louis_information
from carecurve.models.generalized_mixed.quadrature import (
    GeneralizedMixedModel,
    MarginalLikelihood,
    count_effects,
)
from carecurve.numerics.arrays import Floats

PATIENT_NODE_COUNT = 5
MAX_ITERATIONS = 10
# The iteration stops after a step that changes no parameter or cluster effect by more than this.
STEP_TOLERANCE = 0.2
# The bound on clusters x parameters x parameters, which limits memory.
MAX_INFORMATION_SIZE = 20_000_000


class _Solution(NamedTuple):
    """The maximum of an expansion for one cluster factor C, whose effects are Ce."""

    loss: float
    factor_gradient: Floats
    step: Floats
    means: Floats
    """The posterior means of e, shape (clusters, effects)."""
    covariances: Floats


@dataclass(frozen=True)
class _Expansion:
    """The log likelihood in the parameters' step and the cluster effects, expanded about 0."""

    score: Floats
    information: Floats
    effect_scores: Floats
    """Shape (clusters, effects)."""
    effect_information: Floats
    cross_information: Floats
    """Shape (clusters, effects, parameters)."""

    def solve_step(self, factor: Floats) -> _Solution:
        """Integrate out the cluster effects, and maximize over the step."""
        scaled_information = self.effect_information @ factor
        precisions = np.eye(len(factor)) + factor.T @ scaled_information
        covariances = np.linalg.inv(precisions)
        scores = self.effect_scores @ factor
        cross_information = factor.T @ self.cross_information
        slopes = covariances @ cross_information
        stacked_slopes = slopes.reshape(scores.size, -1)
        information = (
            self.information - cross_information.reshape(scores.size, -1).T @ stacked_slopes
        )
        score = self.score - scores.ravel() @ stacked_slopes
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        step = eigenvectors @ (score @ eigenvectors / np.maximum(np.abs(eigenvalues), 0.01))
        null_means = (covariances @ scores[..., None])[..., 0]
        means = null_means - slopes @ step
        log_determinant = np.linalg.slogdet(precisions)[1].sum()
        loss = (log_determinant - score @ step - (scores * null_means).sum()) / 2
        residuals = self.effect_scores - self.cross_information @ step
        residuals -= (scaled_information @ means[..., None])[..., 0]
        gradient = (scaled_information @ covariances).sum(axis=0) - residuals.T @ means
        return _Solution(loss, gradient, step, means, covariances)

    def estimate_factor(self, initial_factor: Floats) -> Floats:
        """Return the cluster factor that maximizes the profile likelihood."""
        from scipy.optimize import minimize

        indices = np.tril_indices(len(initial_factor))
        factor = initial_factor.copy()
        # A diagonal entry of 0 is a stationary point.
        np.fill_diagonal(
            factor, np.copysign(np.abs(factor.diagonal()).clip(0.05), factor.diagonal())
        )
        # L-BFGS-B's first step has length 1, so the variables are in tenths.
        scale = 0.1

        def compute_loss(entries: Floats) -> tuple[float, Floats]:
            factor[indices] = scale * entries
            solution = self.solve_step(factor)
            return solution.loss, scale * solution.factor_gradient[indices]

        options = {"gtol": 1e-3, "ftol": 0.0, "maxfun": 40}
        result = minimize(
            compute_loss, factor[indices] / scale, jac=True, method="L-BFGS-B", options=options
        )
        factor[indices] = scale * result.x
        return factor


@np.errstate(all="ignore")
def initialize_clustered_fit(likelihood: MarginalLikelihood, initial_parameters: Floats) -> Floats:
    """Return parameters near the maximum, and center the nodes of `likelihood` for them.

    Return `initial_parameters` if the model has no cluster effects or the iteration fails.
    """
    model = likelihood.model
    factor_indices = model.free_factor_indices[1]
    effect_count = count_effects(model.cluster_node_counts)
    cluster_count = int(model.cluster_index.max()) + 1
    if not effect_count or cluster_count * len(initial_parameters) ** 2 > MAX_INFORMATION_SIZE:
        return initial_parameters
    conditional = _ConditionalLikelihood(model, effect_count)
    parameters = initial_parameters[: -len(factor_indices[0])]
    factor = model.unpack_parameters(initial_parameters).cluster_factor[
        :effect_count, :effect_count
    ]
    effects = np.zeros((cluster_count, effect_count))
    try:
        for _ in range(MAX_ITERATIONS):
            expansion = conditional.build_expansion(parameters, effects)
            factor = expansion.estimate_factor(factor)
            solution = expansion.solve_step(factor)
            effect_steps = solution.means @ factor.T - effects
            step_length = np.abs(np.append(solution.step, effect_steps / 2)).max()
            if not np.isfinite(step_length):
                break
            parameters = parameters + solution.step / max(1, step_length)
            effects = effects + effect_steps / max(1, step_length)
            if step_length < STEP_TOLERANCE:
                likelihood.center_nodes(solution.means, np.linalg.cholesky(solution.covariances))
                return np.append(parameters, factor[factor_indices])
    except np.linalg.LinAlgError:
        pass
    return initial_parameters


class _ConditionalLikelihood:
    """The likelihood of a model given its cluster effects, on a low-order patient rule.

    Each part's design gains the cluster loadings, whose coefficients are 0 and give the derivatives
    in the effects, and a last column for the effects' contribution, whose coefficient is 1.
    """

    def __init__(self, model: GeneralizedMixedModel, effect_count: int) -> None:
        parts = []
        is_added = []
        for part in model.parts:
            loading = part.cluster_loading[:effect_count].T
            design = np.column_stack([part.design, loading, np.zeros(len(loading))])
            parts.append(replace(part, design=design))
            is_added += [False] * part.design.shape[1] + [True] * (effect_count + 1)
            is_added += [False] * part.family.n_parameters
        self._is_added = np.array(is_added + [False] * len(model.free_factor_indices[0][0]))
        first_count, second_count = (
            PATIENT_NODE_COUNT if count > 1 else 1 for count in model.patient_node_counts
        )
        self._likelihood = MarginalLikelihood(
            replace(
                model,
                parts=tuple(parts),
                patient_node_counts=(first_count, second_count),
                cluster_node_counts=(1, 1),
            )
        )

    def build_expansion(self, parameters: Floats, effects: Floats) -> _Expansion:
        """Expand about `parameters` and `effects`, shape (clusters, effects)."""
        model = self._likelihood.model
        cluster_count, effect_count = effects.shape
        for part in model.parts:
            row_effects = effects[model.cluster_index[part.patient_index]]
            part.design[:, -1] = (part.design[:, -effect_count - 1 : -1] * row_effects).sum(axis=1)
        identity = np.eye(len(self._is_added))
        parameter_map = identity[~self._is_added]
        added_map = identity[self._is_added].reshape(len(model.parts), effect_count + 1, -1).sum(0)
        effect_map = added_map[:-1]
        self._likelihood.compute_value_and_gradient(parameters @ parameter_map + added_map[-1])
        information, _, scores = compute_louis_information(
            self._likelihood, np.arange(cluster_count), model.patient_node_counts
        )
        scores += (information @ (effects @ effect_map)[..., None])[..., 0]
        return _Expansion(
            score=parameter_map @ scores.sum(axis=0),
            information=parameter_map @ information.sum(axis=0) @ parameter_map.T,
            effect_scores=scores @ effect_map.T,
            effect_information=effect_map @ information @ effect_map.T,
            cross_information=effect_map @ information @ parameter_map.T,
        )
