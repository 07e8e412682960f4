"""Power by generalized least squares, with the covariance treated as known."""

from collections import Counter

import numpy as np

from carecurve.analyses.outcomes.design import Design
from carecurve.analyses.outcomes.families import get_family
from carecurve.analyses.outcomes.specification import BaselineHandling, resolve_mean_specification
from carecurve.numerics.arrays import Floats
from carecurve.power.batch_fitting import build_trial_design
from carecurve.power.counts import compute_rate_covariance, get_closed_form_test
from carecurve.power.options import OutcomePowerOptions, PlanningOptions
from carecurve.power.outcome_tests import (
    OUTCOME_TESTS,
    build_test_weights,
    compute_alternative_sign,
)
from carecurve.results.estimates import compute_critical_value
from carecurve.simulation.trials import Trial

MAX_NONCENTRALITY = 30.0


def compute_noncentrality(
    trial: Trial,
    options: OutcomePowerOptions,
    test_name: str,
    arm: int,
    cluster_size_multiplier: float = 1.0,
) -> float | None:
    """Return the expected estimate over its standard error, or None without a closed form.

    `cluster_size_multiplier` scales the number of patients, with the number of clinics fixed.
    """
    test_name = get_closed_form_test(test_name, trial)
    trajectory = OUTCOME_TESTS[test_name].trajectory
    # Any other outcome is approximated by a continuous one on the scale of its link.
    mean = resolve_mean_specification(
        options, "continuous", trajectory, trial.clinic_count > 0, trial.options.shared_clinics
    )
    design = build_trial_design(trial, mean)
    weights = build_test_weights(test_name, design.curve)
    if weights is None or trajectory.is_rank_summary:
        return None
    information, score = _build_normal_equations(
        trial, design, mean.baseline, cluster_size_multiplier
    )
    contrast = np.asarray(design.build_effect_contrast(arm, weights))
    solved_contrast = np.linalg.solve(information, contrast)
    noncentrality = float(solved_contrast @ score / np.sqrt(solved_contrast @ contrast))
    if options.sides == 2:
        return abs(noncentrality)
    return compute_alternative_sign(test_name, trial, arm, options.better) * noncentrality


def _build_normal_equations(
    trial: Trial, design: Design, baseline: BaselineHandling, cluster_size_multiplier: float
) -> tuple[Floats, Floats]:
    """Return the expectations of X'WX and X'Wy, where W is the precision of the responses y."""
    score_covariance = _compute_score_covariance(trial)
    first_visit_index = 0 if baseline.has_levels else 1
    times = trial.times[first_visit_index:]
    response_transform = np.eye(len(trial.times))[first_visit_index:]
    if baseline is BaselineHandling.CHANGE_WITH_COVARIATE:
        response_transform[:, 0] -= score_covariance[1:, 0] / score_covariance[0, 0]
    elif not baseline.has_levels:
        response_transform[:, 0] -= 1.0
    covariance = response_transform @ score_covariance @ response_transform.T
    patient_covariances = [
        np.linalg.inv(_compute_expected_precision(covariance, rate, first_visit_index))
        for rate in trial.dropout_probabilities
    ]
    cluster_loadings = response_transform @ trial.clinic_loadings.T * bool(trial.clinic_count)
    cell_loadings = response_transform @ trial.cell_loadings.T
    matrices = design.build_cell_matrix(times).reshape(-1, len(times), design.column_count)
    means = trial.compute_means(trial.times)
    responses = means if baseline.has_levels else means[:, 1:] - means[:, :1]
    information = np.zeros((design.column_count, design.column_count))
    score = np.zeros(design.column_count)
    for cells, cluster_count in _count_cluster_types(trial).items():
        arms = [arm for arm, _ in cells]
        mean_covariance = np.tile(cluster_loadings @ cluster_loadings.T, (len(arms), len(arms)))
        for index, (arm, size) in enumerate(cells):
            block = slice(index * len(times), (index + 1) * len(times))
            sampling_covariance = patient_covariances[arm] / (size * cluster_size_multiplier)
            mean_covariance[block, block] += sampling_covariance + cell_loadings @ cell_loadings.T
        matrix = matrices[arms].reshape(-1, design.column_count)
        weighted_matrix = cluster_count * matrix.T @ np.linalg.inv(mean_covariance)
        information += weighted_matrix @ matrix
        score += weighted_matrix @ responses[arms].ravel()
    return information, score


def _count_cluster_types(trial: Trial) -> Counter[tuple[tuple[int, int], ...]]:
    """Count the clusters by their (arm, patient count) pairs. Without clinics, an arm is one."""
    sizes_by_arm = trial.clinic_sizes or list(trial.patients_per_arm[:, None])
    cells_by_arm = [[(arm, int(size)) for size in sizes] for arm, sizes in enumerate(sizes_by_arm)]
    if trial.options.shared_clinics:
        return Counter(zip(*cells_by_arm))
    return Counter((cell,) for cells in cells_by_arm for cell in cells)


def _compute_score_covariance(trial: Trial) -> Floats:
    if get_family(trial.options.outcome_type).is_linear:
        return trial.covariance
    if trial.options.outcome_type == "count":
        return compute_rate_covariance(trial)
    # Add the inverse of Whitehead's information in one ordinal score of a typical patient.
    baseline_mean = trial.compute_means(np.zeros(1))[0]
    cumulative_probabilities = 1 / (1 + np.exp(baseline_mean - trial.thresholds))
    category_probabilities = np.diff(cumulative_probabilities, prepend=0, append=1)
    residual_variance = 3 / (1 - (category_probabilities**3).sum())
    return np.asarray(trial.covariance + residual_variance * np.eye(len(trial.times)))


def _compute_expected_precision(
    covariance: Floats, dropout_rate: float, first_visit_index: int
) -> Floats:
    """Return one patient's information about the visit means, averaged over dropout times."""
    visit_indices = np.arange(len(covariance)) + first_visit_index
    retention = (1 - dropout_rate) ** np.maximum(visit_indices - 1, 0)
    precision = np.zeros(covariance.shape)
    for visit_count, probability in enumerate(-np.diff(retention, append=0), 1):
        block = slice(visit_count)
        precision[block, block] += probability * np.linalg.inv(covariance[block, block])
    return precision


def compute_trial_df(trial: Trial) -> int:
    """Return the number of independent units, minus 1 for each arm that has its own."""
    if trial.options.shared_clinics:
        return trial.clinic_count - 1
    unit_counts = trial.patients_per_arm if trial.clinics_per_arm is None else trial.clinics_per_arm
    return int(unit_counts.sum() - len(unit_counts))


def compute_t_test_power(noncentrality: float, df: float, options: PlanningOptions) -> float:
    """Return the power of a t test with the `alpha` and `sides` of `options`."""
    from scipy.special import nctdtr, ndtr

    critical_value = compute_critical_value(df, options.alpha * 2 / options.sides)
    noncentrality = min(max(noncentrality, -MAX_NONCENTRALITY), MAX_NONCENTRALITY)
    limits = np.array([critical_value, -critical_value])
    cdfs = nctdtr(df, noncentrality, limits) if df < np.inf else ndtr(limits - noncentrality)
    upper_cdf, lower_cdf = np.nan_to_num(cdfs)
    return float(1 - upper_cdf + (lower_cdf if options.sides == 2 else 0))
