import shutil
from dataclasses import replace

from carecurve import load_result
from carecurve.report.views.registry import create_view
from carecurve.study.evaluation import Evaluation
from tests.report.records import make_panel_result
from tests.report.rendering import SAVED_DIRECTORY


def test_archive_of_another_evaluation_is_ignored(tmp_path):
    costs = load_result(SAVED_DIRECTORY / "costs.zip")
    Evaluation("First", (), {"Costs": costs}).save(tmp_path)
    assert "sigma" in load_result(tmp_path).results["Costs"].draws
    other_costs = replace(costs, estimates=costs.estimates[:1], draws={})
    Evaluation("Second", (), {"Costs": other_costs}).save(tmp_path, overwrite=True)
    shutil.copy(SAVED_DIRECTORY / "costs.zip", tmp_path / "saved" / "1.zip")
    loaded = load_result(tmp_path).results["Costs"]
    assert loaded.estimates == other_costs.estimates
    assert not loaded.draws


def test_summary_table_and_plot_cover_every_result():
    outcomes = load_result(SAVED_DIRECTORY / "outcomes.json")
    panel = make_panel_result()
    evaluation = Evaluation("Study", ("Simulated.",), {"Score": outcomes, "Panel": panel})
    summary = " ".join(evaluation.summary().split())
    (card,) = create_view(outcomes).build_executive_summary()
    assert summary.startswith(f"Study ===== Simulated. Score ===== {card.headline}")
    assert summary.endswith(f"Panel ===== {panel.notes[0]}")
    assert "Claims read" not in summary
    assert "Claims read" in evaluation.summary(verbose=True)
    assert evaluation.table["analysis"].to_list() == ["Score"] * len(outcomes.estimates)
    titles = [axes.get_title(loc="left") for axes in evaluation.plot().axes]
    assert titles == ["Outcome by arm", "Effect over time"]
