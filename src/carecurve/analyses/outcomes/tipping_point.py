"""Sensitivity of the verdict to dropout that is not at random."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from carecurve.analyses.outcomes.comparisons import Comparison
from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.missing_imputation import sum_completed_residuals
from carecurve.analyses.outcomes.missing_panel import build_wide_trial
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.patterns import classify_evidence, get_benefit_sign
from carecurve.core.errors import ConvergenceError, InputError
from carecurve.data.panel import Panel
from carecurve.models.coefficients import TTest
from carecurve.models.linear_mixed.multivariate import fit_multivariate
from carecurve.numerics.arrays import Floats
from carecurve.results.checks import Check, create_check
from carecurve.results.formatting import format_number

# Shifts in standard deviations of the outcome.
MAX_SHIFT_SD = 10
TIPPING_POINT_WARNING_SD = 0.5


def compute_outcome_sd(fit: FittedModel) -> float:
    """Return the standard deviation of the outcome on the scale of the effects."""
    return fit.specification.family.latent_sd or float(fit.response.included_panel.value.std())


def check_tipping_point(
    comparison: Comparison, dropout_proportions: Floats, panel: Panel, options: OutcomeOptions
) -> Check | None:
    """Find the smallest shift in the better arm's missing scores that changes the pattern.

    `dropout_proportions` has shape (n_arms, n_follow_up_times), and describes `panel`.
    """
    fit = comparison.fit
    arm = comparison.arm
    pattern = comparison.classification.pattern
    better_arm = 0 if pattern == "harmful" else arm
    proportions = dropout_proportions[better_arm]
    if pattern == "no_clear_effect" or not proportions.any():
        return None
    classify_shifted = _build_shift_classifier(comparison, better_arm, proportions, panel, options)
    family = fit.specification.family
    outcome_sd = compute_outcome_sd(fit)
    shift = find_first_shift(
        lambda candidate: classify_shifted(candidate) != pattern, MAX_SHIFT_SD * outcome_sd
    )
    condition = f"if {fit.arms[better_arm]}'s dropouts were"
    if shift is None:
        text = f"The verdict stands even {condition} {MAX_SHIFT_SD} standard deviations worse."
        return create_check("tipping_point", fit.arms[arm], False, text, tipping_point_shift=None)
    new_pattern = classify_shifted(shift)
    text = (
        f"The verdict would become '{new_pattern.replace('_', ' ')}' {condition} "
        f"{format_number(shift, 2)} {family.unit_label} ({format_number(shift / outcome_sd, 2)} "
        "standard deviations) worse than the model assumes."
    )
    return create_check(
        "tipping_point",
        fit.arms[arm],
        shift < TIPPING_POINT_WARNING_SD * outcome_sd,
        text,
        tipping_point_shift=shift,
        tipping_point_pattern=new_pattern,
    )


def _build_shift_classifier(
    comparison: Comparison, arm: int, proportions: Floats, panel: Panel, options: OutcomeOptions
) -> Callable[[float], str]:
    """Return a function that gives the pattern if the dropouts of `arm` are worse by a shift.

    A shift adds to each test's variance what it adds to the completed data's, as in Rubin's rules.
    """
    fit = comparison.fit
    patient_count = np.count_nonzero(panel.arm[panel.first_row_indices] == arm)
    contrasts = np.array([comparison.contrasts[name] for name in comparison.evidence])
    mean_weights = contrasts @ _compute_coefficient_shifts(fit, arm)
    mean_weights *= -get_benefit_sign(comparison.rule.better)
    # Dropout is permanent, so a patient is gone at two times if gone at the earlier one.
    dropout_covariance = np.minimum.outer(proportions, proportions)
    dropout_covariance -= np.outer(proportions, proportions)
    cross_covariance = _estimate_dropout_residual_covariance(fit, arm, panel, options)
    cross_covariance *= -2 * get_benefit_sign(comparison.rule.better)
    slopes = mean_weights @ proportions
    linear_terms, quadratic_terms = (
        (mean_weights @ covariance * mean_weights).sum(axis=1) / patient_count
        for covariance in (cross_covariance, dropout_covariance)
    )
    estimates, std_errors, dfs = np.array(list(comparison.evidence.values()), float).T

    def classify_shifted(shift: float) -> str:
        increases = np.maximum(shift * linear_terms + shift**2 * quadratic_terms, 0)
        tests = map(TTest, estimates + shift * slopes, np.sqrt(std_errors**2 + increases), dfs)
        return classify_evidence(dict(zip(comparison.evidence, tests)), comparison.rule).pattern

    return classify_shifted


def _compute_coefficient_shifts(fit: FittedModel, arm: int) -> Floats:
    """Return the (n_coefficients, n_follow_up_times) changes per unit added to a mean of `arm`.

    The curve changes by the least-squares fit to the changes of the visit means.
    """
    design = fit.design
    basis = design.curve.build_change_basis(fit.get_observed_times(arm))
    mean_shifts = np.eye(fit.is_observed.shape[1])[fit.is_observed[arm]]
    curve_shifts = np.linalg.lstsq(basis, mean_shifts)[0]
    group_shifts = [design.expand_weights(design.group_weights[arm], row) for row in curve_shifts.T]
    return np.asarray(np.linalg.lstsq(design.transform, np.transpose(group_shifts))[0], float)


def _estimate_dropout_residual_covariance(
    fit: FittedModel, arm: int, panel: Panel, options: OutcomeOptions
) -> Floats:
    """Return the covariance in `arm` of being gone at one time with the residual at another.

    It is 0, as if dropout did not depend on the scores, where the imputation model does not apply.
    """
    time_count = fit.is_observed.shape[1]
    if fit.specification.family.is_linear and fit.schedule.is_regular:
        with suppress(InputError, ConvergenceError):
            trial = build_wide_trial(panel, options)
            if len(trial.times) == time_count:
                residuals = sum_completed_residuals(trial, fit_multivariate(trial.moments))
                products = trial.is_after_dropout[:, trial.follow_up_slice].T @ residuals[..., arm]
                return np.asarray(trial.response_scale * products / trial.cell_counts[:, arm].sum())
    return np.zeros((time_count, time_count))


def find_first_shift(has_changed: Callable[[float], bool], max_shift: float) -> float | None:
    """Return the smallest shift from 0 to `max_shift` for which `has_changed`, if there is one."""
    # `has_changed` need not be monotonic, so a grid search brackets the first change. The
    # bisection is hand-written because SciPy's does not return the upper end of the bracket.
    grid = np.linspace(0, max_shift, 51)
    upper = next((float(shift) for shift in grid if has_changed(shift)), None)
    if upper is None:
        return None
    lower = upper - float(grid[1])
    for _ in range(20):
        midpoint = (lower + upper) / 2
        if has_changed(midpoint):
            upper = midpoint
        else:
            lower = midpoint
    return upper
