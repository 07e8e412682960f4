"""The coverage and verdict rates of `cost-effectiveness`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from carecurve.analyses.cost_effectiveness.fit import analyze_cost_effectiveness
from carecurve.analyses.cost_effectiveness.options import CostEffectivenessOptions
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import ScenarioEstimate
from carecurve.simulation.cost_effectiveness import compute_true_increments, draw_economic_frame
from carecurve.simulation.cost_effectiveness_options import CostEffectivenessSimulationOptions
from carecurve.simulation.runner import ReplicateRunner
from carecurve.validation.summaries import estimate_proportion

SCENARIOS: dict[str, dict[str, Any]] = {
    "400 patients": {},
    "60 patients": {"patients": 60},
    "10 clinics": {"clinics": 10},
    "dropout on utility": {"dropout": 0.1, "visits": 4},
    "dropout in 20 clinics": {"dropout": 0.1, "clinics": 20},
    "deaths and dropout": {"dropout": 0.05, "mortality": 0.05, "visits": 4},
    "not randomized, alike": {},
    "not randomized, slightly healthier": {"baseline_difference": -0.15},
    "not randomized, healthier": {"baseline_difference": -0.5},
}
TERMS = (
    "coverage_cost",
    "coverage_qaly",
    "coverage_net_benefit",
    "coverage_icer",
    "false_verdict",
    "inconclusive_without_effect",
    "power",
    "inconclusive_with_effect",
)
THRESHOLD = 150_000
DEFAULT_REPLICATE_COUNT = 1000
BATCH_SIZE = 50


@dataclass(frozen=True)
class EconomicTask:
    """Return indicators of `TERMS`, from one trial without any effect and one with an effect."""

    design: CostEffectivenessSimulationOptions
    is_randomized: bool

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        return np.array([self._run_replicate(rng) for _ in range(replicate_count)], float)

    def _run_replicate(self, rng: np.random.Generator) -> list[bool]:
        options = CostEffectivenessOptions(
            control="usual_care",
            time_unit="months",
            threshold=THRESHOLD,
            randomized=self.is_randomized,
        )
        null_record, record = (
            analyze_cost_effectiveness(draw_economic_frame(rng, design), options)
            for design in (self.design.replace(utility_effect=0, added_cost=0), self.design)
        )
        cost, qaly = compute_true_increments(self.design)
        truths = {
            "incremental_cost": cost,
            "incremental_qaly": qaly,
            "net_benefit": THRESHOLD * qaly - cost,
        }
        rows = {term: record.get(term, method="adjusted") for term in truths}
        ratio = record.diagnostics["ratios"]["program"]
        is_between_roots = sum(root < cost / qaly for root in ratio["roots"]) == 1
        return [
            *(
                (row.conf_low or 0) <= truths[term] <= (row.conf_high or 0)
                for term, row in rows.items()
            ),
            is_between_roots == ratio["is_bounded"],
            null_record.verdicts[0].direction != "unclear",
            null_record.verdicts[0].pattern == "inconclusive",
            record.verdicts[0].direction == "benefit",
            record.verdicts[0].pattern == "inconclusive",
        ]


def run_cost_effectiveness_study(
    runner: ReplicateRunner, replicates: int | None
) -> list[ScenarioEstimate]:
    """Estimate each of `TERMS` in each of `SCENARIOS`."""
    tasks = {
        name: EconomicTask(
            CostEffectivenessSimulationOptions(**design), "not randomized" not in name
        )
        for name, design in SCENARIOS.items()
    }
    results = runner.run_tasks(tasks, replicates or DEFAULT_REPLICATE_COUNT, BATCH_SIZE)
    return [
        estimate_proportion(term, indicators, scenario=name)
        for name, rows in results.items()
        for term, indicators in zip(TERMS, rows.T)
    ]
