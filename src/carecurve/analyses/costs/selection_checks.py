"""Checks of how patients came to be in a program arm, if that was not by randomization.

A difference in changes is biased if patients were selected for a transient rise in costs. An
estimate that balances baseline costs is biased the other way if the arms differ permanently. The
two usually bracket the effect, so a claim needs both.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison, get_statistics
from carecurve.analyses.costs.contrasts import compute_ratio
from carecurve.analyses.costs.estimators import (
    CAPPED_COST_INDEX,
    COST_INDEX,
    compute_baseline_rates,
)
from carecurve.inference.entropy_balancing import fit_entropy_weights
from carecurve.numerics.arrays import Floats
from carecurve.results.checks import Finding
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import (
    format_cost_change,
    format_number,
)

# A larger ratio of baseline costs suggests that patients were selected within their clusters.
MAX_CLUSTER_BASELINE_RATIO = 3.0
# The largest accepted proportion of an arm that lies outside the other arm's range.
MAX_UNMATCHED_PROPORTION = 0.5
# The ratio of actual to expected cost in the first period, over that in later periods.
MAX_INITIAL_RATIO = 1.5
IMPACT_REMEDY = (
    "If members were enrolled after an admission or for their high costs, analyze the claims with "
    "`carecurve impact`, which compares them with members who had the same history."
)


def run_selection_checks(comparison: ArmComparison) -> Iterator[Finding]:
    """Yield the checks that apply to the way in which the arms were formed."""
    data = comparison.data
    if data.is_randomized:
        return
    covariates = data.covariates
    values_by_name = {
        f"covariate '{name}'": column[data.panel.first_row_indices]
        for name, column in zip(covariates.names, covariates.values.T)
    }
    if _has_patient_selection(comparison):
        yield from _check_initial_spike(comparison)
        yield _check_regression_to_mean(comparison)
        cost_rates = data.panel.value / data.exposure
        values_by_name["baseline cost"] = data.compute_patient_rates(cost_rates, data.is_baseline)
    if values_by_name:
        yield _check_overlap(comparison, values_by_name)


def _has_patient_selection(comparison: ArmComparison) -> bool:
    """Return whether patients, rather than whole clusters, may have been assigned to the arms."""
    panel = comparison.data.panel
    if panel.cluster is None:
        return True
    unit_counts = panel.count_units_per_arm()
    is_nested = unit_counts.sum() == panel.n_clusters
    has_singleton_clusters = panel.n_clusters > panel.n_patients / 2
    ratio = max(estimate.estimate or 0 for estimate in _estimate_baseline_ratios(comparison))
    return not is_nested or has_singleton_clusters or ratio > MAX_CLUSTER_BASELINE_RATIO


def _estimate_baseline_ratios(comparison: ArmComparison) -> list[Estimate]:
    """Return the arm's capped cost over the control's, in all of baseline and its last period."""
    cell_means = comparison.adjusted_means.cell_means
    means = cell_means.perturbed_means[:, CAPPED_COST_INDEX]
    baseline_periods = np.flatnonzero(comparison.data.is_baseline)
    return [
        cell_means.build_uncertainty([0, comparison.arm], periods).build_estimate(
            "baseline_ratio",
            compute_ratio(*(means[:, arm, periods].sum(axis=1) for arm in (comparison.arm, 0))),
            ratio=True,
        )
        for periods in (baseline_periods, baseline_periods[-1:])
    ]


def _compute_baseline_balancing_weights(comparison: ArmComparison) -> Floats:
    """Return row weights that give every other arm this arm's baseline costs and covariates."""
    data = comparison.data
    cost_cap = comparison.adjusted_means.cost_cap
    is_last_baseline = np.arange(len(data.times)) == data.is_baseline.sum() - 1
    rates = np.column_stack(
        [
            np.nan_to_num(compute_baseline_rates(data, cost_cap, is_included))
            for is_included in (data.is_baseline, is_last_baseline)
        ]
    )
    rates /= rates.mean()
    features = np.column_stack(
        [rates, np.log1p(rates), data.covariates.standardized[data.panel.first_row_indices]]
    )
    features = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-9)
    arms = data.patient_arms
    weights = data.patient_weights
    is_target = arms == comparison.arm
    target = np.average(features[is_target], axis=0, weights=weights[is_target])
    multipliers = np.ones(len(weights))
    for other_arm in np.unique(arms[~is_target]):
        patients = np.flatnonzero(arms == other_arm)
        # The ridge penalty keeps the weights finite without overlap, and vanishes in large arms.
        proportions, _ = fit_entropy_weights(
            features[patients], weights[patients], target, ridge=5 / len(patients)
        )
        multipliers[patients] = proportions * weights[is_target].sum() / weights[patients]
    return np.asarray(data.weights * np.maximum(multipliers, 1e-12)[data.panel.patient])


def _check_regression_to_mean(comparison: ArmComparison) -> Finding:
    weights = _compute_baseline_balancing_weights(comparison)
    # The analysis of a randomized design adjusts for baseline cost instead of subtracting it.
    balanced_data = replace(comparison.data, weights=weights / weights.mean(), is_randomized=True)
    balanced = comparison.refit_data(balanced_data).average
    ratios = _estimate_baseline_ratios(comparison)
    # With equal baselines the two estimates differ by chance, and a second test only loses power.
    has_unequal_baselines = any(
        ratio.p_value is None or ratio.p_value < comparison.alpha / len(ratios) for ratio in ratios
    )
    is_decisive = comparison.is_contradicted_by(balanced, needs_significance=has_unequal_baselines)
    text = (
        f"Before the start, {comparison.arm_name} cost {format_number(ratios[0].estimate, 2)} "
        f"times as much as {comparison.control_name}. Between patients with similar baseline "
        f"costs, the average cost is {format_cost_change(balanced)}."
    )
    if is_decisive:
        text += (
            " That does not confirm the difference in changes, which could be regression to the "
            f"mean. {IMPACT_REMEDY}"
        )
    return comparison.create_finding(
        "regression_to_mean", False, text, is_decisive, **get_statistics(balanced)
    )


def _check_initial_spike(comparison: ArmComparison) -> Iterator[Finding]:
    """Detect an episode that caused enrollment, and whose cost is in the first follow-up period."""
    contrast = comparison.contrast
    periods = comparison.data.get_follow_up_periods(comparison.arm)
    costs = comparison.adjusted_means.cell_means.perturbed_means[:, COST_INDEX, comparison.arm]
    ratios = compute_ratio(costs[:, periods], contrast.counterfactual)
    initial_ratio = ratios[:, 0]
    if len(periods) > 1:
        initial_ratio = compute_ratio(initial_ratio, ratios[:, 1:].mean(axis=1))
    spike = contrast.overall_uncertainty.build_estimate("spike", initial_ratio, ratio=True)
    # Three standard errors, because ratios of one period's costs are noisy and skewed.
    is_clear = spike.p_value is not None and spike.p_value < 0.003
    if not (is_clear and (spike.estimate or 0) > MAX_INITIAL_RATIO and ratios[0, 0] > 1):
        return
    text = (
        f"In the first period, {comparison.arm_name} cost {format_number(ratios[0, 0], 2)} times "
        f"as much as expected, which may be the episode that led to enrollment. {IMPACT_REMEDY}"
    )
    yield comparison.create_finding("initial_spike", True, text, is_decisive=comparison.sign >= 0)


def _check_overlap(comparison: ArmComparison, values_by_name: dict[str, Floats]) -> Finding:
    arms = comparison.data.patient_arms

    def compute_unmatched_proportion(name: str) -> float:
        values = values_by_name[name]
        control_values, arm_values = (
            values[(arms == arm) & ~np.isnan(values)] for arm in (0, comparison.arm)
        )
        return max(
            float(((own < other.min()) | (own > other.max())).mean())
            for own, other in ((control_values, arm_values), (arm_values, control_values))
        )

    name = max(values_by_name, key=compute_unmatched_proportion)
    if compute_unmatched_proportion(name) <= MAX_UNMATCHED_PROPORTION:
        text = f"The arms overlap on {', '.join(values_by_name)}."
        return comparison.create_finding("overlap", False, text)
    text = (
        f"On {name}, most patients of one arm lie outside the range of the other, so the "
        f"comparison is an extrapolation. Restrict both arms to a common range. {IMPACT_REMEDY}"
    )
    return comparison.create_finding("overlap", True, text, is_decisive=comparison.sign != 0)
