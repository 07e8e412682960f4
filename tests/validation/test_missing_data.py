"""The study of coverage under each assumption about dropouts."""

import pytest

from carecurve import run_validation
from carecurve.validation.missing_data import ANALYSES, SCENARIOS
from tests.datasets import REPOSITORY_ROOT


def test_anchored_errors_are_never_below_those_of_missing_at_random():
    result = run_validation(study="missing-data", replicates=2, workers=1)
    ratios = [row.estimate for row in result.find("std_error_ratio")]
    assert len(ratios) == len(SCENARIOS) * len(ANALYSES)
    assert min(ratios) == pytest.approx(1)
    jackknife_ratios = result.find("jackknife_std_error_ratio", method="jump_to_reference")
    assert max(row.estimate for row in jackknife_ratios) < 1


@pytest.mark.slow
def test_default_coverage_is_at_least_93_percent():
    checkpoint = REPOSITORY_ROOT / ".studies" / "missing-data"
    result = run_validation(study="missing-data", checkpoint=checkpoint)
    assert min(row.estimate for row in result.find("coverage")) >= 0.93
