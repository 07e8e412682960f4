"""Unusual data gives finite estimates or a clear error, never a traceback or a silent NaN."""

import os
from functools import cache

import numpy as np
import polars as pl
import pytest

from carecurve import (
    ConvergenceError,
    InputError,
    compare_cost_models,
    estimate_power,
    fit_costs,
    fit_outcomes,
    simulate_costs,
    simulate_outcomes,
)
from carecurve.models.two_part import chains

# A ratio is undefined if the control's cost is 0, and catch-up or break-even may never occur.
NULLABLE_TERMS = (
    "ratio",
    "catch_up",
    "break_even",
    "cost_if_used",
    "expected_to_observed",
    "lrmse",
)
FUZZ_MULTIPLIER = int(os.environ.get("CARECURVE_FUZZ", "1"))
# These designs have a variance on the boundary, where a standard error can be undefined.
BOUNDARY_SEEDS = (189, 837, 2704)
OUTCOME_SEEDS = sorted({*range(100 * FUZZ_MULTIPLIER), *BOUNDARY_SEEDS})
BINARY_SEEDS = range(15 * FUZZ_MULTIPLIER)
COST_SEEDS = range(30 * FUZZ_MULTIPLIER)
POWER_SEEDS = range(15 * FUZZ_MULTIPLIER)
COMPARE_SEED_INTERVAL = 6


@pytest.fixture(autouse=True)
def reduced_sweep_limit(monkeypatch):
    monkeypatch.setattr(chains, "MAX_SWEEPS", 4000)


def run_analysis(analysis, *data, **options):
    """Return the result, or None if the analysis raises a documented error with a message."""
    try:
        return analysis(*data, **options)
    except (InputError, ConvergenceError) as error:
        assert len(str(error)) > 20
        return None


def assert_finite_estimates(result):
    assert not [
        row
        for row in result.estimates
        if row.estimate is None and not any(term in row.term for term in NULLABLE_TERMS)
    ]
    if result.analysis == "outcomes":
        assert all(
            row.std_error is not None for row in result.estimates if row.term != "catch_up_time"
        )
    assert result.to_json()
    assert "nan" not in result.summary(verbose=True).split()


def assert_report_renders(result, directory):
    report_path = directory / "report.html"
    result.report(report_path)
    assert "</html>" in report_path.read_text(encoding="utf-8")


def sample_panel(rng, patient_count, times):
    patient_index = np.repeat(np.arange(patient_count), len(times))
    row_count = len(patient_index)
    cluster_count = rng.choice([1, 2, 5, 12, patient_count])
    is_assigned_by_cluster = rng.random() < 0.5 and cluster_count > 2
    assignment_unit = (
        patient_index % cluster_count if is_assigned_by_cluster else patient_index // 2
    )
    arm_count = rng.choice([2, 2, 3])
    covariate = rng.normal(size=patient_count)
    scheduled_times = np.tile(times, patient_count)
    time_jitter = rng.choice([0, 0, 0, 0.3]) * rng.random(row_count)
    panel = pl.DataFrame(
        {
            "patient": patient_index,
            "arm": assignment_unit % arm_count,
            "site": patient_index % cluster_count,
            "group": patient_index % 3 == 0,
            "x": covariate[patient_index],
            "time": scheduled_times + np.where(scheduled_times == 0, 0, time_jitter),
        }
    )
    return panel.filter(rng.random(row_count) > rng.choice([0, 0.1, 0.5]))


def sample_options(rng, **choices):
    return {
        name: values[rng.integers(len(values))]
        for name, values in choices.items()
        if rng.random() < 0.4
    }


# The fits are cached, because both a seed's test and the success-rate test read them.
@cache
def fit_random_outcome_design(seed):
    """Return the design type, and the result or None."""
    rng = np.random.default_rng(seed)
    panel = sample_panel(rng, rng.choice([4, 9, 30, 80]), np.arange(rng.integers(2, 7)))
    scores = (
        rng.choice([0, 1, 1, 1e-7]) * rng.normal(size=len(panel))
        + panel["x"].to_numpy()
        + 2 * (panel["arm"] * (panel["time"] > 0)).to_numpy()
    )
    outcome = [scores, scores, scores.round(), scores > 0][rng.integers(4)]
    options = sample_options(
        rng,
        model=["growth", "growth2", "visits", "kendall", "all"],
        covariance=["intercept", "slope", "ar1", "by-visit", "unstructured"],
        covariates=["x", "group"],
        moderators=["group", ()],
        subgroups=["group"],
        df=["kenward-roger", "auto"],
        randomized=[True],
        published=[True],
    )
    panel = panel.with_columns(outcome=outcome)
    result = run_analysis(fit_outcomes, panel, control=0, better="higher", **options)
    return "outcomes", result


@cache
def fit_random_binary_design(seed):
    """Return the design type, and the result or None.

    Nearly all binary designs of `fit_random_outcome_design` have separation or invalid options.
    """
    rng = np.random.default_rng(seed)
    panel = sample_panel(rng, rng.choice([30, 80]), np.arange(rng.integers(3, 6)))
    log_odds = (panel["x"] + 0.5 * panel["arm"] * (panel["time"] > 0)).to_numpy()
    panel = panel.with_columns(outcome=log_odds + rng.logistic(size=len(panel)) > 0)
    options = sample_options(
        rng,
        model=["growth", "growth2", "visits"],
        covariance=["intercept", "slope"],
        covariates=["x", "group"],
        randomized=[True],
        published=[True],
    )
    return "binary", run_analysis(fit_outcomes, panel, control=0, better="higher", **options)


@cache
def fit_random_cost_design(seed):
    """Return the design type, and the result or None."""
    rng = np.random.default_rng(seed)
    patient_count = rng.choice([50, 130, 200])
    panel = sample_panel(rng, patient_count, np.arange(rng.integers(-2, 1), rng.integers(1, 5)))
    amounts = rng.lognormal(5, rng.choice([0, 1, 3]), len(panel))
    has_cost = rng.random(len(panel)) > rng.choice([0, 0.3, 0.8, 0.99])
    exposure = rng.choice([1, 1, rng.choice([1, 0.01, 0.5])], len(panel))
    panel = panel.with_columns(cost=amounts * has_cost, exposure=exposure)
    options = sample_options(
        rng, covariates=["x", "group,x"], randomized=[True], published=[True], washout=[0.5]
    )
    if seed % COMPARE_SEED_INTERVAL == 0:
        return "compare", run_analysis(compare_cost_models, panel, control=0, **options)
    options |= sample_options(rng, balance=[True], subgroups=["group"], fee_once=[10])
    # Supply the prerequisites in three designs of four. Otherwise, few designs reach a fit.
    if seed % 4 != 3:
        if "balance" in options:
            options.setdefault("covariates", "x")
        if panel["time"].min() >= 0:
            options["randomized"] = True
    return "costs", run_analysis(fit_costs, panel, control=0, **options)


@cache
def fit_random_power_design(seed):
    """Return the design type, and the result or None."""
    options = sample_options(
        np.random.default_rng(seed),
        patients=[4, 10, 60],
        clinics=[4, 10],
        times=[(0, 1), (0, 1, 5)],
        dropout=[0.95, 0],
        time_jitter=[0.3],
        arms=["a,b,c"],
        randomized=[True],
        recalibrate=[True],
        solve=["effect"],
        baseline_sd=[0],
    )
    result = run_analysis(estimate_power, initial_effect=-2, replicates=10, workers=1, **options)
    return "power", result


@pytest.mark.parametrize("seed", OUTCOME_SEEDS)
def test_random_outcome_design_gives_finite_estimates_or_error(seed, tmp_path):
    _, result = fit_random_outcome_design(seed)
    if result is not None:
        assert_finite_estimates(result)
        if seed % 5 == 0:
            assert_report_renders(result, tmp_path)


@pytest.mark.parametrize("seed", BINARY_SEEDS)
def test_random_binary_design_gives_finite_estimates_or_error(seed):
    _, result = fit_random_binary_design(seed)
    if result is not None:
        assert_finite_estimates(result)


@pytest.mark.parametrize("seed", COST_SEEDS)
def test_random_cost_design_gives_finite_estimates_or_error(seed, tmp_path):
    _, result = fit_random_cost_design(seed)
    if result is not None:
        assert_finite_estimates(result)
        if seed % 4 == 0:
            assert_report_renders(result, tmp_path)


@pytest.mark.parametrize("seed", POWER_SEEDS)
def test_random_power_design_gives_result_or_error(seed):
    _, result = fit_random_power_design(seed)
    if result is not None:
        assert result.to_json()
        assert "power" in result.summary(verbose=True)


# Many designs are deliberately too small or degenerate to fit. The seeds are fixed, also under
# CARECURVE_FUZZ, and each minimum is slightly below the measured rate in its comment.
@pytest.mark.parametrize(
    ("design_type", "fit_design", "seed_count", "min_success_rate"),
    [
        ("outcomes", fit_random_outcome_design, 100, 0.33),  # 36 of 100
        ("binary", fit_random_binary_design, 15, 0.75),  # 13 of 15
        ("costs", fit_random_cost_design, 30, 0.3),  # 9 of 25
        ("compare", fit_random_cost_design, 30, 0.4),  # 3 of 5
        ("power", fit_random_power_design, 15, 0.7),  # 12 of 15
    ],
)
def test_random_designs_reach_minimum_success_rate(
    design_type, fit_design, seed_count, min_success_rate
):
    is_successful = [
        result is not None
        for fitted_type, result in map(fit_design, range(seed_count))
        if fitted_type == design_type
    ]
    assert np.mean(is_successful) >= min_success_rate, (
        f"{sum(is_successful)} of {len(is_successful)} {design_type} designs were fitted."
    )


COST = pl.col("cost")
IS_PROGRAM = pl.col("arm") == "program"
IS_FOLLOW_UP = pl.col("time") >= 0


def simulate_null_panel(column):
    return simulate_costs(world="no_effect", patients=300).data.with_columns(column)


@pytest.mark.parametrize(
    "column",
    [
        pytest.param(
            pl.when(patient=1, time=1.0).then(5e7).otherwise(COST).alias("cost"), id="outlier"
        ),
        pytest.param(COST * (pl.col("time") != 1), id="zero period"),
        pytest.param(COST * ~(IS_PROGRAM & IS_FOLLOW_UP), id="zero program follow-up"),
        pytest.param(COST * (IS_PROGRAM | ~IS_FOLLOW_UP), id="zero control follow-up"),
        pytest.param(pl.col("patient").alias("practice"), id="singleton clusters"),
    ],
)
def test_extreme_costs_give_finite_estimates(column):
    assert_finite_estimates(fit_costs(simulate_null_panel(column), control="usual_care"))


def test_arm_with_only_zero_costs_raises_error():
    panel = simulate_null_panel(COST * ~IS_PROGRAM)
    assert run_analysis(fit_costs, panel, control="usual_care") is None


def test_constant_costs_give_no_clear_effect():
    result = fit_costs(simulate_null_panel(COST * 0 + 100), control="usual_care")
    assert_finite_estimates(result)
    assert result.verdicts[0].pattern == "no_clear_effect"


def test_simulations_above_row_limit_are_rejected():
    with pytest.raises(InputError, match="rows; the limit"):
        simulate_costs(patients=5_000_000, periods=200)
    with pytest.raises(InputError, match="rows; the limit"):
        simulate_outcomes(patients=5_000_000, times=range(30))
