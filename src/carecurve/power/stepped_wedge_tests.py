"""The tests of a stepped-wedge trial, in closed form and on simulated data."""

from dataclasses import dataclass

import numpy as np

from carecurve.analyses.outcomes.patterns import get_benefit_sign
from carecurve.analyses.rollout.stepped_wedge_model import (
    WedgeLayout,
    fit_wedge_effects,
)
from carecurve.core.errors import InputError
from carecurve.numerics.arrays import Floats
from carecurve.power.batch_fitting import convert_to_z_scores
from carecurve.power.options import SteppedWedgePowerOptions
from carecurve.simulation.stepped_wedge import SteppedWedgeTrial

IMMEDIATE_EFFECT = "immediate_effect"
# The first test decides the verdict of `rollout`.
WEDGE_TESTS = ("average_effect", "exposure_time_average", IMMEDIATE_EFFECT)


def select_wedge_tests(options: SteppedWedgePowerOptions) -> tuple[str, ...]:
    """Return `options.tests`, or by default all tests."""
    if unknown_names := [name for name in options.tests if name not in WEDGE_TESTS]:
        raise InputError(
            f"A stepped-wedge trial has no test '{unknown_names[0]}'. The tests are: "
            f"{', '.join(WEDGE_TESTS)}."
        )
    return tuple(options.tests) or WEDGE_TESTS


def build_layout(trial: SteppedWedgeTrial) -> WedgeLayout:
    sizes = np.outer(trial.cluster_sizes, np.ones(trial.period_count))
    return WedgeLayout(trial.exposure_times, sizes)


def _build_test_weights(test_name: str, layout: WedgeLayout) -> Floats:
    """Return the tested combination of the effect coefficients."""
    if test_name == IMMEDIATE_EFFECT:
        return np.ones(1)
    level_count = len(layout.levels)
    equal_weights = np.full(level_count, 1 / level_count)
    return layout.level_shares if test_name == "average_effect" else equal_weights


def compute_wedge_moments(
    trial: SteppedWedgeTrial, test_name: str, cluster_size_multiplier: float = 1.0
) -> tuple[float, float]:
    """Return the mean and standard error of the generalized least squares estimate."""
    layout = build_layout(trial)
    design = layout.build_design(is_immediate=test_name == IMMEDIATE_EFFECT)
    covariances = trial.compute_mean_covariances(cluster_size_multiplier)
    weighted_design = np.linalg.solve(covariances, design)
    weights = _build_test_weights(test_name, layout)
    contrast = np.pad(weights, (design.shape[2] - len(weights), 0))
    solved_contrast = np.linalg.solve((design.mT @ weighted_design).sum(axis=0), contrast)
    mean = (weighted_design @ solved_contrast * trial.cell_effects).sum()
    return float(mean), float(np.sqrt(solved_contrast @ contrast))


def get_alternative_sign(trial: SteppedWedgeTrial, options: SteppedWedgePowerOptions) -> int:
    """Return the sign of a one-sided alternative: that of `better` if set, else of the effect."""
    if "better" in options.model_fields_set:
        return get_benefit_sign(options.better)
    return 1 if trial.cell_effects.sum() > 0 else -1


@dataclass(frozen=True)
class WedgeTask:
    """Simulate trials, and return z scores of shape (n_replicates, 1, n_tests)."""

    method_version = 1

    trial: SteppedWedgeTrial
    test_names: tuple[str, ...]
    alternative_sign: int

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        layout = build_layout(self.trial)
        means = self.trial.draw_means(rng, replicate_count)
        has_log_link = self.trial.has_log_link
        effects = {
            is_immediate: fit_wedge_effects(layout, means, has_log_link, is_immediate).coefficients
            for is_immediate in {name == IMMEDIATE_EFFECT for name in self.test_names}
        }
        tests = [
            effects[name == IMMEDIATE_EFFECT].test_contrast(_build_test_weights(name, layout))
            for name in self.test_names
        ]
        z_scores = np.stack([convert_to_z_scores(test) for test in tests], axis=1)
        return np.asarray(self.alternative_sign * z_scores[:, None])
