"""The units in which the sentences of a rollout state effects and times."""

from dataclasses import dataclass

from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import (
    format_cost_change,
    format_duration,
    format_estimate,
    format_time_unit,
)
from carecurve.results.rounding import transform_estimate


@dataclass(frozen=True)
class EffectLabels:
    """Formats the effects of an analysis with resolved `options`."""

    options: RolloutOptions
    denominator: str
    """What a cost or count is divided by, as in "per member per month"."""

    @property
    def is_cost(self) -> bool:
        return self.options.outcome_type == "cost"

    @property
    def subject(self) -> str:
        if self.is_cost:
            return "costs"
        return "the outcome" if self.options.outcome == "outcome" else f"'{self.options.outcome}'"

    def format_difference(self, difference: Estimate) -> str:
        """Return `difference` with its interval."""
        if self.is_cost:
            return format_cost_change(difference)
        if self.options.outcome_type == "binary":
            return f"{format_estimate(transform_estimate(difference, 100))} percentage points"
        return format_estimate(difference)

    def format_slope(self, slope: Estimate) -> str:
        """Return a change per unit of time."""
        return (
            f"{self.format_difference(slope)} with each {format_time_unit(self.options.time_unit)}"
        )

    def format_onset(self, event_time: float) -> str:
        """Return the period at a time since the start."""
        if event_time == 0:
            return "the period of the start"
        return f"the period {format_duration(event_time, self.options.time_unit)} after the start"
