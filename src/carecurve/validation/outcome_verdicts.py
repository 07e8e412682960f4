"""Error rates and power of the verdict that `outcomes` reports by default."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from carecurve.analyses.outcomes.fit import analyze_outcomes
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.core.errors import ConvergenceError
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import ScenarioEstimate
from carecurve.simulation.datasets import draw_trial_frame
from carecurve.simulation.options import TrialOptions
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.trials import Trial
from carecurve.validation import error_rates
from carecurve.validation.summaries import estimate_proportion

SELECTION_SCENARIO = "selection on a high baseline"
SCENARIOS: dict[str, dict[str, Any]] = {
    **{
        name: error_rates.DEFAULT_EFFECTS | design for name, design in error_rates.SCENARIOS.items()
    },
    SELECTION_SCENARIO: error_rates.DEFAULT_EFFECTS | {"patients": 450, "allocation": (1, 2)},
    "curved trajectory": {
        "control_means": (50, 47, 42, 41, 41),
        "program_means": (50, 47, 37, 36, 41),
    },
    "clinics that treat both arms": error_rates.DEFAULT_EFFECTS
    | {"clinics": 12, "shared_clinics": True, "clinic_effect_sd": 2.0},
}
OUTCOMES = ("benefit", "harm", "inconclusive")
DEFAULT_REPLICATE_COUNT = 1000
POWER_REPLICATE_DIVISOR = 4
# A logit fit takes much longer, so it gets fewer replicates.
LOGIT_REPLICATE_DIVISOR = 5
BATCH_SIZE = 25


@dataclass(frozen=True)
class VerdictTask:
    """Simulate trials, and return indicators of `OUTCOMES`, or NaN if the fit failed."""

    method_version = 2

    trial: Trial
    has_baseline_selection: bool

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        control = self.trial.options.arms[0]
        options = OutcomeOptions(control=control, better="lower")
        indicators = np.full((replicate_count, len(OUTCOMES)), np.nan)
        for index in range(replicate_count):
            frame = draw_trial_frame(rng, self.trial)
            if self.has_baseline_selection:
                baseline = pl.col("outcome").first().over("patient")
                frame = frame.filter((pl.col("arm") == control) | (baseline > baseline.median()))
            try:
                verdict = analyze_outcomes(frame, options).verdicts[0]
            except ConvergenceError:
                continue
            indicators[index] = [name in (verdict.direction, verdict.pattern) for name in OUTCOMES]
        return indicators


def run_verdict_study(runner: ReplicateRunner, replicates: int | None) -> list[ScenarioEstimate]:
    """Estimate the rate of each verdict in `SCENARIOS`, without an effect and with one."""
    estimates = []
    for scenario, design in SCENARIOS.items():
        options = TrialOptions(**design)
        null_count = replicates or DEFAULT_REPLICATE_COUNT
        if options.outcome_type != "continuous":
            null_count = max(null_count // LOGIT_REPLICATE_DIVISOR, 1)
        effect_count = max(null_count // POWER_REPLICATE_DIVISOR, 1)
        indicators = []
        for effect_scale, replicate_count in ((0.0, null_count), (1.0, effect_count)):
            task_name = f"{scenario},{effect_scale:g}"
            task = VerdictTask(Trial(options, effect_scale), scenario == SELECTION_SCENARIO)
            results = runner.run_tasks({task_name: task}, replicate_count, BATCH_SIZE)
            indicators.append(results[task_name])
        estimates += _summarize_scenario(scenario, *indicators)
    return estimates


def _summarize_scenario(
    scenario: str, null_indicators: Floats, effect_indicators: Floats
) -> list[ScenarioEstimate]:
    false_benefit, false_harm, null_inconclusive = null_indicators.T
    benefit, _, effect_inconclusive = effect_indicators.T
    indicators_by_term = {
        "false_benefit": false_benefit,
        "false_harm": false_harm,
        "false_verdict": false_benefit + false_harm,
        "inconclusive_without_effect": null_inconclusive,
        "power": benefit,
        "inconclusive_with_effect": effect_inconclusive,
    }
    estimates = [
        estimate_proportion(term, indicators, scenario=scenario)
        for term, indicators in indicators_by_term.items()
    ]
    if failure_count := np.isnan(false_benefit).sum() + np.isnan(benefit).sum():
        estimates.append(ScenarioEstimate("failed_fits", estimate=failure_count, scenario=scenario))
    return estimates
