import numpy as np
import pytest

from carecurve import run_validation
from carecurve.validation.counts import build_count_scenarios
from carecurve.validation.estimands import build_estimand_scenarios
from carecurve.validation.trial_scenarios import Target, create_task
from tests.datasets import REPOSITORY_ROOT

SCENARIOS = build_count_scenarios() | build_estimand_scenarios()


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_target_of_a_scenario_is_estimated(name):
    task = SCENARIOS[name].effect_task
    (indicators,) = task(np.random.default_rng(1), 1)
    assert np.isin(indicators[-len(task.targets) :], (0, 1)).all()


def test_indicators_distinguish_the_truth_from_a_wrong_value():
    targets = [Target("average_effect", -20), Target("average_effect", 0)]
    task = create_task({"initial_effect": -20}, {"confidence_level": 0.999}, targets)
    np.testing.assert_array_equal(task(np.random.default_rng(1), 1), [[1, 0, np.nan, 1, 0]])


@pytest.mark.slow
@pytest.mark.parametrize("study", ["counts", "estimands"])
def test_full_study_meets_coverage_and_error_targets(study):
    result = run_validation(study=study, checkpoint=REPOSITORY_ROOT / ".studies" / study)
    coverage_rows = result.find("coverage")
    error_rows = [*result.find("false_verdict"), *result.find("false_interaction")]
    assert np.mean([row.estimate for row in coverage_rows]) >= 0.94
    assert np.mean([row.estimate for row in error_rows]) <= 0.05
    # One scenario has a Monte Carlo error of about 0.01, so its interval must reach the target.
    assert min(row.conf_high for row in coverage_rows) >= 0.93
    assert max(row.conf_low for row in error_rows) <= 0.05
