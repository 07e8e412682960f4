"""The stepped-wedge estimator, which the analysis, power and validation share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from carecurve.models.linear_mixed.cluster_periods import (
    ClusterPeriodBatch,
    ClusterPeriodFits,
    fit_cluster_periods,
)
from carecurve.numerics.arrays import Bools, Floats, Ints

LOG_LINK_OUTCOME_TYPES = ("cost", "count")
MIN_CLUSTERS = 4
# The sandwich stores a matrix of (2 * periods)^2 entries for each cluster, in several copies.
MAX_INFORMATION_ENTRIES = 20_000_000


def compute_max_cluster_count(period_count: int) -> int:
    """Return the largest number of clusters that the estimator accepts."""
    return MAX_INFORMATION_ENTRIES // (2 * period_count) ** 2


@dataclass(frozen=True)
class WedgeLayout:
    """The cluster-periods of a stepped-wedge trial, as arrays of shape (clusters, periods)."""

    exposure_times: Ints
    """1 in a cluster's first treated period, and 0 before it."""
    sizes: Floats
    """The weight of each mean, such as its patient count. 0 if it is not observed."""
    covariates: Floats | None = None
    """Shape (clusters, periods, k)."""

    @cached_property
    def levels(self) -> Ints:
        """The exposure times that are observed."""
        return np.unique(self.exposure_times[(self.sizes > 0) & (self.exposure_times > 0)])

    @cached_property
    def level_indicators(self) -> Bools:
        """Shape (clusters, periods, levels)."""
        return np.asarray(self.exposure_times[..., None] == self.levels)

    @cached_property
    def period_indicators(self) -> Bools:
        """Shape (clusters, periods, observed periods)."""
        indicators = np.eye(self.sizes.shape[1], dtype=bool)[:, self.sizes.any(axis=0)]
        return np.broadcast_to(indicators, (len(self.sizes), *indicators.shape))

    @cached_property
    def level_shares(self) -> Floats:
        """Each level's share of the treated observations."""
        totals = np.tensordot(self.sizes, self.level_indicators, 2)
        return np.asarray(totals / totals.sum())

    def build_design(self, is_immediate: bool) -> Floats:
        """Return (clusters, periods, p): the periods, the covariates and then the effects.

        There is one effect for each of `levels` or, with `is_immediate`, one for all of them.
        """
        effects = self.exposure_times[..., None] > 0 if is_immediate else self.level_indicators
        covariates = [] if self.covariates is None else [self.covariates]
        return np.concatenate([self.period_indicators, *covariates, effects], axis=2, dtype=float)


def fit_wedge_effects(
    layout: WedgeLayout, means: Floats, has_log_link: bool, is_immediate: bool = False
) -> ClusterPeriodFits:
    """Fit (datasets, clusters, periods) `means`, and keep only the coefficients of the effects."""
    design = layout.build_design(is_immediate)
    effect_count = 1 if is_immediate else len(layout.levels)
    if has_log_link:
        is_untreated = layout.exposure_times[..., None] == 0
        groups = [layout.period_indicators, is_untreated, design[..., -effect_count:] > 0]
        means = _correct_zero_totals(means, layout.sizes, np.concatenate(groups, axis=2))
    fits = fit_cluster_periods(ClusterPeriodBatch(design, means, layout.sizes), has_log_link)
    selection = np.eye(design.shape[2])[-effect_count:]
    return ClusterPeriodFits(fits.coefficients.combine_linearly(selection), fits.variances)


def _correct_zero_totals(means: Floats, sizes: Floats, group_indicators: Bools) -> Floats:
    """Give each group of cells whose total is 0 half of the smallest positive cell total.

    For counts that is usually half an event. The group's log mean would otherwise diverge.
    """
    totals = np.where(sizes > 0, means * sizes, 0.0)
    is_zero = np.tensordot(totals, group_indicators, 2) == 0
    minimum_totals = totals.min(axis=(1, 2), where=totals > 0, initial=np.inf)
    corrections = np.nan_to_num(minimum_totals, posinf=1.0)[:, None] / 2 * is_zero
    group_sizes = np.tensordot(sizes, group_indicators, 2)
    return np.asarray(means + np.tensordot(corrections / group_sizes, group_indicators, (1, 2)))
