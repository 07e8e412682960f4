from dataclasses import replace

import numpy as np
import pytest

from carecurve.simulation.stepped_wedge import SteppedWedgeTrial
from carecurve.simulation.stepped_wedge_options import SteppedWedgeSimulationOptions
from carecurve.simulation.stepped_wedge_patients import WedgeSampler, generate_stepped_wedge


def assert_mean_within_4_errors(values, expected):
    std_errors = values.std(axis=0) / np.sqrt(len(values))
    assert np.abs((values.mean(axis=0) - expected) / std_errors).max() < 4


@pytest.mark.parametrize(
    ("outcome", "total_variance"),
    [
        ({"control_mean": 5.0, "total_sd": 2.0}, 4.0),
        ({"outcome_type": "binary", "control_mean": 0.15}, 0.15 * 0.85),
        ({"outcome_type": "count", "control_mean": 2.0, "overdispersion": 1.0}, 6 / 0.8),
        ({"outcome_type": "cost", "control_mean": 1000.0}, 2000**2 / 0.8),
    ],
)
@pytest.mark.parametrize("individual_autocorrelation", [0.0, 0.4])
def test_means_have_requested_moments(outcome, total_variance, individual_autocorrelation):
    trial = SteppedWedgeTrial(
        sequences=(20, 20),
        cluster_period_size=5,
        effects=(0.0,),
        icc=0.2,
        cluster_autocorrelation=0.9,
        decay=0.5,
        individual_autocorrelation=individual_autocorrelation,
        **outcome,
    )
    rng = np.random.default_rng(0)
    sampler = WedgeSampler(replace(trial, sequences=(20_000, 20_000)), 0.0, 0.0)
    samples = [sampler.draw_rows(rng).compute_cell_means().reshape(-1, 3)]
    if trial.outcome_type != "cost":
        samples.append(trial.draw_means(rng, 1000).reshape(-1, 3))
    cluster_part = 0.2 * np.array([1, 0.45, 0.225])
    patient_part = 0.8 / 5 * np.array([1, individual_autocorrelation, individual_autocorrelation])
    for means in samples:
        assert_mean_within_4_errors(means.mean(axis=1), outcome["control_mean"])
        deviations = (means - outcome["control_mean"]) / np.sqrt(total_variance)
        assert_mean_within_4_errors(deviations[:, :1] * deviations, cluster_part + patient_part)


def test_ratio_of_population_means_is_the_truth_despite_varying_effects():
    simulation = generate_stepped_wedge(
        SteppedWedgeSimulationOptions(
            sequences=(2500, 2500),
            cluster_period_size=4,
            rate_ratio=(0.7, 0.9),
            clinic_effect_sd=0.6,
            period_trend=0.1,
        )
    )
    assert simulation.truth["ratio"] == pytest.approx([0.7, 0.9])
    assert simulation.truth["average_ratio"] == pytest.approx((0.7 * 0.7 * 0.9) ** (1 / 3))
    first_sequence = simulation.data.filter(start=2).sort("clinic", "time")
    means = first_sequence["outcome"].to_numpy().reshape(2500, 3, 4).mean(axis=2)
    assert_mean_within_4_errors(means, np.exp([0, 0.1, 0.2]) * [1, 0.7, 0.9])


def test_unequal_sizes_are_spread_over_sequences():
    trial = SteppedWedgeTrial((30, 30, 30), cluster_period_size=100, effects=(1.0,), size_cv=0.6)
    sizes = trial.cluster_sizes
    assert sizes.std() / sizes.mean() == pytest.approx(0.6, abs=0.03)
    assert sizes.reshape(3, 30).mean(axis=1) == pytest.approx([100] * 3, rel=0.08)
