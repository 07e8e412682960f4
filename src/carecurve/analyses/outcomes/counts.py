"""Counts with exposure: population rates and their ratios, from Poisson regression."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from carecurve.analyses.outcomes.count_dropout import (
    VisitCells,
    adjust_for_count_dropout,
    fit_dropout_adjusted_poisson,
)
from carecurve.analyses.outcomes.fitted_model import FittedModel, Regression
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.regression import build_regression
from carecurve.analyses.outcomes.specification import BaselineHandling
from carecurve.analyses.outcomes.trajectories import DECLINING
from carecurve.core.errors import ConvergenceError, format_option
from carecurve.data.covariates import COLLINEARITY_TOLERANCE
from carecurve.data.panel import Panel, renumber_codes
from carecurve.models.cluster_sandwich import CLUSTER_SANDWICH
from carecurve.models.coefficients import Coefficients
from carecurve.models.poisson import CountRows, fit_poisson, fit_uncorrected_poisson
from carecurve.numerics.arrays import Floats, Ints
from carecurve.results.diagnostics.outcomes import MixedModelDiagnostics, VarianceComponents

# The Poisson variance of a log rate ratio is about the sum of 1 / events over its groups, so a
# variance above this means that a group has no events.
DIVERGENCE_VARIANCE = 1e4

RateEstimator: TypeAlias = Callable[[CountRows], Coefficients]


def build_count_rows(panel: Panel, design_matrix: Floats) -> CountRows:
    """Return the counts of `panel`, with `design_matrix`."""
    exposures = panel.get_auxiliary_values("exposure")
    return CountRows(panel.value, exposures, design_matrix, panel.patient, panel.cluster)


def fit_count_model(regression: Regression, design_matrix: Floats) -> FittedModel:
    """Fit the trajectory in `design_matrix`, and the rate ratios pooled over follow-up."""
    rows = regression.response.rows
    fit_rates, pooled_effects = _fit_pooled_effects(regression)
    fit = FittedModel(
        **vars(regression),
        coefficients=fit_rates(build_count_rows(rows, design_matrix)),
        diagnostics=MixedModelDiagnostics(
            converged=True,
            observation_count=len(rows.time),
            covariance="independent",
            cluster_effects=None,
            df_method=regression.specification.df_method,
            log_likelihood=None,
            variances=VarianceComponents(),
            boundary_components=[],
            has_dropout_adjustment=fit_rates is fit_dropout_adjusted_poisson,
        ),
        pooled_effects=pooled_effects,
    )
    for arm in range(1, len(fit.arms)):
        _validate_finite_effects(fit, arm)
    return fit


def fit_pooled_rate_ratios(panel: Panel, is_randomized: bool) -> Coefficients:
    """Return the log of each program arm's `average_rate_ratio`, without fitting a trajectory."""
    options = OutcomeOptions(better="lower", outcome_type="count", randomized=is_randomized)
    trajectory = replace(DECLINING, min_time_count=1)
    return _fit_pooled_effects(build_regression(panel, trajectory, options, is_subgroup=False))[1]


def _fit_pooled_effects(regression: Regression) -> tuple[RateEstimator, Coefficients]:
    """Return the estimator that the data require, and its log rate ratios over follow-up."""
    panel = regression.response.rows
    visit_indices = regression.schedule.visit_indices
    rows = build_count_rows(panel, build_pooled_design(regression, visit_indices))
    is_corrected = regression.specification.df_method == CLUSTER_SANDWICH
    fit_rates: RateEstimator = fit_poisson if is_corrected else fit_uncorrected_poisson
    coefficients = fit_rates(rows)
    selection = np.eye(len(regression.arms) - 1, rows.design_matrix.shape[1])
    effects = coefficients.combine_linearly(selection)
    if effects.unadjusted_covariance.max() > DIVERGENCE_VARIANCE:
        raise ConvergenceError(
            "An arm has no events at baseline or over follow-up, so its rate ratio has no finite "
            "estimate. Add patients or follow-up."
        )
    cells = VisitCells(panel.arm, visit_indices)
    if is_corrected and (
        adjusted := adjust_for_count_dropout(rows, cells, coefficients, selection)
    ):
        return fit_dropout_adjusted_poisson, adjusted.combine_linearly(selection)
    return fit_rates, effects


def build_pooled_design(regression: Regression, period_indices: Ints) -> Floats:
    """Return a design whose first columns are the program arms' log rate ratios over follow-up.

    Each period has its own rate, so a trend cannot bias the ratio if the arms' follow-up differs.
    """
    rows = regression.response.rows
    treatments = build_treatment_columns(rows)
    is_follow_up = (rows.time > 0)[:, None]
    period_indices = renumber_codes(period_indices)
    period_indicators = np.eye(period_indices.max() + 1)[period_indices]
    covariates = regression.covariates.values
    blocks = [treatments * is_follow_up, period_indicators, covariates]
    if not is_follow_up.all():
        blocks.append(covariates * is_follow_up)
        if regression.specification.baseline is BaselineHandling.SEPARATE_LEVELS:
            blocks.append(treatments)
    return select_independent_columns(np.hstack(blocks))


def build_treatment_columns(panel: Panel) -> Floats:
    """Return an indicator for each program arm, or the adherence score that replaces them."""
    if "adherence" in panel.auxiliary_variables:
        return panel.get_auxiliary_values("adherence")[:, None]
    return np.asarray(np.eye(len(panel.arms))[panel.arm, 1:])


def select_independent_columns(design_matrix: Floats) -> Floats:
    """Return `design_matrix` without the columns that the preceding ones span.

    A covariate that is a function of time, such as the season, is collinear with the periods.
    """
    gram_matrix = design_matrix.T @ design_matrix
    residual_matrix = gram_matrix.copy()
    indices = []
    for index in range(len(gram_matrix)):
        column = residual_matrix[index].copy()
        if column[index] > COLLINEARITY_TOLERANCE * gram_matrix[index, index]:
            indices.append(index)
            residual_matrix -= np.outer(column, column) / column[index]
    return design_matrix if len(indices) == len(gram_matrix) else design_matrix[:, indices]


def _validate_finite_effects(fit: FittedModel, arm: int) -> None:
    """Raise `ConvergenceError` if a log rate ratio of `arm` depends on a group without events."""
    times = fit.get_compared_times(arm)
    contrasts = np.array(
        [
            fit.pad_contrast(fit.design.build_effect_contrast(arm, weights))
            for weights in fit.design.curve.build_change_basis(times)
        ]
    )
    variances = (contrasts @ fit.coefficients.unadjusted_covariance[0] * contrasts).sum(axis=1)
    if variances.max() < DIVERGENCE_VARIANCE:
        return
    remedy = "Sum the counts and exposures over longer periods"
    if fit.specification.trajectory.is_saturated and len(times) > 2:
        remedy += f", or use {format_option('model', 'declining')}"
    raise ConvergenceError(
        f"'{fit.arms[arm]}' or '{fit.arms[0]}' has no events at baseline or in a follow-up period, "
        f"so the rate ratio at time {times[variances.argmax()]:g} has no finite estimate. {remedy}."
    )
