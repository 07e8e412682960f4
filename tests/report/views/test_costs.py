from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from carecurve import fit_costs, simulate_costs
from carecurve.report.renderers.terminal import render_summary
from carecurve.report.views.registry import create_view
from carecurve.results.formatting import format_dollars, format_p_value, format_percent
from tests.report.rendering import (
    assert_has_conclusions,
    assert_points_match,
    format_cell,
    get_line,
    list_open_markers,
    negate_estimate,
    parse_html,
)


@pytest.fixture(scope="module")
def three_arm_costs():
    data = simulate_costs(arms=("usual_care", "a", "b"), patients=900).data
    data = data.with_columns(group=pl.when(pl.col("patient") % 3 == 0).then(1).otherwise(2))
    return fit_costs(
        data, control="usual_care", subgroups="group", trend="additive", two_part=False
    )


def test_tables_hold_the_stored_estimates(saved_costs, render):
    document = render(saved_costs)
    assert document.get_table("Arm", "Method", "Same dollar trend", "Same % trend") == [
        ["program", "Two-part model (primary)", "$7.80 (-$655 to $747)", "-$7.35 (-$590 to $670)"],
        ["program", "Robust", "-$1,324 (-$3,027 to $379)", "-$1,027 (-$2,052 to -$1.89)"],
        ["program", "Observed", "-$1,311 (-$3,041 to $418)", "-$1,021 (-$2,061 to $19)"],
    ]
    header = ("Arm", "Time", "Saving (95% interval)", "Whole-curve band", "Cost ratio", "Observed")
    assert document.get_table(*header) == [
        ["program", "0", "$26 (-$623 to $821)", "-$736 to $1,000", "0.991", "-$1,116"],
        ["program", "0.5", "$19 (-$748 to $885)", "-$830 to $1,242", "0.993", "-$1,150"],
        ["program", "1", "-$71 (-$770 to $761)", "-$877 to $1,006", "1.03", "-$797"],
    ]
    totals = document.get_table("Arm", "Per member who stays enrolled", "Estimate (95% interval)")
    assert {label: value for _, label, value in totals} == {
        "Cumulative saving": "-$22 (-$1,769 to $2,010)",
        "Program fees": "$100",
        "Net saving": "-$122 (-$1,869 to $1,910)",
        "Net return on investment": "-122% (-1869% to 1910%)",
        "Chance of a net saving": "44%",
        "Time to break even": "not reached (0.061 to not reached)",
    }
    assert document.get_table("Covariate", "Arm", "Mean", "Control", "Std. difference") == [
        ["age", "program", "62.9", "62.7", "0.015"]
    ]
    assert "attributes a saving of $16 (-$178 to $198) per member per period" in document.text
    assert "A period is the time that one row of the data covers" in document.text
    assert "Patients: 300 in 20 clusters (usual_care 150, program 150)." in document.text
    assert_has_conclusions(document, saved_costs)


def test_subgroup_table_uses_the_trend_scale(three_arm_costs, render):
    expected_rows = []
    for subgroup, counts in three_arm_costs.sample["patients_by_subgroup"].items():
        for arm in ("a", "b"):
            row = three_arm_costs.get(
                "average_difference", arm=arm, subgroup=subgroup, method="robust"
            )
            cells = [format_cell(negate_estimate(row), format_dollars), format_p_value(row.p_value)]
            expected_rows.append([arm, f"group = {subgroup}", str(counts[arm]), *cells])
    document = render(three_arm_costs)
    rows = document.get_table("Arm", "Subgroup", "Patients", "Saving (95% interval)", "p")
    assert len(rows) == 4
    assert sorted(rows) == sorted(expected_rows)
    assert "Baseline trends, b" in document.text
    assert_has_conclusions(document, three_arm_costs)


def test_detail_tables_are_omitted_from_the_terminal(saved_costs):
    document = parse_html(saved_costs._repr_html_())
    header = ("Arm", "Time", "Two-part model (95% interval)", "Observed", "Any use")
    labels = {"arm": "program", "time": 0.5}
    assert [
        "program",
        "0.5",
        format_cell(saved_costs.get("mean_cost", method="two_part", **labels), format_dollars),
        format_dollars(saved_costs.get("mean_cost", method="observed", **labels).estimate),
        format_percent(saved_costs.get("any_use", method="observed", **labels).estimate),
    ] in document.get_table(*header)
    assert "Mean cost by period" not in render_summary(create_view(saved_costs), verbose=True)


def center_periods(estimates):
    """The saved result has periods of 0.5 that are labeled by their first time."""
    return [replace(row, time=row.time + 0.25) for row in estimates]


def test_curves_and_savings_plots_hold_the_estimates(saved_costs):
    axes = saved_costs.plot("curves").axes[0]
    for arm, markers in zip(("usual_care", "program"), list_open_markers(axes), strict=True):
        fitted = saved_costs.find("mean_cost", arm=arm, method="two_part")
        observed = saved_costs.find("mean_cost", arm=arm, method="observed")
        assert_points_match(get_line(axes, arm), center_periods(fitted))
        assert_points_match(markers, center_periods(observed))
    axes = saved_costs.plot("savings").axes[0]
    differences = saved_costs.find("proportional_difference_band", method="two_part")
    band = center_periods(map(negate_estimate, differences))
    assert_points_match(get_line(axes, "program"), band)
    vertices = set(map(tuple, axes.collections[0].get_paths()[0].vertices))
    assert vertices == {
        (row.time, limit) for row in band for limit in (row.conf_low, row.conf_high)
    }


def test_totals_are_plotted_at_period_ends(saved_costs):
    times, totals = get_line(saved_costs.plot("totals").axes[0], "program").T
    np.testing.assert_array_equal(times, saved_costs.diagnostics["period_ends"])
    assert -totals[-1] == pytest.approx(
        saved_costs.get("net_difference", method="two_part").estimate
    )


def test_bar_and_forest_plots_hold_the_estimates(saved_costs, three_arm_costs):
    assert [-bar.get_height() for bar in saved_costs.plot("parts").axes[0].patches] == [
        saved_costs.get(term).estimate for term in ("average_from_any_use", "average_from_amount")
    ]
    axes = three_arm_costs.plot("subgroups").axes[0]
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["Overall", "", "group = 1", "", "group = 2", ""]
    overall = three_arm_costs.get("average_difference", arm="b", method="robust")
    assert get_line(axes, "b").tolist() == [[-overall.estimate, 1]]


def test_first_page_of_a_result_without_program_totals(saved_costs):
    (card,) = create_view(saved_costs).build_executive_summary()
    assert card.headline == "The program made no clear difference to costs."
    assert [figure[:3] for figure in card.figures] == [
        ("Added cost per member per period", "$7", "-$700 to $600"),
        ("Total added cost per member", "$20", "-$2,000 to $1,800"),
        ("Program cost per member", "$100", ""),
        ("Net cost per member", "$100", "-$1,900 to $1,900"),
        ("Net return on investment", "-100%", "-1,900% to 1,900%"),
    ]


@pytest.fixture(scope="module")
def quarterly_costs():
    """A saving in quarters that are timed in years."""
    data = simulate_costs(patients=1014, saving=0, periods=8).data.with_columns(
        cost=pl.col("cost").clip(0, 2000)
        * pl.when((pl.col("arm") == "program") & (pl.col("time") >= 0)).then(0.5).otherwise(1),
        time=pl.col("time") / 2,
    )
    return fit_costs(data, control="usual_care", time_unit="years", fee_once=100, two_part=False)


def test_known_periods_are_named_and_converted_to_months(quarterly_costs, render):
    document = render(quarterly_costs)
    header = (
        "Arm",
        "Period",
        "Saving (95% interval)",
        "Whole-curve band",
        "Cost ratio",
        "Observed",
    )
    first_row, *_, last_row = document.get_table(*header)
    difference = quarterly_costs.get("proportional_difference", time=0, method="robust")
    saving = format_cell(negate_estimate(difference, scale=3), format_dollars)
    assert first_row[1:3] == ["Months 1 to 3", saving]
    assert last_row[1] == "Months 16 to 18"
    for text in ("per period", "patient and period", "year 0", "0 years"):
        assert text not in document.text


def test_gap_in_the_first_chart_is_the_monthly_saving(quarterly_costs):
    axes = quarterly_costs.plot("expected").axes[0]
    gaps = get_line(axes, "Expected without the program") - get_line(axes, "Actual")
    differences = quarterly_costs.find("proportional_difference", method="robust")
    np.testing.assert_allclose(gaps[:, 1], [-row.estimate / 3 for row in differences])


def test_shared_totals_give_only_the_rounded_count(quarterly_costs):
    assert quarterly_costs.get("program_cost").estimate == 100 * 507
    shared = create_view(quarterly_costs).create_shared_view().record
    assert shared.get("program_cost").estimate == 100 * 500
    assert shared.get("member_months").estimate == 18 * 500


def test_methods_paragraph_follows_the_options(saved_costs, three_arm_costs):
    published_methods = create_view(saved_costs).format_methods()
    assert published_methods.startswith("We fitted a Bayesian two-part model")
    assert "adjusted for age." in published_methods
    assert "Bonferroni" not in published_methods
    robust_methods = create_view(three_arm_costs).format_methods()
    assert "parallel trends on the additive scale" in robust_methods
    assert "Bonferroni" in robust_methods
    assert "two-part" not in robust_methods
