from dataclasses import replace

import numpy as np
import pytest

from carecurve import fit_outcomes, simulate_outcomes
from carecurve.report.views.registry import create_view
from carecurve.results.formatting import format_number, format_p_value, format_percent
from tests.report.rendering import (
    assert_has_conclusions,
    assert_points_match,
    format_cell,
    get_line,
    list_open_markers,
    parse_html,
)

TRIAL_OPTIONS = {"control": "usual_care", "better": "lower"}


@pytest.fixture(scope="module")
def binary_trial():
    return simulate_outcomes(outcome_type="binary", initial_effect=-1).data


@pytest.fixture(scope="module")
def binary_outcomes(binary_trial):
    return fit_outcomes(binary_trial, **TRIAL_OPTIONS)


@pytest.fixture(scope="module")
def subgroup_outcomes():
    return fit_outcomes(simulate_outcomes(initial_effect=-4).data, severity=True, **TRIAL_OPTIONS)


def test_tables_hold_the_stored_estimates(saved_outcomes, render):
    document = render(saved_outcomes)
    rows = document.get_table("Term", "Arm", "Estimate", "SE", "95% interval", "df", "p")
    assert rows[3:] == [
        ["Initial effect", "program", "-3.58", "1.50", "-6.53 to -0.628", "297", "0.018"],
        ["Growth rate", "program", "-0.700", "0.374", "-1.44 to 0.0359", "265", "0.062"],
        ["Growth effect", "program", "0.475", "0.526", "-0.561 to 1.51", "264", "0.367"],
        ["Average effect", "program", "-2.86", "1.33", "-5.47 to -0.255", "294", "0.032"],
        ["Catch-up time", "program", "8.53", "-", "2.91 to unbounded", "264", "-"],
    ]
    assert document.get_table("Arm", "Time", "Effect (95% interval)", "p") == [
        ["program", "1", "-3.58 (-6.53 to -0.628)", "0.018"],
        ["program", "2", "-3.10 (-5.73 to -0.475)", "0.021"],
        ["program", "3", "-2.63 (-5.32 to 0.0664)", "0.056"],
        ["program", "4", "-2.15 (-5.27 to 0.971)", "0.176"],
    ]
    assert "Rows used: 1,379 of 1,379." in document.text
    assert_has_conclusions(document, saved_outcomes)


def test_patient_counts_are_in_their_arms_columns(saved_outcomes):
    rows = parse_html(saved_outcomes._repr_html_()).get_table("Time", "usual_care", "program")
    by_time = saved_outcomes.sample["patients_by_time"]
    expected_columns = [by_time["times"], *by_time["patients"].values()]
    np.testing.assert_array_equal(np.array(rows, float).T, expected_columns)


def test_subgroup_table_has_the_control_first(subgroup_outcomes, render):
    subgroup = next(iter(subgroup_outcomes.sample["patients_by_subgroup"]))
    estimates = [
        subgroup_outcomes.get(term, arm=arm, subgroup=subgroup)
        for term, arm in [
            ("initial_change", "usual_care"),
            ("initial_change", "program"),
            ("initial_effect", "program"),
        ]
    ]
    cells = [
        f"{format_number(row.estimate)} ± {format_number(row.std_error, 2)}" for row in estimates
    ]
    document = render(subgroup_outcomes)
    rows = document.get_table("Term", "Subgroup", "usual_care", "program", "Difference", "p")
    assert rows[0] == [
        "Initial change",
        create_view(subgroup_outcomes).format_subgroup(subgroup),
        *cells,
        format_p_value(estimates[-1].p_value),
    ]
    assert_has_conclusions(document, subgroup_outcomes)


def test_logit_table_has_the_program_probability_first(binary_outcomes, render):
    header = ("Arm", "Time", "Effect (95% interval)", "p", "Chance of 1", "Effect in % points")
    _, _, effect, _, probabilities, difference = render(binary_outcomes).get_table(*header)[0]
    assert effect == format_cell(binary_outcomes.get("effect", time=1))
    assert probabilities.split(" vs ") == [
        format_percent(binary_outcomes.get("probability", arm=arm, time=1).estimate)
        for arm in ("program", "usual_care")
    ]
    expected_difference = 100 * binary_outcomes.get("probability_difference", time=1).estimate
    assert int(difference.split()[0]) == round(expected_difference)


def test_link_follows_the_outcome_type_and_model(binary_trial, binary_outcomes, saved_outcomes):
    kendall_result = fit_outcomes(binary_trial, model="kendall", **TRIAL_OPTIONS)
    assert "logit link" in create_view(binary_outcomes).format_methods()
    for result in (saved_outcomes, kendall_result):
        assert "restricted maximum likelihood" in create_view(result).format_methods()


def test_plots_hold_the_estimates(saved_outcomes, binary_outcomes):
    effect_axes = saved_outcomes.plot("effect").axes[0]
    assert_points_match(get_line(effect_axes, "program"), saved_outcomes.find("effect"))
    axes = binary_outcomes.plot("curves").axes[0]
    for arm, markers in zip(("usual_care", "program"), list_open_markers(axes), strict=True):
        assert_points_match(get_line(axes, arm), binary_outcomes.find("probability", arm=arm))
        assert tuple(markers[:, 1]) == binary_outcomes.diagnostics["observed_means"][arm]


def test_changes_are_plotted_from_baseline(saved_outcomes):
    axes = saved_outcomes.plot("curves").axes[0]
    points = get_line(axes, "program")
    assert points[0].tolist() == [0, 0]
    assert_points_match(points[1:], saved_outcomes.find("change", arm="program"))
    means = np.array(saved_outcomes.diagnostics["observed_means"]["program"])
    np.testing.assert_array_equal(list_open_markers(axes)[1][:, 1], means - means[0])


def test_executive_summary(saved_outcomes):
    (card,) = create_view(saved_outcomes).build_executive_summary()
    assert card.direction == "benefit"
    assert card.headline == (
        "The program lowered the outcome by 3.6 points at time 1, compared with usual_care."
    )
    assert [figure[:3] for figure in card.figures] == [
        ("Difference at time 1", "-3.6", "-6.5 to -0.6"),
        ("Difference at time 4", "-2.2", "-5.3 to 1.0"),
        ("Difference over follow-up", "-2.9", "-5.5 to -0.3"),
    ]
    assert dict(card.answers) == {
        "From when?": "Clear by time 1",
        "Did it last?": "No clear fading",
    }


@pytest.mark.parametrize(
    ("term", "changes"),
    [("initial_effect", {"p_value": 0.2}), ("catch_up_time", {"estimate": 0.5})],
)
def test_catch_up_time_needs_a_significant_effect_before_it(saved_outcomes, term, changes):
    estimates = tuple(
        replace(row, **changes) if row.term == term else row for row in saved_outcomes.estimates
    )
    assert "Catch-up time" not in replace(saved_outcomes, estimates=estimates)._repr_html_()
