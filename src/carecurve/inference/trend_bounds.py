"""Intervals that allow a bounded departure from parallel trends (Rambachan and Roth 2023).

Under their relative-magnitudes restriction, the untreated gap between the groups changes after the
start at most `magnitude` times as fast as its fastest change before the start. The identified set
then ends at the effect plus or minus a multiple of one of those earlier changes. The union of the
t intervals of all such endpoints covers each endpoint, whichever change is truly the largest.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import ALPHA, Estimate, compute_critical_value

REPORTED_MAGNITUDES = (0.5, 1.0, 2.0)


@dataclass(frozen=True)
class TrendBounds:
    """An effect, followed by the bias that each pre-start change would cause if it continued."""

    values: Floats
    covariance: Floats
    critical_value: float

    @classmethod
    def from_event_study(
        cls,
        times: Floats,
        gaps: Floats,
        covariance: Floats,
        follow_up_weights: Floats,
        df: float,
        alpha: float = ALPHA,
    ) -> Self | None:
        """Return the bounds of a weighted average effect, or None with under 2 pre-start times.

        `gaps` are differences between the groups at the increasing `times`, from any common
        reference. The last `len(follow_up_weights)` times follow the start, and their effects are
        measured from the last time before it. Undefined input also gives None.
        """
        pre_count = len(times) - len(follow_up_weights)
        if pre_count < 2 or not (np.isfinite(gaps).all() and np.isfinite(covariance).all()):
            return None
        weights = follow_up_weights / follow_up_weights.sum()
        effect_contrast = np.concatenate([np.zeros(pre_count - 1), [-1.0], weights])
        slope_contrasts = np.diff(np.eye(len(times)), axis=0) / np.diff(times)[:, None]
        mean_elapsed_time = weights @ times[pre_count:] - times[pre_count - 1]
        contrasts = np.vstack(
            [effect_contrast, mean_elapsed_time * slope_contrasts[: pre_count - 1]]
        )
        return cls(
            contrasts @ gaps,
            contrasts @ covariance @ contrasts.T,
            compute_critical_value(df, alpha),
        )

    def compute_interval(self, magnitude: float) -> tuple[float, float]:
        """Return the limits of the effect, given the relative `magnitude` of the departure."""
        multipliers = np.array([[-magnitude], [magnitude]])
        endpoints = self.values[0] + multipliers * self.values[1:]
        variances = (
            self.covariance[0, 0]
            + 2 * multipliers * self.covariance[0, 1:]
            + multipliers**2 * self.covariance.diagonal()[1:]
        )
        margins = self.critical_value * np.sqrt(np.maximum(variances, 0))
        return float((endpoints - margins).min()), float((endpoints + margins).max())

    def compute_breakdown_magnitude(self) -> float:
        """Return the smallest magnitude whose interval includes 0. It may be 0 or infinite."""
        # An endpoint's interval reaches 0 at the roots of a quadratic in its multiplier.
        form = np.outer(self.values, self.values) - self.critical_value**2 * self.covariance
        if form[0, 0] <= 0:
            return 0.0
        discriminants = np.maximum(form[0, 1:] ** 2 - form[0, 0] * form.diagonal()[1:], 0)
        max_reciprocal = (np.abs(form[0, 1:]) + np.sqrt(discriminants)).max() / form[0, 0]
        return float(1 / max_reciprocal) if max_reciprocal > 0 else np.inf

    def build_estimates(self, **labels: Any) -> list[Estimate]:
        """Return `trend_bound[M]` for each of `REPORTED_MAGNITUDES`, and `trend_breakdown`."""
        estimates = []
        for magnitude in REPORTED_MAGNITUDES:
            lower, upper = self.compute_interval(magnitude)
            estimates.append(
                Estimate(
                    f"trend_bound[{magnitude:g}]",
                    estimate=self.values[0],
                    conf_low=lower,
                    conf_high=upper,
                    **labels,
                )
            )
        breakdown = self.compute_breakdown_magnitude()
        return [*estimates, Estimate("trend_breakdown", estimate=breakdown, **labels)]


def format_breakdown(magnitude: float | None) -> str:
    """Describe the `trend_breakdown` of a significant effect. None stands for infinity."""
    if magnitude is None:
        return "The gap between the groups did not change at all before the start."
    if magnitude == 0:
        return (
            "Measured from the last period before the start alone, the effect is not clear, so any "
            "departure from parallel trends could overturn it."
        )
    return (
        "The result would no longer be clear if, without the program, the gap between the groups "
        f"had changed {float(f'{magnitude:.2g}'):g} times as fast as its fastest change before the "
        "start."
    )
