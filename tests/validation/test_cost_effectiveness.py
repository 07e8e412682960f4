import pytest

from carecurve import run_validation
from tests.datasets import REPOSITORY_ROOT


@pytest.mark.slow
def test_coverage_and_false_verdicts_meet_their_targets():
    name = "cost-effectiveness"
    result = run_validation(study=name, checkpoint=REPOSITORY_ROOT / ".studies" / name)
    coverages = [row for row in result.estimates if row.term.startswith("coverage")]
    assert min(row.estimate for row in coverages if "healthier" not in row.scenario) >= 0.93
    assert max(row.conf_low for row in result.find("false_verdict")) <= 0.05
