"""The observed information of a generalized mixed model, by Louis's identity.

At each level, the information is the posterior mean of the information given that level's effects,
minus the posterior covariance of the score given those effects.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from carecurve.models.generalized_mixed.families import LOG_DENSITY
from carecurve.models.generalized_mixed.patient_integrals import (
    ConditionalPart,
    PartPosterior,
    build_hermite_rule,
    compute_expectations,
    compute_patient_posterior,
)
from carecurve.models.generalized_mixed.quadrature import MarginalLikelihood
from carecurve.models.generalized_mixed.row_kernels import (
    EXPECTATION_COUNT,
    add_row_information,
    sum_by_patient,
)
from carecurve.numerics.arrays import Floats, Ints, sum_by_group

# The forward-difference step in a family parameter, with the nodes and their weights fixed.
FAMILY_STEP = 1e-6
# Per patient effect. `maximize_likelihood` checks the result against the model's own rule.
MAX_NODE_COUNT = 9


class LouisInformation(NamedTuple):
    """The derivatives of the log likelihood that Louis's identity gives."""

    fixed_node_information: Floats
    """By group, with the cluster nodes held fixed, as in a finite difference of the gradient."""
    cluster_correction: Floats
    """By group. It removes the error that results from slightly off-center cluster nodes."""
    cluster_scores: Floats

    @property
    def information(self) -> Floats:
        """Shape (groups, parameters, parameters)."""
        return self.fixed_node_information + self.cluster_correction


def compute_louis_information(
    likelihood: MarginalLikelihood, cluster_groups: Ints, node_counts: tuple[int, int] | None = None
) -> LouisInformation:
    """Return the information at the last evaluation of `likelihood`.

    `cluster_groups` holds the group index of each cluster, and `node_counts` overrides the order
    of the patient rule.
    """
    model = likelihood.model
    node_counts = node_counts or _choose_node_counts(*model.patient_node_counts)
    rule = build_hermite_rule(*node_counts)
    parameter_count = len(model.pack_parameters(likelihood.parameters))
    information = np.zeros((cluster_groups.max() + 1, parameter_count, parameter_count))
    accumulators = [
        _PartInformation(likelihood, j, cluster_groups) for j in range(len(model.parts))
    ]
    frequencies = 1.0 if model.frequency_weights is None else model.frequency_weights
    cluster_scores = []
    for batch in likelihood.node_batches:
        parts = likelihood.build_conditional_parts(batch)
        modes, factors = likelihood.get_laplace_approximation(batch)
        posterior = compute_patient_posterior(parts, modes, factors, rule)
        node_weights = likelihood.cluster_weights[batch].take(model.cluster_index, axis=1)
        patient_weights = (node_weights * frequencies).ravel()
        groups = np.tile(cluster_groups[model.cluster_index], len(node_weights))
        scores: Floats = np.zeros((len(groups), *node_counts, parameter_count))
        effect_scores: Floats = -posterior.nodes.T.reshape(len(groups), *node_counts, 2)
        precisions = patient_weights[:, None, None] * np.eye(2)
        for accumulator, part, part_posterior in zip(accumulators, parts, posterior.parts):
            weighted = part_posterior._replace(weights=part_posterior.weights * patient_weights)
            part_scores, part_effect_scores = accumulator.add_batch(
                batch, part, weighted, groups, precisions
            )
            accumulator.add_scores(part_scores, scores)
            effect_scores += part_effect_scores.reshape(len(groups), node_counts[0], -1, 2)
        scores = scores.reshape(len(groups), -1, parameter_count)
        effect_scores = effect_scores.reshape(len(groups), -1, 2)
        weights = np.ascontiguousarray(posterior.weights.T)
        mean_scores = _center_scores(scores, weights, patient_weights)
        _subtract_products(scores, scores, groups, information)
        if node_counts[0] > 1:
            effect_count = 1 if node_counts[1] == 1 else 2
            effect_scores = np.ascontiguousarray(effect_scores[..., :effect_count])
            _center_scores(effect_scores, weights, patient_weights)
            precisions = precisions[:, :effect_count, :effect_count]
            _subtract_products(
                *_compute_correction(scores, effect_scores, precisions), groups, information
            )
        cluster_scores += [
            sum_by_group(model.cluster_index, (values.T * frequencies).T, len(cluster_groups))
            for values in np.split(mean_scores, len(node_weights))
        ]
    scores = np.stack(cluster_scores, axis=1)
    mean_scores = _center_scores(scores, likelihood.cluster_weights.T, np.ones(len(scores)))
    _subtract_products(scores, scores, cluster_groups, information)
    for accumulator in accumulators:
        accumulator.add_information(information)
    correction = np.zeros_like(information)
    if scores.shape[1] > 1:
        _subtract_products(
            *_compute_cluster_correction(likelihood, scores), cluster_groups, correction
        )
    return LouisInformation(
        (information + information.mT) / 2, (correction + correction.mT) / 2, mean_scores
    )


def _compute_cluster_correction(
    likelihood: MarginalLikelihood, scores: Floats
) -> tuple[Floats, Floats]:
    """Return `_compute_correction` for the clusters, whose centered scores are `scores`."""
    matrices = _build_differentiation_matrices(*likelihood.model.cluster_node_counts)
    effect_scores = likelihood.whitened_scores[:, : len(matrices)].mT.copy()
    weights = likelihood.cluster_weights.T
    precisions = -(weights @ matrices).swapaxes(0, 1) @ effect_scores
    _center_scores(effect_scores, weights, np.ones(len(scores)))
    return _compute_correction(scores, effect_scores, precisions)


@cache
def _build_differentiation_matrices(first_count: int, second_count: int) -> Floats:
    """Return one matrix per effect, which maps a polynomial's values at the nodes of a product
    rule to its derivatives in that effect."""
    matrices = []
    for count in (first_count, second_count):
        powers = np.vander(hermegauss(count)[0], increasing=True)
        matrices.append(powers @ np.diag(np.arange(1.0, count), 1) @ np.linalg.inv(powers))
    first_matrix = np.kron(matrices[0], np.eye(second_count))
    second_matrix = np.kron(np.eye(first_count), matrices[1])
    return np.array([first_matrix, second_matrix] if second_count > 1 else [first_matrix])


def _choose_node_counts(first_count: int, second_count: int) -> tuple[int, int]:
    """Raise a low order, because the score's covariance has twice the degree of its mean."""
    first_count, second_count = (
        min(count if count > 5 else 2 * count - 1, MAX_NODE_COUNT)
        for count in (first_count, second_count)
    )
    return first_count, second_count


def _center_scores(scores: Floats, node_weights: Floats, unit_weights: Floats) -> Floats:
    """Return each unit's mean of `scores`, shape (units, nodes, parameters), and overwrite `scores`
    with a factor of the covariance times `unit_weights`. A unit is a patient or a cluster."""
    means = node_weights[:, None] @ scores
    scores -= means
    scores *= np.sqrt(node_weights * unit_weights[:, None])[..., None]
    return np.asarray(means[:, 0])


@np.errstate(all="ignore")
def _compute_correction(
    scores: Floats, effect_scores: Floats, precisions: Floats
) -> tuple[Floats, Floats]:
    """Return two factors of a control-variate correction to each unit's score covariance.

    With many rows per unit, the two terms of Louis's identity nearly cancel, which amplifies the
    quadrature error. The covariance of `effect_scores` must equal the expected `precisions`, so the
    regression of `scores` on `effect_scores` can use that value instead.
    """
    covariances = effect_scores.mT @ effect_scores
    if covariances.shape[1] == 1:
        inverses = 1 / covariances
    else:  # `np.linalg.inv` is slow on many 2 x 2 matrices
        inverses = covariances[:, ::-1, ::-1] * np.array([[1, -1], [-1, 1]])
        inverses /= (inverses[:, 0] * covariances[:, 0]).sum(axis=1)[:, None, None]
    # A covariance is 0 where the weight of a cluster node underflows.
    slopes = np.where(np.isfinite(inverses), inverses, 0) @ (effect_scores.mT @ scores)
    return slopes, (precisions - covariances) @ slopes


def _subtract_products(left: Floats, right: Floats, groups: Ints, information: Floats) -> None:
    """Subtract `left[i].T @ right[i]` from `information[groups[i]]`, for each unit i."""
    parameter_count = left.shape[2]
    indices_by_group: list[Ints | slice] = [slice(None)]
    if len(information) > 1:
        offsets = np.bincount(groups, minlength=len(information)).cumsum()
        indices_by_group = [*np.split(np.argsort(groups, kind="stable"), offsets[:-1])]
    for group_information, indices in zip(information, indices_by_group):
        group_left = left[indices].reshape(-1, parameter_count)
        group_right = group_left if right is left else right[indices].reshape(-1, parameter_count)
        group_information -= group_left.T @ group_right


class _PartInformation:
    """Accumulates one part's expected information given the effects, over the node batches.

    Its parameters are ordered as coefficients, family parameters, patient factor, cluster factor.
    """

    def __init__(self, likelihood: MarginalLikelihood, index: int, cluster_groups: Ints) -> None:
        model = likelihood.model
        self._likelihood = likelihood
        self._part = part = model.parts[index]
        self._family_parameters = likelihood.parameters.family_parameters[index]
        self._row_clusters = model.cluster_index[part.patient_index]
        self._row_groups = cluster_groups[self._row_clusters]
        lengths = [other.design.shape[1] + other.family.n_parameters for other in model.parts]
        self._fixed_block = slice(sum(lengths[:index]), sum(lengths[: index + 1]))
        self._factor_block = slice(sum(lengths), None)
        self._family_block = slice(part.design.shape[1], lengths[index])
        (patient_rows, patient_columns), (cluster_rows, _) = model.free_factor_indices
        self._columns = np.column_stack(
            [
                part.design,
                np.zeros((len(part.response), part.family.n_parameters)),
                part.patient_loading[patient_rows].T,
                part.cluster_loading[cluster_rows].T,
            ]
        )
        self._multiplier_indices = np.concatenate(
            [np.zeros(lengths[index], np.int64), patient_columns + 1, np.zeros_like(cluster_rows)]
        )
        column_count = self._columns.shape[1]
        self._information = np.zeros((cluster_groups.max() + 1, column_count, column_count))
        # The family parameters, then one perturbation of each.
        steps = np.eye(part.family.n_parameters + 1, part.family.n_parameters, -1)
        self._family_points = self._family_parameters + FAMILY_STEP * steps
        self._row_means = np.zeros((len(steps), EXPECTATION_COUNT, len(part.response)))

    def add_batch(
        self,
        batch: slice,
        part: ConditionalPart,
        posterior: PartPosterior,
        groups: Ints,
        precisions: Floats,
    ) -> tuple[Floats, Floats]:
        """Add the cluster nodes in `batch`, and add to the patients' `precisions`. Return the
        scores in the parameters and in the effects, by patient and node."""
        columns = self._build_columns(batch)
        nodes, weights, terms = posterior
        scores = np.zeros((*weights.T.shape, columns.shape[2]))
        effect_scores = np.zeros((*weights.T.shape, 2))
        add_row_information(
            terms,
            weights,
            np.concatenate([np.ones((1, *weights.shape)), nodes]),
            columns.reshape(-1, columns.shape[2]),
            self._multiplier_indices,
            part.patient_offsets,
            groups,
            self._information,
            scores,
            part.loading,
            effect_scores,
            precisions,
        )
        if len(self._family_parameters):
            self._add_family_terms(part, posterior, columns, scores)
        return scores, effect_scores

    def add_scores(self, part_scores: Floats, scores: Floats) -> None:
        """Add `part_scores` to `scores`, shape (patients, *node counts, parameters)."""
        part_scores = part_scores.reshape(*scores.shape[:2], -1, part_scores.shape[2])
        scores[..., self._fixed_block] = part_scores[..., : self._family_block.stop]
        scores[..., self._factor_block] += part_scores[..., self._family_block.stop :]

    def add_information(self, information: Floats) -> None:
        """Add the accumulated terms to the model's `information`."""
        if len(self._family_parameters):
            scores, *perturbed_scores = (
                self._part.compute_family_scores(point, means, self._row_groups, len(information))
                for point, means in zip(self._family_points, self._row_means)
            )
            differences = scores[:, None] - np.stack(perturbed_scores, axis=1)
            self._information[:, self._family_block, self._family_block] = differences / FAMILY_STEP
        indices = np.arange(information.shape[1])
        indices = np.append(indices[self._fixed_block], indices[self._factor_block])
        information[:, indices[:, None], indices] += self._information

    def _build_columns(self, batch: slice) -> Floats:
        """Return the predictor's derivatives, shape (cluster nodes, rows, parameters), without the
        patient effects' factor."""
        nodes = self._likelihood.cluster_nodes[:, batch]
        columns = np.tile(self._columns, (nodes.shape[1], 1, 1))
        _, effect_indices = self._likelihood.model.free_factor_indices[1]
        for column_index, effect_index in enumerate(effect_indices, -len(effect_indices)):
            columns[..., column_index] *= nodes[effect_index].take(self._row_clusters, axis=1)
        return columns

    def _add_family_terms(
        self, part: ConditionalPart, posterior: PartPosterior, columns: Floats, scores: Floats
    ) -> None:
        shape = (EXPECTATION_COUNT, *columns.shape[:2])
        means = compute_expectations(part, posterior).reshape(shape)
        self._row_means[0] += means.sum(axis=1)
        log_densities = sum_by_patient(posterior.terms[LOG_DENSITY], part.patient_offsets)
        for k, point in enumerate(self._family_points[1:]):
            terms = replace(part, family_parameters=point).compute_density_terms(posterior.nodes)
            j = self._family_block.start + k
            changes = sum_by_patient(terms[LOG_DENSITY], part.patient_offsets) - log_densities
            scores[..., j] = changes.T / FAMILY_STEP
            new_means = compute_expectations(part, posterior._replace(terms=terms)).reshape(shape)
            self._row_means[k + 1] += new_means.sum(axis=1)
            # The first three expectations are those of the score times each multiplier.
            decreases = (means[:3] - new_means[:3]) / FAMILY_STEP
            if len(self._information) == 1:
                products = decreases.reshape(3, -1) @ columns.reshape(-1, columns.shape[2])
                cross_terms = np.choose(self._multiplier_indices, products)
            else:
                row_terms = np.einsum("jkr,krj->rj", decreases[self._multiplier_indices], columns)
                cross_terms = sum_by_group(self._row_groups, row_terms, len(self._information))
            self._information[:, j] += cross_terms
            self._information[:, :, j] += cross_terms
