"""The scale on which an effect is stated: a rate ratio for counts, and otherwise the link scale."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from carecurve.analyses.outcomes.families import POISSON
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_interval, format_number

if TYPE_CHECKING:
    from carecurve.analyses.outcomes.fitted_model import Regression

RATIO_NOUNS = {"count": "rate ratio", "ordinal": "odds ratio"}
ROBUST_METHOD = "robust"
RATIO_TERMS = {"effect": "rate_ratio", "average_effect": "average_rate_ratio"}


def convert_to_rate_ratio(effect: Estimate) -> Estimate:
    """Return the log rate ratio `effect` as a ratio. Its term may end in a bracketed label."""
    name, bracket, label = effect.term.partition("[")
    term = RATIO_TERMS.get(name, "rate_ratio") + bracket + label
    return replace(effect.exponentiate_values(), term=term, method=ROBUST_METHOD)


def convert_to_stated_scale(fit: Regression, effect: Estimate) -> Estimate:
    """Return `effect`, which is on the link scale of `fit`, as verdicts state it."""
    return convert_to_rate_ratio(effect) if fit.specification.family is POISSON else effect


def get_effect_noun(fit: Regression) -> str:
    """Return the name of the values of `convert_to_stated_scale`."""
    return "rate ratio" if fit.specification.family is POISSON else "effect"


def format_confidence_level(alpha: float) -> str:
    """Return 1 - `alpha` as a percentage."""
    return f"{100 * (1 - alpha):.6g}%"


def format_with_interval(estimate: Estimate, alpha: float) -> str:
    """Return the point estimate, followed by its 1 - `alpha` interval in parentheses."""
    interval = f"{format_confidence_level(alpha)} interval {format_interval(estimate)}"
    return f"{format_number(estimate.estimate)} ({interval})"
