"""The names of follow-up periods in sentences and tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from carecurve.analyses.costs.options import CostOptions
from carecurve.data.options import MONTHS_PER_UNIT
from carecurve.results.formatting import (
    format_duration,
    format_period,
    format_time,
    format_time_point,
)


@dataclass(frozen=True)
class PeriodLabels:
    """Names a period by the months that it covers, or by its time if those are unknown."""

    follow_up_times: Sequence[float]
    period_ends: Sequence[float]
    """As in `FollowUpSchedule`. Empty if the lengths of the periods are unknown."""
    options: CostOptions

    @property
    def has_durations(self) -> bool:
        """Whether the periods have known lengths in a known unit."""
        return bool(self.options.time_unit and self.period_ends)

    @property
    def common_length(self) -> float | None:
        """The length of every period in the time unit, or None if unknown or not the same."""
        if not self.period_ends or len(set(self.options.period_lengths or ())) > 1:
            return None
        return self._get_length(0)

    @property
    def cost_unit(self) -> str:
        """The unit of a cost value, such as "per member per 6 months"."""
        if self.options.cost_per not in (None, "period"):
            return f"per member per {format_duration(1, self.options.cost_per)[2:]}"
        if self.options.time_unit and (length := self.common_length):
            duration = format_duration(length, self.options.time_unit)
            return f"per member per {duration.removeprefix('1 ')}"
        return "per member per period"

    @property
    def months_per_cost_unit(self) -> float | None:
        """The months that one cost value covers, or None if unknown or not the same."""
        if self.options.cost_per not in (None, "period"):
            return MONTHS_PER_UNIT[str(self.options.cost_per)]
        if self.options.time_unit and (length := self.common_length):
            return length * MONTHS_PER_UNIT[self.options.time_unit]
        return None

    @property
    def midpoint_offset(self) -> float:
        """Half a period if each is labeled by its first time, and otherwise 0."""
        length = self.common_length
        if not length or self.options.baseline_time is not None:
            return 0
        first_start = self.period_ends[0] - length
        return length / 2 if abs(self.follow_up_times[0] - first_start) < length / 10 else 0

    def define_period(self) -> str:
        """Return a sentence that defines "period" if `cost_unit` has that word, or else ""."""
        if not self.cost_unit.endswith("period"):
            return ""
        definition = "A period is the time that one row of the data covers"
        if length := self.common_length:
            return (
                f"{definition}, {format_time(length)} on its time scale. Pass --time-unit for "
                "figures per month."
            )
        return f"{definition}."

    def format_period(self, time: float) -> str:
        """Return the name of the period at `time`, such as "months 7 to 12"."""
        if not self.has_durations or time not in self.follow_up_times:
            return format_time_point(time, self.options.time_unit)
        index = self.follow_up_times.index(time)
        end = self.period_ends[index]
        return format_period(end - self._get_length(index), end, str(self.options.time_unit))

    def _get_length(self, index: int) -> float:
        if lengths := self.options.period_lengths:
            return lengths[index % len(lengths)]
        # The first end includes any washout, but a washout requires two evenly spaced periods.
        ends = self.period_ends
        return ends[1] - ends[0] if len(ends) > 1 else ends[0]
