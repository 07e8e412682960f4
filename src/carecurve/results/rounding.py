"""The rounding of estimates to the precision that their intervals support."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from carecurve.results.estimates import Estimate

StepFormatter: TypeAlias = Callable[[float, float], str]
"""Formats a value that is a multiple of a step, which is a power of 10."""

# A 95% interval is about 4 standard errors wide, so rounding moves a value by at most 0.2 of one.
MIN_STEPS_PER_INTERVAL = 10
DEFAULT_SIGNIFICANT_DIGITS = 3


def _floor_to_power_of_ten(value: float) -> float:
    return float(10.0 ** math.floor(math.log10(value) + 1e-9))


def compute_rounding_step(estimate: Estimate) -> float:
    """Return the power of 10 to which `estimate` is rounded: 3 digits if it has no interval."""
    low = estimate.conf_low
    high = estimate.conf_high
    if low is not None and high is not None and not math.isclose(low, high):
        return _floor_to_power_of_ten(abs(high - low) / MIN_STEPS_PER_INTERVAL)
    return compute_digit_step(estimate.estimate or 100, DEFAULT_SIGNIFICANT_DIGITS)


def compute_digit_step(value: float, significant_digits: int) -> float:
    """Return the power of 10 that leaves a nonzero `value` with `significant_digits`."""
    return _floor_to_power_of_ten(abs(value)) / 10.0 ** (significant_digits - 1)


def round_to_step(value: float, step: float) -> tuple[float, float]:
    """Return `value` rounded, and the step used: a smaller one if `value` would round to 0.

    The sign of an interval's limit decides whether an effect is clear, so it is never lost.
    """
    if step * 1e-4 < abs(value) <= step / 2:
        step = _floor_to_power_of_ten(abs(value))
    return round(value / step) * step, step


def format_rounded_number(value: float, step: float) -> str:
    """Return `value` with the decimal places of `step`."""
    return f"{value:,.{max(0, -round(math.log10(step)))}f}"


def format_rounded_percent(proportion: float, step: float) -> str:
    """Return `proportion` as a percentage with the decimal places of `step`."""
    return f"{format_rounded_number(100 * proportion, 100 * step)}%"


def format_rounded_currency(value: float, step: float, symbol: str = "$") -> str:
    """Return `value` as "$1.24 million", "$830,000" or "$4.50"."""
    magnitude = abs(value)
    amount = format_rounded_number(magnitude, min(step, 0.01) if step < 1 else step)
    for unit, name in ((1e6, "million"), (1e9, "billion")):
        if magnitude >= unit and step >= unit / 100:
            amount = f"{magnitude / unit:,.10g} {name}"
    return f"{'-' if value < 0 else ''}{symbol}{amount}"


def format_rounded(
    estimate: Estimate,
    format_value: StepFormatter = format_rounded_number,
    max_step: float = math.inf,
) -> tuple[str, str]:
    """Return the value of `estimate`, and its interval as "low to high" or "" if it has none."""
    if estimate.estimate is None:
        return "-", ""
    step = min(compute_rounding_step(estimate), max_step)
    value, low, high = (
        "unbounded" if number is None else format_value(*round_to_step(number, step))
        for number in (estimate.estimate, estimate.conf_low, estimate.conf_high)
    )
    return value, "" if low == high else f"{low} to {high}"


def describe_saving(difference: Estimate) -> str:
    """Return a cost difference as "a saving of $120 (95% interval $50 to $190)".

    It is named by the sign of the point estimate, so a limit on the other side of 0 is negative.
    """
    is_saving = (difference.estimate or 0) <= 0
    amount = transform_estimate(difference, -1 if is_saving else 1)
    value, interval = format_rounded(amount, format_rounded_currency)
    text = f"{'a saving' if is_saving else 'an added cost'} of {value}"
    return f"{text} (95% interval {interval})" if interval else text


def transform_estimate(estimate: Estimate, scale: float = 1, offset: float = 0) -> Estimate:
    """Return `scale * estimate + offset`, with its limits in order. A scale of -1 negates it."""
    value, low, high = (
        None if number is None else scale * number + offset
        for number in (estimate.estimate, estimate.conf_low, estimate.conf_high)
    )
    changes: dict[str, Any] = {
        "conf_low": high if scale < 0 else low,
        "conf_high": low if scale < 0 else high,
        "std_error": estimate.std_error and abs(scale) * estimate.std_error,
    }
    return replace(estimate, estimate=value, **changes)
