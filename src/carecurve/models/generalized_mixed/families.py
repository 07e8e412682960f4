"""Response families for the generalized mixed model.

A family maps linear predictors eta, shape (nodes, rows), to five density terms: the log density,
its first and second derivatives in eta, and its derivatives in two family-specific quantities.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from carecurve.numerics import special
from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_kernel, compile_scalar

# The first axis of an array of density terms.
DENSITY_TERM_COUNT = 5
LOG_DENSITY, SCORE, SECOND_DERIVATIVE, FAMILY_SCORE_1, FAMILY_SCORE_2 = range(DENSITY_TERM_COUNT)
# Finite substitutes for the infinite outer thresholds lie this far beyond the inner ones.
OUTER_THRESHOLD_OFFSET = 80.0
MAX_LOG_THRESHOLD_GAP = 4.0


class Family(Protocol):
    """A conditional distribution of the response, log-concave in the linear predictor."""

    @property
    def n_parameters(self) -> int: ...

    def fill_density_terms(
        self, response: Floats, parameters: Floats, predictor: Floats, terms: Floats
    ) -> None:
        """Fill `terms`, shape (DENSITY_TERM_COUNT, nodes, rows)."""

    def compute_gradient(
        self, response: Floats, parameters: Floats, first_scores: Floats, second_scores: Floats
    ) -> Floats:
        """Return the gradient in `parameters`, from each row's two expected family scores."""


@dataclass(frozen=True)
class CumulativeLogit:
    """logit P(y <= k) = threshold_k - eta, for y from 0. Two categories give logistic regression.

    The parameters are the first threshold and the logs of the gaps, so thresholds stay ordered.
    The family scores are the derivatives in a row's lower and upper thresholds.
    """

    category_count: int

    @property
    def n_parameters(self) -> int:
        return self.category_count - 1

    def compute_thresholds(self, parameters: Floats) -> Floats:
        return np.cumsum(np.append(parameters[0], _compute_threshold_gaps(parameters)))

    def compute_initial_parameters(self, response: Floats) -> Floats:
        proportions = np.cumsum(np.bincount(response.astype(int)))[:-1] / len(response)
        thresholds = 1.3 * np.log(proportions / (1 - proportions))
        return np.append(thresholds[0], np.log(np.diff(thresholds)))

    def fill_density_terms(
        self, response: Floats, parameters: Floats, predictor: Floats, terms: Floats
    ) -> None:
        constants = _compute_category_constants(tuple(parameters))
        lower_odds_factor, upper_odds_factor, gap_factor, gap_score = constants.take(
            response.astype(np.int64), axis=1
        )
        _fill_cumulative_logit_terms(
            lower_odds_factor, upper_odds_factor, gap_factor, gap_score, predictor, terms
        )

    def compute_gradient(
        self, response: Floats, parameters: Floats, first_scores: Floats, second_scores: Floats
    ) -> Floats:
        category = response.astype(np.int64)
        lower_scores = np.bincount(category, first_scores, self.category_count)
        upper_scores = np.bincount(category, second_scores, self.category_count)
        # Each parameter shifts its threshold and all higher ones.
        shift_scores = np.cumsum((lower_scores[1:] + upper_scores[:-1])[::-1])[::-1]
        return np.asarray(shift_scores * np.append(1.0, _compute_threshold_gaps(parameters)))


@lru_cache(maxsize=32)  # one likelihood evaluation requests the same constants many times
def _compute_category_constants(parameters: tuple[float, ...]) -> Floats:
    """Return the first four arguments of `_fill_cumulative_logit_terms`, by category."""
    thresholds = CumulativeLogit(len(parameters) + 1).compute_thresholds(np.array(parameters))
    bounds = np.concatenate(
        [
            [thresholds[0] - OUTER_THRESHOLD_OFFSET],
            thresholds,
            [thresholds[-1] + OUTER_THRESHOLD_OFFSET],
        ]
    )
    gaps = np.maximum(np.diff(bounds), 1e-12)
    odds_factors = np.exp(-bounds)
    return np.array([odds_factors[:-1], odds_factors[1:], -np.expm1(-gaps), 1 / np.expm1(gaps)])


def _compute_threshold_gaps(parameters: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(parameters[1:], MAX_LOG_THRESHOLD_GAP)))


@compile_kernel
def _fill_cumulative_logit_terms(
    lower_odds_factor: Floats,
    upper_odds_factor: Floats,
    gap_factor: Floats,
    gap_score: Floats,
    predictor: Floats,
    terms: Floats,
) -> None:
    """Use P(y) = F(upper - eta) (1 - F(lower - eta)) `gap_factor`, which avoids cancellation."""
    for node in range(len(predictor)):
        for row in range(predictor.shape[1]):
            odds = special.exp(min(max(predictor[node, row], -200.0), 200.0))
            lower_cdf = 1.0 / (1.0 + odds * lower_odds_factor[row])
            upper_cdf = 1.0 / (1.0 + odds * upper_odds_factor[row])
            lower_survival = odds * lower_odds_factor[row] * lower_cdf
            terms[LOG_DENSITY, node, row] = special.log(
                upper_cdf * lower_survival * gap_factor[row]
            )
            terms[SCORE, node, row] = upper_cdf - lower_survival
            terms[SECOND_DERIVATIVE, node, row] = (
                -upper_cdf * (1.0 - upper_cdf) - lower_cdf * lower_survival
            )
        for row in range(predictor.shape[1]):
            odds = special.exp(min(max(predictor[node, row], -200.0), 200.0))
            lower_cdf = 1.0 / (1.0 + odds * lower_odds_factor[row])
            terms[FAMILY_SCORE_1, node, row] = -lower_cdf - gap_score[row]
            terms[FAMILY_SCORE_2, node, row] = lower_cdf - terms[SCORE, node, row] + gap_score[row]


class Probit:
    """P(y = 1) = Phi(eta)."""

    n_parameters = 0

    def fill_density_terms(
        self, response: Floats, parameters: Floats, predictor: Floats, terms: Floats
    ) -> None:
        _fill_probit_terms(2 * response - 1, predictor, terms)

    def compute_gradient(
        self, response: Floats, parameters: Floats, first_scores: Floats, second_scores: Floats
    ) -> Floats:
        return np.empty(0)


@compile_kernel
def _fill_probit_terms(sign: Floats, predictor: Floats, terms: Floats) -> None:
    for node in range(len(predictor)):
        for row in range(predictor.shape[1]):
            margin = sign[row] * predictor[node, row]
            clipped = max(
                margin, -30.0
            )  # below this, the log density is extrapolated quadratically
            cdf = special.normal_cdf(clipped)
            inverse_mills = special.exp(-0.5 * clipped * clipped - special.LOG_ROOT_2PI) / cdf
            terms[LOG_DENSITY, node, row] = special.log(cdf) + (margin - clipped) * (
                inverse_mills - 0.5 * (margin - clipped)
            )
            terms[SCORE, node, row] = sign[row] * (inverse_mills + clipped - margin)
            terms[SECOND_DERIVATIVE, node, row] = -inverse_mills * (inverse_mills + clipped)


@dataclass(frozen=True)
class GeneralizedGamma:
    """The density of y = log cost, parameterized as in Manning, Basu and Mullahy (2005).

    With z = (y - eta) / sigma, it is proportional to exp(-(exp(kappa z) - 1 - kappa z) / kappa^2).
    This form is smooth at kappa = 0, the log-normal. The gamma has kappa = sigma. The parameters
    are log sigma and, unless `special_case` fixes it, kappa. The family scores are the derivatives
    in those two.
    """

    special_case: str | None = None

    @property
    def n_parameters(self) -> int:
        return 1 if self.special_case else 2

    def get_shape_parameters(self, parameters: Floats) -> tuple[float, float]:
        """Return sigma and kappa."""
        sigma = math.exp(min(max(parameters[0], -30.0), 30.0))
        kappa = {"lognormal": 0.0, "gamma": sigma}.get(self.special_case or "", parameters[-1])
        return sigma, float(kappa)

    def fill_density_terms(
        self, response: Floats, parameters: Floats, predictor: Floats, terms: Floats
    ) -> None:
        sigma, kappa = self.get_shape_parameters(parameters)
        log_normalizer = _compute_log_normalizer(kappa) - math.log(sigma)
        _fill_generalized_gamma_terms(response, sigma, kappa, log_normalizer, predictor, terms)

    def compute_gradient(
        self, response: Floats, parameters: Floats, first_scores: Floats, second_scores: Floats
    ) -> Floats:
        sigma, kappa = self.get_shape_parameters(parameters)
        log_sigma_score = first_scores.sum()
        kappa_score = second_scores.sum() + len(response) * _differentiate_log_normalizer(kappa)
        if self.special_case == "gamma":
            return np.array([log_sigma_score + sigma * kappa_score])
        if self.special_case:
            return np.array([log_sigma_score])
        return np.array([log_sigma_score, kappa_score])

    def compute_log_mean_offset(self, parameters: Floats) -> float:
        """Return log E[cost] - eta, which is infinite if x = sigma kappa <= -1."""
        sigma, kappa = self.get_shape_parameters(parameters)
        x = sigma * kappa
        if x <= -1:
            return math.inf
        # Stirling's form of the ratio of gamma functions stays accurate as kappa approaches 0.
        series = 0.5 - x / 6 + x * x / 12 if abs(x) < 1e-4 else ((1 + x) * math.log1p(x) - x) / x**2
        tilted_kappa = kappa / math.sqrt(1 + x)
        log_ratio = _compute_log_normalizer(kappa) - _compute_log_normalizer(tilted_kappa)
        return sigma**2 * series - 0.5 * math.log1p(x) + log_ratio


def _compute_log_normalizer(kappa: float) -> float:
    """Return the log of the generalized gamma's normalizing constant at sigma = 1."""
    if abs(kappa) < 0.1:
        return -special.LOG_ROOT_2PI - kappa**2 / 12 + kappa**6 / 360 - kappa**10 / 1260
    shape = kappa**-2
    return (shape - 0.5) * math.log(shape) - shape - math.lgamma(shape)


def _differentiate_log_normalizer(kappa: float) -> float:
    from scipy.special import digamma

    if abs(kappa) < 0.1:
        return -kappa / 6 + kappa**5 / 60
    shape = kappa**-2
    return float(-2 * shape / kappa * (math.log(shape) - 0.5 / shape - digamma(shape)))


@compile_scalar
def _compute_cubic_remainder(x: float) -> float:
    """Return (exp(x) - 1 - x - x^2 / 2) / x^3, without cancellation near 0."""
    series = 1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040 + x / 40320))))
    closed_form = (special.exp(min(x, 150.0)) - 1.0 - x - 0.5 * x * x) / (x * x * x)
    return series if abs(x) < 0.1 else closed_form


@compile_kernel
def _fill_generalized_gamma_terms(
    response: Floats,
    sigma: float,
    kappa: float,
    log_normalizer: float,
    predictor: Floats,
    terms: Floats,
) -> None:
    inverse_sigma = 1.0 / sigma
    for node in range(len(predictor)):
        # FAMILY_SCORE_2 holds the cubic remainder until the second loop overwrites it.
        for row in range(predictor.shape[1]):
            terms[FAMILY_SCORE_2, node, row] = _compute_cubic_remainder(
                kappa * (response[row] - predictor[node, row]) * inverse_sigma
            )
        for row in range(predictor.shape[1]):
            z = (response[row] - predictor[node, row]) * inverse_sigma
            quadratic_remainder = 0.5 + kappa * z * terms[FAMILY_SCORE_2, node, row]
            terms[LOG_DENSITY, node, row] = log_normalizer - z * z * quadratic_remainder
            terms[SCORE, node, row] = z * (1.0 + kappa * z * quadratic_remainder) * inverse_sigma
            terms[FAMILY_SCORE_2, node, row] = (
                -z * z * z * (quadratic_remainder - 2.0 * terms[FAMILY_SCORE_2, node, row])
            )
        for row in range(predictor.shape[1]):
            terms[SECOND_DERIVATIVE, node, row] = (
                -max(1.0 + kappa * sigma * terms[SCORE, node, row], 0.0) * inverse_sigma**2
            )
            terms[FAMILY_SCORE_1, node, row] = (
                terms[SCORE, node, row] * (response[row] - predictor[node, row]) - 1.0
            )
