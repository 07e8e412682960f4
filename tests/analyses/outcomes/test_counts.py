"""Count outcomes against R, closed forms and simulated truth."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from carecurve import InputError, fit_outcomes, simulate_outcomes
from carecurve.core.errors import ConvergenceError
from tests.analyses.outcomes.trials import (
    IS_FOLLOW_UP,
    IS_PROGRAM,
    fit_trial,
    is_within_error,
    simulate_trial,
)

REFERENCE_OPTIONS = {
    "epil": ("epil", {"control": "placebo"}),
    "rand_visits": ("rand_visits", {"control": "cost_sharing"}),
    "rand_admissions": ("rand_visits", {"control": "cost_sharing", "outcome": "admissions"}),
}


def fit_counts(data, **options):
    return fit_trial(data, outcome_type="count", **options)


@pytest.fixture(scope="module")
def counts():
    return simulate_trial(outcome_type="count", initial_effect=-0.5, min_exposure=0.5)


def assert_matches_quadrature(result, method, reference_fit):
    expected = reference_fit["coefficients"][-1]
    tolerance = 0.01 * expected["std_error"]
    ratio = result.get("conditional_rate_ratio", method=method)
    assert np.log(ratio.estimate) == pytest.approx(expected["estimate"], abs=tolerance)
    # On the RAND admissions lme4 reports 0.0675, but the integrated likelihood gives 0.0631.
    if reference_fit["package"] != "lme4":
        assert ratio.std_error / ratio.estimate == pytest.approx(
            expected["std_error"], abs=tolerance
        )
    variance = result.diagnostics["count_models"][method]["patient_variance"]
    assert variance == pytest.approx(reference_fit["random_covariance"]["patient"], rel=0.001)


@pytest.mark.parametrize("name", REFERENCE_OPTIONS)
def test_rate_ratios_match_r(name, shared_directory, load_reference):
    file_name, options = REFERENCE_OPTIONS[name]
    path = shared_directory / "data" / "counts" / f"{file_name}.csv"
    reference_fits = load_reference("counts")["datasets"][name]
    expected = reference_fits["poisson_marginal"]["coefficients"][-1]
    options = options | {"better": "lower", "outcome_type": "count", "cluster": "none"}
    default, published = (fit_outcomes(path, published=flag, **options) for flag in (False, True))
    tolerance = 0.01 * expected["std_error"]
    log_ratio = np.log(default.get("average_rate_ratio").estimate)
    assert log_ratio == pytest.approx(expected["estimate"], abs=tolerance)
    assert_matches_quadrature(default, "poisson_mixed", reference_fits["poisson_quadrature_lme4"])
    if name == "epil":  # The other data sets have only Laplace fits of this model.
        assert_matches_quadrature(default, "poisson_mixed", reference_fits["poisson_quadrature"])
        reference_fit = reference_fits["nbinom2_quadrature"]
        assert_matches_quadrature(default, "negative_binomial_mixed", reference_fit)
        model = default.diagnostics["count_models"]["negative_binomial_mixed"]
        assert (model["log_likelihood"], 1 / model["overdispersion"]) == pytest.approx(
            (reference_fit["log_likelihood"], reference_fit["dispersion"]), abs=0.005
        )
    # R's sandwich has no small-sample correction, and `published` removes ours.
    std_error = published.get("average_effect").std_error
    assert std_error == pytest.approx(expected["std_error"], abs=tolerance)
    assert (
        std_error < default.get("average_effect").std_error < 1.04 * std_error
    )  # 30 patients an arm.


def test_single_period_equals_the_linearized_jackknife():
    data = simulate_trial(outcome_type="count", patients=40, times=(0, 1)).filter(IS_FOLLOW_UP)
    control, program = (part["outcome"] for part in data.partition_by("arm"))
    actual = fit_counts(data, randomized=True).get("average_effect")
    variance = sum(arm.var() / (len(arm) - 1) / arm.mean() ** 2 for arm in (control, program))
    expected = (np.log(program.mean() / control.mean()), np.sqrt(variance))
    assert (actual.estimate, actual.std_error) == pytest.approx(expected)
    deviations = np.concatenate([arm / arm.mean() - 1 for arm in (control, program)])
    assert actual.df == pytest.approx(2 * 40 / (stats.kurtosis(deviations, fisher=False) - 1))


def test_rates_are_events_over_exposure(counts):
    result = fit_counts(counts, model="visits")
    rates = counts.group_by("arm", "time").agg(pl.sum("outcome") / pl.sum("exposure"))
    expected = {(arm, time): rate for arm, time, rate in rates.rows()}
    assert {(row.arm, row.time): row.estimate for row in result.find("rate")} == pytest.approx(
        expected
    )
    ratios = [expected["program", time] / expected["usual_care", time] for time in (0, 4)]
    assert result.get("rate_ratio", time=4).estimate == pytest.approx(ratios[1] / ratios[0])


@pytest.mark.parametrize("is_randomized", [False, True])
def test_exposure_unit_changes_only_the_rates(counts, is_randomized):
    years, days = (
        fit_counts(counts.with_columns(pl.col("exposure") * scale), randomized=is_randomized)
        for scale in (1, 365)
    )
    assert days.verdicts[0].text == years.verdicts[0].text
    assert 365 * days.find("rate")[0].estimate == pytest.approx(years.find("rate")[0].estimate)


def test_fading_effect_is_recovered():
    simulation = simulate_outcomes(
        outcome_type="count",
        patients=2000,
        initial_effect=-0.6,
        growth_effect=0.15,
        zero_inflation=0.3,
    )
    truth = simulation.truth
    result = fit_counts(simulation.data, randomized=True)
    assert result.verdicts[0].pattern in ("declining", "catching_up", "inevitable_decline")
    assert all(map(is_within_error, result.find("rate_ratio"), truth["rate_ratio"]["program"]))
    assert all(map(is_within_error, result.find("rate", arm="program"), truth["rate"]["program"]))


def test_dropout_of_patients_with_many_events_is_not_a_benefit():
    data = simulate_trial(
        outcome_type="count", patients=8000, dropout=(0.02, 0.25), dropout_dependence=1.5
    )
    unadjusted = fit_counts(data, published=True)
    assert not is_within_error(unadjusted.get("effect", time=4), 0)
    result = fit_counts(data)
    assert result.diagnostics["dropout_on_baseline"]
    assert result.verdicts[0].pattern == "no_clear_effect"
    assert is_within_error(result.get("rate", arm="program", time=4), 1)


@pytest.mark.parametrize(
    ("count", "exposure", "message"),
    [
        (-1, 1, "outcome.*negative count"),
        (1.5, 1, "outcome.*not a whole number"),
        (2, 0, "exposure.*zero exposure in a row with events"),
        (0, -1, "exposure.*negative exposure"),
    ],
)
def test_invalid_row_is_named(counts, count, exposure, message, tmp_path):
    data = counts.clone()
    data[6, "outcome"] = count
    data[6, "exposure"] = exposure
    data.write_csv(tmp_path / "counts.csv")
    with pytest.raises(InputError, match=message) as error:
        fit_counts(tmp_path / "counts.csv")
    assert "row 8" in str(error.value).lower()  # The header is row 1.


def test_zero_exposure_without_events_is_excluded(counts):
    data = counts.clone()
    row_index = counts["time"].index_of(2)
    data[row_index, "outcome"] = 0
    data[row_index, "exposure"] = 0
    assert fit_counts(data).sample["excluded"] == {"zero exposure": 1}


def test_arm_without_events_raises(counts):
    data = counts.with_columns(pl.col("outcome") * ~(IS_PROGRAM & IS_FOLLOW_UP))
    with pytest.raises(ConvergenceError, match="no events"):
        fit_counts(data)


@pytest.mark.parametrize("min_exposure", [0.1, 1])
def test_missing_value_code_in_exposure_is_inconclusive(min_exposure):
    data = simulate_trial(outcome_type="count", min_exposure=min_exposure)
    data = data.with_columns(pl.col("exposure") * pl.when(IS_FOLLOW_UP).then(1).otherwise(12))
    assert fit_counts(data).verdicts[0].pattern == "no_clear_effect"
    data[len(data) - 1, "exposure"] = 999
    (verdict,) = fit_counts(data).verdicts
    assert verdict.pattern == "inconclusive"
    assert "'exposure' has 999 in row" in verdict.text
