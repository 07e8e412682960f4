"""The missing-data section and plots, and their suppression."""

import polars as pl
import pytest

from carecurve import load_result
from carecurve.report.views.outcomes.view import OutcomeView
from tests.analyses.outcomes.trials import IS_PROGRAM, fit_trial, simulate_trial


def fit_with_dropouts(counts_by_time):
    """Fit a trial in which `counts_by_time` program patients are last seen at each time."""
    last_times = [time for time, count in counts_by_time.items() for _ in range(count)]
    last_time = pl.col("patient").replace_strict(
        dict(enumerate(last_times, 101)), default=3, return_dtype=pl.Int64
    )
    data = simulate_trial(patients=200, times="0,1,2,3", initial_effect=-9, dropout=0)
    data = data.filter(~IS_PROGRAM | (pl.col("time") <= last_time))
    return fit_trial(data, randomized=True, missing="jump-to-reference")


@pytest.fixture(scope="module")
def result():
    return fit_with_dropouts({1: 15, 2: 20})


def test_section_shows_assumptions_and_grid(result, render):
    text = " ".join(render(result).text.split())
    assert "Jump to reference" in text
    assert "Copy reference" not in text
    assert "higher than predicted" in text
    assert "information-anchored" in text


def test_saved_result_draws_the_grid(result, tmp_path):
    result.save(tmp_path / "result.json")
    (axes,) = load_result(tmp_path / "result.json").plot("tipping").axes
    assert len(axes.texts) == 81
    assert axes.get_xlabel() == "Shift after dropout, program"


@pytest.mark.parametrize(
    ("counts_by_time", "expected_times"),
    [({1: 15, 2: 20}, [1, 2, 3]), ({1: 15, 2: 4}, [3]), ({1: 3, 2: 4}, [])],
)
def test_shared_outputs_imply_no_small_dropout_count(counts_by_time, expected_times):
    view = OutcomeView(fit_with_dropouts(counts_by_time)).suppress_small_counts()
    for method in ("missing_at_random", "jump_to_reference"):
        assert [row.time for row in view.record.find("effect", method=method)] == expected_times
        assert bool(view.record.find("average_effect", method=method)) == (len(expected_times) == 3)
    diagnostics = view.diagnostics.missing_data
    assert len(diagnostics.grids) == bool(expected_times)
    assert diagnostics.dropout_counts == diagnostics.patient_counts == {}
    (check,) = (check for check in view.diagnostics.checks if check.name == "tipping_point")
    assert ("is hidden" in check.text) == (not expected_times)
