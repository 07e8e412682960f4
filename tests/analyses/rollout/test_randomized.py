import numpy as np
import polars as pl
import pytest

from carecurve import fit_rollout, load_result, simulate_stepped_wedge

DESIGN = {"sequences": "8,8,8", "cluster_period_size": 40, "cluster_autocorrelation": 0.9}


def fit_trial(data, **options):
    return fit_rollout(data, randomized=True, better="lower", **options)


@pytest.mark.parametrize(
    ("design", "term", "pattern"),
    [
        ({"effect": (-0.6, -0.3, 0)}, "average_effect", "declining"),
        ({"control_risk": 0.3, "program_risk": 0.5}, "average_effect", "harmful"),
        ({"rate_ratio": 0.6, "clinic_size_cv": 0.5}, "average_ratio", "constant"),
        (
            {"outcome_type": "cost", "rate_ratio": 0.5, "individual_autocorrelation": 0.5},
            "average_ratio",
            "constant",
        ),
    ],
)
def test_simulated_truth_is_recovered_despite_a_trend(design, term, pattern, tmp_path):
    trial = simulate_stepped_wedge(period_trend=0.1, **DESIGN, **design)
    options = {"outcome_type": "count"} if "clinic_size_cv" in design else {}
    result = fit_trial(trial.data, **options)
    estimate = result.get(term, method="robust")
    assert estimate.estimate == pytest.approx(trial.truth[term], abs=3 * estimate.std_error)
    assert result.verdicts[0].pattern == pattern
    result.save(tmp_path / "trial.json")
    assert "cluster-period means" in load_result(tmp_path / "trial.json").summary(verbose=True)


def test_weighted_clinic_means_give_the_result_of_patient_rows():
    data = simulate_stepped_wedge(effect=-0.3, clinic_size_cv=0.6, **DESIGN).data
    means = data.group_by("clinic", "time", "start").agg(pl.mean("outcome"), size=pl.len())
    expected = fit_trial(data).get("average_effect")
    actual = fit_trial(means, patient="clinic", weights="size").get("average_effect")
    assert (actual.estimate, actual.std_error) == pytest.approx(
        (expected.estimate, expected.std_error)
    )


def test_ratio_does_not_depend_on_how_exposure_is_split():
    data = simulate_stepped_wedge(rate_ratio=0.7, clinic_size_cv=0.6, **DESIGN).data
    totals = data.group_by("clinic", "time", "start").agg(pl.sum("outcome"), exposure=pl.len())
    expected = fit_trial(data, outcome_type="count").get("average_ratio")
    actual = fit_trial(totals, patient="clinic", outcome_type="count").get("average_ratio")
    assert actual.conf_low == pytest.approx(expected.conf_low)


def test_order_that_follows_baseline_means_is_inconclusive():
    data = simulate_stepped_wedge(effect=-0.5, **DESIGN).data
    verdict = fit_trial(data.with_columns(pl.col("outcome") + 0.5 * pl.col("start"))).verdicts[0]
    assert verdict.pattern == "inconclusive"
    assert "lower baseline means started earlier" in verdict.text


def test_incomplete_design_with_a_training_period_keeps_exposure_times():
    trial = simulate_stepped_wedge(
        sequences="0,3,3,3", effect=(-3, -2, -1), total_sd=0.001, cluster_period_size=3
    )
    is_training = pl.col("time") == pl.col("start") - 1
    data = trial.data.with_columns(pl.col("outcome") + 50 * is_training * (pl.col("clinic") < 7))
    data = data.filter((pl.col("clinic") != 2) | (pl.col("time") != 3))
    # The last sequence is never treated, so that later periods have a comparison.
    is_last = pl.col("clinic") > 6
    data = data.with_columns(
        outcome=pl.col("outcome") + 3 * (is_last & (pl.col("time") == 5)),
        start=pl.when(~is_last).then("start"),
    )
    rows = fit_trial(data, anticipation=1).find("effect")
    assert np.array([(row.time, row.estimate) for row in rows]) == pytest.approx(
        np.array([(0, -3), (1, -2), (2, -1)]), abs=0.01
    )
