"""The total saving over the treated periods, and its value net of the program's cost."""

from dataclasses import replace

import numpy as np

from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.analyses.rollout.rows import compute_period_length, index_periods
from carecurve.analyses.rollout.sample import find_aggregate_noun
from carecurve.core.errors import InputError, format_option
from carecurve.data.options import MONTHS_PER_UNIT
from carecurve.data.panel import Panel
from carecurve.results.estimates import Estimate
from carecurve.results.rounding import transform_estimate

TOTAL_TERMS = ("total_difference", "program_cost", "net_difference", "return_on_investment")


def compute_period_fee(panel: Panel, options: RolloutOptions) -> float:
    """Return the fee per unit of exposure, or raise `InputError` if program costs cannot apply."""
    if not (options.fee_per_month or options.fixed_cost):
        return 0.0
    fee_option = format_option("fee_per_month" if options.fee_per_month else "fixed_cost")
    if options.outcome_type != "cost" or options.weights:
        raise InputError(
            f"{fee_option} is compared with a total saving, which requires "
            f"{format_option('cost')} and no {format_option('weights')}."
        )
    if not options.fee_per_month:
        return 0.0
    if not options.time_unit:
        raise InputError(f"{fee_option} requires {format_option('time_unit')}.")
    months = MONTHS_PER_UNIT[options.time_unit] * compute_period_length(index_periods(panel)[0])
    has_totals = panel.get_auxiliary_values("exposure").max() > 1 + 1e-6
    if (has_totals and not np.isclose(months, 1)) or (
        find_aggregate_noun(options) and not has_totals
    ):
        raise InputError(
            f"{fee_option} requires one row per member, or monthly totals whose "
            f"{format_option('exposure')} is member months. Use {format_option('fixed_cost')}."
        )
    return float(options.fee_per_month * months)


def build_total_estimates(
    average: Estimate, exposure: float, period_fee: float, fixed_cost: float
) -> list[Estimate]:
    """Return `TOTAL_TERMS` for the treated `exposure`: only the first if the program is free."""
    total = transform_estimate(average, exposure)
    estimates = [total]
    if program_cost := fixed_cost + period_fee * exposure:
        net = transform_estimate(total, offset=program_cost)
        if net.estimate is not None and net.std_error and net.df:
            p_value = Estimate.from_t("", net.estimate, net.std_error, net.df).p_value
            net = replace(net, p_value=p_value)
        cost = Estimate("", average.arm, method=average.method, estimate=program_cost)
        estimates += [cost, net, transform_estimate(net, -1 / program_cost)]
    return [replace(estimate, term=term) for estimate, term in zip(estimates, TOTAL_TERMS)]
