"""The tests of a count outcome with exposure, applied to simulated parallel trials."""

from dataclasses import dataclass

import numpy as np

from carecurve.analyses.outcomes.counts import fit_pooled_rate_ratios
from carecurve.analyses.outcomes.models import fit_model
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.patterns import get_benefit_sign
from carecurve.core.errors import ConvergenceError, InputError
from carecurve.data.panel import Panel
from carecurve.numerics.arrays import Floats
from carecurve.power.batch_fitting import convert_to_z_scores
from carecurve.power.options import OutcomePowerOptions
from carecurve.power.outcome_tests import (
    OUTCOME_TESTS,
    build_test_weights,
    compute_alternative_sign,
    select_tests,
)
from carecurve.simulation.datasets import build_trial_panel
from carecurve.simulation.trials import Trial

POOLED_TEST = "average_rate_ratio"
DECLINING_TESTS = ("initial_effect", "growth_effect", "declining")
COUNT_TESTS = (POOLED_TEST, *DECLINING_TESTS, "last_visit")


def select_count_tests(trial: Trial, options: OutcomePowerOptions) -> tuple[str, ...]:
    """Return `options.tests`, or by default the pooled test and those of the declining model."""
    if not options.tests:
        return (POOLED_TEST, *DECLINING_TESTS) if len(trial.times) > 2 else (POOLED_TEST,)
    for name in options.tests:
        if name not in COUNT_TESTS:
            raise InputError(
                f"A count outcome has no test '{name}'. The tests are: {', '.join(COUNT_TESTS)}."
            )
        if name != POOLED_TEST:
            select_tests(trial, options.replace(tests=(name,)))  # It validates the schedule.
    return tuple(options.tests)


def get_closed_form_test(test_name: str, trial: Trial) -> str:
    """Return the test of a continuous outcome whose closed form approximates `test_name`."""
    if test_name != POOLED_TEST:
        return test_name
    return "average_effect" if len(trial.times) > 2 else "last_visit"


def compute_rate_covariance(trial: Trial) -> Floats:
    """Return one control patient's contribution to the covariance of the visits' log rates."""
    options = trial.options
    mean_exposure = (1 + options.min_exposure) / 2
    exposure_factor = 1 + (1 - options.min_exposure) ** 2 / (12 * mean_exposure**2)
    mean_counts = (
        mean_exposure * options.baseline_rate * np.exp(trial.compute_means(trial.times)[0])
    )
    second_moments = np.exp(trial.covariance)
    extra_variances = second_moments.diagonal() * options.overdispersion * exposure_factor
    extra_variances += np.expm1(trial.covariance.diagonal()) * (exposure_factor - 1)
    return np.asarray(second_moments - 1 + np.diag(extra_variances + 1 / mean_counts))


@dataclass(frozen=True)
class CountTask:
    """Simulate trials, and return z scores of shape (n_replicates, n_program_arms, n_tests).

    Each replicate goes through the estimator of `outcomes`. A failed fit gives NaN.
    """

    method_version = 1

    trial: Trial
    options: OutcomePowerOptions
    test_names: tuple[str, ...]

    def __call__(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        samples = self.trial.draw_samples(rng, replicate_count)
        shape = (replicate_count, len(self.options.arms) - 1, len(self.test_names))
        z_scores = np.full(shape, np.nan)
        for replicate_index in range(replicate_count):
            panel = build_trial_panel(self.trial, samples, replicate_index)
            scores_by_test: dict[str, Floats] = {}
            for test_index, name in enumerate(self.test_names):
                try:
                    if name not in scores_by_test:
                        scores_by_test |= self._test_model(panel, name)
                except (ConvergenceError, InputError):
                    # With rare events, a replicate may have no events in an arm or a period.
                    continue
                z_scores[replicate_index, :, test_index] = scores_by_test[name]
        return z_scores

    def _test_model(self, panel: Panel, test_name: str) -> dict[str, Floats]:
        """Return the z scores by program arm, for every test of the model behind `test_name`."""
        options = self.options
        benefit_sign = get_benefit_sign(options.better)
        arms = range(1, len(options.arms))
        if test_name == POOLED_TEST:
            effects = fit_pooled_rate_ratios(panel, options.randomized)
            tests = [effects.test_contrast(contrast) for contrast in np.eye(len(arms))]
            return {test_name: benefit_sign * np.concatenate(list(map(convert_to_z_scores, tests)))}
        fit_options = OutcomeOptions(
            better=options.better,
            outcome_type="count",
            randomized=options.randomized,
            initial_period=options.initial_period,
        )
        fit = fit_model(panel, OUTCOME_TESTS[test_name].trajectory, fit_options)
        z_scores = {}
        for name in DECLINING_TESTS[:2] if test_name in DECLINING_TESTS else (test_name,):
            weights = build_test_weights(name, fit.design.curve)
            assert weights is not None
            contrasts = [fit.design.build_effect_contrast(arm, weights) for arm in arms]
            z_scores[name] = np.array(
                [convert_to_z_scores(fit.test_contrast(c)) for c in contrasts]
            )
        directed_scores = {
            name: scores
            * [compute_alternative_sign(name, self.trial, arm, options.better) for arm in arms]
            for name, scores in z_scores.items()
        }
        if test_name in DECLINING_TESTS:
            directed_scores["declining"] = np.minimum(
                benefit_sign * z_scores["initial_effect"], -benefit_sign * z_scores["growth_effect"]
            )
        return directed_scores
