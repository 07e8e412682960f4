"""The prespecified primary estimand: its time, its scale and its non-inferiority margin."""

import math
from dataclasses import dataclass

import numpy as np

from carecurve.analyses.outcomes.fitted_model import FittedModel
from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.probabilities import estimate_risk_difference
from carecurve.analyses.outcomes.scales import RATIO_NOUNS, convert_to_stated_scale
from carecurve.core.errors import InputError, format_option
from carecurve.models.coefficients import TTest
from carecurve.numerics.arrays import Bools, Floats
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_time

# The distance from a visit that still selects it, as a proportion of the shortest interval. The
# first allows for rounding, and the second for a window's mean time when times are irregular.
SCHEDULED_TIME_TOLERANCE = 0.01
WINDOW_TIME_TOLERANCE = 0.25
MAX_LISTED_TIMES = 12


@dataclass(frozen=True)
class PrimaryEstimand:
    """One arm's primary estimand."""

    is_included: Bools
    """Marks the compared times that it covers."""
    contrast: Floats
    test: TTest
    """On the link scale. A risk difference is rescaled to the standard error on that scale."""
    margin: float | None
    """The non-inferiority margin, as a positive distance on the scale of `test`."""
    estimate: Estimate
    """On the scale of the margin or, without one, as other verdicts state an effect."""
    noun: str
    """The name of the scale of `estimate`."""


def find_primary_index(times: Floats, primary_time: float, tolerance: float) -> int:
    """Return the index of `primary_time` in the follow-up `times`, or raise `InputError`."""
    distances = np.abs(times - primary_time)
    if distances.min() <= tolerance * np.diff(times, prepend=0).min():
        return int(distances.argmin())
    labels = [format_time(time) for time in times[:MAX_LISTED_TIMES]]
    if len(times) > MAX_LISTED_TIMES:
        labels.append("...")
    raise InputError(
        f"{format_option('primary_time', primary_time)} is not a follow-up time with data in both "
        f"compared arms. Use 'average', or one of: {', '.join(labels)}."
    )


def validate_margin(options: OutcomeOptions) -> None:
    """Raise `InputError` unless the margin is a loss on the scale of `options.outcome_type`."""
    margin = options.noninferiority_margin
    if margin is None:
        return
    option = format_option("noninferiority_margin", margin)
    if options.outcome_type == "binary" and margin >= 1:
        raise InputError(
            f"{option} must be below 1: for a binary outcome it is a risk difference, such as 0.1 "
            "for 10 percentage points."
        )
    noun = RATIO_NOUNS.get(str(options.outcome_type))
    is_lower_better = options.better == "lower"
    if noun and not (margin > 1 if is_lower_better else margin < 1):
        bound = "above 1, such as 1.25" if is_lower_better else "below 1, such as 0.8"
        raise InputError(
            f"{option} must be {bound}: it is the worst acceptable {noun}, and {options.better} "
            "is better."
        )


def build_primary_estimand(fit: FittedModel, arm: int, options: OutcomeOptions) -> PrimaryEstimand:
    """Return the estimand of `options.primary_time` for `arm`."""
    times = fit.get_compared_times(arm)
    is_included = np.ones(len(times), bool)
    time = None
    if isinstance(options.primary_time, float):
        time = times[find_primary_index(times, options.primary_time, WINDOW_TIME_TOLERANCE)]
        is_included = times == time
    weights = fit.design.curve.build_change_basis(times[is_included]).mean(axis=0)
    contrast = np.asarray(fit.design.build_effect_contrast(arm, weights))
    if time is None:
        test = fit.test_average_effect(fit.build_arm_weights(arm), times)
    else:
        test = fit.test_contrast(contrast)
    term = "average_effect" if time is None else "effect"
    estimate = convert_to_stated_scale(
        fit, fit.build_estimate(term, test, arm=fit.arms[arm], time=time)
    )
    margin = options.noninferiority_margin
    noun = "rate ratio" if options.outcome_type == "count" else "effect"
    if margin and options.outcome_type == "binary":
        noun = "risk difference"
        estimate = estimate_risk_difference(fit, arm, time)
        test, margin = _rescale_to_link(estimate, test, margin)
    elif margin and options.outcome_type in RATIO_NOUNS:
        noun = RATIO_NOUNS[options.outcome_type]
        margin = abs(math.log(margin))
    return PrimaryEstimand(is_included, contrast, test, margin, estimate, noun)


def _rescale_to_link(estimate: Estimate, link_test: TTest, margin: float) -> tuple[TTest, float]:
    """Return the test of `estimate` and `margin`, scaled to the standard error of `link_test`.

    The t statistics are unchanged, and the sensitivity checks can subtract biases in log odds.
    """
    scale = float(link_test.std_error) / (estimate.std_error or math.nan)
    return link_test._replace(estimate=np.array(estimate.estimate, float) * scale), margin * scale
