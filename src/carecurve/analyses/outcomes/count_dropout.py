"""Adjust population rates for dropout that earlier counts predict.

If patients with many events leave, the rates of those who remain are too low. A working model in
which each patient has a constant rate multiplier, or frailty, removes that bias: it compares later
counts with the same patients' earlier ones. Rows must be ordered by patient, then by time.
"""

from typing import NamedTuple

import numpy as np

from carecurve.models.coefficients import Coefficients
from carecurve.models.poisson import CountRows, fit_poisson, solve_estimating_equations
from carecurve.numerics.arrays import Floats, Ints

DEPENDENCE_ALPHA = 0.05
# The candidates for the frailty variance, which are a factor of 1.3 apart.
FRAILTY_VARIANCES = np.geomspace(0.005, 50, 36)
VARIANCE_UPDATE_COUNT = 2
# In standard errors. A bias of this size costs 0.7 points of coverage.
MAX_UNADJUSTED_BIAS = 0.25


class VisitCells(NamedTuple):
    """The arm and the visit of each row."""

    arm_indices: Ints
    visit_indices: Ints


def adjust_for_count_dropout(
    rows: CountRows, cells: VisitCells, unadjusted: Coefficients, contrasts: Floats
) -> Coefficients | None:
    """Return the adjusted fit if dropout is predictable, and biases any row of `contrasts`."""
    if not _is_dropout_predictable(rows, cells, rows.compute_means(unadjusted.values[0])):
        return None
    adjusted = fit_dropout_adjusted_poisson(rows)
    shifts = contrasts @ (adjusted.values - unadjusted.values)[0]
    variances = (contrasts @ unadjusted.covariance[0] * contrasts).sum(axis=1)
    return adjusted if (shifts**2 > MAX_UNADJUSTED_BIAS**2 * variances).any() else None


def _is_dropout_predictable(rows: CountRows, cells: VisitCells, means: Floats) -> bool:
    """Return whether a patient's counts to date, relative to `means`, predict dropout in any arm.

    This is the score test of a hazard model with one intercept for each arm and visit.
    """
    from scipy.special import chdtrc

    is_dropout = np.diff(rows.patient_indices, append=-1) != 0
    cell_indices = cells.arm_indices * (cells.visit_indices.max() + 1) + cells.visit_indices
    cell_sizes = np.bincount(cell_indices).clip(min=1)

    def compute_cell_means(values: Floats) -> Floats:
        return np.asarray((np.bincount(cell_indices, values) / cell_sizes)[cell_indices])

    hazards = compute_cell_means(is_dropout.astype(float))
    predictors = np.log1p(_accumulate_by_patient(rows.counts, rows.patient_indices)) - np.log1p(
        _accumulate_by_patient(means, rows.patient_indices)
    )
    predictors -= compute_cell_means(predictors)
    scores = np.bincount(cells.arm_indices, predictors * is_dropout)
    variances = np.bincount(cells.arm_indices, predictors**2 * hazards * (1 - hazards))
    is_testable = variances > 1e-12
    statistic = (scores[is_testable] ** 2 / variances[is_testable]).sum()
    return bool(is_testable.any() and chdtrc(is_testable.sum(), statistic) < DEPENDENCE_ALPHA)


def fit_dropout_adjusted_poisson(rows: CountRows) -> Coefficients:
    """Return `fit_poisson` with the frailty variance that best predicts each next count."""
    variance = 0.0
    for _ in range(VARIANCE_UPDATE_COUNT):
        means = rows.compute_means(solve_estimating_equations(rows, variance))
        variance = _estimate_frailty_variance(rows, means)
    return fit_poisson(rows, variance)


def _estimate_frailty_variance(rows: CountRows, means: Floats) -> float:
    """Minimize the Poisson deviance of predictions from earlier counts, which dropout preserves."""
    earlier_counts = _accumulate_by_patient(rows.counts, rows.patient_indices) - rows.counts
    earlier_means = _accumulate_by_patient(means, rows.patient_indices) - means

    def compute_loss(variance: float) -> float:
        multipliers = (1 + variance * earlier_counts) / (1 + variance * earlier_means)
        return float(means @ multipliers - rows.counts @ np.log(multipliers))

    return float(min(FRAILTY_VARIANCES, key=compute_loss))


def _accumulate_by_patient(values: Floats, patient_indices: Ints) -> Floats:
    """Return the running sum of `values` within each patient."""
    sums = np.cumsum(values)
    is_first = np.diff(patient_indices, prepend=-1) != 0
    return np.asarray(sums - (sums - values)[is_first][np.cumsum(is_first) - 1])
