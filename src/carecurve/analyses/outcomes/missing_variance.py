"""The jackknife and information-anchored variances of imputed effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from carecurve.analyses.outcomes.missing_imputation import (
    ImputedEffects,
    compute_imputed_effects,
    invert_design_products,
    sum_completed_residuals,
)
from carecurve.analyses.outcomes.missing_panel import WideTrial
from carecurve.core.errors import InputError, format_option
from carecurve.core.progress import show_progress_bar
from carecurve.models.coefficients import TTest
from carecurve.models.linear_mixed.multivariate import MultivariateFit, fit_multivariate
from carecurve.numerics.arrays import Floats, Ints
from carecurve.results.diagnostics.missing_data import METHODS, REFERENCE_BASED_METHODS
from carecurve.results.formatting import format_time

# With more patients or clusters than the limit, the jackknife deletes random groups of them. The
# limit is `MAX_JACKKNIFE_ENTRIES` divided by the array entries of one refit, within these bounds.
MIN_GROUP_LIMIT = 200
MAX_GROUP_LIMIT = 2000
MAX_JACKKNIFE_ENTRIES = 10_000_000
MAX_BATCH_ENTRIES = 500_000


@dataclass(frozen=True)
class SensitivityModel:
    """Tests the effects under any combination of the departures of `ImputedEffects`."""

    trial: WideTrial
    imputed: ImputedEffects
    residual_totals: Floats
    jackknife_deviations: Floats
    """Like `imputed.effects`, for each refit, scaled so that their squares sum to the variance."""
    df: Floats
    """Shape (program arms, times)."""

    def encode_methods(self, methods: Sequence[str]) -> Floats:
        """Return a row of departures for each of `methods`. That of missing at random is 0."""
        departure_count = self.imputed.cell_adjustments.shape[1]
        return np.eye(len(METHODS), departure_count, -1)[list(map(METHODS.index, methods))]

    def encode_shifts(self, shifts: Floats) -> Floats:
        """Return a row of departures for each row of `shifts`, which has a column for each arm."""
        padding = [(0, 0), (len(REFERENCE_BASED_METHODS), 0)]
        return np.pad(shifts / self.trial.response_scale, padding)

    def test_effect(
        self, arm: int, time_weights: Floats, departures: Floats, is_anchored: bool
    ) -> TTest:
        """Test the effect of `arm`, averaged with `time_weights`, for each row of `departures`.

        The anchored variance applies Rubin's rules. The information lost to missing scores is
        that under missing at random, and the completed data's variance is recomputed. It is never
        below the variance under missing at random, nor the jackknife's.
        """
        weights = np.column_stack([np.ones(len(departures)), departures])
        estimates = weights @ (self.imputed.effects[0, :, arm - 1] @ time_weights)
        deviations = self.jackknife_deviations[:, :, arm - 1] @ time_weights
        covariance = deviations.T @ deviations
        variances = (weights @ covariance * weights).sum(axis=1)
        df = self.df[arm - 1, time_weights > 0].mean()
        if is_anchored:
            increases = self._compute_variance_increases(arm, time_weights, departures)
            variances = np.maximum(variances, covariance[0, 0] + np.maximum(increases, 0))
        elif self.trial.cluster_indices is None:
            df = np.inf  # The published method uses the normal distribution.
        scale = self.trial.response_scale
        return TTest(scale * estimates, scale * np.sqrt(variances), np.full(len(weights), df))

    def _compute_variance_increases(
        self, arm: int, time_weights: Floats, departures: Floats
    ) -> Floats:
        """Return the change in the effect's least-squares variance in the completed data."""
        trial = self.trial
        adjustments = np.tensordot(departures, time_weights @ self.imputed.cell_adjustments[0], 1)
        cell_designs = trial.moments.design_products[0, :, : len(trial.arms)]
        design_products = np.tensordot(adjustments, cell_designs, 2)
        inverse_gram = invert_design_products(trial.moments)[0]
        cell_terms = trial.cell_counts * adjustments + 2 * time_weights @ self.residual_totals
        square_increases = (adjustments * cell_terms).sum(axis=(1, 2))
        square_increases -= (design_products @ inverse_gram * design_products).sum(axis=1)
        unit_variance = inverse_gram[0, 0] + inverse_gram[arm, arm] - 2 * inverse_gram[0, arm]
        residual_df = len(trial.values) - trial.column_count
        return np.asarray(unit_variance * square_increases / residual_df)


def fit_sensitivity_model(trial: WideTrial) -> SensitivityModel:
    """Fit the imputation model to `trial`, and refit it without each patient or cluster."""
    df = _compute_df(trial)
    fit = fit_multivariate(trial.moments)
    effects = _run_jackknife(trial, fit)
    refit_count = len(effects)
    return SensitivityModel(
        trial=trial,
        imputed=compute_imputed_effects(trial, trial.moments, fit),
        residual_totals=sum_completed_residuals(trial, fit),
        jackknife_deviations=(effects - effects.mean(axis=0)) * np.sqrt(1 - 1 / refit_count),
        df=np.minimum(df, refit_count - 1),
    )


def _get_unit_indices(trial: WideTrial) -> Ints:
    return np.arange(len(trial.values)) if trial.cluster_indices is None else trial.cluster_indices


def _run_jackknife(trial: WideTrial, fit: MultivariateFit) -> Floats:
    """Return `ImputedEffects.effects` with each group of patients deleted in turn."""
    moments = trial.moments
    entry_count = moments.products.size + fit.coefficients.size**2
    group_limit = np.clip(MAX_JACKKNIFE_ENTRIES // entry_count, MIN_GROUP_LIMIT, MAX_GROUP_LIMIT)
    group_indices = _assign_groups(trial, int(group_limit))
    group_count = int(group_indices.max()) + 1
    batch_size = max(MAX_BATCH_ENTRIES // entry_count, 1)
    effects = []
    with show_progress_bar("Jackknife", group_count) as update_progress:
        for start in range(0, group_count, batch_size):
            dataset_count = min(batch_size, group_count - start)
            deleted = trial.compute_moments(group_indices - start, dataset_count)
            remaining = moments._replace(
                patient_counts=moments.patient_counts - deleted.patient_counts,
                products=moments.products - deleted.products,
            )
            refit = fit_multivariate(remaining, fit.covariance)
            effects.append(compute_imputed_effects(trial, remaining, refit).effects)
            update_progress(advance=dataset_count)
    return np.concatenate(effects)


def _assign_groups(trial: WideTrial, group_limit: int) -> Ints:
    """Return each patient's jackknife group. Groups depend on the scores, and not on any label."""
    unit_indices = _get_unit_indices(trial)
    unit_count = int(unit_indices.max()) + 1
    if unit_count <= group_limit:
        return unit_indices
    rng = np.random.default_rng(0)
    responses = trial.values[:, trial.column_count :]
    sort_keys = np.bincount(unit_indices, responses @ rng.standard_normal(responses.shape[1]))
    unit_groups = np.empty(unit_count, np.int64)
    unit_groups[np.argsort(sort_keys, kind="stable")] = rng.permutation(unit_count) % group_limit
    return unit_groups[unit_indices]


def _compute_df(trial: WideTrial) -> Floats:
    """Return Welch's degrees of freedom for the effective numbers of observed units.

    Clusters that treat both arms count once. Raise `InputError` if an arm has fewer than two units
    at a visit, because deleting one would leave no estimate.
    """
    unit_indices = _get_unit_indices(trial)
    arm_count = len(trial.arms)
    cell_indices = unit_indices * arm_count + trial.arm_indices
    cell_count = (int(unit_indices.max()) + 1) * arm_count
    df = np.empty((arm_count - 1, len(trial.times)))
    for visit, is_observed in enumerate(trial.is_observed[:, trial.follow_up_slice].T):
        sizes = np.bincount(cell_indices, is_observed[trial.pattern_indices], cell_count)
        sizes = sizes.reshape(-1, arm_count)
        unit_counts = np.count_nonzero(sizes, axis=0)
        if unit_counts.min() < 2:
            unit = "patients" if trial.cluster_indices is None else "clusters"
            raise InputError(
                f"{format_option('missing')} needs scores from two {unit} in every arm at every "
                f"visit, and arm '{trial.arms[unit_counts.argmin()]}' has fewer at time "
                f"{format_time(trial.times[visit])}. Remove the rows of that visit."
            )
        counts = _count_effective_units(sizes)
        terms = 1 / (counts**2 * (counts - 1))
        welch_df = (1 / counts[0] + 1 / counts[1:]) ** 2 / (terms[0] + terms[1:])
        pooled_df = _count_effective_units(sizes[:, :1] + sizes[:, 1:]) - 1
        df[:, visit] = np.maximum(np.minimum(welch_df, pooled_df), 1)
    return df


def _count_effective_units(sizes: Floats) -> Floats:
    return np.asarray(sizes.sum(axis=0) ** 2 / (sizes**2).sum(axis=0))
