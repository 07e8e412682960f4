import numpy as np
import pytest
from scipy.stats import norm

from carecurve import InputError, estimate_power, fit_outcomes
from carecurve.power.counts import CountTask
from carecurve.power.natural_effects import convert_natural_effects
from carecurve.power.options import OutcomePowerOptions
from carecurve.simulation.datasets import draw_trial_frame
from carecurve.simulation.trials import Trial


@pytest.mark.parametrize("design", [{"randomized": True}, {"clinics": 12}])
def test_z_scores_match_fit_outcomes(design):
    options = OutcomePowerOptions(
        outcome_type="count", rate_ratio=(0.6, 0.7, 0.8, 0.9), min_exposure=0.4, **design
    )
    options = convert_natural_effects(options)
    trial = Trial(options)
    names = ("average_rate_ratio", "initial_effect", "growth_effect")
    z_scores = CountTask(trial, options, names)(np.random.default_rng(1), 1)[0, 0]
    result = fit_outcomes(
        draw_trial_frame(np.random.default_rng(1), trial),
        control="usual_care",
        better="lower",
        outcome_type="count",
        model="declining",
        randomized=options.randomized,
        cluster="clinic" if options.clinics else None,
    )
    expected_p_values = [result.find(name)[0].p_value for name in names]
    assert 2 * norm.sf(np.abs(z_scores)) == pytest.approx(expected_p_values, rel=1e-6)
    assert z_scores[0] > 0


@pytest.mark.slow
def test_solved_size_matches_negative_binomial_formula():
    result = estimate_power(
        rate_ratio=0.7,
        baseline_rate=0.8,
        overdispersion=1,
        patient_sd=0,
        times="0,1",
        randomized=True,
        solve="patients",
        replicates=100,
        workers=1,
    )
    # Each arm's log rate has variance (1 / mean count + overdispersion) / patients.
    variance = 1 / 0.8 + 1 / (0.8 * 0.7) + 2
    expected_count = 2 * variance * ((norm.ppf(0.975) + norm.ppf(0.8)) / np.log(0.7)) ** 2
    # Three searches of 100 replicates leave a relative standard error of 6%.
    solution = result.get("patients", method="average_rate_ratio")
    assert solution.estimate == pytest.approx(expected_count, rel=0.18)


def test_replicates_without_events_are_counted_as_failures():
    result = estimate_power(rate_ratio=0.5, baseline_rate=0.05, patients=60, replicates=10)
    assert "failed and are excluded" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tests": "kendall"}, "no test 'kendall'"),
        ({"tests": "declining", "times": "0,1"}, "needs 2 follow-up"),
        ({"covariance": "slope"}, "no effect on counts"),
    ],
)
def test_invalid_count_option_raises(options, message):
    with pytest.raises(InputError, match=message):
        estimate_power(rate_ratio=0.8, **options)
