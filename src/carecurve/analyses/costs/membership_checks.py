"""Checks of changes in the arms' membership over time: deaths, attrition and late entry."""

from collections.abc import Iterator, Mapping

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison, compute_sign, get_statistics
from carecurve.analyses.costs.contrasts import compute_ratio
from carecurve.analyses.costs.exits import has_exit_reason
from carecurve.numerics.arrays import Bools, Floats
from carecurve.results.checks import Finding
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import (
    format_cost_change,
    format_dollars,
    format_percent,
)

MAX_DROPOUT_DIFFERENCE = 0.05
# The difference between the arms' `history_errors` above which the reweighting has failed.
MAX_HISTORY_ERROR = 0.05
MAX_LATE_PROPORTION = 0.05


def run_membership_checks(comparison: ArmComparison) -> Iterator[Finding]:
    """Yield the checks of mortality, attrition and, if there is enough of it, late entry."""
    if "exit_reason" in comparison.data.panel.auxiliary_variables:
        yield _check_mortality(comparison)
    yield _check_attrition(comparison)
    yield from _check_late_entry(comparison)


def _format_proportions(proportions_by_arm: Mapping[str, float]) -> str:
    return " and ".join(
        f"{format_percent(proportion)} of {arm_name}"
        for arm_name, proportion in reversed(list(proportions_by_arm.items()))
    )


def _estimate_proportion_difference(comparison: ArmComparison, indicators: Bools) -> Estimate:
    """Return the arm's weighted proportion minus the control's, with a cluster-robust error."""
    data = comparison.data
    proportions = list(comparison.compute_arm_means(indicators).values())
    influence = np.zeros(len(indicators))
    for arm, sign, proportion in zip((0, comparison.arm), (-1, 1), proportions):
        weights = data.patient_weights * (data.patient_arms == arm)
        influence += sign * weights / weights.sum() * (indicators - proportion)
    unit_influence = np.bincount(data.panel.unit_indices[data.panel.first_row_indices], influence)
    df = comparison.average.df or 1.0
    std_error = float(np.linalg.norm(unit_influence) * np.sqrt(1 + 2 / df))
    return Estimate.from_t("difference", proportions[1] - proportions[0], std_error, df)


def _compute_survivor_bias(comparison: ArmComparison, has_died: Bools, gap: float) -> float:
    """Return the change in mean cost from losing a further proportion `gap` of such decedents."""
    data = comparison.data
    weights = data.weights * np.isin(data.panel.arm, (0, comparison.arm))
    decedent_rate, overall_rate = (
        row_weights @ data.panel.value / (row_weights @ data.exposure)
        for row_weights in (weights * has_died[data.panel.patient], weights)
    )
    return float(gap * (overall_rate - decedent_rate) / max(1 - abs(gap), 0.01))


def _check_mortality(comparison: ArmComparison) -> Finding:
    has_died = has_exit_reason(comparison.data.panel, "death")
    proportions = comparison.compute_arm_means(has_died)
    gap = _estimate_proportion_difference(comparison, has_died)
    has_gap = compute_sign(gap) != 0
    gap_text = "a clear gap" if has_gap else "no clear gap"
    text = f"{_format_proportions(proportions)} died, which is {gap_text}."
    is_decisive = False
    if has_gap:
        survivors = comparison.estimate_without(has_died)
        bias = _compute_survivor_bias(comparison, has_died, gap.estimate or 0)
        is_decisive = comparison.is_explained_by(bias) or comparison.is_contradicted_by(
            survivors, needs_significance=True
        )
        text += f" Among survivors, the average cost is {format_cost_change(survivors)}."
    if is_decisive:
        text += (
            " The gap in mortality could explain the result. Find its cause, and apply the "
            "program's own exclusions, such as hospice care, to both arms."
        )
    return comparison.create_finding(
        "mortality",
        has_gap,
        text,
        is_decisive,
        exit_proportions={"death": proportions},
        **get_statistics(gap),
    )


def _compute_exit_proportions(
    comparison: ArmComparison, has_left: Bools
) -> dict[str, dict[str, float]]:
    """Return the proportions censored, by reason and arm. An unknown reason counts as a lapse."""
    panel = comparison.data.panel
    is_truncated = has_left & has_exit_reason(panel, "data_end")
    has_lapsed = has_left & ~is_truncated & ~has_exit_reason(panel, "death")
    return {
        "lapse": comparison.compute_arm_means(has_lapsed),
        "data_end": comparison.compute_arm_means(is_truncated),
    }


def _format_exits(proportions: Mapping[str, Mapping[str, float]], has_reasons: bool) -> str:
    text = (
        f"{_format_proportions(proportions['lapse'])} left before the last period. Without a "
        "column exit_reason, deaths, lapses and the end of the data cannot be told apart."
    )
    if has_reasons:
        text = (
            f"Before the last period, {_format_proportions(proportions['lapse'])} lapsed, and "
            f"{_format_proportions(proportions['data_end'])} reached the end of the data."
        )
    return (
        f"{text} The robust estimate allows for leaving that earlier costs predict, and no other."
    )


def _compute_relative_history_errors(comparison: ArmComparison) -> Floats:
    """Return by period the arm's error in reweighted past cost, relative to the control's."""
    control_errors, arm_errors = comparison.adjusted_means.history_errors[[0, comparison.arm]]
    return np.asarray((1 + arm_errors) / np.maximum(1 + control_errors, 0.01) - 1)


def _check_attrition(comparison: ArmComparison) -> Finding:
    data = comparison.data
    periods = data.get_follow_up_periods(comparison.arm)
    has_left = data.last_periods < periods[-1]
    has_reasons = "exit_reason" in data.panel.auxiliary_variables
    exit_proportions = _compute_exit_proportions(comparison, has_left)
    proportions = exit_proportions["lapse"]
    text = "Nobody left before the last period."
    if has_left.any():
        text = _format_exits(exit_proportions, has_reasons)
    is_differential = bool(np.ptp(list(proportions.values())) > MAX_DROPOUT_DIFFERENCE)
    relative_errors = _compute_relative_history_errors(comparison)[periods]
    is_unmatched = bool(abs(relative_errors.mean()) > MAX_HISTORY_ERROR)
    bias = float((relative_errors * comparison.contrast.counterfactual[0]).mean())
    is_decisive = is_unmatched and comparison.is_explained_by(bias)
    if is_unmatched:
        text += " Too few remaining patients have costs like those who left to represent them."
    # Reweighting on noisy past costs undercorrects leaving that depends on lasting need, which
    # cancels from the changes of those who stayed.
    is_censored = has_left & ~has_exit_reason(data.panel, "death")
    censoring_gap = np.ptp(list(comparison.compute_arm_means(is_censored).values()))
    if comparison.sign and not is_decisive and censoring_gap > MAX_DROPOUT_DIFFERENCE:
        stayers = comparison.estimate_without(is_censored)
        is_decisive = comparison.is_contradicted_by(stayers, needs_significance=False)
        text += f" Among those who stayed, the average cost is {format_cost_change(stayers)}."
    if is_decisive:
        text += (
            " Attrition could explain the result. Add the costs of those who left, or remove the "
            "periods after they did."
        )
    return comparison.create_finding(
        "attrition",
        is_differential or is_unmatched,
        text,
        is_decisive,
        dropout_proportions=proportions,
        exit_proportions=exit_proportions if has_reasons else {},
    )


def _estimate_short_baseline_bias(comparison: ArmComparison) -> float:
    """Return the bias from patients with short baselines, who weigh less there than later."""
    data = comparison.data
    rates = np.minimum(data.panel.value / data.exposure, comparison.adjusted_means.cost_cap)
    baseline_exposure = data.exposure * data.is_baseline[data.period_indices]
    # Relative to both arms' mean in each period, so that a common trend has no effect.
    row_weights = data.weights * data.exposure
    period_means = np.bincount(data.period_indices, row_weights * rates) / np.bincount(
        data.period_indices, row_weights
    )
    relative_rates = rates / np.maximum(period_means, 1e-9)[data.period_indices]
    patient_rates = np.nan_to_num(data.compute_patient_rates(relative_rates, data.is_baseline))
    patient_exposure = np.bincount(data.panel.patient, baseline_exposure)
    by_patient, totals, exposure = (
        np.array(list(comparison.compute_arm_means(values).values()))
        for values in (patient_rates, patient_rates * patient_exposure, patient_exposure)
    )
    control_ratio, arm_ratio = compute_ratio(by_patient * exposure, totals)
    return float((arm_ratio / control_ratio - 1) * comparison.contrast.counterfactual[0].mean())


def _check_late_entry(comparison: ArmComparison) -> Iterator[Finding]:
    data = comparison.data
    first_periods = data.period_indices[data.panel.first_row_indices]
    entry_period = data.get_follow_up_periods(comparison.arm)[0] if data.is_randomized else 0
    is_late = first_periods > entry_period
    proportions = comparison.compute_arm_means(is_late)
    if max(proportions.values()) <= MAX_LATE_PROPORTION:
        return
    if data.is_randomized:
        cohort_average = comparison.estimate_without(is_late)
        bias = (comparison.average.estimate or 0) - (cohort_average.estimate or 0)
    else:
        bias = _estimate_short_baseline_bias(comparison)
    is_decisive = comparison.is_explained_by(bias)
    text = (
        "Some patients entered the data late, which moves the average "
        f"difference by about {format_dollars(bias)}."
    )
    if is_decisive:
        text += (
            " That could explain the result. Remove those patients or, if they entered during the "
            "baseline, shorten it with --baseline-window."
        )
    yield comparison.create_finding("late_entry", False, text, is_decisive)
