"""Run the checks of an outcome analysis, and check dropout."""

from collections.abc import Sequence

import numpy as np

from carecurve.analyses.outcomes.baseline_adjustment import check_baseline_adjustment
from carecurve.analyses.outcomes.comparability import check_overlap, check_pre_trend
from carecurve.analyses.outcomes.comparisons import Comparison, compare_arms
from carecurve.analyses.outcomes.extreme_scores import (
    check_extreme_covariates,
    check_extreme_scores,
)
from carecurve.analyses.outcomes.model_selection import ModelSelection
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.patterns import get_benefit_sign
from carecurve.analyses.outcomes.responses import convert_to_rates
from carecurve.analyses.outcomes.tipping_point import check_tipping_point, compute_outcome_sd
from carecurve.data.panel import Panel
from carecurve.data.visits import Schedule, infer_schedule
from carecurve.numerics.arrays import Floats
from carecurve.results.checks import Check, Finding, create_check
from carecurve.results.estimates import compute_critical_value
from carecurve.results.formatting import format_percent

DIFFERENTIAL_DROPOUT_THRESHOLD = 0.1
DIFFERENTIAL_DROPOUT_ALPHA = 0.01


def run_checks(
    selection: ModelSelection,
    comparisons: Sequence[Comparison],
    history: Panel | None,
    options: OutcomeOptions,
    subgroup_count: int,
) -> list[Finding]:
    """Return the findings on `comparisons`. `history` has the rows before baseline, if any."""
    findings = check_extreme_scores(selection, comparisons, options, subgroup_count)
    findings += check_extreme_covariates(selection, comparisons, options, subgroup_count)
    findings += _check_definedness(comparisons)
    if not (options.randomized or options.adherence):
        rates = convert_to_rates(selection.panel)
        findings += filter(None, (check_overlap(rates, item) for item in comparisons))
        if history is not None:
            findings += filter(None, (check_pre_trend(history, item) for item in comparisons))
    if not (options.randomized or options.published):
        findings += check_baseline_adjustment(selection.panel, comparisons, options, subgroup_count)
    findings += _check_rejected_line(selection, comparisons, options, subgroup_count)
    findings += _check_attrition(selection, comparisons, options)
    if selection.lack_of_fit is not None:
        findings.append(Finding(selection.lack_of_fit))
    if options.published:
        return [Finding(finding.check) for finding in findings]
    return findings


def _check_definedness(comparisons: Sequence[Comparison]) -> list[Finding]:
    text = "The standard error of an effect is undefined. Add patients, or use a simpler model."
    return [
        Finding(create_check("standard_errors", item.fit.arms[item.arm], None, text), True)
        for item in comparisons
        if not all(test.std_error > 0 and test.df > 0 for test in item.evidence.values())
    ]


def _check_rejected_line(
    selection: ModelSelection,
    comparisons: Sequence[Comparison],
    options: OutcomeOptions,
    subgroup_count: int,
) -> list[Finding]:
    """Return a finding for each arm on which a rejected line and the per-visit model disagree."""
    if selection.preferred_fit is None:
        return []
    text = (
        "A straight line does not fit the follow-up visits, and the per-visit model reaches a "
        "different conclusion. Use --model visits."
    )
    visit_comparisons = compare_arms(
        selection.preferred_fit, options, options.alpha, subgroup_count
    )
    return [
        Finding(create_check("model_agreement", line.fit.arms[line.arm], True, text), True)
        for line, visits in zip(comparisons, visit_comparisons)
        if line.claim_sign != visits.claim_sign
    ]


def _check_attrition(
    selection: ModelSelection, comparisons: Sequence[Comparison], options: OutcomeOptions
) -> list[Finding]:
    panel = selection.panel
    fit = selection.fit
    schedule = infer_schedule(panel)
    is_rank_summary = fit.specification.trajectory.is_rank_summary
    times = schedule.times[-1:] if is_rank_summary else fit.design.curve.follow_up_times
    proportions = compute_dropout_proportions(panel, schedule, times)
    last_index = np.flatnonzero(fit.is_observed[0])[-1]
    findings = [Finding(check_dropout(panel.arms, proportions[:, last_index]))]
    if is_rank_summary or options.adherence:
        return findings
    for comparison in comparisons:
        if finding := _check_differential_dropout(panel, comparison, proportions):
            findings.append(finding)
        if comparison.classification.pattern == "noninferiority_not_shown":
            continue  # There is no claim to overturn.
        if check := check_tipping_point(comparison, proportions, panel, options):
            findings.append(Finding(check))
    return findings


def _check_differential_dropout(
    panel: Panel, comparison: Comparison, dropout_proportions: Floats
) -> Finding | None:
    """Return a finding if unequal dropout that is not at random could explain the claim.

    If dropouts in both arms differ from the model's prediction by one standard deviation, the bias
    of an effect is that amount times the difference between the arms' dropout proportions.
    """
    fit = comparison.fit
    arms = [0, comparison.arm]
    proportions = dropout_proportions[arms][:, fit.is_observed[arms].all(axis=0)]
    differences = np.abs(proportions[1] - proportions[0])
    patient_counts = np.bincount(panel.arm[panel.first_row_indices])[arms]
    pooled_proportion = np.average(proportions[:, -1], weights=patient_counts)
    std_error = np.sqrt(pooled_proportion * (1 - pooled_proportion) * (1 / patient_counts).sum())
    chance_difference = compute_critical_value(np.inf, DIFFERENTIAL_DROPOUT_ALPHA) * std_error
    if differences[-1] <= max(DIFFERENTIAL_DROPOUT_THRESHOLD, chance_difference):
        return None
    effect_sign = comparison.claim_sign * get_benefit_sign(comparison.rule.better)
    biases = effect_sign * compute_outcome_sd(fit) * differences
    if not comparison.is_claim_explained(biases):
        return None
    text = (
        "Dropout differs between the arms, and would explain the difference if dropouts' scores "
        "were one standard deviation from what the model assumes. Obtain "
        "outcomes for a sample of the dropouts."
    )
    return Finding(create_check("differential_dropout", fit.arms[comparison.arm], True, text), True)


def compute_dropout_proportions(panel: Panel, schedule: Schedule, times: Floats) -> Floats:
    """Return the (n_arms, n_times) proportions of patients whose last visit precedes each time."""
    last_times = schedule.times[schedule.visit_indices[panel.patient_offsets[1:] - 1]]
    arm_indices = panel.arm[panel.first_row_indices]
    patient_counts = np.bincount(arm_indices)
    nearest_times = schedule.times[np.abs(schedule.times - times[:, None]).argmin(axis=1)]
    return np.array(
        [np.bincount(arm_indices, last_times < time) / patient_counts for time in nearest_times]
    ).T


def check_dropout(arms: tuple[str, ...], final_proportions: Floats) -> Check:
    """Report each arm's dropout by the last visit, with a warning if the arms differ."""
    proportion_by_arm = dict(zip(arms, final_proportions))
    text = "Nobody dropped out."
    if final_proportions.any():
        summary = ", ".join(
            f"{format_percent(proportion)} of {arm}"
            for arm, proportion in proportion_by_arm.items()
        )
        text = (
            f"Gone by the last visit: {summary}. The model assumes that dropouts would have "
            "fared like others with the same history."
        )
    has_warning = bool(np.ptp(final_proportions) > DIFFERENTIAL_DROPOUT_THRESHOLD)
    return create_check("dropout", None, has_warning, text, dropout_proportions=proportion_by_arm)
