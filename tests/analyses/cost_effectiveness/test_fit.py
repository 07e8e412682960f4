"""Cost-effectiveness against R, direct integration, the jackknife and simulated truth."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.integrate import quad

from carecurve import InputError, evaluate, fit_cost_effectiveness, load_result
from carecurve import simulate_cost_effectiveness as simulate_trial
from carecurve.analyses.cost_effectiveness import survival
from carecurve.analyses.cost_effectiveness.accrual import compute_cost_weights, compute_qaly_weights
from carecurve.analyses.cost_effectiveness.imputation import impute_sequentially
from carecurve.analyses.cost_effectiveness.options import CostEffectivenessOptions
from carecurve.analyses.cost_effectiveness.preparation import load_economic_data
from carecurve.inference.fieller import compute_fieller_set

OPTIONS = {"control": "usual_care", "time_unit": "months", "randomized": True, "threshold": 1e5}
TERMS = ("incremental_cost", "incremental_qaly")


def fit_trial(data, **options):
    return fit_cost_effectiveness(data, **OPTIONS | options)


def get_increments(result, method="adjusted"):
    return [result.get(term, method=method) for term in TERMS]


def test_complete_cases_match_r(shared_directory, load_reference):
    reference = load_reference("cost_effectiveness")["datasets"]["pbs"]
    path = shared_directory / "data" / "costs" / "pbs.csv"
    result = fit_trial(path, control="control", complete_cases=True, threshold=30_000)
    for method in ("unadjusted", "adjusted"):
        expected = reference[f"{method}_clustered"]
        assert result.get("icer", method=method).estimate == pytest.approx(expected["icer"])
        net_benefit = result.get("net_benefit", method=method).estimate
        assert net_benefit == pytest.approx(expected["net_benefit"][3]["estimate"])
        for row, increment in zip(get_increments(result, method), expected["increments"]):
            assert row.estimate == pytest.approx(increment["estimate"])
            # The reference has no small-sample correction, and there are 23 clusters.
            assert 1 < row.std_error / increment["std_error"] < 1.1
    covariance = np.array(result.diagnostics["uncorrected_covariances"]["intervention"])
    assert covariance[0, 1] == pytest.approx(expected["covariance"])
    cost, qaly = (row.estimate for row in get_increments(result))
    fieller = compute_fieller_set(-cost, qaly, covariance * [[1, -1], [-1, 1]], 1.959963985)
    assert fieller.roots == pytest.approx(expected["fieller"]["roots"])


def test_discounted_weights_match_numerical_integration():
    years = np.array([0, 0.25, 1.5, 3.2])
    values = np.array([0.4, 0.9, 0.7, 0.2])

    def integrate_discounted(function):
        return quad(
            lambda t: function(t) / 1.05 ** np.floor(t), 0, 3.2, points=[0.25, 1, 1.5, 2, 3]
        )[0]

    expected_qalys = integrate_discounted(lambda t: np.interp(t, years, values))
    assert compute_qaly_weights(years, 0.05) @ values == pytest.approx(expected_qalys)
    rates = values[1:] / np.diff(years)
    expected_cost = integrate_discounted(lambda t: rates[np.searchsorted(years, t) - 1])
    assert compute_cost_weights(years, 0.05) @ values == pytest.approx(expected_cost)


def test_imputation_variance_matches_the_jackknife():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(300, 4)).cumsum(axis=1)
    values[values[:, 0] > 0.3, 1:] = np.nan
    values[rng.random(values.shape) < 0.15] = np.nan

    def impute_rows(rows):
        design = np.ones((len(rows), 1))
        return impute_sequentially(rows, design, np.ones(rows.shape, bool), np.arange(4))

    imputation = impute_rows(values)
    totals = imputation.values.sum(axis=1)
    influences, _ = imputation.propagate_weights(np.full(values.shape, 1 / 300))
    std_error = np.linalg.norm(influences + (totals - totals.mean()) / 300)
    refits = [
        impute_rows(np.delete(values, row, 0)).values.sum(axis=1).mean() for row in range(300)
    ]
    assert std_error == pytest.approx(np.sqrt(299) * np.std(refits), rel=0.05)


def test_survival_gradients_match_finite_differences(monkeypatch):
    trial = simulate_trial(patients=200, visits=3, dropout=0.2, mortality=0.2).data
    data, _ = load_economic_data(trial, CostEffectivenessOptions(**OPTIONS))
    data.values[data.is_dead & ~np.roll(data.is_dead, 1, axis=1), 0] = 5000.0
    design = np.ones((200, 1))
    follow_up = survival.FollowUpTotals(data, design)
    imputation = follow_up._imputation
    step = 1e-7 * np.random.default_rng(2).normal(size=imputation.values.shape)
    shifted_imputation = replace(imputation, values=imputation.values + step)
    monkeypatch.setattr(survival, "impute_sequentially", lambda *_: shifted_imputation)
    changes = survival.FollowUpTotals(data, design).totals - follow_up.totals
    for actual, gradients in zip(changes.T, follow_up._gradients):
        assert (gradients * step).sum(axis=1) == pytest.approx(actual, rel=1e-3)


def test_dropout_and_deaths_leave_the_estimates_unbiased():
    simulation = simulate_trial(patients=40_000, visits=6, dropout=0.15, mortality=0.15)
    for row in get_increments(fit_trial(simulation.data)):
        assert row.estimate == pytest.approx(simulation.truth[row.term], abs=3 * row.std_error)


@pytest.mark.parametrize("final_cost", [0.0, 5000.0])
def test_empty_utility_beside_a_cost_is_zero_after_death(final_cost):
    trial = simulate_trial().data
    has_died = pl.col("patient") % 6 == 1
    is_dead = has_died & (pl.col("time") > 0)
    cost_after_death = pl.when(pl.col("time") == 6).then(final_cost).otherwise(0.0)
    trial = trial.with_columns(
        utility=pl.when(~is_dead).then("utility"),
        cost=pl.when(is_dead).then(cost_after_death).otherwise("cost"),
        exit_reason=pl.when(has_died).then(pl.lit("death")),
    )
    expected = fit_trial(trial.fill_null(0.0).drop("exit_reason"))
    for actual_row, expected_row in zip(*map(get_increments, (fit_trial(trial), expected))):
        assert actual_row.estimate == pytest.approx(expected_row.estimate)


def test_complete_cases_are_inconclusive_if_the_exclusions_explain_the_effect():
    trial = simulate_trial(patients=1000, utility_effect=0, added_cost=0).data
    has_low_utility = pl.col("utility").shift().over("patient") < 0.75
    trial = trial.filter(~((pl.col("arm") == "program") & (pl.col("time") == 12) & has_low_utility))
    result = fit_trial(trial, complete_cases=True)
    assert result.get("net_benefit", method="adjusted").conf_low > 0
    assert result.verdicts[0].pattern == "inconclusive"


def test_totals_by_patient_give_the_same_increments_as_visits():
    trial = simulate_trial().data
    weights = pl.when(pl.col("time") == 6).then(0.5).otherwise(0.25)
    totals = trial.group_by("patient", "arm").agg(
        qaly=(weights * pl.col("utility")).sum(),
        cost=pl.col("cost").filter(pl.col("time") > 0).sum(),
    )
    for actual, expected in zip(
        *(get_increments(fit_trial(data), "unadjusted") for data in (totals, trial))
    ):
        assert (actual.estimate, actual.std_error) == pytest.approx(
            (expected.estimate, expected.std_error)
        )


@pytest.mark.parametrize(
    ("utility_effect", "added_cost", "threshold", "expected_pattern"),
    [
        (0.1, -1200, 1e5, "dominant"),
        (-0.1, 2000, None, "dominated"),
        (0.1, 2000, 2e5, "cost_effective"),
        (0.1, 2000, 1e4, "not_cost_effective"),
        (-0.1, -1200, None, "trade_off"),
        (0, 0, 1e5, "no_clear_effect"),
    ],
)
def test_verdict_and_ratio_follow_the_plane(
    utility_effect, added_cost, threshold, expected_pattern
):
    trial = simulate_trial(utility_effect=utility_effect, added_cost=added_cost).data
    result = fit_trial(trial, threshold=threshold, currency="EUR")
    assert result.verdicts[0].pattern == expected_pattern
    assert "$" not in result.summary(verbose=True)
    icer = result.get("icer", method="adjusted")
    if expected_pattern.startswith("domin"):
        assert icer.estimate is None
        assert f"it is {expected_pattern}" in result.verdicts[0].text
    elif not utility_effect:
        assert "unbounded" in result.summary()


def test_regression_to_the_mean_is_inconclusive_without_randomization():
    trial = simulate_trial(patients=4000, utility_effect=0, added_cost=0, baseline_difference=-0.7)
    result = fit_trial(trial.data, randomized=False)
    assert result.verdicts[0].pattern == "inconclusive"
    assert "Chance" not in result.summary()


def test_trade_off_from_regression_to_the_mean_is_inconclusive():
    trial = simulate_trial(
        patients=4000, utility_effect=0, added_cost=1500, baseline_difference=-0.7
    )
    result = fit_trial(trial.data, randomized=False, threshold=None)
    assert result.verdicts[0].pattern == "inconclusive"


@pytest.mark.parametrize(
    ("changes", "options", "expected_message"),
    [
        ({"utility": 1.2}, {}, "'utility', row 5.*above 1"),
        ({"cost": -5.0}, {}, "'cost', row 5.*negative"),
        ({"time": -6}, {}, "'time', row 5.*precedes the baseline"),
        ({"time": 7}, {}, "scheduled time"),
        ({}, {"time_unit": None}, "time_unit"),
        ({}, {"subgroups": "arm"}, "does not apply"),
        ({}, {"qaly": "utility", "discount_rate": 0.03}, "does not apply"),
    ],
)
def test_invalid_input_names_its_cause(changes, options, expected_message):
    trial = simulate_trial().data
    for name, value in changes.items():
        trial[4, name] = value
    with pytest.raises(InputError, match=expected_message):
        fit_trial(trial, **options)


def test_study_section_writes_a_report_without_exact_counts(tmp_path):
    simulate_trial(patients=226, dropout=0.02).data.write_csv(tmp_path / "trial.csv")
    (tmp_path / "study.toml").write_text(
        '[cost-effectiveness]\ndata = "trial.csv"\ncontrol = "usual_care"\ntime_unit = "months"\n'
        "randomized = true\nthreshold = 100000\n"
    )
    evaluate(tmp_path / "study.toml")
    report = (tmp_path / "results" / "report.html").read_text()
    assert "Acceptability curve" in report
    assert "usual_care about 120" in report
    assert "cost-effective" in load_result(tmp_path / "results").summary()
