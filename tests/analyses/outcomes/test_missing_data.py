"""Reference-based imputation and the tipping-point grid, against rbmi and direct computation."""

import numpy as np
import polars as pl
import pytest

from carecurve import InputError, simulate_outcomes
from carecurve.analyses.outcomes import missing_variance
from tests.analyses.outcomes.trials import (
    IS_PROGRAM,
    fit_trial,
    get_check,
    is_within_error,
    simulate_trial,
)

ALL_ASSUMPTIONS = "jump-to-reference,copy-reference,copy-increments"
METHODS = ("missing_at_random", "jump_to_reference", "copy_reference", "copy_increments")
# mmrm's optimizer stops 6e-5 from the REML estimate, which the test of `fit_multivariate` confirms.
RBMI_TOLERANCE = 1e-4


def fit_missing(data, **options):
    return fit_trial(data, **{"missing": ALL_ASSUMPTIONS, "randomized": True} | options)


def get_grid_cell(result, program_shift, control_shift=0):
    (cell,) = (
        cell
        for cell in result.diagnostics["missing_data"]["grids"][0]["cells"]
        if (cell["program_shift"], cell["control_shift"]) == (program_shift, control_shift)
    )
    return cell


def list_imputed_values(result):
    return [(row.estimate, row.std_error) for row in result.estimates if row.method in METHODS]


@pytest.fixture(scope="module")
def trial_data():
    return simulate_trial(patients=120, initial_effect=-6, dropout=0.15, missed_visits=0.1)


@pytest.fixture(scope="module")
def fit_antidepressant(shared_directory):
    path = shared_directory / "data" / "trials" / "antidepressant.csv"
    return lambda **options: fit_missing(path, control="PLACEBO", cluster="none", **options)


@pytest.fixture(scope="module")
def reference(load_reference):
    return load_reference("missing_data")["datasets"]["antidepressant"]


def test_jackknife_matches_rbmi(fit_antidepressant, reference):
    result = fit_antidepressant(missing_variance="jackknife", missing_shifts="-4,-2,1,2,3,4")
    pairs = [
        (result.get("effect", method=name.removesuffix("_in_reference"), time=row["time"]), row)
        for name, rows in reference["conditional_mean_jackknife"].items()
        for row in rows
    ]
    pairs = [(estimate.to_dict(), row) for estimate, row in pairs] + [
        (get_grid_cell(result, row["treated_delta"], row["control_delta"]), row)
        for row in reference["delta_grid"]
    ]
    for actual, expected in pairs:
        for name in ("estimate", "std_error", "p_value"):
            assert actual[name] == pytest.approx(expected[name], abs=RBMI_TOLERANCE)
    diagnostics = result.diagnostics["missing_data"]
    # A shift moves the effect by a quarter of its size, so the tolerance is four times as wide.
    assert diagnostics["grids"][0]["tipping_point"] == pytest.approx(
        reference["tipping_point"][0]["treated_delta"], abs=4 * RBMI_TOLERANCE
    )
    assert diagnostics["refit_count"] == reference["patient_count"]
    assert sum(row[-1] for row in diagnostics["dropout_counts"].values()) == 43


def test_default_variance_matches_rubins_rules(fit_antidepressant, reference):
    result = fit_antidepressant()
    at_random = result.get("effect", method="missing_at_random", time=6)
    for name, (expected,) in reference["multiple_imputation_rubin"].items():
        actual = result.get("effect", method=name.removesuffix("_in_reference"), time=6)
        # With 100 imputations and 15% missing information, rbmi's Monte Carlo error is about 1%.
        assert actual.std_error == pytest.approx(expected["std_error"], rel=0.025)
        assert actual.std_error >= at_random.std_error
    check = get_check(result, "missing_data")
    assert check["status"] == "warning"
    assert "no clear effect under jump to reference" in check["text"]


def test_shift_adds_the_variance_of_completed_data():
    """With one follow-up and no covariate, a dropout's imputed score is the arm's mean."""
    rng = np.random.default_rng(1)
    is_program = np.arange(200) % 2 == 1
    scores = rng.normal(size=200)
    is_observed = rng.random(200) > 0.3
    follow_ups = pl.DataFrame(
        {"patient": range(200), "arm": np.where(is_program, "program", "usual_care")}
    ).with_columns(time=1, outcome=scores)
    baselines = follow_ups.with_columns(time=0, outcome=0.0)
    result = fit_missing(pl.concat([baselines, follow_ups.filter(is_observed)]), missing_shifts=0.5)

    def analyze_completed_data(shift):
        arms = [
            np.where(is_observed, scores, scores[is_arm & is_observed].mean() + arm_shift)[is_arm]
            for is_arm, arm_shift in ((is_program, shift), (~is_program, 0))
        ]
        return arms[0].mean() - arms[1].mean(), sum(arm.var(ddof=1) / 100 for arm in arms)

    effect, variance = analyze_completed_data(0.5)
    cell = get_grid_cell(result, 0.5)
    assert cell["estimate"] == pytest.approx(effect, abs=1e-6)
    increase = cell["std_error"] ** 2 - get_grid_cell(result, 0)["std_error"] ** 2
    # The jackknife variance is a lower bound, and exceeds this one by a factor of n / (n - 1).
    assert increase == pytest.approx(variance - analyze_completed_data(0)[1], rel=0.02)


@pytest.mark.parametrize("randomized", [True, False])
def test_effects_recover_simulated_truth_in_three_arms(randomized):
    simulation = simulate_outcomes(
        patients=9000,
        arms="usual_care,a,b",
        times="0,1,2,3",
        initial_effect="-8,4",
        growth_effect="-6,0",
        dropout="0.1,0.35,0.2",
        dropout_dependence=1,
        autocorrelation=0.6,
        missed_visits=0.1,
        missing=ALL_ASSUMPTIONS,
    )
    result = fit_missing(simulation.data, randomized=randomized, model="visits")
    for method, effects_by_arm in simulation.truth["effect_by_assumption"].items():
        for arm, effects in effects_by_arm.items():
            estimates = result.find("effect", method=method, arm=arm)
            assert list(map(is_within_error, estimates, effects)) == [True] * 3


def test_cluster_jackknife_equals_refits_without_each_cluster():
    data = simulate_trial(patients=150, clinics=6, icc=0.2, initial_effect=-5, dropout=0.15)
    options = {"missing_variance": "jackknife", "model": "visits"}
    labels = {"method": "copy_reference", "time": 4}
    refits = [
        fit_missing(data.filter(pl.col("clinic") != clinic), **options).get("effect", **labels)
        for clinic in range(1, 7)
    ]
    effect = fit_missing(data, **options).get("effect", **labels)
    expected = np.sqrt(5 * np.var([row.estimate for row in refits]))
    assert effect.std_error == pytest.approx(expected, rel=1e-5)
    assert effect.df == pytest.approx(4, abs=0.2)


def test_grouped_jackknife_does_not_depend_on_labels_or_units(trial_data, monkeypatch):
    monkeypatch.setattr(missing_variance, "MAX_GROUP_LIMIT", 30)
    result = fit_missing(trial_data)
    relabeled = trial_data.with_columns(
        patient=pl.col("patient") * 37 % 127, outcome=pl.col("outcome") * 1000 + 1e6
    )
    assert result.diagnostics["missing_data"]["refit_count"] == 30
    expected = 1000 * np.array(list_imputed_values(result))
    assert np.array(list_imputed_values(fit_missing(relabeled))) == pytest.approx(expected, 1e-5)


def test_nonrandomized_effect_is_a_difference_in_changes(trial_data):
    shifted = trial_data.with_columns(pl.col("outcome") + 30 * IS_PROGRAM)
    actual, expected = (
        np.array(list_imputed_values(fit_missing(data, randomized=False)))
        for data in (shifted, trial_data)
    )
    assert actual == pytest.approx(expected, abs=1e-5)


def test_covariate_level_of_one_dropout_does_not_fail_the_jackknife(trial_data):
    last_times = trial_data.group_by("patient").agg(pl.col("time").max())
    patient = last_times.filter(pl.col("time") == 1)["patient"].min()
    data = trial_data.with_columns(is_rare=pl.col("patient") == patient)
    actual, expected = (
        fit_missing(frame, **options).get("effect", method="missing_at_random", time=1)
        for frame, options in (
            (data, {"covariates": "is_rare"}),
            (data.filter(~pl.col("is_rare")), {}),
        )
    )
    assert actual.estimate == pytest.approx(expected.estimate, abs=1e-5)
    assert actual.std_error == pytest.approx(expected.std_error, rel=0.01)


def test_without_dropout_every_assumption_is_the_analysis_of_covariance():
    result = fit_missing(simulate_trial(dropout=0), model="visits", baseline_by_visit=True)
    expected = result.get("effect", method="visits", time=4).estimate
    for method in METHODS:
        assert result.get("effect", method=method, time=4).estimate == pytest.approx(expected, 1e-6)
    assert result.diagnostics["missing_data"]["grids"][0]["tipping_point"] is None


@pytest.mark.parametrize(("primary_time", "margin"), [(3, None), ("average", None), (4, 9)])
def test_tipping_point_puts_the_limit_of_the_primary_estimand_on_its_bound(primary_time, margin):
    data = simulate_trial(initial_effect=0 if margin else -6, dropout=0.15)
    options = {"primary_time": primary_time, "noninferiority_margin": margin}
    diagnostics = fit_missing(data, **options).diagnostics["missing_data"]
    assert diagnostics["time"] == (None if primary_time == "average" else primary_time)
    shift = diagnostics["grids"][0]["tipping_point"]
    cell = get_grid_cell(fit_missing(data, missing_shifts=shift, **options), shift)
    assert cell["conf_high"] == pytest.approx(margin or 0, abs=1e-4)


def test_tipping_point_check_agrees_with_the_grid():
    """Both refit the standard error, which a fixed one would understate by far here."""
    data = simulate_trial(patients=400, initial_effect=-14, dropout=0.1, dropout_dependence=1)
    result = fit_missing(data, primary_time=4, baseline_by_visit=True)
    shift = get_check(result, "tipping_point")["shift"]
    grid_shift = result.diagnostics["missing_data"]["grids"][0]["tipping_point"]
    assert shift == pytest.approx(grid_shift, rel=0.02)
    proportion = get_check(result, "dropout")["left"]["program"]
    assert shift < -0.95 * result.get("effect", method="visits", time=4).conf_high / proportion


def test_irregular_times_are_rounded_to_visits():
    result = fit_missing(simulate_trial(time_jitter=0.2))
    times = [row.time for row in result.find("effect", method="copy_increments")]
    assert times == pytest.approx([1, 2, 3, 4], abs=0.05)
    assert any("For --missing" in note for note in result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "jump"}, "jump-to-reference"),
        ({"missing": (), "missing_variance": "jackknife"}, "missing_variance has no effect"),
        ({"missing": (), "missing_shifts": 1}, "missing_shifts has no effect"),
        ({"missing_shifts": "1,1e300"}, "in the outcome's units"),
        ({"model": "kendall"}, "effects by visit"),
        ({"moderators": "dose"}, "cannot be combined with moderators"),
        ({"outcome": "is_high"}, "this outcome is binary"),
        ({"covariates": "dose", "time_varying_covariates": True}, "'dose' varies within"),
    ],
)
def test_unsupported_options_are_refused(trial_data, options, message):
    data = trial_data.with_columns(dose=pl.int_range(pl.len()) % 7, is_high=pl.col("outcome") > 50)
    with pytest.raises(InputError, match=message):
        fit_missing(data, **options)


@pytest.mark.parametrize(
    ("is_removed", "message"),
    [
        (IS_PROGRAM, "arm 'program' has fewer at time 4"),
        (pl.col("patient") % 20 > 0, "patients who were observed at time 4,"),
    ],
)
def test_sparse_visit_is_refused(trial_data, is_removed, message):
    with pytest.raises(InputError, match=message):
        fit_missing(trial_data.filter(~(is_removed & (pl.col("time") == 4))))
