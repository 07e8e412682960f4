"""Reports of counts, risks and primary estimands, and what their shared outputs hide."""

import numpy as np
import polars as pl
import pytest

from carecurve.report.views.registry import create_view
from carecurve.results.formatting import format_number
from tests.analyses.outcomes.trials import IS_PROGRAM, fit_trial, simulate_trial
from tests.report.rendering import format_cell, parse_html

RANK = pl.col("patient").rank("dense").over("arm")


@pytest.fixture(scope="module")
def count_trial():
    return simulate_trial(outcome_type="count", initial_effect=-0.5, subgroup_differences=(0, 0))


@pytest.fixture(scope="module")
def count_outcomes(count_trial):
    return fit_trial(count_trial, exposure="exposure", randomized=True, subgroups="group1,group2")


def get_card(result):
    return create_view(result).build_executive_summary()[0]


def list_shared_terms(result, **labels):
    return {
        row.term
        for row in create_view(result).create_shared_view().record.estimates
        if all(getattr(row, name) == value for name, value in labels.items())
    }


def test_count_report_leads_with_the_pooled_rate_ratio(count_outcomes):
    ratio = count_outcomes.get("average_rate_ratio")
    assert get_card(count_outcomes).headline == (
        f"The program lowered the rate of the outcome by {1 - ratio.estimate:.0%} over follow-up, "
        "compared with usual_care."
    )
    header = ("Arm", "Time", "Rate", "Control rate", "Fitted ratio (95% interval)", "p")
    rows = parse_html(count_outcomes._repr_html_()).get_table(*header)
    rates = [count_outcomes.get("rate", arm=arm, time=4) for arm in ("program", "usual_care")]
    assert rows[4][1:4] == ["4", *(format_number(rate.estimate) for rate in rates)]
    assert (rows[5][1], rows[5][4]) == ("Pooled", format_cell(ratio))


def test_forest_plot_labels_log_ratios_with_ratios(count_outcomes):
    axes = count_outcomes.plot("subgroups").axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        "Overall",
        *(f"group{index} = {level}" for index in (1, 2) for level in ("no", "yes")),
    ]
    ratios = [float(label.get_text()) for label in axes.get_xticklabels()]
    np.testing.assert_allclose(np.exp(axes.get_xticks()), ratios)
    overall_marker = np.exp(axes.lines[1].get_xdata())
    np.testing.assert_allclose(overall_marker, count_outcomes.get("average_rate_ratio").estimate)


def test_noninferiority_report_uses_the_confidence_level():
    result = fit_trial(
        simulate_trial(),
        randomized=True,
        primary_time=4,
        noninferiority_margin=6,
        confidence_level=0.9,
    )
    card = get_card(result)
    assert card.status == "Non-inferior"
    assert "no worse than usual_care by more than 6 points at time 4" in card.headline
    assert "95%" not in parse_html(result._repr_html_()).text


def test_binary_headline_is_a_risk_difference_in_the_direction_of_the_effect():
    data = simulate_trial(outcome_type="binary", initial_effect=1.5, times=(0, 1))
    result = fit_trial(data, randomized=True)
    points = 100 * result.get("risk_difference").estimate
    assert get_card(result).status == "Harm"
    assert (
        f"raised the chance that the outcome is 1 by {points:.0f} percentage"
        in get_card(result).headline
    )


def test_small_event_count_hides_every_figure_of_a_two_by_two_table():
    data = simulate_trial(times=(0, 1)).filter(pl.col("time") == 1)
    data = data.with_columns(outcome=pl.when(IS_PROGRAM).then(4).otherwise(30) >= RANK)
    result = fit_trial(data, randomized=True)
    # The exact standard error gives the count, given the other three cells.
    variance = result.get("effect").std_error ** 2
    assert round(1 / (variance - 1 / 146 - 1 / 30 - 1 / 120)) == 4
    view = create_view(result).create_shared_view()
    assert not view.record.estimates
    assert view.diagnostics.log_likelihood is None
    assert (view.verdicts[0].pattern, view.verdicts[0].effect) == ("benefit", None)
    assert "interval" not in view.verdicts[0].text
    assert "did better" in view.build_first_page().cards[0].headline
    assert view.build_sections()


def test_small_event_count_hides_the_rates_of_its_time(count_trial):
    is_small_cell = IS_PROGRAM & (pl.col("time") == 3)
    data = count_trial.with_columns(
        outcome=pl.when(is_small_cell).then(RANK <= 9).otherwise("outcome")
    )
    result = fit_trial(data, outcome_type="count", model="visits")
    assert list_shared_terms(result, time=3) == set()
    assert list_shared_terms(result, time=2) == {"rate", "effect", "rate_ratio"}
    assert "average_rate_ratio" in list_shared_terms(result)


def test_small_event_count_hides_only_its_subgroup(count_trial):
    is_rare = IS_PROGRAM & (pl.col("group1") == "yes")
    rare_events = RANK <= 12
    data = count_trial.filter(pl.col("time") <= 1).with_columns(
        outcome=pl.when(is_rare).then(rare_events).otherwise("outcome")
    )
    result = fit_trial(data, outcome_type="count", subgroups="group1")
    assert result.find("average_rate_ratio", subgroup="yes")
    assert list_shared_terms(result, subgroup="yes") == set()
    assert "average_rate_ratio" in list_shared_terms(result, subgroup="no")
