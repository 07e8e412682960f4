import numpy as np
import polars as pl
import pytest

from carecurve import fit_rollout, simulate_rollout
from tests.analyses.rollout.panels import (
    build_constant_panel,
    build_panel,
    fit_clinics,
    get_average,
)

STARTS = (5, 8, 11) * 4


def test_additive_effects_are_exact_in_an_unbalanced_panel():
    data = build_panel(STARTS, lambda c, t, s: 5 * c + t**2 - (1 + (t - s).clip(0)) * (t >= s))
    result = fit_clinics(data.filter((pl.col("clinic") + 3 * pl.col("time")) % 7 != 0))
    effects = {row.time: row.estimate for row in result.find("effect", method="robust")}
    # The period effects converge to 1e-6 of their range, which is 100.
    assert effects == pytest.approx({time: -(1 + time) * (time >= 0) for time in effects}, abs=1e-3)
    assert result.get("growth_effect", method="robust").estimate == pytest.approx(-1, abs=1e-3)


def test_proportional_trends_remove_the_bias_of_additive_ones():
    data = build_panel(STARTS, lambda c, t, s: 9000 / s * 1.05**t * np.where(t >= s, 0.8, 1))
    result = fit_clinics(data, cost="outcome")
    assert result.get("average_ratio").estimate == pytest.approx(0.8)
    treated_mean = data.filter(pl.col("time").is_between("start", 10))["outcome"].mean()
    assert get_average(result).estimate == pytest.approx(-treated_mean / 4)
    additive = get_average(fit_clinics(data, cost="outcome", trend="additive"))
    assert additive.estimate > 0.8 * get_average(result).estimate


def test_totals_with_exposure_equal_rates_with_weights():
    data = build_constant_panel().with_columns(months=10 + (pl.col("clinic") * pl.col("time")) % 9)
    totals = data.with_columns(cost=pl.col("outcome") * pl.col("months"))
    by_exposure = get_average(fit_clinics(totals, cost="cost", exposure="months"))
    scaled = data.with_columns(pl.col("months") * 1000)
    by_weights = get_average(fit_clinics(scaled, cost="outcome", weights="months"))
    assert by_exposure.estimate == pytest.approx(by_weights.estimate)
    assert by_exposure.std_error == pytest.approx(by_weights.std_error)


def test_labels_and_row_order_change_nothing():
    data = simulate_rollout(clinics=12, clinic_size=10, missing=0.1).data
    shuffled = data.sample(fraction=1, shuffle=True, seed=1).with_columns(
        patient=1000 - pl.col("patient"), clinic=1000 - pl.col("clinic")
    )
    first, second = (get_average(fit_rollout(rows, covariates="age")) for rows in (data, shuffled))
    for name in ("estimate", "conf_low", "conf_high"):
        assert getattr(first, name) == pytest.approx(getattr(second, name))


def test_a_cohort_of_one_has_the_variance_of_its_noise():
    data = build_constant_panel([7] + [0] * 199, noise=1)
    # One clinic's change between means of 6 periods, against the mean change of 199.
    expected = np.sqrt(2 / 6 * (1 + 1 / 199))
    # 15% is 3 standard errors of an SD with 198 df.
    assert get_average(fit_clinics(data)).std_error == pytest.approx(expected, rel=0.15)


def test_every_baseline_period_adds_precision():
    result = fit_clinics(build_constant_panel([9, 0] * 100))
    ratio = (
        get_average(result).std_error / get_average(result, method="callaway_santanna").std_error
    )
    assert ratio == pytest.approx(np.sqrt((1 / 4 + 1 / 8) / (1 / 4 + 1)), rel=0.15)


def test_covariates_remove_a_trend_that_depends_on_them():
    rng = np.random.default_rng(3)
    risks = rng.normal(size=600)
    starts = np.where(rng.random(600) < 1 / (1 + np.exp(-risks)), rng.choice([5, 9], 600), 0)
    data = build_panel(starts, lambda c, t, s: 0.3 * risks[c] * t - (t >= s), noise=1)
    data = data.with_columns(risk=risks[data["clinic"]])
    adjusted = get_average(fit_clinics(data, covariates="risk"))
    assert adjusted.estimate == pytest.approx(-1, abs=3 * adjusted.std_error)
    assert adjusted.std_error < 0.15
    assert get_average(fit_clinics(data)).estimate > -0.2


def test_an_anticipation_window_leaves_the_baseline():
    data = build_panel((5, 8, 0) * 4, lambda c, t, s: c + t - 2 * (t >= s - 1))
    assert get_average(fit_clinics(data, anticipation=1)).estimate == pytest.approx(-2)
    assert get_average(fit_clinics(data)).estimate > -1.8


def test_costs_before_a_common_rate_of_dropout_cause_no_bias():
    patient = np.repeat(np.arange(24), 12)
    time = np.tile(np.arange(1, 13), 24)
    last_time = patient % 12 + 1
    data = pl.DataFrame(
        {"patient": patient, "time": time, "start": 5 * (patient < 12), "cost": 100.0}
    ).with_columns(cost=np.where(time == last_time, 5000, 100))
    result = fit_rollout(data.filter(time <= last_time))
    assert get_average(result).estimate == pytest.approx(0, abs=1e-6)


def test_cross_sections_follow_clusters():
    simulation = simulate_rollout(outcome_type="continuous", clinic_size=20, effect=-0.5)
    data = simulation.data.with_columns(patient=pl.int_range(pl.len()))
    result = fit_rollout(data, better="lower", covariates="age")
    average = get_average(result)
    assert average.estimate == pytest.approx(-5, abs=3 * average.std_error)
    assert result.sample["rows_used"] == data.height
    assert any("clusters are followed" in note for note in result.notes)


def test_subgroups_have_their_own_effects():
    data = build_panel(STARTS * 4, lambda c, t, s: t - 3 * (c % 2) * (t >= s), noise=0.3)
    result = fit_clinics(data.with_columns(kind=pl.col("clinic") % 2), subgroups="kind")
    estimates = [get_average(result, subgroup=label).estimate for label in "01"]
    assert estimates == pytest.approx([0, -3], abs=0.3)
