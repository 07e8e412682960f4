import pytest

from carecurve import InputError
from carecurve.analyses.outcomes.fit import analyze_outcomes
from carecurve.analyses.outcomes.options import MethodOptions, OutcomeOptions
from carecurve.analyses.outcomes.specification import (
    ObservationPattern,
    resolve_mean_specification,
    resolve_specification,
)
from carecurve.analyses.outcomes.trajectories import DECLINING, TRAJECTORIES
from tests.analyses.outcomes.trials import simulate_trial


@pytest.mark.parametrize("model", TRAJECTORIES)
def test_unregistered_outcome_type_raises(model):
    # `replace` skips validation, as if "survival" had been added to `OutcomeType` only.
    options = OutcomeOptions(control="usual_care", better="lower", model=model)
    with pytest.raises(
        InputError, match='No model family is registered for outcome_type="survival"'
    ):
        analyze_outcomes(
            simulate_trial(outcome_type="ordinal"), options.replace(outcome_type="survival")
        )


@pytest.mark.parametrize(
    ("visit_count", "min_pair_count", "expected_covariance"),
    [
        (4, 20, "unstructured"),
        (4, 19, "slope-ar1"),
        (12, 500, "unstructured"),
        (13, 500, "slope-ar1"),
        (0, 0, "slope-ar1"),
    ],
)
def test_default_covariance_depends_on_attendance(visit_count, min_pair_count, expected_covariance):
    options = MethodOptions()
    mean = resolve_mean_specification(options, "continuous", DECLINING, is_clustered=False)
    pattern = ObservationPattern(4, visit_count, min_pair_count)
    specification = resolve_specification(options, mean, pattern)
    assert specification.covariance_candidates[0] == expected_covariance
    assert specification.df_method == "kenward-roger"
