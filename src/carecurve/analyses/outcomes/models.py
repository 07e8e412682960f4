"""Fit one outcome model to a panel."""

import numpy as np

from carecurve.analyses.outcomes.categorical import CategoricalData, fit_logit
from carecurve.analyses.outcomes.continuous import build_structure, fit_linear_batch
from carecurve.analyses.outcomes.counts import fit_count_model
from carecurve.analyses.outcomes.dropout import adjust_for_dropout, compute_baseline_residuals
from carecurve.analyses.outcomes.families import CUMULATIVE_LOGIT, GAUSSIAN, POISSON
from carecurve.analyses.outcomes.fitted_model import FittedModel, Regression
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.regression import build_regression, build_regression_blocks
from carecurve.analyses.outcomes.responses import select_patients_with_baseline
from carecurve.analyses.outcomes.specification import BaselineHandling
from carecurve.analyses.outcomes.trajectories import Trajectory
from carecurve.analyses.outcomes.variances import extract_reml_variances, find_boundary_components
from carecurve.core.errors import ConvergenceError, InputError, format_option
from carecurve.data.panel import Panel
from carecurve.models.linear_mixed.reml import DatasetBatch
from carecurve.numerics.arrays import Floats, Ints
from carecurve.results.diagnostics.outcomes import MixedModelDiagnostics


def fit_model(
    panel: Panel, trajectory: Trajectory, options: OutcomeOptions, is_subgroup: bool = False
) -> FittedModel:
    """Fit `trajectory` to `panel`. In a subgroup, redundant covariates are dropped."""
    regression = build_regression(panel, trajectory, options, is_subgroup)
    return _FITTERS[regression.specification.family](regression, panel)


def _fit_gaussian_model(regression: Regression, panel: Panel) -> FittedModel:
    specification = regression.specification
    batch = _build_batch(regression)
    fits, covariance_name = fit_linear_batch(batch, specification)
    if np.isnan(fits.log_likelihood[0]):
        _validate_identifiability(batch.values[:, :-1], regression.response.rows.value)
        raise ConvergenceError(
            f"The {specification.trajectory.name} model with {covariance_name} covariance did not "
            f"converge. Try a simpler {format_option('covariance')}, and check that scores vary "
            "within patients."
        )
    coefficients = fits.coefficients
    if specification.baseline is BaselineHandling.CHANGE_WITH_DROPOUT_ADJUSTMENT:
        baseline_residuals = compute_baseline_residuals(select_patients_with_baseline(panel))
        if baseline_residuals is not None:
            coefficients = adjust_for_dropout(
                batch, specification, coefficients, baseline_residuals
            )
    curve = regression.design.curve
    time_origin = 0.0 if curve.has_levels else curve.initial_period
    structure = build_structure(specification, covariance_name)
    diagnostics = MixedModelDiagnostics(
        converged=True,
        observation_count=len(batch.time),
        covariance=covariance_name,
        cluster_effects=specification.cluster_effects,
        df_method=specification.df_method,
        log_likelihood=fits.log_likelihood[0],
        variances=extract_reml_variances(fits, structure, time_origin),
        boundary_components=find_boundary_components(fits, structure),
        initial_covariance=specification.covariance_candidates[0],
        has_dropout_adjustment=not np.array_equal(coefficients.values, fits.coefficients.values),
    )
    return FittedModel(**vars(regression), coefficients=coefficients, diagnostics=diagnostics)


def _fit_logit_model(regression: Regression, _panel: Panel) -> FittedModel:
    rows = regression.response.rows
    design_matrix = np.hstack(build_regression_blocks(regression))
    _, categories = np.unique(rows.value, return_inverse=True)
    # Without baseline rows, the curves already span the intercept.
    intercept = np.ones((len(categories), int(regression.design.curve.has_levels)))
    _validate_identifiability(np.hstack([design_matrix, intercept]), categories.astype(float))
    data = CategoricalData(
        categories, design_matrix, rows.time, rows.patient, _get_patient_clusters(rows)
    )
    logit_fit = fit_logit(data, regression.specification, regression.design.curve.initial_period)
    return FittedModel(
        **vars(regression),
        coefficients=logit_fit.coefficients,
        diagnostics=logit_fit.build_diagnostics(regression.specification, len(rows.time)),
        logit_fit=logit_fit,
    )


def _fit_poisson_model(regression: Regression, _panel: Panel) -> FittedModel:
    design_matrix = np.hstack(build_regression_blocks(regression))
    _validate_identifiability(design_matrix, regression.response.rows.value)
    return fit_count_model(regression, design_matrix)


_FITTERS = {
    GAUSSIAN: _fit_gaussian_model,
    CUMULATIVE_LOGIT: _fit_logit_model,
    POISSON: _fit_poisson_model,
}


def _build_batch(regression: Regression) -> DatasetBatch:
    rows = regression.response.rows
    visit_indices = regression.schedule.visit_indices
    if not regression.schedule.is_regular:
        _, visit_indices = np.unique(rows.time, return_inverse=True)
    has_adherence = "adherence" in rows.auxiliary_variables
    return DatasetBatch(
        values=np.column_stack([*build_regression_blocks(regression), rows.value]),
        time=rows.time,
        visit_index=visit_indices,
        patient_offsets=rows.patient_offsets,
        cluster_index=_get_patient_clusters(rows),
        arm_index=rows.arm[rows.first_row_indices],
        dataset_offsets=np.array([0, rows.n_patients]),
        shared_column_count=0 if has_adherence else regression.design.column_count,
    )


def _get_patient_clusters(rows: Panel) -> Ints:
    if rows.cluster is None:
        return np.zeros(rows.n_patients, np.int64)
    return rows.cluster[rows.first_row_indices]


def _validate_identifiability(design_matrix: Floats, response: Floats) -> None:
    """Raise `InputError` if the coefficients or the residual variance are not estimable."""
    row_count, column_count = design_matrix.shape
    if row_count <= column_count + 1:
        raise InputError(
            f"There are too few rows for this model, which has {column_count} coefficients. "
            "Drop covariates, or add patients."
        )
    normalized = design_matrix / np.maximum(np.linalg.norm(design_matrix, axis=0), 1e-300)
    if np.linalg.eigvalsh(normalized.T @ normalized)[0] < 1e-10:
        raise InputError(
            "A covariate or moderator is collinear with time and arm. Remove it from the model."
        )
    residuals = response - normalized @ np.linalg.lstsq(normalized, response)[0]
    if residuals @ residuals <= 1e-16 * (response @ response):
        raise InputError(
            "The scores do not vary about the fitted curves, so the residual variance is 0."
        )
