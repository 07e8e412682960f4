"""Check a nonrandomized claim against the analysis that adjusts for the baseline score.

Change scores are biased if patients were selected on their baseline, and the adjusted analysis is
biased if the arms differ permanently. The data cannot show which holds, so a claim needs both.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from carecurve.analyses.outcomes.comparisons import Comparison, compare_arms
from carecurve.analyses.outcomes.families import POISSON
from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.models import fit_model
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.patterns import list_significant_effects
from carecurve.analyses.outcomes.responses import compute_log_rates, select_patients_with_baseline
from carecurve.analyses.outcomes.scales import get_effect_noun
from carecurve.analyses.outcomes.trajectories import DECLINING, VISIT_MEANS
from carecurve.core.errors import ConvergenceError, InputError
from carecurve.data.panel import Panel, Variable
from carecurve.results.checks import Finding, create_check
from carecurve.results.formatting import format_number

CHECK_NAME = "baseline_adjustment"
# The association with the baseline weakens over time, so its coefficient is a polynomial in time.
MAX_BASELINE_DEGREE = 2
RANDOMIZED_REMEDY = "If arms were assigned at random, pass --randomized."


def check_baseline_adjustment(
    panel: Panel, comparisons: Sequence[Comparison], options: OutcomeOptions, subgroup_count: int
) -> list[Finding]:
    """Return a finding for each of `comparisons` that claims a benefit or harm."""
    fit = comparisons[0].fit
    trajectory = fit.specification.trajectory
    claims = [comparison for comparison in comparisons if comparison.claim_sign]
    baseline_scores = panel.value[panel.time == 0]
    if not claims or trajectory.is_rank_summary:
        return []
    if not len(baseline_scores):
        cause = "There is no baseline, so the arms may have differed from the start. Add one."
        return [] if trajectory.is_polynomial else _reject_claims(claims, cause)
    if np.ptp(baseline_scores) == 0:
        return []  # The two analyses are identical.
    try:
        adjusted_fit = _fit_adjusted_model(panel, fit, options)
    except (InputError, ConvergenceError):
        cause = (
            "The model that adjusts for the baseline score could not be fitted, so regression to "
            "the mean is not ruled out. Add patients, or use fewer covariates."
        )
        return _reject_claims(claims, cause)
    adjusted_comparisons = compare_arms(adjusted_fit, options, options.alpha, subgroup_count)
    return [_compare_analyses(claim, adjusted_comparisons[claim.arm - 1]) for claim in claims]


def _reject_claims(claims: Sequence[Comparison], cause: str) -> list[Finding]:
    text = f"{cause} {RANDOMIZED_REMEDY}"
    return [
        Finding(create_check(CHECK_NAME, claim.fit.arms[claim.arm], None, text), is_decisive=True)
        for claim in claims
    ]


def _fit_adjusted_model(panel: Panel, fit: FittedModel, options: OutcomeOptions) -> FittedModel:
    """Fit the follow-up scores, with the baseline score as a covariate."""
    panel = select_patients_with_baseline(panel)
    is_count = fit.specification.family is POISSON
    baseline_scores = (compute_log_rates(panel) if is_count else panel.value)[
        panel.first_row_indices
    ]
    standardized = ((baseline_scores - baseline_scores.mean()) / baseline_scores.std())[
        panel.patient
    ]
    times = fit.design.curve.follow_up_times
    scaled_times = (panel.time - times.mean()) / times.max()
    baseline_terms = {
        f"baseline score * time^{degree}": Variable(standardized * scaled_times**degree)
        for degree in range(min(MAX_BASELINE_DEGREE + 1, len(times)))
    }
    if is_count:
        # Small counts regress to the mean more than large ones, so the relation is not linear.
        baseline_terms["baseline score^2"] = Variable(standardized**2)
    follow_ups = replace(panel, covariates={**panel.covariates, **baseline_terms}).filter_rows(
        panel.time > 0, None
    )
    trajectory = fit.specification.trajectory
    if trajectory.is_polynomial:
        trajectory = DECLINING if len(times) > 1 else VISIT_MEANS
    return fit_model(follow_ups, trajectory, options.replace(randomized=True), is_subgroup=True)


def _compare_analyses(claim: Comparison, adjusted: Comparison) -> Finding:
    rule = adjusted.rule
    is_confirmed = bool(
        list_significant_effects(
            adjusted.evidence, rule.better, rule.joint_alpha or rule.alpha, claim.claim_sign
        )
    )
    if claim.primary is not None:
        is_confirmed = claim.is_confirmed_by(adjusted.classification.pattern)
    average = adjusted.estimate_evidence("average_effect")
    text = (
        f"Adjusted for the baseline score, the average {get_effect_noun(claim.fit)} is "
        f"{adjusted.format_evidence('average_effect')}, against "
        f"{format_number(claim.estimate_evidence('average_effect').estimate)} from the change "
        "since baseline."
    )
    if not is_confirmed:
        finding = "differs between the arms"
        if claim.classification.pattern == "noninferior":
            finding = "is within the margin"
        text = (
            f"The change since baseline {finding}, but adjusting for the baseline score does not "
            f"confirm it, so it may be regression to the mean. {text} Select both arms by the "
            f"same rule. {RANDOMIZED_REMEDY}"
        )
    statistics = {
        name: getattr(average, name)
        for name in ("estimate", "std_error", "conf_low", "conf_high", "df", "p_value")
    }
    check = create_check(
        CHECK_NAME, claim.fit.arms[claim.arm], not is_confirmed, text, **statistics
    )
    return Finding(check, is_decisive=not is_confirmed)
