"""A program that goes live clinic by clinic, in calendar time.

Earlier waves have higher levels, all clinics share a trend and a season, and each clinic has
autocorrelated shocks. Patients' levels persist, and depend on age.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from carecurve.analyses.rollout.calendar_times import NEVER
from carecurve.numerics.arrays import Bools, Floats, Ints
from carecurve.results.schema import convert_to_json_types
from carecurve.simulation.datasets import Simulation
from carecurve.simulation.rollout_options import RolloutSimulationOptions

# The untreated mean, and the SD of a continuous outcome.
MEAN_BY_OUTCOME_TYPE = {"cost": 900.0, "count": 0.4, "binary": 0.3, "continuous": 50.0}
SCORE_SD = 10.0
CLINIC_SIZE_LOG_SD = 0.4
# These are on the log scale or, for a continuous outcome, in SDs.
CLINIC_SD = 0.1
SHOCK_SD = 0.04
SHOCK_AUTOCORRELATION = 0.7
FIRST_WAVE_EXCESS = 0.15
PATIENT_SD = 0.6
LAST_PERIOD_EXCESS = 1.0
ZERO_COST_PROBABILITY = 0.3
COST_LOG_SD = 0.9


@dataclass(frozen=True)
class SimulatedRollout:
    """Arrays with one row per patient and, if they are matrices, one column per period."""

    clinics: Ints
    starts: Floats
    ages: Floats
    is_observed: Bools
    outcomes: Floats
    effects: Floats
    """The expected outcome minus the expected untreated outcome."""

    @property
    def event_times(self) -> Floats:
        return np.arange(1, self.outcomes.shape[1] + 1) - self.starts[:, None]

    @property
    def is_estimable(self) -> Bools:
        """The treated rows that have a baseline row, and an untreated row in their period."""
        is_untreated = self.is_observed & (self.event_times < 0)
        is_comparable = is_untreated.any(axis=0) & is_untreated.any(axis=1, keepdims=True)
        return np.asarray(self.is_observed & ~is_untreated & is_comparable)

    def average_effects(self, labels: Floats) -> dict[int, float]:
        """Return the mean effect over the estimable rows, by the non-negative integer `labels`."""
        is_estimable = self.is_estimable
        codes = np.broadcast_to(labels, is_estimable.shape)[is_estimable].astype(np.int64)
        totals = np.bincount(codes, self.effects[is_estimable])
        return {
            code: totals[code] / count for code, count in enumerate(np.bincount(codes)) if count
        }


def draw_rollout(rng: np.random.Generator, options: RolloutSimulationOptions) -> SimulatedRollout:
    """Draw one data set."""
    waves = np.full(options.clinics, options.waves)
    treated_count = options.treated_clinic_count
    waves[:treated_count] = np.arange(treated_count) * options.waves // treated_count
    follow_up_count = options.periods - options.baseline_period_count
    wave_starts = options.baseline_period_count + 1 + waves * follow_up_count // options.waves
    starts = np.where(waves < options.waves, wave_starts, NEVER)
    relative_sizes = rng.lognormal(0, CLINIC_SIZE_LOG_SD, options.clinics)
    sizes = (options.clinic_size * relative_sizes / relative_sizes.mean()).round().clip(1)
    clinics = np.repeat(np.arange(options.clinics), sizes.astype(np.int64))
    ages = rng.normal(65, 10, len(clinics)).round()
    patient_levels = 0.02 * (ages - 65) + rng.normal(0, PATIENT_SD, len(clinics))
    exit_indices = np.full(len(clinics), options.periods)
    if options.dropout:
        exit_indices = rng.geometric(options.dropout, len(clinics)) - 1
    period_indices = np.arange(options.periods)
    predictors = (
        _draw_clinic_predictors(rng, options, earliness=1 - waves / options.waves)[clinics]
        + patient_levels[:, None]
        + LAST_PERIOD_EXCESS * (period_indices == exit_indices[:, None])
    )
    effect_sizes = _compute_effect_sizes(options, starts, waves)[clinics]
    outcomes, effects = _draw_outcomes(rng, options.outcome_type, predictors, effect_sizes)
    is_observed = period_indices <= exit_indices[:, None]
    if options.missing:
        is_observed &= rng.random(is_observed.shape) >= options.missing
    return SimulatedRollout(clinics, starts[clinics], ages, is_observed, outcomes, effects)


def _draw_clinic_predictors(
    rng: np.random.Generator, options: RolloutSimulationOptions, earliness: Floats
) -> Floats:
    periods = np.arange(options.periods)
    correlation = SHOCK_AUTOCORRELATION ** np.abs(periods - periods[:, None])
    normals = rng.standard_normal((options.clinics, options.periods))
    shocks = SHOCK_SD * normals @ np.linalg.cholesky(correlation).T
    levels = rng.normal(0, CLINIC_SD, options.clinics) + FIRST_WAVE_EXCESS * earliness
    common_trend = 0.15 * periods / options.periods + 0.05 * np.cos(np.pi * periods / 6)
    drift = options.drift * np.outer(earliness, periods - options.baseline_period_count)
    return np.asarray(levels[:, None] + common_trend + shocks + drift)


def _compute_effect_sizes(options: RolloutSimulationOptions, starts: Floats, waves: Ints) -> Floats:
    """Return each clinic's effect by period. A course spans the first wave's follow-up."""
    event_times = np.arange(1, options.periods + 1) - starts[:, None]
    progress = (event_times / max(event_times.max(), 1)).clip(0)
    course = {
        "constant": 1,
        "declining": 1 - progress,
        "increasing": (1 + 3 * progress) / 4,
        "delayed": progress > 0.25,
    }[options.pattern]
    wave_ratios = np.interp(waves, [0, max(options.waves - 1, 1)], [options.first_wave_ratio, 1])
    return np.asarray(options.effect * wave_ratios[:, None] * course * (event_times >= 0))


def _draw_outcomes(
    rng: np.random.Generator, outcome_type: str, predictors: Floats, effect_sizes: Floats
) -> tuple[Floats, Floats]:
    """Return the outcomes and their true effects."""
    mean = MEAN_BY_OUTCOME_TYPE[outcome_type]
    if outcome_type == "continuous":
        noise = rng.normal(0, np.sqrt(1 - PATIENT_SD**2), predictors.shape)
        return (mean + SCORE_SD * (predictors + effect_sizes + noise)).round(
            2
        ), SCORE_SD * effect_sizes
    if outcome_type == "binary":
        # Risks are linear in the predictor, because binary trends are parallel on that scale.
        risks = (mean * (1 + predictors / 3)).clip(0.01, 0.5)
        return (rng.random(risks.shape) < risks * (1 + effect_sizes)) * 1.0, risks * effect_sizes
    untreated_means = mean * np.exp(predictors - PATIENT_SD**2 / 2 - FIRST_WAVE_EXCESS)
    means = untreated_means * (1 + effect_sizes)
    if outcome_type == "count":
        return rng.poisson(means) * 1.0, untreated_means * effect_sizes
    noise = rng.lognormal(-(COST_LOG_SD**2) / 2, COST_LOG_SD, means.shape)
    noise *= (rng.random(means.shape) >= ZERO_COST_PROBABILITY) / (1 - ZERO_COST_PROBABILITY)
    return (means * noise).round(2), untreated_means * effect_sizes


def generate_rollout(options: RolloutSimulationOptions) -> Simulation:
    """Simulate a rollout in the input format of `fit_rollout`. Times are months, from 1."""
    rollout = draw_rollout(np.random.default_rng(options.seed), options)
    patients, periods = np.nonzero(rollout.is_observed)
    outcomes = rollout.outcomes[rollout.is_observed]
    is_integer = options.outcome_type in ("binary", "count")
    response_name = "cost" if options.outcome_type == "cost" else "outcome"
    data = pl.DataFrame(
        {
            "patient": patients + 1,
            "clinic": rollout.clinics[patients] + 1,
            "time": periods + 1,
            "start": np.where(rollout.starts == NEVER, 0, rollout.starts)[patients].astype(
                np.int64
            ),
            response_name: outcomes.astype(np.int64) if is_integer else outcomes,
            "age": rollout.ages[patients].astype(np.int64),
        }
    ).with_columns(time_unit=pl.lit("months"))
    if options.outcome_type == "count":
        data = data.with_columns(exposure=1.0)
    estimable_effects = rollout.effects[rollout.is_estimable]
    truth = {
        "average_effect": estimable_effects.sum() / max(len(estimable_effects), 1) + 0.0,
        "effect": rollout.average_effects(rollout.event_times),
        "cohort_effect": rollout.average_effects(rollout.starts[:, None]),
    }
    return Simulation(data, convert_to_json_types(truth))
