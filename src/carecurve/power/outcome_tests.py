"""The hypothesis tests of `outcomes`, applied to simulated trials."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from carecurve.analyses.outcomes.design import Curve
from carecurve.analyses.outcomes.families import get_family
from carecurve.analyses.outcomes.patterns import get_benefit_sign
from carecurve.analyses.outcomes.trajectories import (
    DECLINING,
    KENDALL_TAU,
    LINEAR_GROWTH,
    QUADRATIC_GROWTH,
    VISIT_MEANS,
    Trajectory,
)
from carecurve.core.errors import InputError, format_option
from carecurve.numerics.arrays import Floats
from carecurve.power.batch_fitting import (
    BatchFits,
    convert_to_z_scores,
    fit_replicates,
    resolve_trial_mean,
)
from carecurve.power.options import OutcomePowerOptions
from carecurve.power.replicate_rows import ReplicateRows
from carecurve.simulation.trials import Trial


class OutcomeTest(NamedTuple):
    """The model and the visits that a test requires."""

    trajectory: Trajectory
    min_follow_up_count: int
    term_index: int | None = None
    """The tested term of `trajectory`, if the test is of a single term."""


OUTCOME_TESTS = {
    "initial_effect": OutcomeTest(DECLINING, 2, term_index=0),
    "growth_effect": OutcomeTest(DECLINING, 2, term_index=1),
    "declining": OutcomeTest(DECLINING, 2),
    "average_effect": OutcomeTest(DECLINING, 2),
    "equivalence": OutcomeTest(DECLINING, 2),
    "growth": OutcomeTest(LINEAR_GROWTH, 1, term_index=0),
    "growth2": OutcomeTest(QUADRATIC_GROWTH, 2, term_index=0),
    "growth2_curvature": OutcomeTest(QUADRATIC_GROWTH, 2, term_index=1),
    "last_visit": OutcomeTest(VISIT_MEANS, 1),
    "lack_of_fit": OutcomeTest(VISIT_MEANS, 3),
    "kendall": OutcomeTest(KENDALL_TAU, 2, term_index=0),
}


def select_tests(trial: Trial, options: OutcomePowerOptions) -> tuple[str, ...]:
    """Return `options.tests`, or by default every test that the design supports."""
    for name in options.tests:
        if name not in OUTCOME_TESTS:
            raise InputError(
                f"There is no test '{name}'. The tests are: {', '.join(OUTCOME_TESTS)}."
            )
        if reason := _get_unsupported_reason(name, trial, options):
            raise InputError(f"The {name} test {reason}.")
    if options.tests:
        return tuple(options.tests)
    names = [name for name in OUTCOME_TESTS if not _get_unsupported_reason(name, trial, options)]
    if get_family(options.outcome_type).is_linear:
        return tuple(names)
    # A generalized model takes much longer to fit, so fit only the first trajectory.
    trajectory = OUTCOME_TESTS[names[0]].trajectory
    return tuple(name for name in names if OUTCOME_TESTS[name].trajectory is trajectory)


def _get_unsupported_reason(name: str, trial: Trial, options: OutcomePowerOptions) -> str | None:
    test = OUTCOME_TESTS[name]
    if len(trial.times) <= test.min_follow_up_count:
        return f"needs {test.min_follow_up_count} follow-up visits"
    if test.trajectory.is_saturated and options.time_jitter:
        return f"needs visits on schedule, without {format_option('time_jitter')}"
    if name == "equivalence" and not options.margin:
        return f"needs {format_option('margin')}"
    return None


def build_test_weights(test_name: str, curve: Curve) -> Floats | None:
    """Return the tested combination of change coefficients, or None for a compound test."""
    term_index = OUTCOME_TESTS[test_name].term_index
    if term_index is not None:
        return np.asarray(np.eye(len(curve.trajectory.terms))[term_index])
    basis = curve.build_change_basis(curve.follow_up_times)
    return {"average_effect": basis.mean(axis=0), "last_visit": basis[-1]}.get(test_name)


def compute_alternative_sign(test_name: str, trial: Trial, arm: int, better: str) -> int:
    """Return the sign of the one-sided alternative: a benefit, or the planned change in it."""
    benefit_sign = get_benefit_sign(better)
    if test_name == "growth_effect":
        _, growth_effect = Trial(trial.options).compute_true_effects(arm)
        return int(np.sign(growth_effect)) or -benefit_sign
    return -benefit_sign if test_name == "growth2_curvature" else benefit_sign


@dataclass(frozen=True)
class OutcomeTask:
    """Simulate trials, and return z scores of shape (n_replicates, n_program_arms, n_tests).

    A z score is positive in the direction of the one-sided alternative.
    """

    method_version = 3

    trial: Trial
    options: OutcomePowerOptions
    test_names: tuple[str, ...]

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        samples = self.trial.draw_samples(rng, replicate_count)
        level_rows = ReplicateRows(self.trial, samples, has_levels=True)
        change_rows = ReplicateRows(self.trial, samples, has_levels=False)
        fits = {}
        for trajectory in dict.fromkeys(OUTCOME_TESTS[name].trajectory for name in self.test_names):
            mean = resolve_trial_mean(self.trial, trajectory, self.options)
            rows = level_rows if mean.baseline.has_levels else change_rows
            fits[trajectory] = fit_replicates(rows, mean, self.options)
        z_scores = [
            [
                self._compute_z_scores(name, fits[OUTCOME_TESTS[name].trajectory], arm)
                for name in self.test_names
            ]
            for arm in range(1, len(self.options.arms))
        ]
        return np.moveaxis(np.array(z_scores), 2, 0)

    def _compute_z_scores(self, test_name: str, fits: BatchFits, arm: int) -> Floats:
        from scipy.special import ndtri

        curve = fits.design.curve
        if (weights := build_test_weights(test_name, curve)) is not None:
            sign = compute_alternative_sign(test_name, self.trial, arm, self.options.better)
            return sign * convert_to_z_scores(fits.test_effect(arm, weights))
        if test_name == "lack_of_fit":
            weight_matrix = curve.build_nonlinearity_weights(curve.follow_up_times)
            return np.asarray(-ndtri(fits.compute_joint_p_values(arm, weight_matrix)))
        initial_test, growth_test = (fits.test_effect(arm, row) for row in np.eye(2))
        if test_name == "declining":
            benefit_sign = get_benefit_sign(self.options.better)
            benefit_z_scores = benefit_sign * convert_to_z_scores(initial_test)
            decline_z_scores = -benefit_sign * convert_to_z_scores(growth_test)
            return np.asarray(np.minimum(benefit_z_scores, decline_z_scores))
        growth_margin = (self.options.margin or 0) / np.ptp(curve.follow_up_times)
        distance_to_margin = growth_margin - np.abs(growth_test.estimate)
        return convert_to_z_scores(growth_test._replace(estimate=distance_to_margin))
