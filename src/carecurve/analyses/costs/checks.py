"""Checks of a cost comparison. One that fails enough to explain the result withholds it."""

from collections.abc import Iterator

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison, compute_sign, get_statistics
from carecurve.analyses.costs.contrasts import compute_differences
from carecurve.analyses.costs.estimators import CAPPED_COST_INDEX, COST_INDEX
from carecurve.analyses.costs.membership_checks import run_membership_checks
from carecurve.analyses.costs.selection_checks import run_selection_checks
from carecurve.analyses.costs.trend_checks import run_trend_checks
from carecurve.results.checks import Finding
from carecurve.results.estimates import compute_critical_value
from carecurve.results.formatting import (
    format_cost_change,
    format_dollar_change,
    format_dollars,
    format_time_point,
)

# A cell with no cost is implausible if this many of its patients were expected to have one.
MIN_EXPECTED_USERS = 8
# The change in the average difference, in standard errors, above which capping costs is reported.
MAX_CAPPING_SHIFT = 1.5
# The ratio of the uncapped to the capped standard error above which a few claims dominate.
MAX_STD_ERROR_RATIO = 5.0
# Below this many patients, an arm's sample variance of skewed costs is usually too small.
MIN_PATIENTS_FOR_VARIANCE = 100


def run_design_checks(comparison: ArmComparison) -> Iterator[Finding]:
    """Yield the checks that apply to `comparison`, the most basic cause of a failure first."""
    yield from _check_empty_periods(comparison)
    yield _check_capped_costs(comparison)
    yield from run_selection_checks(comparison)
    yield from run_membership_checks(comparison)
    yield from run_trend_checks(comparison)
    yield from _check_small_arm(comparison)


def _check_empty_periods(comparison: ArmComparison) -> Iterator[Finding]:
    data = comparison.data
    arms = [0, comparison.arm]
    user_counts = data.sum_by_cell((data.panel.value > 0).astype(float))[arms]
    exposure = data.sum_by_cell(data.exposure)[arms]
    use_rate = user_counts.sum() / max(exposure[user_counts > 0].sum(), 1)
    is_empty = (user_counts == 0) & (use_rate * exposure >= MIN_EXPECTED_USERS)
    if is_empty.any():
        arm_index, period = np.argwhere(is_empty)[0]
        text = (
            f"{data.panel.arms[arms[arm_index]]} has no cost at all at "
            f"{format_time_point(data.times[period], comparison.time_unit)}, which suggests "
            "missing claims. Complete the extract, or remove the periods that it does not cover."
        )
        yield comparison.create_finding("empty_periods", True, text, is_decisive=True)


def _check_capped_costs(comparison: ArmComparison) -> Finding:
    uncapped = comparison.average
    capped_contrast = comparison.build_contrast(CAPPED_COST_INDEX)
    capped = comparison.estimate_average(capped_contrast)
    if uncapped.estimate is None or capped.estimate is None:
        text = "The average difference is undefined, with or without a cap on costs."
        return comparison.create_finding("capped_costs", None, text)
    # An outlier that divides a ratio inflates only the additive standard error.
    uncapped_error, capped_error = (
        contrast.overall_uncertainty.build_estimate("", contrast.additive.mean(axis=1)).std_error
        or 0.0
        for contrast in (comparison.contrast, capped_contrast)
    )
    is_dominated = uncapped_error > MAX_STD_ERROR_RATIO * capped_error
    shift = abs(uncapped.estimate - capped.estimate)
    is_sensitive = is_dominated or shift > MAX_CAPPING_SHIFT * (uncapped.std_error or np.inf)
    is_confirmed = (
        comparison.sign != 0
        and compute_sign(capped, comparison.alpha) == comparison.sign
        and not comparison.is_contradicted_by(capped, needs_significance=False)
    )
    is_decisive = is_dominated and not is_confirmed
    rounded_cap = float(f"{comparison.adjusted_means.cost_cap:.2g}")
    text = (
        f"With costs capped at the 99th percentile ({format_dollars(rounded_cap)}), the average "
        f"cost is {format_cost_change(capped)}, against "
        f"{format_dollar_change(uncapped.estimate)} uncapped"
    )
    text += ": much of it lies in the largest bills." if is_sensitive else "."
    if is_decisive:
        text += " A few very large costs determine the result. Check them, or cap them."
    return comparison.create_finding(
        "capped_costs", is_sensitive, text, is_decisive, **get_statistics(capped)
    )


def _check_small_arm(comparison: ArmComparison) -> Iterator[Finding]:
    """Retest a significant average with the variance per patient of the larger arm.

    A small sample that happens to lack large costs has both a low mean and a low variance.
    """
    data = comparison.data
    patient_counts = np.bincount(data.patient_arms)
    small_arm, large_arm = sorted((0, comparison.arm), key=lambda arm: patient_counts[arm])
    size_ratio = patient_counts[large_arm] / patient_counts[small_arm]
    if patient_counts[small_arm] >= MIN_PATIENTS_FOR_VARIANCE or size_ratio < 2:
        return
    means = comparison.adjusted_means.cell_means.perturbed_means[:, COST_INDEX].copy()
    means[:, small_arm] = means[0, small_arm]
    differences = compute_differences(
        means,
        comparison.adjusted_means.baseline_weights,
        comparison.arm,
        data.get_follow_up_periods(comparison.arm),
    )
    average = comparison.contrast.overall_uncertainty.build_estimate(
        "average", differences.get_differences(comparison.trend).mean(axis=1)
    )
    std_error = (average.std_error or 0) * np.sqrt(1 + size_ratio)
    margin = compute_critical_value(np.inf, comparison.alpha) * std_error
    is_decisive = comparison.sign != 0 and bool(abs(average.estimate or 0) < margin)
    text = (
        f"{data.panel.arms[small_arm]} has too few patients to show how much its costs vary. If "
        f"they vary as much as in {data.panel.arms[large_arm]}, a difference of up to "
        f"{format_dollars(margin)} could be chance."
    )
    if is_decisive:
        text += " That covers the result. Add patients."
    yield comparison.create_finding("small_arm", False, text, is_decisive)
