"""Primary estimands, contrasts and subgroup variables against independent computations."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from carecurve import InputError
from tests.analyses.outcomes.trials import (
    IS_FOLLOW_UP,
    IS_PROGRAM,
    fit_trial,
    get_check,
    is_within_error,
    simulate_trial,
)


def fit_least_squares(columns, response):
    """Return the coefficient of the first of `columns`, and its standard error."""
    design = np.column_stack([*columns, np.ones(len(response))]).astype(float)
    coefficients, (residual_sum,), *_ = np.linalg.lstsq(design, response)
    covariance = np.linalg.inv(design.T @ design) * residual_sum / np.subtract(*design.shape)
    return coefficients[0], np.sqrt(covariance[0, 0])


def pivot_visits(data):
    return data.with_columns(pl.col("time").cast(int)).pivot("time", values="outcome")


@pytest.fixture(scope="module")
def fading_trial():
    return simulate_trial(initial_effect=-6, growth_effect=2, dropout=0)


@pytest.fixture(scope="module")
def three_arms():
    return simulate_trial(arms=("usual_care", "low", "high"), initial_effect=(-2, -5))


def test_primary_time_alone_decides_the_verdict(fading_trial):
    first, last = (fit_trial(fading_trial, randomized=True, primary_time=time) for time in (1, 4))
    assert [result.verdicts[0].pattern for result in (first, last)] == [
        "benefit",
        "no_clear_effect",
    ]
    assert last.verdicts[0].effect == last.get("effect", time=4)


def test_baseline_by_visit_equals_one_ancova_for_each_visit(fading_trial):
    result = fit_trial(fading_trial, randomized=True, primary_time=4, baseline_by_visit=True)
    wide = pivot_visits(fading_trial)
    for row in result.find("effect"):
        expected = fit_least_squares([wide["arm"] == "program", wide["0"]], wide[f"{row.time:g}"])
        assert (row.estimate, row.std_error) == pytest.approx(expected, rel=1e-4)


def test_confidence_level_matches_student_t_interval():
    data = simulate_trial(patients=30, times=(0, 1)).filter(IS_FOLLOW_UP)
    control, program = (part["outcome"] for part in data.partition_by("arm"))
    result = fit_trial(data, randomized=True, primary_time=1, confidence_level=0.8)
    effect = result.verdicts[0].effect
    expected = stats.ttest_ind(program, control).confidence_interval(0.8)
    assert (effect.conf_low, effect.conf_high) == pytest.approx(expected, rel=1e-4)
    assert "80% interval" in result.verdicts[0].text


@pytest.mark.parametrize(
    ("outcome_type", "better"),
    [("continuous", "lower"), ("continuous", "higher"), ("binary", "lower"), ("count", "higher")],
)
def test_noninferiority_changes_where_the_margin_meets_the_interval(outcome_type, better):
    data = simulate_trial(outcome_type=outcome_type, times=(0, 1, 2), patients=200)
    options = {
        "outcome_type": outcome_type,
        "better": better,
        "randomized": True,
        "primary_time": 2,
    }
    term = {"continuous": "effect", "binary": "risk_difference", "count": "rate_ratio"}[
        outcome_type
    ]
    row = fit_trial(data, **options).get(term, time=2)
    limit = abs(row.conf_high if better == "lower" else row.conf_low)
    margins = [0.99 * limit, 1.01 * limit]
    if outcome_type == "count":
        margins.reverse()
    patterns = [
        fit_trial(data, noninferiority_margin=margin, **options).verdicts[0].pattern
        for margin in margins
    ]
    assert patterns == ["noninferiority_not_shown", "noninferior"]


def test_risks_match_the_formulas_of_a_two_by_two_table():
    data = simulate_trial(outcome_type="binary", times=(0, 1), initial_effect=-1).filter(
        IS_FOLLOW_UP
    )
    result = fit_trial(data, randomized=True)
    risks = np.array([part["outcome"].mean() for part in data.partition_by("arm")])
    variances = risks * (1 - risks) / 150
    odds = risks / (1 - risks)
    for term, estimate, std_error in [
        ("risk_difference", risks[1] - risks[0], np.sqrt(variances.sum())),
        ("risk_ratio", risks[1] / risks[0], np.sqrt((variances / risks**2).sum())),
        ("odds_ratio", odds[1] / odds[0], np.sqrt((1 / (150 * risks * (1 - risks))).sum())),
    ]:
        row = result.get(term)
        scale = 1 if term == "risk_difference" else estimate
        assert (row.estimate, row.std_error) == pytest.approx(
            (estimate, scale * std_error), rel=1e-3
        )


def test_pairwise_contrast_equals_a_fit_with_another_control(three_arms):
    result = fit_trial(three_arms, pairwise=True, contrasts="low=1/2,high=1/2,usual_care=-1")
    actual = result.get("effect[low - high]", time=4)
    expected = fit_trial(three_arms, control="high").get("effect", arm="low", time=4)
    assert (actual.estimate, actual.std_error, actual.df) == pytest.approx(
        (expected.estimate, expected.std_error, expected.df), rel=1e-4
    )
    assert result.get("average_effect[0.5 low + 0.5 high - usual_care]").estimate == pytest.approx(
        np.mean([row.estimate for row in result.find("average_effect")])
    )


def test_randomized_patients_without_a_baseline_are_kept():
    data = simulate_trial(times=(0, 1), missing_baseline=0.3)
    result = fit_trial(data, randomized=True)
    assert (result.sample["patients"], result.sample["excluded"]) == (300, {})
    wide = pivot_visits(data)
    baselines = wide["0"].fill_null(strategy="mean")
    expected = fit_least_squares([wide["arm"] == "program", baselines], wide["1"])
    effect = result.get("effect")
    assert (effect.estimate, effect.std_error) == pytest.approx(expected, rel=1e-4)
    assert "patient has no baseline" in fit_trial(data).sample["excluded"]


def test_arm_without_any_baseline_raises(fading_trial):
    with pytest.raises(InputError, match="No patient of arm 'program' has a baseline"):
        fit_trial(fading_trial.filter(IS_FOLLOW_UP | ~IS_PROGRAM), randomized=True)


def test_each_subgroup_column_is_analyzed_as_if_alone():
    data = simulate_trial(patients=600, initial_effect=-3, subgroup_differences=(-14, 0))
    options = {"randomized": True, "primary_time": 4}
    result = fit_trial(data, subgroups=["group1", "group2"], **options)
    p_values = {
        test["variable"]: test["p_value"]
        for test in result.diagnostics["subgroup_tests"]
        if test["term"] == "effect"
    }
    assert p_values["group1"] < 0.01 < p_values["group2"]
    actual = result.get("effect", time=4, subgroup="group1=yes")
    expected = fit_trial(data.filter(pl.col("group1") == "yes"), **options).get("effect", time=4)
    assert actual.estimate == pytest.approx(expected.estimate)
    assert is_within_error(actual, -3 - 14 / 2)


@pytest.mark.parametrize("outcome_type", ["continuous", "count"])
def test_extreme_covariate_that_changes_the_result_is_inconclusive(outcome_type):
    data = simulate_trial(outcome_type=outcome_type, patients=200, dropout=0)
    # Age differs between the arms and explains all of the change, so there is no effect.
    ages = np.random.default_rng(0).normal(50, 5, 200)[data["patient"] - 1]
    data = data.with_columns(age=pl.Series(ages) - 4 * IS_PROGRAM)
    change = (pl.col("age") - 50) * IS_FOLLOW_UP
    outcome = pl.col("outcome") + 2 * change
    if outcome_type == "count":
        outcome = ((pl.col("outcome") + 1) * (0.15 * change).exp()).round()
    data = data.with_columns(outcome)
    options = {"outcome_type": outcome_type, "randomized": True, "covariates": "age"}
    assert fit_trial(data, **options).verdicts[0].pattern == "no_clear_effect"
    coded_age = pl.when(pl.col("patient") == 2).then(999).otherwise("age")
    result = fit_trial(data.with_columns(age=coded_age), **options)
    assert result.verdicts[0].pattern == "inconclusive"
    assert "'age' has 999 in row 6" in get_check(result, "extreme_covariates")["text"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"primary_time": 2.5}, "not a follow-up time.*1, 2, 3, 4"),
        ({"primary_time": "last"}, "follow-up time, or average"),
        ({"contrasts": "low=1,hihg=-1"}, "'hihg', which is not an arm"),
        ({"contrasts": "low=1,high=-2"}, "must sum to 0"),
        ({"contrasts": "low=nan,high=1"}, "arm=weight"),
        ({"contrasts": [{"low": float("nan"), "high": 1}]}, "finite|sum to 0"),
        ({"baseline_by_visit": True}, "no effect without randomized"),
        ({"primary_time": 4, "model": "kendall"}, "no effect with"),
        ({"confidence_level": 95}, "confidence_level"),
        ({"exposure": "time", "outcome_type": "binary"}, "no effect without"),
    ],
)
def test_invalid_options_raise(three_arms, options, message):
    with pytest.raises(InputError, match=message):
        fit_trial(three_arms, **options)
