"""Checks of a comparison. One that fails in a way that could explain the result withholds it."""

from collections.abc import Iterator

import numpy as np

from carecurve.analyses.impact.comparison import BALANCED_HISTORY_MONTHS, Comparison
from carecurve.analyses.impact.counterfactual import Effect
from carecurve.analyses.impact.exit_rates import estimate_lapses, estimate_mortality
from carecurve.cohorts.balance import summarize_balance
from carecurve.results.checks import Finding, create_check
from carecurve.results.estimates import ALPHA, Estimate
from carecurve.results.formatting import (
    format_cost_change,
    format_dollars,
    format_duration,
    format_estimate,
    format_percent,
)

MIN_VERDICT_ENROLLEES = 50
MIN_EFFECTIVE_SAMPLE_SIZE = 30
MAX_STANDARDIZED_DIFFERENCE = 0.25
MAX_LATER_ENROLLED_PROPORTION = 0.7
MIN_HISTORY_MONTHS = 3
# Referral on lasting need gives ratios up to about 1.3, and too short a window gives 2 or more.
MAX_ESTIMATOR_RATIO = 1.6
# The biases that history-balancing alone showed under voluntary enrollment and referral.
UNCORRECTED_BIAS_LIMITS = (0.9, 1.35)
OUTLIER_CAP_DOLLARS = 250_000.0
ASK_FOR_WINDOW = (
    "How were members chosen? Pass --selection-window with the months of claims that the "
    "enrollment rule used, including any lag."
)


def _create_finding(name: str, is_decisive: bool, text: str) -> Finding:
    return Finding(create_check(name, None, is_decisive, text), is_decisive)


def run_checks(comparison: Comparison, alpha: float = ALPHA) -> Iterator[Finding]:
    """Yield the checks of a verdict at the level `alpha`, the most basic first."""
    yield _check_sample_size(comparison.primary)
    yield _check_history(comparison.primary)
    yield _check_overlap(comparison.primary)
    yield _check_selection(comparison, alpha)
    yield _check_mortality(comparison, alpha)
    yield _check_lapses(comparison, alpha)
    yield _check_large_claims(comparison, alpha)


def _format_difference(effect: Effect) -> str:
    return format_cost_change(effect.estimate_pmpm_difference("difference"))


def _check_sample_size(effect: Effect) -> Finding:
    if effect.timeline.cohort.enrollee_count < MIN_VERDICT_ENROLLEES:
        text = (
            f"There are too few enrollees: intervals for costs need {MIN_VERDICT_ENROLLEES}. "
            "Add later enrollees, or pool similar programs."
        )
        return _create_finding("sample_size", True, text)
    if effect.ratio.std_error is None:
        text = (
            "The enrollees or their comparison have no cost before or after the index date. "
            "Check that the claims files cover them."
        )
        return _create_finding("sample_size", True, text)
    return _create_finding("sample_size", False, "There are enough enrollees for an interval.")


def _check_history(effect: Effect) -> Finding:
    timeline = effect.timeline
    exposure = timeline.history_exposure[timeline.cohort.enrollees, :BALANCED_HISTORY_MONTHS]
    is_short = bool((exposure.sum(axis=1) < MIN_HISTORY_MONTHS - 0.01).mean() > 0.5)
    text = f"Most enrollees have {MIN_HISTORY_MONTHS} months or more of history."
    if is_short:
        text = (
            f"Most enrollees have under {MIN_HISTORY_MONTHS} months of history before the index "
            "date, so similar members cannot be identified. Add earlier claims and eligibility."
        )
    return _create_finding("history", is_short, text)


def compute_later_enrolled_proportion(effect: Effect) -> float:
    """Return the part of the comparison's follow-up cost that came after it enrolled."""
    totals = effect.totals.comparison
    return float(totals["program_cost"][0].sum() / max(totals["cost"][0].sum(), 1e-9))


def _check_overlap(effect: Effect) -> Finding:
    rows = summarize_balance(effect.weighting)
    worst = max(rows, key=lambda row: abs(row.difference_after or 0), default=None)
    difference = abs(worst.difference_after or 0) if worst else 0.0
    cause = None
    if worst and difference > MAX_STANDARDIZED_DIFFERENCE:
        cause = f"after weighting, they differ by {difference:.2f} SD in '{worst.feature}'"
    elif effect.weighting.effective_sample_size < MIN_EFFECTIVE_SAMPLE_SIZE:
        cause = f"the effective comparison is under {MIN_EFFECTIVE_SAMPLE_SIZE} members"
    elif compute_later_enrolled_proportion(effect) > MAX_LATER_ENROLLED_PROPORTION:
        cause = "nearly all similar members were soon enrolled too"
    if cause is None:
        text = f"After weighting, the largest standardized difference is {difference:.2f}."
        return _create_finding("overlap", False, text)
    text = (
        f"Too few comparable members remain outside the program: {cause}. Add members from a "
        "population or period that was not offered it."
    )
    return _create_finding("overlap", True, text)


def _check_selection(comparison: Comparison, alpha: float) -> Finding:
    """The two estimates are biased by different enrollment rules, so a claim needs both."""
    if not comparison.primary.uses_pre_window:
        return _check_uncorrected_estimate(comparison, alpha)
    symmetric = comparison.primary
    balanced = comparison.history_balanced
    low, high = symmetric.compute_ratio_limits(alpha)
    balanced_ratio = balanced.ratio.estimate or 0.0
    is_apart = not low <= balanced_ratio <= high
    sign = symmetric.compute_sign(alpha)
    # Too short a window biases the symmetric estimate toward a saving.
    has_conflict = balanced_ratio > max(MAX_ESTIMATOR_RATIO * (symmetric.ratio.estimate or 0), high)
    if comparison.window_source != "declared" and sign != balanced.compute_sign(alpha):
        has_conflict |= sign != 0 or is_apart
    window = format_duration(comparison.window, "months")
    text = (
        f"Cost per member per month is {_format_difference(symmetric)} if the enrollment "
        f"rule used no claims older than {window}, and "
        f"{_format_difference(balanced)} if it used nothing but claims."
    )
    if has_conflict:
        text = f"Two estimates conflict. {text} {ASK_FOR_WINDOW}"
    return _create_finding("selection", has_conflict, text)


def _check_uncorrected_estimate(comparison: Comparison, alpha: float) -> Finding:
    low, high = comparison.primary.compute_ratio_limits(alpha)
    lower_limit, upper_limit = UNCORRECTED_BIAS_LIMITS
    is_explained = lower_limit <= high < 1 or 1 < low <= upper_limit
    text = (
        f"Too little history precedes the {comparison.window}-month selection window to measure "
        "a lasting difference between enrollees and similar members."
    )
    if is_explained:
        text += " One of ordinary size could explain the result. Add a year of earlier claims."
    return Finding(create_check("selection", None, True, text), is_explained)


def _check_mortality(comparison: Comparison, alpha: float) -> Finding:
    if comparison.timeline.plan.death_days is None:
        text = "The eligibility data has no death_date, so deaths count as lapses."
        return Finding(create_check("mortality", None, None, text))
    gap = estimate_mortality(comparison)[-1]
    has_gap = gap.p_value is not None and gap.p_value < ALPHA
    subset = comparison.without_decedents if has_gap else comparison.primary
    return _check_exit_gap(comparison, "mortality", "died", gap, subset, alpha)


def _check_lapses(comparison: Comparison, alpha: float) -> Finding:
    gap = estimate_lapses(comparison)[-1]
    has_gap = gap.p_value is not None and gap.p_value < ALPHA
    subset = comparison.without_lapses if has_gap else comparison.primary
    return _check_exit_gap(comparison, "lapses", "lost coverage", gap, subset, alpha)


def _check_exit_gap(
    comparison: Comparison, name: str, verb: str, gap: Estimate, subset: Effect | None, alpha: float
) -> Finding:
    """`subset` is the estimate without those who left, or the primary one if `gap` is unclear."""
    points = format_estimate(gap, lambda value: f"{100 * (value or 0):.1f}")
    text = f"The proportion who {verb} differs from the comparison's by {points} percentage points."
    sign = comparison.primary.compute_sign(alpha)
    is_explained = sign != 0 and (subset is None or subset.compute_sign(alpha) != sign)
    has_gap = subset is not comparison.primary
    if has_gap and subset is not None:
        text += f" Without them, cost per member per month is {_format_difference(subset)}."
    if is_explained:
        text += (
            " That gap could explain the result. Apply the program's own exclusions, such as "
            "hospice care, to the eligibility data."
        )
    return Finding(create_check(name, None, has_gap, text), is_explained)


def _check_large_claims(comparison: Comparison, alpha: float) -> Finding:
    capped = comparison.cap_costs(OUTLIER_CAP_DOLLARS)
    sign = comparison.primary.compute_sign(alpha)
    log_ratios = np.log([effect.ratio.estimate or 1 for effect in (capped, comparison.primary)])
    is_explained = sign != 0 and bool(sign * log_ratios[0] < sign * log_ratios[1] / 2)
    text = (
        f"With each member's year capped at {format_dollars(OUTLIER_CAP_DOLLARS)}, cost "
        f"per member per month is {_format_difference(capped)}."
    )
    if is_explained:
        text += " A few very large claims explain most of the result. Check them, or pass --cap."
    return _create_finding("capped_costs", is_explained, text)


def check_roster_coverage(analyzed_count: int, roster_count: int) -> Finding:
    """Withhold a verdict on a minority of the roster, whose exclusion suggests a data error."""
    is_minority = analyzed_count < roster_count / 2
    text = "Most of the roster was analyzed."
    if is_minority:
        text = (
            f"Only about {format_percent(round(analyzed_count / roster_count, 1))} of the roster "
            "could be analyzed, which needs an index date within the member's coverage. Check "
            "the ids and dates in the selection funnel."
        )
    return _create_finding("roster_coverage", is_minority, text)
