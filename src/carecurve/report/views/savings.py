"""The first-page card of a cost analysis, on which savings are positive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from carecurve.report.cells import NumberFormatter, format_estimate_cell
from carecurve.report.executive_summary import (
    Answer,
    KeyFigure,
    SummaryCard,
    build_key_figure,
    format_arm_subject,
)
from carecurve.report.views.base import AnalysisView
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_dollars, format_percent
from carecurve.results.rounding import (
    describe_saving,
    format_rounded,
    format_rounded_currency,
    format_rounded_percent,
    transform_estimate,
)
from carecurve.results.verdicts import Verdict

PMPM_UNIT = "per member per month"
STATUS_BY_DIRECTION = {"benefit": "Saving", "harm": "Higher cost", "unclear": "No clear effect"}
SAVING_DEFINITION = (
    "A saving is expected cost minus actual cost. A negative saving is an added cost, and the "
    "reverse."
)
RETURN_DEFINITION = (
    "Net return is the net saving divided by the program cost, so 0% breaks even. The gross ratio "
    "is the total saving divided by the program cost, so 1:1 breaks even. Figures are rounded, so "
    "they may not add up."
)


@dataclass(frozen=True)
class CostEffects:
    """One arm's stored estimates, in which a saving is negative. Any total may be missing."""

    difference: Estimate
    unit: str = PMPM_UNIT
    ratio: Estimate | None = None
    """Actual over expected cost."""
    total: Estimate | None = None
    program_cost: Estimate | None = None
    net: Estimate | None = None
    net_return: Estimate | None = None
    is_per_member: bool = False
    """Whether the totals are those of one member who stays enrolled."""


def convert_to_saving(difference: Estimate) -> Estimate:
    """Return `difference` negated, so that a saving is positive."""
    return transform_estimate(difference, scale=-1)


def format_rounded_dollars(estimate: Estimate) -> str:
    """Return `estimate` with its interval in parentheses, at the precision that it supports."""
    value, interval = format_rounded(estimate, format_rounded_currency)
    return f"{value} ({interval})" if interval else value


def format_saving_cell(
    matches: Sequence[Estimate], formatter: NumberFormatter = format_dollars
) -> str:
    """Return the first of the differences `matches` as a saving, with its interval."""
    return format_estimate_cell(list(map(convert_to_saving, matches[:1])), formatter)


def compute_interval_sign(estimate: Estimate) -> int:
    """Return the sign that all of the interval has, or 0 if it includes zero."""
    if estimate.conf_low is not None and estimate.conf_low > 0:
        return 1
    return -1 if estimate.conf_high is not None and estimate.conf_high < 0 else 0


def build_savings_card(
    verdict: Verdict, effects: CostEffects, answers: Sequence[Answer] = (), explanation: str = ""
) -> SummaryCard:
    """Return the card of a verdict that is not inconclusive."""
    subject = format_arm_subject(verdict.arm)
    status = STATUS_BY_DIRECTION[verdict.direction or "unclear"]
    amount = f"about {_format_magnitude(effects.difference)} {effects.unit}"
    if verdict.direction == "benefit":
        headline = f"{subject} saved {amount}{_format_net_clause(effects.net)}."
    elif verdict.direction == "harm":
        headline = f"{subject} raised costs by {amount}."
    elif any(compute_interval_sign(row) for row in (effects.difference, effects.total) if row):
        headline = f"{subject} made no clear difference to costs."
        return SummaryCard(headline, explanation=_describe_unconfirmed(effects), status=status)
    else:
        has_net_cost = effects.net and compute_interval_sign(effects.net) > 0
        net_clause = ", and did not pay for itself" if has_net_cost else ""
        headline = f"{subject} made no clear difference to costs{net_clause}."
    return SummaryCard(
        headline,
        answers=answers,
        figures=list(_iterate_key_figures(effects)),
        explanation=explanation or _describe_range(verdict, effects),
        status=status,
    )


def define_savings_figures(has_return: bool) -> str:
    """Return the sentences of the footnote that define the figures of `build_savings_card`."""
    return f"{SAVING_DEFINITION} {RETURN_DEFINITION}" if has_return else SAVING_DEFINITION


def get_saving_label(view: AnalysisView) -> str:
    """Return the name of a negated difference. An inconclusive one is not called a saving."""
    return "Expected minus actual" if view.inconclusive_arms else "Saving"


def _format_magnitude(difference: Estimate) -> str:
    return format_rounded(difference, format_rounded_currency)[0].removeprefix("-")


def _format_net_clause(net: Estimate | None) -> str:
    if net is None:
        return ""
    if sign := compute_interval_sign(net):
        return ", and more than paid for itself" if sign < 0 else ", but did not pay for itself"
    if (net.estimate or 0) < 0:
        return ", but it is not yet certain that it paid for itself"
    return ", but may not have paid for itself"


def _describe_unconfirmed(effects: CostEffects) -> str:
    """Explain an interval that excludes zero although the verdict claims no effect."""
    return (
        f"The estimate {effects.unit} is {describe_saving(effects.difference)}, but it fails the "
        "verdict's stricter test, which allows for other trends and for multiple comparisons."
    )


def _describe_range(verdict: Verdict, effects: CostEffects) -> str:
    """Return what an interval that includes zero still allows."""
    difference = effects.difference
    if verdict.direction != "unclear" or None in (difference.conf_low, difference.conf_high):
        return ""
    limits = format_rounded(difference, format_rounded_currency)[1].replace("-", "")
    saving, _, added_cost = limits.partition(" to ")
    if not added_cost:
        return ""
    return (
        f"The data allow anything from a saving of {saving} to an added cost of {added_cost} "
        f"{effects.unit}."
    )


def _iterate_key_figures(effects: CostEffects) -> Iterator[KeyFigure]:
    share = ""
    if effects.ratio and effects.ratio.estimate is not None:
        change = effects.ratio.estimate - 1
        share = f"{format_percent(abs(change))} {'below' if change < 0 else 'above'} expected cost"
    yield _build_dollar_figure(
        "Saving", "Added cost", f" {effects.unit}", effects.difference, share
    )
    scope = " per member" if effects.is_per_member else ""
    if effects.total:
        yield _build_dollar_figure("Total saving", "Total added cost", scope, effects.total)
    if effects.program_cost:
        yield build_key_figure(
            f"Program cost{scope}", effects.program_cost, format_rounded_currency
        )
    if effects.net:
        yield _build_dollar_figure("Net saving", "Net cost", scope, effects.net)
    if effects.net_return:
        gross_ratio = transform_estimate(effects.net_return, offset=1)
        value, interval = format_rounded(gross_ratio)
        note = f"Gross ratio {value}:1 ({interval})"
        yield build_key_figure(
            "Net return on investment", effects.net_return, format_rounded_percent, note
        )


def _build_dollar_figure(
    saving_label: str, cost_label: str, suffix: str, difference: Estimate, note: str = ""
) -> KeyFigure:
    """Name `difference` by its sign, so that the prominent number is never negative."""
    if not compute_interval_sign(difference):
        note = "Could be zero"
    if (difference.estimate or 0) > 0:
        return build_key_figure(cost_label + suffix, difference, format_rounded_currency, note)
    saving = convert_to_saving(difference)
    return build_key_figure(saving_label + suffix, saving, format_rounded_currency, note)
