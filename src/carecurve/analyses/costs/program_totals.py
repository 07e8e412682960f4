"""The program's totals over the time for which its members were actually observed."""

from dataclasses import replace
from typing import Any

import numpy as np

from carecurve.analyses.costs.contrasts import Contrast
from carecurve.analyses.costs.cost_data import CostData
from carecurve.analyses.costs.options import CostOptions
from carecurve.analyses.costs.totals import FollowUpSchedule
from carecurve.data.options import MONTHS_PER_UNIT
from carecurve.numerics.arrays import Floats
from carecurve.results.estimates import Estimate


def build_program_totals(
    data: CostData,
    arm_index: int,
    contrast: Contrast,
    schedule: FollowUpSchedule,
    options: CostOptions,
    **labels: Any,
) -> list[Estimate]:
    """Return the arm's total difference and, if the time unit is known, that per member month.

    Each period's difference counts once for each member observed in it, in proportion to exposure.
    `contrast.times` must be the first periods of `schedule`, with none missing.
    """
    period_count = len(contrast.times)
    periods = data.get_follow_up_periods(arm_index)
    exposures = data.sum_by_cell(data.exposure)[arm_index, periods]
    multipliers = schedule.cost_multipliers[:period_count]
    totals = contrast.get_differences(options.trend) @ (exposures * multipliers)
    build_estimate = contrast.overall_uncertainty.build_estimate
    estimates = [build_estimate("total_difference", totals)]
    is_observed = (data.panel.arm == arm_index) & np.isin(data.period_indices, periods)
    member_count = np.count_nonzero(np.bincount(data.panel.patient[is_observed]))
    program_cost = options.fee_once * member_count
    if options.time_unit:
        months_per_unit = MONTHS_PER_UNIT[options.time_unit]
        lengths = np.diff(schedule.period_ends[:period_count], prepend=schedule.washout_length)
        member_months = months_per_unit * float(exposures @ lengths)
        washout_months = months_per_unit * schedule.washout_length * member_count
        program_cost += options.fee_per_month * (member_months + washout_months)
        estimates += [
            Estimate("member_months", estimate=member_months),
            build_estimate("average_pmpm_difference", totals / member_months),
        ]
    if program_cost:
        estimates += _build_net_estimates(contrast, totals, program_cost)
    return [replace(estimate, **labels) for estimate in estimates]


def _build_net_estimates(contrast: Contrast, totals: Floats, program_cost: float) -> list[Estimate]:
    build_estimate = contrast.overall_uncertainty.build_estimate
    net_differences = totals + program_cost
    return [
        Estimate("program_cost", estimate=program_cost),
        build_estimate("total_net_difference", net_differences),
        build_estimate("total_return_on_investment", -net_differences / program_cost),
    ]
