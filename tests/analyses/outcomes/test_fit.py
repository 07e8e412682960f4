import re

import pytest

from carecurve import InputError, simulate_outcomes
from tests.analyses.outcomes.trials import (
    IS_FOLLOW_UP,
    fit_trial,
    is_within_error,
    simulate_trial,
)


def test_few_distinct_values_add_ordinal_note():
    data = simulate_trial(outcome_type="ordinal")
    assert "4 values" in fit_trial(data).notes[0]
    assert not any("values" in note for note in fit_trial(data, outcome_type="continuous").notes)


def test_severity_subgroups_recover_table_2():
    simulation = simulate_outcomes(preset="tmap")
    result = fit_trial(simulation.data, cut_points=(17, 46))
    severity_by_label = {
        "baseline under 17": "mild",
        "baseline 17 to under 46": "severe",
        "baseline 46 or more": "very severe",
    }
    for label, severity in severity_by_label.items():
        true_effect = simulation.truth["initial_effect"][severity]
        assert is_within_error(result.get("initial_effect", subgroup=label), true_effect)
    patient_counts = result.sample["patients_by_subgroup"]["baseline 46 or more"]
    assert patient_counts == {"usual_care": 24, "program": 24}
    p_values = {test["term"]: test["p_value"] for test in result.diagnostics["subgroup_tests"]}
    assert p_values["growth_effect"] < 0.05
    assert "adjusted for 3 comparisons" in result.verdicts[1].text
    assert "±" in result._repr_html_()


def test_model_all_fits_every_trajectory():
    result = fit_trial(simulate_trial(pattern="declining_large", patients=2000), model="all")
    assert set(result.table["method"]) == {"declining", "growth", "growth2", "visits", "kendall"}
    assert "Growth models would misread" in result.verdicts[0].text


@pytest.mark.parametrize(
    ("transform_data", "message", "remedy"),
    [
        (lambda data: data.filter(IS_FOLLOW_UP), "baseline.*--randomized", {"randomized": True}),
        (
            lambda data: data.with_columns(clinic="arm"),
            "one cluster.*--cluster none",
            {"cluster": "none"},
        ),
    ],
)
def test_unidentified_design_error_names_working_remedy(transform_data, message, remedy):
    data = transform_data(simulate_trial(pattern="constant"))
    with pytest.raises(InputError) as raised:
        fit_trial(data)
    assert re.search(message, raised.value.command_line_message)
    assert fit_trial(data, **remedy).get("average_effect").std_error > 0
