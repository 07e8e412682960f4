"""The verdict of a rollout: whether it worked, from when, and whether it lasted."""

from collections.abc import Sequence
from dataclasses import dataclass

from carecurve.analyses.rollout.effects import Effects
from carecurve.analyses.rollout.preparation import ARM_NAME
from carecurve.analyses.rollout.wording import EffectLabels
from carecurve.results.checks import Finding
from carecurve.results.estimates import ALPHA, Estimate
from carecurve.results.formatting import format_multiplicity_note
from carecurve.results.verdicts import Verdict, classify_direction

# The stricter level, over alpha, of the tests that give a second chance to find a fade: from an
# onset that the data selected, and after an early benefit that leaves no clear average.
SECONDARY_ALPHA_RATIO = 0.1
# An effect below this fraction of the largest one is rounding error, as in data without noise.
RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Course:
    """The pattern of the effect over time, before any check."""

    pattern: str
    claim: Estimate | None = None
    """The significant effect on which the pattern rests."""
    onset: float | None = None
    fade: Estimate | None = None
    """The slope within cohorts, if the pattern is declining."""


def classify_course(effects: Effects, benefit_sign: int, alpha: float = ALPHA) -> Course:
    """Return the pattern of `effects`. `benefit_sign` is the sign of a beneficial effect.

    Trends are slopes within cohorts. For proportional trends, a change counts only if it is
    significant both in the outcome's units and relative to its expected level.
    """
    tolerance = RELATIVE_TOLERANCE * abs(effects.values).max()

    def compute_sign(estimate: Estimate | None, level: float = alpha) -> int:
        if estimate is None or abs(estimate.estimate or 0) <= tolerance:
            return 0
        if (estimate.p_value or 0) >= level:
            return 0
        return benefit_sign if (estimate.estimate or 0) > 0 else -benefit_sign

    def compute_trend_sign(start: float, level: float = alpha) -> int:
        sign = compute_sign(effects.find_estimate("trend", start), level)
        relative_trend = effects.find_estimate("relative_trend", start)
        return sign if relative_trend is None or compute_sign(relative_trend, level) == sign else 0

    average = effects.get_estimate("average_effect")
    trend_starts = [effects.keys[index].time or 0.0 for index in effects.find_indices("trend")]
    if compute_sign(average) < 0:
        return Course("harmful", average)
    if compute_sign(average) == 0:
        initial = effects.get_estimate("initial_effect")
        level = SECONDARY_ALPHA_RATIO * alpha
        has_fade = bool(trend_starts) and compute_trend_sign(trend_starts[0], level) < 0
        if has_fade and compute_sign(initial, level) > 0:
            fade = effects.get_estimate("growth_effect")
            return Course("declining", initial, trend_starts[0], fade)
        return Course("no_clear_effect")
    onset = next(
        (row.time for row in effects.build_band(alpha) if _is_clear_benefit(row, benefit_sign)),
        None,
    )
    if not trend_starts:
        return Course("benefit", average, onset)
    onset_start = max(start for start in trend_starts if start <= max(onset or 0, trend_starts[0]))
    for start, level in ((trend_starts[0], alpha), (onset_start, SECONDARY_ALPHA_RATIO * alpha)):
        if compute_trend_sign(start, level) < 0:
            return Course("declining", average, onset, effects.find_estimate("trend", start))
    if compute_trend_sign(trend_starts[0]) > 0:
        return Course("increasing" if onset == trend_starts[0] else "delayed", average, onset)
    return Course("constant", average, onset)


def _is_clear_benefit(row: Estimate, benefit_sign: int) -> bool:
    return all(benefit_sign * (limit or 0) > 0 for limit in (row.conf_low, row.conf_high))


def build_verdict(
    course: Course,
    findings: Sequence[Finding],
    effects: Effects,
    labels: EffectLabels,
    comparison_count: int = 1,
) -> Verdict:
    """Return the verdict of `course`, which is inconclusive if one of `findings` is decisive."""
    index = effects.find_indices("average_effect")[0]
    average = effects.build_estimate(index, arm=ARM_NAME, method="robust")
    if cause := next((finding.check for finding in findings if finding.is_decisive), None):
        text = f"These data cannot show whether the program changed {labels.subject}. {cause.text}"
        return Verdict(ARM_NAME, None, "inconclusive", text, "unclear", effect=average)
    conclusion = "had no clear effect on"
    if course.claim is not None:
        conclusion = "lowered" if (course.claim.estimate or 0) < 0 else "raised"
    denominator = f" {labels.denominator}" if labels.denominator else ""
    sentences = [
        f"The program {conclusion} {labels.subject}.",
        f"Over all treated periods, the average effect{denominator} was "
        f"{labels.format_difference(average)}.",
    ]
    if course.onset is not None:
        sentences.append(f"The benefit was first clear in {labels.format_onset(course.onset)}.")
    sentences += _describe_persistence(course, effects, labels)
    return Verdict(
        ARM_NAME,
        None,
        course.pattern,
        " ".join(sentences) + format_multiplicity_note(comparison_count),
        classify_direction(course.pattern),
        course.onset,
        average,
    )


def _describe_persistence(course: Course, effects: Effects, labels: EffectLabels) -> list[str]:
    if course.pattern == "benefit":
        return ["No cohort has two treated periods, so whether it lasts is unknown."]
    descriptions = {
        "declining": "It then faded",
        "increasing": "It then grew",
        "delayed": "It built up over time",
        "constant": "It showed no clear fading",
    }
    slope = course.fade or effects.find_estimate("growth_effect")
    if course.pattern not in descriptions or slope is None:
        return []
    return [f"{descriptions[course.pattern]}: the effect moved {labels.format_slope(slope)}."]
