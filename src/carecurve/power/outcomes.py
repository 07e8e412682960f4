"""The power analysis of a study of outcomes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from carecurve.analyses.outcomes.families import get_family
from carecurve.power.closed_form import (
    compute_noncentrality,
    compute_t_test_power,
    compute_trial_df,
)
from carecurve.power.counts import CountTask, select_count_tests
from carecurve.power.natural_effects import (
    compute_program_risk,
    compute_rate_ratio,
    convert_natural_effects,
)
from carecurve.power.options import OutcomePowerOptions
from carecurve.power.outcome_tests import OutcomeTask, select_tests
from carecurve.power.summary import MAIN_SCENARIO, PowerSimulation, PowerSummary
from carecurve.power.trial_search import TrialSearch
from carecurve.results.diagnostics.power import PowerCurve
from carecurve.results.estimates import ScenarioEstimate
from carecurve.results.formatting import format_number
from carecurve.simulation.options import TrialOptions
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.trials import Trial

TrialTask = OutcomeTask | CountTask

ROWS_PER_BATCH = 60_000
MAX_CURVE_TESTS = 3


def estimate_outcome_power(options: OutcomePowerOptions, runner: ReplicateRunner) -> PowerSummary:
    """Estimate the power of each test, after solving for the design if that is requested."""
    options = convert_natural_effects(options)
    simulation = PowerSimulation(options, runner)
    trial = Trial(options)
    test_names = select_trial_tests(trial, options)
    if options.solve:
        trial = _solve_design(simulation, trial, options, test_names[0])
    for scenario, scenario_trial in _build_scenarios(trial, options).items():
        scenario_tests = select_trial_tests(scenario_trial, options)
        task = _build_task(scenario_trial, options, scenario_tests)
        z_scores, null_z_scores = simulation.simulate_z_scores(
            scenario, task, _build_null_task(task), _compute_batch_size(scenario_trial)
        )
        simulation.add_rejection_rates(scenario, scenario_tests, z_scores, null_z_scores)
        simulation.estimates += _build_closed_form_estimates(scenario, task)
    description = f"{len(trial.arm_indices):,} patients"
    if trial.clinic_count:
        description += f" in {trial.clinic_count} clinics"
    if options.solve == "effect":
        description += _format_detectable_effect(trial, options)
    return PowerSummary(
        simulation.estimates,
        dict(simulation.failed_fit_counts),
        patient_count=len(trial.arm_indices),
        cluster_count=trial.clinic_count or None,
        verdict_text=simulation.format_verdict(description, test_names[0]),
        curve=_compute_power_curve(trial, test_names, options),
    )


def select_trial_tests(trial: Trial, options: OutcomePowerOptions) -> tuple[str, ...]:
    """Return `options.tests`, or by default those that suit the design and the outcome type."""
    return (select_count_tests if options.outcome_type == "count" else select_tests)(trial, options)


def _build_task(
    trial: Trial, options: OutcomePowerOptions, test_names: tuple[str, ...]
) -> TrialTask:
    task_type = CountTask if options.outcome_type == "count" else OutcomeTask
    return task_type(trial, options, test_names)


def _build_null_task(task: TrialTask) -> TrialTask:
    return replace(task, trial=replace(task.trial, effect_scale=0.0))


def _compute_batch_size(trial: Trial) -> int:
    max_batch_size = 50 if get_family(trial.options.outcome_type).is_linear else 10
    return int(
        np.clip(ROWS_PER_BATCH // (len(trial.arm_indices) * len(trial.times)), 1, max_batch_size)
    )


def _solve_design(
    simulation: PowerSimulation, initial_trial: Trial, options: OutcomePowerOptions, test_name: str
) -> Trial:
    """Return the trial with the target power, and add the solutions to `simulation`."""

    def simulate_power(trial: Trial, iteration: int) -> float:
        task = _build_task(trial, options, (test_name,))
        return simulation.simulate_search_power(
            iteration, test_name, task, _build_null_task(task), _compute_batch_size(trial)
        )

    search = TrialSearch(initial_trial, options, test_name)
    closed_form_trial = search.solve_closed_form()
    refined_trial = search.refine_solution(closed_form_trial, simulate_power)
    simulation.estimates += _build_solution_estimates(closed_form_trial, options, "closed_form")
    simulation.estimates += _build_solution_estimates(refined_trial, options, test_name)
    return refined_trial


def _format_detectable_effect(trial: Trial, options: OutcomePowerOptions) -> str:
    if options.program_risk:
        return f" and a risk of {compute_program_risk(trial):.1%} with the program"
    if options.rate_ratio:
        return f" and a rate ratio of {compute_rate_ratio(trial):.3g}"
    initial_effect, growth_effect = map(format_number, trial.compute_true_effects(1))
    return f", an initial effect of {initial_effect} and a growth effect of {growth_effect}"


def _build_solution_estimates(
    trial: Trial, options: OutcomePowerOptions, method: str
) -> list[ScenarioEstimate]:
    values: dict[str, float] = {}
    if options.solve == "effect":
        terms = ("detectable_initial_effect", "detectable_growth_effect")
        values.update(zip(terms, trial.compute_true_effects(1)))
        if options.program_risk:
            values["detectable_program_risk"] = compute_program_risk(trial)
        if options.outcome_type == "count":
            values["detectable_rate_ratio"] = compute_rate_ratio(trial)
    else:
        values["patients"] = len(trial.arm_indices)
        if trial.clinic_count:
            values["clinics"] = trial.clinic_count
    return [
        ScenarioEstimate(term, method=method, estimate=value, scenario=MAIN_SCENARIO)
        for term, value in values.items()
    ]


def parse_schedules(options: OutcomePowerOptions) -> list[Sequence[float]]:
    """Return the visit times of each of `options.schedules`."""
    schedules = options.schedules
    return [
        TrialOptions.model_validate({"times": schedule}).times
        for schedule in (schedules.split(";") if isinstance(schedules, str) else schedules)
    ]


def _build_scenarios(trial: Trial, options: OutcomePowerOptions) -> dict[str, Trial]:
    """Return `trial`, and its variant for each of `options.curve` and `options.schedules`."""
    trials = {MAIN_SCENARIO: trial}
    for patient_count in map(int, options.curve):
        trial_options = trial.options.replace(patients=patient_count)
        trials[f"{patient_count} patients"] = replace(trial, options=trial_options)
    for times in parse_schedules(options):
        label = ",".join(f"{time:g}" for time in times)
        trials[f"visits at {label}"] = replace(trial, schedule=times)
    return trials


def _compute_closed_form_power(
    trial: Trial,
    options: OutcomePowerOptions,
    test_name: str,
    arm: int,
    cluster_size_multiplier: float = 1.0,
) -> float | None:
    if not get_family(options.outcome_type).is_linear:
        return None  # The approximation is accurate enough only to start a search.
    noncentrality = compute_noncentrality(trial, options, test_name, arm, cluster_size_multiplier)
    if noncentrality is None:
        return None
    return compute_t_test_power(noncentrality, compute_trial_df(trial), options)


def _build_closed_form_estimates(scenario: str, task: TrialTask) -> list[ScenarioEstimate]:
    estimates = []
    for arm, arm_name in enumerate(task.options.arms[1:], 1):
        true_effects = task.trial.compute_true_effects(arm)
        for term, effect in zip(("true_initial_effect", "true_growth_effect"), true_effects):
            estimates.append(ScenarioEstimate(term, arm_name, estimate=effect, scenario=scenario))
        estimates += [
            ScenarioEstimate(
                "closed_form_power", arm_name, method=name, estimate=power, scenario=scenario
            )
            for name in task.test_names
            if (power := _compute_closed_form_power(task.trial, task.options, name, arm))
            is not None
        ]
    return estimates


def _compute_power_curve(
    trial: Trial, test_names: Sequence[str], options: OutcomePowerOptions
) -> PowerCurve:
    """Return the closed-form power over a range that includes every simulated sample size."""
    simulated_counts = np.array([len(trial.arm_indices), *options.curve])
    max_count = max(2.5 * len(trial.arm_indices), simulated_counts.max())
    patient_counts = np.linspace(simulated_counts.min() / 4, max_count, 30)
    power_by_test = {}
    for test_name in test_names[:MAX_CURVE_TESTS]:
        powers = [
            _compute_closed_form_power(trial, options, test_name, 1, count / len(trial.arm_indices))
            for count in patient_counts
        ]
        if defined_powers := [power for power in powers if power is not None]:
            power_by_test[test_name] = defined_powers
    return PowerCurve(patient_counts=patient_counts.tolist(), power=power_by_test)
