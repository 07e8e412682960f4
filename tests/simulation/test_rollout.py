import polars as pl
import pytest

from carecurve import InputError, fit_rollout, simulate_rollout


@pytest.mark.parametrize("outcome_type", ["cost", "count", "binary", "continuous"])
def test_the_truth_is_the_difference_from_the_same_data_without_an_effect(outcome_type):
    design = {"outcome_type": outcome_type, "pattern": "declining", "effect": -0.5}
    simulation = simulate_rollout(**design)
    untreated = simulate_rollout(**design | {"effect": 0}).data
    name = "cost" if outcome_type == "cost" else "outcome"
    is_treated = (untreated["start"] > 0) & (untreated["time"] >= untreated["start"])
    differences = (simulation.data[name] - untreated[name]).filter(is_treated)
    tolerance = 4 * differences.std() / len(differences) ** 0.5
    assert differences.mean() == pytest.approx(simulation.truth["average_effect"], abs=tolerance)
    assert simulation.truth["effect"]["7"] == 0


def test_the_analysis_recovers_the_truth():
    simulation = simulate_rollout(clinics=60, missing=0.1, dropout=0.02, never_treated=0)
    average = fit_rollout(simulation).verdicts[0].effect
    expected = simulation.truth["average_effect"]
    assert average.estimate == pytest.approx(expected, abs=3 * average.std_error)
    assert simulation.data.filter(pl.col("start") == 0).is_empty()


@pytest.mark.parametrize("options", [{"waves": 9}, {"waves": 1, "never_treated": 0}])
def test_an_impossible_design_is_rejected(options):
    with pytest.raises(InputError, match="wave"):
        simulate_rollout(**options)
