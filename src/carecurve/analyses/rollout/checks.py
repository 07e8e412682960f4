"""Checks of parallel trends before the start, and bounds for a departure from them."""

from typing import Any

import numpy as np

from carecurve.analyses.costs.arm_comparison import MIN_EXPLAINED_PROPORTION
from carecurve.analyses.rollout.contrasts import Key, average_within_cohorts
from carecurve.analyses.rollout.preparation import ARM_NAME
from carecurve.analyses.rollout.robust import RobustFit
from carecurve.analyses.rollout.verdicts import Course
from carecurve.analyses.rollout.wording import EffectLabels
from carecurve.inference.trend_bounds import TrendBounds
from carecurve.numerics.arrays import Floats
from carecurve.results.checks import Finding, create_check
from carecurve.results.estimates import ALPHA, Estimate, compute_critical_value

EXPLAINED_TEXT = (
    " That is large enough to explain the result. Add the covariates that decided who started "
    "first or, if members were enrolled for their recent costs, use `carecurve impact`."
)


def run_trend_checks(fit: RobustFit, course: Course, labels: EffectLabels) -> list[Finding]:
    """Return the checks for a drift, and for a shift in the last period before the start."""
    slope = fit.effects.find_estimate("baseline_slope")
    if slope is None:
        return [
            Finding(create_check(name, ARM_NAME, None, "This needs two periods before a start."))
            for name in ("baseline_trends", "last_baseline_period")
        ]
    return [_check_slope(fit, course, slope, labels), _check_last_period(fit, course, labels)]


def compute_trend_bounds(fit: RobustFit) -> TrendBounds | None:
    """Return the bounds of the average effect, or None without two periods before a start."""
    effects = fit.effects
    step_indices = effects.find_indices("baseline_step")
    if not step_indices:
        return None
    indices = effects.find_indices("last_baseline_effect") + step_indices
    event_times = fit.contrasts.event_times
    last_times = np.where(fit.is_baseline, event_times, -np.inf).max(axis=1, keepdims=True)
    scales = np.full(len(indices), _average_over_treated(fit, event_times - last_times))
    scales[0] = 1
    return TrendBounds(
        scales * effects.values[indices],
        np.outer(scales, scales) * effects.covariance[np.ix_(indices, indices)],
        compute_critical_value(effects.dfs[indices[0]]),
    )


def _average_over_treated(fit: RobustFit, values: Floats) -> float:
    return float((fit.contrasts.weights_by_key[Key("average_effect")] * values).sum())


def _is_significant(estimate: Estimate) -> bool:
    return estimate.p_value is not None and estimate.p_value < ALPHA


def _explains_claim(bias: float, claim: Estimate | None) -> bool:
    """Return whether `bias` accounts for enough of the estimate that a verdict would claim."""
    if claim is None or not claim.estimate:
        return False
    return bias / claim.estimate >= MIN_EXPLAINED_PROPORTION


def _could_drift_explain(fit: RobustFit, claim: Estimate | None) -> bool:
    """Return whether a drift toward `claim` is much of it, or leaves no significant remainder."""
    bias = fit.effects.get_estimate("continued_drift").estimate or 0
    if claim is None or bias * (claim.estimate or 0) <= 0:
        return False
    return _explains_claim(bias, claim) or not _is_significant(
        fit.effects.get_estimate("detrended_effect")
    )


def _check_slope(fit: RobustFit, course: Course, slope: Estimate, labels: EffectLabels) -> Finding:
    event_times = fit.contrasts.event_times
    centered_times = event_times - average_within_cohorts(event_times, fit.is_baseline * 1.0)
    rate = slope.estimate or 0
    reversed_bias = rate * _average_over_treated(fit, centered_times[:, :1])
    # The common slope is more precise, and the cohorts' own slopes predict the bias better.
    bias = fit.effects.get_estimate("continued_drift")
    has_drift = _is_significant(slope) or _is_significant(bias)
    is_decisive = has_drift and (
        _could_drift_explain(fit, course.claim)
        or _explains_claim(rate * _average_over_treated(fit, centered_times), course.claim)
        or _explains_claim(reversed_bias, course.claim)
        or _explains_claim(rate, course.fade)
    )
    text = (
        "Before their start, the gap between the treated and comparison units moved "
        f"{labels.format_slope(slope)}. "
    )
    if has_drift:
        text += (
            "Continued within each cohort, the drift alone would give an average effect of "
            f"{labels.format_difference(bias)}."
        )
    else:
        text += "That shows no drift, but cannot rule out one inside this interval."
    return _create_finding("baseline_trends", has_drift, is_decisive, text, slope)


def _check_last_period(fit: RobustFit, course: Course, labels: EffectLabels) -> Finding:
    gap = fit.effects.get_estimate("last_baseline_gap")
    earlier_counts = (fit.is_baseline.sum(axis=1, keepdims=True) - 1).clip(1)
    lasting_bias = gap.estimate or 0
    transient_bias = -lasting_bias * _average_over_treated(fit, 1 / earlier_counts)
    has_shift = _is_significant(gap)
    is_decisive = has_shift and any(
        _explains_claim(bias, course.claim) for bias in (lasting_bias, transient_bias)
    )
    text = (
        "In the last period before their start, the treated units differed from their usual gap "
        f"to the comparison: {labels.format_difference(gap)}. "
    )
    if has_shift:
        text += "The start may have been timed by the outcome, or anticipated."
    else:
        text += "That is no clear change, as it should be."
    return _create_finding("last_baseline_period", has_shift, is_decisive, text, gap)


def _create_finding(
    name: str, has_warning: bool, is_decisive: bool, text: str, estimate: Estimate
) -> Finding:
    names = ("estimate", "std_error", "conf_low", "conf_high", "df", "p_value")
    statistics: dict[str, Any] = {name: getattr(estimate, name) for name in names}
    full_text = text + EXPLAINED_TEXT if is_decisive else text
    check = create_check(name, ARM_NAME, has_warning or is_decisive, full_text, **statistics)
    return Finding(check, is_decisive)
