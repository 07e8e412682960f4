"""Coverage and error rates of primary estimands, non-inferiority, contrasts and interactions."""

import math
from typing import Any

from carecurve.results.estimates import ScenarioEstimate
from carecurve.simulation.options import TrialOptions
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.trial_truth import summarize_trial_truth
from carecurve.simulation.trials import Trial
from carecurve.validation.error_rates import UNEQUAL_CLINICS
from carecurve.validation.trial_scenarios import (
    Scenario,
    Target,
    TrialTask,
    create_task,
    run_scenarios,
)

DEFAULT_REPLICATE_COUNT = 800
LOGIT_REPLICATE_DIVISOR = 2
LAST_TIME = 4
TRUE_EFFECT = -4.0
RATE_RATIO_MARGIN = 1.5
AT_LAST_TIME: dict[str, Any] = {"primary_time": LAST_TIME}
ON_AVERAGE: dict[str, Any] = {"primary_time": "average"}
UNEQUAL_DROPOUT: dict[str, Any] = {"dropout": (0.05, 0.25), "dropout_dependence": 1.0}


def _create_score_task(design: dict[str, Any], options: dict[str, Any], effect: float) -> TrialTask:
    """Return a task with a constant `effect`, whose target is the primary estimand."""
    target = Target("average_effect", effect)
    if options["primary_time"] == LAST_TIME:
        target = Target("effect", effect, time=LAST_TIME)
    return create_task(design | {"initial_effect": effect}, options, [target])


def _build_superiority_scenario(design: dict[str, Any], options: dict[str, Any]) -> Scenario:
    return Scenario(*(_create_score_task(design, options, effect) for effect in (0, TRUE_EFFECT)))


def _build_noninferiority_scenario(design: dict[str, Any]) -> Scenario:
    """Return a scenario whose true loss is at the margin, or is 0."""
    options = AT_LAST_TIME | {"noninferiority_margin": -TRUE_EFFECT}
    return Scenario(*(_create_score_task(design, options, effect) for effect in (-TRUE_EFFECT, 0)))


def _build_count_scenario() -> Scenario:
    design = {"outcome_type": "count", "zero_inflation": 0.3}
    return Scenario(
        *(
            create_task(
                design | {"initial_effect": math.log(ratio)},
                {"noninferiority_margin": RATE_RATIO_MARGIN},
                [Target("average_rate_ratio", ratio)],
            )
            for ratio in (RATE_RATIO_MARGIN, 1.0)
        )
    )


def _build_binary_scenario() -> Scenario:
    """Return a scenario whose margin is the true risk difference of a harmful program."""
    designs: list[dict[str, Any]] = [
        {"outcome_type": "binary", "times": (0, 2, LAST_TIME), "initial_effect": effect}
        for effect in (1.0, 0.0)
    ]
    targets = [
        [
            Target(term, truth[term]["program"][-1], time=LAST_TIME)
            for term in ("risk_difference", "risk_ratio", "odds_ratio")
        ]
        for truth in (summarize_trial_truth(Trial(TrialOptions(**design))) for design in designs)
    ]
    options = AT_LAST_TIME | {"noninferiority_margin": targets[0][0].true_value}
    null_task, effect_task = map(create_task, designs, [options] * 2, targets)
    return Scenario(null_task, effect_task, replicate_divisor=LOGIT_REPLICATE_DIVISOR)


def _create_contrast_task(low_effect: float, high_effect: float) -> TrialTask:
    design = {"arms": ("usual_care", "low", "high"), "initial_effect": (low_effect, high_effect)}
    options = ON_AVERAGE | {"pairwise": True, "contrasts": "low=1/2,high=1/2,usual_care=-1"}
    targets = [
        Target("average_effect[low - high]", low_effect - high_effect, arm=None),
        Target(
            "effect[0.5 low + 0.5 high - usual_care]",
            (low_effect + high_effect) / 2,
            None,
            LAST_TIME,
        ),
    ]
    return create_task(design, options, targets)


def _create_subgroup_task(effect: float) -> TrialTask:
    options = ON_AVERAGE | {"subgroups": "group1,group2"}
    return _create_score_task({"subgroup_differences": (1.5 * effect, 0)}, options, effect)


def build_estimand_scenarios() -> dict[str, Scenario]:
    """Return the scenarios of the study by name."""
    return {
        "last visit, unequal dropout on scores": _build_superiority_scenario(
            UNEQUAL_DROPOUT, AT_LAST_TIME
        ),
        "average, 11 unequal clinics": _build_superiority_scenario(UNEQUAL_CLINICS, ON_AVERAGE),
        "average, 25% without a baseline": _build_superiority_scenario(
            {"missing_baseline": 0.25}, ON_AVERAGE
        ),
        "last visit, baseline by visit, 60 patients": _build_superiority_scenario(
            {"patients": 60, "autocorrelation": 0.6}, AT_LAST_TIME | {"baseline_by_visit": True}
        ),
        "non-inferiority, dropout on scores": _build_noninferiority_scenario(
            UNEQUAL_DROPOUT | {"dropout": 0.15}
        ),
        "non-inferiority, zero-inflated counts": _build_count_scenario(),
        "non-inferiority, binary": _build_binary_scenario(),
        "three arms": Scenario(
            _create_contrast_task(0, 0), _create_contrast_task(TRUE_EFFECT / 2, TRUE_EFFECT)
        ),
        "two subgroup columns": Scenario(
            _create_subgroup_task(0), _create_subgroup_task(TRUE_EFFECT)
        ),
    }


def run_estimand_study(runner: ReplicateRunner, replicates: int | None) -> list[ScenarioEstimate]:
    """Estimate coverage and verdict rates in each of `build_estimand_scenarios`."""
    return run_scenarios(runner, build_estimand_scenarios(), replicates or DEFAULT_REPLICATE_COUNT)
