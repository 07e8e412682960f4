"""The mixed models that explain a count outcome's population rate ratio."""

from dataclasses import dataclass, field

import numpy as np

from carecurve.analyses.outcomes.counts import (
    DIVERGENCE_VARIANCE,
    build_count_rows,
    build_treatment_columns,
    select_independent_columns,
)
from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.core.errors import ConvergenceError
from carecurve.data.covariates import build_covariate_design
from carecurve.data.panel import Panel
from carecurve.models.count_mixed import CountMixedFit, fit_count_mixed_models
from carecurve.numerics.arrays import Floats
from carecurve.results.diagnostics.outcomes import CountModelDiagnostics
from carecurve.results.estimates import Estimate

TERM = "conditional_rate_ratio"
METHODS = ("poisson_mixed", "negative_binomial_mixed")


@dataclass(frozen=True)
class CountModelResults:
    """The rows, diagnostics and notes of the mixed models."""

    estimates: list[Estimate] = field(default_factory=list)
    diagnostics: dict[str, CountModelDiagnostics] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def analyze_count_models(fit: FittedModel) -> CountModelResults:
    """Fit both models to the rows of `fit`, including baselines. A failure gives only a note."""
    panel = fit.response.included_panel
    if panel.n_patients == len(panel.time):
        # With one row each, variation between patients is the same thing as overdispersion.
        return CountModelResults(notes=["The mixed models are omitted: no patient has two rows."])
    try:
        models = fit_count_mixed_models(build_count_rows(panel, _build_design(panel)))
    except ConvergenceError as error:
        return CountModelResults(notes=[f"The mixed models are omitted. {error}"])
    results = CountModelResults()
    for method, model in zip(METHODS, models):
        results.estimates.extend(
            _estimate_rate_ratio(fit, model, arm, method) for arm in range(1, len(fit.arms))
        )
        results.diagnostics[method] = CountModelDiagnostics(
            patient_variance=model.patient_variance,
            overdispersion=model.overdispersion,
            log_likelihood=model.log_likelihood,
        )
    return results


def _build_design(panel: Panel) -> Floats:
    """Return a design whose first columns are the program arms' effects over follow-up."""
    treatments = build_treatment_columns(panel)
    covariates = build_covariate_design(panel, should_drop_redundant=True).values
    is_follow_up = (panel.time > 0)[:, None]
    predictors = np.column_stack([treatments, np.ones(len(panel.time)), covariates])
    return select_independent_columns(np.hstack([predictors * is_follow_up, predictors]))


def _estimate_rate_ratio(fit: FittedModel, model: CountMixedFit, arm: int, method: str) -> Estimate:
    log_ratio = model.coefficients[arm - 1]
    variance = model.covariance[arm - 1, arm - 1]
    if variance > DIVERGENCE_VARIANCE:
        return Estimate(TERM, arm=fit.arms[arm], method=method)
    if fit.specification.is_clustered:
        # The model has no cluster effect, so its standard error would be too small.
        return Estimate(
            TERM, arm=fit.arms[arm], method=method, estimate=log_ratio
        ).exponentiate_values()
    estimate = Estimate.from_t(
        TERM,
        log_ratio,
        np.sqrt(variance),
        np.inf,
        alpha=fit.alpha,
        arm=fit.arms[arm],
        method=method,
    )
    return estimate.exponentiate_values()
