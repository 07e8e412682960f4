"""Expected follow-up totals, given that a patient who left may have died since.

A missing value is predicted as if the patient were alive, and weighted by the predicted
probability of that. One linear prediction of both would lose the deaths of earlier visits.
"""

import numpy as np

from carecurve.analyses.cost_effectiveness.imputation import impute_sequentially
from carecurve.analyses.cost_effectiveness.preparation import COST, EconomicData
from carecurve.numerics.arrays import Floats


class FollowUpTotals:
    """Each patient's `totals` after the baseline, shape (patients, 2), and their derivatives."""

    def __init__(self, data: EconomicData, fixed_design: Floats) -> None:
        patient_count, visit_count = data.is_dead[:, 1:].shape
        values = np.where(np.isnan(data.values).all(axis=0), 0.0, data.values)[:, 1:]
        is_dead, is_at_risk = data.is_dead[:, 1:], ~data.is_dead[:, :-1]
        has_value = np.isfinite(data.values[:, 1:]).sum(axis=2) > 0
        has_left = np.cumsum(has_value[:, ::-1], axis=1)[:, ::-1] == 0
        deaths = np.where(has_left & is_dead.any(), np.nan, is_dead)
        terminal_costs = deaths * np.where(is_dead, values[:, :, COST], 0.0)
        self._value_count = 2 * visit_count
        earlier_value_counts = 2 * np.arange(visit_count)
        self._imputation = impute_sequentially(
            np.hstack([values.reshape(patient_count, -1), deaths, terminal_costs]),
            fixed_design,
            np.hstack([np.repeat(~is_dead, 2, axis=1), is_at_risk, is_at_risk]),
            np.r_[np.arange(self._value_count), earlier_value_counts, earlier_value_counts],
        )
        completed, self._hazards, self._terminal_costs = np.hsplit(
            self._imputation.values, [self._value_count, self._value_count + visit_count]
        )
        self._values = completed.reshape(values.shape)
        self._weights = data.weights[1:]
        totals, self._gradients = zip(*map(self._accumulate_outcome, range(2)))
        self.totals = np.column_stack(totals)

    def _accumulate_outcome(self, outcome: int) -> tuple[Floats, Floats]:
        """Return the totals of `outcome`, and their derivatives in the imputation's columns."""
        weights = self._weights[:, outcome]
        terminal_weights = weights * (outcome == COST)
        survival = np.cumprod(1 - self._hazards, axis=1)
        prior_survival = np.column_stack([np.ones(len(survival)), survival[:, :-1]])
        totals = np.zeros(len(survival))
        hazard_gradients = np.empty(survival.shape)
        for visit in reversed(range(len(weights))):
            survivor_totals = totals + weights[visit] * self._values[:, visit, outcome]
            hazard_gradients[:, visit] = -prior_survival[:, visit] * survivor_totals
            totals = (1 - self._hazards[:, visit]) * survivor_totals
            totals += terminal_weights[visit] * self._terminal_costs[:, visit]
        value_gradients = np.kron(survival * weights, np.eye(2)[outcome])
        gradients = [value_gradients, hazard_gradients, prior_survival * terminal_weights]
        return totals, np.hstack(gradients)

    def propagate_weights(self, patient_weights: Floats, outcome: int) -> tuple[Floats, Floats]:
        """Return the influences on a weighted sum of totals, and its shift effects by outcome."""
        influences, shift_effects = self._imputation.propagate_weights(
            patient_weights[:, None] * self._gradients[outcome]
        )
        return influences, shift_effects[: self._value_count].reshape(-1, 2).sum(axis=0)
