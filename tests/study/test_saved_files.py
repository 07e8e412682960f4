"""Files that a release wrote must still load. Add to `tests/saved`, but never regenerate it."""

import json
import shutil

import polars as pl
import pytest

from carecurve import estimate_power, evaluate, load_result
from tests.report.rendering import SAVED_DIRECTORY


@pytest.mark.parametrize("file_name", ["costs.zip", "outcomes.json"])
def test_saved_result_loads_and_renders(file_name, tmp_path):
    result = load_result(SAVED_DIRECTORY / file_name)
    result.report(tmp_path / "report.html")
    assert result.verdicts[0].text[:40] in result.summary(verbose=True)
    assert ("sigma" in result.draws) == file_name.endswith("zip")


def test_saved_study_loads_and_reproduces(tmp_path):
    study_directory = SAVED_DIRECTORY / "study"
    saved = load_result(study_directory / "results")
    saved.write(tmp_path)
    assert saved.to_dict() == json.loads((study_directory / "results/results.json").read_text())
    refitted = evaluate(study_directory / "study.toml", out=tmp_path)
    labels = ["analysis", "term", "arm", "time", "method"]
    # The terms that later releases added have no saved counterpart.
    refitted_table = refitted.table.filter(pl.col("term").is_in(saved.table["term"].implode()))
    assert refitted_table.select(labels).equals(saved.table.select(labels))
    # Release 0.1.0 smoothed the cost curves with other priors, which leaves the averages unchanged.
    is_smoothed = (pl.col("method") == "robust") & pl.col("time").is_not_null()
    estimates, expected_estimates = (
        table.remove(is_smoothed)["estimate"].drop_nulls().to_list()
        for table in (refitted_table, saved.table)
    )
    assert estimates == pytest.approx(expected_estimates, rel=1e-3)


def test_saved_checkpoint_gives_same_result_as_new_run(tmp_path):
    checkpoint_directory = shutil.copytree(SAVED_DIRECTORY / "checkpoint", tmp_path / "checkpoint")
    result = estimate_power(
        initial_effect=-4, tests="initial_effect", replicates=50, checkpoint=checkpoint_directory
    )
    expected = estimate_power(initial_effect=-4, tests="initial_effect", replicates=50)
    assert result.estimates == expected.estimates
