"""Shared manuscript tables do not disclose counts of 1 to 10, alone or with other outputs."""

import re

import openpyxl
import polars as pl
import pytest

from carecurve.study.evaluation import Evaluation
from tests.report.manuscript.trials import build_tables, fit_trial, index_rows, simulate_trial
from tests.report.rendering import parse_html


def test_counts_are_masked_and_rare_variables_are_hidden(trial_result):
    baseline, flow, visits = build_tables(trial_result, show_small_counts=False)
    rows = index_rows(baseline)
    assert rows["region"] == rows["admissions"] == ["-", "-", "-"]
    assert "island" not in str(baseline)
    assert re.fullmatch(r"\d+%", rows["sex: male"][0])
    assert index_rows(flow)["Excluded by the model"] == ["0", "under 11"]
    counts = [cell for row in flow.rows for cell in row[1:]] + [row[2] for row in visits.rows[:-1]]
    assert set(counts) == {"0", "under 11", "about 100"}


def test_small_count_does_not_change_shared_counts(trial_result):
    results = (trial_result, fit_trial(simulate_trial(small_count=7)))
    for index in (0, 1):
        shared_tables = [build_tables(result, False)[index] for result in results]
        exact_tables = [build_tables(result, True)[index] for result in results]
        assert shared_tables[0] == shared_tables[1]
        assert exact_tables[0] != exact_tables[1]


@pytest.mark.parametrize("show_small_counts", [False, True])
def test_no_output_has_a_total_to_subtract_from(trial_result, tmp_path, show_small_counts):
    # The 4 excluded patients are 100 - 96 or 200 - 196, and 12 missing rows are 800 - 788.
    evaluation = Evaluation("Trial", (), {"Score": trial_result})
    evaluation.write(tmp_path, show_small_counts=show_small_counts)
    evaluation.export_tables(tmp_path / "tables.tex", show_small_counts=show_small_counts)
    workbook = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    texts = [
        parse_html((tmp_path / "report.html").read_text()).text,
        " ".join(str(cell) for sheet in workbook for row in sheet.values for cell in row),
        (tmp_path / "tables.tex").read_text(),
    ]
    exact_total = re.compile(r"(?<![\d.-])(?:96|196|784|788)(?![\d%]|\.\d)")
    assert [bool(exact_total.search(text)) for text in texts] == [show_small_counts] * 3


@pytest.mark.parametrize("outcome_type", ["binary", "count"])
def test_rare_baseline_events_are_hidden_in_both_tables(outcome_type):
    is_control_baseline = (pl.col("time") == 0) & (pl.col("patient") < 100)
    outcome = pl.when(is_control_baseline).then(pl.col("patient") < 6).otherwise("outcome")
    data = simulate_trial(outcome_type=outcome_type).with_columns(outcome=outcome)
    result = fit_trial(data, outcome_type=outcome_type, covariates=[])
    baseline, _, visits = build_tables(result, show_small_counts=False)
    assert baseline.rows[0][1:] == ["-", "-", "-"]
    assert [row[3] for row in visits.rows[:2]] == ["-", "-"]
    assert build_tables(result)[0].rows[0][1].startswith(("6 (6%)", "0.06"))
