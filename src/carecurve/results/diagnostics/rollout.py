"""The sample and diagnostics of the `rollout` analysis."""

from carecurve.results.checks import Check
from carecurve.results.sample import Sample
from carecurve.results.schema import Count, Schema


class Cohort(Schema):
    """The units that share a start, which is None if they are never treated."""

    start: float | None
    start_date: str | None
    patient_count: Count
    cluster_count: int | None


class EventTimeCounts(Schema):
    """The patients observed at one time since their start, and those with a nonzero outcome."""

    time: float
    patient_count: Count
    nonzero_count: Count | None


class RolloutSample(Sample):
    """The sample of `rollout`."""

    patients_by_arm: dict[str, Count]
    patients_by_subgroup: dict[str, Count]
    """The treated patients only."""
    period_count: int
    cohorts: list[Cohort]
    counts_by_event_time: list[EventTimeCounts]


class RolloutDiagnostics(Schema):
    """The diagnostics of `rollout`."""

    denominator: str
    """What a cost or count is divided by, as in "per member per month"."""
    checks: list[Check]
    variances: dict[str, float | None]
    """The variance components of a stepped-wedge model."""
    period_fee: float
    """The program's fee for one unit of exposure."""
