"""Classify the course of an effect over time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from carecurve.models.coefficients import TTest
from carecurve.results.estimates import compute_critical_value
from carecurve.results.verdicts import Direction

Evidence = Mapping[str, TTest]
"""The test of each contrast from `build_evidence_contrasts`, with effects by time in time order."""

DECLINING_PATTERNS = ("catching_up", "inevitable_decline", "declining")
TIME_EFFECT_PREFIX = "effect_"
# Evidence of this name alone determines the classification.
PRIMARY_EFFECT = "primary_effect"


class DecisionRule(NamedTuple):
    """The direction of benefit, and the two-sided significance levels of a verdict."""

    better: str
    alpha: float
    """The level of the tests that describe the course of an effect."""
    joint_alpha: float | None = None
    """The level at which one effect supports a claim. None selects the paper's rule."""
    noninferiority_margin: float | None = None
    """The largest acceptable loss in the primary effect, on the scale of its evidence."""


class Classification(NamedTuple):
    """The conclusion that a `DecisionRule` draws from the evidence."""

    pattern: str
    direction: Direction
    summary_name: str = "initial_effect"
    """The name of the evidence that summarizes the effect."""
    harm_name: str | None = None
    """The name of a significant harmful effect that accompanies a benefit."""
    delayed_onset_name: str | None = None
    """The name of the first significant effect of a delayed benefit, if not `summary_name`."""


def get_benefit_sign(better: str) -> int:
    """Return the sign of a beneficial effect, for a value of the `better` option."""
    return 1 if better == "higher" else -1


def is_effect_name(name: str) -> bool:
    """Return whether the evidence `name` is in the family of effects that can support a claim."""
    return name.startswith(TIME_EFFECT_PREFIX) or name in ("initial_effect", "average_effect")


def compute_significant_sign(test: TTest, better: str, alpha: float) -> int:
    """Return 1 for a benefit or -1 for a harm that is significant at `alpha`, and otherwise 0."""
    margin = compute_critical_value(float(test.df), alpha) * test.std_error
    if abs(test.estimate) > margin:
        return int(np.sign(get_benefit_sign(better) * test.estimate))
    return 0


def list_significant_effects(evidence: Evidence, better: str, alpha: float, sign: int) -> list[str]:
    """Return the names of the effects whose `compute_significant_sign` is `sign`."""
    return [
        name
        for name, test in evidence.items()
        if is_effect_name(name) and compute_significant_sign(test, better, alpha) == sign
    ]


def classify_pattern(evidence: Evidence, better: str, alpha: float) -> str:
    """Return the pattern, by the rules that follow eq. 9b of the paper."""
    initial_sign = compute_significant_sign(evidence["initial_effect"], better, alpha)
    last_sign = compute_significant_sign(evidence["last_effect"], better, alpha)
    if initial_sign > 0:
        return _classify_course(evidence, better, alpha)
    if last_sign > 0:
        return "delayed"
    return "harmful" if min(initial_sign, last_sign) < 0 else "no_clear_effect"


def _classify_course(evidence: Evidence, better: str, alpha: float) -> str:
    """Return the pattern of an established benefit, from its growth effect."""
    change_sign = compute_significant_sign(evidence["growth_effect"], better, alpha)
    if change_sign >= 0:
        return "increasing" if change_sign else "constant"
    control_improvement = get_benefit_sign(better) * evidence["control_growth"].estimate
    program_improvement = get_benefit_sign(better) * evidence["program_growth"].estimate
    program_sign = compute_significant_sign(evidence["program_growth"], better, alpha)
    if control_improvement > 0 and program_sign >= 0:
        return "catching_up"
    is_worsening = control_improvement < 0 and program_improvement < 0
    return "inevitable_decline" if is_worsening else "declining"


def classify_evidence(evidence: Evidence, rule: DecisionRule) -> Classification:
    """Return the conclusion of `rule`. A claim needs an effect significant at `joint_alpha`."""
    if PRIMARY_EFFECT in evidence:
        return _classify_primary_effect(evidence[PRIMARY_EFFECT], rule)
    if rule.joint_alpha is None:
        return _classify_by_published_rule(evidence, rule)
    benefit_names = list_significant_effects(evidence, rule.better, rule.joint_alpha, 1)
    harm_names = list_significant_effects(evidence, rule.better, rule.joint_alpha, -1)
    if not benefit_names:
        if harm_names:
            return Classification("harmful", "harm", harm_names[0])
        return Classification("no_clear_effect", "unclear")
    if not harm_names:
        return _classify_benefit(evidence, rule, rule.joint_alpha)
    pattern = classify_pattern(evidence, rule.better, rule.alpha)
    if pattern not in DECLINING_PATTERNS:
        pattern = "mixed"
    largest_harm_name = max(harm_names, key=lambda name: abs(float(evidence[name].estimate)))
    return Classification(pattern, "unclear", benefit_names[0], largest_harm_name)


def _classify_primary_effect(test: TTest, rule: DecisionRule) -> Classification:
    """Test for non-inferiority and for superiority. They are nested, so neither is adjusted."""
    alpha = rule.joint_alpha or rule.alpha
    sign = compute_significant_sign(test, rule.better, alpha)
    if sign > 0:
        return Classification("benefit", "benefit", PRIMARY_EFFECT)
    if margin := rule.noninferiority_margin:
        shifted = test._replace(estimate=test.estimate + get_benefit_sign(rule.better) * margin)
        if compute_significant_sign(shifted, rule.better, alpha) > 0:
            return Classification("noninferior", "unclear", PRIMARY_EFFECT)
    if sign < 0:
        return Classification("harmful", "harm", PRIMARY_EFFECT)
    pattern = "noninferiority_not_shown" if margin else "no_clear_effect"
    return Classification(pattern, "unclear", PRIMARY_EFFECT)


def _classify_by_published_rule(evidence: Evidence, rule: DecisionRule) -> Classification:
    pattern = classify_pattern(evidence, rule.better, rule.alpha)
    if pattern == "no_clear_effect":
        return Classification(pattern, "unclear")
    if pattern == "harmful":
        return Classification(pattern, "harm")
    summary_name = "last_effect" if pattern == "delayed" else "initial_effect"
    return Classification(pattern, "benefit", summary_name)


def _classify_benefit(evidence: Evidence, rule: DecisionRule, joint_alpha: float) -> Classification:
    alpha = max(rule.alpha, joint_alpha)
    onset_name = list_significant_effects(evidence, rule.better, alpha, 1)[0]
    # A slope can miss a rise and fall. The peak is selected from many times, hence `joint_alpha`.
    has_decline_from_peak = "change_from_peak" in evidence and (
        compute_significant_sign(evidence["change_from_peak"], rule.better, joint_alpha) < 0
    )
    pattern = _classify_course(evidence, rule.better, alpha)
    if has_decline_from_peak:
        # The arms' growth rates explain a decline only if the growth effect shows it.
        pattern = pattern if pattern in DECLINING_PATTERNS else "declining"
    elif classify_pattern(evidence, rule.better, alpha) == "delayed":
        return Classification("delayed", "benefit", "last_effect", delayed_onset_name=onset_name)
    return Classification(pattern, "benefit", onset_name)
