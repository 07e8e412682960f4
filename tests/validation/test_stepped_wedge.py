import numpy as np
import pytest

from carecurve import run_validation
from carecurve.validation.stepped_wedge import NONRANDOM_SCENARIO, SCENARIOS
from tests.datasets import REPOSITORY_ROOT


def test_study_covers_the_truth_in_every_scenario():
    result = run_validation(study="stepped-wedge", replicates=2, workers=1)
    rows = result.find("coverage_pointwise")
    assert [row.scenario for row in rows] == list(SCENARIOS)
    assert np.mean([row.estimate for row in rows]) > 0.8
    assert np.mean([row.estimate for row in result.find("power")]) > 0.5


@pytest.mark.slow
def test_full_study_meets_coverage_and_verdict_targets():
    checkpoint = REPOSITORY_ROOT / ".studies" / "stepped-wedge"
    result = run_validation(study="stepped-wedge", checkpoint=checkpoint)
    for scenario in SCENARIOS.keys() - {NONRANDOM_SCENARIO}:
        values = {row.term: row.estimate for row in result.estimates if row.scenario == scenario}
        assert min(values["coverage_average"], values["coverage_pointwise"]) >= 0.93
        # 0.065 is two Monte Carlo standard errors above 0.05, with 800 replicates.
        assert values["false_verdict"] <= 0.065
        assert values["false_decline"] <= 0.05
