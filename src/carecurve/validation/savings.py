"""Simulation studies of the robust estimator: bias, coverage, precision and type I error."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison, compute_sign
from carecurve.analyses.costs.estimators import compute_adjusted_means, fit_observed, fit_robust
from carecurve.analyses.costs.options import CostOptions
from carecurve.analyses.costs.preparation import prepare_cost_data
from carecurve.analyses.costs.verdicts import decide_verdict
from carecurve.data.panel import Panel
from carecurve.inference.uncertainty import Uncertainty
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import ALPHA, ScenarioEstimate
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.spending import SPENDING_SCENARIOS, draw_spending
from carecurve.validation.savings_verdicts import (
    BATCH_SIZE,
    PATIENT_COUNT,
    PERIOD_COUNT,
    VerdictIndicators,
    decide_panel,
    encode_decision,
    estimate_verdict_rates,
)
from carecurve.validation.summaries import estimate_mean, estimate_proportion

DEFAULT_REPLICATE_COUNT = 400
POOLED_SCENARIO = "all worlds"
POOLED_TERMS = (
    "coverage_average",
    "coverage_pointwise",
    "coverage_band",
    "error_ratio",
    "error_ratio_floor",
)


class SavingsMetrics(NamedTuple):
    """The results of one replicate, in the order of the columns that `SavingsTask` returns."""

    true_average: float
    mean_error: float
    observed_mean_error: float
    is_average_covered: bool
    is_curve_covered: bool
    pointwise_coverage: float
    mean_squared_error: float
    observed_mean_squared_error: float
    is_savings: bool
    is_harm: bool
    is_inconclusive: bool


@dataclass(frozen=True)
class SavingsTask:
    """Simulates one scenario, and returns a row of `SavingsMetrics` for each replicate."""

    method_version = 3

    scenario_name: str

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        return np.array([self._run_replicate(rng) for _ in range(replicate_count)], float)

    def _run_replicate(self, rng: np.random.Generator) -> SavingsMetrics:
        scenario = SPENDING_SCENARIOS[self.scenario_name]
        spending = draw_spending(rng, scenario, PATIENT_COUNT, PERIOD_COUNT)
        true_curve = spending.compute_true_differences(1)[0]
        data = prepare_cost_data(spending.to_panel(("control", "program")), CostOptions())
        adjusted_means = compute_adjusted_means(data)
        contrast = fit_robust(data, adjusted_means).contrasts[1]
        decision = decide_verdict(ArmComparison(data, adjusted_means, 1), contrast)
        curve = contrast.additive
        uncertainty = contrast.overall_uncertainty
        errors = curve[0] - true_curve
        observed_errors = fit_observed(data).contrasts[1].additive[0] - true_curve
        is_time_covered = list(map(_is_covered, contrast.uncertainty_by_time, curve.T, true_curve))
        lower, upper = uncertainty.compute_band(curve, ALPHA)
        return SavingsMetrics(
            true_average=true_curve.mean(),
            mean_error=errors.mean(),
            observed_mean_error=observed_errors.mean(),
            is_average_covered=_is_covered(uncertainty, curve.mean(axis=1), true_curve.mean()),
            is_curve_covered=bool(((lower <= true_curve) & (true_curve <= upper)).all()),
            pointwise_coverage=float(np.mean(is_time_covered)),
            mean_squared_error=(errors**2).mean(),
            observed_mean_squared_error=(observed_errors**2).mean(),
            **encode_decision(decision)._asdict(),
        )


def _is_covered(uncertainty: Uncertainty, values: Floats, true_value: float) -> bool:
    """Return whether the confidence interval of `values` contains `true_value`."""
    estimate = uncertainty.build_estimate("difference", values)
    if estimate.conf_low is None or estimate.conf_high is None:
        return False
    return estimate.conf_low <= true_value <= estimate.conf_high


def compute_rmse_ratio_pseudovalues(squared_errors: Floats, reference_errors: Floats) -> Floats:
    """Return values whose mean is the ratio of the root means of two arrays of squared errors.

    The standard error of that mean is the delta-method standard error of the ratio.
    """
    mean_square = squared_errors.mean()
    reference_mean_square = reference_errors.mean()
    log_influence = (squared_errors / mean_square - reference_errors / reference_mean_square) / 2
    return np.asarray(np.sqrt(mean_square / reference_mean_square) * (1 + log_influence))


def _compute_term_values(replicates: Floats) -> dict[str, Floats]:
    """Return each reported term's value by replicate, from rows of `SavingsMetrics`."""
    metrics = dict(zip(SavingsMetrics._fields, replicates.T, strict=True))
    reference_errors = metrics["observed_mean_squared_error"]
    return {
        "true_average": metrics["true_average"],
        "bias": metrics["mean_error"],
        "raw_bias": metrics["observed_mean_error"],
        "coverage_average": metrics["is_average_covered"],
        "coverage_pointwise": metrics["pointwise_coverage"],
        "coverage_band": metrics["is_curve_covered"],
        "error_ratio": compute_rmse_ratio_pseudovalues(
            metrics["mean_squared_error"], reference_errors
        ),
        "error_ratio_floor": compute_rmse_ratio_pseudovalues(
            metrics["mean_error"] ** 2, reference_errors
        ),
        "savings_verdict": metrics["is_savings"],
    }


def run_savings_study(
    runner: ReplicateRunner, replicate_count: int | None
) -> list[ScenarioEstimate]:
    """Return the estimator's performance in each spending scenario, and pooled over all."""
    tasks = {name: SavingsTask(name) for name in SPENDING_SCENARIOS}
    replicate_count = replicate_count or DEFAULT_REPLICATE_COUNT
    results = runner.run_tasks(tasks, replicate_count, BATCH_SIZE)
    values_by_scenario = {name: _compute_term_values(rows) for name, rows in results.items()}
    estimates = [
        estimate_mean(term, values, scenario=name)
        for name, values_by_term in values_by_scenario.items()
        for term, values in values_by_term.items()
    ]
    for term in POOLED_TERMS:
        pooled_values = np.mean([values[term] for values in values_by_scenario.values()], axis=0)
        estimates.append(estimate_mean(term, pooled_values, scenario=POOLED_SCENARIO))
    indicator_count = len(VerdictIndicators._fields)
    verdict_rows = {name: rows[:, -indicator_count:] for name, rows in results.items()}
    return estimates + estimate_verdict_rates(runner, replicate_count, verdict_rows)


@dataclass(frozen=True)
class SplitTask:
    """Splits one arm's patients at random, so that every rejection is a type I error.

    The columns of the result indicate a significant average, a verdict that claims an effect, and
    an inconclusive verdict.
    """

    method_version = 3

    source_panel: Panel

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        return np.array([self._run_replicate(rng) for _ in range(replicate_count)], float)

    def _run_replicate(self, rng: np.random.Generator) -> tuple[bool, bool, bool]:
        source_panel = self.source_panel
        patient_arms = rng.permutation(source_panel.n_patients) % 2
        panel = replace(source_panel, arms=("a", "b"), arm=patient_arms[source_panel.patient])
        has_baseline = bool((panel.time < 0).any())
        comparison, decision = decide_panel(panel, is_randomized=not has_baseline)
        is_average_significant = compute_sign(replace(comparison, trend="additive").average) != 0
        has_verdict = decision.direction != "unclear"
        return is_average_significant, has_verdict, decision.pattern == "inconclusive"


def run_splits_study(
    runner: ReplicateRunner, replicate_count: int | None, source_panel: Panel
) -> list[ScenarioEstimate]:
    """Return the type I error rates over random splits of the single arm in `source_panel`."""
    tasks = {"splits": SplitTask(source_panel)}
    results = runner.run_tasks(tasks, replicate_count or DEFAULT_REPLICATE_COUNT, BATCH_SIZE)
    return [
        estimate_proportion(term, rejections, scenario=source_panel.arms[0])
        for term, rejections in zip(
            ("significant_average", "any_verdict", "inconclusive"), results["splits"].T
        )
    ]
