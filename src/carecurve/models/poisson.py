"""Poisson regression of population rates, with standard errors that assume no distribution.

The estimates solve generalized estimating equations, so they are consistent under overdispersion
and under any correlation within a patient or cluster.
"""

from dataclasses import dataclass, replace

import numpy as np

from carecurve.core.errors import ConvergenceError
from carecurve.models.cluster_sandwich import apply_row_sandwich
from carecurve.models.coefficients import Coefficients, TTest
from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.matrices import sum_weighted_groups

MAX_ITERATIONS = 100
# On the Newton decrement. A group without events has no finite coefficient, and stops with about
# this many expected events.
CONVERGENCE_TOLERANCE = 1e-7
MAX_PREDICTOR_STEP = 2.0


@dataclass(frozen=True)
class CountRows:
    """The rows of one data set. All arrays have one entry, or one row, per observation."""

    counts: Floats
    exposures: Floats
    design_matrix: Floats
    """Must have full column rank, and span the intercept."""
    patient_indices: Ints
    cluster_indices: Ints | None = None

    @property
    def unit_indices(self) -> Ints:
        """The independent unit of each row: its cluster or, without clusters, its patient."""
        return self.patient_indices if self.cluster_indices is None else self.cluster_indices

    def compute_means(self, values: Floats) -> Floats:
        """Return the expected counts at the coefficients `values`."""
        return np.asarray(self.exposures * np.exp(self.design_matrix @ values))


@dataclass(frozen=True, kw_only=True)
class RateCoefficients(Coefficients):
    """Coefficients whose degrees of freedom also fall if a few units dominate the variance.

    Counts have heavy tails, so their sandwich variance is less stable than normal theory implies.
    """

    influences: Floats
    """(units, p): each patient's or cluster's contribution to the error of the coefficients."""

    def combine_linearly(self, matrix: Floats) -> "RateCoefficients":
        combined = super().combine_linearly(matrix)
        return RateCoefficients(**vars(combined), influences=self.influences @ matrix.T)

    def test_contrast(self, contrast: Floats) -> TTest:
        test = super().test_contrast(contrast)
        variance_terms = (self.influences @ contrast.ravel()) ** 2
        variance_of_variance = len(variance_terms) * variance_terms.var()
        if not variance_of_variance > 0:
            return test
        empirical_df = 2 * variance_terms.sum() ** 2 / variance_of_variance
        return test._replace(df=np.minimum(test.df, empirical_df))


def fit_poisson(rows: CountRows, frailty_variance: float = 0.0) -> RateCoefficients:
    """Return the log-rate coefficients, with a sandwich covariance by cluster or else by patient.

    `frailty_variance` is the working variance of a patient's rate multiplier, whose mean is 1. A
    coefficient that depends on a group without events has a very large standard error.
    """
    values = solve_estimating_equations(rows, frailty_variance)
    terms = _compute_working_terms(rows, values, frailty_variance)
    by_patient = _apply_jackknife(values, *terms, rows.patient_indices)
    if rows.cluster_indices is None:
        return by_patient
    by_cluster = _apply_jackknife(values, *terms, rows.cluster_indices)
    # Joint tests need many units, and the Poisson covariance would ignore overdispersion.
    return replace(by_cluster, model_based=by_patient)


def _apply_jackknife(
    values: Floats, design_matrix: Floats, weights: Floats, residuals: Floats, unit_indices: Ints
) -> RateCoefficients:
    # With skewed counts the CR2 correction is too small: 40 patients gave 7% false verdicts.
    coefficients = apply_row_sandwich(
        values, design_matrix, weights, residuals, unit_indices, is_jackknife=True
    )
    scores = sum_weighted_groups(
        unit_indices, residuals, design_matrix, int(unit_indices.max()) + 1
    )
    influences = scores @ coefficients.unadjusted_covariance[0]
    return RateCoefficients(**vars(coefficients), influences=influences)


def fit_uncorrected_poisson(rows: CountRows) -> Coefficients:
    """Return `fit_poisson` with the HC0 sandwich and normal tests, as R's sandwich package does."""
    values = solve_estimating_equations(rows)
    design_matrix, weights, residuals = _compute_working_terms(rows, values, 0.0)
    units = rows.unit_indices
    scores = sum_weighted_groups(units, residuals, design_matrix, int(units.max()) + 1)
    working_covariance = np.linalg.inv(design_matrix.T * weights @ design_matrix)[None]
    covariance = working_covariance @ scores.T @ scores @ working_covariance
    return Coefficients(
        values[None], covariance, working_covariance, np.zeros_like(covariance)[None]
    )


def _compute_working_terms(
    rows: CountRows, values: Floats, frailty_variance: float
) -> tuple[Floats, Floats, Floats]:
    """Return the design matrix, weights and residuals of rows that are uncorrelated.

    The working covariance of a patient's counts is diag(m) + `frailty_variance` * m m', for means
    m. Subtracting a fraction of the patient's weighted mean removes the second term.
    """
    means = rows.compute_means(values)
    residuals = rows.counts - means
    if not frailty_variance:
        return rows.design_matrix, means, residuals
    patients = rows.patient_indices
    totals = np.bincount(patients, means).clip(min=1e-300)
    fractions = (1 - 1 / np.sqrt(1 + frailty_variance * totals)) / totals
    design_sums = sum_weighted_groups(patients, means, rows.design_matrix, len(totals))
    # These give the observed information. The expected one is wrong if dropout depends on counts.
    frailties = (1 + frailty_variance * np.bincount(patients, rows.counts)) / (
        1 + frailty_variance * totals
    )
    return (
        rows.design_matrix - (fractions[:, None] * design_sums)[patients],
        means * frailties[patients],
        residuals - means * (fractions * np.bincount(patients, residuals))[patients],
    )


def solve_estimating_equations(rows: CountRows, frailty_variance: float = 0.0) -> Floats:
    """Return the coefficients, by Newton's method with bounded steps."""
    if not rows.counts.any():
        raise ConvergenceError("Every count is 0, so no rate ratio can be estimated.")
    log_rate = np.log(rows.counts.sum() / rows.exposures.sum())
    try:
        gram_matrix = rows.design_matrix.T @ rows.design_matrix
        values: Floats = log_rate * np.linalg.solve(gram_matrix, rows.design_matrix.sum(axis=0))
        for _ in range(MAX_ITERATIONS):
            design_matrix, weights, residuals = _compute_working_terms(
                rows, values, frailty_variance
            )
            gradient = residuals @ design_matrix
            step = np.linalg.solve(design_matrix.T * weights @ design_matrix, gradient)
            max_increase = max((rows.design_matrix @ step).max(), MAX_PREDICTOR_STEP)
            values = values + step * (MAX_PREDICTOR_STEP / max_increase)
            if abs(gradient @ step) < CONVERGENCE_TOLERANCE:
                return values
    except np.linalg.LinAlgError:
        raise ConvergenceError(
            "The information matrix of the Poisson model is singular. Use fewer covariates."
        ) from None
    raise ConvergenceError(
        f"The Poisson model did not converge in {MAX_ITERATIONS} iterations. Use fewer covariates."
    )
