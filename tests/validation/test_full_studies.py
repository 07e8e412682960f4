"""The full simulation studies of docs/validation.md, compared with their targets."""

import pytest

from carecurve import run_validation
from carecurve.simulation.spending import SPENDING_SCENARIOS
from tests.datasets import REPOSITORY_ROOT

pytestmark = pytest.mark.slow


def run_checkpointed_study(name, **options):
    return run_validation(study=name, checkpoint=REPOSITORY_ROOT / ".studies" / name, **options)


def test_calibration_ranks_are_uniform():
    rows = run_checkpointed_study("calibration").find("uniform_ranks_p")
    assert min(row.estimate for row in rows) > 0.01 / len(rows)


def test_savings_estimates_meet_coverage_and_bias_targets():
    result = run_checkpointed_study("savings")
    pooled = {row.term: row.estimate for row in result.estimates if row.scenario == "all worlds"}
    assert pooled["coverage_average"] >= 0.935
    assert pooled["coverage_pointwise"] >= 0.92
    assert pooled["error_ratio"] <= 0.8
    assert min(row.estimate for row in result.find("coverage_average")) >= 0.9
    assert min(row.p_value for row in result.find("bias")) > 0.05 / 11
    # 0.072 is two Monte Carlo standard errors above 0.05, with 400 replicates.
    for row in result.find("false_savings"):
        false_harm = result.get("false_harm", scenario=row.scenario)
        # Two baseline periods rarely reveal a drift, which docs/costs.md states as a limit.
        assert row.estimate + false_harm.estimate <= 0.072 or row.scenario == "baseline_drift"
    for scenario in (*SPENDING_SCENARIOS, "unclustered", "randomized"):
        for term in ("inconclusive_without_effect", "inconclusive_with_saving"):
            assert result.get(term, scenario=scenario).estimate <= 0.05


@pytest.mark.parametrize(
    ("dataset_name", "control_arm"), [("rand", "cost_sharing"), ("illinois", "wellness")]
)
def test_type_i_error_on_random_splits_of_real_data(dataset_name, control_arm, shared_directory):
    path = shared_directory / "data" / "costs" / f"{dataset_name}.csv"
    result = run_validation(study="splits", panel=path, control=control_arm)
    assert max(row.estimate for row in result.estimates) <= 0.08


def test_outcome_type_i_error_is_near_nominal():
    rows = [
        row
        for row in run_checkpointed_study("error-rates").estimates
        if row.method == "auto" and row.term.endswith("effect_false_positives")
    ]
    assert max(row.estimate for row in rows) <= 0.065
    assert min(row.estimate for row in rows if "binary" not in row.scenario) >= 0.03


def test_two_part_model_has_lowest_lrmse():
    # The gap to the next model is over 5 standard errors with this many samples.
    result = run_checkpointed_study("cost-models", replicates=50)
    for scenario in range(1, 5):
        best_row = min(result.find("lrmse", scenario=scenario), key=lambda row: row.estimate)
        assert best_row.method == "two_part"
