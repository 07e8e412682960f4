from fnmatch import fnmatchcase

import polars as pl
import pytest

from carecurve import fit_rollout, load_result, simulate_rollout
from carecurve.report.views.registry import create_view


@pytest.fixture(scope="module")
def cost_data():
    return simulate_rollout(clinics=16, clinic_size=60, effect=-0.4).data


@pytest.fixture(scope="module")
def cost_result(cost_data):
    return fit_rollout(cost_data.with_columns(old=pl.col("age") > 65), subgroups="old")


def test_the_first_page_states_the_saving(cost_result):
    text = " ".join(cost_result.summary().split())
    assert "The program saved about $" in text
    assert "per member per month" in text
    assert "Did it last?" in text


def test_the_report_survives_saving(cost_result, tmp_path):
    cost_result.save(tmp_path / "result.json")
    loaded = load_result(tmp_path / "result.json")
    assert loaded.summary(verbose=True) == cost_result.summary(verbose=True)
    loaded.report(tmp_path / "report.html")
    assert "By time since the start" in (tmp_path / "report.html").read_text()
    assert [plot.name for plot in create_view(loaded).build_plots()] == [
        "effects",
        "cohorts",
        "subgroups",
    ]


@pytest.mark.parametrize("outcome_type", ["cost", "count", "binary", "continuous"])
def test_every_term_is_published_or_withheld(outcome_type):
    data = simulate_rollout(outcome_type=outcome_type, clinics=8, clinic_size=30).data
    view = create_view(fit_rollout(data, better="lower"))
    assert view.options.outcome_type == outcome_type
    patterns = (*view.published_terms, *view.withheld_terms)
    for term in {row.term for row in view.record.estimates}:
        assert any(fnmatchcase(term, pattern) for pattern in patterns), term
    shared_view = view.create_shared_view()
    assert shared_view.build_sections()
    assert shared_view.build_first_page().cards


def test_a_small_cohort_is_hidden_with_the_times_that_only_it_reaches(cost_data):
    is_early = pl.col("patient") <= 7
    data = cost_data.with_columns(start=pl.when(is_early).then(3).otherwise("start"))
    view = create_view(fit_rollout(data, cluster="none"))
    shared_view = view.create_shared_view()
    for term, time in (("cohort_effect", 3), ("effect", 9), ("effect_band", 9), ("ratio", 9)):
        assert view.record.find(term, time=time)
        assert not shared_view.record.find(term, time=time)
    assert shared_view.record.find("cohort_effect", time=5)
    assert shared_view.sample.cohorts[0].patient_count == "under 11"
    assert all(
        isinstance(row.patient_count, str) for row in shared_view.sample.counts_by_event_time
    )


def test_few_treated_patients_leave_no_shared_figure(cost_data):
    data = cost_data.with_columns(start=5 * (pl.col("patient") <= 7))
    shared_view = create_view(fit_rollout(data, cluster="none")).create_shared_view()
    assert not shared_view.record.estimates
    assert "$" not in shared_view.build_first_page().cards[0].format_text()
    assert shared_view.build_sections()


def test_a_subgroup_with_few_treated_patients_is_hidden(cost_data):
    is_rare = (pl.col("patient") <= 7) | ((pl.col("start") == 0) & (pl.col("patient") % 2 == 0))
    data = cost_data.with_columns(kind=pl.when(is_rare).then(1).otherwise(2))
    view = create_view(fit_rollout(data, subgroups="kind"))
    assert [verdict.subgroup for verdict in view.verdicts] == [None, "1", "2"]
    shared_record = view.create_shared_view().record
    assert {row.subgroup for row in (*shared_record.estimates, *shared_record.verdicts)} == {
        None,
        "2",
    }


def test_counts_of_clinics_are_not_hidden(cost_data):
    data = cost_data.group_by("clinic", "time", "start").agg(pl.sum("cost"), exposure=pl.len())
    shared_view = create_view(fit_rollout(data, patient="clinic")).create_shared_view()
    assert shared_view.sample.cohorts[0].patient_count == 4
    assert shared_view.record.find("cohort_effect", time=5)


def test_an_inconclusive_first_page_has_no_saving():
    data = simulate_rollout(effect=0, drift=-0.15, clinic_size=60).data
    result = fit_rollout(data)
    assert result.verdicts[0].pattern == "inconclusive"
    assert "sav" not in result.summary(verbose=True).lower()


def test_fees_count_the_treated_member_months(cost_data):
    quarterly = cost_data.drop("time_unit")
    result = fit_rollout(quarterly, time_unit="quarters", fee_per_month=20, fixed_cost=1000)
    quarter_count = cost_data.filter(pl.col("start").is_between(1, "time")).height
    program_cost = 1000 + 20 * 3 * quarter_count
    net = quarter_count * result.verdicts[0].effect.estimate + program_cost
    assert result.get("program_cost").estimate == pytest.approx(program_cost)
    assert result.get("net_difference").estimate == pytest.approx(net)
    assert result.get("return_on_investment").estimate == pytest.approx(-net / program_cost)
    assert "paid for itself" in " ".join(result.summary().split())
    shared_cost = create_view(result).create_shared_view().record.get("program_cost").estimate
    assert shared_cost != pytest.approx(program_cost)
    assert shared_cost == pytest.approx(program_cost, rel=0.1)
