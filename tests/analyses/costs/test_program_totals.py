"""The totals over the observed member months, against sums computed from the rows."""

import numpy as np
import polars as pl
import pytest

from tests.analyses.costs.helpers import draw_costs, get_estimate, make_frame, run_cost_analysis


@pytest.fixture(scope="module")
def frame():
    """Quarters in which the saving grows while patients leave, some of them within a quarter."""
    costs, is_program = draw_costs(patient_count=1200)
    costs[is_program, 2:] *= [0.9, 0.7, 0.5]
    costs[:400, 4] = np.nan
    costs[:200, 3] = np.nan
    exposure = pl.when(pl.col("patient").is_between(400, 499) & (pl.col("time") == 6))
    exposure = exposure.then(0.5).otherwise(1.0)
    return make_frame(costs, is_program, times=(-6, -3, 0, 3, 6)).with_columns(
        exposure=exposure, cost=pl.col("cost") * exposure
    )


def test_totals_weight_each_period_by_its_exposure(frame):
    result = run_cost_analysis(frame, time_unit="months", fee_per_month=10, fee_once=50)
    member_months = 3 * (600 + 500 + 400 - 0.5 * 50)
    program_cost = 10 * member_months + 50 * 600
    assert get_estimate(result, "member_months").estimate == member_months
    assert get_estimate(result, "program_cost").estimate == program_cost
    total = get_estimate(result, "total_difference")
    pmpm = get_estimate(result, "average_pmpm_difference")
    assert pmpm.estimate == pytest.approx(total.estimate / member_months)
    net = get_estimate(result, "total_net_difference")
    assert net.conf_high == pytest.approx(total.conf_high + program_cost)
    net_return = get_estimate(result, "total_return_on_investment")
    assert net_return.estimate == pytest.approx(-total.estimate / program_cost - 1)
    follow_up = frame.filter((pl.col("arm") == "program") & (pl.col("time") >= 0))
    multipliers = follow_up["time"].replace_strict({0.0: 0.9, 3.0: 0.7, 6.0: 0.5})
    true_total = (follow_up["cost"] * (1 - 1 / multipliers)).sum()
    assert total.conf_low < true_total < total.conf_high


def test_total_is_the_plain_difference_in_differences_without_attrition():
    costs, is_program = draw_costs(patient_count=400)
    changes = costs[:, 2:] - costs[:, :2].mean(axis=1, keepdims=True)
    expected_total = changes[is_program].sum() - changes[~is_program].sum()
    result = run_cost_analysis(make_frame(costs, is_program), trend="additive")
    assert get_estimate(result, "total_difference").estimate == pytest.approx(expected_total)
    assert not result.find("average_pmpm_difference")


def test_rates_and_totals_per_period_give_the_same_totals(frame):
    options = {"time_unit": "months", "period_lengths": [3]}
    totals = run_cost_analysis(frame, cost_per="period", **options)
    rates = run_cost_analysis(frame.with_columns(pl.col("cost") / 3), cost_per="months", **options)
    for term in ("total_difference", "average_pmpm_difference"):
        assert get_estimate(rates, term).estimate == pytest.approx(
            get_estimate(totals, term).estimate
        )
