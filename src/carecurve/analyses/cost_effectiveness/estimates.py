"""The rows of the result: increments, the ratio, net benefit and the acceptability curve."""

import math
from typing import Any

import numpy as np

from carecurve.analyses.cost_effectiveness.increments import Increments
from carecurve.inference.fieller import compute_fieller_set
from carecurve.numerics.arrays import Floats
from carecurve.results.diagnostics.cost_effectiveness import RatioSummary
from carecurve.results.estimates import Estimate, compute_critical_value

CURVE_INTERVAL_COUNT = 20
QUADRANTS: dict[tuple[bool, bool], Any] = {
    (False, True): "dominant",
    (True, False): "dominated",
    (True, True): "costlier and better",
    (False, False): "cheaper and worse",
}


def build_increment_estimates(increments: Increments, **labels: Any) -> list[Estimate]:
    """Return the incremental cost and QALYs, and the correlation of their errors."""
    errors = np.sqrt(increments.covariance.diagonal())
    rows = [
        Estimate.from_t(term, value, error, increments.df, **labels)
        for term, value, error in zip(
            ("incremental_cost", "incremental_qaly"), increments.values, errors
        )
    ]
    correlation = increments.covariance[0, 1] / errors.prod()
    return [*rows, Estimate("increment_correlation", estimate=correlation, **labels)]


def estimate_ratio(increments: Increments, **labels: Any) -> tuple[Estimate, RatioSummary]:
    """Return the ratio. A negative one has no value, because it cannot rank two programs."""
    cost, qaly = increments.values
    signs = np.array([-1, 1])
    fieller = compute_fieller_set(
        -cost,
        qaly,
        increments.covariance * np.outer(signs, signs),
        compute_critical_value(increments.df),
    )
    summary = RatioSummary(
        quadrant=QUADRANTS[bool(cost > 0), bool(qaly > 0)],
        roots=list(fieller.roots),
        is_bounded=fieller.is_bounded,
    )
    if cost * qaly <= 0:
        return Estimate("icer", **labels), summary
    conf_low, conf_high = fieller.find_limits(cost / qaly)
    values = {"estimate": cost / qaly, "conf_low": conf_low, "conf_high": conf_high}
    return Estimate("icer", df=increments.df, **values, **labels), summary


def build_net_benefit_estimates(
    increments: Increments, threshold: float, suffix: str = "", **labels: Any
) -> list[Estimate]:
    """Return the net benefit at `threshold`, and one minus its one-sided p-value."""
    from scipy.special import stdtr

    value, error = increments.estimate_net_benefit(threshold)
    probability = stdtr(increments.df, value / error)
    return [
        Estimate.from_t(f"net_benefit{suffix}", value, error, increments.df, **labels),
        Estimate(f"probability_cost_effective{suffix}", estimate=probability, **labels),
    ]


def choose_curve_thresholds(increments: Increments, threshold: float | None) -> Floats:
    """Return round thresholds from 0 to at least twice `threshold`, or twice a typical ratio."""
    cost, qaly = np.sqrt(increments.values**2 + increments.covariance.diagonal())
    min_step = max(2 * (threshold or cost / qaly) / CURVE_INTERVAL_COUNT, 1)
    power = 10 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
    return np.arange(CURVE_INTERVAL_COUNT + 1) * float(step)
