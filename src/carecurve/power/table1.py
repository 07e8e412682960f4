"""Reproduce Table 1 of the declining-effects paper."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from carecurve.analyses.outcomes.continuous import fit_linear_batch
from carecurve.analyses.outcomes.families import GAUSSIAN
from carecurve.analyses.outcomes.options import MethodOptions
from carecurve.analyses.outcomes.specification import BaselineHandling, ModelSpecification
from carecurve.analyses.outcomes.trajectories import DECLINING, LINEAR_GROWTH, QUADRATIC_GROWTH
from carecurve.models.coefficients import Coefficients, TTest
from carecurve.numerics.arrays import Floats
from carecurve.power.batch_fitting import (
    BatchFits,
    FitGroup,
    build_trial_design,
    convert_to_z_scores,
    fit_taus,
)
from carecurve.power.options import Table1Options, convert_options
from carecurve.power.replicate_rows import ReplicateRows
from carecurve.power.summary import PowerSummary
from carecurve.results.estimates import ScenarioEstimate, compute_critical_value
from carecurve.simulation.options import TrialOptions
from carecurve.simulation.runner import ReplicateRunner
from carecurve.simulation.trials import MEAN_PATTERNS, Trial

ONE_SIDED_ALPHA = 0.025
BATCH_SIZE = 125
# The options that the preset fixes, as recorded in the settings of its result.
PRESET_SETTINGS = {"published": True, "sides": 1, "alpha": ONE_SIDED_ALPHA, "recalibrate": True}
# Percent power by test, for patterns 1 to 5.
PUBLISHED_POWER = {
    "kendall": (81.92, 84.56, 2.18, 0.0, 0.0),
    "growth": (100.0, 100.0, 86.56, 33.92, 18.4),
    "growth2": (77.76, 92.5, 67.8, 60.46, 59.26),
    "growth2_curvature": (16.62, 36.1, 50.1, 64.98, 71.5),
    "growth2_declining": (None, None, 2.5, 15.72, 25.86),
    "initial_effect": (76.98, 83.56, 77.12, 75.84, 76.48),
    "growth_effect": (0.0, 0.0, 2.64, 48.06, 72.86),
    "declining": (None, None, 2.5, 42.62, 62.26),
}
# A test of decline rejects only if the corresponding test of benefit also rejects.
PREREQUISITE_TESTS = {"growth2_declining": "growth2", "declining": "initial_effect"}
# The first-order row is reproduced only by least squares, without a patient intercept.
COVARIANCES = {LINEAR_GROWTH: "independent", QUADRATIC_GROWTH: "intercept", DECLINING: "intercept"}
NO_EFFECT_INDEX = list(MEAN_PATTERNS).index("no_effect")
CONSTANT_EFFECT_INDEX = list(MEAN_PATTERNS).index("constant")


@dataclass(frozen=True)
class Table1Task:
    """Return z scores of shape (n_replicates, len(PATTERNS), len(PUBLISHED_POWER)).

    The patterns of a replicate share its errors and dropout (common random numbers).
    """

    method_version = 2

    trial_options: TrialOptions
    method_options: MethodOptions

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        trial = Trial(self.trial_options.replace(pattern="no_effect"))
        rows = ReplicateRows(trial, trial.draw_samples(rng, replicate_count), has_levels=False)
        means = [
            Trial(self.trial_options.replace(pattern=pattern)).compute_means(trial.times)
            for pattern in MEAN_PATTERNS
        ]
        changes = [mean - mean[:, :1] for mean in means]
        tau_fits = [
            fit_taus(rows, rows.response + change.take(rows.cell_indices), self.method_options)
            for change in changes
        ]
        model_fits = [
            _fit_patterns(rows, specification, changes)
            for specification in self._build_specifications(trial)
        ]
        z_scores = [
            [convert_to_z_scores(tests[name]) for name in PUBLISHED_POWER]
            for tests in map(_compute_tests, tau_fits, *model_fits)
        ]
        return np.moveaxis(np.array(z_scores), 2, 0)

    def _build_specifications(self, trial: Trial) -> list[ModelSpecification]:
        """Return the paper's models, all of which are fitted to change scores."""
        is_clustered = trial.clinic_indices is not None
        return [
            ModelSpecification(
                family=GAUSSIAN,
                trajectory=trajectory,
                baseline=BaselineHandling.CHANGE,
                initial_period=self.method_options.initial_period,
                is_clustered=is_clustered,
                covariance_candidates=(covariance_name,),
                cluster_effects="intercept" if is_clustered else None,
                visit_count=len(trial.times) - 1,
            )
            for trajectory, covariance_name in COVARIANCES.items()
        ]


def _fit_patterns(
    rows: ReplicateRows, specification: ModelSpecification, changes: list[Floats]
) -> Iterator[BatchFits]:
    """Yield the fits with each of the mean `changes`, of shape (arms, visits), added to `rows`.

    Adding a curve of the model changes only the coefficients, so patterns that differ by such a
    curve share one fit.
    """
    design = build_trial_design(rows.trial, specification)
    batch = rows.build_batch(design)
    cell_matrix = design.build_cell_matrix(rows.trial.times[1:])
    fits_by_residuals: dict[tuple[float, ...], Coefficients] = {}
    for change in changes:
        shift = np.linalg.lstsq(cell_matrix, change[:, 1:].ravel())[0]
        residuals = change.copy()
        residuals[:, 1:] -= (cell_matrix @ shift).reshape(len(change), -1)
        key = tuple(residuals.round(9).flat)
        if key not in fits_by_residuals:
            batch.values[:, -1] = rows.response + residuals.take(rows.cell_indices)
            fits_by_residuals[key] = fit_linear_batch(batch, specification)[0].coefficients
        coefficients = fits_by_residuals[key]
        shifted = replace(coefficients, values=coefficients.values + shift)
        group = FitGroup(np.arange(rows.replicate_count), shifted)
        yield BatchFits(design, [group], rows.replicate_count)


def _compute_tests(
    tau_fits: BatchFits,
    linear_fits: BatchFits,
    quadratic_fits: BatchFits,
    declining_fits: BatchFits,
) -> dict[str, TTest]:
    """Return the tests, signed to be positive under the alternative. Lower scores are better."""
    last_time = quadratic_fits.design.curve.follow_up_times[-1]
    final_slope_weights = np.array([1, 2 * last_time])
    growth_test = declining_fits.test_effect(1, np.array([0, 1.0]))
    return {
        "kendall": tau_fits.test_effect(1, -np.ones(1)),
        "growth": linear_fits.test_effect(1, -np.ones(1)),
        "growth2": quadratic_fits.test_effect(1, np.array([-1.0, 0])),
        "growth2_curvature": quadratic_fits.test_effect(1, np.array([0, 1.0])),
        "growth2_declining": quadratic_fits.test_effect(1, final_slope_weights),
        "initial_effect": declining_fits.test_effect(1, np.array([-1.0, 0])),
        "growth_effect": growth_test,
        "declining": growth_test,
    }


def reproduce_table1(options: Table1Options, runner: ReplicateRunner) -> PowerSummary:
    """Estimate the power in each cell of the table, and report it with the published value."""
    method_options = MethodOptions(published=True, initial_period=options.initial_period)
    task = Table1Task(convert_options(options, TrialOptions), method_options)
    z_scores = runner.run_tasks({"table 1": task}, options.replicates, BATCH_SIZE)["table 1"]
    z_scores, critical_values = _calibrate_tests(z_scores.swapaxes(0, 1))
    estimates = []
    for test_index, (test_name, published_row) in enumerate(PUBLISHED_POWER.items()):
        for pattern_index, published_percent in enumerate(published_row, 1):
            sample = z_scores[pattern_index, :, test_index]
            labels: dict[str, Any] = {"method": test_name, "scenario": pattern_index}
            rejection_count = (sample > critical_values[test_index]).sum()
            fit_count = (~np.isnan(sample)).sum()
            estimates.append(
                ScenarioEstimate.from_proportion("power", rejection_count, fit_count, **labels)
            )
            if published_percent is not None:
                estimates.append(
                    ScenarioEstimate("published_power", estimate=published_percent / 100, **labels)
                )
    failed_fit_counts = dict(zip(PUBLISHED_POWER, np.isnan(z_scores).sum(axis=(0, 1)).tolist()))
    return PowerSummary(estimates, failed_fit_counts, patient_count=options.patients)


def _calibrate_tests(z_scores: Floats) -> tuple[Floats, Floats]:
    """Return `z_scores` with `PREREQUISITE_TESTS` applied, and each test's critical value.

    `z_scores` has shape (n_patterns, n_replicates, n_tests), and is modified in place.
    """
    # With no effect the z scores are normal with mean 0, so their SD gives the critical value
    # with half the Monte Carlo error of their quantile.
    null_sds = np.sqrt(np.nanmean(z_scores[NO_EFFECT_INDEX] ** 2, axis=0))
    critical_values = compute_critical_value(np.inf, 2 * ONE_SIDED_ALPHA) * null_sds
    test_names = list(PUBLISHED_POWER)
    for decline_name, benefit_name in PREREQUISITE_TESTS.items():
        decline_index = test_names.index(decline_name)
        benefit_index = test_names.index(benefit_name)
        has_no_benefit = z_scores[:, :, benefit_index] <= critical_values[benefit_index]
        z_scores[has_no_benefit, decline_index] = -1e9
        # The null hypothesis of a declining effect is a constant effect.
        null_sample = z_scores[CONSTANT_EFFECT_INDEX, :, decline_index]
        critical_values[decline_index] = np.nanquantile(null_sample, 1 - ONE_SIDED_ALPHA)
    return z_scores, critical_values
