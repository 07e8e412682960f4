"""The true values of a simulated trial, under the names of the terms that estimate them."""

from typing import Any

import numpy as np

from carecurve.numerics.arrays import Floats
from carecurve.simulation.trials import Trial

QUADRATURE_NODE_COUNT = 100


def summarize_trial_truth(trial: Trial) -> dict[str, Any]:
    """Return values by arm. Means cover all times, and comparisons the follow-up times."""
    arms = trial.options.arms
    means = trial.compute_means(trial.times)
    courses = np.array([trial.compute_true_effects(arm) for arm in range(1, len(arms))])
    effects = _subtract_control(means)
    by_arm = {"means": means}
    by_program = {
        "initial_effect": courses[:, 0],
        "growth_effect": courses[:, 1],
        "effect": effects,
        "average_effect": effects.mean(axis=1),
    }
    if trial.options.outcome_type == "count":
        by_arm["rate"] = trial.options.baseline_rate * np.exp(means)
        by_program["rate_ratio"] = np.exp(effects)
    elif trial.options.outcome_type == "binary":
        by_arm["probability"] = probabilities = _compute_probabilities(trial, means)
        by_program["risk_difference"] = _subtract_control(probabilities)
        by_program["risk_ratio"] = np.exp(_subtract_control(np.log(probabilities)))
        odds = probabilities / (1 - probabilities)
        by_program["odds_ratio"] = np.exp(_subtract_control(np.log(odds)))
    return {
        "times": trial.times,
        **{term: dict(zip(arms, values)) for term, values in by_arm.items()},
        **{term: dict(zip(arms[1:], values)) for term, values in by_program.items()},
    }


def _subtract_control(values: Floats) -> Floats:
    """Return the differences in changes from baseline, for `values` of shape (arms, times)."""
    changes = values[:, 1:] - values[:, :1]
    return np.asarray(changes[1:] - changes[0])


def _compute_probabilities(trial: Trial, means: Floats) -> Floats:
    """Return the population's probabilities, with every random effect integrated out."""
    from scipy.special import expit

    nodes, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_NODE_COUNT)
    deviations = np.outer(np.sqrt(trial.latent_variances), nodes)
    log_odds = (means - trial.thresholds[0])[:, :, None] + deviations
    return np.asarray(expit(log_odds) @ weights / weights.sum())
