"""A mixed model of cluster-period means, fitted by REML with Fisher scoring.

A cluster's means have covariance a J + diag(b + c / n), where n holds their sizes. The cluster
variance a includes the patient effects of a cohort, b is the cluster-period variance, and c is the
variance of one observation. The compiled REML kernel has no row weights, so it cannot fit this.

With a log link, that is the covariance of the means divided by their expectations, and n is also
multiplied by the expectation. The model is linearized at the population means (marginal
quasi-likelihood). Linearizing at predicted cluster effects would estimate a typical cluster's ratio
instead of the ratio of totals, and would make the sandwich too small for skewed outcomes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from carecurve.models.cluster_sandwich import apply_cluster_sandwich
from carecurve.models.coefficients import Coefficients
from carecurve.numerics.arrays import Floats

MAX_ITERATIONS = 80
# Fisher scoring can oscillate with few clusters, so later steps are damped.
UNDAMPED_ITERATIONS = 8
# The bound on the squared length of a step, in standard errors.
STEP_TOLERANCE = 1e-6
# The bound at the last iteration. Steps can stay this short along a flat ridge of the likelihood.
FINAL_STEP_TOLERANCE = 1e-2
MAX_LOG_STEP = 1.0
# Relative to the variance of the response. It keeps the covariance invertible for a perfect fit.
MIN_VARIANCE = 1e-7
# Variances b and c are confounded if all sizes are equal. This ridge selects one solution.
INFORMATION_RIDGE = 1e-9
# Every subset of the three variances, as the indicators of those that are not 0.
ACTIVE_SETS = np.array(list(product((1.0, 0.0), repeat=3)))[:-1]


@dataclass(frozen=True)
class ClusterPeriodBatch:
    """Data sets that share a design and sizes."""

    design: Floats
    """Shape (clusters, periods, p). Its columns span the intercept."""
    means: Floats
    """Shape (datasets, clusters, periods). A mean of size 0 is ignored."""
    sizes: Floats
    """Shape (clusters, periods): the number of observations, or the exposure, of each mean."""


@dataclass(frozen=True)
class ClusterPeriodFits:
    """Results by data set. A fit that did not converge has NaN coefficients."""

    coefficients: Coefficients
    """With the corrected cluster sandwich. `model_based` has Satterthwaite's degrees of freedom."""
    variances: Floats
    """Shape (datasets, 3): a, b and c."""


@dataclass(frozen=True)
class _WorkingModel:
    """Generalized least squares at fixed `variances`, by the Sherman-Morrison formula.

    Arrays have shape (datasets, clusters, periods, columns), with length 1 on unused axes.
    """

    design: Floats
    response: Floats
    inverse_sizes: Floats
    """0 for an unobserved mean."""
    variances: Floats

    @cached_property
    def _weights(self) -> Floats:
        _, period_variance, sampling_variance = self.variances.T[..., None, None, None]
        variance = period_variance + sampling_variance * self.inverse_sizes + MIN_VARIANCE
        return np.asarray((self.inverse_sizes > 0) / variance)

    @cached_property
    def _shrinkage(self) -> Floats:
        cluster_variance = self.variances[:, 0, None, None, None]
        return np.asarray(cluster_variance / (1 + cluster_variance * _sum_periods(self._weights)))

    def apply_precision(self, values: Floats) -> Floats:
        cluster_effects = self._shrinkage * (self._weights.mT @ values)
        return np.asarray(self._weights * (values - cluster_effects))

    @cached_property
    def weighted_design(self) -> Floats:
        return self.apply_precision(self.design)

    @cached_property
    def covariance(self) -> Floats:
        return np.linalg.inv(_multiply_columns(self.design, self.weighted_design))

    @cached_property
    def coefficients(self) -> Floats:
        return np.asarray(self.covariance @ _multiply_columns(self.weighted_design, self.response))

    @cached_property
    def residuals(self) -> Floats:
        return np.asarray(self.response - self.design @ self.coefficients[:, None])

    def _apply_components(self, values: Floats) -> list[Floats]:
        """Return B times `values`, for the matrix B that multiplies each variance."""
        cluster_sums = np.broadcast_to(_sum_periods(values), values.shape)
        return [cluster_sums, values, self.inverse_sizes * values]

    def compute_scoring_terms(self) -> tuple[Floats, Floats, Floats]:
        """Return tr(P B P B') and y' P B P y for the REML projection P, and the derivatives of
        `covariance` in the variances."""
        factor = np.linalg.cholesky(self.covariance)
        whitened_design = self.weighted_design @ factor[:, None]
        products = self._apply_components(whitened_design)
        projections = np.stack([_multiply_columns(whitened_design, x) for x in products], axis=1)
        traces = self._compute_precision_traces()
        traces += np.einsum("skab,slab->skl", projections, projections)
        for k, component_product in enumerate(products):
            weighted_product = self.apply_precision(component_product)
            for m, other_product in enumerate(products):
                traces[:, k, m] -= 2 * np.einsum("sctp,sctp->s", weighted_product, other_product)
        scores = self.apply_precision(self.residuals)
        quadratic_forms = [(scores * x).sum(axis=(1, 2, 3)) for x in self._apply_components(scores)]
        derivatives = factor[:, None] @ projections @ factor[:, None].mT
        return traces, np.stack(quadratic_forms, axis=1), derivatives

    def compute_weight_variance(self, variance_covariance: Floats) -> Floats:
        """Return the covariance that error in the variances adds to `coefficients`.

        This is the first-order approximation of Kackar and Harville (1984).
        """
        products = self._apply_components(self.weighted_design @ self.covariance[:, None])
        weighted_products = [self.apply_precision(values) for values in products]
        projections = [_multiply_columns(self.design, values) for values in weighted_products]
        total = np.zeros(self.covariance.shape)
        for k, m in product(range(3), repeat=2):
            term = _multiply_columns(products[k], weighted_products[m])
            term -= projections[k].mT @ self.covariance @ projections[m]
            total += variance_covariance[:, k, m, None, None] * term
        return total

    def _compute_precision_traces(self) -> Floats:
        """Return tr(W B W B') for the precision W and each pair of components."""
        weights = self._weights
        diagonals = np.concatenate([np.ones_like(self.inverse_sizes), self.inverse_sizes], axis=3)
        row_sums = self.apply_precision(np.ones_like(weights))
        rank_one_terms = self._shrinkage * (weights**2).mT @ diagonals
        diagonal_weights = weights**2 * (1 - 2 * self._shrinkage * weights)
        traces = np.empty((len(weights), 3, 3))
        traces[:, 0, 0] = (_sum_periods(row_sums) ** 2).sum(axis=(1, 2, 3))
        traces[:, :1, 1:] = _multiply_columns(row_sums**2, diagonals)
        traces[:, 1:, 0] = traces[:, 0, 1:]
        traces[:, 1:, 1:] = _multiply_columns(diagonals, diagonal_weights * diagonals)
        traces[:, 1:, 1:] += _multiply_columns(rank_one_terms, rank_one_terms)
        return traces


def _sum_periods(values: Floats) -> Floats:
    return np.asarray(np.ones((1, values.shape[2])) @ values)


def _multiply_columns(left: Floats, right: Floats) -> Floats:
    """Return left' right for each data set, summed over clusters and periods."""
    left_rows = left.reshape(len(left), -1, left.shape[3])
    return np.asarray(left_rows.mT @ right.reshape(len(right), -1, right.shape[3]))


def _invert_active_traces(traces: Floats, is_active: Floats) -> Floats:
    """Return the inverse of the block of `traces` that `is_active` selects, padded with zeros."""
    diagonal = np.einsum("...kk->...k", traces)
    scales = is_active / np.sqrt(np.maximum(diagonal, 1e-300))
    scale_products = scales[..., :, None] * scales[..., None, :]
    ridge = (1 - is_active + INFORMATION_RIDGE)[..., None] * np.eye(3)
    return np.asarray(np.linalg.inv(traces * scale_products + ridge) * scale_products)


def _solve_variances(traces: Floats, quadratic_forms: Floats) -> Floats:
    """Return the scoring update, constrained to be nonnegative by trying each of `ACTIVE_SETS`."""
    inverses = _invert_active_traces(traces[:, None], ACTIVE_SETS)
    candidates = np.einsum("sakl,sl->sak", inverses, quadratic_forms)
    gains = np.einsum("sak,sk->sa", candidates, quadratic_forms)
    best_indices = np.where((candidates >= 0).all(axis=2), gains, -np.inf).argmax(axis=1)
    return np.asarray(candidates[np.arange(len(candidates)), best_indices])


def _build_working_model(
    batch: ClusterPeriodBatch, log_means: Floats | None, variances: Floats
) -> _WorkingModel:
    """Return the model of `batch`, linearized at `log_means` if there is a log link."""
    response = batch.means[..., None]
    sizes = np.broadcast_to(batch.sizes[..., None], response.shape)
    if log_means is not None:
        fitted_means = np.exp(log_means)
        response = log_means + response / fitted_means - 1
        sizes = sizes * fitted_means
    inverse_sizes = np.divide(1, sizes, out=np.zeros(sizes.shape), where=sizes > 0)
    return _WorkingModel(batch.design[None], response, inverse_sizes, variances)


def _run_fisher_scoring(
    batch: ClusterPeriodBatch, has_log_link: bool
) -> tuple[_WorkingModel, Floats]:
    """Return the final working model, and the indices of the data sets that did not converge."""
    variances = np.full((len(batch.means), 3), 0.1)
    log_means = np.zeros((*batch.means.shape, 1))
    pending = np.arange(len(batch.means))
    for iteration in range(MAX_ITERATIONS):
        pending_batch = replace(batch, means=batch.means[pending])
        pending_log_means = log_means[pending] if has_log_link else None
        model = _build_working_model(pending_batch, pending_log_means, variances[pending])
        traces, quadratic_forms, _ = model.compute_scoring_terms()
        step = _solve_variances(traces, quadratic_forms) - model.variances
        step_lengths = np.einsum("sk,skl,sl->s", step, traces, step) / 2
        damping = 1.0 if iteration < UNDAMPED_ITERATIONS else 0.5
        # A step is shortened so that the variance of a mean cannot collapse in one iteration.
        variances[pending] += 0.999 * damping * step
        if has_log_link:
            log_step = model.response - model.residuals - log_means[pending]
            step_lengths += (log_step * model.apply_precision(log_step)).sum(axis=(1, 2, 3))
            log_means[pending] += damping * log_step.clip(-MAX_LOG_STEP, MAX_LOG_STEP)
        tolerance = STEP_TOLERANCE if iteration < MAX_ITERATIONS - 1 else FINAL_STEP_TOLERANCE
        pending = pending[~(step_lengths < tolerance)]
        if not len(pending):
            break
    return _build_working_model(batch, log_means if has_log_link else None, variances), pending


def fit_cluster_periods(batch: ClusterPeriodBatch, has_log_link: bool = False) -> ClusterPeriodFits:
    """Fit each data set. With `has_log_link`, the intercept is relative to the overall mean."""
    is_observed = batch.sizes > 0
    observed_means = batch.means[:, is_observed]
    scales = observed_means.mean(axis=1) if has_log_link else observed_means.std(axis=1)
    scales = np.where(scales > 0, scales, 1.0)[:, None, None]
    mean_size = batch.sizes[is_observed].mean()
    scaled_means = np.where(is_observed, batch.means, 0.0) / scales
    scaled_batch = ClusterPeriodBatch(batch.design, scaled_means, batch.sizes / mean_size)
    model, failed_indices = _run_fisher_scoring(scaled_batch, has_log_link)
    units = np.ones_like(scales) if has_log_link else scales
    values = (model.coefficients * units)[..., 0]
    values[failed_indices] = np.nan
    traces, _, derivatives = model.compute_scoring_terms()
    variance_covariance = 2 * _invert_active_traces(traces, np.ones(3))
    eigenvalues, eigenvectors = np.linalg.eigh(variance_covariance)
    directions = eigenvectors * np.sqrt(np.abs(eigenvalues))[:, None]
    derivatives = np.einsum("skd,skab->sdab", directions, derivatives) * units[:, None] ** 2
    covariance = model.covariance * units**2
    weighted_design = model.weighted_design / units[:, None]
    coefficients = apply_cluster_sandwich(
        Coefficients(values, covariance, covariance, derivatives),
        information=weighted_design.mT @ model.design / units[:, None],
        scores=(weighted_design.mT @ model.residuals)[..., 0],
    )
    # The sandwich treats the weights as known. With 8 clusters that omits a tenth of the variance.
    weight_variance = model.compute_weight_variance(variance_covariance) * units**2
    coefficients = replace(coefficients, covariance=coefficients.covariance + weight_variance)
    return ClusterPeriodFits(coefficients, model.variances * units[:, 0] ** 2 * [1, 1, mean_size])
