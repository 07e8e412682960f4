"""Negative binomial counts with exposure, for a simulated trial."""

import numpy as np

from carecurve.core.errors import InputError, format_option
from carecurve.numerics.arrays import Floats
from carecurve.simulation.options import TrialOptions

# NumPy draws Poisson counts up to a mean of about exp(43).
MAX_LOG_RATE = 30


def compute_count_variance(options: TrialOptions) -> float:
    """Return the log-normal approximation to a count's residual variance on the log scale."""
    mean_count = options.baseline_rate * (1 + options.min_exposure) / 2
    return float(np.log1p(1 / mean_count + options.overdispersion))


def draw_counts(
    rng: np.random.Generator, log_rate_ratios: Floats, options: TrialOptions
) -> tuple[Floats, Floats]:
    """Return counts and exposures, for rates of `options.baseline_rate * exp(log_rate_ratios)`."""
    log_rates = log_rate_ratios + np.log(options.baseline_rate)
    if log_rates.max() > MAX_LOG_RATE:
        raise InputError(
            f"A simulated log rate exceeds {MAX_LOG_RATE}. With "
            f"{format_option('outcome_type', 'count')}, means, effects and SDs are in log rates."
        )
    exposures = rng.uniform(options.min_exposure, 1, log_rates.shape)
    means = exposures * np.exp(log_rates)
    if options.overdispersion:
        means *= rng.gamma(1 / options.overdispersion, options.overdispersion, means.shape)
    if options.zero_inflation:
        is_at_risk = rng.random((*means.shape[:-1], 1)) >= options.zero_inflation
        means *= is_at_risk / (1 - options.zero_inflation)
    return rng.poisson(means).astype(float), exposures
