"""The decision of a cost verdict. `verdict_text` supplies the sentences.

A difference is significant only if it is so, with the same sign, on both the additive and the
proportional scale. A negative difference is a benefit.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison
from carecurve.analyses.costs.checks import run_design_checks
from carecurve.analyses.costs.contrasts import Contrast
from carecurve.analyses.costs.trend_checks import compute_trend_bounds
from carecurve.analyses.savings_patterns import classify_savings_course, compute_joint_signs
from carecurve.numerics.arrays import Floats
from carecurve.results.checks import Check
from carecurve.results.estimates import Estimate
from carecurve.results.verdicts import Direction, classify_direction


@dataclass(frozen=True)
class Decision:
    """A verdict's pattern, and its evidence."""

    pattern: str
    saving_times: Floats = field(default_factory=lambda: np.empty(0))
    """The times at which the simultaneous band lies below 0. There may be none."""
    excess_times: Floats = field(default_factory=lambda: np.empty(0))
    """The times at which it lies above 0."""
    reason: str = ""
    """Why the pattern is inconclusive, and the next step."""
    checks: tuple[Check, ...] = ()
    bound_estimates: tuple[Estimate, ...] = ()
    """The average difference under departures from parallel trends, then the breakdown value."""

    @property
    def direction(self) -> Direction:
        return classify_direction(self.pattern)

    @property
    def first_saving_time(self) -> float | None:
        """The first of `saving_times`, which a pattern that claims no benefit can also have."""
        return float(self.saving_times[0]) if len(self.saving_times) else None

    @property
    def onset(self) -> float | None:
        """`first_saving_time` if the pattern claims a benefit, otherwise None."""
        return self.first_saving_time if self.direction == "benefit" else None


def decide_verdict(
    comparison: ArmComparison, contrast: Contrast, *, is_published: bool = False
) -> Decision:
    """Classify the primary method's `contrast`, unless a check of `comparison` withholds that.

    The published rule has no such checks, so only missing claims withhold its verdict.
    """
    findings = list(run_design_checks(comparison))
    checks = tuple(finding.check for finding in findings)
    reasons = [
        finding.check.text
        for finding in findings
        if finding.is_decisive and (not is_published or finding.check.name == "empty_periods")
    ]
    if reasons:
        decision = Decision("inconclusive", reason=reasons[0], checks=checks)
    else:
        classify = classify_by_band if is_published else classify_by_average
        decision = replace(classify(contrast, comparison.alpha), checks=checks)
    if bounds := compute_trend_bounds(comparison):
        estimates = bounds.build_estimates(arm=comparison.arm_name, method="robust")
        return replace(decision, bound_estimates=tuple(estimates))
    return decision


def compute_significant_signs(contrast: Contrast, time_weights: Floats, alpha: float) -> Floats:
    """Simultaneously test, on both scales, the combinations of times in `time_weights`' columns."""
    curves = (contrast.additive, contrast.proportional)
    return compute_joint_signs(curves, contrast.overall_uncertainty, time_weights, alpha)


def compute_average_sign(contrast: Contrast, alpha: float) -> int:
    """Return -1 for a significant average saving, 1 for a significant excess, and otherwise 0."""
    time_weights = np.full((len(contrast.times), 1), 1 / len(contrast.times))
    return int(compute_significant_signs(contrast, time_weights, alpha)[0])


def classify_by_average(contrast: Contrast, alpha: float) -> Decision:
    """The average is the only test of direction, so the type I error rate is at most `alpha`."""
    sign = compute_average_sign(contrast, alpha)
    if not sign:
        return Decision("no_clear_effect")
    course = classify_savings_course(
        (contrast.additive, contrast.proportional),
        contrast.overall_uncertainty,
        contrast.times,
        alpha,
    )
    pattern = course.pattern if sign < 0 else "harmful"
    return Decision(pattern, course.saving_times, course.excess_times)


def classify_by_band(contrast: Contrast, alpha: float) -> Decision:
    """Apply the published rule, in which any significant time decides the direction."""
    times = contrast.times
    signs = compute_significant_signs(contrast, np.eye(len(times)), alpha)
    saving_times = times[signs < 0]
    excess_times = times[signs > 0]
    if signs[-1] > 0 or (len(excess_times) and not len(saving_times)):
        return Decision("harmful", saving_times, excess_times)
    if not len(saving_times):
        return Decision("no_clear_effect")
    is_after_onset = times >= saving_times[0]
    # Only the sign of the slope is used, so the weights need no normalization.
    slope_weights = np.where(is_after_onset, times - times[is_after_onset].mean(), 0)[:, None]
    slope_sign = compute_significant_signs(contrast, slope_weights, alpha)[0]
    pattern = "increasing" if slope_sign < 0 else "constant"
    if slope_sign > 0:
        pattern = "declining"
    elif saving_times[0] > times[0]:
        pattern = "delayed"
    return Decision(pattern, saving_times, excess_times)
