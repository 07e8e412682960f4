"""The diagnostics of `cost-effectiveness`."""

from typing import Literal

from carecurve.results.checks import Check
from carecurve.results.schema import Schema


class RatioSummary(Schema):
    """The position of one arm in the cost-effectiveness plane, and its ratio's confidence set."""

    quadrant: Literal["dominant", "dominated", "costlier and better", "cheaper and worse"]
    """By the point estimates."""
    roots: list[float]
    """The finite limits of Fieller's set. It is the whole line if there are none."""
    is_bounded: bool
    """Whether the set lies between `roots`, as opposed to outside them."""

    @property
    def has_qaly_gain(self) -> bool:
        return self.quadrant in ("dominant", "costlier and better")

    @property
    def has_added_cost(self) -> bool:
        return self.quadrant in ("dominated", "costlier and better")


class CostEffectivenessDiagnostics(Schema):
    """The mappings are by arm."""

    checks: list[Check]
    ratios: dict[str, RatioSummary]
    horizon_years: float | None
    has_baseline: bool
    has_missing_values: bool
    uncorrected_covariances: dict[str, list[list[float]]] = {}
    """Of the incremental cost and QALYs, without a small-sample correction."""
