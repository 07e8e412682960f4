"""Marginal probabilities from a cumulative logit fit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from carecurve.analyses.outcomes.categorical import LogitFit, compute_expit
from carecurve.analyses.outcomes.design import build_design_blocks
from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.inference.delta_method import DeltaMethod, perturb_parameters
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import Estimate

# Probabilities are averaged over this many patients, at quantiles of the linear predictor.
MAX_COVARIATE_PROFILES = 200
MIN_PROBABILITY = 1e-12


def find_split_category(values: Floats) -> int:
    """Return the index of the category whose cumulative proportion is nearest to 0.5."""
    _, category_counts = np.unique(values, return_counts=True)
    cumulative_proportions = np.cumsum(category_counts)[:-1] / len(values)
    return int(np.abs(cumulative_proportions - 0.5).argmin())


def build_probability_estimates(fit: FittedModel, logit_fit: LogitFit) -> list[Estimate]:
    """Return P(outcome > split category) by arm and time, and its differences in differences."""
    probabilities = _compute_perturbed_probabilities(fit, logit_fit)
    normal_method = DeltaMethod.from_covariance(logit_fit.parameter_covariance, np.inf, fit.alpha)
    estimates = []
    for arm, arm_name in enumerate(fit.arms):
        arm_estimates = [
            replace(_estimate_probability(normal_method, values), time=time)
            for time, values in probabilities[arm].items()
        ]
        if arm > 0:
            for time in (*fit.get_compared_times(arm), None):
                arm_estimates += _estimate_marginal_effects(
                    fit, logit_fit, probabilities, arm, time
                )
        method = fit.specification.trajectory.name
        estimates += [replace(estimate, arm=arm_name, method=method) for estimate in arm_estimates]
    return estimates


def estimate_risk_difference(fit: FittedModel, arm: int, time: float | None) -> Estimate:
    """Return a binary outcome's risk difference at `time` or, if that is None, its average."""
    assert fit.logit_fit is not None
    probabilities = _compute_perturbed_probabilities(fit, fit.logit_fit)
    estimates = _estimate_marginal_effects(fit, fit.logit_fit, probabilities, arm, time)
    difference = next(row for row in estimates if row.term.endswith("risk_difference"))
    return replace(difference, arm=fit.arms[arm], method=fit.specification.trajectory.name)


def _compute_perturbed_probabilities(
    fit: FittedModel, logit_fit: LogitFit
) -> list[dict[float, Floats]]:
    """Return, by arm and time, the probability at each row of `perturb_parameters`."""
    profiles = _select_covariate_profiles(fit)
    category = find_split_category(fit.response.rows.value)
    theta = logit_fit.optimum.parameter_vector
    perturbed_thetas = perturb_parameters(theta, np.eye(len(theta)))

    def compute_probabilities(arm: int, time: float) -> Floats:
        design_matrix = _build_profile_matrix(fit, arm, time, profiles)
        probabilities = [
            logit_fit.compute_exceedance_probability(parameters, design_matrix, time, category)
            for parameters in perturbed_thetas
        ]
        return np.asarray(np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY))

    baseline_times = (0.0,) if fit.design.curve.has_levels else ()
    return [
        {
            time: compute_probabilities(arm, time)
            for time in (*baseline_times, *fit.get_observed_times(arm))
        }
        for arm in range(len(fit.arms))
    ]


def _build_profile_matrix(fit: FittedModel, arm: int, time: float, profiles: Floats) -> Floats:
    times = np.full(len(profiles), time)
    memberships = np.tile(fit.design.group_weights[arm], (len(times), 1))
    curve_columns = fit.design.build_matrix(memberships, times)
    return np.hstack(
        build_design_blocks(
            fit.specification, curve_columns, times, profiles, fit.moderator_indices
        )
    )


def _select_covariate_profiles(fit: FittedModel) -> Floats:
    patient_profiles = fit.response.rows.compute_patient_means(fit.covariates.values)
    patient_count = len(patient_profiles)
    design_matrix = _build_profile_matrix(fit, 0, fit.design.curve.initial_period, patient_profiles)
    order = np.argsort(design_matrix @ fit.coefficients.values[0])
    profile_count = min(MAX_COVARIATE_PROFILES, patient_count) if patient_profiles.size else 1
    ranks = ((np.arange(profile_count) + 0.5) * patient_count / profile_count).astype(int)
    return np.asarray(patient_profiles[order[ranks]])


def _compute_log_odds(probabilities: Floats) -> Floats:
    return np.asarray(np.log(probabilities / (1 - probabilities)))


def _estimate_probability(delta_method: DeltaMethod, probabilities: Floats) -> Estimate:
    # The interval is computed on the log-odds scale, so that its limits are between 0 and 1.
    log_odds = delta_method.build_estimate("log_odds", _compute_log_odds(probabilities))
    conf_low, conf_high = compute_expit(np.array([log_odds.conf_low, log_odds.conf_high], float))
    estimate = delta_method.build_estimate("probability", probabilities)
    return replace(estimate, conf_low=conf_low, conf_high=conf_high, p_value=None)


def _estimate_marginal_effects(
    fit: FittedModel,
    logit_fit: LogitFit,
    probabilities: list[dict[float, Floats]],
    arm: int,
    time: float | None,
) -> list[Estimate]:
    """Return the effects on the probability at `time` or, if that is None, their averages.

    The averages of the ratios are geometric means.
    """
    times = fit.get_compared_times(arm) if time is None else np.array([time])
    delta_method = _build_delta_method(fit, logit_fit, arm, times)

    def estimate_effect(term: str, transform: Callable[[Floats], Floats]) -> Estimate:
        program, control = (
            {key: transform(values) for key, values in probabilities[index].items()}
            for index in (arm, 0)
        )
        effects = np.mean([_subtract_control(program, control, key) for key in times], axis=0)
        return delta_method.build_estimate(term, effects, time=time)

    difference = estimate_effect("probability_difference", np.asarray)
    log_odds_ratio = estimate_effect("marginal_log_odds_ratio", _compute_log_odds)
    estimates = [log_odds_ratio if time is None else difference]
    if logit_fit.is_binary:
        prefix = "average_" if time is None else ""
        estimates += [
            replace(difference, term=f"{prefix}risk_difference"),
            estimate_effect(f"{prefix}risk_ratio", np.log).exponentiate_values(),
            replace(log_odds_ratio.exponentiate_values(), term=f"{prefix}odds_ratio"),
        ]
    return estimates


def _subtract_control(
    program: dict[float, Floats], control: dict[float, Floats], time: float
) -> Floats:
    """Return the difference at `time`, minus that at baseline if the model has one."""
    baseline_difference = program.get(0.0, 0.0) - control.get(0.0, 0.0)
    return np.asarray(program[time] - control[time] - baseline_difference)


def _build_delta_method(
    fit: FittedModel, logit_fit: LogitFit, arm: int, times: Floats
) -> DeltaMethod:
    """Return the delta method with the df of the conditional effect averaged over `times`."""
    weights = fit.design.curve.build_change_basis(times).mean(axis=0)
    df = float(fit.test_contrast(fit.design.build_effect_contrast(arm, weights)).df)
    return DeltaMethod.from_covariance(logit_fit.parameter_covariance, df, fit.alpha)
