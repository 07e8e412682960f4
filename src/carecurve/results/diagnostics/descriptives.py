"""Descriptive statistics of an `outcomes` result, for manuscript tables."""

from typing import Literal, TypeAlias

from carecurve.results.schema import Count, Schema

FlowStep: TypeAlias = Literal["input", "unusable", "usable", "excluded"]


class Moments(Schema):
    """The distribution of one variable in one arm."""

    patient_count: Count
    mean: float | None = None
    sd: float | None = None
    min_derivable_count: int | None = None
    """The smallest patient count that `mean` and `sd` could disclose. Never shared."""


class Characteristic(Schema):
    """A numeric variable at baseline or, if `level` is set, the indicator of one category."""

    name: str
    level: str | None = None
    is_outcome: bool = False
    moments: dict[str, Moments] = {}
    """By arm. Empty if the variable is suppressed."""
    standardized_differences: dict[str, float | None] = {}
    """By program arm."""


class Descriptives(Schema):
    """The baseline characteristics, participant flow and per-visit spread."""

    characteristics: list[Characteristic]
    flow: dict[FlowStep, dict[str, Count]]
    """Patient counts by step and arm, before those of the sample's `patients_by_arm`."""
    visit_moments: dict[str, list[Moments]] = {}
    """For a continuous outcome: by arm, at the times of `patients_by_time`."""
