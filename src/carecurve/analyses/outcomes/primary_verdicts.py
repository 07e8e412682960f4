"""The verdict of a prespecified primary estimand."""

from carecurve.analyses.outcomes.comparisons import Comparison
from carecurve.analyses.outcomes.estimands import PrimaryEstimand
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.patterns import PRIMARY_EFFECT, compute_significant_sign
from carecurve.analyses.outcomes.scales import format_with_interval
from carecurve.results.formatting import format_time_point

PRIMARY_TEMPLATES = {
    "benefit": "{program} did better than {control} {timing}",
    "harmful": "{program} did worse than {control} {timing}",
    "no_clear_effect": "{program} showed no clear difference from {control} {timing}",
    "noninferior": "{program} was non-inferior to {control} {timing}",
    "noninferiority_not_shown": "{program} was not shown to be non-inferior to {control} {timing}",
}


def format_primary_comparison(
    comparison: Comparison, primary: PrimaryEstimand, options: OutcomeOptions
) -> str:
    """Return the conclusion on `primary`, then its estimate and its relation to any margin."""
    time = primary.estimate.time
    timing = "on average over follow-up"
    if time is not None:
        timing = f"at {format_time_point(time, options.time_unit)}"
    program, control = comparison.format_group_names(options)
    conclusion = PRIMARY_TEMPLATES[comparison.classification.pattern].format(
        program=program, control=control, timing=timing
    )
    noun = primary.noun
    estimate = primary.estimate
    if noun == "odds ratio":
        estimate = estimate.exponentiate_values()
    elif noun == "effect" and not comparison.fit.specification.family.is_linear:
        noun = f"effect {comparison.fit.specification.family.unit_label}"
    return (
        f"{conclusion}, the primary estimand. The {noun} is "
        f"{format_with_interval(estimate, comparison.fit.alpha)}."
        + _format_margin(comparison, options)
        + _format_opposite_effect(comparison, options)
    )


def _format_margin(comparison: Comparison, options: OutcomeOptions) -> str:
    if not options.noninferiority_margin:
        return ""
    margin = f"the margin of {options.noninferiority_margin:g}"
    if comparison.claim_sign <= 0:
        return f" A loss as large as {margin} is not ruled out."
    if comparison.classification.pattern == "benefit":
        return f" It is therefore also non-inferior, at {margin}."
    text = f" A loss as large as {margin} is ruled out"
    test = comparison.evidence[PRIMARY_EFFECT]
    if compute_significant_sign(test, options.better, comparison.fit.alpha) < 0:
        return f"{text}, although the interval shows a smaller loss."
    return f"{text}, but superiority is not shown."


def _format_opposite_effect(comparison: Comparison, options: OutcomeOptions) -> str:
    """Report the last effect if it contradicts a claim, which the verdict would otherwise hide."""
    last_time = comparison.times[-1]
    sign = compute_significant_sign(
        comparison.evidence["last_effect"], options.better, comparison.fit.alpha
    )
    is_primary = comparison.primary is not None and comparison.primary.estimate.time == last_time
    if is_primary or comparison.has_single_follow_up or sign * comparison.claim_sign >= 0:
        return ""
    return (
        f" At {format_time_point(last_time, options.time_unit)}, a secondary time, it did "
        f"{'better' if sign > 0 else 'worse'}: {comparison.format_evidence('last_effect')}."
    )
