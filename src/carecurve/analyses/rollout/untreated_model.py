"""Unit and period effects, fitted to the untreated rows."""

from dataclasses import dataclass

import numpy as np

from carecurve.analyses.rollout.units import UnitPanel
from carecurve.numerics.arrays import Floats

MAX_BACKFITTING_ITERATIONS = 200
# Relative to the range of the period effects, or to their maximum if they are multipliers.
PERIOD_EFFECT_TOLERANCE = 1e-6


@dataclass(frozen=True)
class UntreatedModel:
    """The untreated mean: a unit's level plus, or if `is_proportional` times, a period effect."""

    period_effects: Floats
    unit_levels: Floats
    is_proportional: bool

    @property
    def period_scales(self) -> Floats:
        """The positive size of a unit change in level, in each period."""
        if not self.is_proportional:
            return np.ones(len(self.period_effects))
        return np.where(self.period_effects > 0, self.period_effects, self.period_effects.mean())

    def estimate_levels(self, values: Floats, weights: Floats) -> Floats:
        """Return each unit's level, from `values` and `weights` of the first periods only."""
        period_effects = self.period_effects[: len(values)]
        totals = np.einsum("tu,tu->u", values, weights)
        if self.is_proportional:
            return divide_or_zero(totals, period_effects @ weights)
        return divide_or_zero(totals - period_effects @ weights, weights.sum(axis=0))


def divide_or_zero(numerators: Floats, denominators: Floats) -> Floats:
    """Return the quotients, with 0 where the denominator is not positive."""
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.inf))


def fit_untreated_model(units: UnitPanel, is_proportional: bool) -> UntreatedModel:
    """Fit by least squares or Poisson pseudo-likelihood, alternating between the two effects."""
    is_untreated = np.arange(len(units.times))[:, None] < units.onsets[units.cohort_indices]
    weights = units.weights * is_untreated
    unit_totals = np.einsum("tu,tu->u", units.values, weights)
    period_totals = np.einsum("tu,tu->t", units.values, weights)
    unit_weights = weights.sum(axis=0)
    period_weights = weights.sum(axis=1)
    effects = divide_or_zero(period_totals, period_weights)
    for _ in range(MAX_BACKFITTING_ITERATIONS):
        previous_effects = effects
        if is_proportional:
            levels = divide_or_zero(unit_totals, effects @ weights)
            effects = divide_or_zero(period_totals, weights @ levels)
        else:
            levels = divide_or_zero(unit_totals - effects @ weights, unit_weights)
            effects = divide_or_zero(period_totals - weights @ levels, period_weights)
        scale = effects.max() if is_proportional else np.ptp(effects)
        if np.abs(effects - previous_effects).max() <= PERIOD_EFFECT_TOLERANCE * scale:
            break
    return UntreatedModel(effects, levels, is_proportional)
