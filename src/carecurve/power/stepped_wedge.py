"""The power analysis of a stepped-wedge trial."""

import math
from dataclasses import dataclass, replace

import numpy as np

from carecurve.analyses.outcomes.patterns import get_benefit_sign
from carecurve.analyses.rollout.stepped_wedge_model import MIN_CLUSTERS
from carecurve.core.errors import InputError, format_option
from carecurve.power.closed_form import compute_t_test_power
from carecurve.power.options import SteppedWedgePowerOptions
from carecurve.power.sample_size import MAX_PATIENTS, DesignSearch
from carecurve.power.stepped_wedge_tests import (
    WedgeTask,
    compute_wedge_moments,
    get_alternative_sign,
    select_wedge_tests,
)
from carecurve.power.summary import MAIN_SCENARIO, PowerSimulation, PowerSummary
from carecurve.results.diagnostics.power import PowerCurve
from carecurve.results.estimates import ScenarioEstimate
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.stepped_wedge import SteppedWedgeTrial
from carecurve.simulation.stepped_wedge_design import build_wedge_trial, compute_max_clinic_count
from carecurve.simulation.trial_applicability import reject_unused_options

# A batch's largest arrays have clusters * periods^2 entries per replicate, times a small factor.
ENTRIES_PER_BATCH = 30_000
# Beyond this, the variance of a log rate ratio grows faster than its square.
MAX_DETECTABLE_LOG_RATIO = 3
# Without a given effect, the search scales a constant one of this magnitude.
INITIAL_SEARCH_EFFECT = 1e-4


@dataclass(frozen=True)
class WedgeSearch(DesignSearch[SteppedWedgeTrial, SteppedWedgePowerOptions]):
    """A search that keeps the periods, and the proportions of clinics in the sequences."""

    has_known_variances: bool = True

    @property
    def clinic_count(self) -> int:
        return self.initial_design.cluster_count

    def build_design(self, value: float) -> SteppedWedgeTrial:
        trial = self.initial_design
        if self.options.solve == "effect":
            return replace(trial, effects=tuple(value * effect for effect in trial.effects))
        if self.options.solve == "patients":
            return replace(trial, cluster_period_size=math.ceil(value - 1e-6))
        counts = [math.ceil(value * count / self.clinic_count - 1e-6) for count in trial.sequences]
        return replace(trial, sequences=tuple(counts))

    def compute_bounds(self) -> tuple[float, float]:
        if self.options.solve == "patients":
            return 1, MAX_PATIENTS
        if self.options.solve == "clinics":
            return MIN_CLUSTERS, compute_max_clinic_count(self.initial_design.period_count)
        trial = self.initial_design
        effects = np.array([effect for effect in trial.effects if effect])
        max_magnitudes = {
            "continuous": 1e3 * trial.total_sd,
            "binary": 0.999 * np.where(effects > 0, 1 - trial.control_mean, trial.control_mean),
            "count": MAX_DETECTABLE_LOG_RATIO,
        }
        max_scale = float(np.min(max_magnitudes[trial.outcome_type] / np.abs(effects)))
        return 1e-9 * max_scale, max_scale

    def compute_noncentrality(
        self, design: SteppedWedgeTrial, cluster_size_multiplier: float = 1.0
    ) -> float:
        return _compute_noncentrality(design, self.options, self.test_name, cluster_size_multiplier)

    def compute_df(self, design: SteppedWedgeTrial) -> float:
        return np.inf if self.has_known_variances else design.cluster_count - 2


def estimate_wedge_power(
    options: SteppedWedgePowerOptions, runner: ReplicateRunner
) -> PowerSummary:
    """Estimate the power of each test, after solving for the design if that is requested."""
    simulation = PowerSimulation(options, runner)
    _validate_planning_options(options)
    default_effect = INITIAL_SEARCH_EFFECT * get_benefit_sign(options.better)
    trial = build_wedge_trial(options, default_effect if options.solve == "effect" else None)
    test_names = select_wedge_tests(options)
    if options.solve:
        trial = _solve_design(simulation, WedgeSearch(trial, options, test_names[0]))
    trials = {MAIN_SCENARIO: trial} | {
        f"{size:.0f} patients": replace(trial, cluster_period_size=int(size))
        for size in options.curve
    }
    for scenario, scenario_trial in trials.items():
        task = WedgeTask(scenario_trial, test_names, get_alternative_sign(trial, options))
        z_scores, null_z_scores = simulation.simulate_z_scores(
            scenario, task, _build_null_task(task), _compute_batch_size(scenario_trial)
        )
        simulation.add_rejection_rates(scenario, test_names, z_scores, null_z_scores)
        simulation.estimates += _build_closed_form_estimates(scenario, task, options)
    return PowerSummary(
        simulation.estimates,
        dict(simulation.failed_fit_counts),
        patient_count=trial.patient_count,
        cluster_count=trial.cluster_count,
        verdict_text=simulation.format_verdict(_format_design(trial, options), test_names[0]),
        curve=_compute_power_curve(trial, test_names, options),
    )


def _validate_planning_options(options: SteppedWedgePowerOptions) -> None:
    if any(not 1 <= size <= MAX_PATIENTS or size % 1 for size in options.curve):
        raise InputError(
            f"{format_option('curve')} needs whole cluster-period sizes from 1 to {MAX_PATIENTS:,}."
        )
    if len(options.arms) > 2:
        raise InputError(f"A stepped-wedge trial has two {format_option('arms')}.")
    if not options.solve:
        reasons = {"target_power": f"without {format_option('solve')}"}
        reject_unused_options(options, options.model_fields_set, reasons)


def _build_null_task(task: WedgeTask) -> WedgeTask:
    trial = task.trial
    # Without an effect, the mean stays at that of the planned trial, and so do its correlations.
    return replace(task, trial=replace(trial, effects=(0.0,), control_mean=trial.midpoint_mean))


def _compute_batch_size(trial: SteppedWedgeTrial) -> int:
    return int(np.clip(ENTRIES_PER_BATCH // (trial.cluster_count * trial.period_count**2), 1, 50))


def _compute_noncentrality(
    trial: SteppedWedgeTrial,
    options: SteppedWedgePowerOptions,
    test_name: str,
    cluster_size_multiplier: float = 1.0,
) -> float:
    mean, std_error = compute_wedge_moments(trial, test_name, cluster_size_multiplier)
    if options.sides == 2:
        return abs(mean) / std_error
    return get_alternative_sign(trial, options) * mean / std_error


def _compute_closed_form_power(
    trial: SteppedWedgeTrial,
    options: SteppedWedgePowerOptions,
    test_name: str,
    cluster_size_multiplier: float = 1.0,
) -> float:
    """Return the power of a z test, which is the convention of Hussey and Hughes (2007)."""
    noncentrality = _compute_noncentrality(trial, options, test_name, cluster_size_multiplier)
    return compute_t_test_power(noncentrality, np.inf, options)


def _build_closed_form_estimates(
    scenario: str, task: WedgeTask, options: SteppedWedgePowerOptions
) -> list[ScenarioEstimate]:
    estimates = []
    for name in task.test_names:
        values = {
            "closed_form_power": _compute_closed_form_power(task.trial, options, name),
            "closed_form_std_error": compute_wedge_moments(task.trial, name)[1],
        }
        estimates += [
            ScenarioEstimate(term, options.arms[1], method=name, estimate=value, scenario=scenario)
            for term, value in values.items()
        ]
    return estimates


def _solve_design(simulation: PowerSimulation, search: WedgeSearch) -> SteppedWedgeTrial:
    """Return the trial with the target power, and add the solutions to `simulation`."""
    options = search.options

    def simulate_power(trial: SteppedWedgeTrial, iteration: int) -> float:
        task = WedgeTask(trial, (search.test_name,), get_alternative_sign(trial, options))
        return simulation.simulate_search_power(
            iteration, search.test_name, task, _build_null_task(task), _compute_batch_size(trial)
        )

    closed_form_trial = search.solve_closed_form()
    t_test_search = replace(search, has_known_variances=False)
    refined_trial = t_test_search.refine_solution(t_test_search.solve_closed_form(), simulate_power)
    for method, trial in (("closed_form", closed_form_trial), (search.test_name, refined_trial)):
        simulation.estimates += [
            ScenarioEstimate(term, method=method, estimate=value, scenario=MAIN_SCENARIO)
            for term, value in _list_solution_values(trial, options).items()
        ]
    return refined_trial


def _list_solution_values(
    trial: SteppedWedgeTrial, options: SteppedWedgePowerOptions
) -> dict[str, float]:
    if options.solve != "effect":
        return {
            "patients": trial.patient_count,
            "clinics": trial.cluster_count,
            "cluster_period_size": trial.cluster_period_size,
        }
    effect = float(np.mean(trial.effects))
    values = {"detectable_effect": effect}
    if trial.outcome_type == "binary":
        values["detectable_program_risk"] = trial.control_mean + effect
    if trial.outcome_type == "count":
        values["detectable_rate_ratio"] = math.exp(effect)
    return values


def _format_design(trial: SteppedWedgeTrial, options: SteppedWedgePowerOptions) -> str:
    sequences = f"sequences of {','.join(map(str, trial.sequences))}"
    if len(set(trial.sequences)) == 1:
        sequences = f"{len(trial.sequences)} sequences of {trial.sequences[0]:,}"
    text = (
        f"{trial.cluster_count:,} clinics in {sequences} "
        f"and {trial.cluster_period_size:,} patients per clinic and period"
    )
    if options.solve != "effect":
        return text
    effect = np.mean(trial.effects)
    if trial.outcome_type == "binary":
        return f"{text}, and a risk of {trial.control_mean + effect:.1%} with the program"
    if trial.outcome_type == "count":
        return f"{text}, and a rate ratio of {np.exp(effect):.3g}"
    return f"{text}, and an effect of {effect:.3g}"


def _compute_power_curve(
    trial: SteppedWedgeTrial, test_names: tuple[str, ...], options: SteppedWedgePowerOptions
) -> PowerCurve:
    """Return the closed-form power over a range that includes every simulated size."""
    size = trial.cluster_period_size
    sizes = np.linspace(min([size, *options.curve]) / 4, max([2.5 * size, *options.curve]), 30)
    power_by_test = {
        name: [_compute_closed_form_power(trial, options, name, other / size) for other in sizes]
        for name in test_names
    }
    return PowerCurve(patient_counts=sizes.tolist(), power=power_by_test, cluster_period_size=size)
