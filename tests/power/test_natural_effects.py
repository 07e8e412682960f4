import numpy as np
import pytest
from scipy.stats import nct, t

from carecurve import InputError, estimate_power
from carecurve.power.natural_effects import compute_program_risk, convert_natural_effects
from carecurve.power.options import OutcomePowerOptions
from carecurve.simulation.trials import Trial


@pytest.mark.parametrize("correlations", [{}, {"cluster_autocorrelation": 0.5}])
def test_simulated_outcomes_have_requested_risks_and_icc(correlations):
    options = OutcomePowerOptions(
        outcome_type="binary",
        control_risk=(0.2, 0.3, 0.4),
        program_risk=0.1,
        times=(0, 1, 2),
        patients=200_000,
        clinics=10_000,
        icc=0.08,
        **correlations,
    )
    trial = Trial(convert_natural_effects(options))
    scores = trial.draw_samples(np.random.default_rng(1), 1).scores.reshape(2, -1, 20, 3)
    expected_risks = np.array([[0.2, 0.3, 0.4], [0.2, 0.1, 0.1]])
    assert scores.mean(axis=(1, 2)) == pytest.approx(expected_risks, abs=0.008)
    design_effect = 20 * scores[0, :, :, 1].mean(axis=1).var() / (0.3 * 0.7)
    assert (design_effect - 1) / 19 == pytest.approx(0.08, abs=0.008)
    assert compute_program_risk(trial) == pytest.approx(0.1, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"program_risk": 0.2}, "Give both"),
        ({"control_risk": 0.3, "initial_effect": -1}, "initial_effect has no effect"),
        ({"control_risk": 0.3, "program_risk": (0.1, 0.2)}, "one number or 4"),
        ({"rate_ratio": 0.8, "outcome_type": "continuous"}, 'needs outcome_type="count"'),
        ({"rate_ratio": 0}, "must be positive"),
    ],
)
def test_invalid_effect_raises(options, message):
    with pytest.raises(InputError, match=message):
        estimate_power(**options)


def test_cluster_autocorrelation_matches_variance_of_clinic_changes():
    result = estimate_power(
        initial_effect=-3,
        times="0,1",
        patients=600,
        clinics=20,
        icc=0.1,
        cluster_autocorrelation=0.6,
        patient_sd=6,
        residual_sd=8,
        tests="last_visit",
        replicates=200,
        workers=1,
    )
    cluster_variance = 100 * 0.1 / 0.9
    change_variance = 2 * cluster_variance * (1 - 0.6) + 2 * 8**2 / 30
    expected_power = nct.sf(t.ppf(0.975, 18), 18, 3 / np.sqrt(2 * change_variance / 10))
    assert result.get("closed_form_power").estimate == pytest.approx(expected_power, abs=1e-3)
    # The tolerance is 3 Monte Carlo errors.
    assert result.get("power").estimate == pytest.approx(expected_power, abs=0.106)
