"""Build the verdict of an outcome comparison, and state it in sentences."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from carecurve.analyses.outcomes.comparisons import Comparison
from carecurve.analyses.outcomes.effects import estimate_catch_up_time
from carecurve.analyses.outcomes.families import POISSON
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.patterns import (
    DECLINING_PATTERNS,
    compute_significant_sign,
    get_benefit_sign,
    list_significant_effects,
)
from carecurve.analyses.outcomes.primary_verdicts import format_primary_comparison
from carecurve.analyses.outcomes.scales import (
    convert_to_stated_scale,
    format_confidence_level,
    get_effect_noun,
)
from carecurve.results.checks import Finding
from carecurve.results.estimates import Estimate, compute_critical_value
from carecurve.results.formatting import (
    format_interval,
    format_multiplicity_note,
    format_number,
    format_time_point,
    format_time_unit,
)
from carecurve.results.verdicts import Verdict

# The paper tests for a declining or constant effect first, and for growth only without one.
NON_GROWTH_PATTERNS = ("constant", *DECLINING_PATTERNS)
_BENEFIT_CLAUSE = "{program} did better than {control} by {start}"
PATTERN_TEMPLATES = {
    "benefit": _BENEFIT_CLAUSE + ". One follow-up cannot show whether that lasts.",
    "increasing": _BENEFIT_CLAUSE + ", and the lead grew.",
    "constant": _BENEFIT_CLAUSE + ", with no clear change in the lead after that.",
    "catching_up": _BENEFIT_CLAUSE + ", but the lead shrank as {control} caught up.",
    "inevitable_decline": _BENEFIT_CLAUSE + ", but then both worsened and the lead shrank.",
    "declining": _BENEFIT_CLAUSE + ", but the lead shrank.",
    "delayed": "{program} had no clear lead at {start}, but did better than {control} by {end}.",
    "mixed": "{program} did better than {control} at some times, and worse at others.",
    "harmful": "{program} did worse than {control}.",
    "no_clear_effect": "{program} showed no clear difference from {control}.",
}
TAU_PHRASES = {
    "increasing": "improved more steadily than",
    "harmful": "improved less steadily than",
}


def build_verdict(
    comparison: Comparison,
    findings: Sequence[Finding],
    comparison_count: int,
    options: OutcomeOptions,
) -> Verdict:
    """Return the verdict on `comparison`: inconclusive if one of `findings` on it is decisive."""
    arm_name = comparison.fit.arms[comparison.arm]
    causes = [
        finding.check.text
        for finding in findings
        if finding.is_decisive and finding.check.arm in (None, arm_name)
    ]
    if causes:
        program, control = comparison.format_group_names(options)
        text = f"{program} against {control} is inconclusive. {causes[0]}"
        return Verdict(arm_name, None, "inconclusive", text, direction="unclear")
    pattern, direction, *_ = comparison.classification
    if primary := comparison.primary:
        text = (
            format_primary_comparison(comparison, primary, options)
            + _format_equivalence(comparison, comparison_count, options)
            + format_multiplicity_note(comparison_count)
        )
        return Verdict(arm_name, None, pattern, text, direction, effect=primary.estimate)
    if pattern == "increasing" and comparison.has_single_follow_up:
        pattern = "benefit"
    effect = None
    if comparison.fit.specification.trajectory.is_rank_summary:
        text = _format_tau_comparison(comparison, options)
    else:
        effect = _build_summary_effect(comparison)
        text = (
            _format_comparison(comparison, pattern, options)
            + _format_details(comparison, options)
            + _format_unadjusted_effect(comparison, options)
            + _format_equivalence(comparison, comparison_count, options)
        )
    return Verdict(
        arm=arm_name,
        subgroup=None,
        pattern=pattern,
        text=text + format_multiplicity_note(comparison_count),
        direction=direction,
        onset=_get_onset(comparison) if effect and direction == "benefit" else None,
        effect=effect,
    )


def append_growth_verdict(verdict: Verdict, growth_verdict: Verdict, is_published: bool) -> Verdict:
    """Return `verdict` with a sentence on whether the growth model applies."""
    if verdict.pattern in NON_GROWTH_PATTERNS:
        return replace(verdict, text=f"{verdict.text} Growth models would misread this shape.")
    # The growth model's test is outside the joint limits, so it must not add a claim.
    is_consistent = verdict.direction == growth_verdict.direction
    if is_published or (is_consistent and verdict.pattern not in ("inconclusive", "mixed")):
        sentence = "With no declining or constant effect, the growth model applies:"
        return replace(verdict, text=f"{verdict.text} {sentence} {growth_verdict.text}")
    return verdict


def _get_onset(comparison: Comparison) -> float:
    classification = comparison.classification
    name = classification.delayed_onset_name or classification.summary_name
    return comparison.get_effect_time(name)


def _build_summary_effect(comparison: Comparison) -> Estimate:
    """Return the effect that summarizes the pattern, labeled as in the table, with its time."""
    name = comparison.classification.summary_name
    trajectory = comparison.fit.specification.trajectory
    is_table_term = name == "average_effect" or (
        name == "initial_effect" and trajectory.has_initial_change
    )
    effect = comparison.fit.build_estimate(
        name if is_table_term else "effect",
        comparison.evidence[name],
        arm=comparison.fit.arms[comparison.arm],
        time=comparison.get_effect_time(name),
    )
    return convert_to_stated_scale(comparison.fit, effect)


def _format_time(comparison: Comparison, name: str, options: OutcomeOptions) -> str:
    return format_time_point(comparison.get_effect_time(name), options.time_unit)


def _format_timing(comparison: Comparison, name: str, options: OutcomeOptions) -> str:
    if name == "average_effect":
        return "on average"
    return f"at {_format_time(comparison, name, options)}"


def _format_tau_comparison(comparison: Comparison, options: OutcomeOptions) -> str:
    program, control = comparison.format_group_names(options)
    phrase = TAU_PHRASES.get(
        comparison.classification.pattern, "showed no clear difference in trend from"
    )
    tau_difference = comparison.format_evidence("initial_effect")
    return (
        f"{program} {phrase} {control}: tau differs by {tau_difference}. Tau cannot see a lead "
        "that came at once."
    )


def _format_comparison(comparison: Comparison, pattern: str, options: OutcomeOptions) -> str:
    name = comparison.classification.summary_name
    if comparison.get_effect_time(name) == comparison.times[-1] and name != "average_effect":
        name = "initial_effect"  # The last effect has a sentence of its own.
    program, control = comparison.format_group_names(options)
    text = PATTERN_TEMPLATES[pattern].format(
        program=program,
        control=control,
        start=_format_time(comparison, name, options),
        end=format_time_point(_get_onset(comparison), options.time_unit),
    )
    specification = comparison.fit.specification
    family = specification.family
    subject = f"The {get_effect_noun(comparison.fit)}"
    if family.has_thresholds:
        subject += f" {family.unit_label}"
    timing = _format_timing(comparison, name, options)
    text += f" {subject} is {comparison.format_evidence(name)} {timing}"
    # One slope would misdescribe per-visit effects, which need not be linear.
    if not (comparison.has_single_follow_up or specification.trajectory.is_saturated):
        growth_effect = comparison.format_evidence("growth_effect")
        verb = "is multiplied" if family is POISSON else "changes"
        text += f", and {verb} by {growth_effect} per {format_time_unit(options.time_unit)}"
    if family is POISSON and name != "average_effect" and not comparison.has_single_follow_up:
        text += f". Pooled over follow-up it is {comparison.format_evidence('average_effect')}"
    return f"{text}."


def _format_details(comparison: Comparison, options: OutcomeOptions) -> str:
    """Return the sentences that are specific to the pattern, if any."""
    pattern = comparison.classification.pattern
    harm_name = comparison.classification.harm_name
    trajectory = comparison.fit.specification.trajectory
    noun = get_effect_noun(comparison.fit)
    text = ""
    if harm_name is not None:
        link = "with a rate ratio of" if noun == "rate ratio" else "by"
        text += (
            f" It clearly did worse {_format_timing(comparison, harm_name, options)}, {link} "
            f"{comparison.format_evidence(harm_name)}."
        )
    has_last_effect = trajectory.is_saturated or pattern in ("delayed", "harmful", "mixed")
    if has_last_effect and not comparison.has_single_follow_up:
        end = _format_time(comparison, "last_effect", options)
        text += f" At {end} the {noun} is {comparison.format_evidence('last_effect')}."
    if pattern == "constant" and not comparison.has_single_follow_up:
        text += _format_decline_bound(comparison)
    if pattern in DECLINING_PATTERNS and trajectory.has_initial_change:
        catch_up = estimate_catch_up_time(comparison.fit, comparison.arm)
        catch_up_time = catch_up.estimate or 0
        caveat = ", which is past the data" if catch_up_time > comparison.times[-1] else ""
        text += (
            " At that rate the lead is gone at "
            f"{format_time_point(catch_up_time, options.time_unit)} "
            f"({format_confidence_level(comparison.fit.alpha)} interval "
            f"{format_interval(catch_up)}){caveat}."
        )
    return text


def _format_unadjusted_effect(comparison: Comparison, options: OutcomeOptions) -> str:
    """Account for an interval in the table that excludes 0 in a direction that is not claimed."""
    if options.published or comparison.classification.harm_name is not None:
        return ""
    alpha = comparison.fit.alpha
    names = [
        name
        for sign in (1, -1)
        if sign != comparison.claim_sign
        for name in list_significant_effects(comparison.evidence, options.better, alpha, sign)
    ]
    has_unadjusted_growth = comparison.classification.pattern == "constant" and (
        compute_significant_sign(comparison.evidence["growth_effect"], options.better, alpha) != 0
    )
    if names:
        name = names[0]
        subject = (
            f"The {get_effect_noun(comparison.fit)} {_format_timing(comparison, name, options)}"
        )
    elif has_unadjusted_growth:
        name = "growth_effect"
        subject = f"The change per {format_time_unit(options.time_unit)}"
    else:
        return ""
    estimate = comparison.format_evidence(name)
    return f" {subject}, {estimate}, is not clear after adjusting for multiple tests."


def _format_decline_bound(comparison: Comparison) -> str:
    """State the largest decline in the interval: nonsignificance does not show equivalence."""
    growth_effect, std_error, df = map(float, comparison.evidence["growth_effect"])
    decline_rate = -get_benefit_sign(comparison.rule.better) * growth_effect
    max_rate = decline_rate + compute_critical_value(df, comparison.fit.alpha) * std_error
    if max_rate <= 0:
        return ""
    max_decline = max_rate * float(np.ptp(comparison.times))
    if comparison.fit.specification.family is POISSON:
        factor = format_number(np.exp(max_decline))
        return f" The data still allow it to weaken by a factor of up to {factor} over follow-up."
    return f" The data still allow a decline of up to {format_number(max_decline)} over follow-up."


def _format_equivalence(
    comparison: Comparison, comparison_count: int, options: OutcomeOptions
) -> str:
    """State the result of two one-sided tests that the change is within `options.margin`."""
    if not options.margin or comparison.has_single_follow_up:
        return ""
    growth_effect, std_error, df = map(float, comparison.evidence["growth_effect"])
    critical_value = compute_critical_value(df, 2 * comparison.fit.alpha / comparison_count)
    max_change = (abs(growth_effect) + critical_value * std_error) * np.ptp(comparison.times)
    conclusion = "is shown" if max_change < options.margin else "is not shown"
    return f" Equivalence {conclusion}: that the lead changes by less than {options.margin:g}."
