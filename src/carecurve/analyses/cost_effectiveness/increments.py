"""Incremental costs and QALYs by regression, with their joint cluster-robust covariance."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from carecurve.analyses.cost_effectiveness.preparation import COST, QALY, EconomicData
from carecurve.analyses.cost_effectiveness.survival import FollowUpTotals
from carecurve.core.errors import InputError, format_option
from carecurve.models.cluster_sandwich import apply_row_sandwich
from carecurve.numerics.arrays import Floats, sum_by_group

Method: TypeAlias = Literal["adjusted", "unadjusted", "change_score"]
OUTCOME_NAMES = ("cost", "QALYs")


@dataclass(frozen=True)
class Increments:
    """One arm's differences from the control, in the order cost, QALYs."""

    values: Floats
    covariance: Floats
    uncorrected_covariance: Floats
    """The sandwich without a small-sample correction."""
    df: float
    patient_influences: Floats
    shift_effects: Floats
    """Shape (2, 2): the change in `values` if one outcome's predictions rise by a residual SD."""

    def estimate_net_benefit(self, threshold: float) -> tuple[float, float]:
        """Return `threshold` times the QALYs minus the cost, and its standard error."""
        contrast = np.array([-1.0, threshold])
        return float(contrast @ self.values), float(np.sqrt(contrast @ self.covariance @ contrast))


class IncrementFitter:
    """Completes the data once, and fits each method to the totals."""

    def __init__(self, data: EconomicData) -> None:
        panel = data.panel
        self._data = data
        self._units = panel.unit_indices[panel.first_row_indices]
        self.arm_indicators = np.eye(len(panel.arms))[panel.arm[panel.first_row_indices]]
        # A missing baseline gets the mean of all arms, which keeps a randomized comparison
        # unbiased (White and Thompson 2005).
        is_observed = ~np.isnan(data.values[:, 0])
        means = np.nansum(data.values[:, 0], axis=0) / is_observed.sum(axis=0).clip(min=1)
        self.baselines = np.where(is_observed, data.values[:, 0], means)
        self._baseline_terms = [
            _standardize_column(self.baselines[:, outcome]) for outcome in (COST, QALY)
        ]
        self._follow_up = FollowUpTotals(
            data, np.hstack([self.arm_indicators, data.covariates, *self._baseline_terms])
        )
        self.totals = self._follow_up.totals + self.baselines * data.weights[0]

    @property
    def has_baseline(self) -> bool:
        return any(terms.size for terms in self._baseline_terms)

    def fit_increments(self, method: Method) -> list[Increments]:
        """Return the increments of each arm after the control."""
        fits = [self._fit_outcome(outcome, method) for outcome in (COST, QALY)]
        increments = []
        for arm_fits in zip(*fits):
            values, influences, corrections, dfs, shift_effects = map(np.array, zip(*arm_fits))
            sums = sum_by_group(self._units, influences.T, int(self._units.max()) + 1)
            uncorrected = sums.T @ sums
            covariance = uncorrected * np.outer(corrections, corrections)
            increments.append(
                Increments(values, covariance, uncorrected, dfs.min(), influences, shift_effects)
            )
        return increments

    def _fit_outcome(
        self, outcome: int, method: Method
    ) -> list[tuple[float, Floats, float, float, Floats]]:
        """Return by arm the increment, influences, SE correction, df and shift effects."""
        columns = [self.arm_indicators]
        if method != "unadjusted":
            columns.append(self._data.covariates)
        if method == "adjusted" and self._baseline_terms[outcome].size:
            columns.append(self._baseline_terms[outcome])
        design = np.hstack(columns)
        totals = self.totals[:, outcome]
        if method == "change_score":
            totals = totals - self._compute_baseline_slope(outcome) * self.baselines[:, outcome]
        coefficients, _, rank, _ = np.linalg.lstsq(design, totals, rcond=1e-9)
        residuals = totals - design @ coefficients
        _validate_fit(design, int(rank), totals, residuals, outcome)
        precision = np.full(len(totals), 1 / residuals.var())
        sandwich = apply_row_sandwich(
            coefficients, design, precision, precision * residuals, self._units
        )
        results = []
        unit_vectors = np.eye(design.shape[1])
        for contrast in unit_vectors[1 : self.arm_indicators.shape[1]] - unit_vectors[0]:
            patient_weights = design @ np.linalg.solve(design.T @ design, contrast)
            influences = patient_weights * residuals
            test = sandwich.test_contrast(contrast)
            uncorrected_error = np.linalg.norm(np.bincount(self._units, influences))
            imputation_influences, shift_effects = self._follow_up.propagate_weights(
                patient_weights, outcome
            )
            correction = float(test.std_error[0] / uncorrected_error)
            influences += imputation_influences
            results.append((test.estimate[0], influences, correction, test.df[0], shift_effects))
        return results

    def _compute_baseline_slope(self, outcome: int) -> float:
        """Return the total that one unit of baseline implies if differences persist."""
        if outcome == QALY:
            return float(self._data.weights[:, QALY].sum())
        # The baseline period's length is unknown, so use the control arm's ratio of costs.
        baseline_sum = self.arm_indicators[:, 0] @ self.baselines[:, COST]
        return float(
            baseline_sum and self.arm_indicators[:, 0] @ self.totals[:, COST] / baseline_sum
        )


def _standardize_column(values: Floats) -> Floats:
    """Return `values` as one standardized column, or as no column if they are constant."""
    if np.ptp(values) <= 1e-12 * np.abs(values).max():
        return np.empty((len(values), 0))
    return np.asarray((values - values.mean()) / values.std())[:, None]


def _validate_fit(
    design: Floats, rank: int, totals: Floats, residuals: Floats, outcome: int
) -> None:
    name = OUTCOME_NAMES[outcome]
    if rank < design.shape[1] or len(design) < rank + 2:
        raise InputError(
            f"The arms, baseline and covariates leave no information about {name}: they are "
            f"collinear or too many. Remove some of {format_option('covariates')}."
        )
    if residuals.std() <= 1e-9 * np.abs(totals).max():
        raise InputError(
            f"The patients of an arm do not differ in {name}, so there is no standard error. "
            "Supply each patient's own values."
        )
