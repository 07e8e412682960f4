"""Coverage, false verdicts and power of `rollout`, with 8 to 200 clinics."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from carecurve.analyses.rollout.fit import analyze_panel
from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.analyses.rollout.preparation import ARM_NAME
from carecurve.analyses.rollout.wording import EffectLabels
from carecurve.data.panel import Panel, Variable, renumber_codes
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import Estimate, ScenarioEstimate
from carecurve.simulation.rollout import SimulatedRollout, draw_rollout
from carecurve.simulation.rollout_options import RolloutSimulationOptions
from carecurve.simulation.runner import ReplicateRunner
from carecurve.validation.summaries import estimate_proportion

DEFAULT_REPLICATES = 1000
BATCH_SIZE = 50
_DEFAULT_DESIGN: dict[str, Any] = {"clinic_size": 50}
_SCORES: dict[str, Any] = {"outcome_type": "continuous", "effect": -0.3, "clinic_size": 25}
SCENARIOS: dict[str, dict[str, Any]] = {
    "8_clinics_costs": {"clinics": 8, "clinic_size": 100, "effect": -0.3},
    "8_clinics_cohorts_of_one": _SCORES | {"clinics": 8, "waves": 8, "never_treated": 0},
    "12_clinics_binary": {"clinics": 12, "outcome_type": "binary", "effect": -0.3},
    "20_clinics_counts_missing": {"clinics": 20, "outcome_type": "count", "missing": 0.15},
    "24_clinics_costs_dropout": {"clinics": 24, "dropout": 0.03, "never_treated": 0},
    "30_clinics_covariate": _SCORES | {"clinics": 30},
    "40_clinics_3_treated": _SCORES | {"clinics": 40, "never_treated": 0.925},
    "40_clinics_unequal_waves": _SCORES | {"clinics": 40, "first_wave_ratio": 0.2},
    "200_clinics_costs": {"clinics": 200, "clinic_size": 8},
    "40_clinics_fading": _SCORES | {"clinics": 40, "pattern": "declining"},
    "40_clinics_slow_drift": _SCORES | {"clinics": 40, "drift": -0.02},
    "40_clinics_fast_drift": _SCORES | {"clinics": 40, "drift": -0.06},
}
COVARIATE_SCENARIO = "30_clinics_covariate"


class Outcome(NamedTuple):
    """One data set without an effect, and one with the scenario's effect."""

    false_verdict: bool
    null_coverage: bool
    coverage: bool
    band_coverage: bool
    cohort_coverage: bool
    """Of the first cohort's effect."""
    power: bool
    declining_verdict: bool
    inconclusive_verdict: bool


@dataclass(frozen=True)
class RolloutTask:
    """Return one `Outcome` for each replicate."""

    scenario: str
    method_version = 2

    def __call__(self, rng: np.random.Generator, count: int) -> Floats:
        design = RolloutSimulationOptions(**_DEFAULT_DESIGN | SCENARIOS[self.scenario])
        labels = EffectLabels(RolloutOptions(outcome_type=design.outcome_type, better="lower"), "")
        return np.array([self._run_replicate(rng, design, labels) for _ in range(count)], float)

    def _run_replicate(
        self, rng: np.random.Generator, design: RolloutSimulationOptions, labels: EffectLabels
    ) -> Outcome:
        null_panel = self._build_panel(draw_rollout(rng, design.replace(effect=0)))
        null_verdict = analyze_panel(null_panel, labels, has_secondary=False).verdict
        rollout = draw_rollout(rng, design)
        analysis = analyze_panel(self._build_panel(rollout), labels, has_secondary=False)
        verdict = analysis.verdict
        effect_by_time = rollout.average_effects(rollout.event_times)
        start, cohort_effect = min(rollout.average_effects(rollout.starts[:, None]).items())
        return Outcome(
            false_verdict=null_verdict.direction != "unclear",
            null_coverage=_covers_truth(null_verdict.effect, 0),
            coverage=_covers_truth(verdict.effect, rollout.effects[rollout.is_estimable].mean()),
            band_coverage=all(
                _covers_truth(row, effect_by_time[round(row.time or 0)])
                for row in analysis.effects.build_band()
            ),
            cohort_coverage=_covers_truth(
                analysis.effects.find_estimate("cohort_effect", start), cohort_effect
            ),
            power=verdict.direction == "benefit",
            declining_verdict=verdict.pattern == "declining",
            inconclusive_verdict=verdict.pattern == "inconclusive",
        )

    def _build_panel(self, rollout: SimulatedRollout) -> Panel:
        patients, periods = np.nonzero(rollout.is_observed)
        has_covariate = self.scenario == COVARIATE_SCENARIO
        return Panel(
            arms=(ARM_NAME,),
            patient=renumber_codes(patients),
            arm=np.zeros_like(patients),
            time=periods + 1.0,
            value=rollout.outcomes[rollout.is_observed],
            cluster=rollout.clinics[patients],
            covariates={"age": Variable(rollout.ages[patients])} if has_covariate else {},
            auxiliary_variables={"start": Variable(rollout.starts[patients])},
        )


def _covers_truth(estimate: Estimate | None, truth: float) -> bool:
    if estimate is None or estimate.conf_low is None or estimate.conf_high is None:
        return False
    return estimate.conf_low <= truth <= estimate.conf_high


def run_rollout_study(runner: ReplicateRunner, replicates: int | None) -> list[ScenarioEstimate]:
    """Return the proportion of each field of `Outcome`, by scenario."""
    tasks = {scenario: RolloutTask(scenario) for scenario in SCENARIOS}
    results = runner.run_tasks(tasks, replicates or DEFAULT_REPLICATES, BATCH_SIZE)
    return [
        estimate_proportion(term, rows[:, index], scenario=scenario)
        for scenario, rows in results.items()
        for index, term in enumerate(Outcome._fields)
    ]
