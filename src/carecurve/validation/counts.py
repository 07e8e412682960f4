"""Coverage of rates and rate ratios, and the error rates of the verdict on a count outcome."""

import math
from typing import Any

from carecurve.results.estimates import ScenarioEstimate
from carecurve.simulation.runner import ReplicateRunner
from carecurve.validation.error_rates import SHARED_CLINICS, UNEQUAL_CLINICS
from carecurve.validation.trial_scenarios import (
    Scenario,
    Target,
    TrialTask,
    create_task,
    run_scenarios,
)

DEFAULT_REPLICATE_COUNT = 400
TRUE_RATE_RATIO = 0.7
LAST_TIME = 4
BASE_DESIGN: dict[str, Any] = {"outcome_type": "count", "baseline_rate": 1.0, "min_exposure": 0.5}
UNEQUAL_DROPOUT: dict[str, Any] = {"dropout": (0.05, 0.25), "dropout_dependence": 1.0}
DESIGNS: dict[str, dict[str, Any]] = {
    "overdispersion": {"overdispersion": 2.0},
    "zero inflation": {"zero_inflation": 0.4},
    "rare events": {"baseline_rate": 0.15},
    "patient slopes": {"slope_sd": 0.25},
    "40 patients": {"patients": 40, "baseline_rate": 3.0},
    "11 unequal clinics": UNEQUAL_CLINICS,
    "10 shared clinics with varying effects": SHARED_CLINICS | {"clinic_effect_sd": 0.3},
    "unequal dropout on counts": UNEQUAL_DROPOUT,
}
NONRANDOMIZED_DESIGNS: dict[str, dict[str, Any]] = {
    "not declared randomized": {},
    "unequal dropout on counts, not declared randomized": UNEQUAL_DROPOUT,
}


def _create_count_task(design: dict[str, Any], rate_ratio: float, is_randomized: bool) -> TrialTask:
    design = BASE_DESIGN | design | {"initial_effect": math.log(rate_ratio)}
    targets = [
        Target("average_rate_ratio", rate_ratio),
        Target("rate_ratio", rate_ratio, time=LAST_TIME),
        Target("rate", design["baseline_rate"] * rate_ratio, time=LAST_TIME),
    ]
    return create_task(design, {"randomized": is_randomized}, targets)


def build_count_scenarios() -> dict[str, Scenario]:
    """Return each design with no effect, and with a constant `TRUE_RATE_RATIO`."""
    return {
        name: Scenario(
            _create_count_task(design, 1.0, name in DESIGNS),
            _create_count_task(design, TRUE_RATE_RATIO, name in DESIGNS),
        )
        for name, design in (DESIGNS | NONRANDOMIZED_DESIGNS).items()
    }


def run_count_study(runner: ReplicateRunner, replicates: int | None) -> list[ScenarioEstimate]:
    """Estimate coverage and verdict rates in each of `build_count_scenarios`."""
    return run_scenarios(runner, build_count_scenarios(), replicates or DEFAULT_REPLICATE_COUNT)
