"""Conditional-mean imputation after dropout (Wolbers et al. 2022), from sufficient statistics.

The analysis of the completed data is a regression on arm and covariates at each visit. Under
missing at random it equals the imputation model's own estimate. Any other assumption adds one
vector to all patients of a cell, which is one arm and one visit pattern, so no patient is imputed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from carecurve.analyses.outcomes.missing_panel import WideTrial
from carecurve.models.linear_mixed.multivariate import (
    MultivariateFit,
    PatternMoments,
    build_residual_maps,
    invert_information,
)
from carecurve.numerics.arrays import Bools, Floats
from carecurve.results.diagnostics.missing_data import MISSING_AT_RANDOM, REFERENCE_BASED_METHODS


class ImputedEffects(NamedTuple):
    """The results for each data set, at the follow-up times and in the units of the responses.

    The departures from missing at random are `REFERENCE_BASED_METHODS`, then a unit shift after
    dropout in each arm.
    """

    effects: Floats
    """Shape (datasets, 1 + departures, program arms, times): the effects under missing at random,
    then the change that each departure makes."""
    cell_adjustments: Floats
    """Shape (datasets, departures, patterns, times, arms): the change in the completed scores."""


def list_methods(assumptions: Sequence[str]) -> list[str]:
    """Return missing at random, then the method of each other value of the `missing` option."""
    names = {name.replace("-", "_") for name in assumptions}
    return [MISSING_AT_RANDOM, *(name for name in REFERENCE_BASED_METHODS if name in names)]


def compute_effect_losses(is_after_dropout: Bools, predictors: Floats) -> Floats:
    """Return the matrices that map an arm's effects by visit to the part that its dropouts lose.

    `predictors` are those of `MultivariateFit`. The result has a new axis for
    `REFERENCE_BASED_METHODS` before that of the patterns.
    """
    identity = np.eye(is_after_dropout.shape[1])
    after_dropout = is_after_dropout[:, :, None] * identity
    is_last_visit = np.diff(is_after_dropout, append=True)
    # A patient with no visit has the effect at randomization, which is 0, as the last effect.
    last_effect = is_after_dropout[:, :, None] & is_last_visit[:, None]
    # The observed residuals are larger about the reference means, and carry part of the effect on.
    copied = after_dropout @ (identity - predictors)
    losses = np.broadcast_arrays(after_dropout, copied, after_dropout - last_effect)
    return np.stack(losses, axis=-4)


def compute_imputed_effects(
    trial: WideTrial, moments: PatternMoments, fit: MultivariateFit
) -> ImputedEffects:
    """Return the effects under every assumption, given the `fit` to `moments`."""
    arm_count = len(trial.arms)
    follow_ups = trial.follow_up_slice
    arm_means = fit.coefficients[:, follow_ups, :arm_count]
    differences = arm_means - arm_means[..., :1]
    losses = compute_effect_losses(trial.is_after_dropout, fit.predictors)
    reference_adjustments = -losses[..., follow_ups, follow_ups] @ differences[:, None, None]
    shifts = trial.is_after_dropout[:, follow_ups, None] * np.eye(arm_count)[:, None, None]
    adjustments = np.concatenate(
        [reference_adjustments, np.broadcast_to(shifts, (len(differences), *shifts.shape))], axis=1
    )
    inverse_gram = invert_design_products(moments)
    contrasts = inverse_gram[:, 1:arm_count] - inverse_gram[:, :1]
    cell_weights = contrasts[:, None] @ moments.design_products[..., :arm_count]
    increments = (cell_weights[:, None] @ adjustments.mT).sum(axis=2)
    effects = np.concatenate([differences[:, None, :, 1:].mT, increments], axis=1)
    return ImputedEffects(effects, adjustments)


def invert_design_products(moments: PatternMoments) -> Floats:
    """Return the inverse of X'X over all patients, for each data set."""
    return invert_information(moments.design_products.sum(axis=1), moments.patient_counts[0].sum())


def sum_completed_residuals(trial: WideTrial, fit: MultivariateFit) -> Floats:
    """Return each cell's total residual under missing at random: (patterns, times, arms)."""
    cell_totals = trial.moments.products[0, :, :, : len(trial.arms)]
    residuals = fit.predictors[0] @ build_residual_maps(fit.coefficients) @ cell_totals
    return np.asarray(residuals[:, trial.follow_up_slice])
