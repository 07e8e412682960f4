import shutil
from dataclasses import replace

import numpy as np
import pytest
import xarray

from carecurve import ConvergenceError, InputError, evaluate, load_result, simulate_costs
from carecurve.core.errors import format_option
from carecurve.study.sections import SECTION_TYPES
from tests.report.rendering import SAVED_DIRECTORY


@pytest.fixture
def study_path(tmp_path):
    """A copy of the saved study, which has a [costs] and an [[outcomes]] section."""
    ignore = shutil.ignore_patterns("results")
    directory = shutil.copytree(SAVED_DIRECTORY / "study", tmp_path / "study", ignore=ignore)
    return directory / "study.toml"


def list_relative_paths(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.*")}


def inject_convergence_error(monkeypatch, analysis):
    def raise_convergence_error(*_args, **_options):
        raise ConvergenceError(f"Increase {format_option('draws')}.")

    section_type = replace(SECTION_TYPES[analysis], function=raise_convergence_error)
    monkeypatch.setitem(SECTION_TYPES, analysis, section_type)


def test_second_evaluation_removes_only_stale_outputs(tmp_path):
    simulate_costs(patients=400).data.write_csv(tmp_path / "costs.csv")
    study_path = tmp_path / "study.toml"
    output_directory = tmp_path / "results"
    cost_section = 'control = "usual_care"\n[costs]\ndata = "costs.csv"\n'
    study_path.write_text(cost_section + "[compare]")
    results = evaluate(study_path).results
    assert results["Cost models compared"].find("lrmse", method="gamma")
    np.testing.assert_array_equal(
        load_result(output_directory).results["Costs"].draws["sigma"],
        results["Costs"].draws["sigma"],
    )
    with xarray.open_datatree(output_directory / "posterior-1-costs.nc") as tree:
        assert tree["posterior"]["mean_cost"].shape[2:] == (2, 8)
    user_file = output_directory / "figures" / "1-costs-edited.svg"
    user_file.write_text("edited")
    study_path.write_text(cost_section + 'two_part = false\ntitle = "A"')
    evaluate(study_path)
    evaluate(study_path, out=tmp_path / "new")
    expected_paths = list_relative_paths(tmp_path / "new") | {
        user_file.relative_to(output_directory)
    }
    assert list_relative_paths(output_directory) == expected_paths


def test_worker_process_gives_the_same_results_and_errors(study_path):
    assert evaluate(study_path, workers=1).to_dict() == evaluate(study_path, workers=2).to_dict()
    study_path.write_text(study_path.read_text() + 'outcome = "score"')
    with pytest.raises(InputError, match="In Score: There is no column 'score'"):
        evaluate(study_path, workers=2)


def test_nonconvergent_comparison_is_omitted_with_a_note(study_path, monkeypatch):
    inject_convergence_error(monkeypatch, "compare")
    study_path.write_text(study_path.read_text() + "[compare]")
    evaluation = evaluate(study_path, workers=1)
    assert list(evaluation.results) == ["Costs", "Score"]
    assert evaluation.about == ("Cost models compared is omitted. Increase draws.",)


def test_nonconvergent_primary_model_stops_the_evaluation(study_path, monkeypatch):
    inject_convergence_error(monkeypatch, "costs")
    with pytest.raises(ConvergenceError) as error_info:
        evaluate(study_path, workers=1)
    assert error_info.value.command_line_message == "In Costs: Increase draws."


def test_report_never_overwrites_the_study_file(study_path):
    with pytest.raises(InputError, match="is an input"):
        evaluate(study_path, workers=1).report(study_path)


def test_another_study_needs_overwrite(study_path):
    evaluate(study_path, workers=1)
    other_study_path = shutil.copy(study_path, study_path.with_name("other.toml"))
    with pytest.raises(InputError, match="another study"):
        evaluate(other_study_path, workers=1)
    evaluate(other_study_path, workers=1, overwrite=True)
    with pytest.raises(InputError, match="another study"):
        evaluate(study_path, workers=1)


@pytest.mark.parametrize("name", ["figures/1-costs-effect.svg", "posterior-1-costs.nc"])
def test_foreign_file_is_detected_before_any_analysis(study_path, monkeypatch, name):
    inject_convergence_error(monkeypatch, "costs")
    user_file = study_path.parent / "results" / name
    user_file.parent.mkdir(parents=True)
    user_file.write_text("mine")
    with pytest.raises(InputError, match="is not a previous output"):
        evaluate(study_path, workers=1)
    assert user_file.read_text() == "mine"


def test_other_results_do_not_replace_the_files_of_an_evaluation(tmp_path):
    directory = shutil.copytree(SAVED_DIRECTORY / "study" / "results", tmp_path / "results")
    evaluation = load_result(directory)
    evaluation.report(directory / "report.html")
    (directory / "tables.xlsx").touch()
    evaluation.report(directory / "report.html")
    other_result = load_result(SAVED_DIRECTORY / "costs.zip")
    with pytest.raises(InputError, match="is not a previous output"):
        other_result.report(directory / "report.html")
    other_result.save(directory / "saved" / "1.zip")
    with pytest.raises(InputError, match="is not a previous output"):
        other_result.save(directory / "saved" / "1.zip")
    with pytest.raises(InputError, match="another study"):
        replace(evaluation, results={"Costs": other_result}).save(directory)
