"""Fieller's confidence set for the root of a line, and so for a ratio."""

import math
from typing import NamedTuple

from carecurve.numerics.arrays import Floats


class FiellerSet(NamedTuple):
    """The values between `roots` or, unless `is_bounded`, outside them, if there are any."""

    roots: tuple[float, ...]
    is_bounded: bool

    def find_limits(self, estimate: float) -> tuple[float, float]:
        """Return the limits of the piece of the set that contains `estimate`."""
        if not self.roots:
            return -math.inf, math.inf
        lower_root, upper_root = self.roots
        if self.is_bounded:
            return lower_root, upper_root
        return (upper_root, math.inf) if estimate > lower_root else (-math.inf, lower_root)


def compute_fieller_set(
    intercept: float, slope: float, covariance: Floats, critical_value: float
) -> FiellerSet:
    """Return the x at which `intercept` + `slope` x does not differ significantly from 0."""
    # The set is the x with a x^2 + 2 b x + c <= 0.
    squared_critical_value = critical_value**2
    a = slope**2 - squared_critical_value * covariance[1, 1]
    b = intercept * slope - squared_critical_value * covariance[0, 1]
    c = intercept**2 - squared_critical_value * covariance[0, 0]
    if not (b * b > a * c and a != 0):
        return FiellerSet((), is_bounded=False)
    roots = sorted(float(-b + sign * math.sqrt(b * b - a * c)) / a for sign in (-1, 1))
    return FiellerSet(tuple(roots), is_bounded=bool(a > 0))
