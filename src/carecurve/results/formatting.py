"""Text formats for the numbers and times in sentences and tables."""

import math
from collections.abc import Callable

from carecurve.results.estimates import Estimate

ValueFormatter = Callable[[float | None], str]
WHOLE_UNIT_TOLERANCE = 0.06
START_LABEL = "the start"


def format_number(value: float | None, significant_digits: int = 3) -> str:
    """Return `value` with at least `significant_digits`, or "-" if it is None or not finite.

    Scientific notation is used only for magnitudes below 1e-5 or of at least 1e13.
    """
    if value is None or not math.isfinite(value):
        return "-"
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e13:
        return f"{value:.{significant_digits - 1}e}"
    decimal_places = max(0, significant_digits - 1 - math.floor(math.log10(abs(value))))
    return f"{value:,.{decimal_places}f}"


def format_dollars(value: float | None) -> str:
    """Return `value` in dollars, with cents if its magnitude is below 10."""
    if value is None or not math.isfinite(value):
        return "-"
    sign = "-" if value < 0 else ""
    magnitude = abs(value)
    amount = f"{magnitude:.2f}" if 0.1 <= magnitude < 10 else format_number(magnitude, 2)
    return f"{sign}${amount}"


def format_percent(proportion: float | None) -> str:
    """Return `proportion` as an integer percentage."""
    return "-" if proportion is None else f"{round(100 * proportion)}%"


def format_probability(probability: float) -> str:
    """Return `probability` as a percentage that never rounds to certainty."""
    if probability > 0.99:
        return "over 99%"
    if probability < 0.01:
        return "under 1%"
    return format_percent(probability)


def format_p_value(p_value: float | None) -> str:
    """Return `p_value` with three decimal places."""
    if p_value is None:
        return "-"
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_interval(estimate: Estimate, format_value: ValueFormatter = format_number) -> str:
    """Return the interval of `estimate`, with "unbounded" for a limit that is None."""
    limits = (estimate.conf_low, estimate.conf_high)
    if limits == (None, None):
        return "unbounded"
    return " to ".join("unbounded" if limit is None else format_value(limit) for limit in limits)


def format_estimate(estimate: Estimate, format_value: ValueFormatter = format_number) -> str:
    """Return the point estimate, followed by its interval in parentheses."""
    interval = format_interval(estimate, format_value)
    return f"{format_value(estimate.estimate)} (95% interval {interval})"


def format_dollar_change(difference: float | None) -> str:
    """Return a cost difference without a sign, as in "$120 lower"."""
    if not difference:
        return format_dollars(difference)
    return f"{format_dollars(abs(difference))} {'lower' if difference < 0 else 'higher'}"


def format_cost_change(difference: Estimate) -> str:
    """Return a cost difference as "$120 lower (95% interval $50 to $190)".

    The limits also have a direction if the interval includes 0.
    """
    low = difference.conf_low
    high = difference.conf_high
    if low is None or high is None or low * high <= 0:
        return format_estimate(difference, format_dollar_change)
    interval = " to ".join(map(format_dollars, sorted((abs(low), abs(high)))))
    return f"{format_dollar_change(difference.estimate)} (95% interval {interval})"


def format_time_unit(unit: str | None) -> str:
    """Return the singular of `unit`, as in "per month"."""
    return unit[:-1] if unit else "unit of time"


def format_time(time: float) -> str:
    """Return `time` exactly if it has at most two decimal places, else to 3 significant digits.

    Digits before the decimal point are never rounded to 0.
    """
    if math.isclose(time, round(time, 2), rel_tol=1e-12):
        return f"{time:.12g}"
    return f"{time:.0f}" if abs(time) >= 100 else f"{time:.3g}"


def round_to_whole(value: float) -> int | None:
    """Return the integer that `value` stands for, allowing for times stored to two decimals."""
    return round(value) if abs(value - round(value)) <= WHOLE_UNIT_TOLERANCE else None


def format_time_point(time: float, unit: str | None) -> str:
    """Return `time` after its unit, as in "month 6". Year 0.0833 is month 1."""
    if time == 0:
        return START_LABEL
    is_repeating_decimal = unit == "years" and not math.isclose(time, round(time, 2))
    if is_repeating_decimal and (months := round_to_whole(12 * time)):
        return f"month {months}"
    label = format_time_unit(unit) if unit else "time"
    return f"{label} {format_time(time)}"


def format_duration(length: float, unit: str | None) -> str:
    """Return `length` with its unit, as in "6 months". A fraction of a year is in months."""
    is_whole = length > 0.5 and math.isclose(length, round(length), abs_tol=0.004)
    if unit == "years" and not is_whole:
        return format_duration(12 * length, "months")
    number = f"{length:.0f}" if length >= 10 else f"{round_to_whole(length) or length:.2g}"
    if number == "1":
        return f"1 {format_time_unit(unit)}"
    return f"{number} {unit or 'units of time'}"


def format_delay(length: float, unit: str | None) -> str:
    """Return the time until an event, as in "after about 6 months" or "from the start"."""
    return f"after about {format_duration(length, unit)}" if length else f"from {START_LABEL}"


def format_period(start: float, end: float, unit: str) -> str:
    """Return the period between two elapsed times by its ordinals, as in "months 7 to 12"."""
    is_whole_year = math.isclose(end - start, round(end - start)) and math.isclose(end, round(end))
    if unit == "years" and not is_whole_year:
        return format_period(12 * start, 12 * end, "months")
    first = round(start) + 1
    last = round(end)
    if first > last:
        return f"{unit} {format_time(start)} to {format_time(end)}"
    return f"{format_time_unit(unit)} {last}" if first == last else f"{unit} {first} to {last}"


def format_multiplicity_note(comparison_count: int) -> str:
    """Return the sentence that ends a verdict if `comparison_count` exceeds 1."""
    if comparison_count < 2:
        return ""
    return f" This verdict is adjusted for {comparison_count} comparisons; the figures are not."
