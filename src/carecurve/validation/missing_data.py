"""Bias, coverage and relative precision of the effects under each assumption about dropouts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from carecurve.analyses.outcomes.missing_panel import build_wide_trial
from carecurve.analyses.outcomes.missing_variance import SensitivityModel, fit_sensitivity_model
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.preparation import load_outcomes
from carecurve.core.errors import CareCurveError
from carecurve.numerics.arrays import Floats
from carecurve.results.diagnostics.missing_data import METHODS
from carecurve.results.estimates import ScenarioEstimate, compute_critical_value
from carecurve.simulation.datasets import draw_trial_frame
from carecurve.simulation.missing_data import (
    compute_assumed_effects,
    compute_last_visit_probabilities,
    remove_missed_visits,
)
from carecurve.simulation.options import OutcomeSimulationOptions
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.trials import Trial
from carecurve.validation.summaries import estimate_mean, estimate_proportion

DEFAULT_DESIGN: dict[str, Any] = {
    "patients": 160,
    "times": (0, 1, 2, 3),
    "initial_effect": -3,
    "growth_effect": -2,
    "autocorrelation": 0.5,
    "dropout": 0.15,
}
NONRANDOMIZED_SCENARIO = "not randomized"
SCENARIOS: dict[str, dict[str, Any]] = {
    "dropout completely at random": {},
    "no effect": {"initial_effect": 0, "growth_effect": 0, "dropout_dependence": 1.0},
    "heavy dropout after high scores": {"dropout": (0.2, 0.35), "dropout_dependence": 1.0},
    "missed visits": {"missed_visits": 0.15, "dropout_dependence": 0.5},
    "40 patients": {"patients": 40},
    "three unequal arms": {"arms": ("usual_care", "a", "b"), "allocation": (3, 1, 2)},
    "12 unequal clinics": {"patients": 300, "clinics": 12, "clinic_size_cv": 0.6},
    "clinics that treat both arms": {
        "patients": 300,
        "clinics": 12,
        "shared_clinics": True,
        "clinic_effect_sd": 2.0,
    },
    NONRANDOMIZED_SCENARIO: {"dropout_dependence": 1.0},
}
# The shift after dropout in the first program arm, which is about half a standard deviation.
GRID_SHIFT = 7.0
ANALYSES = (*METHODS, "shifted")
DEFAULT_REPLICATE_COUNT = 1000
BATCH_SIZE = 50


@dataclass(frozen=True)
class MissingDataTask:
    """Simulate trials, and return the tests of the first program arm's last effect.

    The result has shape (replicates, variances, 3, `ANALYSES`): the estimate, standard error and
    critical value, with the anchored variance and then the jackknife's. A refused trial is NaN.
    """

    method_version = 1

    options: OutcomeSimulationOptions
    is_randomized: bool

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        trial = Trial(self.options)
        options = OutcomeOptions(
            control=self.options.arms[0], better="lower", randomized=self.is_randomized
        )
        results = np.full((replicate_count, 2, 3, len(ANALYSES)), np.nan)
        for index in range(replicate_count):
            frame = draw_trial_frame(rng, trial)
            frame = remove_missed_visits(rng, frame, self.options.missed_visits)
            try:
                wide_trial = build_wide_trial(load_outcomes(frame, options).panel, options)
                model = fit_sensitivity_model(wide_trial)
            except CareCurveError:
                continue
            results[index] = [
                _test_last_effect(model, is_anchored) for is_anchored in (True, False)
            ]
        return results


def _test_last_effect(model: SensitivityModel, is_anchored: bool) -> Floats:
    shifts = np.zeros((1, len(model.trial.arms)))
    shifts[0, 1] = GRID_SHIFT
    departures = np.vstack([model.encode_methods(METHODS), model.encode_shifts(shifts)])
    test = model.test_effect(1, np.eye(len(model.trial.times))[-1], departures, is_anchored)
    return np.array([test.estimate, test.std_error, list(map(compute_critical_value, test.df))])


def run_missing_data_study(
    runner: ReplicateRunner, replicates: int | None
) -> list[ScenarioEstimate]:
    """Estimate the bias, coverage and relative standard error of `ANALYSES` in `SCENARIOS`."""
    tasks = {
        scenario: MissingDataTask(
            OutcomeSimulationOptions(**DEFAULT_DESIGN | design), scenario != NONRANDOMIZED_SCENARIO
        )
        for scenario, design in SCENARIOS.items()
    }
    results = runner.run_tasks(tasks, replicates or DEFAULT_REPLICATE_COUNT, BATCH_SIZE)
    return [
        estimate
        for scenario, task in tasks.items()
        for estimate in _summarize_scenario(scenario, Trial(task.options), results[scenario])
    ]


def _summarize_scenario(scenario: str, trial: Trial, results: Floats) -> list[ScenarioEstimate]:
    effects = compute_assumed_effects(trial)[:, 0, -1]
    dropout_probability = 1 - compute_last_visit_probabilities(trial)[1, -1]
    true_values = np.append(effects, effects[0] + GRID_SHIFT * dropout_probability)
    is_valid = ~np.isnan(results).any(axis=(1, 2, 3))
    values, std_errors, critical_values = results[is_valid].transpose(2, 3, 1, 0)
    errors = values - true_values[:, None, None]
    is_covered = (np.abs(errors) <= critical_values * std_errors).astype(float)
    ratios = std_errors / std_errors[0]
    estimates = []
    for index, method in enumerate(ANALYSES):
        labels = {"scenario": scenario, "method": method}
        estimates += [
            estimate_mean("bias", errors[index, 0], **labels),
            estimate_proportion("coverage", is_covered[index, 0], **labels),
            estimate_proportion("jackknife_coverage", is_covered[index, 1], **labels),
            estimate_mean("std_error_ratio", ratios[index, 0], **labels),
            estimate_mean("jackknife_std_error_ratio", ratios[index, 1], **labels),
        ]
    if failure_count := (~is_valid).sum():
        estimates.append(ScenarioEstimate("failed_fits", estimate=failure_count, scenario=scenario))
    return estimates
