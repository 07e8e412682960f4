"""`carecurve init`."""

import tomllib
from pathlib import Path

import polars as pl
import pyreadstat
import pytest

from carecurve import (
    InputError,
    evaluate,
    fit_cost_effectiveness,
    fit_outcomes,
    fit_rollout,
    simulate_claims,
    simulate_cost_effectiveness,
    simulate_outcomes,
    simulate_rollout,
)
from carecurve.study.file import read_study

ANSWER_FLAGS = ("--better", "lower", "--randomized")


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_init(run_command):
    """A function that runs init, and returns the study file's contents and all that it printed."""

    def run_and_parse(*argv):
        exit_code, stdout, stderr = run_command("init", *argv)
        assert exit_code == 0, stderr
        text = Path("study.toml").read_text(encoding="utf-8")
        return tomllib.loads(text), text + stdout

    return run_and_parse


@pytest.fixture(scope="module")
def trial():
    frame = simulate_outcomes(patients=60, pattern="constant").data
    return frame.with_columns(patient=pl.format("MRN{}", "patient"))


@pytest.fixture(scope="module")
def plan():
    return simulate_claims(selection="random", patients=1000, enrollees=80, months=37)


def evaluate_only_section():
    (result,) = evaluate("study.toml", workers=1).results.values()
    return result


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_renamed_trial_columns_give_the_direct_result(trial, run_init, suffix):
    names = {"patient": "Subject ID", "arm": "Group", "time": "Month", "outcome": "PHQ-9"}
    writer_name = "write_excel" if suffix == "xlsx" else f"write_{suffix}"
    getattr(trial.rename(names), writer_name)(f"trial.{suffix}")
    study, output = run_init(*ANSWER_FLAGS)
    assert study["outcomes"]["time_unit"] == "months"
    assert "MRN" not in output
    expected = fit_outcomes(trial, control="usual_care", better="lower", randomized=True)
    assert evaluate_only_section().get("initial_effect").estimate == pytest.approx(
        expected.get("initial_effect").estimate
    )


def test_unknown_design_is_asked_and_refused_by_evaluate(trial, run_init):
    trial.with_columns(pl.col("arm").replace({"usual_care": "A", "program": "B"})).write_csv(
        "a.csv"
    )
    _, output = run_init()
    assert 'Choose from: "A", "B"' in output
    with pytest.raises(InputError, match=r"outcomes\.better, outcomes\.control, outcomes\.random"):
        evaluate("study.toml")


def test_ambiguous_columns_are_asked(trial, run_init):
    frame = trial.rename({"outcome": "phq", "time": "week"})
    frame.with_columns(gad=pl.col("phq") / 2, visit=pl.col("week") + 1).write_csv("trial.csv")
    study, output = run_init(*ANSWER_FLAGS)
    assert study["outcomes"]["outcome"] == study["outcomes"]["time"] == "???"
    assert '"phq", "gad"' in output


@pytest.mark.parametrize("decimal_comma", [False, True])
def test_semicolon_file_has_a_numeric_outcome(trial, run_init, decimal_comma):
    trial.write_csv("trial.csv", separator=";", decimal_comma=decimal_comma)
    study, _ = run_init(*ANSWER_FLAGS)
    assert "???" not in study["outcomes"].values()


def test_one_wrong_arm_is_an_error_and_not_a_rollout(trial, run_init):
    trial.with_columns(trial["arm"].clone().scatter(1, "<b>program")).write_csv("trial.csv")
    run_init(*ANSWER_FLAGS)
    with pytest.raises(InputError, match="in two arms"):
        evaluate("study.toml")


def test_arm_column_that_holds_ids_is_not_listed(trial, run_init):
    trial.filter(pl.col("patient").is_in(["MRN1", "MRN2", "MRN3"])).with_columns(
        arm="patient"
    ).write_csv("trial.csv")
    study, output = run_init()
    assert study["outcomes"]["control"] == "???"
    assert "MRN" not in output


def test_file_without_a_header_is_refused_without_quoting_it(trial, run_command):
    trial.write_csv("trial.csv", include_header=False)
    exit_code, stdout, stderr = run_command("init")
    assert exit_code == 2
    assert "header" in stderr
    assert "MRN" not in stdout + stderr


def test_wide_file_has_a_section_for_each_measure(btheb_wide, run_init):
    btheb_wide.with_columns(gad_baseline="bdi.pre", gad_week_8="bdi.2m").write_csv("wide.csv")
    study, _ = run_init(*ANSWER_FLAGS)
    assert [section["wide"] for section in study["outcomes"]] == [
        ["bdi.pre", "bdi.2m", "bdi.4m", "bdi.6m", "bdi.8m"],
        ["gad_baseline", "gad_week_8"],
    ]
    assert len(read_study("study.toml").steps) == 2


def test_value_labels_name_the_control(trial, run_init):
    frame = trial.with_columns(arm=(pl.col("arm") == "usual_care").cast(pl.Int32))
    labels = {"arm": {0: "Coaching", 1: "Usual care"}}
    pyreadstat.write_dta(frame, "trial.dta", variable_value_labels=labels)
    study, _ = run_init(*ANSWER_FLAGS)
    assert study["outcomes"]["control"] == "Usual care"


def test_special_characters_stay_text(trial, run_init):
    name = 'score "A"\\\x1b[31m\x7f #é'
    trial.rename({"outcome": name}).write_parquet("trial.parquet")
    study, output = run_init(*ANSWER_FLAGS)
    assert study["outcomes"]["outcome"] == name
    assert "\x1b" not in output


def test_existing_file_is_never_replaced(trial, run_command):
    trial.write_csv("trial.csv")
    Path("study.toml").write_text("mine")
    exit_code, _, stderr = run_command("init")
    assert (exit_code, Path("study.toml").read_text()) == (2, "mine")
    assert "--out" in stderr


@pytest.mark.parametrize("flags", [("--control", "nobody"), ("--better", "lower")])
def test_option_that_applies_to_nothing_is_refused(trial, run_command, flags):
    trial.rename({"outcome": "cost"}).write_csv("costs.csv")
    exit_code, _, stderr = run_command("init", *flags)
    assert exit_code == 2
    assert f"{' '.join(flags)} applies to none of the files" in stderr
    assert not Path("study.toml").exists()


def test_cost_panel_without_negative_times_asks_for_the_baseline(trial, run_init):
    trial.rename({"outcome": "Total Paid"}).write_csv("costs.csv")
    study, _ = run_init("--randomized")
    assert study["costs"]["cost"] == "Total Paid"
    assert study["costs"]["baseline_time"] == "???"


def test_renamed_claims_are_mapped_and_evaluated(plan, run_init):
    plan.medical.rename(
        {"person_id": "MemberID", "paid_amount": "paid_amt", "claim_start_date": "DOS"}
    ).write_parquet("a.parquet")
    plan.pharmacy.rename({"dispensing_date": "fill_date"}).write_csv("b.csv")
    plan.eligibility.rename(
        {"enrollment_start_date": "start_date", "enrollment_end_date": "end_date"}
    ).write_csv("c.csv")
    plan.roster.rename({"index_date": "enrollment_date"}).write_csv("d.csv")
    Path("notes.csv").write_text("code,description\nA,B\n")
    study, output = run_init()
    assert (study["impact"]["eligibility"], study["impact"]["roster"]) == ("c.csv", "d.csv")
    assert '"notes.csv" is not used' in output
    actual_pmpm = evaluate_only_section().get("actual_pmpm").estimate
    # The simulator counts a stay's professional claims by their own dates.
    assert actual_pmpm == pytest.approx(plan.truth["actual_pmpm"], rel=0.02)


def test_claims_file_with_unknown_columns_is_not_omitted(plan, run_init):
    plan.write(".")
    plan.pharmacy.select("person_id", a="dispensing_date", b="paid_amount").write_csv("rx_2020.csv")
    study, _ = run_init()
    assert "rx_2020.csv" in study["impact"]["claims"]
    assert study["impact"]["columns"] == {"paid_amount": "???", "service_date": "???"}


def test_two_possible_amounts_and_a_missing_roster_are_asked(plan, run_init):
    plan.medical.rename({"paid_amount": "plan_paid"}).with_columns(net_paid=1).write_csv("a.csv")
    plan.eligibility.write_csv("b.csv")
    study, _ = run_init()
    assert study["impact"]["eligibility"] == "b.csv"
    assert study["impact"]["roster"] == study["impact"]["columns"]["paid_amount"] == "???"


@pytest.mark.parametrize(
    ("flag", "expected_sections"),
    [("--randomized", ["panel", "costs"]), ("--no-randomized", ["impact"])],
)
def test_roster_with_arms_selects_the_analysis_by_design(run_init, flag, expected_sections):
    claims = simulate_claims(patients=100)
    claims.write(".")
    claims.roster.drop("practice").write_csv("roster.csv")
    run_init(flag)
    assert [step.analysis for step in read_study("study.toml").steps] == expected_sections


def test_renamed_rollout_gives_the_direct_result(run_init):
    frame = simulate_rollout(clinics=12).data
    frame.rename({"start": "go_live", "time": "quarter"}).write_csv("rollout.csv")
    run_init("--no-randomized")
    assert evaluate_only_section().get("average_effect", method="robust").estimate == pytest.approx(
        fit_rollout(frame).get("average_effect", method="robust").estimate
    )


def test_clinics_that_switch_arms_are_not_a_parallel_trial(run_init):
    frame = simulate_rollout(clinics=12).data
    is_treated = (pl.col("time") >= pl.col("start")).fill_null(False)
    cross_sections = frame.with_columns(patient=pl.int_range(pl.len()), treated=is_treated)
    cross_sections.drop("start").write_csv("wedge.csv")
    study, _ = run_init("--randomized")
    assert study["rollout"]["start"] == "???"


def test_roster_with_waves_of_clinics_is_a_rollout_of_a_calendar_panel(plan, run_init):
    plan.write(".")
    clinic = pl.int_range(pl.len()) % 12
    plan.eligibility.select(
        "person_id", clinic_id=clinic, go_live=pl.date(2021, 1 + 3 * (clinic % 4), 1)
    ).write_csv("roster.csv")
    study, _ = run_init("--no-randomized")
    assert (study["panel"]["calendar"], study["rollout"]["cluster"]) == (True, "clinic_id")
    rollout, _ = evaluate("study.toml", workers=1).results.values()
    ratio = rollout.get("average_ratio", method="robust")
    assert ratio.conf_low < 1 < ratio.conf_high


def test_costs_with_utilities_give_the_direct_cost_effectiveness(run_init):
    frame = simulate_cost_effectiveness(patients=60).data
    frame.rename({"utility": "EQ-5D", "time": "month"}).write_csv("economic.csv")
    run_init("--randomized")
    expected = fit_cost_effectiveness(
        frame, control="usual_care", randomized=True, time_unit="months"
    )
    result = evaluate_only_section()
    assert result.get("incremental_qaly", method="adjusted").estimate == pytest.approx(
        expected.get("incremental_qaly", method="adjusted").estimate
    )


def test_unknown_unit_and_baseline_of_utilities_are_asked(run_init):
    frame = simulate_cost_effectiveness(patients=60).data
    frame.select("patient", "arm", "cost", "utility", pl.col("time") + 1).write_csv("economic.csv")
    section = run_init("--randomized")[0]["cost-effectiveness"]
    assert section["time_unit"] == section["baseline_time"] == "???"
