"""Sequential regression imputation, and the variance that it adds to a linear estimate.

Each missing value is predicted from the patient's earlier values, which is valid if missingness
depends on those alone. With monotone dropout it gives the maximum likelihood estimate of a mean.
"""

from dataclasses import dataclass

import numpy as np

from carecurve.numerics.arrays import Bools, Floats, Ints

# This many of the preceding values are separate predictors. Older ones are summed by outcome.
RECENT_VALUE_COUNT = 4
OUTCOME_COUNT = 2
MAX_LEVERAGE = 0.9


@dataclass(frozen=True)
class _Regression:
    """The prediction of one column from the fixed design and `values @ history_weights`."""

    column: int
    is_fitted: Bools
    is_missing: Bools
    design: Floats
    inverse_gram: Floats
    column_slopes: Floats
    """The derivative of the prediction in each column of the history."""
    residuals: Floats
    """Corrected for leverage, and 0 outside `is_fitted`."""


@dataclass(frozen=True)
class Imputation:
    """Completed `values`, shape (patients, columns), whose history alternates between outcomes."""

    values: Floats
    regressions: list[_Regression]

    def propagate_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        """Differentiate the sum of `weights * values` backward through the regressions.

        Return each patient's influence through their coefficients, and by column the change in
        the sum if its predictions rise by one residual standard deviation.
        """
        weights = weights.copy()
        influences = np.zeros(len(weights))
        shift_effects = np.zeros(weights.shape[1])
        for fit in reversed(self.regressions):
            missing_weights = weights[:, fit.column] * fit.is_missing
            gradient = missing_weights @ fit.design
            fitted_weights = fit.design @ (fit.inverse_gram @ gradient) * fit.is_fitted
            influences += fitted_weights * fit.residuals
            residual_sd = fit.residuals[fit.is_fitted].std() if fit.is_fitted.any() else 0.0
            shift_effects[fit.column] = missing_weights.sum() * residual_sd
            history_changes = np.outer(missing_weights - fitted_weights, fit.column_slopes)
            weights[:, : len(fit.column_slopes)] += history_changes
        return influences, shift_effects


def impute_sequentially(
    values: Floats, fixed_design: Floats, is_informative: Bools, history_counts: Ints
) -> Imputation:
    """Fill the NaNs of `values` from left to right. Only `is_informative` entries are fitted.

    The predictors of a column are `fixed_design` and the first `history_counts[column]` columns.
    """
    values = values.copy()
    regressions = []
    for column in np.flatnonzero(np.isnan(values).any(axis=0)).tolist():
        is_missing = np.isnan(values[:, column])
        is_fitted = ~is_missing & is_informative[:, column]
        history = values[:, : history_counts[column]]
        history_weights = _build_history_weights(history)
        design = np.hstack([fixed_design, history @ history_weights])
        inverse_gram = np.linalg.pinv(design[is_fitted].T @ design[is_fitted], 1e-10, True)
        coefficients = inverse_gram @ (values[is_fitted, column] @ design[is_fitted])
        predictions = design @ coefficients
        values[is_missing, column] = predictions[is_missing]
        leverages = (design @ inverse_gram * design).sum(axis=1).clip(max=MAX_LEVERAGE)
        residuals = (values[:, column] - predictions) * is_fitted / np.sqrt(1 - leverages)
        slopes = history_weights @ coefficients[fixed_design.shape[1] :]
        regressions.append(
            _Regression(column, is_fitted, is_missing, design, inverse_gram, slopes, residuals)
        )
    return Imputation(values, regressions)


def _build_history_weights(history: Floats) -> Floats:
    """Return the map from the columns of `history` to predictors of comparable scale."""
    indices = np.arange(history.shape[1])
    is_recent = indices >= len(indices) - RECENT_VALUE_COUNT
    predictor_indices = np.where(is_recent, indices + OUTCOME_COUNT, indices % OUTCOME_COUNT)
    weights = (predictor_indices[:, None] == np.unique(predictor_indices)).astype(float)
    scales = np.sqrt(((history @ weights) ** 2).mean(axis=0))
    return np.asarray(weights / np.where(scales > 0, scales, np.inf))
