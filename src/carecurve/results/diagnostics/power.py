"""Diagnostics of the `power` analysis."""

from typing import Annotated

from carecurve.results.schema import Schema, map_stored_key


class PowerCurve(Schema):
    """Closed-form power at each of `patient_counts`, by test."""

    patient_counts: Annotated[list[float], map_stored_key("patients")]
    power: dict[str, list[float]]
    cluster_period_size: int | None = None
    """That of a stepped-wedge design, whose `patient_counts` are also per cluster-period."""


class PowerDiagnostics(Schema):
    """The diagnostics of `power`."""

    replicate_count: Annotated[int, map_stored_key("replicates")]
    failed_fit_counts: Annotated[dict[str, int], map_stored_key("failed_fits")]
    """By test."""
    curve: PowerCurve | None = None
