"""Missed visits in simulated trials, and the true effects under each assumption about dropouts."""

import numpy as np
import polars as pl

from carecurve.analyses.outcomes.missing_imputation import (
    compute_effect_losses,
    list_methods,
)
from carecurve.core.errors import InputError, format_option
from carecurve.numerics.arrays import Floats
from carecurve.results.diagnostics.missing_data import METHODS
from carecurve.simulation.options import OutcomeSimulationOptions
from carecurve.simulation.trials import Trial

# With dropout that depends on the scores, its distribution is estimated from this many patients.
POPULATION_SIZE = 400_000


def remove_missed_visits(
    rng: np.random.Generator, frame: pl.DataFrame, probability: float
) -> pl.DataFrame:
    """Remove each follow-up row with `probability`, except a patient's last."""
    if not probability:
        return frame
    is_required = (pl.col("time") == 0) | pl.col("patient").is_last_distinct()
    return frame.filter(is_required | pl.Series(rng.random(frame.height) >= probability))


def summarize_missing_data_truth(
    trial: Trial, options: OutcomeSimulationOptions
) -> dict[str, dict[str, dict[str, Floats]]]:
    """Return the entry of `Simulation.truth` for `options.missing`, if that is set."""
    if options.missed_visits and len(trial.times) == 2:
        option = format_option("missed_visits")
        raise InputError(f"{option} has no effect with a single follow-up. Remove it.")
    if not options.missing:
        return {}
    if options.outcome_type != "continuous":
        raise InputError(f"{format_option('missing')} needs a continuous outcome. Remove it.")
    effects = compute_assumed_effects(trial)
    return {
        "effect_by_assumption": {
            method: dict(zip(options.arms[1:], method_effects))
            for method, method_effects in zip(METHODS, effects)
            if method in list_methods(options.missing)
        }
    }


def compute_assumed_effects(trial: Trial) -> Floats:
    """Return the true effects on the change from baseline: (`METHODS`, program arms, follow-ups).

    The observed scores are the same under every assumption, and only the unobserved ones differ.
    """
    visit_count = len(trial.times)
    means = trial.compute_means(trial.times)
    changes = means - means[:, :1]
    effects = changes[1:] - changes[0]
    covariance = trial.covariance + trial.cell_loadings.T @ trial.cell_loadings
    if trial.clinic_indices is not None:
        covariance = covariance + trial.clinic_loadings.T @ trial.clinic_loadings
    # There is one pattern for each last visit.
    is_after_dropout = np.arange(visit_count) > np.arange(visit_count)[:, None]
    is_pair_observed = ~(is_after_dropout[:, :, None] | is_after_dropout[:, None])
    predictors = covariance @ np.linalg.pinv(covariance * is_pair_observed)
    losses = compute_effect_losses(is_after_dropout, predictors)
    probabilities = compute_last_visit_probabilities(trial)[1:]
    lost_effects = np.einsum("ap,mpts,as->mat", probabilities, losses, effects)
    return np.concatenate([effects[None], effects - lost_effects])[..., 1:]


def compute_last_visit_probabilities(trial: Trial) -> Floats:
    """Return the (arms, visits) probabilities that a visit is a patient's last."""
    if trial.options.dropout_dependence:
        replicate_count = max(POPULATION_SIZE // trial.options.patients, 1)
        samples = trial.draw_samples(np.random.default_rng(0), replicate_count)
        is_observed = samples.is_observed.mean(axis=0)
        arms = range(len(trial.options.arms))
        retention = np.array([is_observed[trial.arm_indices == arm].mean(axis=0) for arm in arms])
    else:
        hazard_counts = np.maximum(np.arange(len(trial.times)) - 1, 0)
        retention = (1 - trial.dropout_probabilities[:, None]) ** hazard_counts
    return np.asarray(-np.diff(retention, append=0))
