"""The tables of totals in a `costs` result: the whole program's, and one member's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from carecurve.report.blocks import ReportTable, Section
from carecurve.report.cells import format_estimate_cell
from carecurve.report.views.savings import (
    convert_to_saving,
    format_rounded_dollars,
    format_saving_cell,
)
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import (
    format_dollars,
    format_duration,
    format_number,
    format_percent,
    format_probability,
)

if TYPE_CHECKING:
    from carecurve.report.views.costs.view import CostView

Quantities: TypeAlias = Mapping[str, tuple[str, Callable[[Estimate], str]]]
"""The label and the formatter of each term."""


def _format_total_saving(difference: Estimate) -> str:
    return format_rounded_dollars(convert_to_saving(difference))


def _format_saving(difference: Estimate) -> str:
    return format_saving_cell([difference])


def _format_return(row: Estimate) -> str:
    return format_estimate_cell([row], format_percent)


def build_program_totals_section(view: CostView) -> Section:
    """Return the totals over the time observed, for each conclusive arm."""
    quantities: Quantities = {
        "member_months": ("Member months observed", lambda row: format_number(row.estimate)),
        "average_pmpm_difference": ("Saving per member per month", _format_saving),
        "total_difference": ("Total saving", _format_total_saving),
        "program_cost": ("Program cost", format_rounded_dollars),
        "total_net_difference": ("Net saving", _format_total_saving),
        "total_return_on_investment": ("Net return on investment", _format_return),
    }
    return Section("Totals", _build_tables(view, "Over the time observed", quantities))


def build_member_totals_section(view: CostView) -> Section:
    """Return the totals of a member who stays enrolled, for each conclusive arm."""
    quantities: Quantities = {
        "cumulative_difference": ("Cumulative saving", _format_saving),
        "program_fees": ("Program fees", lambda row: format_dollars(row.estimate)),
        "net_difference": ("Net saving", _format_saving),
        "return_on_investment": ("Net return on investment", _format_return),
        "chance_net_savings": (
            "Chance of a net saving",
            lambda row: format_probability(row.estimate or 0),
        ),
        "break_even_time": ("Time to break even", partial(_format_break_even, view)),
    }
    tables = _build_tables(view, "Per member who stays enrolled", quantities)
    return Section("One member over the whole follow-up", tables, topic="duration")


def _build_tables(view: CostView, header: str, quantities: Quantities) -> list[ReportTable]:
    rows = [
        [arm, label, format_cell(row)]
        for arm in view.arms
        for term, (label, format_cell) in quantities.items()
        for row in view.find_conclusive(term, arm=arm, method=view.primary_method)
    ]
    table = ReportTable(["Arm", header, "Estimate (95% interval)"], rows, label_column_count=2)
    return [table] if rows else []


def _format_break_even(view: CostView, row: Estimate) -> str:
    unit = view.options.time_unit

    def format_time(time: float | None) -> str:
        if time is None:
            return "not reached"
        if time == 0:
            return "immediate"
        return format_duration(time, unit) if unit else format_number(time, 2)

    limits = f"{format_time(row.conf_low)} to {format_time(row.conf_high)}"
    return f"{format_time(row.estimate)} ({limits})"
