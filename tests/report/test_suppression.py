import re
from dataclasses import replace

import polars as pl
import pytest

from carecurve import fit_costs, fit_outcomes, simulate_costs, simulate_outcomes
from carecurve.report.suppression.counts import mask_count, round_proportion
from carecurve.report.suppression.precision import round_estimate
from carecurve.report.suppression.text import OMITTED_SUBGROUP_NOTE, SUPPRESSION_NOTE, mask_text
from carecurve.report.views.registry import create_view
from carecurve.results.estimates import Estimate
from tests.report.records import make_comparison_result, make_panel_result


def suppress_result(result):
    return create_view(result).create_shared_view()


def edit_result(result, edit):
    """Return `result` after `edit` has modified its stored sample and diagnostics in place."""
    stored = result.to_dict()
    edit(stored["sample"], stored["diagnostics"])
    return replace(result, sample=stored["sample"], diagnostics=stored["diagnostics"])


@pytest.fixture(scope="module")
def rare_subgroup_result():
    data = simulate_outcomes(patients=274, dropout=0).data.with_columns(
        group=pl.when(pl.col("patient") % 137 < 7).then(pl.lit("rare")).otherwise(pl.lit("usual")),
        outcome=pl.when((pl.col("time") < 4) | (pl.col("patient") > 3)).then("outcome"),
    )
    return fit_outcomes(data, control="usual_care", better="lower", subgroups="group")


@pytest.mark.parametrize(
    ("count", "expected"),
    [(0, 0), (1, "under 11"), (-10, "under 11"), (11, "about 20"), (1367, "about 1,360")],
)
def test_mask_count(count, expected):
    assert mask_count(count) == expected


def test_report_omits_small_counts_and_values_that_disclose_them(rare_subgroup_result, tmp_path):
    rare_subgroup_result.report(tmp_path / "suppressed.html")
    rare_subgroup_result.report(tmp_path / "exact.html", show_small_counts=True)
    suppressed_page, exact_page = (
        re.sub(r"base64,[^\"]+", "", (tmp_path / f"{name}.html").read_text())
        for name in ("suppressed", "exact")
    )
    for sensitive_text in (
        "missing outcome: 3",
        "1,367",
        "usual_care 137",
        ">134<",
        "usual_care 7",
        "usual_care 130",
        "2% of usual_care",
        "= rare",
    ):
        assert sensitive_text in exact_page
        assert sensitive_text not in suppressed_page
    assert rare_subgroup_result.to_dict()["sample"]["excluded"] == {"missing outcome": 3}


def test_degrees_of_freedom_are_removed_from_estimates_and_verdicts(rare_subgroup_result):
    exact_view = create_view(rare_subgroup_result)
    assert exact_view.verdicts[0].effect.df is not None
    view = suppress_result(replace(rare_subgroup_result, verdicts=exact_view.verdicts))
    assert view.verdicts[0].effect == replace(exact_view.verdicts[0].effect, df=None)
    effects = [verdict.effect for verdict in view.record.verdicts if verdict.effect]
    for row in (*view.record.estimates, *effects):
        assert row.df is None
        assert row.subgroup != "rare"


def test_large_counts_are_rounded():
    view = suppress_result(make_comparison_result(program_count=137))
    assert view.sample.patients_by_arm == {"control": "about 100", "program": "about 140"}
    assert view.sample.rows_used == "about 480"


def test_row_counts_are_masked_in_units_of_patients():
    assert mask_count(24, rows_per_patient=8) == "under 81"
    assert mask_count(297 * 8, rows_per_patient=8) == mask_count(303 * 8, rows_per_patient=8)


@pytest.mark.parametrize("total", [23, 37, 64, 143, 1001])
def test_rounded_proportion_is_attainable_with_every_total_that_is_masked_alike(total):
    rounded = round_proportion(total // 2 / total, total)
    assert rounded == pytest.approx(0.5, abs=1.5 / total)
    for other_total in range(11, total + 20):
        if mask_count(other_total) == mask_count(total):
            counts = range(other_total)
            assert rounded in {round_proportion(count / other_total, total) for count in counts}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The roster: 3 excluded as blank.", "The roster: under 11 excluded as blank."),
        ("It uses 1,234 of 1,237 claim lines.", "It uses about 1,240 of about 1,240 claim lines."),
        ("2 program patients died.", "under 11 program patients died."),
        ("It needs 30 members, or 3 months of claims.", None),
        ("Time 4 rows of arm '2 patients' cost $5 per member (95% interval 1 to 9).", None),
    ],
)
def test_mask_text(text, expected):
    assert mask_text(text) == (expected or text)


def test_estimate_is_rounded_to_table_precision_or_its_interval():
    row = Estimate("score", estimate=37 / 143, p_value=0.049612)
    assert round_estimate(row) == Estimate("score", estimate=0.259, p_value=0.0496)
    row = Estimate("score", estimate=120.4321, conf_low=119.81, conf_high=121.06)
    assert round_estimate(row) == Estimate("score", estimate=120.4, conf_low=119.8, conf_high=121.1)


@pytest.mark.parametrize(
    ("term", "is_published"),
    [
        ("initial_effect:age", True),
        ("initial_effect:diagnosis=rare", False),
        ("covariate[diagnosis=rare]", False),
        ("unregistered_term", False),
    ],
)
def test_only_registered_terms_are_published(saved_outcomes, term, is_published):
    estimates = (*saved_outcomes.estimates, Estimate(term, estimate=1.0))
    view = suppress_result(replace(saved_outcomes, estimates=estimates))
    assert bool(view.record.find(term)) == is_published


def test_small_arm_is_masked_in_a_comparison():
    view = suppress_result(make_comparison_result(program_count=7))
    assert view.sample.patients_by_arm == {"control": "about 100", "program": "under 11"}
    assert view.sample.patient_count == "about 100"


def test_small_difference_between_times_masks_all_counts():
    def censor_three_patients(sample, _diagnostics):
        sample["patients_by_time"]["patients"]["program"] = [100, 97]

    view = suppress_result(edit_result(make_comparison_result(), censor_three_patients))
    assert view.sample.patients_by_time.patient_counts["program"] == ["about 100", "about 100"]


def test_mean_of_a_small_cell_is_removed(saved_outcomes):
    def shrink_last_visit(sample, _diagnostics):
        sample["patients_by_time"]["patients"]["program"][-1] = 4

    view = suppress_result(edit_result(saved_outcomes, shrink_last_visit))
    exact_means = saved_outcomes.diagnostics["observed_means"]["program"]
    *means, last_mean = view.diagnostics.observed_means["program"]
    assert means == pytest.approx(exact_means[:-1], abs=0.1)
    assert last_mean is None
    last_time = view.sample.patients_by_time.times[-1]
    assert [row.arm for row in view.record.find("change", time=last_time)] == ["usual_care"]


def test_utilization_that_implies_a_small_count_is_removed(saved_costs):
    estimates = tuple(
        replace(row, estimate=145 / 150 if row.arm == "program" else 0.5)
        if row.term == "any_use"
        else row
        for row in saved_costs.estimates
    )
    record = suppress_result(replace(saved_costs, estimates=estimates)).record
    assert {row.arm for row in record.find("any_use")} == {"usual_care"}
    assert not record.find("cost_if_used")


@pytest.mark.parametrize("mean_name", ["arm_mean", "control_mean"])
def test_rare_binary_covariate_is_removed_from_balance(saved_costs, mean_name):
    def make_covariate_rare(_sample, diagnostics):
        (row,) = diagnostics["balance"]["covariates"]
        row |= {"binary": True, "arm_mean": 0.5, "control_mean": 0.5, mean_name: 3 / 150}

    view = suppress_result(edit_result(saved_costs, make_covariate_rare))
    (row,) = view.diagnostics.balance.covariates
    assert {row.arm_mean, row.control_mean, row.difference_before, row.difference_after} == {None}


@pytest.mark.parametrize(
    ("level_counts", "expected"),
    [((70, 77), ["race"]), ((70, 65), ["race=b", "race=c"]), ((70, 80), ["race=b", "race=c"])],
)
def test_rare_reference_level_hides_its_column(saved_costs, level_counts, expected):
    def add_levels(_sample, diagnostics):
        (row,) = diagnostics["balance"]["covariates"]
        row |= {"binary": True, "control_mean": 0.3}
        diagnostics["balance"]["covariates"] = [
            row | {"covariate": f"race={level}", "arm_mean": count / 150}
            for level, count in zip("bc", level_counts)
        ]

    view = suppress_result(edit_result(saved_costs, add_levels))
    assert [row.covariate for row in view.diagnostics.balance.covariates] == expected


def test_reason_for_a_missing_subgroup_estimate_is_removed():
    note = "Subgroup rare has no estimate. It has 2 patients."
    view = suppress_result(replace(make_comparison_result(program_count=7), notes=(note,)))
    assert view.record.notes == (OMITTED_SUBGROUP_NOTE, SUPPRESSION_NOTE)


def test_small_panel_exclusion_masks_its_column():
    diagnostics = suppress_result(make_panel_result(excluded_member_count=5)).diagnostics
    member_counts = [step.member_count for step in diagnostics.member_steps]
    assert member_counts == ["about 500", "under 11", "about 500"]
    assert diagnostics.dollar_steps[1].cents == -6789
    diagnostics = suppress_result(make_panel_result(excluded_line_count=2)).diagnostics
    line_counts = [step.line_count for step in diagnostics.dollar_steps]
    assert line_counts == ["about 4,000", "under 11", None, "about 4,000"]
    assert [step.cents for step in diagnostics.dollar_steps] == [None, None, -450_000, 123_000_000]


def test_observed_proportion_that_implies_a_small_count_is_removed(saved_outcomes):
    def set_proportions(sample, diagnostics):
        sample["patients_by_time"]["patients"]["program"] = [150] * 5
        diagnostics["observed_means"]["usual_care"] = [0.5] * 5
        diagnostics["observed_means"]["program"] = [0.5, 10 / 150, 11 / 150, 145 / 150, 0]

    settings = {**saved_outcomes.settings, "outcome_type": "binary"}
    view = suppress_result(edit_result(replace(saved_outcomes, settings=settings), set_proportions))
    assert view.diagnostics.observed_means["program"] == [0.5, None, 0.07, None, 0]


def test_few_deaths_are_hidden_in_the_check_and_the_table():
    rank = pl.col("patient").rank("dense").over("arm")
    has_died = rank <= pl.when(pl.col("arm") == "program").then(6).otherwise(30)
    data = simulate_costs(patients=300).data.with_columns(
        exit_reason=pl.when(has_died).then(pl.lit("death")).otherwise(pl.lit("completed"))
    )
    result = fit_costs(data, control="usual_care", two_part=False)
    for view, expected in ((create_view(result), "4%"), (suppress_result(result), "-")):
        sections = {section.title: section.blocks for section in view.build_sections()}
        rows = sections["How follow-up ended"][0].rows
        assert [row[:2] for row in rows] == [["usual_care", "20%"], ["program", expected]]
        (text,) = (check.text for check in sections["Checks"] if check.title == "Mortality")
        assert "20% of usual_care" in text
        assert ("4% of program" in text) == (expected == "4%")


def test_extreme_scores_and_their_rows_are_hidden():
    data = simulate_outcomes().data.with_row_index()
    data = data.with_columns(
        outcome=pl.when(pl.col("index").is_in([7, 22])).then(999).otherwise("outcome")
    )
    result = fit_outcomes(data, control="usual_care", better="lower")
    for view, is_exact in ((create_view(result), True), (suppress_result(result), False)):
        text = str([verdict.text for verdict in view.verdicts] + view.build_sections())
        assert "far from its other scores" in text
        assert ("in row" in text) == is_exact


def test_few_events_hide_the_probabilities_of_both_arms_at_that_time():
    rank = pl.col("patient").rank("dense").over("arm")
    is_rare = (pl.col("arm") == "program") & (pl.col("time") == 2)
    data = simulate_outcomes(outcome_type="binary", times=(0, 1, 2), dropout=0).data.with_columns(
        outcome=pl.when(is_rare).then((rank <= 4).cast(pl.Int64)).otherwise("outcome")
    )
    result = fit_outcomes(data, control="usual_care", better="lower", randomized=True)
    record = suppress_result(result).record
    assert not [row for row in record.estimates if row.time == 2]
    assert len(record.find("probability", time=1)) == 2
    assert result.find("marginal_log_odds_ratio")
    assert not record.find("marginal_log_odds_ratio")
