import pytest

from carecurve import run_validation
from carecurve.validation.rollout import SCENARIOS, Outcome
from tests.datasets import REPOSITORY_ROOT


def test_the_study_reports_every_outcome_of_every_scenario():
    result = run_validation(study="rollout", replicates=2, workers=1)
    assert len(result.estimates) == len(SCENARIOS) * len(Outcome._fields)
    assert result.get("null_coverage", scenario="40_clinics_fast_drift").estimate == 0


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if "drift" not in name])
def test_the_full_study_meets_its_targets(full_study, scenario):
    def get_rate(term):
        return full_study.get(term, scenario=scenario).estimate

    for term in ("null_coverage", "coverage", "band_coverage", "cohort_coverage"):
        assert get_rate(term) >= 0.93, term
    assert get_rate("false_verdict") <= 0.05
    assert get_rate("declining_verdict") <= 0.05 or scenario == "40_clinics_fading"


@pytest.fixture(scope="module")
def full_study():
    return run_validation(study="rollout", checkpoint=REPOSITORY_ROOT / ".studies" / "rollout")
