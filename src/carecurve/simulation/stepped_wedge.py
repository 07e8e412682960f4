"""Simulated stepped-wedge trials, as cluster-period means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from carecurve.analyses.rollout.stepped_wedge_model import LOG_LINK_OUTCOME_TYPES
from carecurve.numerics.arrays import Floats, Ints
from carecurve.simulation.trials import build_cluster_correlation

# Multiples of this number are spread evenly over the unit interval, modulo 1.
GOLDEN_RATIO = (1 + 5**0.5) / 2
# The distribution of one patient's cost in one period: its mean, its coefficient of variation
# within a cluster-period, and the probability that it is positive.
MEAN_COST = 1000.0
COST_CV = 2.0
COST_PROBABILITY = 0.8


@dataclass(frozen=True)
class SteppedWedgeTrial:
    """A complete design with one baseline period, and the distribution of its outcomes."""

    sequences: tuple[int, ...]
    """The number of clusters that start in each period after the first."""
    cluster_period_size: int
    effects: tuple[float, ...]
    """By exposure time. The last one persists. For costs and counts, they are log ratios."""
    outcome_type: str = "continuous"
    control_mean: float = 0.0
    total_sd: float = 1.0
    """The SD of one continuous outcome."""
    overdispersion: float = 0.0
    """A patient's count has variance mean + overdispersion * mean^2."""
    icc: float = 0.05
    cluster_autocorrelation: float | None = None
    decay: float | None = None
    individual_autocorrelation: float = 0.0
    """If positive, the same patients are observed in every period."""
    size_cv: float = 0.0

    @property
    def has_log_link(self) -> bool:
        return self.outcome_type in LOG_LINK_OUTCOME_TYPES

    @property
    def cluster_count(self) -> int:
        return sum(self.sequences)

    @property
    def period_count(self) -> int:
        return len(self.sequences) + 1

    @property
    def patient_count(self) -> int:
        sample_count = 1 if self.individual_autocorrelation else self.period_count
        return int(self.cluster_sizes.sum()) * sample_count

    @cached_property
    def exposure_times(self) -> Ints:
        """(clusters, periods): 1 in the first treated period, and 0 before it."""
        start_indices = np.repeat(np.arange(1, self.period_count), self.sequences)
        return np.asarray(np.maximum(np.arange(self.period_count) - start_indices[:, None] + 1, 0))

    @cached_property
    def cell_effects(self) -> Floats:
        """(clusters, periods): the true effect."""
        return np.array([0.0, *self.effects]).take(self.exposure_times, mode="clip")

    @cached_property
    def cluster_sizes(self) -> Ints:
        """Patients per period, at log-normal quantiles that are spread over the sequences."""
        from scipy.special import ndtri

        ranks = (np.arange(self.cluster_count) * GOLDEN_RATIO % 1).argsort().argsort()
        quantiles = ndtri((ranks + 0.5) / self.cluster_count)
        weights = np.exp(np.sqrt(np.log1p(self.size_cv**2)) * quantiles / quantiles.std())
        sizes = np.round(self.cluster_period_size * weights / weights.mean())
        return np.asarray(np.maximum(sizes, 1).astype(np.int64))

    @property
    def midpoint_mean(self) -> float:
        """The mean that is halfway between the control and the program."""
        if self.has_log_link:
            return float(self.control_mean * np.exp(np.mean(self.effects) / 2))
        return float(self.control_mean + np.mean(self.effects) / 2)

    @property
    def within_variance(self) -> float:
        """The variance of one outcome within a cluster-period, on the scale of `effects`."""
        mean = self.midpoint_mean
        if self.outcome_type == "count":
            return 1 / mean + self.overdispersion
        if self.outcome_type == "cost":
            return COST_CV**2
        if self.outcome_type == "binary":
            return mean * (1 - mean)
        return self.total_sd**2 * (1 - self.icc)

    @cached_property
    def cluster_covariance(self) -> Floats:
        """(periods, periods): the covariance of a cluster's effects, on the scale of `effects`."""
        periods = np.arange(self.period_count)
        correlation = build_cluster_correlation(periods, self.cluster_autocorrelation, self.decay)
        return self.within_variance * self.icc / (1 - self.icc) * correlation

    @cached_property
    def patient_covariance(self) -> Floats:
        """(periods, periods): the covariance of a patient's outcomes, given the cluster."""
        correlation = np.where(np.eye(self.period_count), 1.0, self.individual_autocorrelation)
        return self.within_variance * correlation

    @cached_property
    def latent_covariances(self) -> tuple[Floats, Floats]:
        """The cluster's and the patient's covariance of the normal scores behind the outcomes.

        A binary outcome thresholds their sum, and a cost or count exponentiates it.
        """
        cluster_part = self.cluster_covariance
        total = cluster_part + self.patient_covariance
        identity = np.eye(self.period_count)
        if self.outcome_type == "binary":
            correlations = np.array([cluster_part, total]) / total[0, 0]
            cluster_part, total = convert_to_latent_correlation(correlations, self.midpoint_mean)
        elif self.outcome_type == "count":
            cluster_part, total = np.log1p([cluster_part, total - identity / self.midpoint_mean])
        elif self.outcome_type == "cost":
            cluster_part = np.log1p(cluster_part)
            total = np.log1p(total) + identity * np.log(COST_PROBABILITY)
        return cluster_part, total - cluster_part

    def compute_mean_covariances(self, size_multiplier: float = 1.0) -> Floats:
        """Return (clusters, periods, periods): the covariance of each cluster's means."""
        sizes = size_multiplier * self.cluster_sizes[:, None, None]
        return np.asarray(self.cluster_covariance + self.patient_covariance / sizes)

    def draw_means(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        """Return (replicates, clusters, periods) simulated means, of any outcome except a cost."""
        shape = (replicate_count, self.cluster_count, self.period_count)
        if self.outcome_type == "binary":
            return self._draw_proportions(rng, shape)
        if self.outcome_type == "count":
            return self._draw_rates(rng, shape)
        errors = draw_correlated_normals(rng, shape, self.compute_mean_covariances())
        return np.asarray(self.control_mean + self.cell_effects + errors)

    def _draw_rates(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Draw Poisson totals whose log-normal rates supply the rest of the covariance."""
        sizes = self.cluster_sizes[:, None]
        poisson_part = np.eye(self.period_count) / (self.midpoint_mean * sizes[..., None])
        covariances = np.log1p(self.compute_mean_covariances() - poisson_part)
        log_ratios = draw_correlated_normals(rng, shape, covariances) - covariances[:, :1, 0] / 2
        rates = self.control_mean * np.exp(self.cell_effects + log_ratios)
        return np.asarray(rng.poisson(sizes * rates) / sizes)

    def _draw_proportions(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Threshold latent normal scores, so that risks and correlations are population values."""
        from scipy.special import ndtr, ndtri

        cluster_covariance, patient_covariance = self.latent_covariances
        cluster_effects = draw_correlated_normals(rng, shape, cluster_covariance)
        thresholds = ndtri(self.control_mean + self.cell_effects) + cluster_effects
        sizes = self.cluster_sizes[:, None]
        if not self.individual_autocorrelation:
            risks = ndtr(thresholds / np.sqrt(1 - cluster_covariance[0, 0]))
            return np.asarray(rng.binomial(sizes, risks) / sizes)
        proportions = np.empty(shape)
        for index, size in enumerate(self.cluster_sizes):
            scores = draw_correlated_normals(rng, (shape[0], size, shape[2]), patient_covariance)
            proportions[:, index] = (scores < thresholds[:, index, None]).mean(axis=1)
        return proportions


def draw_correlated_normals(
    rng: np.random.Generator, shape: tuple[int, ...], covariances: Floats
) -> Floats:
    """Return draws of `shape`, given one covariance over periods, or one for each cluster."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariances)
    roots = eigenvectors * np.sqrt(eigenvalues.clip(0))[..., None, :] @ eigenvectors.mT
    draws = rng.standard_normal(shape)
    return np.asarray(draws @ roots if roots.ndim == 2 else np.einsum("cab,rcb->rca", roots, draws))


def convert_to_latent_correlation(correlations: Floats, risk: float) -> Floats:
    """Return the normal correlations that give two binary outcomes of `risk` `correlations`."""
    from scipy.special import ndtri, owens_t

    angles = np.linspace(0, np.pi / 2, 1001)
    # With latent correlation sin(angle), P(both) = risk - 2 T(threshold, tan(pi / 4 - angle / 2)).
    discordances = 2 * owens_t(ndtri(risk), np.tan(np.pi / 4 - angles / 2))
    binary_correlations = 1 - discordances / (risk * (1 - risk))
    return np.asarray(np.sin(np.interp(correlations, binary_correlations, angles)))
