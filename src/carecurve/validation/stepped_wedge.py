"""Coverage and verdict error rates of `rollout --randomized`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from carecurve.analyses.rollout.effects import Effects
from carecurve.analyses.rollout.fit import analyze_panel
from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.analyses.rollout.preparation import ARM_NAME
from carecurve.analyses.rollout.wording import EffectLabels
from carecurve.core.errors import ConvergenceError
from carecurve.data.panel import Panel, Variable
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import Estimate, ScenarioEstimate
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.stepped_wedge_options import SteppedWedgeSimulationOptions
from carecurve.simulation.stepped_wedge_patients import WedgeSampler
from carecurve.validation.summaries import estimate_mean, estimate_proportion

BASE_DESIGN = {"cluster_period_size": 20, "cluster_autocorrelation": 0.8, "clinic_size_cv": 0.6}
COHORT = {"individual_autocorrelation": 0.4}
DROPOUT_SCENARIO = "24 clinics, cohort with selective dropout"
NONRANDOM_SCENARIO = "24 clinics, order not random"
# Each design has four equal sequences unless it gives `sequences`. Each effect is a benefit.
SCENARIOS: dict[str, tuple[int, dict[str, Any]]] = {
    "8 clinics": (8, {"effect": -0.7}),
    "8 clinics, one per sequence": (8, {"effect": -0.6, "sequences": (1,) * 8}),
    "8 clinics, binary": (8, {"control_risk": 0.4, "effect": -0.25}),
    "8 clinics, counts": (8, {"outcome_type": "count", "baseline_rate": 0.5, "effect": -1.0}),
    "8 clinics, costs": (8, {"outcome_type": "cost", "effect": -1.0}),
    "12 clinics, cohort, decaying correlation": (12, {"effect": -0.6, "decay": 0.7, **COHORT}),
    DROPOUT_SCENARIO: (24, {"effect": -0.3, **COHORT}),
    "24 clinics, effect varies by clinic": (24, {"effect": -0.4, "clinic_effect_sd": 0.2}),
    "60 clinics, cohort, costs": (60, {"outcome_type": "cost", "effect": -0.4, **COHORT}),
    "200 clinics, counts": (200, {"rate_ratio": 0.75, "cluster_period_size": 5}),
    NONRANDOM_SCENARIO: (24, {"effect": -0.4}),
}
SEQUENCE_COUNT = 4
# The probability per treated period of leaving after an outcome above the clinic's mean.
SELECTIVE_DROPOUT_RATE = 0.4
# The difference in level, in SDs, between clinics of consecutive sequences.
NONRANDOM_LEVEL_STEP = 0.15
METRICS = ("coverage", "pointwise_coverage", "benefit", "harm", "declining", "inconclusive")
DEFAULT_REPLICATE_COUNT = 800
FADING_REPLICATE_DIVISOR = 8
BATCH_SIZE = 50


@dataclass(frozen=True)
class WedgeVerdictTask:
    """Simulate trials, and return their `METRICS`, or NaN if the fit failed."""

    method_version = 1

    sampler: WedgeSampler
    scenario: str

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        outcome_type = self.sampler.trial.outcome_type
        options = RolloutOptions(randomized=True, better="lower").replace(outcome_type=outcome_type)
        labels = EffectLabels(options, "")
        metrics = np.full((replicate_count, len(METRICS)), np.nan)
        for index in range(replicate_count):
            try:
                analysis = analyze_panel(self._draw_panel(rng), labels, has_secondary=False)
            except ConvergenceError:
                continue
            verdict = analysis.verdict
            indicators = [name in (verdict.direction, verdict.pattern) for name in METRICS[2:]]
            metrics[index] = [*self._compute_coverage(analysis.effects), *indicators]
        return metrics

    def _draw_panel(self, rng: np.random.Generator) -> Panel:
        rows = self.sampler.draw_rows(rng)
        starts = rows.cluster_starts[rows.cluster_indices].astype(float)
        level_step = NONRANDOM_LEVEL_STEP * (self.scenario == NONRANDOM_SCENARIO)
        panel = Panel(
            arms=(ARM_NAME,),
            patient=rows.patient_indices,
            arm=np.zeros_like(rows.patient_indices),
            time=rows.period_indices.astype(float),
            value=rows.outcomes + level_step * starts,
            cluster=rows.cluster_indices,
            auxiliary_variables={"start": Variable(starts)},
        )
        if self.scenario != DROPOUT_SCENARIO:
            return panel
        is_high = rows.outcomes > rows.compute_cell_means()[rows.cell_indices]
        is_at_risk = is_high & (panel.time + 1 >= starts)
        is_last = is_at_risk & (rng.random(len(starts)) < SELECTIVE_DROPOUT_RATE)
        is_last = is_last.reshape(-1, rows.shape[1])
        return panel.filter_rows((is_last.cumsum(axis=1) == is_last).ravel(), None)

    def _compute_coverage(self, effects: Effects) -> tuple[float, float]:
        """Return whether the average is covered, and the share of exposure times that are."""
        true_effects, true_average = self.sampler.compute_true_effects()
        truths = np.append(true_average, true_effects)
        indices = effects.find_indices("average_effect") + effects.find_indices("effect")
        estimates = [effects.build_estimate(index) for index in indices]
        if self.sampler.trial.has_log_link:
            truths = np.exp(truths)
            estimates = [effects.build_ratio(index) for index in indices]
        is_covered = [_is_covered(*pair) for pair in zip(estimates, truths, strict=True)]
        return is_covered[0], float(np.mean(is_covered[1:]))


def _is_covered(estimate: Estimate, truth: float) -> bool:
    if estimate.conf_low is None or estimate.conf_high is None:
        return False
    return bool(estimate.conf_low <= truth <= estimate.conf_high)


def _build_samplers(cluster_count: int, design: dict[str, Any]) -> dict[str, WedgeSampler]:
    """Return the samplers of no effect, of the design's constant effect, and of one that fades."""
    sequences = (cluster_count // SEQUENCE_COUNT,) * SEQUENCE_COUNT
    values: dict[str, Any] = {**BASE_DESIGN, "sequences": sequences, **design}
    sampler = WedgeSampler.from_options(SteppedWedgeSimulationOptions(**values))
    trial = sampler.trial
    fading_effects = np.linspace(1.5 * trial.effects[0], 0, len(trial.sequences))
    return {
        "null": replace(sampler, trial=replace(trial, effects=(0.0,))),
        "constant": sampler,
        "fading": replace(sampler, trial=replace(trial, effects=tuple(fading_effects))),
    }


def run_stepped_wedge_study(
    runner: ReplicateRunner, replicates: int | None
) -> list[ScenarioEstimate]:
    """Estimate coverage and the rate of each verdict in `SCENARIOS`."""
    replicate_count = replicates or DEFAULT_REPLICATE_COUNT
    estimates = []
    for scenario, (cluster_count, design) in SCENARIOS.items():
        metrics = {}
        for shape, sampler in _build_samplers(cluster_count, design).items():
            count = replicate_count
            if shape == "fading":
                count = max(replicate_count // FADING_REPLICATE_DIVISOR, 2)
            name = f"{scenario},{shape}"
            task = WedgeVerdictTask(sampler, scenario)
            metrics[shape] = dict(
                zip(METRICS, runner.run_tasks({name: task}, count, BATCH_SIZE)[name].T)
            )
        estimates += _summarize_scenario(scenario, **metrics)
    return estimates


def _summarize_scenario(
    scenario: str, null: dict[str, Floats], constant: dict[str, Floats], fading: dict[str, Floats]
) -> list[ScenarioEstimate]:
    pooled = {name: np.append(null[name], constant[name]) for name in METRICS}
    indicators_by_term = {
        "coverage_average": pooled["coverage"],
        "false_verdict": null["benefit"] + null["harm"],
        "false_decline": constant["declining"],
        "power": constant["benefit"],
        "decline_power": fading["declining"],
        "inconclusive": pooled["inconclusive"],
    }
    failure_count = np.isnan(pooled["coverage"]).sum() + np.isnan(fading["coverage"]).sum()
    return [
        *(
            estimate_proportion(term, values, scenario=scenario)
            for term, values in indicators_by_term.items()
        ),
        estimate_mean("coverage_pointwise", pooled["pointwise_coverage"], scenario=scenario),
        ScenarioEstimate("failed_fits", estimate=float(failure_count), scenario=scenario),
    ]
