"""Checks of parallel trends during the baseline, and bounds for a departure from them."""

from collections.abc import Iterator

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison, compute_sign, get_statistics
from carecurve.analyses.costs.contrasts import compute_differences
from carecurve.analyses.costs.estimators import COST_INDEX
from carecurve.inference.trend_bounds import TrendBounds
from carecurve.numerics.arrays import Floats
from carecurve.numerics.matrices import compute_slope_weights
from carecurve.results.checks import Finding
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import (
    format_cost_change,
    format_time_point,
)

UNDEFINED_TEXT = "The control has no cost in the first baseline periods, so this is undefined."
EXPLAINED_TEXT = (
    " That is large enough to explain the result. Use a comparison group with the same earlier "
    "trend or, if members were enrolled for their recent costs, `carecurve impact`."
)


def run_trend_checks(comparison: ArmComparison) -> Iterator[Finding]:
    """Yield the checks of baseline trends and of a placebo start."""
    if comparison.data.is_baseline.sum() < 2:
        for name in ("baseline_trends", "placebo_start"):
            yield comparison.create_finding(name, None, "This needs two baseline periods.")
        return
    yield _check_baseline_trends(comparison)
    yield _check_placebo_start(comparison)


def compute_trend_bounds(comparison: ArmComparison) -> TrendBounds | None:
    """Return the bounds of the average difference, or None if randomized or without a trend."""
    data = comparison.data
    baseline_periods = np.flatnonzero(data.is_baseline)
    if data.is_randomized or len(baseline_periods) < 2:
        return None
    follow_up_periods = data.get_follow_up_periods(comparison.arm)
    periods = np.concatenate([baseline_periods, follow_up_periods])
    cell_means = comparison.adjusted_means.cell_means
    means = cell_means.perturbed_means[:, COST_INDEX]
    reference_weights = np.tile(baseline_periods == baseline_periods[-1], (means.shape[1], 1))
    differences = compute_differences(means, reference_weights * 1.0, comparison.arm, periods)
    gaps = differences.get_differences(comparison.trend)
    factor, df = cell_means.build_uncertainty(
        [0, comparison.arm], periods
    ).compute_covariance_factor(gaps)
    return TrendBounds.from_event_study(
        data.times[periods],
        gaps[0],
        factor.T @ factor,
        np.ones(len(follow_up_periods)),
        df,
        comparison.alpha,
    )


def _estimate_baseline_contrast(
    comparison: ArmComparison, reference_count: int, period_weights: Floats
) -> Estimate:
    """Return a weighted sum of baseline differences from the first `reference_count` periods."""
    cell_means = comparison.adjusted_means.cell_means
    means = cell_means.perturbed_means[:, COST_INDEX]
    periods = np.flatnonzero(comparison.data.is_baseline)
    reference_weights = np.full((means.shape[1], reference_count), 1 / reference_count)
    differences = compute_differences(means, reference_weights, comparison.arm, periods)
    uncertainty = cell_means.build_uncertainty([0, comparison.arm], periods)
    return uncertainty.build_estimate(
        "baseline_contrast", differences.get_differences(comparison.trend) @ period_weights
    )


def _is_explained_by_slope(comparison: ArmComparison, slope: float) -> bool:
    """Return whether a baseline `slope` explains the result, by continuing or by reversing."""
    if comparison.data.is_randomized:
        return False
    baseline_times = comparison.data.times[comparison.data.is_baseline]
    continued_bias = slope * (comparison.contrast.times.mean() - baseline_times.mean())
    reversed_bias = slope * (baseline_times[0] - baseline_times.mean())
    return comparison.is_explained_by(continued_bias) or comparison.is_explained_by(reversed_bias)


def _check_baseline_trends(comparison: ArmComparison) -> Finding:
    data = comparison.data
    times = data.times[data.is_baseline]
    period_length = np.diff(times).mean()
    slope_weights = compute_slope_weights(times)
    drift = _estimate_baseline_contrast(comparison, len(times), slope_weights * period_length)
    if drift.estimate is None:
        return comparison.create_finding("baseline_trends", None, UNDEFINED_TEXT)
    has_drift = compute_sign(drift) != 0
    is_decisive = has_drift and _is_explained_by_slope(comparison, drift.estimate / period_length)
    text = (
        "Before the start, the gap between the arms moved "
        f"{format_cost_change(drift)} with each period. "
    )
    if has_drift:
        text += "They were already drifting apart, so part of the effect may not be the program's."
    else:
        text += "That shows no drift, but cannot rule out one inside this interval."
    if is_decisive:
        text += EXPLAINED_TEXT
    means = comparison.adjusted_means.cell_means.perturbed_means[0, COST_INDEX]
    slopes = {
        data.panel.arms[arm]: means[arm, data.is_baseline] @ slope_weights
        for arm in (0, comparison.arm)
    }
    return comparison.create_finding(
        "baseline_trends",
        has_drift,
        text,
        is_decisive,
        baseline_slopes=slopes,
        **get_statistics(drift),
    )


def _check_placebo_start(comparison: ArmComparison) -> Finding:
    times = comparison.data.times[comparison.data.is_baseline]
    start_index = len(times) // 2
    is_after_start = np.arange(len(times)) >= start_index
    placebo = _estimate_baseline_contrast(
        comparison, start_index, is_after_start / is_after_start.sum()
    )
    if placebo.estimate is None:
        return comparison.create_finding("placebo_start", None, UNDEFINED_TEXT)
    has_effect = compute_sign(placebo) != 0
    slope = placebo.estimate / (times[start_index:].mean() - times[:start_index].mean())
    is_decisive = has_effect and _is_explained_by_slope(comparison, slope)
    text = (
        f"A placebo start date at {format_time_point(times[start_index], comparison.time_unit)} "
        f"finds costs {format_cost_change(placebo)}. "
    )
    if has_effect:
        text += "An effect before the program casts doubt on the real one."
    else:
        text += "That is no clear effect, as it should be."
    if is_decisive:
        text += EXPLAINED_TEXT
    return comparison.create_finding(
        "placebo_start", has_effect, text, is_decisive, **get_statistics(placebo)
    )
