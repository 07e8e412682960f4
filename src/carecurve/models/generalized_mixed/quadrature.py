"""The marginal likelihood of a generalized mixed model with patients nested in clusters."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from carecurve.core.errors import ConvergenceError
from carecurve.models.generalized_mixed.families import Family
from carecurve.models.generalized_mixed.patient_integrals import (
    ConditionalPart,
    build_hermite_rule,
    compute_adaptive_nodes,
    compute_posterior_weights,
    integrate_patients,
    update_modes,
)
from carecurve.models.generalized_mixed.row_kernels import (
    EXPECTATION_COUNT,
    MEAN_EFFECT_SCORES,
    MEAN_FAMILY_SCORE_1,
    MEAN_FAMILY_SCORE_2,
    MEAN_SCORE,
)
from carecurve.numerics.arrays import Floats, Ints, sum_by_group

# Cluster nodes are recentered only when a posterior has moved by this many standard deviations.
RECENTERING_THRESHOLD = 0.05
MAX_RECENTERING_ITERATIONS = 30
# The bound on rows x patient nodes x cluster nodes in a batch. Smaller batches add Python overhead,
# and larger ones overflow the CPU cache.
MAX_BATCH_SIZE = 100_000


def count_effects(node_counts: tuple[int, int]) -> int:
    """Return the number of random effects at a level with these `node_counts`."""
    return sum(count > 1 for count in node_counts)


@dataclass(frozen=True)
class ResponsePart:
    """The rows that share a family, sorted by patient."""

    family: Family
    response: Floats
    design: Floats
    patient_index: Ints
    patient_loading: Floats
    """Shape (2, rows): the design of the patient's two random effects."""
    cluster_loading: Floats

    def compute_family_scores(
        self, family_parameters: Floats, row_means: Floats, row_groups: Ints, group_count: int
    ) -> Floats:
        """Return each group's gradient in `family_parameters`, from the expectations by row."""
        offsets = np.bincount(row_groups, minlength=group_count).cumsum()
        group_scores = [
            self.family.compute_gradient(
                self.response[rows],
                family_parameters,
                row_means[MEAN_FAMILY_SCORE_1, rows],
                row_means[MEAN_FAMILY_SCORE_2, rows],
            )
            for rows in np.split(np.argsort(row_groups, kind="stable"), offsets[:-1])
        ]
        return np.array(group_scores)


class Parameters(NamedTuple):
    """An unpacked parameter vector. The lists have one entry per response part."""

    coefficients: list[Floats]
    family_parameters: list[Floats]
    patient_factor: Floats
    """The 2 x 2 Cholesky factor of the covariance of the patient effects."""
    cluster_factor: Floats


class PredictedEffects(NamedTuple):
    """Each patient's own effects and those of the patient's cluster, shape (2, patients)."""

    patient: Floats
    cluster: Floats

    @property
    def total(self) -> Floats:
        return self.patient + self.cluster


@dataclass(frozen=True)
class GeneralizedMixedModel:
    """The data and quadrature orders of a model.

    Its parameter vector holds the coefficients and family parameters of each part in turn, then
    the lower triangles of the patient and cluster Cholesky factors.
    """

    parts: tuple[ResponsePart, ...]
    cluster_index: Ints
    """The cluster index of each patient. All 0 if there are no cluster effects."""
    patient_node_counts: tuple[int, int]
    """The node count for each effect; 1 omits the effect."""
    cluster_node_counts: tuple[int, int]
    frequency_weights: Ints | None = None
    """The number of identical patients that each patient represents."""

    @cached_property
    def free_factor_indices(self) -> list[tuple[Ints, Ints]]:
        """The entries of the patient and cluster factors that are parameters."""
        return [
            np.tril_indices(count_effects(node_counts))
            for node_counts in (self.patient_node_counts, self.cluster_node_counts)
        ]

    def unpack_parameters(self, parameter_vector: Floats) -> Parameters:
        patient_indices, cluster_indices = self.free_factor_indices
        block_lengths = []
        for part in self.parts:
            block_lengths += [part.design.shape[1], part.family.n_parameters]
        block_lengths.append(len(patient_indices[0]))
        *part_blocks, patient_block, cluster_block = np.split(
            parameter_vector, np.cumsum(block_lengths)
        )
        patient_factor = np.zeros((2, 2))
        patient_factor[patient_indices] = patient_block
        cluster_factor = np.zeros((2, 2))
        cluster_factor[cluster_indices] = cluster_block
        return Parameters(part_blocks[::2], part_blocks[1::2], patient_factor, cluster_factor)

    def pack_parameters(self, parameters: Parameters) -> Floats:
        patient_indices, cluster_indices = self.free_factor_indices
        blocks = [
            block
            for pair in zip(parameters.coefficients, parameters.family_parameters)
            for block in pair
        ]
        blocks += [
            parameters.patient_factor[patient_indices],
            parameters.cluster_factor[cluster_indices],
        ]
        return np.concatenate(blocks)


class MarginalLikelihood:
    """Evaluates the likelihood of `model`, warm-starting the modes from the previous evaluation."""

    cluster_log_likelihoods: Floats
    """By cluster, from the last evaluation, as are the attributes below."""
    parameters: Parameters
    cluster_nodes: Floats
    """Shape (2, cluster nodes, clusters)."""
    cluster_weights: Floats
    """Shape (cluster nodes, clusters)."""
    whitened_scores: Floats
    """The posterior's score in the rule's coordinates, shape (clusters, 2, cluster nodes)."""

    def __init__(self, model: GeneralizedMixedModel) -> None:
        self.model = model
        self._patient_rule = build_hermite_rule(*model.patient_node_counts)
        self._cluster_rule = build_hermite_rule(*model.cluster_node_counts)
        node_count = len(self._cluster_rule.weights)
        node_size = len(self._patient_rule.weights) * len(model.parts[0].response)
        batch_length = max(
            length
            for length in range(1, node_count + 1)
            if length == 1 or (node_count % length == 0 and length * node_size <= MAX_BATCH_SIZE)
        )
        self.node_batches = [slice(k, k + batch_length) for k in range(0, node_count, batch_length)]
        patient_count = len(model.cluster_index)
        row_counts = [np.bincount(part.patient_index, None, patient_count) for part in model.parts]
        self._patient_offsets = [
            np.append(0, np.tile(counts, batch_length).cumsum()) for counts in row_counts
        ]
        self._row_clusters = [model.cluster_index[part.patient_index] for part in model.parts]
        fixed_count = sum(part.design.shape[1] + part.family.n_parameters for part in model.parts)
        # A convergent fit uses a fifth of this limit. A divergent one could run for minutes.
        self._max_evaluation_count: float = 250 + 20 * fixed_count
        self._evaluation_count = 0
        self._row_means: list[Floats] = []
        self.reset_nodes()

    def reset_nodes(self) -> None:
        """Discard the warm start, and center the nodes on the prior."""
        cluster_count = int(self.model.cluster_index.max()) + 1
        node_count = len(self._cluster_rule.weights)
        self._patient_modes = np.zeros((2, node_count, len(self.model.cluster_index)))
        self._patient_factors = np.zeros((3, *self._patient_modes.shape[1:]))
        self._cluster_centers = np.zeros((2, cluster_count))
        self._cluster_factors = np.outer([1.0, 0, 1], np.ones(cluster_count))

    def center_nodes(self, means: Floats, factors: Floats) -> None:
        """Set the cluster nodes from posterior `means`, shape (clusters, effects), and the Cholesky
        `factors` of the posterior covariances."""
        effect_count = means.shape[1]
        rows, columns = np.tril_indices(effect_count)
        self._cluster_centers[:effect_count] = means.T
        self._cluster_factors[: len(rows)] = factors[:, rows, columns].T

    def remove_evaluation_limit(self) -> None:
        self._max_evaluation_count = math.inf

    def compute_value_and_gradient(
        self, parameter_vector: Floats, should_recenter: bool = True
    ) -> tuple[float, Floats]:
        """Return the log likelihood and its gradient."""
        self.parameters = self.model.unpack_parameters(parameter_vector)
        for _ in range(MAX_RECENTERING_ITERATIONS):
            self._count_evaluation()
            factors = self._cluster_factors
            nodes = compute_adaptive_nodes(self._cluster_centers, factors, self._cluster_rule)
            self.cluster_nodes = nodes
            log_likelihoods, expectations = self._integrate_patients()
            if nodes.shape[1] == 1:
                break
            self.whitened_scores = self._compute_whitened_scores(expectations)
            if not (should_recenter and self._recenter_nodes()):
                break
        self.cluster_log_likelihoods, self.cluster_weights = compute_posterior_weights(
            log_likelihoods, nodes, factors, self._cluster_rule
        )
        return float(self.cluster_log_likelihoods.sum()), self._compute_gradient(expectations)

    def compute_cluster_scores(
        self, parameter_vector: Floats, should_recenter: bool = True
    ) -> Floats:
        """Return each cluster's gradient in the coefficients and family parameters."""
        self.compute_value_and_gradient(parameter_vector, should_recenter)
        cluster_count = len(self.cluster_log_likelihoods)
        blocks = []
        for part, family_parameters, means, row_clusters in zip(
            self.model.parts, self.parameters.family_parameters, self._row_means, self._row_clusters
        ):
            row_scores = means[MEAN_SCORE][:, None] * part.design
            blocks += [
                sum_by_group(row_clusters, row_scores, cluster_count),
                part.compute_family_scores(family_parameters, means, row_clusters, cluster_count),
            ]
        return np.hstack(blocks)

    def predict_random_effects(self, parameter_vector: Floats) -> PredictedEffects:
        """Return the predicted patient and cluster effects."""
        self.compute_value_and_gradient(parameter_vector)
        cluster_index = self.model.cluster_index
        weights = self.cluster_weights
        cluster_effects = (self.cluster_nodes * weights).sum(axis=1)[:, cluster_index]
        patient_effects = (self._patient_modes * weights[:, cluster_index]).sum(axis=1)
        return PredictedEffects(
            patient=self.parameters.patient_factor @ patient_effects,
            cluster=self.parameters.cluster_factor @ cluster_effects,
        )

    def build_conditional_parts(self, batch: slice) -> list[ConditionalPart]:
        """Return the parts at the cluster nodes in `batch`, one of `node_batches`."""
        parameters = self.parameters
        nodes = self.cluster_nodes[:, batch]
        scaled_nodes = np.einsum("ab,bkg->akg", parameters.cluster_factor, nodes)
        conditional_parts = []
        for j, part in enumerate(self.model.parts):
            row_effects = scaled_nodes.take(self._row_clusters[j], axis=2)
            cluster_offset = np.einsum("ar,akr->kr", part.cluster_loading, row_effects)
            loading = parameters.patient_factor.T @ part.patient_loading
            conditional_parts.append(
                ConditionalPart(
                    family=part.family,
                    family_parameters=parameters.family_parameters[j],
                    response=part.response,
                    offset=(part.design @ parameters.coefficients[j] + cluster_offset).ravel(),
                    loading=np.tile(loading, nodes.shape[1]),
                    patient_offsets=self._patient_offsets[j],
                    has_second_effect=bool(part.patient_loading[1].any()),
                )
            )
        return conditional_parts

    def get_laplace_approximation(self, batch: slice) -> tuple[Floats, Floats]:
        """Return views of the patients' modes and packed factors at the nodes in `batch`."""
        return (
            self._patient_modes[:, batch].reshape(2, -1),
            self._patient_factors[:, batch].reshape(3, -1),
        )

    def _count_evaluation(self) -> None:
        self._evaluation_count += 1
        if self._evaluation_count > self._max_evaluation_count:
            raise ConvergenceError(
                "The Newton and L-BFGS-B solvers did not converge within "
                f"{self._max_evaluation_count:,} evaluations of the marginal likelihood."
            )

    def _integrate_patients(self) -> tuple[Floats, list[Floats]]:
        """Return the log likelihoods, shape (cluster nodes, clusters), and each part's
        expectations, shape (EXPECTATION_COUNT, cluster nodes, rows)."""
        model = self.model
        node_count = self.cluster_nodes.shape[1]
        log_likelihoods = np.empty((node_count, len(model.cluster_index)))
        expectations = [
            np.empty((EXPECTATION_COUNT, node_count, len(part.response))) for part in model.parts
        ]
        for batch in self.node_batches:
            parts = self.build_conditional_parts(batch)
            modes, factors = self.get_laplace_approximation(batch)
            factors[:] = update_modes(parts, modes)
            values, batch_expectations = integrate_patients(
                parts, modes, factors, self._patient_rule
            )
            log_likelihoods[batch] = values.reshape(-1, len(model.cluster_index))
            for target, source in zip(expectations, batch_expectations):
                target[:, batch] = source.reshape(EXPECTATION_COUNT, -1, target.shape[2])
        if model.frequency_weights is not None:
            log_likelihoods *= model.frequency_weights
            for part, part_expectations in zip(model.parts, expectations):
                part_expectations *= model.frequency_weights[part.patient_index].astype(float)
        cluster_sums = [np.bincount(model.cluster_index, values) for values in log_likelihoods]
        return np.array(cluster_sums), expectations

    def _compute_gradient(self, expectations: list[Floats]) -> Floats:
        """Return the packed gradient."""
        gradient = Parameters([], [], np.zeros((2, 2)), np.zeros((2, 2)))
        self._row_means = []
        weighted_nodes = self.cluster_weights * self.cluster_nodes
        for j, (part, row_clusters) in enumerate(zip(self.model.parts, self._row_clusters)):
            row_weights = self.cluster_weights.take(row_clusters, axis=1)
            means = np.einsum("tkr,kr->tr", expectations[j], row_weights)
            cluster_effect_scores = np.einsum(
                "kr,akr->ar", expectations[j][MEAN_SCORE], weighted_nodes.take(row_clusters, axis=2)
            )
            self._row_means.append(means)
            gradient.coefficients.append(means[MEAN_SCORE] @ part.design)
            gradient.family_parameters.append(
                part.family.compute_gradient(
                    part.response,
                    self.parameters.family_parameters[j],
                    means[MEAN_FAMILY_SCORE_1],
                    means[MEAN_FAMILY_SCORE_2],
                )
            )
            gradient.patient_factor[:] += part.patient_loading @ means[MEAN_EFFECT_SCORES].T
            gradient.cluster_factor[:] += part.cluster_loading @ cluster_effect_scores.T
        return self.model.pack_parameters(gradient)

    def _unpack_cluster_factors(self) -> Floats:
        factors = np.zeros((self._cluster_factors.shape[1], 2, 2))
        factors[:, 0, 0], factors[:, 1, 0], factors[:, 1, 1] = self._cluster_factors
        return factors

    def _compute_whitened_scores(self, expectations: list[Floats]) -> Floats:
        scores = -self.cluster_nodes
        cluster_count = scores.shape[2]
        for j, part in enumerate(self.model.parts):
            loadings = self.parameters.cluster_factor.T @ part.cluster_loading
            for effect_scores, loading in zip(scores, loadings):
                effect_scores += [
                    np.bincount(self._row_clusters[j], row_scores * loading, cluster_count)
                    for row_scores in expectations[j][MEAN_SCORE]
                ]
        return np.asarray(np.einsum("gea,ekg->gak", self._unpack_cluster_factors(), scores))

    def _recenter_nodes(self) -> bool:
        """Fit a normal posterior to each cluster's scores at its nodes. Return whether they moved.

        The joint mode is unsuitable: with many patients it is far from the marginal mode.
        """
        factors = self._unpack_cluster_factors()
        rule = self._cluster_rule
        whitened_scores = self.whitened_scores
        precision = -(whitened_scores * rule.weights) @ rule.points.T
        if rule.node_counts[1] == 1:
            precision[:, 1, 1] = 1.0
        if not np.isfinite(precision).all():
            return False
        eigenvalues, eigenvectors = np.linalg.eigh((precision + precision.mT) / 2)
        covariance = eigenvectors / np.clip(eigenvalues, 0.1, 1e4)[:, None] @ eigenvectors.mT
        step = (covariance @ (whitened_scores @ rule.weights)[..., None]).clip(-20, 20)
        if max(np.abs(step).max(), np.abs(eigenvalues - 1).max() / 2) < RECENTERING_THRESHOLD:
            return False
        self._cluster_centers = self._cluster_centers + (factors @ step)[..., 0].T
        self._cluster_factors = (factors @ np.linalg.cholesky(covariance))[
            :, [0, 1, 1], [0, 0, 1]
        ].T
        return True
