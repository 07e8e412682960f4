"""Type I error and power of the default and the published outcome models."""

from typing import Any

import numpy as np

from carecurve.analyses.outcomes.families import get_family
from carecurve.numerics.arrays import Floats
from carecurve.power.options import OutcomePowerOptions
from carecurve.power.outcome_tests import OutcomeTask
from carecurve.results.estimates import ScenarioEstimate, compute_critical_value
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.trials import Trial
from carecurve.validation.summaries import estimate_proportion

UNEQUAL_CLINICS: dict[str, Any] = {
    "patients": 267,
    "allocation": (126, 141),
    "clinics_per_arm": (7, 4),
    "clinic_size_cv": 0.5,
}
BINARY_OUTCOME: dict[str, Any] = {
    "outcome_type": "binary",
    "initial_effect": -1.2,
    "growth_effect": 0.3,
}
SHARED_CLINICS: dict[str, Any] = {"clinics": 10, "shared_clinics": True, "clinic_size_cv": 0.5}
VARYING_EFFECT: dict[str, Any] = {"clinic_effect_sd": 4.0, "clinic_growth_effect_sd": 1.0}
VARYING_LOG_ODDS: dict[str, Any] = {"clinic_effect_sd": 1.0, "clinic_growth_effect_sd": 0.3}
SCENARIOS: dict[str, dict[str, Any]] = {
    "11 unequal clinics": UNEQUAL_CLINICS,
    "clinic slopes": UNEQUAL_CLINICS | {"clinic_slope_sd": 0.8},
    "patient slopes": {"slope_sd": 3.0},
    "AR(1) errors": {"autocorrelation": 0.6},
    "growing variance": {"sd_growth": 0.3},
    "dropout on earlier scores": {"dropout": 0.15, "dropout_dependence": 1.0},
    "unequal dropout on scores": {"dropout": (0.05, 0.25), "dropout_dependence": 1.0},
    "40 patients": {"patients": 40},
    "irregular times": {"time_jitter": 0.4, "slope_sd": 2.0, "autocorrelation": 0.3},
    "10 shared clinics with one effect": SHARED_CLINICS,
    "10 shared clinics with varying effects": SHARED_CLINICS | VARYING_EFFECT,
    "5 shared clinics with varying effects": SHARED_CLINICS | VARYING_EFFECT | {"clinics": 5},
    "binary in 11 clinics": UNEQUAL_CLINICS | BINARY_OUTCOME,
    "binary with patient slopes": BINARY_OUTCOME | {"slope_sd": 3.0},
    "binary with patient slopes in 11 clinics": UNEQUAL_CLINICS
    | BINARY_OUTCOME
    | {"slope_sd": 3.0},
    "binary in 10 shared clinics": SHARED_CLINICS | BINARY_OUTCOME | VARYING_LOG_ODDS,
    "ordinal in 10 shared clinics": SHARED_CLINICS
    | BINARY_OUTCOME
    | VARYING_LOG_ODDS
    | {"outcome_type": "ordinal"},
}
DEFAULT_EFFECTS: dict[str, Any] = {"initial_effect": -4, "growth_effect": 1}
TEST_NAMES = ("initial_effect", "growth_effect")
DEFAULT_REPLICATE_COUNT = 2000
BATCH_SIZE = 50


def run_error_rate_study(runner: ReplicateRunner, replicates: int | None) -> list[ScenarioEstimate]:
    """Estimate the rejection rates of two-sided 5% tests in each of `SCENARIOS`."""
    null_tasks: dict[str, OutcomeTask] = {}
    power_tasks: dict[str, OutcomeTask] = {}
    logit_tasks: dict[str, OutcomeTask] = {}
    for name, task in _build_tasks().items():
        if not get_family(task.options.outcome_type).is_linear:
            logit_tasks[name] = task
        elif task.trial.effect_scale == 0:
            null_tasks[name] = task
        else:
            power_tasks[name] = task
    replicate_count = replicates or DEFAULT_REPLICATE_COUNT
    # Many type I error rates must lie in a narrow interval, so they need more replicates.
    z_scores = runner.run_tasks(null_tasks, 5 * replicate_count, BATCH_SIZE)
    z_scores |= runner.run_tasks(power_tasks, replicate_count, BATCH_SIZE)
    # A logit fit takes much longer, so it gets fewer replicates.
    z_scores |= runner.run_tasks(logit_tasks, replicate_count // 2, BATCH_SIZE)
    return [
        estimate
        for name, task_z_scores in z_scores.items()
        for estimate in _summarize_task(name, task_z_scores)
    ]


def _build_tasks() -> dict[str, OutcomeTask]:
    """Return the tasks by the name "scenario,method,term", which seeds the generator."""
    tasks = {}
    for scenario, design in SCENARIOS.items():
        for method in ("auto", "published"):
            options = OutcomePowerOptions(
                published=method == "published", **DEFAULT_EFFECTS | design
            )
            for term, effect_scale in (("false_positives", 0.0), ("power", 1.0)):
                trial = Trial(options, effect_scale)
                tasks[f"{scenario},{method},{term}"] = OutcomeTask(trial, options, TEST_NAMES)
    return tasks


def _summarize_task(task_name: str, z_scores: Floats) -> list[ScenarioEstimate]:
    scenario, method, term = task_name.split(",")
    labels: dict[str, Any] = {"method": method, "scenario": scenario}
    estimates = []
    for test_name, sample in zip(TEST_NAMES, z_scores[:, 0].T):
        is_rejected = np.abs(sample) > compute_critical_value(np.inf)
        rejections = np.where(np.isnan(sample), np.nan, is_rejected)
        estimates.append(estimate_proportion(f"{test_name}_{term}", rejections, **labels))
    if failure_count := np.isnan(z_scores).any(axis=(1, 2)).sum():
        estimates.append(ScenarioEstimate(f"failed_{term}", estimate=failure_count, **labels))
    return estimates
