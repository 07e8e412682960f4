"""The values of manuscript tables, against the data and the result's estimates."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from carecurve import fit_costs
from carecurve.report.manuscript.tables import create_number_formatter
from tests.report.manuscript.trials import ARMS, build_tables, fit_trial, index_rows, simulate_trial
from tests.report.rendering import SAVED_DIRECTORY


def parse_numbers(cell):
    return [float(number) for number in re.findall(r"-?[\d.]+", re.sub("[$,]", "", cell))]


def select_values(data, column, arm, time=0):
    return data.filter(arm=arm, time=time)[column].to_numpy()


@pytest.mark.parametrize(("column", "label"), [("age", "age"), ("outcome", "outcome at baseline")])
def test_numeric_characteristic_matches_the_data(trial_data, trial_result, column, label):
    cells = index_rows(build_tables(trial_result)[0])[f"{label}, mean (SD)"]
    control, program = (select_values(trial_data, column, arm) for arm in ARMS)
    for cell, values in zip(cells, (control, program)):
        assert parse_numbers(cell) == pytest.approx([values.mean(), values.std(ddof=1)], abs=0.051)
    pooled_sd = np.sqrt((control.var(ddof=1) + program.var(ddof=1)) / 2)
    assert cells[2] == f"{(program.mean() - control.mean()) / pooled_sd:z.2f}"


def test_category_has_counts_and_standardized_difference(trial_result):
    # 0.04 / sqrt((0.04 * 0.96 + 0) / 2) = 0.289
    cells = index_rows(build_tables(trial_result)[0])["region: island"]
    assert cells == ["0 (0%)", "4 (4%)", "0.29"]


def test_flow_counts_patients_without_follow_up(trial_result):
    rows = index_rows(build_tables(trial_result)[1])
    assert rows["With usable data"] == ["100", "100"]
    assert rows["Excluded by the model"] == ["0", "4"]
    assert rows["Analyzed"] == rows["Observed, time: 3"] == ["100", "96"]


def test_flow_counts_patients_without_a_complete_row(trial_data):
    age = pl.when(pl.col("patient") >= 3).then("age")
    result = fit_trial(trial_data.with_columns(age=age))
    rows = list(index_rows(build_tables(result)[1]).values())
    assert rows[:3] == [["100", "100"], ["3", "0"], ["97", "100"]]
    assert build_tables(result, show_small_counts=False)[1].rows[1][1:] == ["under 11", "0"]


@pytest.mark.parametrize(
    ("outcome_type", "term", "average_term", "transform"),
    [
        ("continuous", "effect", "average_effect", np.array),
        ("binary", "odds_ratio", "average_odds_ratio", np.array),
        ("ordinal", "effect", "average_effect", np.exp),
        ("count", "rate_ratio", "average_rate_ratio", np.array),
    ],
)
def test_visit_table_matches_data_and_estimates(outcome_type, term, average_term, transform):
    data = simulate_trial(outcome_type=outcome_type)
    result = fit_trial(data, outcome_type=outcome_type, covariates=["age"])
    *_, last_visit, average = build_tables(result)[2].rows
    values = select_values(data, "outcome", "program", time=3)
    expected = {
        "continuous": [values.mean(), values.std(ddof=1)],
        "binary": [100 * values.mean()],
        "ordinal": [100 * (values >= 2).mean()],
        "count": [values.mean()],
    }
    assert last_visit[1:3] == ["program", "96"]
    assert parse_numbers(last_visit[3]) == pytest.approx(expected[outcome_type], rel=0.015)
    for row, effect in (last_visit, result.get(term, time=3)), (average, result.get(average_term)):
        limits = transform([effect.estimate, effect.conf_low, effect.conf_high])
        assert parse_numbers(row[-2]) == pytest.approx(limits, rel=0.005)
        assert row[-1] == f"{effect.p_value:.3f}"


def test_third_arm_has_its_own_column_and_rows(trial_data):
    arm = pl.when(pl.col("patient") >= 150).then(pl.lit("coaching")).otherwise("arm")
    result = fit_trial(trial_data.with_columns(arm=arm), covariates=["age"], confidence_level=0.9)
    baseline, _, visits = build_tables(result)
    assert "Standardized difference, coaching" in baseline.header
    assert "Adjusted difference (90% interval)" in visits.header
    for row in visits.rows[-2:]:
        expected = result.get("average_effect", arm=row[1]).estimate
        assert parse_numbers(row[-2])[0] == pytest.approx(expected, rel=0.005)


def test_inconclusive_verdict_is_the_first_note(trial_result):
    verdict = replace(trial_result.verdicts[0], pattern="inconclusive", text="The arms drift.")
    note = build_tables(replace(trial_result, verdicts=(verdict,)))[2].notes[0]
    assert note.startswith("Inconclusive for program")
    assert note.endswith("The arms drift.")


def test_result_of_older_release_has_flow_and_visits(saved_outcomes):
    baseline, flow, visits = build_tables(saved_outcomes)
    assert not baseline.rows
    assert "Run the analysis again" in baseline.notes[0]
    assert index_rows(flow)["Analyzed"] == ["150", "150"]
    assert visits.header[3] == "Observed mean"
    assert "standard deviations" in visits.notes[-1]


def test_saved_costs_have_baseline_characteristics(saved_costs):
    (balance,) = saved_costs.diagnostics["balance"]["covariates"]
    expected = [balance[key] for key in ("control_mean", "arm_mean", "difference_before")]
    cells = index_rows(build_tables(saved_costs)[0])["age"]
    assert list(map(float, cells)) == pytest.approx(expected, abs=0.05)


def test_cost_table_has_observed_means_and_positive_savings():
    data = pl.read_csv(SAVED_DIRECTORY / "study" / "costs.csv")
    result = fit_costs(data, control=ARMS[0], two_part=False, randomized=True)
    *_, last_period, _ = build_tables(result)[2].rows
    time = data["time"].max()
    costs = select_values(data, "cost", "program", time)
    difference = result.get("difference_in_changes", time=time, method="robust")
    assert last_period[2] == str(len(costs))
    assert parse_numbers(last_period[3]) == pytest.approx([costs.mean()], abs=0.5)
    expected = [-difference.estimate, -difference.conf_high, -difference.conf_low]
    assert parse_numbers(last_period[4]) == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([48.84, 9.126], ["48.8", "9.1"]),
        ([48.0, 13.0, None], ["48", "13", "-"]),
        ([1234.5, 0.042], ["1,234.50", "0.04"]),
    ],
)
def test_numbers_share_their_decimals(values, expected):
    assert list(map(create_number_formatter(values), values)) == expected
