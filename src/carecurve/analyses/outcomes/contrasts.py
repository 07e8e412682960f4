"""Pairwise and custom contrasts of the arms."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.core.errors import InputError, format_option
from carecurve.core.options import format_suggestion
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import Estimate

WEIGHT_SUM_TOLERANCE = 1e-6


def resolve_contrasts(options: OutcomeOptions, arms: tuple[str, ...]) -> dict[str, Floats]:
    """Return the weights of `arms` for each contrast that `options` select, by label."""
    if options.pairwise and len(arms) < 3:
        raise InputError(f"{format_option('pairwise')} has no effect with two arms. Remove it.")
    contrasts: list[Mapping[str, float]] = []
    if options.pairwise:
        contrasts += [{second: 1, first: -1} for first, second in combinations(arms[1:], 2)]
    for weights in options.contrasts:
        _validate_weights(weights, arms)
        contrasts.append(weights)
    return {
        _format_label(weights): np.array([weights.get(arm, 0) for arm in arms], float)
        for weights in contrasts
    }


def _validate_weights(weights: Mapping[str, float], arms: tuple[str, ...]) -> None:
    option = format_option("contrasts")
    if unknown_names := [name for name in weights if name not in arms]:
        raise InputError(
            f"{option} names '{unknown_names[0]}', which is not an arm."
            f"{format_suggestion(unknown_names[0], arms)} The arms are: {', '.join(arms)}."
        )
    if abs(sum(weights.values())) > WEIGHT_SUM_TOLERANCE or not any(weights.values()):
        raise InputError(
            f"The weights of each contrast in {option} must sum to 0 and not all be 0, but one "
            f"sums to {sum(weights.values()):g}. A fraction such as 1/3 is accepted."
        )


def _format_label(weights: Mapping[str, float]) -> str:
    """Return a label such as "0.5 high + 0.5 low - control", with the positive weights first."""
    terms = []
    for arm, weight in sorted(weights.items(), key=lambda item: item[1] < 0):
        if weight:
            coefficient = "" if abs(weight) == 1 else f"{abs(weight):.3g} "
            terms.append(f"{'+' if weight > 0 else '-'} {coefficient}{arm}")
    return " ".join(terms).removeprefix("+ ")


def build_contrast_estimates(fit: FittedModel, options: OutcomeOptions) -> list[Estimate]:
    """Return each contrast at the times at which all its arms have data, and its average."""
    estimates = []
    curve = fit.design.curve
    for label, arm_weights in resolve_contrasts(options, fit.arms).items():
        times = curve.follow_up_times[fit.is_observed[arm_weights != 0].all(axis=0)]
        for time, change_weights in zip(times, curve.build_change_basis(times)):
            test = fit.test_contrast(
                fit.design.build_weighted_contrast(arm_weights, change_weights)
            )
            estimates.append(fit.build_estimate(f"effect[{label}]", test, time=time))
        if len(times):
            test = fit.test_average_effect(arm_weights, times)
            estimates.append(fit.build_estimate(f"average_effect[{label}]", test))
    return estimates
