import json
import re

import polars as pl
import pytest

from carecurve import InputError, evaluate, load_result
from carecurve.study.demo import write_demo


@pytest.fixture(scope="module")
def study_path(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="module")
def evaluation(study_path):
    return evaluate(study_path)


@pytest.fixture(scope="module")
def output_directory(study_path, evaluation):
    """The directory that `evaluation` wrote."""
    return study_path.parent / "results"


def test_demo_recovers_the_true_effects(evaluation):
    assert list(evaluation.results) == ["Cost and utilization", "Symptom score"]
    impact, symptoms = evaluation.results.values()
    true_difference = -float(re.search(r"saving is \$(\d+)", evaluation.about[0])[1])
    robust = impact.get("average_pmpm_difference", method="robust")
    assert robust.conf_low < true_difference < robust.conf_high
    assert impact.get("average_pmpm_difference", method="pre_post").conf_high < 3 * true_difference
    growth = symptoms.get("growth_effect")
    assert growth.conf_low < 0.55 < growth.conf_high
    assert [impact.verdicts[0].pattern, symptoms.verdicts[0].pattern] == ["constant", "catching_up"]


def test_roster_lists_only_enrollees_and_no_section_is_commented_out(study_path):
    roster = pl.read_csv(study_path.with_name("roster.csv"))
    assert roster.columns == ["person_id", "index_date"]
    assert not re.search(r"(?m)^#\s*(\[|\w+ =)", study_path.read_text())


def test_outputs_are_complete_and_hold_no_ids_or_links(output_directory):
    page = (output_directory / "report.html").read_text()
    assert not re.search(r"https?:|<script|\b0000\d{4}\b", re.sub(r"base64,[^\"]+", "", page))
    figure_paths = list((output_directory / "figures").glob("*.svg"))
    assert page.count("<img") == len(figure_paths) > 0


def test_loaded_evaluation_equals_the_original(evaluation, output_directory, tmp_path):
    loaded = load_result(output_directory)
    stored = json.loads((output_directory / "results.json").read_text())
    assert loaded.to_dict() == evaluation.to_dict() == stored
    report_path = tmp_path / "report.html"
    loaded.report(report_path)
    assert report_path.read_text() == (output_directory / "report.html").read_text()


def test_demo_does_not_overwrite_edited_files(study_path):
    study_path.write_text(study_path.read_text() + "# edited\n")
    with pytest.raises(InputError, match="differs from the demo"):
        write_demo(study_path.parent)
    assert study_path.read_text().endswith("# edited\n")
