"""Coverage and verdict rates of `outcomes` in scenarios of simulated trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from carecurve.analyses.outcomes.fit import analyze_outcomes
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.core.errors import ConvergenceError
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import ScenarioEstimate
from carecurve.results.record import ResultRecord
from carecurve.simulation.datasets import draw_outcome_frame
from carecurve.simulation.options import OutcomeSimulationOptions
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.trials import Trial
from carecurve.validation.summaries import estimate_proportion

BATCH_SIZE = 25
POWER_REPLICATE_DIVISOR = 4
VERDICT_COLUMN_COUNT = 3


class Target(NamedTuple):
    """An estimate whose interval should cover `true_value`."""

    term: str
    true_value: float
    arm: str | None = "program"
    time: float | None = None


@dataclass(frozen=True)
class TrialTask:
    """Returns indicators for each replicate, which are NaN if the fit failed.

    The columns are a claim, an inconclusive verdict, a significant interaction test, and the
    coverage of each of `targets`.
    """

    method_version = 1

    design: OutcomeSimulationOptions
    options: OutcomeOptions
    targets: Sequence[Target]

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        trial = Trial(self.design)
        indicators = np.full((replicate_count, VERDICT_COLUMN_COUNT + len(self.targets)), np.nan)
        for row in indicators:
            frame = draw_outcome_frame(rng, trial, self.design)
            try:
                record = analyze_outcomes(frame, self.options, should_fit_count_models=False)
            except ConvergenceError:
                continue
            row[:] = [
                *self._encode_verdicts(record),
                *(_is_covered(record, t) for t in self.targets),
            ]
        return indicators

    def _encode_verdicts(self, record: ResultRecord) -> list[float]:
        verdicts = [verdict for verdict in record.verdicts if verdict.subgroup is None]
        has_claim = any(
            verdict.direction != "unclear" or verdict.pattern == "mixed" for verdict in verdicts
        )
        if self.options.noninferiority_margin:
            has_claim = any(verdict.pattern in ("benefit", "noninferior") for verdict in verdicts)
        p_values = [
            test["p_value"]
            for test in record.diagnostics.get("subgroup_tests") or ()
            if test["term"] == "average_effect"
        ]
        return [
            has_claim,
            any(verdict.pattern == "inconclusive" for verdict in verdicts),
            p_values[0] < self.options.alpha if p_values else np.nan,
        ]


def _is_covered(record: ResultRecord, target: Target) -> bool:
    row = record.get(target.term, arm=target.arm, time=target.time)
    low = -np.inf if row.conf_low is None else row.conf_low
    high = np.inf if row.conf_high is None else row.conf_high
    # A rate of 0 has no interval, and so does not cover.
    return row.std_error is not None and low <= target.true_value <= high


@dataclass(frozen=True)
class Scenario:
    """A design in which a claim is false, and one in which it is true."""

    null_task: TrialTask
    effect_task: TrialTask
    replicate_divisor: int = field(default=1, kw_only=True)
    """Above 1 for a scenario whose fits are slow."""


def create_task(
    design: Mapping[str, Any], options: Mapping[str, Any], targets: Sequence[Target]
) -> TrialTask:
    """Return the task of a randomized trial in which lower is better, unless `options` differ."""
    defaults = {
        "control": "usual_care",
        "better": "lower",
        "randomized": True,
        "outcome_type": design.get("outcome_type"),
    }
    return TrialTask(
        OutcomeSimulationOptions(**design), OutcomeOptions(**{**defaults, **options}), targets
    )


def run_scenarios(
    runner: ReplicateRunner, scenarios: Mapping[str, Scenario], replicate_count: int
) -> list[ScenarioEstimate]:
    """Return the verdict rates of each design, and the coverage over both."""
    estimates = []
    for name, scenario in scenarios.items():
        null_count = max(replicate_count // scenario.replicate_divisor, 1)
        effect_count = max(null_count // POWER_REPLICATE_DIVISOR, 1)
        null_rows, effect_rows = (
            runner.run_tasks({task_name: task}, count, BATCH_SIZE)[task_name]
            for task_name, task, count in (
                (f"{name},null", scenario.null_task, null_count),
                (f"{name},effect", scenario.effect_task, effect_count),
            )
        )
        all_rows = np.vstack([null_rows, effect_rows])
        indicators_by_term = {
            "false_verdict": null_rows[:, 0],
            "power": effect_rows[:, 0],
            "inconclusive": all_rows[:, 1],
            "failed": np.isnan(all_rows[:, 0]).astype(float),
            "false_interaction": null_rows[:, 2],
            "interaction_power": effect_rows[:, 2],
        }
        estimates += [
            estimate_proportion(term, indicators, scenario=name)
            for term, indicators in indicators_by_term.items()
            if not np.isnan(indicators).all()
        ]
        estimates += [
            estimate_proportion("coverage", indicators, scenario=name, method=target.term)
            for target, indicators in zip(
                scenario.null_task.targets, all_rows[:, VERDICT_COLUMN_COUNT:].T
            )
        ]
    return estimates
