"""The delta method by finite differences, with Student's t intervals and simultaneous bands."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, islice
from typing import Any, NamedTuple, Self

import numpy as np

from carecurve.numerics.arrays import Floats
from carecurve.numerics.matrices import compute_symmetric_root, factor_covariance
from carecurve.results.estimates import ALPHA, Estimate, compute_critical_value

FINITE_DIFFERENCE_STEP = 1e-6
MONTE_CARLO_DRAW_COUNT = 10_000


class CovarianceCandidate(NamedTuple):
    """A covariance estimate, represented by `perturbation_count` consecutive perturbations."""

    perturbation_count: int
    df: float


class CovarianceFactor(NamedTuple):
    """A matrix F such that F'F is a covariance estimate with `df` degrees of freedom."""

    matrix: Floats
    df: float


@dataclass(frozen=True)
class DeltaMethod:
    """The `Uncertainty` of arrays whose row 0 is the point estimate.

    Each later row is the estimate plus `FINITE_DIFFERENCE_STEP` times a row of a covariance factor.
    """

    covariance_candidates: tuple[CovarianceCandidate, ...]
    """A quantity uses the candidate that gives it the widest interval. Perturbations after those
    of the last candidate contribute to every candidate."""
    parameter_factor: Floats | None = None
    """A factor of the parameters' covariance, if each perturbation moves one parameter."""
    alpha: float = ALPHA
    """1 minus the confidence level of `build_estimate`."""

    @classmethod
    def from_covariance(cls, covariance: Floats, df: float, alpha: float = ALPHA) -> Self:
        """Return the method for values computed at `perturb_parameters(parameters, identity)`."""
        return cls(
            (CovarianceCandidate(len(covariance), df),), factor_covariance(covariance), alpha
        )

    def _compute_candidate_factors(self, values: Floats) -> list[CovarianceFactor]:
        derivatives = (values[1:] - values[0]) / FINITE_DIFFERENCE_STEP
        if self.parameter_factor is not None:
            derivatives = self.parameter_factor.T @ derivatives
        candidates = self.covariance_candidates
        offsets = np.cumsum([perturbation_count for perturbation_count, _ in candidates])
        *candidate_blocks, shared_block = np.split(derivatives, offsets)
        return [
            CovarianceFactor(np.concatenate([block, shared_block]), df)
            for block, (_, df) in zip(candidate_blocks, candidates)
        ]

    def compute_covariance_factor(self, values: Floats) -> CovarianceFactor:
        """Return the factor of the candidate that gives `values` the widest interval."""
        return max(
            self._compute_candidate_factors(values),
            key=lambda factor: np.linalg.norm(factor.matrix) * compute_critical_value(factor.df),
        )

    def build_estimate(
        self, term: str, values: Floats, ratio: bool = False, **labels: Any
    ) -> Estimate:
        """Summarize a scalar quantity. With `ratio`, test it against 1 on the log scale."""
        factor, df = self.compute_covariance_factor(values)
        point_estimate = values[0]
        std_error = float(np.linalg.norm(factor))
        if not ratio:
            return Estimate.from_t(term, point_estimate, std_error, df, alpha=self.alpha, **labels)
        if not 0 < point_estimate < np.inf:
            return Estimate(term, estimate=0.0 if point_estimate == 0 else None, **labels)
        log_ratio = Estimate.from_t(
            term, np.log(point_estimate), std_error / point_estimate, df, alpha=self.alpha, **labels
        )
        with np.errstate(over="ignore"):
            lower, upper = np.exp(np.array([log_ratio.conf_low, log_ratio.conf_high], float))
        return replace(
            log_ratio, estimate=point_estimate, std_error=std_error, conf_low=lower, conf_high=upper
        )

    def compute_band(self, values: Floats, alpha: float) -> tuple[Floats, Floats]:
        """Return the limits of the sup-t band, which is never narrower than pointwise intervals."""
        margins = np.zeros(values.shape[1])
        for factor, df in self._compute_candidate_factors(values):
            std_errors = np.linalg.norm(factor, axis=0)
            critical_value = compute_critical_value(df, alpha)
            if len(std_errors) > 1:
                normals = _build_normal_points(MONTE_CARLO_DRAW_COUNT, len(std_errors))
                draws = _convert_to_student_t(normals, factor, df)
                absolute_t = np.abs(draws) / np.maximum(std_errors, 1e-300)
                max_t_quantile = float(np.quantile(absolute_t.max(axis=1), 1 - alpha))
                # The draws' own pointwise error rate is a control variate for the joint one.
                is_varying = std_errors > 0
                pointwise_alpha = (absolute_t[:, is_varying] > max_t_quantile).sum()
                pointwise_alpha /= len(absolute_t) * max(is_varying.sum(), 1)
                critical_value = compute_critical_value(df, min(pointwise_alpha or alpha, alpha))
            margins = np.maximum(margins, critical_value * std_errors)
        return values[0] - margins, values[0] + margins

    def get_point_estimate(self, values: Floats) -> Floats:
        """Return the unperturbed row of `values`."""
        return np.asarray(values[0])

    def draw_samples(self, values: Floats) -> Floats:
        """Return multivariate t draws centered on the point estimate."""
        factor, df = self.compute_covariance_factor(values)
        normals = np.random.default_rng(1).standard_normal(
            (MONTE_CARLO_DRAW_COUNT, factor.shape[1])
        )
        return np.asarray(values[0] + _convert_to_student_t(normals, factor, df))


def perturb_parameters(parameters: Floats, directions: Floats) -> Floats:
    """Return `parameters`, then one finite-difference step along each row of `directions`."""
    return np.vstack([parameters, parameters + FINITE_DIFFERENCE_STEP * directions])


def _convert_to_student_t(normals: Floats, factor: Floats, df: float) -> Floats:
    """Return `normals` as multivariate t draws with the scale matrix `factor.T @ factor`."""
    root = compute_symmetric_root(factor.T @ factor)
    # The draws serve numerical integration, so their seeds are independent of the `seed` option.
    chi_squares = np.random.default_rng(0).chisquare(df, (len(normals), 1))
    return np.asarray(normals @ root * np.sqrt(df / chi_squares))


@lru_cache(maxsize=16)
def _build_normal_points(point_count: int, dimension: int) -> Floats:
    """Return Richtmyer's quasi-random points, which halve the error of a random sample's quantile.

    `scipy.stats.qmc` has better sequences, but takes a second to import.
    """
    from scipy.special import ndtri

    primes = (n for n in count(2) if all(n % factor for factor in range(2, math.isqrt(n) + 1)))
    increments = np.sqrt(list(islice(primes, dimension)))
    return np.asarray(ndtri(np.arange(1, point_count + 1)[:, None] * increments % 1))


def compress_influence(influence: Floats) -> Floats:
    """Return an array with the cross-products of `influence` and at most one row per quantity."""
    factor = influence.reshape(len(influence), -1)
    if len(factor) > factor.shape[1]:
        covariance = factor.T @ factor
        std_errors = np.maximum(np.sqrt(covariance.diagonal()), 1e-150)
        correlation = covariance / np.outer(std_errors, std_errors)
        factor = factor_covariance(correlation, clip_negative=True).T * std_errors
    return factor.reshape(-1, *influence.shape[1:])
