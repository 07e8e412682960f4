"""Multivariate regression with missing responses and an unstructured covariance, by REML.

Each visit has its own coefficient for every design column. That Kronecker structure lets a
jackknife refit from one cross-product matrix per visit pattern, without another pass over patients.
"""

from typing import NamedTuple

import numpy as np

from carecurve.core.errors import ConvergenceError
from carecurve.numerics.arrays import Bools, Floats, Ints

MAX_ITERATIONS = 1000
# The bound on the change of any covariance entry, for responses of variance about 1.
COVARIANCE_TOLERANCE = 1e-7
# A ridge per patient keeps a covariate level that has no data at some visit from failing the fit.
RIDGE = 1e-9
NONCONVERGENCE_MESSAGE = (
    "The imputation model's unstructured covariance did not converge. Use fewer visits or "
    "covariates, and check that no visit's scores are determined by the others."
)


class PatternMoments(NamedTuple):
    """The sufficient statistics of a batch of data sets that share their visit patterns."""

    is_observed: Bools
    """Shape (patterns, visits)."""
    patient_counts: Floats
    """Shape (datasets, patterns)."""
    products: Floats
    """Shape (datasets, patterns, q + visits, q + visits): the cross-products of the q design
    columns and the responses, with 0 for a missing response."""

    @property
    def column_count(self) -> int:
        return int(self.products.shape[-1] - self.is_observed.shape[1])

    @property
    def design_products(self) -> Floats:
        return self.products[..., : self.column_count, : self.column_count]


class MultivariateFit(NamedTuple):
    """The estimates for each data set."""

    coefficients: Floats
    """Shape (datasets, visits, q)."""
    covariance: Floats
    """Shape (datasets, visits, visits)."""
    predictors: Floats
    """Shape (datasets, patterns, visits, visits): maps a patient's observed residuals to the
    conditional means of all residuals. The columns of missed visits are 0."""


def find_last_visits(is_observed: Bools) -> Ints:
    """Return the index of the last observed visit in each row, or -1 if it has none."""
    visit_numbers = np.arange(1, is_observed.shape[1] + 1)
    return np.asarray((is_observed * visit_numbers).max(axis=1) - 1)


def invert_information(information: Floats, patient_count: float) -> Floats:
    """Return the inverse of each matrix in `information`, after adding `RIDGE`."""
    return np.linalg.inv(information + RIDGE * patient_count * np.eye(information.shape[-1]))


def fit_multivariate(
    moments: PatternMoments, initial_covariance: Floats | None = None
) -> MultivariateFit:
    """Fit each data set by the EM algorithm, or raise `ConvergenceError`.

    The missing data are the coefficients, under a flat prior, and the gaps before a patient's last
    visit. Dropout is not imputed, so a high dropout rate does not slow convergence.
    """
    dataset_count = len(moments.products)
    visit_count = moments.is_observed.shape[1]
    start = np.eye(visit_count) if initial_covariance is None else initial_covariance
    covariance = np.broadcast_to(start, (dataset_count, visit_count, visit_count))
    is_retained = np.arange(visit_count)[:, None] <= find_last_visits(moments.is_observed)
    try:
        for _ in range(MAX_ITERATIONS):
            fit, residual_products = _compute_expected_products(moments, covariance)
            covariance = _maximize_covariance(residual_products, moments, is_retained)
            if np.abs(covariance - fit.covariance).max() < COVARIANCE_TOLERANCE:
                return fit
    except np.linalg.LinAlgError:
        raise ConvergenceError(NONCONVERGENCE_MESSAGE) from None
    raise ConvergenceError(NONCONVERGENCE_MESSAGE)


def _compute_expected_products(
    moments: PatternMoments, covariance: Floats
) -> tuple[MultivariateFit, Floats]:
    """Return the generalized least-squares fit, and each pattern's expected residual products."""
    dataset_count, pattern_count = moments.patient_counts.shape
    visit_count = covariance.shape[-1]
    column_count = moments.column_count
    identity = np.eye(visit_count)
    is_pair_observed = moments.is_observed[:, :, None] & moments.is_observed[:, None]
    precisions = np.linalg.inv(np.where(is_pair_observed, covariance[:, None], identity))
    precisions *= is_pair_observed
    design_products = moments.design_products.reshape(dataset_count, pattern_count, -1)

    # The information is the sum over patterns of the Kronecker products of W and X'X.
    information = precisions.reshape(dataset_count, pattern_count, -1).mT @ design_products
    information = information.reshape(-1, visit_count, visit_count, column_count, column_count)
    size = visit_count * column_count
    coefficient_covariance = invert_information(
        information.swapaxes(2, 3).reshape(-1, size, size), moments.patient_counts[0].sum()
    )
    scores = (precisions @ moments.products[..., column_count:, :column_count]).sum(axis=1)
    coefficients = (coefficient_covariance @ scores.reshape(-1, size, 1)).reshape(scores.shape)

    residual_maps = build_residual_maps(coefficients)[:, None]
    products = residual_maps @ moments.products @ residual_maps.mT
    blocks = coefficient_covariance.reshape(
        -1, visit_count, column_count, visit_count, column_count
    ).swapaxes(2, 3)
    fitted_products = design_products @ blocks.reshape(dataset_count, visit_count**2, -1).mT
    products += fitted_products.reshape(products.shape)
    predictors = covariance[:, None] @ precisions
    conditional_covariances = (identity - predictors) @ covariance[:, None]
    products = predictors @ products @ predictors.mT
    products += moments.patient_counts[..., None, None] * conditional_covariances
    return MultivariateFit(coefficients, covariance, predictors), products


def build_residual_maps(coefficients: Floats) -> Floats:
    """Return [-B I] for each data set, which maps a patient's [x y] to the residuals."""
    dataset_count, visit_count, _ = coefficients.shape
    identities = np.broadcast_to(np.eye(visit_count), (dataset_count, visit_count, visit_count))
    return np.concatenate([-coefficients, identities], axis=2)


def _maximize_covariance(
    residual_products: Floats, moments: PatternMoments, is_retained: Bools
) -> Floats:
    """Return the covariance from the regression of each visit on the earlier ones.

    `is_retained`, shape (visits, patterns), selects the patterns in each regression. That
    regression is the visit's row of the inverse Cholesky factor.
    """
    dataset_count, pattern_count, visit_count, _ = residual_products.shape
    weights = is_retained / (moments.patient_counts @ is_retained.T)[..., None]
    totals = weights @ residual_products.reshape(dataset_count, pattern_count, -1)
    factors = np.linalg.cholesky(totals.reshape(-1, visit_count, visit_count, visit_count))
    visits = np.arange(visit_count)
    factor = np.linalg.inv(np.linalg.inv(factors)[:, visits, visits])
    return np.asarray(factor @ factor.mT)
