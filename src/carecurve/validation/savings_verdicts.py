"""Error rates and power of the verdict of `costs`, with and without its assumptions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison
from carecurve.analyses.costs.estimators import compute_adjusted_means
from carecurve.analyses.costs.options import CostOptions
from carecurve.analyses.costs.preparation import prepare_cost_data
from carecurve.analyses.costs.verdicts import Decision, decide_verdict
from carecurve.data.panel import Panel
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import ScenarioEstimate
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.spending import (
    SPENDING_SCENARIOS,
    SpendingScenario,
    compute_ramp_effect,
    draw_spending,
)
from carecurve.simulation.spending_designs import SPENDING_DESIGNS, draw_design_sample
from carecurve.validation.summaries import estimate_proportion

PATIENT_COUNT = 1500
PERIOD_COUNT = 8
BATCH_SIZE = 20
# The saving added to a scenario or design that has none of its own.
DEFAULT_SAVING = 0.2


class VerdictIndicators(NamedTuple):
    """One replicate's verdict, in the order of the columns that the tasks return."""

    is_savings: bool
    is_harm: bool
    is_inconclusive: bool


def encode_decision(decision: Decision) -> VerdictIndicators:
    """Return the indicators of `decision`."""
    return VerdictIndicators(
        decision.direction == "benefit",
        decision.direction == "harm",
        decision.pattern == "inconclusive",
    )


def decide_panel(panel: Panel, is_randomized: bool = False) -> tuple[ArmComparison, Decision]:
    """Return the comparison of arm 1 in `panel`, and a verdict with the direction of `costs`."""
    data = prepare_cost_data(panel, CostOptions(randomized=is_randomized))
    comparison = ArmComparison(data, compute_adjusted_means(data), 1)
    # Smoothing preserves the average, so it changes only the course and not the direction.
    return comparison, decide_verdict(comparison, comparison.contrast)


@dataclass(frozen=True)
class ScenarioVerdictTask:
    """Returns a row of `VerdictIndicators` for each replicate of `scenario`."""

    method_version = 2

    scenario: SpendingScenario

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        return np.array([self._run_replicate(rng) for _ in range(replicate_count)], float)

    def _run_replicate(self, rng: np.random.Generator) -> VerdictIndicators:
        spending = draw_spending(rng, self.scenario, PATIENT_COUNT, PERIOD_COUNT)
        return encode_decision(decide_panel(spending.to_panel(("control", "program")))[1])


@dataclass(frozen=True)
class DesignVerdictTask:
    """Returns a row of `VerdictIndicators` for each replicate of one of `SPENDING_DESIGNS`."""

    method_version = 2

    design_name: str
    saving: float

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        return np.array([self._run_replicate(rng) for _ in range(replicate_count)], float)

    def _run_replicate(self, rng: np.random.Generator) -> VerdictIndicators:
        sample = draw_design_sample(rng, self.design_name, PATIENT_COUNT, PERIOD_COUNT)
        is_randomized = self.design_name == "randomized"
        return encode_decision(decide_panel(sample.to_panel(self.saving), is_randomized)[1])


VerdictTask = ScenarioVerdictTask | DesignVerdictTask


def _build_task_pairs() -> dict[str, tuple[VerdictTask, VerdictTask]]:
    """Return the task with no effect and the task with a saving, by scenario or design."""
    pairs: dict[str, tuple[VerdictTask, VerdictTask]] = {}
    for name, scenario in SPENDING_SCENARIOS.items():
        null_scenario = replace(
            scenario, cost_reduction=0.0, admission_reduction=0.0, effect_curve=compute_ramp_effect
        )
        saving_scenario = scenario
        if scenario == null_scenario:
            saving_scenario = replace(scenario, cost_reduction=DEFAULT_SAVING)
        pairs[name] = (ScenarioVerdictTask(null_scenario), ScenarioVerdictTask(saving_scenario))
    for name in SPENDING_DESIGNS:
        pairs[name] = (DesignVerdictTask(name, 0.0), DesignVerdictTask(name, DEFAULT_SAVING))
    return pairs


def estimate_verdict_rates(
    runner: ReplicateRunner, replicate_count: int, simulated_rows: dict[str, Floats]
) -> list[ScenarioEstimate]:
    """Return the rate of each verdict, with no effect and with a saving.

    `simulated_rows` has the `VerdictIndicators` of `SPENDING_SCENARIOS`, which are not rerun.
    """
    pairs = _build_task_pairs()
    rows_by_task: dict[VerdictTask, Floats] = {
        ScenarioVerdictTask(SPENDING_SCENARIOS[name]): rows for name, rows in simulated_rows.items()
    }
    names_by_task = {
        task: f"{name} {condition}"
        for name, pair in pairs.items()
        for condition, task in zip(("without effect", "with saving"), pair)
        if task not in rows_by_task
    }
    tasks = {name: task for task, name in names_by_task.items()}
    results = runner.run_tasks(tasks, replicate_count, BATCH_SIZE)
    rows_by_task |= {tasks[name]: rows for name, rows in results.items()}
    estimates = []
    for name, (null_task, saving_task) in pairs.items():
        false_savings, false_harm, null_inconclusive = rows_by_task[null_task].T
        power, _, saving_inconclusive = rows_by_task[saving_task].T
        indicators_by_term = {
            "false_savings": false_savings,
            "false_harm": false_harm,
            "inconclusive_without_effect": null_inconclusive,
            "inconclusive_with_saving": saving_inconclusive,
            "power": power,
        }
        estimates += [
            estimate_proportion(term, indicators, scenario=name)
            for term, indicators in indicators_by_term.items()
        ]
    return estimates
