import polars as pl
import pytest

from carecurve import fit_costs, simulate_costs
from tests.analyses.costs.helpers import get_curve, get_estimate, run_cost_analysis


def test_rand_estimates_are_close_to_observed_difference(rand_costs):
    result = fit_costs(rand_costs, control="paying", randomized=True)
    observed_curve = get_curve(result, "difference_in_changes", method="observed")
    assert observed_curve == pytest.approx([39.7, 42.7, 31.2, 70.5, 26.7], abs=0.06)
    # The six sites underestimate the between-cluster variance, so the patient-level floor applies.
    assert 10 < get_estimate(result).std_error < 18
    for method in ("robust", "two_part"):
        assert get_estimate(result, method=method).estimate == pytest.approx(42, abs=12)
    published = fit_costs(rand_costs, control="paying", randomized=True, published=True)
    assert get_estimate(published, method="two_part").estimate == pytest.approx(92, abs=8)
    assert "rely on the robust estimate" in published.notes[0]
    assert "Observed" in published.summary(verbose=True)
    assert published.verdicts[0].effect.method == "two_part"


def test_partial_exposure_gives_costs_per_full_period():
    full_frame = simulate_costs(patients=1000).data
    is_partial = (pl.col("patient") % 2 == 0) & (pl.col("time") > 0)
    exposure = pl.when(is_partial).then(0.25).otherwise(1.0)
    partial_frame = full_frame.with_columns(exposure=exposure, cost=pl.col("cost") * exposure)
    full_result = run_cost_analysis(full_frame, two_part=True)
    result = run_cost_analysis(partial_frame, two_part=True)
    labels = {"arm": "program", "time": 1.0}
    cell_frame = partial_frame.filter(**labels)
    assert result.get("mean_cost", method="observed", **labels).estimate == pytest.approx(
        cell_frame["cost"].sum() / cell_frame["exposure"].sum()
    )
    expected = full_result.get("mean_cost", method="two_part", **labels)
    assert result.get("mean_cost", method="two_part", **labels).estimate == pytest.approx(
        expected.estimate, abs=expected.std_error
    )
    contributions = [result.get(f"average_from_{part}").estimate for part in ("any_use", "amount")]
    total = get_estimate(result, "average_proportional_difference", "two_part")
    assert sum(contributions) == pytest.approx(total.estimate, abs=10)
