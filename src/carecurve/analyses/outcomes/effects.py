"""The estimates that a fitted outcome model reports on the link scale."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from carecurve.analyses.outcomes.comparisons import compute_course_weights
from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.trajectories import DECLINING, INITIAL_TERM
from carecurve.inference.fieller import compute_fieller_set
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import Estimate, compute_critical_value


def build_effect_estimates(
    fit: FittedModel, should_report_arms: bool, should_report_course: bool = False
) -> list[Estimate]:
    """Return every term of the model. Within-arm changes require `should_report_arms`.

    `should_report_course` adds the initial and growth terms, derived from the per-visit values.
    """
    estimates: list[Estimate | None] = []
    for arm in range(len(fit.arms)):
        estimates += _iterate_term_estimates(fit, arm, should_report_arms, should_report_course)
        if fit.specification.trajectory.is_rank_summary:
            continue
        if should_report_arms and fit.pooled_effects is None:  # Counts report rates instead.
            estimates += _iterate_arm_means(fit, arm)
        if arm > 0:
            estimates += _iterate_time_effects(fit, arm)
    estimates += _iterate_covariate_estimates(fit)
    return [estimate for estimate in estimates if estimate is not None]


def _estimate_contrast(
    fit: FittedModel, term: str, contrast: Floats | None, offset: int = 0, **labels: Any
) -> Estimate | None:
    """Return the estimate of `contrast`, or None if it is not estimable."""
    if contrast is None:
        return None
    return fit.build_estimate(term, fit.test_contrast(contrast, offset), **labels)


def _has_baseline(fit: FittedModel) -> bool:
    return fit.response.is_change or fit.design.curve.has_levels


def _iterate_term_estimates(
    fit: FittedModel, arm: int, should_report_arms: bool, should_report_course: bool
) -> Iterator[Estimate | None]:
    terms = fit.specification.trajectory.terms
    weights_by_term = dict(zip(terms, np.eye(len(terms))))
    if should_report_course:
        course_weights = compute_course_weights(fit, fit.get_compared_times(arm))
        weights_by_term = dict(zip(DECLINING.terms, course_weights))
    for term, weights in weights_by_term.items():
        if should_report_arms and (term != INITIAL_TERM or _has_baseline(fit)):
            contrast = fit.design.build_arm_contrast(arm, weights)
            yield _estimate_contrast(fit, term.arm_name, contrast, arm=fit.arms[arm])
        if arm > 0:
            yield from _iterate_effect(fit, arm, term.effect_name, weights, True)


def _iterate_effect(
    fit: FittedModel,
    arm: int,
    term: str,
    weights: Floats,
    should_report_moderators: bool,
    time: float | None = None,
) -> Iterator[Estimate | None]:
    """Yield the effect with change `weights` and, optionally, its slope on each moderator."""
    contrast = fit.design.build_effect_contrast(arm, weights)
    if term == "average_effect":
        test = fit.test_average_effect(fit.build_arm_weights(arm), fit.get_compared_times(arm))
        yield fit.build_estimate(term, test, arm=fit.arms[arm])
    else:
        yield _estimate_contrast(fit, term, contrast, arm=fit.arms[arm], time=time)
    moderator_indices = fit.moderator_indices if should_report_moderators else ()
    for block_index, covariate_index in enumerate(moderator_indices, 1):
        name = f"{term}:{fit.covariates.names[covariate_index]}"
        offset = block_index * fit.design.column_count
        yield _estimate_contrast(fit, name, contrast, offset, arm=fit.arms[arm], time=time)


def _iterate_arm_means(fit: FittedModel, arm: int) -> Iterator[Estimate | None]:
    term = "change" if _has_baseline(fit) else "score"
    times = fit.get_observed_times(arm)
    for time, weights in zip(times, fit.design.curve.build_change_basis(times)):
        contrast = fit.design.build_arm_contrast(arm, weights)
        yield _estimate_contrast(fit, term, contrast, arm=fit.arms[arm], time=time)


def _iterate_time_effects(fit: FittedModel, arm: int) -> Iterator[Estimate | None]:
    is_saturated = fit.specification.trajectory.is_saturated
    times = fit.get_compared_times(arm)
    basis = fit.design.curve.build_change_basis(times)
    for time, weights in zip(times, basis):
        yield from _iterate_effect(fit, arm, "effect", weights, is_saturated, time=time)
    yield from _iterate_effect(fit, arm, "average_effect", basis.mean(axis=0), is_saturated)
    if fit.specification.trajectory.has_initial_change:
        yield estimate_catch_up_time(fit, arm)


def _iterate_covariate_estimates(fit: FittedModel) -> Iterator[Estimate | None]:
    names = [
        name
        for index, name in enumerate(fit.covariates.names)
        if index not in fit.moderator_indices
    ]
    first_offset = (1 + len(fit.moderator_indices)) * fit.design.column_count
    for offset, name in enumerate(names, first_offset):
        yield _estimate_contrast(fit, f"covariate[{name}]", np.ones(1), offset)


def estimate_catch_up_time(fit: FittedModel, arm: int) -> Estimate:
    """Return the time at which the linear effect is 0, with Fieller's interval."""
    contrasts = np.array(
        [fit.pad_contrast(fit.design.build_effect_contrast(arm, row)) for row in np.eye(2)]
    )
    initial_effect, growth_effect = contrasts @ fit.coefficients.values[0]
    df = min(float(fit.test_contrast(contrast).df) for contrast in contrasts)
    method = fit.specification.trajectory.name
    undefined_estimate = Estimate("catch_up_time", arm=fit.arms[arm], method=method, df=df)
    if growth_effect == 0:
        return undefined_estimate
    covariance = contrasts @ fit.coefficients.covariance[0] @ contrasts.T
    critical_value = compute_critical_value(df, fit.alpha)
    fieller = compute_fieller_set(initial_effect, growth_effect, covariance, critical_value)
    delay = -initial_effect / growth_effect
    delays = np.array([delay, *fieller.find_limits(delay)])
    estimate, conf_low, conf_high = fit.design.curve.initial_period + delays
    return replace(undefined_estimate, estimate=estimate, conf_low=conf_low, conf_high=conf_high)
