"""One program arm against the control, as the checks of its verdict need it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from carecurve.analyses.costs.contrasts import Contrast
from carecurve.analyses.costs.cost_data import CostData
from carecurve.analyses.costs.estimators import (
    COST_INDEX,
    AdjustedMeans,
    build_contrast,
    compute_adjusted_means,
)
from carecurve.numerics.arrays import Bools, Floats
from carecurve.results.checks import Finding, create_check
from carecurve.results.estimates import ALPHA, Estimate, compute_critical_value

# A bias explains a result if it accounts for at least this proportion of it.
MIN_EXPLAINED_PROPORTION = 0.5
# A weight that removes a patient from every mean, and leaves every cell nonempty.
NEGLIGIBLE_WEIGHT = 1e-9


def compute_sign(estimate: Estimate, alpha: float = ALPHA) -> int:
    """Return the sign of `estimate` if it is significant at the level `alpha`, and otherwise 0."""
    if estimate.estimate is None or estimate.std_error is None or estimate.df is None:
        return 0
    margin = compute_critical_value(estimate.df, alpha) * estimate.std_error
    return int(estimate.estimate > margin) - int(estimate.estimate < -margin)


def get_statistics(estimate: Estimate) -> dict[str, Any]:
    """Return the fields of `estimate` that a `Check` also has."""
    field_names = ("estimate", "std_error", "conf_low", "conf_high", "p_value")
    return {name: getattr(estimate, name) for name in field_names}


@dataclass(frozen=True)
class ArmComparison:
    """The unsmoothed robust estimate for `arm` on the scale `trend`, tested at level `alpha`."""

    data: CostData
    adjusted_means: AdjustedMeans
    arm: int
    trend: str = "proportional"
    alpha: float = ALPHA
    time_unit: str | None = None

    @property
    def arm_name(self) -> str:
        return self.data.panel.arms[self.arm]

    @property
    def control_name(self) -> str:
        return self.data.panel.arms[0]

    @cached_property
    def contrast(self) -> Contrast:
        return self.build_contrast(COST_INDEX)

    @cached_property
    def average(self) -> Estimate:
        """The average difference over follow-up."""
        return self.estimate_average(self.contrast)

    @cached_property
    def sign(self) -> int:
        """The sign of the average if it is significant on both scales, as a verdict requires."""
        signs = {
            compute_sign(
                self.contrast.overall_uncertainty.build_estimate("average", curve.mean(axis=1)),
                self.alpha,
            )
            for curve in (self.contrast.additive, self.contrast.proportional)
        }
        return signs.pop() if len(signs) == 1 else 0

    def build_contrast(self, response_index: int) -> Contrast:
        """Return the contrast of one response of `adjusted_means`."""
        means = self.adjusted_means
        return build_contrast(
            self.data, means.cell_means, response_index, means.baseline_weights, self.arm
        )

    def estimate_average(self, contrast: Contrast) -> Estimate:
        """Return the average over follow-up of `contrast`, on the scale `trend`."""
        averages = contrast.get_differences(self.trend).mean(axis=1)
        return contrast.overall_uncertainty.build_estimate("average", averages)

    def refit_data(self, data: CostData) -> Self:
        """Return the same comparison in `data`."""
        return replace(self, data=data, adjusted_means=compute_adjusted_means(data))

    def estimate_without(self, is_excluded: Bools) -> Estimate:
        """Return the average difference without the patients for whom `is_excluded` is true."""
        multipliers = np.where(is_excluded, NEGLIGIBLE_WEIGHT, 1)[self.data.panel.patient]
        return self.refit_data(replace(self.data, weights=self.data.weights * multipliers)).average

    def compute_arm_means(self, patient_values: Floats | Bools) -> dict[str, float]:
        """Return the weighted mean of `patient_values` in the control and in `arm`, by name."""
        arms = self.data.patient_arms
        weights = self.data.patient_weights
        means = np.bincount(arms, weights * patient_values) / np.bincount(arms, weights)
        return {self.control_name: float(means[0]), self.arm_name: float(means[self.arm])}

    def is_explained_by(self, bias: float) -> bool:
        """Return whether `average` is significant, and `bias` accounts for enough of it."""
        threshold = MIN_EXPLAINED_PROPORTION * abs(self.average.estimate or 0)
        return self.sign != 0 and bool(self.sign * bias >= threshold)

    def is_contradicted_by(self, alternative: Estimate, *, needs_significance: bool) -> bool:
        """Return whether `average` is significant, and `alternative` fails to confirm it."""
        if needs_significance and compute_sign(alternative, self.alpha) != self.sign:
            return self.sign != 0
        return self.is_explained_by((self.average.estimate or 0) - (alternative.estimate or 0))

    def create_finding(
        self,
        name: str,
        has_warning: bool | None,
        text: str,
        is_decisive: bool = False,
        **statistics: Any,
    ) -> Finding:
        """Return a finding for this arm. A decisive one always has the status warning."""
        check = create_check(name, self.arm_name, is_decisive or has_warning, text, **statistics)
        return Finding(check, is_decisive)
