"""Small rollouts with exact effects, for the tests of this package."""

import numpy as np
import polars as pl

from carecurve import fit_rollout


def build_panel(starts, compute_mean, period_count=12, noise=0.0, seed=0):
    """Return one row per clinic and period. `compute_mean` takes (clinic, time, start) arrays."""
    clinic = np.repeat(np.arange(len(starts)), period_count)
    time = np.tile(np.arange(1, period_count + 1), len(starts))
    start = np.asarray(starts)[clinic]
    means = compute_mean(clinic, time, np.where(start > 0, start, np.inf))
    outcome = means + np.random.default_rng(seed).normal(0, noise, len(time))
    return pl.DataFrame({"clinic": clinic, "time": time, "start": start, "outcome": outcome})


def build_constant_panel(starts=(5, 8, 11, 0) * 5, noise=0.5, **options):
    """Return a panel with an effect of -2."""
    return build_panel(
        starts, lambda c, t, s: 20 + c + np.sin(t) - 2 * (t >= s), noise=noise, **options
    )


def fit_clinics(data, **options):
    return fit_rollout(data, **{"patient": "clinic", "better": "lower"} | options)


def get_average(result, **labels):
    return result.get("average_effect", **{"method": "robust"} | labels)
