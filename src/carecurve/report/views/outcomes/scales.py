"""The rows and the scale in which an `outcomes` report states its main effect."""

from __future__ import annotations

from typing import TYPE_CHECKING

from carecurve.results.diagnostics.outcomes import InteractionTest
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_time_point

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

SUBGROUP_TERMS_BY_MODEL = {"declining": "initial_effect", "kendall": "tau_difference"}


def get_subgroup_term(view: OutcomeView) -> str:
    """Return the link-scale term on which subgroups are compared."""
    if isinstance(view.options.primary_time, float):
        return "effect"
    if view.has_primary_estimand or view.link == "log":
        return "average_effect"
    return SUBGROUP_TERMS_BY_MODEL.get(view.primary_model, "average_effect")


def list_subgroup_effects(view: OutcomeView) -> list[Estimate]:
    """Return the rows of `get_subgroup_term`, overall and by subgroup, on the link scale."""
    rows = view.find_with_subgroups(get_subgroup_term(view), view.primary_model)
    if isinstance(time := view.options.primary_time, float):
        return [row for row in rows if row.time == view.find_follow_up_time(time)]
    return rows


def list_interaction_tests(view: OutcomeView) -> list[InteractionTest]:
    """Return the tests of `get_subgroup_term`: one for each subgroup variable and program arm."""
    term = get_subgroup_term(view)
    return [test for test in view.diagnostics.interaction_tests or () if test.term == term]


def format_timing(view: OutcomeView, effect: Estimate) -> str:
    """Return when `effect` applies, as in "at month 6"."""
    if "average" in effect.term or effect.term == "tau_difference":
        return "over follow-up"
    return f"at {format_time_point(effect.time or view.initial_period, view.options.time_unit)}"


def get_effect_noun(view: OutcomeView) -> str:
    """Return the name of the values of `convert_for_display`."""
    if view.primary_model == "kendall":
        return "Difference in tau"
    return {"log": "Rate ratio", "logit": "Patient's odds ratio"}.get(view.link, "Difference")


def format_effect_label(view: OutcomeView, effect: Estimate) -> str:
    """Return the name and timing of the link-scale `effect`, as `convert_for_display` gives it."""
    return f"{get_effect_noun(view)} {format_timing(view, effect)}"


def convert_for_display(view: OutcomeView, effect: Estimate) -> Estimate:
    """Return the link-scale `effect` as a ratio if it is a logarithm, and otherwise unchanged."""
    return effect if view.link == "identity" else effect.exponentiate_values()
