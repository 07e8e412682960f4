"""Amounts of money and cost-effectiveness ratios as text."""

from functools import partial

from carecurve.results.diagnostics.cost_effectiveness import RatioSummary
from carecurve.results.estimates import Estimate
from carecurve.results.rounding import (
    StepFormatter,
    compute_digit_step,
    format_rounded,
    format_rounded_currency,
    format_rounded_number,
    round_to_step,
    transform_estimate,
)

SYMBOL_BY_CODE = {"USD": "$", "GBP": "£", "EUR": "€"}


def get_currency_formatter(currency: str) -> StepFormatter:
    """Return the formatter of amounts. A code without a usual symbol precedes the number."""
    symbol = SYMBOL_BY_CODE.get(currency.upper(), currency)
    return partial(format_rounded_currency, symbol=symbol + " " * symbol[-1].isalpha())


def format_amount(value: float, currency: str, significant_digits: int = 3) -> str:
    step = compute_digit_step(value, significant_digits) if value else 1
    return get_currency_formatter(currency)(*round_to_step(value, step))


def format_threshold(threshold: float, currency: str) -> str:
    """Return `threshold` to the unit, as the user gave it."""
    return f"{get_currency_formatter(currency)(threshold, 1)} per QALY"


def describe_increments(cost: Estimate, qaly: Estimate, currency: str) -> str:
    """Return a phrase such as "cost $900 more per patient (...) and gained 0.08 QALYs (...)"."""
    parts = []
    for row, format_value in (
        (cost, get_currency_formatter(currency)),
        (qaly, format_rounded_number),
    ):
        is_negative = (row.estimate or 0) < 0
        magnitude = transform_estimate(row, -1 if is_negative else 1)
        parts.append((is_negative, *format_rounded(magnitude, format_value)))
    (is_cheaper, amount, cost_interval), (is_worse, qalys, qaly_interval) = parts
    return (
        f"cost {amount} {'less' if is_cheaper else 'more'} per patient (95% interval "
        f"{cost_interval}) and {'lost' if is_worse else 'gained'} {qalys} QALYs (95% interval "
        f"{qaly_interval})"
    )


def format_ratio(icer: Estimate, summary: RatioSummary, currency: str) -> tuple[str, str]:
    """Return the ratio and its confidence set, with a word in place of each negative ratio."""
    value = summary.quadrant if icer.estimate is None else format_amount(icer.estimate, currency)
    if not summary.roots:
        return value, "unbounded"
    # A bounded set has a clear sign of the QALYs. Two rays have a clear sign along their gap.
    is_dominant = summary.has_qaly_gain if summary.is_bounded else not summary.has_added_cost
    negative_label = "dominant" if is_dominant else "dominated"
    low, high = (
        negative_label if root < 0 else format_amount(root, currency) for root in summary.roots
    )
    if summary.is_bounded:
        return value, low if low == high else f"{low} to {high}"
    if summary.roots[1] < 0:
        return value, "unbounded"
    return value, f"over {high}, or {low if low == negative_label else f'under {low}'}"


def describe_ratio(icer: Estimate, summary: RatioSummary, currency: str) -> str:
    value, interval = format_ratio(icer, summary, currency)
    if icer.estimate is None:
        meaning = "cheaper and better" if value == "dominant" else "costlier and no better"
        return f"By the point estimates it is {value}: {meaning}."
    verb, direction = ("cost", "gained") if summary.has_qaly_gain else ("saved", "lost")
    return f"It {verb} {value} per QALY {direction} (95% interval: {interval})."
