"""The sentences of a cost verdict, written for decision-makers."""

from collections.abc import Mapping

import numpy as np

from carecurve.analyses.costs.arm_comparison import ArmComparison, compute_sign
from carecurve.analyses.costs.contrasts import AVERAGE_TERMS, Contrast
from carecurve.analyses.costs.period_labels import PeriodLabels
from carecurve.analyses.costs.verdicts import (
    Decision,
    compute_average_sign,
    compute_significant_signs,
)
from carecurve.inference.trend_bounds import format_breakdown
from carecurve.numerics.matrices import compute_slope_weights
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import (
    format_delay,
    format_dollars,
    format_multiplicity_note,
    format_probability,
)
from carecurve.results.rounding import describe_saving


def format_inconclusive_text(comparison: ArmComparison, decision: Decision) -> str:
    """State the cause and the next step, and no saving, return or probability."""
    return (
        f"These data cannot show whether {comparison.arm_name} changed costs against "
        f"{comparison.control_name}. {decision.reason}"
    )


def format_verdict_text(
    comparison: ArmComparison,
    contrast: Contrast,
    decision: Decision,
    estimates_by_term: Mapping[str, Estimate],
    comparison_count: int,
    periods: PeriodLabels,
) -> str:
    """Describe the `decision` on `contrast`, its average size, and any net savings."""
    if decision.pattern == "inconclusive":
        return format_inconclusive_text(comparison, decision)
    is_scale_dependent = decision.direction == "unclear" and not compute_average_sign(
        contrast, comparison.alpha
    )
    is_scale_dependent &= any(
        compute_sign(estimates_by_term[term], comparison.alpha) for term in AVERAGE_TERMS.values()
    )
    text = _format_direction(comparison, contrast, decision, periods)
    if is_scale_dependent:
        text += (
            " The dollar and percentage scales do not both show one, so the answer rests on how "
            "costs would have grown anyway, which the data cannot show."
        )
    text += _format_average_difference(estimates_by_term, periods)
    # Net savings are computed on one scale, so they would claim what the verdict does not.
    if "net_difference" in estimates_by_term and not is_scale_dependent:
        text += _format_net_savings(estimates_by_term, decision, comparison.time_unit)
    if decision.bound_estimates and decision.direction != "unclear":
        text += f" {format_breakdown(decision.bound_estimates[-1].estimate)}"
    return text + format_multiplicity_note(comparison_count)


def _format_direction(
    comparison: ArmComparison, contrast: Contrast, decision: Decision, periods: PeriodLabels
) -> str:
    arm_name = comparison.arm_name
    control_name = comparison.control_name
    saving_labels, excess_labels = (
        [periods.format_period(time) for time in times]
        for times in (decision.saving_times, decision.excess_times)
    )
    lower_sentence = f" Costs were clearly lower at {saving_labels[0]}." if saving_labels else ""
    higher_sentence = f" Costs were clearly higher at {excess_labels[0]}." if excess_labels else ""
    unclear_timing = " on average over follow-up, though no single period is clear on its own."
    if decision.direction == "harm":
        timing = f", clearly so from {excess_labels[0]}." if excess_labels else unclear_timing
        return f"{arm_name} cost more than {control_name}{timing}{lower_sentence}"
    if decision.direction == "benefit":
        timing = unclear_timing
        if saving_labels:
            timing = f", clearly so from {saving_labels[0]}."
            if decision.saving_times[-1] < contrast.times[-1]:
                times = " and last at ".join(dict.fromkeys([saving_labels[0], saving_labels[-1]]))
                timing = f", clearly so {'from' if len(saving_labels) > 1 else 'at'} {times}."
        trend = _format_savings_trend(comparison, contrast, decision, periods.cost_unit)
        return f"{arm_name} saved money against {control_name}{timing}{trend}{higher_sentence}"
    # Only the published rule leaves a significant average without a direction.
    if sign := compute_average_sign(contrast, comparison.alpha):
        return (
            f"{arm_name} cost {'less' if sign < 0 else 'more'} than {control_name}{unclear_timing}"
        )
    text = f"{arm_name} shows no clear change in costs against {control_name}"
    if compute_significant_signs(contrast, np.eye(len(contrast.times)), comparison.alpha).any():
        return f"{text} over follow-up as a whole, though the arms differ in some periods."
    return text + "."


def _format_savings_trend(
    comparison: ArmComparison, contrast: Contrast, decision: Decision, cost_unit: str
) -> str:
    alpha = comparison.alpha
    if decision.pattern == "declining":
        return " The savings fade over time."
    if len(contrast.times) == 1:
        return ""
    # The first-to-last change of a least-squares line.
    change_weights = (compute_slope_weights(contrast.times) * np.ptp(contrast.times))[:, None]
    if compute_significant_signs(contrast, change_weights, alpha)[0] < 0:
        return " The savings grow over time."
    change = contrast.get_differences(comparison.trend) @ change_weights
    _, (max_decline,) = contrast.overall_uncertainty.compute_band(change, alpha)
    text = " Whether the savings grow or fade is unclear"
    if max_decline > 0:
        text += (
            f": over follow-up they could shrink by up to {format_dollars(max_decline)} {cost_unit}"
        )
    return text + "."


def _format_average_difference(
    estimates_by_term: Mapping[str, Estimate], periods: PeriodLabels
) -> str:
    options = periods.options
    average = describe_saving(estimates_by_term[AVERAGE_TERMS[options.trend]])
    text = f" On average, {periods.cost_unit}, the estimate is {average}"
    if not options.randomized and options.trend == "proportional":
        additive_average = describe_saving(estimates_by_term[AVERAGE_TERMS["additive"]])
        text += (
            f" if the arms would have grown by the same percentage, and {additive_average} if by "
            "the same dollars"
        )
    return text + "."


def _format_net_savings(
    estimates_by_term: Mapping[str, Estimate], decision: Decision, time_unit: str | None
) -> str:
    net_saving = describe_saving(estimates_by_term["net_difference"])
    probability = format_probability(estimates_by_term["chance_net_savings"].estimate or 0.0)
    text = (
        f" After fees, a member who stays enrolled gives {net_saving}, and the chance that the "
        f"program paid for itself is {probability}."
    )
    break_even_time = estimates_by_term["break_even_time"].estimate
    if break_even_time is not None and decision.direction == "benefit":
        text += (
            f" The best estimate is that it breaks even {format_delay(break_even_time, time_unit)}."
        )
    return text
