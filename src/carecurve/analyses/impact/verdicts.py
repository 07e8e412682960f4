"""The verdict of an impact analysis: its classification, then its sentences."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from carecurve.analyses.impact.counterfactual import Effect
from carecurve.analyses.impact.trajectory import fit_trajectory
from carecurve.analyses.savings_patterns import SavingsCourse, classify_savings_course
from carecurve.results.checks import Finding
from carecurve.results.estimates import ALPHA, Estimate
from carecurve.results.formatting import (
    format_dollar_change,
    format_dollars,
    format_multiplicity_note,
    format_percent,
)
from carecurve.results.rounding import describe_saving
from carecurve.results.verdicts import Verdict, classify_direction

COURSE_SENTENCES = {
    "constant": "The saving shows no clear growth or fading.",
    "increasing": "The saving grows over time.",
    "delayed": "The saving builds up over time.",
    "declining": "The saving fades over time.",
}


@dataclass(frozen=True)
class Conclusion:
    pattern: str
    course: SavingsCourse | None = None
    reason: str = ""
    """Why the pattern is inconclusive, and what would settle it."""


def classify_effect(
    effect: Effect, findings: Iterable[Finding], alpha: float = ALPHA
) -> Conclusion:
    """The average effect is the verdict's only test, so its type I error rate is `alpha`."""
    if failure := next((finding for finding in findings if finding.is_decisive), None):
        return Conclusion("inconclusive", reason=failure.check.text)
    sign = effect.compute_sign(alpha)
    if sign >= 0:
        return Conclusion("harmful" if sign else "no_clear_effect")
    trajectory = fit_trajectory(effect)
    course = classify_savings_course(
        [trajectory.relative_differences], effect.totals.uncertainty, trajectory.months, alpha
    )
    return Conclusion(course.pattern, course)


def build_verdict(
    conclusion: Conclusion, estimates: Iterable[Estimate], comparison_count: int = 1
) -> Verdict:
    """Return the verdict for labeled `estimates` of one arm and subgroup."""
    estimates = list(estimates)
    terms = {estimate.term: estimate for estimate in estimates if estimate.method == "robust"}
    difference = terms["average_pmpm_difference"]
    if conclusion.pattern == "inconclusive":
        sentences = [
            f"These data cannot show whether {difference.arm} changed costs.",
            conclusion.reason,
        ]
    else:
        pre_post = next((row for row in estimates if row.method == "pre_post"), None)
        sentences = [
            *_describe_effect(conclusion, terms),
            *_describe_net_result(terms),
            *([_describe_pre_post(pre_post, terms["regression_to_mean"])] if pre_post else []),
        ]
    return Verdict(
        arm=difference.arm,
        subgroup=difference.subgroup,
        pattern=conclusion.pattern,
        text=" ".join(sentences) + format_multiplicity_note(comparison_count),
        direction=classify_direction(conclusion.pattern),
        onset=conclusion.course.onset if conclusion.course else None,
        effect=difference,
    )


def _describe_effect(conclusion: Conclusion, terms: Mapping[str, Estimate]) -> list[str]:
    difference = terms["average_pmpm_difference"]
    claims = {
        "harmful": "cost more than expected",
        "no_clear_effect": "shows no clear change in costs",
    }
    change = (terms["average_ratio"].estimate or 0) - 1
    sentences = [
        f"{difference.arm} {claims.get(conclusion.pattern, 'saved money')}.",
        f"Against similar members, the estimate is {describe_saving(difference)} per member per "
        f"month, or {format_percent(abs(change))} of expected cost.",
        f"In total, it is {describe_saving(terms['total_difference'])}.",
    ]
    if course := conclusion.course:
        timing = "No single month is clear on its own."
        if course.onset is not None:
            timing = f"It is first clear in month {course.onset:g}."
        sentences += [COURSE_SENTENCES[course.pattern], timing]
        if len(course.excess_times):
            sentences.append(f"Costs were clearly higher in month {course.excess_times[0]:g}.")
    elif conclusion.pattern == "no_clear_effect" and "minimum_detectable_difference" in terms:
        detectable = format_dollars(terms["minimum_detectable_difference"].estimate)
        sentences.append(
            f"The study had 80% power to detect a saving of {detectable} per member per month."
        )
    return sentences


def _describe_net_result(terms: Mapping[str, Estimate]) -> list[str]:
    if "net_difference" not in terms:
        return []
    return [f"After the program's cost, it is {describe_saving(terms['net_difference'])}."]


def _describe_pre_post(pre_post: Estimate, regression: Estimate) -> str:
    return (
        "Compared with the enrollees' own previous year, cost per member per month was "
        f"{format_dollar_change(pre_post.estimate)}. Regression to the mean and trend alone would "
        f"have made it {format_dollar_change(regression.estimate)}."
    )
