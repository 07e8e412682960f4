"""Simulated outcome and cost data sets with known true effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from carecurve.core.errors import InputError, format_option
from carecurve.data.panel import Panel, Variable
from carecurve.results.schema import convert_to_json_types
from carecurve.simulation import published_scenarios
from carecurve.simulation.missing_data import remove_missed_visits, summarize_missing_data_truth
from carecurve.simulation.options import CostSimulationOptions, OutcomeSimulationOptions
from carecurve.simulation.spending import (
    SimulatedSpending,
    draw_spending,
    resolve_spending_scenario,
)
from carecurve.simulation.tmap import compute_tmap_effects, draw_tmap_frame
from carecurve.simulation.trial_applicability import (
    find_unused_trial_options,
    reject_unused_options,
)
from carecurve.simulation.trial_truth import summarize_trial_truth
from carecurve.simulation.trials import Trial, TrialSamples

DEFAULT_COST_PATIENT_COUNT = 1500


@dataclass(frozen=True)
class Simulation:
    """A simulated data set and its true parameter values.

    Attributes
    ----------
    data : polars.DataFrame
        One row per patient and time, in the input format of `fit_outcomes` or `fit_costs`.
    truth : mapping
        The true means and effects, in JSON types.
    """

    data: pl.DataFrame
    truth: Mapping[str, Any]


def generate_outcomes(options: OutcomeSimulationOptions) -> Simulation:
    """Simulate a trial of a clinical outcome."""
    rng = np.random.default_rng(options.seed)
    if options.preset:
        _reject_options(options.model_fields_set - {"preset", "seed", "arms"}, "a preset")
        if len(set(options.arms)) != 2 or len(options.arms) != 2:
            raise InputError(
                f"The preset has two arms, so {format_option('arms')} needs two distinct names."
            )
        return Simulation(draw_tmap_frame(rng, options.arms), compute_tmap_effects())
    trial = Trial(options)
    reasons = find_unused_trial_options(options, len(options.times))
    reject_unused_options(options, options.model_fields_set, reasons)
    truth = summarize_trial_truth(trial) | summarize_missing_data_truth(trial, options)
    if options.subgroup_differences:
        truth["subgroup_difference"] = _name_subgroup_differences(options)
    return Simulation(draw_outcome_frame(rng, trial, options), convert_to_json_types(truth))


def draw_outcome_frame(
    rng: np.random.Generator, trial: Trial, options: OutcomeSimulationOptions
) -> pl.DataFrame:
    """Return `draw_trial_frame` with the subgroup columns and missing rows of `options`."""
    frame = remove_missed_visits(rng, draw_trial_frame(rng, trial), options.missed_visits)
    differences = _name_subgroup_differences(options)
    if any(differences.values()) and options.outcome_type != "continuous":
        raise InputError(
            f"{format_option('subgroup_differences')} must be 0 for a {options.outcome_type} "
            "outcome. Only continuous effects can differ by subgroup."
        )
    patient_indices = frame["patient"].to_numpy() - 1
    is_treated = (pl.col("arm") != options.arms[0]) & (pl.col("time") > 0)
    for name, difference in differences.items():
        is_member = (rng.random(options.patients) < 0.5)[patient_indices]
        # The shifts average 0, so the overall effects are unchanged.
        frame = frame.with_columns(
            pl.col("outcome") + is_treated * pl.Series(difference * (is_member - 0.5)),
            pl.Series(name, np.where(is_member, "yes", "no")),
        )
    if options.missing_baseline:
        has_baseline = (rng.random(options.patients) >= options.missing_baseline)[patient_indices]
        frame = frame.filter((pl.col("time") > 0) | pl.Series(has_baseline))
    return frame


def _name_subgroup_differences(options: OutcomeSimulationOptions) -> dict[str, float]:
    return {f"group{index}": value for index, value in enumerate(options.subgroup_differences, 1)}


def build_trial_panel(trial: Trial, samples: TrialSamples, replicate_index: int) -> Panel:
    """Return one replicate of `samples` as a panel, without the cost of parsing a frame."""
    is_observed = samples.is_observed[replicate_index]
    patient_indices, visit_indices = np.nonzero(is_observed)
    times = trial.times[visit_indices]
    if samples.times is not None:
        times = samples.times[replicate_index][is_observed]
    auxiliary_variables = {}
    if samples.exposures is not None:
        auxiliary_variables["exposure"] = Variable(samples.exposures[replicate_index][is_observed])
    return Panel(
        arms=tuple(trial.options.arms),
        patient=patient_indices,
        arm=trial.arm_indices[patient_indices],
        time=times,
        value=samples.scores[replicate_index][is_observed],
        cluster=None if trial.clinic_indices is None else trial.clinic_indices[patient_indices],
        auxiliary_variables=auxiliary_variables,
    )


def draw_trial_frame(rng: np.random.Generator, trial: Trial) -> pl.DataFrame:
    """Return one replicate of `trial`, in the input format of `fit_outcomes`."""
    panel = build_trial_panel(trial, trial.draw_samples(rng, 1), 0)
    columns = {
        "patient": panel.patient + 1,
        "arm": pl.Series(panel.arms).gather(panel.arm),
        "time": panel.time,
        "outcome": panel.value,
        **{role: variable.values for role, variable in panel.auxiliary_variables.items()},
    }
    if panel.cluster is not None:
        columns["clinic"] = panel.cluster + 1
    return pl.DataFrame(columns)


def generate_costs(options: CostSimulationOptions) -> Simulation:
    """Simulate a cost panel."""
    rng = np.random.default_rng(options.seed)
    if options.scenario:
        return _generate_published_costs(rng, options.scenario, options)
    patient_count = options.patients or DEFAULT_COST_PATIENT_COUNT
    scenario = resolve_spending_scenario(options, patient_count)
    strengths = (1.0,) * (len(options.arms) - 1)
    spending = draw_spending(rng, scenario, patient_count, options.periods, strengths)
    truth = summarize_spending_truth(spending, options.arms)
    return Simulation(spending.to_frame(options.arms), truth)


def _generate_published_costs(
    rng: np.random.Generator, scenario_number: int, options: CostSimulationOptions
) -> Simulation:
    _reject_options(options.model_fields_set & {"world", "saving", "periods", "arms"}, "a scenario")
    sample = published_scenarios.draw_published_scenario(
        rng,
        scenario_number,
        options.patients or published_scenarios.DEFAULT_PATIENT_COUNT,
        options.practices or published_scenarios.DEFAULT_PRACTICE_COUNT,
    )
    columns = {
        "patient": sample.panel.patient + 1,
        "practice": sample.panel.unit_indices + 1,
        "time": sample.panel.time,
        "cost": sample.panel.value,
    }
    return Simulation(pl.DataFrame(columns), convert_to_json_types(sample.truth))


def _reject_options(option_names: set[str], context: str) -> None:
    if option_names:
        option = format_option(min(option_names))
        raise InputError(f"{option} does not apply to {context}. Remove it.")


def summarize_spending_truth(spending: SimulatedSpending, arms: Sequence[str]) -> dict[str, Any]:
    """Return the true mean costs at all times, and the true differences at follow-up times."""
    additive = {}
    proportional = {}
    for arm, arm_name in enumerate(arms[1:], 1):
        additive[arm_name], proportional[arm_name] = spending.compute_true_differences(arm)
    truth: dict[str, Any] = convert_to_json_types(
        {
            "times": spending.times,
            "mean_cost": dict(zip(arms, spending.mean_costs)),
            "difference_in_changes": additive,
            "proportional_difference": proportional,
            "average_difference": {name: values.mean() for name, values in additive.items()},
        }
    )
    return truth
