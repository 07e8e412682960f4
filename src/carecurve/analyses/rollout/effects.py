"""The estimated summaries of one method, with their intervals and simultaneous band."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from carecurve.analyses.rollout.contrasts import Key
from carecurve.inference.delta_method import MONTE_CARLO_DRAW_COUNT
from carecurve.numerics.arrays import Floats
from carecurve.numerics.matrices import compute_symmetric_root
from carecurve.results.estimates import ALPHA, Estimate

PUBLIC_TERMS = (
    "average_effect",
    "initial_effect",
    "growth_effect",
    "event_time_average",
    "cohort_average",
    "effect",
    "cohort_effect",
    "calendar_effect",
)


@dataclass(frozen=True)
class Effects:
    """One entry for each of `keys`. Effects are differences, in the units of the outcome."""

    keys: list[Key]
    values: Floats
    covariance: Floats
    dfs: Floats
    expected_values: Floats | None = None
    """For proportional trends: the same summaries of the outcome expected without the program."""

    @cached_property
    def _index_by_key(self) -> dict[Key, int]:
        return {key: index for index, key in enumerate(self.keys)}

    def find_indices(self, term: str, min_time: float = -math.inf) -> list[int]:
        """Return the indices of `term` whose time is None, or at least `min_time`."""
        return [
            index
            for index, key in enumerate(self.keys)
            if key.term == term and (key.time is None or key.time >= min_time)
        ]

    def find_estimate(self, term: str, time: float | None = None) -> Estimate | None:
        """Return the estimate of `term` at `time`, or None if the design does not identify it."""
        index = self._index_by_key.get(Key(term, time))
        return None if index is None else self.build_estimate(index)

    def get_estimate(self, term: str) -> Estimate:
        """Return the estimate of a `term` that every design identifies."""
        return self.build_estimate(self._index_by_key[Key(term)])

    def build_estimate(self, index: int, alpha: float = ALPHA, **labels: Any) -> Estimate:
        term, time = self.keys[index]
        std_error = math.sqrt(max(self.covariance[index, index], 0))
        return Estimate.from_t(
            term, self.values[index], std_error, self.dfs[index], alpha=alpha, time=time, **labels
        )

    def build_band(self, alpha: float = ALPHA, **labels: Any) -> list[Estimate]:
        """Return `effect_band`: intervals that jointly cover the effects from the start on.

        The normal sup-t quantile sets one pointwise level, which each effect applies with its df.
        """
        indices = self.find_indices("effect", min_time=0)
        covariance = self.covariance[np.ix_(indices, indices)]
        scales = np.sqrt(covariance.diagonal().clip(1e-300))
        root = compute_symmetric_root(covariance / np.outer(scales, scales))
        max_deviations = np.abs(root @ _draw_normals(len(indices))).max(axis=0)
        quantile = float(np.quantile(max_deviations, 1 - alpha))
        pointwise_alpha = min(math.erfc(quantile / math.sqrt(2)), alpha)
        return [
            replace(
                self.build_estimate(index, pointwise_alpha, **labels),
                term="effect_band",
                p_value=None,
            )
            for index in indices
        ]

    def build_ratio(self, index: int, **labels: Any) -> Estimate:
        """Return observed over expected for summary `index`, with the difference's p-value."""
        assert self.expected_values is not None
        difference = self.build_estimate(index, **labels)
        term = difference.term.replace("effect", "ratio")
        expected = self.expected_values[index]
        change = self.values[index] / expected if expected > 0 else math.nan
        if not change > -1 + 1e-9:
            ratio = 0.0 if expected > 0 else None
            return Estimate(term, time=difference.time, estimate=ratio, **labels)
        # The logarithmic mean of observed and expected converts the difference to a log ratio.
        log_mean = expected * (change / math.log1p(change) if change else 1)
        return Estimate.from_t(
            term,
            math.log1p(change),
            (difference.std_error or 0) / log_mean,
            self.dfs[index],
            time=difference.time,
            **labels,
        ).exponentiate_values()

    def list_estimates(self, **labels: Any) -> list[Estimate]:
        """Return the estimates of `PUBLIC_TERMS`, the band and, if proportional, the ratios."""
        estimates = [
            self.build_estimate(index, **labels)
            for term in PUBLIC_TERMS
            for index in self.find_indices(term)
        ]
        if self.expected_values is not None:
            indices = self.find_indices("average_effect") + self.find_indices("effect", min_time=0)
            estimates += [self.build_ratio(index, **labels) for index in indices]
        return estimates + self.build_band(**labels)


@dataclass(frozen=True)
class CellEffects:
    """The group-time effects, shape (cohorts, periods), with NaN where there is no estimate."""

    values: Floats
    variances: Floats
    df: float

    def list_estimates(self, starts: Floats, times: Floats, **labels: Any) -> list[Estimate]:
        """Return `group_time_effect[START]` by calendar time."""
        return [
            Estimate.from_t(
                f"group_time_effect[{starts[cohort]:.12g}]",
                self.values[cohort, period],
                math.sqrt(self.variances[cohort, period]),
                self.df,
                time=times[period],
                **labels,
            )
            for cohort, period in np.argwhere(~np.isnan(self.values))
        ]


@lru_cache(maxsize=2)
def _draw_normals(dimension: int) -> Floats:
    # The draws serve numerical integration, so their seed is independent of the `seed` option.
    return np.random.default_rng(0).standard_normal((dimension, MONTE_CARLO_DRAW_COUNT))
