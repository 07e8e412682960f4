"""The first page of an `outcomes` result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from carecurve.analyses.outcomes.patterns import DECLINING_PATTERNS
from carecurve.report.executive_summary import (
    Answer,
    KeyFigure,
    SummaryCard,
    build_key_figure,
    build_timing_answers,
    format_arm_subject,
)
from carecurve.report.views.outcomes.scales import (
    convert_for_display,
    format_effect_label,
    format_timing,
    list_interaction_tests,
)
from carecurve.results.estimates import Estimate
from carecurve.results.rounding import format_rounded, format_rounded_percent, transform_estimate
from carecurve.results.verdicts import Verdict

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

STATUSES = {"noninferior": "Non-inferior", "noninferiority_not_shown": "Non-inferiority not shown"}
FOOTNOTES = {
    "identity": "A difference is the program's value minus the control's.",
    "log": "A rate ratio divides the program's event rate by the control's: 1 means no effect.",
    "logit": (
        "A risk difference is the program's chance minus the control's, and a risk ratio divides "
        "them. A patient's odds ratio compares the odds for one patient in the two arms."
    ),
}


def build_outcome_card(view: OutcomeView, verdict: Verdict, statement: str) -> SummaryCard:
    """Return the card of `verdict`. `statement` is the headline if no one size describes it."""
    effect = _select_effect(view, verdict)
    headline = statement
    if effect is not None and not view.options.adherence:
        headline = _format_headline(view, verdict, effect) or statement
    timing_answers = build_timing_answers(verdict, view.options.time_unit)
    return SummaryCard(
        headline,
        figures=list(dict.fromkeys(_iterate_figures(view, verdict, effect))),
        answers=[
            *([] if view.has_primary_estimand else timing_answers),
            *_iterate_size_answers(view, verdict, effect),
            *_iterate_subgroup_answers(view, verdict),
        ],
        status=STATUSES.get(verdict.pattern, ""),
    )


def _find_effect(
    view: OutcomeView, term: str, arm: str | None, time: float | None = None
) -> Estimate | None:
    return view.find_first(term, arm=arm, time=time, method=view.primary_model)


def _select_effect(view: OutcomeView, verdict: Verdict) -> Estimate | None:
    """Return the link-scale effect that the headline describes, unless it is hidden."""
    average = _find_effect(view, "average_effect", verdict.arm)
    if (cited := verdict.effect) is None or "average" in cited.term:
        return average
    if not view.has_primary_estimand and average is not None:
        is_pooled_claim = view.link == "log" and _compute_sign(average) == _get_claim_sign(
            view, verdict
        )
        if verdict.pattern == "no_clear_effect" or is_pooled_claim:
            return average
    return _find_effect(view, "effect", verdict.arm, cited.time) or (
        _find_effect(view, "initial_effect", verdict.arm)
        if cited.time == view.initial_period
        else None
    )


def _compute_sign(effect: Estimate) -> int:
    """Return the sign of the difference `effect` if its interval excludes 0, and otherwise 0."""
    return ((effect.conf_low or 0) > 0) - ((effect.conf_high or 0) < 0)


def _get_claim_sign(view: OutcomeView, verdict: Verdict) -> int:
    """Return the sign of the effect that `verdict` claims, or 0 without a claim."""
    sign = {"benefit": 1, "harm": -1}.get(str(verdict.direction), 0)
    return sign if view.options.better == "higher" else -sign


def _find_risk_term(view: OutcomeView, term: str, effect: Estimate) -> Estimate | None:
    """Return the marginal `term` of a binary outcome at the time of `effect`."""
    if effect.term == "average_effect":
        return _find_effect(view, f"average_{term}", effect.arm)
    return _find_effect(view, term, effect.arm, effect.time)


def _format_headline(view: OutcomeView, verdict: Verdict, effect: Estimate) -> str | None:
    subject = format_arm_subject(verdict.arm)
    control = view.options.control
    timing = format_timing(view, effect)
    if verdict.pattern in STATUSES:
        margin = _format_margin(view)
        if verdict.pattern == "noninferior":
            return f"{subject} did no worse than {control} by more than {margin} {timing}."
        return f"{subject} could be worse than {control} by more than {margin} {timing}."
    if verdict.pattern == "no_clear_effect":
        outcome = _name_outcome(view)
        return f"{subject} made no clear difference to {outcome} {timing}, compared with {control}."
    sign = _get_claim_sign(view, verdict)
    if not sign or sign * (effect.estimate or 0) <= 0:
        return None
    quantity, size = _describe_change(view, effect, sign)
    fading = ", but the lead shrank over time" if verdict.pattern in DECLINING_PATTERNS else ""
    verb = "raised" if sign > 0 else "lowered"
    return f"{subject} {verb} {quantity} by {size} {timing}, compared with {control}{fading}."


def _name_outcome(view: OutcomeView) -> str:
    """Return the outcome's column as a noun phrase. The default name needs an article."""
    return "the outcome" if view.options.outcome == "outcome" else view.options.outcome


def _format_margin(view: OutcomeView) -> str:
    margin = view.options.noninferiority_margin or 0
    if view.options.outcome_type == "binary":
        return f"{100 * margin:g} percentage points"
    if view.link == "identity":
        return f"{margin:g} points"
    return f"{100 * abs(margin - 1):.3g}% in the {'rate' if view.link == 'log' else 'odds'}"


def _describe_change(view: OutcomeView, effect: Estimate, sign: int) -> tuple[str, str]:
    """Return the quantity that `effect` changes, and the size of the change in direction `sign`."""
    outcome = _name_outcome(view)
    if view.link == "identity":
        return outcome, f"{format_rounded(transform_estimate(effect, sign))[0]} points"
    event = f"that {outcome} is {view.diagnostics.event_label}"
    difference = _find_risk_term(view, "risk_difference", effect)
    if difference is not None and _compute_sign(difference) == sign:
        points, _ = format_rounded(transform_estimate(difference, 100 * sign))
        return f"the chance {event}", f"{points} percentage points"
    change = transform_estimate(effect.exponentiate_values(), sign, -sign)
    quantity = f"the rate of {outcome}" if view.link == "log" else f"a patient's odds {event}"
    return quantity, format_rounded(change, _format_percent)[0]


def _format_percent(proportion: float, step: float) -> str:
    # A step of 10 points would state a fall of 96% as one of 100%.
    return format_rounded_percent(proportion, min(step, 0.01))


def _iterate_figures(
    view: OutcomeView, verdict: Verdict, effect: Estimate | None
) -> Iterator[KeyFigure]:
    """Yield the figures of `effect` and, without a primary estimand, the course around it."""
    if view.primary_model == "kendall":
        effect = _find_effect(view, "tau_difference", verdict.arm)
    if effect is None:
        return
    by_time = view.record.find("effect", arm=verdict.arm, method=view.primary_model)
    effects = [effect]
    if len(by_time) > 1 and not view.has_primary_estimand:
        effects += [
            by_time[0],
            by_time[-1],
            *filter(None, [_find_effect(view, "average_effect", verdict.arm)]),
        ]
    for index, row in enumerate(effects):
        timing = format_timing(view, row)
        difference = _find_risk_term(view, "risk_difference", row)
        if difference is None:
            yield build_key_figure(format_effect_label(view, row), convert_for_display(view, row))
            continue
        points = transform_estimate(difference, 100)
        yield build_key_figure(f"Risk difference {timing}, % points", points)
        if index == 0 and (ratio := _find_risk_term(view, "risk_ratio", row)):
            yield build_key_figure(f"Risk ratio {timing}", ratio)


def _iterate_size_answers(
    view: OutcomeView, verdict: Verdict, effect: Estimate | None
) -> Iterator[Answer]:
    """Yield the largest benefit that an unclear result allows."""
    if verdict.pattern != "no_clear_effect" or effect is None or view.options.adherence:
        return
    sign = 1 if view.options.better == "higher" else -1
    difference = _find_risk_term(view, "risk_difference", effect)
    row = difference or effect
    limit = row.conf_high if sign > 0 else row.conf_low
    if limit is None or sign * limit <= 0:
        return
    bound = replace(row, estimate=limit)
    if difference is None:
        _, size = _describe_change(view, bound, sign)
    else:
        size = f"{format_rounded(transform_estimate(bound, 100 * sign))[0]} percentage points"
    if view.is_logit and difference is None:
        size += " in the odds"
    yield Answer(
        "What could be missed?", f"A benefit of up to {size} {format_timing(view, effect)}"
    )


def _iterate_subgroup_answers(view: OutcomeView, verdict: Verdict) -> Iterator[Answer]:
    """Yield which subgroup variables modify the effect, with Bonferroni's correction."""
    tests = [test for test in list_interaction_tests(view) if test.p_value is not None]
    arm_tests = [test for test in tests if test.arm == verdict.arm]
    if not arm_tests:
        return
    alpha = view.options.alpha / len(tests)
    names = [test.variable or "subgroup" for test in arm_tests if (test.p_value or 0) < alpha]
    text = f"The effect differs by {' and '.join(names)}"
    if not names:
        variables = " or ".join(test.variable or "subgroup" for test in arm_tests)
        text = f"No clear difference by {variables}"
    yield Answer("For whom?", text)
