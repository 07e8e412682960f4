"""Simulated stepped-wedge trials, as one row for each patient and period."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from carecurve.analyses.rollout.stepped_wedge_rows import WedgeRows
from carecurve.data.limits import validate_limit
from carecurve.numerics.arrays import Floats, Ints
from carecurve.results.schema import convert_to_json_types
from carecurve.simulation.datasets import Simulation
from carecurve.simulation.stepped_wedge import (
    COST_PROBABILITY,
    SteppedWedgeTrial,
    draw_correlated_normals,
)
from carecurve.simulation.stepped_wedge_design import build_wedge_trial
from carecurve.simulation.stepped_wedge_options import (
    SteppedWedgeSimulationOptions,
    infer_outcome_type,
)

# NumPy rejects a Poisson mean above about 9e18.
MAX_POISSON_MEAN = 1e15


@dataclass(frozen=True)
class WedgeSampler:
    """Draws the patients of `trial`, with a secular trend and effects that vary by cluster."""

    trial: SteppedWedgeTrial
    period_trend: float
    """In SDs of the outcome or, for a cost or count, in log units."""
    cluster_effect_sd: float

    @classmethod
    def from_options(cls, options: SteppedWedgeSimulationOptions) -> "WedgeSampler":
        options = options.replace(**infer_outcome_type(options.model_fields_set))
        trial = build_wedge_trial(options, default_effect=0.0)
        row_count = int(trial.cluster_sizes.sum()) * trial.period_count
        validate_limit("rows", row_count, "This trial", "Use fewer patients.")
        return cls(trial, options.period_trend, options.clinic_effect_sd)

    def draw_rows(self, rng: np.random.Generator) -> WedgeRows:
        """Return one trial, whose clusters are assigned to the sequences at random."""
        trial = self.trial
        clusters = np.repeat(np.arange(trial.cluster_count), rng.permutation(trial.cluster_sizes))
        outcomes = self._draw_outcomes(rng, clusters)
        patients, periods = np.indices(outcomes.shape).reshape(2, -1)
        return WedgeRows(
            outcomes=outcomes.ravel(),
            weights=np.ones(outcomes.size),
            patient_indices=patients
            if trial.individual_autocorrelation
            else np.arange(outcomes.size),
            cluster_indices=clusters[patients],
            period_indices=periods,
            exposure_times=trial.exposure_times[clusters].ravel(),
        )

    def _draw_cell_shifts(self, rng: np.random.Generator) -> Floats:
        """Return (clusters, periods): the trend plus the effect, on the scale of the effect."""
        trial = self.trial
        deviations = rng.normal(0, self.cluster_effect_sd, (trial.cluster_count, 1))
        trend = self.period_trend * np.arange(trial.period_count)
        if trial.has_log_link:
            # The ratio of population means is then that of `trial.effects`.
            deviations -= self.cluster_effect_sd**2 / 2
        else:
            trend *= np.sqrt(trial.within_variance / (1 - trial.icc))
        return np.asarray(trend + trial.cell_effects + deviations * (trial.exposure_times > 0))

    def _draw_outcomes(self, rng: np.random.Generator, clusters: Ints) -> Floats:
        """Return (patients, periods) outcomes, for patients in `clusters`."""
        from scipy.special import ndtri

        trial = self.trial
        shifts = self._draw_cell_shifts(rng)
        cluster_covariance, patient_covariance = trial.latent_covariances
        scores = draw_correlated_normals(rng, shifts.shape, cluster_covariance)[clusters]
        scores += draw_correlated_normals(rng, scores.shape, patient_covariance)
        if trial.outcome_type == "continuous":
            return np.asarray(trial.control_mean + shifts[clusters] + scores)
        if trial.outcome_type == "binary":
            thresholds = ndtri((trial.control_mean + shifts).clip(0, 1))
            return np.asarray(scores < thresholds[clusters], float)
        variance = cluster_covariance[0, 0] + patient_covariance[0, 0]
        means = trial.control_mean * np.exp(shifts[clusters] + scores - variance / 2)
        if trial.outcome_type == "count":
            return np.asarray(rng.poisson(means.clip(max=MAX_POISSON_MEAN)), float)
        is_positive = rng.random(means.shape) < COST_PROBABILITY
        return np.asarray(np.round(is_positive * means / COST_PROBABILITY, 2))

    def compute_true_effects(self) -> tuple[Floats, float]:
        """Return the effects by exposure time, and their mean over the treated cluster-periods."""
        trial = self.trial
        exposure_indices = np.arange(trial.exposure_times.max())
        average_effect = trial.cell_effects[trial.exposure_times > 0].mean()
        return np.take(trial.effects, exposure_indices, mode="clip"), float(average_effect)


def build_wedge_frame(rows: WedgeRows, outcome_type: str) -> pl.DataFrame:
    """Return `rows` in the input format of `fit_rollout`. Times count from 1."""
    is_integer = outcome_type in ("binary", "count")
    return pl.DataFrame(
        {
            "patient": rows.patient_indices + 1,
            "clinic": rows.cluster_indices + 1,
            "time": rows.period_indices + 1,
            "start": rows.cluster_starts[rows.cluster_indices] + 1,
            "cost" if outcome_type == "cost" else "outcome": (
                rows.outcomes.astype(np.int64) if is_integer else rows.outcomes
            ),
        }
    )


def generate_stepped_wedge(options: SteppedWedgeSimulationOptions) -> Simulation:
    """Simulate a stepped-wedge trial."""
    sampler = WedgeSampler.from_options(options)
    rows = sampler.draw_rows(np.random.default_rng(options.seed))
    effects, average_effect = sampler.compute_true_effects()
    truth = {"effect": effects, "average_effect": average_effect}
    if sampler.trial.has_log_link:
        truth = {"ratio": np.exp(effects), "average_ratio": np.exp(average_effect)}
    frame = build_wedge_frame(rows, sampler.trial.outcome_type)
    return Simulation(frame, convert_to_json_types(truth))
