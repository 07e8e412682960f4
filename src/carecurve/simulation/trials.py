"""Simulated trials of a clinical outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from carecurve.core.errors import InputError, format_option
from carecurve.data.limits import validate_limit
from carecurve.numerics.arrays import Bools, Floats, Ints
from carecurve.numerics.matrices import compute_symmetric_root
from carecurve.simulation.options import TrialOptions
from carecurve.simulation.trial_checks import (
    broadcast_option,
    validate_trial_options,
    validate_visit_times,
)
from carecurve.simulation.trial_counts import compute_count_variance, draw_counts

LOGISTIC_VARIANCE = np.pi**2 / 3
CONTINUOUS_BASELINE_MEAN = 50.0
DEFAULT_PATIENT_SDS = {"continuous": 9.5, "binary": 1.5, "ordinal": 1.5, "count": 0.8}


class MeanCurve(NamedTuple):
    """A mean that changes by step * (t > 0) + linear * t + quadratic * t**2 at time t."""

    step: float = 0
    linear: float = 0
    quadratic: float = 0

    def compute_means(self, baseline_mean: float, times: Floats) -> Floats:
        growth = times * (self.linear + self.quadratic * times)
        return np.asarray(baseline_mean + self.step * (times > 0) + growth)


# The paper's patterns, as the curves of usual care and of the program.
MEAN_PATTERNS = {
    "no_effect": (MeanCurve(), MeanCurve()),
    "increasing": (MeanCurve(-1, -1), MeanCurve(-3, -3)),
    "diminishing": (MeanCurve(0, -2.25, 0.25), MeanCurve(0, -6.75, 0.75)),
    "constant": (MeanCurve(-1, -1), MeanCurve(-5, -1)),
    "declining_small": (MeanCurve(-1, -1), MeanCurve(-6, 0)),
    "declining_large": (MeanCurve(-1, -1), MeanCurve(-6.33, 0.33)),
}


@dataclass(frozen=True)
class TrialSamples:
    """Arrays of shape (replicates, patients, visits). Arms and clinics are fixed by the design."""

    scores: Floats
    is_observed: Bools
    times: Floats | None
    """Actual visit times, or None if they equal the scheduled times."""
    exposures: Floats | None = None
    """The time at risk of each count, or None for another outcome type."""


@dataclass(frozen=True)
class Trial:
    """A validated trial design, and the distribution of its scores."""

    options: TrialOptions
    effect_scale: float = 1.0
    schedule: Sequence[float] | None = None
    """Visit times to use instead of `options.times`, which still define the true curves."""

    def __post_init__(self) -> None:
        validate_visit_times(np.array(self.options.times))
        validate_visit_times(self.times)
        row_count = self.options.patients * len(self.times)
        validate_limit("rows", row_count, "This trial", "Use fewer patients.")
        validate_trial_options(self.options)
        if self.clinics_per_arm is not None and self.clinics_per_arm.min() < 2:
            raise InputError("Each arm needs two clinics, or arm is confounded with clinic.")
        min_patient_counts = 2 if self.clinics_per_arm is None else self.clinics_per_arm
        if (self.patients_per_arm < min_patient_counts).any():
            raise InputError("Too few patients: each arm needs two, and each clinic one.")

    @property
    def _is_continuous(self) -> bool:
        return self.options.outcome_type == "continuous"

    @property
    def _time_since_first_follow_up(self) -> Floats:
        return np.maximum(self.times - self.options.times[1], 0)

    @cached_property
    def times(self) -> Floats:
        return np.array(self.options.times if self.schedule is None else self.schedule, float)

    @cached_property
    def dropout_probabilities(self) -> Floats:
        """The dropout probability per visit, by arm."""
        return broadcast_option(self.options, "dropout", len(self.options.arms), 0.0)

    @cached_property
    def patients_per_arm(self) -> Ints:
        weights = broadcast_option(self.options, "allocation", len(self.options.arms), 1.0)
        if weights.min() <= 0:
            raise InputError(f"{format_option('allocation')} needs a positive number for each arm.")
        return _apportion_total(self.options.patients, weights)

    @cached_property
    def clinics_per_arm(self) -> Ints | None:
        options = self.options
        if options.clinics_per_arm:
            counts = broadcast_option(options, "clinics_per_arm", len(options.arms), 0)
            return counts.astype(np.int64)
        if options.shared_clinics:
            return np.full(len(options.arms), options.clinics)
        return _apportion_total(options.clinics, self.patients_per_arm) if options.clinics else None

    @property
    def clinic_count(self) -> int:
        """The number of distinct clinics, or 0 without clustering."""
        return 0 if self.clinic_indices is None else int(self.clinic_indices[-1]) + 1

    @cached_property
    def arm_indices(self) -> Ints:
        """The arm index of each patient."""
        return np.repeat(np.arange(len(self.options.arms)), self.patients_per_arm)

    @cached_property
    def clinic_sizes(self) -> list[Ints]:
        """Patients per clinic, by arm. They are fixed at evenly spaced log-normal quantiles."""
        from scipy.special import ndtri

        if self.clinics_per_arm is None:
            return []
        log_size_sd = np.sqrt(np.log1p(self.options.clinic_size_cv**2))
        sizes = []
        for patient_count, clinic_count in zip(self.patients_per_arm, self.clinics_per_arm):
            quantiles = ndtri((np.arange(clinic_count) + 0.5) / clinic_count)
            weights = np.exp(log_size_sd * quantiles / quantiles.std())
            sizes.append(1 + _apportion_total(patient_count - clinic_count, weights))
        return sizes

    @cached_property
    def cell_indices(self) -> Ints:
        """The index of each patient's combination of arm and clinic."""
        sizes = np.concatenate(self.clinic_sizes or [self.patients_per_arm])
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def clinic_indices(self) -> Ints | None:
        """The clinic index of each patient, or None without clustering."""
        if self.options.shared_clinics:
            return self.cell_indices % self.options.clinics
        return self.cell_indices if self.clinic_sizes else None

    def compute_means(self, times: Floats) -> Floats:
        """Return the true means at arbitrary `times`, with shape (arms, *times.shape)."""
        options = self.options
        program_count = len(options.arms) - 1
        baseline_mean = CONTINUOUS_BASELINE_MEAN if self._is_continuous else 0.0
        control_means = options.control_means or np.full(len(options.times), baseline_mean)
        control = np.interp(times, options.times, control_means)
        if options.pattern:
            control_curve, program_curve = MEAN_PATTERNS[options.pattern]
            control = control_curve.compute_means(baseline_mean, times)
            effects = [program_curve.compute_means(baseline_mean, times) - control] * program_count
        elif options.program_means:
            if not options.control_means:
                control = np.full(times.shape, options.program_means[0])
            program = np.interp(times, options.times, options.program_means)
            effects = [program - control] * program_count
        else:
            initial_effects = broadcast_option(options, "initial_effect", program_count, 0.0)
            growth_effects = broadcast_option(options, "growth_effect", program_count, 0.0)
            effects = [
                (times > 0) * (initial + growth * (times - options.times[1]))
                for initial, growth in zip(initial_effects, growth_effects)
            ]
        return np.array([control, *(control + self.effect_scale * effect for effect in effects)])

    def compute_true_effects(self, arm: int) -> tuple[float, float]:
        """Return the initial and growth effects: the least-squares line through the effects."""
        means = self.compute_means(self.times)
        differences = means[arm] - means[0]
        elapsed_times = self.times[1:] - self.times[1]
        design = np.column_stack([np.ones_like(elapsed_times), elapsed_times])
        intercept, slope = np.linalg.lstsq(design, differences[1:] - differences[0])[0]
        return round(float(intercept), 12), round(float(slope), 12)

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of a patient's scores, or log odds, conditional on the clinic."""
        options = self.options
        residual_sd = options.residual_sd if self._is_continuous else 0.0
        visit_sds = residual_sd * (1 + options.sd_growth * self.times)
        lags = np.abs(self.times - self.times[:, None])
        covariance = np.outer(visit_sds, visit_sds) * options.autocorrelation**lags
        if options.baseline_sd is not None:
            covariance[0, :] = 0
            covariance[:, 0] = 0
            covariance[0, 0] = options.baseline_sd**2
        slope_loadings = options.slope_sd * self._time_since_first_follow_up
        # A patient's shift from baseline is the negative of the baseline residual.
        shift_loadings = -np.sqrt(covariance[0, 0]) * (self.times == 0)
        cross_covariance = options.slope_correlation * np.outer(slope_loadings, shift_loadings)
        intercept_sd = options.patient_sd
        if intercept_sd is None:
            intercept_sd = DEFAULT_PATIENT_SDS[options.outcome_type]
        covariance = covariance + np.outer(slope_loadings, slope_loadings)
        covariance = covariance + cross_covariance + cross_covariance.T + intercept_sd**2
        if np.linalg.eigvalsh(covariance)[0] < -1e-9 * covariance.trace():
            raise InputError(
                "These correlations give a covariance that is not positive semidefinite. Reduce "
                f"the magnitude of {format_option('slope_correlation')}."
            )
        return np.asarray(covariance)

    @cached_property
    def clinic_loadings(self) -> Floats:
        """(effects, visits): the loadings of a clinic's independent standard normal effects."""
        options = self.options
        slope_loadings = options.clinic_slope_sd * self._time_since_first_follow_up
        latent_variance = 0.0 if self._is_continuous else LOGISTIC_VARIANCE
        if options.outcome_type == "count":
            latent_variance = compute_count_variance(options)
        covariance = self.covariance
        if options.cluster_autocorrelation is None and options.decay is None:
            change_variance = covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]
            change_variance += 2 * latent_variance
            shift_sd = np.sqrt(change_variance * options.icc / (1 - options.icc))
            return np.array([shift_sd * (self.times > 0), slope_loadings])
        correlation = build_cluster_correlation(
            self.times, options.cluster_autocorrelation, options.decay
        )
        variance = (covariance[1, 1] + latent_variance) * options.icc / (1 - options.icc)
        return np.vstack([compute_symmetric_root(variance * correlation), slope_loadings])

    @cached_property
    def cell_loadings(self) -> Floats:
        """`clinic_loadings` for one arm of a shared clinic. An effect has twice their variance."""
        initial_loadings = self.options.clinic_effect_sd * (self.times > 0)
        growth_loadings = self.options.clinic_growth_effect_sd * self._time_since_first_follow_up
        return np.asarray(np.array([initial_loadings, growth_loadings]) / np.sqrt(2))

    @cached_property
    def thresholds(self) -> Floats:
        """The category boundaries on the latent logistic scale."""
        is_binary = self.options.outcome_type == "binary"
        weights = self.options.category_shares or (1,) * (2 if is_binary else 4)
        if is_binary and len(weights) != 2:
            raise InputError(
                f"{format_option('category_shares')} needs two numbers for a binary outcome."
            )
        cumulative_probabilities = np.cumsum(weights)[:-1] / sum(weights)
        log_odds = np.log(cumulative_probabilities / (1 - cumulative_probabilities))
        return np.asarray(log_odds + self.compute_means(np.zeros(1))[0])

    def draw_samples(self, rng: np.random.Generator, replicate_count: int) -> TrialSamples:
        """Simulate `replicate_count` trials."""
        shape = (replicate_count, len(self.arm_indices), len(self.times))
        normal_draws = rng.standard_normal(
            (replicate_count * len(self.arm_indices), len(self.times))
        )
        scores = (normal_draws @ compute_symmetric_root(self.covariance)).reshape(shape)
        actual_times = None
        if self.options.time_jitter:
            max_jitter = self.options.time_jitter * np.diff(self.times).min() * (self.times > 0)
            actual_times = self.times + max_jitter * rng.uniform(-1, 1, shape)
            scores += np.choose(self.arm_indices[:, None], self.compute_means(actual_times))
        else:
            scores += self.compute_means(self.times)[self.arm_indices]
        if self.clinic_indices is not None:
            effect_count = len(self.clinic_loadings)
            clinic_draws = rng.standard_normal((replicate_count, self.clinic_count, effect_count))
            scores += (clinic_draws @ self.clinic_loadings)[:, self.clinic_indices]
        if self.options.shared_clinics:
            cell_draws = rng.standard_normal((replicate_count, self.cell_indices[-1] + 1, 2))
            scores += (cell_draws @ self.cell_loadings)[:, self.cell_indices]
        exposures = None
        if self.options.outcome_type == "count":
            # Subtracting half the variance makes the means those of the population's log rate.
            scores, exposures = draw_counts(rng, scores - self.latent_variances / 2, self.options)
        elif not self._is_continuous:
            latent_scores = scores + rng.logistic(size=shape)
            scores = np.searchsorted(self.thresholds, latent_scores).astype(float)
        return TrialSamples(scores, self._draw_observed_mask(rng, scores), actual_times, exposures)

    @property
    def latent_variances(self) -> Floats:
        """The total variance of the random effects at each visit."""
        variances = self.covariance.diagonal() + (self.cell_loadings**2).sum(axis=0)
        if self.clinic_indices is not None:
            variances += (self.clinic_loadings**2).sum(axis=0)
        return np.asarray(variances)

    def _draw_observed_mask(self, rng: np.random.Generator, scores: Floats) -> Bools:
        """Draw monotone dropout. The baseline and first follow-up are always observed."""
        hazard = self.dropout_probabilities[self.arm_indices][:, None]
        if dependence := self.options.dropout_dependence:
            prior_scores = scores[:, :, 1:-1]
            deviations = prior_scores - prior_scores.mean()
            odds_ratios = np.exp(dependence * deviations / prior_scores.std())
            hazard = hazard * odds_ratios / (1 - hazard + hazard * odds_ratios)
        is_observed = np.ones(scores.shape, bool)
        is_observed[:, :, 2:] = rng.random(scores[:, :, 2:].shape) >= hazard
        for visit in range(3, len(self.times)):
            is_observed[:, :, visit] &= is_observed[:, :, visit - 1]
        return is_observed


def build_cluster_correlation(
    times: Floats, autocorrelation: float | None, decay: float | None
) -> Floats:
    """Return the correlation of a clinic's effects at `times`. A factor of None counts as 1."""
    lags = np.abs(times - times[:, None])
    correlation = (1.0 if decay is None else decay) ** lags
    correlation *= 1.0 if autocorrelation is None else autocorrelation
    return np.where(lags > 0, correlation, 1.0)


def _apportion_total(total: int, weights: Floats | Ints) -> Ints:
    """Return integers that sum to `total` and are approximately proportional to `weights`."""
    cumulative_counts: Ints = np.round(total * np.cumsum(weights) / weights.sum()).astype(np.int64)
    return np.diff(cumulative_counts, prepend=0)
