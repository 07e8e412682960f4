"""The masking of counts, and the rounding of values that have a count as their denominator."""

import math
from collections.abc import Mapping

from carecurve.results.schema import Count

MAX_SMALL_COUNT = 10
ROUNDING_UNIT = 20


def is_small_count(count: float) -> bool:
    """Return whether the magnitude of `count` rounds to a value from 1 to `MAX_SMALL_COUNT`."""
    return 0.5 <= abs(count) < MAX_SMALL_COUNT + 0.5


def implies_small_count(proportion: float | None, total: Count) -> bool:
    """Return whether `proportion` of `total`, or its complement, is a small count."""
    if proportion is None:
        return False
    return any(is_small_count(part * int(total)) for part in (proportion, 1 - proportion))


def round_count(count: int, unit: int = ROUNDING_UNIT) -> int:
    """Return the positive multiple of `unit` that is nearest to `count`."""
    return max(1, (count + unit // 2) // unit) * unit


def mask_count(count: Count, rows_per_patient: int = 1) -> Count:
    """Return the magnitude of `count` as "under 11" or "about 140". Zero is unchanged.

    For a count of rows, `rows_per_patient` scales the threshold and the rounding unit, so that
    dividing by it does not give a count of patients.
    """
    magnitude = abs(int(count))
    threshold = MAX_SMALL_COUNT * rows_per_patient
    if magnitude == 0:
        return 0
    if magnitude <= threshold:
        return f"under {threshold + 1:,}"
    return f"about {round_count(magnitude, ROUNDING_UNIT * rows_per_patient):,}"


def mask_counts(counts: Mapping[str, Count], rows_per_patient: int = 1) -> dict[str, Count]:
    """Return `counts` with `mask_count` applied to each value."""
    return {label: mask_count(count, rows_per_patient) for label, count in counts.items()}


def round_to_resolution(value: float, min_resolution: float) -> float:
    """Round `value` to the smallest step of 1, 2 or 5 times 10^k from `min_resolution` up."""
    exponent = math.floor(math.log10(min_resolution))
    steps = (multiplier * 10.0**exponent for multiplier in (1, 2, 5, 10))
    step = next(step for step in steps if step >= min_resolution)
    return round(round(value / step) * step, -exponent)


def round_proportion(proportion: float, total: Count) -> float:
    """Round `proportion` so that it is attainable with any total that is masked like `total`."""
    min_total = round_count(int(total), ROUNDING_UNIT) - ROUNDING_UNIT // 2
    return round_to_resolution(proportion, 1 / min_total)


def suppress_proportion(proportion: float | None, total: Count) -> float | None:
    """Return `proportion` rounded, or None if `total` or either of its parts is a small count."""
    if proportion is None or int(total) <= MAX_SMALL_COUNT:
        return None
    return None if implies_small_count(proportion, total) else round_proportion(proportion, total)
