"""The tests that compare each arm with the control, and their joint significance level."""

from dataclasses import dataclass

import numpy as np

from carecurve.analyses.outcomes.estimands import PrimaryEstimand, build_primary_estimand
from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.patterns import (
    PRIMARY_EFFECT,
    TIME_EFFECT_PREFIX,
    Classification,
    DecisionRule,
    Evidence,
    classify_evidence,
    compute_significant_sign,
    get_benefit_sign,
    is_effect_name,
)
from carecurve.analyses.outcomes.scales import convert_to_stated_scale, format_with_interval
from carecurve.inference.delta_method import DeltaMethod, perturb_parameters
from carecurve.numerics.arrays import Floats
from carecurve.numerics.matrices import compute_slope_weights
from carecurve.results.estimates import Estimate

# Degrees of freedom at which Student's t equals the normal distribution in practice.
NORMAL_DF = 1e9


@dataclass(frozen=True)
class Comparison:
    """One arm's classified comparison with the control."""

    fit: FittedModel
    arm: int
    contrasts: dict[str, Floats]
    evidence: Evidence
    rule: DecisionRule
    classification: Classification
    primary: PrimaryEstimand | None = None
    """The prespecified estimand, whose test is the evidence `PRIMARY_EFFECT`."""

    @property
    def times(self) -> Floats:
        """The follow-up times at which the arms are compared."""
        return self.fit.get_compared_times(self.arm)

    @property
    def claim_sign(self) -> int:
        """1 for a claim of benefit or non-inferiority, -1 for one of harm, and otherwise 0."""
        if self.classification.pattern == "noninferior":
            return 1
        return {"benefit": 1, "harm": -1, "unclear": 0}[self.classification.direction]

    @property
    def has_single_follow_up(self) -> bool:
        """Whether the arms are compared at one visit, which shows an effect but not its course."""
        trajectory = self.fit.specification.trajectory
        return len(self.times) == 1 and not (
            trajectory.has_initial_change or trajectory.is_rank_summary
        )

    def get_effect_time(self, name: str) -> float:
        """Return the time of the effect `name`. An average covers follow-up to the last time."""
        if name == PRIMARY_EFFECT and self.primary is not None:
            return float(self.times[self.primary.is_included][-1])
        if name.startswith(TIME_EFFECT_PREFIX):
            return float(self.times[int(name.removeprefix(TIME_EFFECT_PREFIX))])
        return get_initial_time(self.fit, self.arm) if name == "initial_effect" else self.times[-1]

    def estimate_evidence(self, name: str) -> Estimate:
        """Return the evidence `name` on the scale on which verdicts state it."""
        return convert_to_stated_scale(self.fit, self.fit.build_estimate(name, self.evidence[name]))

    def format_evidence(self, name: str) -> str:
        """Return `estimate_evidence` as text, with its interval."""
        return format_with_interval(self.estimate_evidence(name), self.fit.alpha)

    def format_group_names(self, options: OutcomeOptions) -> tuple[str, str]:
        """Return the names of the program group and of the control, for a sentence."""
        arm_name = self.fit.arms[self.arm]
        if options.adherence:
            return f"Patients one point higher in {arm_name}", "the others"
        return arm_name, self.fit.arms[0]

    def is_confirmed_by(self, pattern: str) -> bool:
        """Return whether `pattern`, of another analysis of the primary effect, implies this one."""
        own_pattern = self.classification.pattern
        return pattern == own_pattern or (own_pattern, pattern) == ("noninferior", "benefit")

    def is_claim_explained(self, biases: Floats) -> bool:
        """Return whether no effect supports the claim once `biases`, by time, are subtracted."""
        if self.primary is not None:
            test = self.primary.test
            bias = biases[self.primary.is_included].mean()
            evidence = {PRIMARY_EFFECT: test._replace(estimate=test.estimate - bias)}
            pattern = classify_evidence(evidence, self.rule).pattern
            return self.claim_sign != 0 and not self.is_confirmed_by(pattern)
        bias_by_name = {f"{TIME_EFFECT_PREFIX}{index}": bias for index, bias in enumerate(biases)}
        bias_by_name["average_effect"] = biases.mean()
        alpha = self.rule.joint_alpha or self.rule.alpha
        corrected_tests = (
            self.evidence[name]._replace(estimate=self.evidence[name].estimate - bias)
            for name, bias in bias_by_name.items()
        )
        return self.claim_sign != 0 and all(
            compute_significant_sign(test, self.rule.better, alpha) != self.claim_sign
            for test in corrected_tests
        )


def compare_arms(
    fit: FittedModel, options: OutcomeOptions, family_alpha: float, subgroup_count: int
) -> list[Comparison]:
    """Compare each program arm with the control.

    Without an effect, the probability of any claim in `subgroup_count` such fits is `family_alpha`.
    """
    program_arms = range(1, len(fit.arms))
    contrasts_by_arm = {
        arm: build_evidence_contrasts(fit, arm, options.better) for arm in program_arms
    }
    primaries = {}
    if options.primary_time is not None:
        primaries = {arm: build_primary_estimand(fit, arm, options) for arm in program_arms}
    rule = DecisionRule(options.better, fit.alpha / (len(program_arms) * subgroup_count))
    if not options.published:
        # Subgroups are fitted separately, so Sidak's level is their joint level. It is
        # conservative for subgroups that overlap, and for arms that share a control.
        test_count = subgroup_count * (len(primaries) or 1)
        joint_alpha = 1 - (1 - family_alpha) ** (1 / test_count)
        if not primaries:
            effect_contrasts = [
                fit.pad_contrast(contrast)
                for contrasts in contrasts_by_arm.values()
                for name, contrast in contrasts.items()
                if is_effect_name(name)
            ]
            joint_alpha = compute_joint_alpha(
                np.array(effect_contrasts), fit.coefficients.covariance[0], joint_alpha
            )
        rule = rule._replace(joint_alpha=joint_alpha)
    return [
        _compare_arm(fit, arm, contrasts, rule, primaries.get(arm))
        for arm, contrasts in contrasts_by_arm.items()
    ]


def _compare_arm(
    fit: FittedModel,
    arm: int,
    contrasts: dict[str, Floats],
    rule: DecisionRule,
    primary: PrimaryEstimand | None,
) -> Comparison:
    evidence = {name: fit.test_contrast(contrast) for name, contrast in contrasts.items()}
    if fit.pooled_effects is not None:
        evidence["average_effect"] = fit.test_average_effect(
            fit.build_arm_weights(arm), fit.get_compared_times(arm)
        )
    if primary is not None:
        contrasts = {**contrasts, PRIMARY_EFFECT: primary.contrast}
        evidence[PRIMARY_EFFECT] = primary.test
        rule = rule._replace(noninferiority_margin=primary.margin)
    classification = classify_evidence(evidence, rule)
    return Comparison(fit, arm, contrasts, evidence, rule, classification, primary)


def compute_joint_alpha(contrasts: Floats, covariance: Floats, family_alpha: float) -> float:
    """Return the level per row of `contrasts` at which the max-t test has level `family_alpha`.

    The limit is computed on the normal scale, so that each test keeps its own degrees of freedom.
    """
    from scipy.special import ndtr

    directions = contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)
    directions = np.unique(directions.round(10), axis=0)
    effect_covariance = directions @ covariance @ directions.T
    if not (effect_covariance.diagonal() > 0).all():
        return family_alpha / len(directions)
    std_errors = np.sqrt(effect_covariance.diagonal())
    correlation = effect_covariance / np.outer(std_errors, std_errors)
    z_scores = perturb_parameters(np.zeros(len(directions)), np.eye(len(directions)))
    delta_method = DeltaMethod.from_covariance(correlation, NORMAL_DF)
    _, upper_limits = delta_method.compute_band(z_scores, family_alpha)
    return float(2 * ndtr(-upper_limits[0]))


def get_initial_time(fit: FittedModel, arm: int) -> float:
    """Return the time of the initial effect of `arm`."""
    initial_period = fit.design.curve.initial_period
    if fit.specification.trajectory.has_initial_change:
        return initial_period
    times = fit.get_compared_times(arm)
    return float(np.clip(initial_period, times[0], times[-1]))


def compute_course_weights(fit: FittedModel, times: Floats) -> tuple[Floats, Floats]:
    """Return the weights of the change coefficients for the initial change and the growth rate.

    Except in eq. 8b, these are the value at the initial period, interpolated between visits, and
    the least-squares slope of the values at `times`.
    """
    curve = fit.design.curve
    if curve.trajectory.has_initial_change:
        return np.array([1.0, 0.0]), np.array([0.0, 1.0])
    basis = curve.build_change_basis(times)
    initial_time = np.clip(curve.initial_period, times[0], times[-1])
    initial_weights = curve.build_change_basis(np.array([initial_time]))[0]
    if curve.trajectory.is_saturated:
        initial_weights = np.array([np.interp(initial_time, times, row) for row in basis.T])
    return initial_weights, compute_slope_weights(times) @ basis if len(times) > 1 else basis[0]


def build_evidence_contrasts(fit: FittedModel, arm: int, better: str) -> dict[str, Floats]:
    """Return the contrasts that determine the pattern of `arm`."""
    design = fit.design
    times = fit.get_compared_times(arm)
    basis = design.curve.build_change_basis(times)
    initial_weights, growth_weights = compute_course_weights(fit, times)
    effect_weights = {
        "initial_effect": initial_weights,
        **{f"{TIME_EFFECT_PREFIX}{index}": weights for index, weights in enumerate(basis)},
        "average_effect": basis.mean(axis=0),
        "last_effect": basis[-1],
        "growth_effect": growth_weights,
    }
    if fit.specification.trajectory.is_saturated:
        effects = [fit.test_contrast(design.build_effect_contrast(arm, row)) for row in basis]
        peak_index = np.argmax([get_benefit_sign(better) * effect.estimate for effect in effects])
        if peak_index < len(times) - 1:
            effect_weights["change_from_peak"] = basis[-1] - basis[peak_index]
    contrasts = {
        **{name: design.build_effect_contrast(arm, row) for name, row in effect_weights.items()},
        "program_growth": design.build_arm_contrast(arm, growth_weights),
        "control_growth": design.build_arm_contrast(0, growth_weights),
    }
    return {name: np.asarray(contrast) for name, contrast in contrasts.items()}
