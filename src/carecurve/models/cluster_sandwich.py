"""A cluster-robust covariance that is accurate with few clusters.

This is the CR2 estimator with the degrees of freedom of Bell and McCaffrey, written in terms of
each cluster's score and information so that it applies to any likelihood. Coefficients are first
whitened, so that the cluster information matrices H sum to the identity.
"""

from dataclasses import replace

import numpy as np

from carecurve.models.coefficients import Coefficients, floor_covariance
from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.matrices import sum_weighted_groups

CLUSTER_SANDWICH = "cluster-sandwich"
# The sandwich is singular with fewer clusters than coefficients, so its ratio to the model-based
# variance is bounded below.
MIN_VARIANCE_RATIO = 0.1
# Above this leverage, one cluster alone determines a direction, and leaves no residual in it.
MAX_LEVERAGE = 1 - 1e-4
# Correlations between cluster residuals are included for this many clusters of highest leverage.
# Omitting the others adds less than 1 degree of freedom when leverages are equal.
MAX_CORRELATED_CLUSTERS = 30
# Clusters below this leverage get a scalar correction, which needs no matrix for each of them.
MIN_EXACT_LEVERAGE = 0.005


def apply_cluster_sandwich(
    model_based: Coefficients,
    information: Floats,
    scores: Floats,
    other_information: Floats | float = 0.0,
    other_score_products: Floats | float = 0.0,
    is_jackknife: bool = False,
) -> Coefficients:
    """Return `model_based` with a covariance that allows any correlation within a cluster.

    `information` has shape (datasets, clusters, p, p), and `scores` (datasets, clusters, p). A data
    set whose coefficients are NaN gets a NaN covariance. The `other_` parameters are sums over any
    further clusters, of negligible leverage: of their information, and their scores' products.
    `is_jackknife` selects the larger CR3 correction, with the same degrees of freedom.
    """
    identity = np.eye(scores.shape[2])
    has_failed = np.isnan(model_based.values[:, 0])
    information = np.where(has_failed[:, None, None, None], identity, information)
    scores = np.where(has_failed[:, None, None], np.nan, scores)
    total_information = information.sum(axis=1) + other_information
    whitening = np.linalg.inv(np.linalg.cholesky(total_information))[:, None]
    leverages, directions = np.linalg.eigh(whitening @ information @ whitening.mT)
    leverages = leverages.clip(0, 1)
    is_saturated = leverages > MAX_LEVERAGE
    inflation = ~is_saturated / np.sqrt(1 - np.minimum(leverages, MAX_LEVERAGE))
    # Its columns are each cluster's directions, in the coordinates of the coefficients.
    basis = whitening.mT @ directions
    corrections = inflation**2 if is_jackknife else inflation
    influences = (basis * corrections[:, :, None] @ basis.mT @ scores[..., None])[..., 0]
    saturated_covariance = (basis * is_saturated[:, :, None] @ basis.mT).sum(axis=1)
    working_covariance = (whitening.mT @ whitening)[:, 0]
    covariance = influences.mT @ influences + saturated_covariance
    if np.ndim(other_score_products):
        covariance += working_covariance @ np.asarray(other_score_products) @ working_covariance
    return Coefficients(
        values=model_based.values,
        covariance=floor_covariance(covariance, working_covariance, MIN_VARIANCE_RATIO),
        unadjusted_covariance=working_covariance,
        covariance_derivatives=_build_variance_terms(basis, directions, leverages, inflation),
        model_based=model_based,
    )


def apply_row_sandwich(
    values: Floats,
    design_matrix: Floats,
    weights: Floats,
    residuals: Floats,
    cluster_indices: Ints,
    is_jackknife: bool = False,
) -> Coefficients:
    """Return the coefficients `values` of one generalized linear model, with a cluster sandwich.

    A row's score is its residual times its row of `design_matrix`, and `weights` are the working
    weights. Memory is linear in the number of clusters.
    """
    cluster_count = int(cluster_indices.max()) + 1
    information = design_matrix.T * weights @ design_matrix
    working_covariance = np.linalg.inv(information)
    scores = sum_weighted_groups(cluster_indices, residuals, design_matrix, cluster_count)
    # This is the leverage of a cluster's mean, which is the direction that its rows share.
    totals = sum_weighted_groups(cluster_indices, weights, design_matrix, cluster_count)
    cluster_weights = np.bincount(cluster_indices, weights).clip(min=1e-300)
    leverages = (totals @ working_covariance * totals).sum(axis=1) / cluster_weights
    is_exact = leverages >= min(MIN_EXACT_LEVERAGE, leverages.max())
    is_exact_row = is_exact[cluster_indices]
    exact_information = _sum_cluster_information(
        design_matrix[is_exact_row],
        weights[is_exact_row],
        (np.cumsum(is_exact) - 1)[cluster_indices[is_exact_row]],
    )
    other_scores = scores[~is_exact] / (1 - leverages[~is_exact, None]) ** (
        1 if is_jackknife else 0.5
    )
    other_design = design_matrix[~is_exact_row]
    other_information = other_design.T * weights[~is_exact_row] @ other_design
    covariance = working_covariance[None]
    robust = apply_cluster_sandwich(
        Coefficients(values[None], covariance, covariance, np.zeros_like(covariance)[None]),
        exact_information[None],
        scores[None, is_exact],
        other_information,
        other_scores.T @ other_scores,
        is_jackknife,
    )
    # The other clusters count as equal contributions to the variance of the sandwich.
    other_term = covariance @ other_information @ covariance * np.sqrt(2 / (len(other_scores) or 1))
    derivatives = np.concatenate([robust.covariance_derivatives, other_term[None]], axis=1)
    return replace(robust, covariance_derivatives=derivatives, model_based=None)


def _sum_cluster_information(
    design_matrix: Floats, weights: Floats, cluster_indices: Ints
) -> Floats:
    """Return each cluster's weighted cross-products, with shape (clusters, p, p)."""
    cluster_count = int(cluster_indices.max()) + 1
    columns = [
        sum_weighted_groups(cluster_indices, weights * column, design_matrix, cluster_count)
        for column in design_matrix.T
    ]
    return np.stack(columns, axis=1)


def _build_variance_terms(
    basis: Floats, directions: Floats, leverages: Floats, inflation: Floats
) -> Floats:
    """Return matrices D such that a contrast c's sandwich variance has variance sum (c'Dc)^2.

    That variance is twice the sum of the squared covariances of the clusters' influences on c,
    under the working model.
    """
    variances = basis * leverages[:, :, None] @ basis.mT
    factors = basis * (leverages * inflation)[:, :, None] @ directions.mT
    cluster_indices = np.argsort(-leverages.sum(axis=2))[:, :MAX_CORRELATED_CLUSTERS]
    factors = np.take_along_axis(factors, cluster_indices[:, :, None, None], axis=1)
    first_indices, second_indices = np.triu_indices(factors.shape[1], 1)
    covariances = factors[:, first_indices] @ factors[:, second_indices].mT
    return np.concatenate([np.sqrt(2) * variances, covariances + covariances.mT], axis=1)
