"""The checks of one comparison. A decisive finding makes a claim inconclusive."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from carecurve.analyses.cost_effectiveness.increments import IncrementFitter, Increments
from carecurve.analyses.cost_effectiveness.preparation import COST, EconomicData
from carecurve.analyses.cost_effectiveness.verdicts import DecisionRule
from carecurve.models.cluster_sandwich import apply_row_sandwich
from carecurve.numerics.arrays import Floats
from carecurve.results.checks import Finding, create_check
from carecurve.results.estimates import compute_critical_value

DROPOUT_ALPHA = 0.01
BASELINE_ALPHA = 0.1
MAX_INCOMPLETE_PROPORTION = 0.4
# The departure from missing at random that a claim must survive, in residual SDs at each visit.
PREDICTION_SHIFT = 0.5
MAX_VARIANCE_SHARE = 0.5
# Beyond this standardized difference, adjustment extrapolates (Imbens and Rubin 2015).
MAX_STANDARDIZED_DIFFERENCE = 1.0


@dataclass(frozen=True)
class ComparisonChecks:
    """The checks of `arm` against the control."""

    data: EconomicData
    fitter: IncrementFitter
    rule: DecisionRule
    arm: int
    increments: Increments

    def run_checks(self, is_randomized: bool) -> list[Finding]:
        findings = (
            [] if is_randomized else [self._check_overlap(), self._check_baseline_agreement()]
        )
        return [*findings, self._check_missing_data(), self._check_extreme_costs()]

    def _create_finding(
        self, name: str, has_warning: bool, text: str, is_decisive: bool
    ) -> Finding:
        check = create_check(name, self.data.panel.arms[self.arm], has_warning, text)
        return Finding(check, has_warning and is_decisive)

    def _changes_direction(self, other: Increments) -> bool:
        if self.rule.classify_increments(self.increments) == "trade_off":
            # A trade-off has no direction, but claims the sign of both increments.
            has_same_signs = (self.increments.values * other.values > 0).all()
            return not has_same_signs or self.rule.classify_increments(other) != "trade_off"
        direction = self.rule.find_direction(self.increments)
        return direction != "unclear" and self.rule.find_direction(other) != direction

    def _select_arms(self, values: Floats) -> list[Floats]:
        return [values[self.fitter.arm_indicators[:, arm] > 0] for arm in (0, self.arm)]

    def _check_overlap(self) -> Finding:
        predictors = np.hstack([self.fitter.baselines, self.data.covariates])
        control, program = self._select_arms(predictors)
        pooled_sds = np.sqrt((control.var(axis=0) + program.var(axis=0)) / 2)
        gaps = np.abs(program.mean(axis=0) - control.mean(axis=0))
        has_warning = bool((gaps > MAX_STANDARDIZED_DIFFERENCE * pooled_sds + 1e-9).any())
        text = (
            "The arms differ by under one standard deviation in each value that was adjusted for."
        )
        if has_warning:
            text = (
                "The arms differ by over one standard deviation in a baseline value or covariate, "
                "so the adjustment extrapolates. Compare groups that were alike before the start."
            )
        return self._create_finding("overlap", has_warning, text, is_decisive=True)

    def _check_baseline_agreement(self) -> Finding:
        """Regression to the mean biases change scores, and a lasting gap biases adjustment."""
        if not self.fitter.has_baseline:
            text = (
                "Without randomization or baseline visits, a difference may predate the program. "
                "Supply utilities and costs by visit, or pass --randomized if that was the design."
            )
            return self._create_finding("baseline_agreement", True, text, is_decisive=True)
        change_scores = self.fitter.fit_increments("change_score")[self.arm - 1]
        # With similar baselines the two analyses differ in precision only.
        has_warning = self._changes_direction(change_scores) and any(
            self._differs_by_arm(baselines, BASELINE_ALPHA)
            for baselines in self.fitter.baselines.T
            if np.ptp(baselines)
        )
        text = "No conclusion depends on a difference between the arms at baseline."
        if has_warning:
            text = (
                "Comparing changes from baseline does not confirm the adjusted analysis, so "
                "differences between the arms at baseline could explain it. Compare groups that "
                "were alike before the start, or pass --randomized if that was the design."
            )
        return self._create_finding("baseline_agreement", has_warning, text, is_decisive=True)

    def _check_excluded_cases(self, all_data: EconomicData) -> Finding:
        """Compare the complete cases with the analysis of `all_data`, which assumes less."""
        fitter = IncrementFitter(all_data)
        arm = all_data.panel.arms.index(self.data.panel.arms[self.arm])
        increments = fitter.fit_increments("adjusted")[arm - 1]
        if self._changes_direction(increments):
            text = (
                "The patients with missing values were excluded, and including them changes the "
                "conclusion. Remove --complete-cases."
            )
            return self._create_finding("missing_data", True, text, is_decisive=True)
        finding = ComparisonChecks(
            all_data, fitter, self.rule, arm, increments
        )._check_missing_data()
        if finding.is_decisive:
            return finding
        text = "The patients with missing values were excluded, and the rest may differ from them."
        return self._create_finding("missing_data", True, text, is_decisive=False)

    def _check_missing_data(self) -> Finding:
        if self.data.with_incomplete_cases:
            return self._check_excluded_cases(self.data.with_incomplete_cases)
        missing_shares = self.data.is_missing[:, 1:].mean(axis=(1, 2))
        if not missing_shares.any():
            return self._create_finding(
                "missing_data", False, "No analyzed value is missing.", False
            )
        incomplete_share = max(np.mean(shares > 0) for shares in self._select_arms(missing_shares))
        has_warning = incomplete_share > MAX_INCOMPLETE_PROPORTION or self._differs_by_arm(
            missing_shares
        )
        shifts = PREDICTION_SHIFT * np.array(list(product((-1, 1), repeat=2)))
        shifted_values = self.increments.values + shifts @ self.increments.shift_effects.T
        is_decisive = any(
            self._changes_direction(replace(self.increments, values=values))
            for values in shifted_values
        )
        text = "Missing values are few and similarly frequent in both arms, and were predicted."
        if has_warning:
            text = "Missing values are frequent, or more frequent in one arm. " + (
                "The conclusion changes if they differ from their predictions by half a standard "
                "deviation. Trace the patients who left."
                if is_decisive
                else "The estimates assume that they resemble those of similar patients who stayed."
            )
        return self._create_finding("missing_data", bool(has_warning), text, is_decisive)

    def _differs_by_arm(self, values: Floats, alpha: float = DROPOUT_ALPHA) -> bool:
        design = self.fitter.arm_indicators
        means = values @ design / design.sum(axis=0)
        precision = np.full(len(values), 1 / (values.var() or 1))
        units = self.data.panel.unit_indices[self.data.panel.first_row_indices]
        scores = precision * (values - design @ means)
        unit_vectors = np.eye(len(means))
        test = apply_row_sandwich(means, design, precision, scores, units).test_contrast(
            unit_vectors[self.arm] - unit_vectors[0]
        )
        critical_value = compute_critical_value(test.df[0], alpha)
        return bool(abs(test.estimate[0]) > critical_value * test.std_error[0])

    def _check_extreme_costs(self) -> Finding:
        influences = self.increments.patient_influences
        squares = influences[COST] ** 2
        has_warning = bool(squares.max() > MAX_VARIANCE_SHARE * squares.sum())
        values_without_patient = self.increments.values - influences[:, squares.argmax()]
        is_decisive = self._changes_direction(
            replace(self.increments, values=values_without_patient)
        )
        text = "No single patient's cost dominates the comparison."
        if has_warning:
            text = (
                "A single patient's cost accounts for most of the uncertainty in the incremental "
                "cost. Check the highest costs for errors."
            )
        return self._create_finding("extreme_costs", has_warning, text, is_decisive)
