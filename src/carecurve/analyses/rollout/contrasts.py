"""The summaries of group-time effects, each a weighted sum of cohort-by-period cells."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from carecurve.numerics.arrays import Bools, Floats

# A fade is measured from the first clear benefit, or from this index if that is later.
MAX_TREND_START_INDEX = 11
# A change before the start enters the trend bounds if cohorts of this total weight observe it.
MIN_STEP_WEIGHT = 0.5


class Key(NamedTuple):
    term: str
    time: float | None = None


@dataclass
class Contrasts:
    """Collects the weights of summaries. All arrays have shape (cohorts, periods)."""

    event_times: Floats
    sizes: Floats
    """The treated weight in each cell, and 0 if the cell has no estimate."""
    weights_by_key: dict[Key, Floats] = field(default_factory=dict)

    @property
    def is_treated(self) -> Bools:
        return (self.event_times >= 0) & (self.sizes > 0)

    def stack_weights(self) -> Floats:
        """Return the weights with shape (summaries, cohorts, periods)."""
        return np.array(list(self.weights_by_key.values()))

    def add_mean(self, key: Key, is_included: Bools) -> None:
        """Add the size-weighted mean of the cells in `is_included`, if it has any."""
        weights = self.sizes * is_included
        if weights.any():
            self.weights_by_key[key] = weights / weights.sum()

    def add_slope(self, key: Key, is_included: Bools, cell_scales: Floats | float = 1.0) -> None:
        """Add the slope within cohorts, which differences between cohorts cannot affect."""
        weights = self.sizes * is_included
        if (np.count_nonzero(weights, axis=1) > 1).any():
            deviations = self.event_times - average_within_cohorts(self.event_times, weights)
            slope_weights = weights * deviations / (weights * deviations**2).sum()
            self.weights_by_key[key] = slope_weights / cell_scales

    def add_event_study(self) -> None:
        """Add the effects by time since the start, and their mean, initial value and slope."""
        for event_time in np.unique(self.event_times[self.sizes > 0]).tolist():
            self.add_mean(Key("effect", event_time), self.event_times == event_time)
        self.add_mean(Key("average_effect"), self.is_treated)
        first_time = self.event_times[self.is_treated].min()
        self.add_mean(Key("initial_effect"), self.event_times == first_time)
        self.add_slope(Key("growth_effect"), self.is_treated)

    def add_margins(self, starts: Floats, times: Floats) -> None:
        """Add the mean effect of each cohort, and of each calendar period."""
        is_treated = self.is_treated
        cohort_starts = starts[: len(is_treated), None]
        for start in cohort_starts[:, 0].tolist():
            self.add_mean(Key("cohort_effect", start), is_treated & (cohort_starts == start))
        for time in times.tolist():
            self.add_mean(Key("calendar_effect", time), is_treated & (times == time))

    def add_trends(self, period_levels: Floats | None) -> None:
        """Add the slope from each early time, also relative to `period_levels` if given."""
        is_treated = self.is_treated
        for start in np.unique(self.event_times[is_treated])[: MAX_TREND_START_INDEX + 1].tolist():
            is_included = is_treated & (self.event_times >= start)
            self.add_slope(Key("trend", start), is_included)
            if period_levels is not None:
                self.add_slope(Key("relative_trend", start), is_included, period_levels)

    def add_baseline_summaries(self, is_baseline: Bools) -> None:
        """Add the summaries of the gaps before the start, for the checks and the trend bounds."""
        is_baseline = is_baseline & (self.sizes > 0)
        self.add_slope(Key("baseline_slope"), is_baseline)
        if Key("baseline_slope") not in self.weights_by_key:
            return
        average_weights = self.weights_by_key[Key("average_effect")]
        cohort_weights = average_weights.sum(axis=1, keepdims=True)
        last_times = np.where(is_baseline, self.event_times, -np.inf).max(axis=1, keepdims=True)
        last_weights = cohort_weights * (self.event_times == last_times)
        drift_weights = self._compute_drift_weights(is_baseline, average_weights)
        self.weights_by_key |= {
            Key("last_baseline_gap"): last_weights,
            Key("last_baseline_effect"): average_weights - last_weights,
            Key("continued_drift"): drift_weights,
            Key("detrended_effect"): average_weights - drift_weights,
        }
        self._add_baseline_steps(is_baseline, cohort_weights)

    def _compute_drift_weights(self, is_baseline: Bools, average_weights: Floats) -> Floats:
        """Return the bias in the average effect if each cohort's baseline slope continued.

        A cohort with one baseline period takes the slope of the others.
        """
        deviations = self.event_times - average_within_cohorts(self.event_times, is_baseline * 1.0)
        horizons = (average_weights * deviations).sum(axis=1, keepdims=True)
        sums_of_squares = (is_baseline * deviations**2).sum(axis=1, keepdims=True)
        has_slope = is_baseline.sum(axis=1, keepdims=True) > 1
        slope_weights = is_baseline * deviations / np.where(has_slope, sums_of_squares, np.inf)
        pooled_weights = self.weights_by_key[Key("baseline_slope")]
        return np.asarray(horizons * slope_weights + horizons[~has_slope].sum() * pooled_weights)

    def _add_baseline_steps(self, is_baseline: Bools, cohort_weights: Floats) -> None:
        """Add the change per unit of time between consecutive baseline periods."""
        has_step = is_baseline[:, 1:] & is_baseline[:, :-1]
        step_times = self.event_times[:, 1:]
        min_step_weight = MIN_STEP_WEIGHT * cohort_weights[has_step.any(axis=1)].sum()
        for step_time in np.unique(step_times[has_step]).tolist():
            weights = cohort_weights * (has_step & (step_times == step_time))
            if weights.any() and weights.sum() >= min_step_weight:
                weights = weights / weights.sum() / np.diff(self.event_times, axis=1)
                padded_weights = np.pad(weights, ((0, 0), (1, 1)))
                self.weights_by_key[Key("baseline_step", step_time)] = -np.diff(padded_weights)


def average_within_cohorts(values: Floats, weights: Floats) -> Floats:
    """Return the weighted mean of each row as a column, with 0 for a row without weight."""
    totals = weights.sum(axis=1, keepdims=True)
    return np.asarray((weights * values).sum(axis=1, keepdims=True) / np.where(totals, totals, 1))
