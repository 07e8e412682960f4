"""The doubly robust comparison of a cohort with untreated units (Sant'Anna and Zhao 2020).

Comparison units are weighted by their odds of being in the cohort, and a linear regression among
them corrects the remaining imbalance. The estimate is consistent if either model is correct.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from carecurve.analyses.rollout.units import UnitPanel
from carecurve.numerics.arrays import Floats

MAX_NEWTON_ITERATIONS = 25
# Newton's method converges quadratically, so the error after a step of this size is negligible.
STEP_TOLERANCE = 1e-4
MAX_STEP = 3.0
MAX_LOG_ODDS = 35.0
# As in R's did, a comparison unit with a higher propensity gets no inverse probability weight.
MAX_PROPENSITY = 0.995
RANK_TOLERANCE = 1e-10
# In standard deviations, or as a proportion: the imbalance that the weights may leave.
MAX_IMBALANCE = 0.1


class Propensity(NamedTuple):
    """The odds of the comparison units, and each unit's influence on the logistic coefficients."""

    odds: Floats
    treated_influence: Floats
    control_influence: Floats


@dataclass(frozen=True)
class Weighting:
    """The weights of one comparison. Those of each group sum to 1."""

    treated_weights: Floats
    control_weights: Floats
    """Inverse probability weights plus the regression correction, so some may be negative."""
    probability_weights: Floats
    treated_design: Floats
    control_design: Floats
    regression_operator: Floats
    """Shape (terms, controls): it maps outcomes to weighted least-squares coefficients."""
    propensity: Propensity | None

    def compute_scores(
        self, treated_values: Floats, control_values: Floats, control_scales: Floats | float = 1.0
    ) -> tuple[Floats, Floats]:
        """Return each unit's influence on: treated mean - `control_scales` * control mean.

        The values have shape (periods, units), and `control_scales` shape (periods, 1).
        """
        coefficients = control_values @ self.regression_operator.T
        treated_scores = treated_values - (control_scales * coefficients) @ self.treated_design
        treated_scores -= (treated_scores @ self.treated_weights)[:, None]
        treated_scores *= self.treated_weights
        control_scores = coefficients @ self.control_design
        control_scores -= control_values
        if self.propensity is None:
            control_scores *= self.control_weights
        else:
            weighted_design = self.control_design * self.probability_weights
            moments = control_scores @ weighted_design.T
            mean_residuals = moments[:, :1].copy()
            moments -= mean_residuals * weighted_design.sum(axis=1)
            control_scores *= self.control_weights
            control_scores += np.hstack([moments, -mean_residuals]) @ np.vstack(
                [self.propensity.control_influence, self.probability_weights]
            )
            treated_scores += (control_scales * moments) @ self.propensity.treated_influence
        if np.ndim(control_scales):
            control_scores *= control_scales
        return treated_scores, control_scores


@dataclass
class WeightingFactory:
    """Builds weightings. Periods with the same comparison units share one propensity model."""

    units: UnitPanel
    _fits: dict[tuple[int, int], tuple[Floats, Floats] | None] = field(default_factory=dict)
    _last_propensity: tuple[tuple[int, int], Propensity | None] | None = None

    def build_weighting(
        self, cohort: int, controls: slice, row_weights: Floats
    ) -> Weighting | None:
        """Return None if a group has no weight, or if the covariates cannot be balanced."""
        treated = self.units.get_cohort_slice(cohort)
        treated_total = row_weights[treated].sum()
        control_row_weights = row_weights[controls]
        if not (treated_total > 0 and control_row_weights.any()):
            return None
        propensity = self._get_propensity(cohort, controls)
        if propensity and not control_row_weights @ propensity.odds > 0:
            propensity = None
        odds_weights = control_row_weights * propensity.odds if propensity else control_row_weights
        probability_weights = odds_weights / odds_weights.sum()
        treated_weights = row_weights[treated] / treated_total
        treated_design = self.units.design[:, treated]
        control_design = self.units.design[:, controls]
        if len(control_design) == 1:
            operator = probability_weights[None]
            control_weights = probability_weights
        else:
            weighted_design = control_design * control_row_weights
            operator = _invert_centered(weighted_design @ control_design.T) @ weighted_design
            treated_means = treated_design @ treated_weights
            imbalance = treated_means - control_design @ probability_weights
            control_weights = probability_weights + imbalance @ operator
            if np.abs(treated_means - control_design @ control_weights).max() > MAX_IMBALANCE:
                return None
        return Weighting(
            treated_weights,
            control_weights,
            probability_weights,
            treated_design,
            control_design,
            operator,
            propensity,
        )

    def _get_propensity(self, cohort: int, controls: slice) -> Propensity | None:
        """Return None if there are no covariates, or if they separate the groups completely."""
        key = (cohort, controls.start)
        if len(self.units.design) == 1:
            return None
        if self._last_propensity is None or self._last_propensity[0] != key:
            self._last_propensity = (key, self._build_propensity(key, controls))
        return self._last_propensity[1]

    def _build_propensity(self, key: tuple[int, int], controls: slice) -> Propensity | None:
        units = self.units
        treated = units.get_cohort_slice(key[0])
        treated_count = treated.stop - treated.start
        design = np.hstack([units.design[:, treated], units.design[:, controls]])
        weights = np.concatenate([units.unit_weights[treated], units.unit_weights[controls]])
        if key not in self._fits:
            previous_key, previous_fit = next(reversed(self._fits.items()), (key, None))
            initial = previous_fit[0] if previous_fit and previous_key[0] == key[0] else None
            self._fits[key] = _fit_logistic(design, weights, treated_count, initial)
        if (fit := self._fits[key]) is None:
            return None
        coefficients, inverse_information = fit
        odds, probabilities = _predict_odds(coefficients, design)
        residuals = -probabilities
        residuals[:treated_count] += 1
        influence = inverse_information @ design
        influence *= weights * residuals
        return Propensity(
            (odds * (probabilities < MAX_PROPENSITY))[treated_count:],
            influence[:, :treated_count],
            influence[:, treated_count:],
        )


def _invert_centered(gram_matrix: Floats) -> Floats:
    """Return a generalized inverse that always fits the intercept, which is term 0, exactly."""
    total = gram_matrix[0, 0]
    means = gram_matrix[0, 1:] / total
    covariance = gram_matrix[1:, 1:] / total - np.outer(means, means)
    variances, directions = np.linalg.eigh(covariance)
    directions = directions[:, variances > RANK_TOLERANCE]
    basis = np.vstack([-means @ directions, directions])
    inverse = basis / variances[variances > RANK_TOLERANCE] @ basis.T
    inverse[0, 0] += 1
    return np.asarray(inverse / total)


def _predict_odds(coefficients: Floats, design: Floats) -> tuple[Floats, Floats]:
    odds = np.exp((coefficients @ design).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS))
    return odds, odds / (1 + odds)


def _fit_logistic(
    design: Floats, weights: Floats, treated_count: int, initial: Floats | None
) -> tuple[Floats, Floats] | None:
    """Return the coefficients and inverse information, or None under complete separation.

    The first `treated_count` units are the events. A category without events has no finite
    coefficient, so convergence is measured on the units that keep a weight.
    """
    coefficients = np.zeros(len(design)) if initial is None else initial.copy()
    treated_totals = design[:, :treated_count] @ weights[:treated_count]
    total_control_odds = (
        _predict_odds(coefficients, design[:, treated_count:])[0] @ weights[treated_count:]
    )
    coefficients[0] += np.log(treated_totals[0] / total_control_odds)
    for _ in range(MAX_NEWTON_ITERATIONS):
        probabilities = _predict_odds(coefficients, design)[1]
        expected_events = weights * probabilities
        information = design * (expected_events * (1 - probabilities)) @ design.T
        if not information[0, 0] > STEP_TOLERANCE * treated_totals[0]:
            return None
        inverse_information = _invert_centered(information)
        gradient = treated_totals - design @ expected_events
        step = inverse_information @ gradient
        coefficients += step / max(1, np.abs(step).max() / MAX_STEP)
        if step @ gradient < STEP_TOLERANCE**2 * information[0, 0]:
            return coefficients, inverse_information
    return None
