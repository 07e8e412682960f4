"""The first page of a `costs` result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from carecurve.report.executive_summary import Answer, SummaryCard, build_timing_answers
from carecurve.report.views.savings import CostEffects, build_savings_card
from carecurve.results.formatting import format_delay
from carecurve.results.verdicts import Verdict

if TYPE_CHECKING:
    from carecurve.report.views.costs.view import CostView


def build_cost_card(view: CostView, verdict: Verdict) -> SummaryCard:
    """Return the headline, the key figures and the timing of one arm."""
    labels = {"arm": verdict.arm, "method": view.primary_method}
    time_unit = view.options.time_unit
    onset_label = None
    if verdict.onset is not None and view.periods.has_durations:
        onset_label = view.periods.format_period(verdict.onset)
    answers = build_timing_answers(verdict, time_unit, onset_label)
    break_even = view.find_first("break_even_time", **labels)
    if verdict.direction == "benefit" and break_even and break_even.estimate is not None:
        delay = format_delay(break_even.estimate, time_unit)
        text = f"{delay.capitalize()}, for a member who stays"
        answers.append(Answer("When does it break even?", text))
    return build_savings_card(verdict, _collect_effects(view, verdict), answers)


def _collect_effects(view: CostView, verdict: Verdict) -> CostEffects:
    labels = {"arm": verdict.arm, "method": view.primary_method}
    (difference,) = view.find_costs(view.summary_term, **labels)
    if total := view.find_first("total_difference", **labels):
        return CostEffects(
            difference,
            view.summary_unit,
            total=total,
            program_cost=view.find_first("program_cost", **labels),
            net=view.find_first("total_net_difference", **labels),
            net_return=view.find_first("total_return_on_investment", **labels),
        )
    # A result saved without the program's totals has only those of a member who stays enrolled.
    return CostEffects(
        difference,
        view.summary_unit,
        total=view.find_first("cumulative_difference", **labels),
        program_cost=view.find_first("program_fees", **labels),
        net=view.find_first("net_difference", **labels),
        net_return=view.find_first("return_on_investment", **labels),
        is_per_member=True,
    )
