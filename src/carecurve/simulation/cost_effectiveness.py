"""A simulated trial with bounded utilities and skewed costs, which illness correlates."""

import numpy as np
import polars as pl

from carecurve.core.errors import InputError, format_option
from carecurve.numerics.arrays import Floats
from carecurve.simulation.cost_effectiveness_options import CostEffectivenessSimulationOptions
from carecurve.simulation.datasets import Simulation

VISIT_MONTHS = 6
MEAN_DISUTILITY = 0.3
MEAN_COST = 3000.0
# The SDs of the patient, clinic and visit terms of illness, on the log scale.
PATIENT_SD, CLINIC_SD, VISIT_SD = 0.4, 0.12, 0.25
COST_NOISE_SD = 0.7
ZERO_COST_PROBABILITY = 0.1
MIN_UTILITY = -2.0


def generate_economic_trial(options: CostEffectivenessSimulationOptions) -> Simulation:
    """Simulate a trial, and return it with its true increments."""
    if options.clinics and not 4 <= options.clinics <= options.patients:
        raise InputError(f"{format_option('clinics')} must be from 4 to the number of patients.")
    frame = draw_economic_frame(np.random.default_rng(options.seed), options)
    cost, qaly = compute_true_increments(options)
    return Simulation(frame, {"incremental_cost": float(cost), "incremental_qaly": float(qaly)})


def compute_true_increments(options: CostEffectivenessSimulationOptions) -> Floats:
    """Return the program's effect on its own arm's total cost and QALYs."""
    survival = (1 - options.mortality) ** np.arange(1, options.visits + 1)
    years = (survival.sum() - survival[-1] / 2) * VISIT_MONTHS / 12
    multiplier = np.exp(PATIENT_SD * options.baseline_difference)
    effects = np.array([options.added_cost * survival.sum(), options.utility_effect * years])
    return np.asarray(multiplier * effects)


def _draw_multipliers(rng: np.random.Generator, sd: float, shape: tuple[int, ...]) -> Floats:
    return rng.lognormal(-sd * sd / 2, sd, shape)


def draw_economic_frame(
    rng: np.random.Generator, options: CostEffectivenessSimulationOptions
) -> pl.DataFrame:
    """Return one row per patient and attended visit."""
    shape = (options.patients, options.visits + 1)
    patients, visits = np.indices(shape)
    clinics = patients % (options.clinics or 2)
    is_program = clinics % 2 == 1
    is_treated = is_program & (visits > 0)
    illness = _draw_multipliers(rng, PATIENT_SD, (options.patients, 1))
    illness = illness * _draw_multipliers(rng, VISIT_SD, shape)
    illness *= np.exp(PATIENT_SD * options.baseline_difference * is_program)
    if options.clinics:
        illness *= _draw_multipliers(rng, CLINIC_SD, (options.clinics, shape[1]))[clinics, visits]
        illness *= _draw_multipliers(rng, CLINIC_SD, (options.clinics,))[clinics]
    disutilities = (MEAN_DISUTILITY - options.utility_effect * is_treated) * illness
    has_cost = rng.random(shape) > ZERO_COST_PROBABILITY
    costs = (MEAN_COST + options.added_cost * is_treated) * illness * has_cost
    costs *= _draw_multipliers(rng, COST_NOISE_SD, shape) / (1 - ZERO_COST_PROBABILITY)
    # The program arm loses more patients, and sicker ones.
    previous_illness = np.roll(disutilities, 1, axis=1) / MEAN_DISUTILITY
    dropout_probabilities = options.dropout * np.where(is_program, 1.2 * previous_illness, 0.8)
    has_left, has_died = (
        np.cumsum((rng.random(shape) < probability) & (visits > 0), axis=1) > 0
        for probability in (dropout_probabilities, options.mortality)
    )
    is_known_death = (has_died & ~has_left).sum(axis=1)[patients] > 0
    columns = {
        "patient": patients + 1,
        "arm": np.where(is_program, "program", "usual_care"),
        "time": VISIT_MONTHS * visits,
        "utility": (1 - disutilities).clip(min=MIN_UTILITY).round(4),
        "cost": costs.round(2),
    }
    if options.clinics:
        columns["clinic"] = clinics + 1
    if options.mortality:
        columns["exit_reason"] = np.where(is_known_death, "death", "completed")
    return pl.DataFrame({name: values[~has_left & ~has_died] for name, values in columns.items()})
