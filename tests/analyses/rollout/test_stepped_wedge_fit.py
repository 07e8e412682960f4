import os
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import pearsonr

from carecurve import InputError
from carecurve.analyses.rollout.stepped_wedge import fit_stepped_wedge
from carecurve.analyses.rollout.stepped_wedge_checks import check_baseline_balance
from carecurve.analyses.rollout.stepped_wedge_rows import WedgeRows, adjust_for_turnover

EFFECTS = np.array([0.0, -0.5, -0.3, -0.1])


def make_rows(cluster_count=9, cluster_size=6, noise_sd=1.0):
    rng = np.random.default_rng(5)
    patients, periods = np.indices((cluster_count * cluster_size, 4)).reshape(2, -1)
    clusters = patients // cluster_size
    exposure_times = (periods - clusters % 3).clip(0)
    outcomes = EFFECTS[exposure_times] + 0.2 * periods + rng.normal(size=cluster_count)[clusters]
    outcomes += noise_sd * (
        rng.normal(size=len(patients))[patients] + rng.normal(size=len(patients))
    )
    return WedgeRows(outcomes, np.ones(len(patients)), patients, clusters, periods, exposure_times)


def select_rows(rows, is_selected):
    names = [name for name in WedgeRows.__dataclass_fields__ if name != "covariates"]
    return WedgeRows(*(getattr(rows, name)[is_selected] for name in names))


@pytest.mark.parametrize("outcome_type", ["continuous", "cost"])
def test_covariates_of_every_level_are_removed_exactly(outcome_type):
    rows = make_rows(noise_sd=0)
    rng = np.random.default_rng(1)
    patient_values = rng.normal(size=len(rows.outcomes)) + rows.exposure_times
    cell_values = rng.normal(size=36)[rows.cell_indices]
    seasons = rows.period_indices % 2
    covariates = np.column_stack([patient_values, 1e6 * patient_values, cell_values, seasons])
    outcomes = rows.outcomes + 0.7 * patient_values + 0.4 * cell_values + seasons
    outcomes = np.exp(outcomes) if outcome_type == "cost" else outcomes
    fit = fit_stepped_wedge(replace(rows, outcomes=outcomes, covariates=covariates), outcome_type)
    assert fit.effects.values[0] == pytest.approx(EFFECTS[1:], abs=1e-4)
    assert fit.shares == pytest.approx([3 / 6, 2 / 6, 1 / 6])
    assert fit.treated_means[2] == pytest.approx(outcomes[rows.exposure_times == 3].mean())


def test_turnover_adjustment_matches_dense_reml():
    rows = make_rows()
    rows = select_rows(rows, np.random.default_rng(2).random(len(rows.outcomes)) < 0.8)
    is_same_patient = rows.patient_indices[:, None] == rows.patient_indices
    design = np.eye(36)[rows.cell_indices]

    def fit_dense_model(variance_ratio):
        precision = np.linalg.inv(is_same_patient + variance_ratio * np.eye(len(design)))
        information = design.T @ precision @ design
        means = np.linalg.solve(information, design.T @ precision @ rows.outcomes)
        residuals = rows.outcomes - design @ means
        deviance = (len(design) - 36) * np.log(residuals @ precision @ residuals)
        return deviance + np.linalg.slogdet(information)[1] - np.linalg.slogdet(precision)[1], means

    actual = adjust_for_turnover(rows, has_log_link=False).compute_cell_means()
    reml = minimize_scalar(lambda ratio: fit_dense_model(ratio)[0], bounds=(0.1, 10))
    nearest = minimize_scalar(
        lambda ratio: np.abs(fit_dense_model(ratio)[1] - actual).max(), bounds=(0.1, 10)
    )
    assert nearest.fun < 1e-4
    # The effective degrees of freedom are approximate. The ratio's standard error is about 25%.
    assert nearest.x == pytest.approx(reml.x, rel=0.05)


def test_dropout_of_treated_patients_with_high_baselines_is_not_an_effect():
    rows = make_rows(cluster_count=30, cluster_size=600)
    baselines = rows.outcomes[rows.period_indices == 0].reshape(30, -1)
    is_high = (baselines > baselines.mean(axis=1, keepdims=True)).ravel()[rows.patient_indices]
    rows = select_rows(rows, ~(is_high & (rows.exposure_times > 0)))
    # Unadjusted means are biased by -0.56. The tolerance is 3 standard errors.
    fit = fit_stepped_wedge(rows, "continuous")
    assert fit.effects.values[0] == pytest.approx(EFFECTS[1:], abs=0.12)
    assert "adjusted for the usual level" in fit.notes[0]


def test_exposure_time_without_events_has_finite_ratio():
    rows = make_rows()
    counts = np.random.default_rng(3).poisson(1.0 * (rows.exposure_times < 3))
    fit = fit_stepped_wedge(replace(rows, outcomes=counts * 1.0), "count")
    assert -6 < fit.effects.values[0, 2] < -2
    assert "finite estimate" in fit.notes[0]


@pytest.mark.parametrize(
    ("build_changes", "message"),
    [
        (lambda rows: {"exposure_times": (rows.period_indices - 1).clip(0)}, "confounded with"),
        (lambda rows: {"exposure_times": rows.patient_indices % 2}, "different values of start"),
        (lambda rows: {"cluster_indices": rows.cluster_indices % 3}, "at least 4 clusters"),
        (lambda rows: {"cluster_indices": rows.cluster_indices * 10**5}, "accepts at most"),
        (lambda rows: {"outcomes": 0 * rows.outcomes}, "one value in every row"),
        (lambda rows: {"outcomes": -rows.outcomes}, "negative total"),
        (lambda rows: {"covariates": 1.0 * rows.exposure_times[:, None]}, "determine when"),
    ],
)
def test_invalid_trial_raises(build_changes, message):
    rows = make_rows()
    rows = replace(rows, outcomes=np.exp(rows.outcomes))
    with pytest.raises(InputError, match=message):
        fit_stepped_wedge(replace(rows, **build_changes(rows)), "cost")


@pytest.mark.slow
def test_mixed_models_match_lme4_on_heart_health_now(load_reference):
    path = os.environ.get("CARECURVE_HEART_HEALTH_NOW")
    if path is None:
        pytest.skip("Set CARECURVE_HEART_HEALTH_NOW to the path of HHN_smoking_screened_c.xlsx.")
    reference = load_reference("stepped_wedge")["results"]["heart_health_now"]
    period = pl.col("quarter").rank("dense").cast(int) - 1
    data = pl.read_excel(path).with_columns(period=period)
    start = pl.col("period").filter(pl.col("phase") > 0).min().over("cohort")
    clusters, periods, exposure_times, events, trials = (
        data.select(
            pl.col("site_id").rank("dense").cast(int) - 1,
            "period",
            (pl.col("period") - start + 1).clip(0).alias("exposure_time"),
            "smoking_screened_num",
            "smoking_screened_denom",
        )
        .to_numpy()
        .T
    )
    rows = WedgeRows(
        events / trials, np.ones(len(data)), clusters, clusters, periods, exposure_times
    )
    fit = fit_stepped_wedge(rows, "continuous")
    logit_fit = fit_stepped_wedge(replace(rows, weights=1.0 * trials), "binary")
    linear = reference["linear_exchangeable"]["coefficients"][-1]
    average = reference["linear_exposure_time"]["exposure_time_average"]
    logistic = reference["logistic_nested"]["coefficients"][-1]
    # The logistic tolerance allows for lme4's Laplace approximation.
    for test, expected, tolerance in (
        (fit.model_based["immediate_effect"], linear, 1e-4),
        (fit.model_based["exposure_time_average"], average, 1e-4),
        (logit_fit.secondary["log_odds_ratio"], logistic, 0.01),
    ):
        assert np.ravel(test[:2]) == pytest.approx(
            [expected["estimate"], expected["std_error"]], abs=tolerance * expected["std_error"]
        )


@pytest.mark.parametrize(("slope", "status"), [(0, "passed"), (-4, "warning")])
def test_balance_check_matches_pearson_test(slope, status):
    rows = make_rows()
    rows = replace(rows, outcomes=rows.outcomes + slope * (rows.cluster_indices % 3))
    check = check_baseline_balance(rows)
    expected = pearsonr(np.arange(9) % 3, rows.compute_cell_means()[::4])
    assert (check.estimate, check.p_value) == pytest.approx(tuple(expected))
    assert check.status == status
    assert ("higher baseline means started earlier" in check.text) == bool(slope)
    assert check_baseline_balance(select_rows(rows, rows.period_indices > 0)).status == "not_run"
