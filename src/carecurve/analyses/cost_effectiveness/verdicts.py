"""The decision whether a program was worth its cost, and its sentences."""

from dataclasses import dataclass

import numpy as np

from carecurve.analyses.cost_effectiveness.increments import Increments
from carecurve.analyses.cost_effectiveness.wording import format_threshold
from carecurve.results.estimates import compute_critical_value
from carecurve.results.verdicts import Direction

DIRECTION_BY_PATTERN: dict[str, Direction] = {
    "dominant": "benefit",
    "cost_effective": "benefit",
    "dominated": "harm",
    "not_cost_effective": "harm",
}
DOMINANCE_BY_SIGNS = {(-1, 1): "dominant", (1, -1): "dominated"}


@dataclass(frozen=True)
class DecisionRule:
    """One two-sided test of the net benefit or, without a `threshold`, a test of dominance."""

    threshold: float | None
    alpha: float

    def classify_increments(self, increments: Increments) -> str:
        """Return the pattern. Dominance needs both increments to be significant."""
        critical_value = compute_critical_value(increments.df, self.alpha)
        z_scores = increments.values / np.sqrt(increments.covariance.diagonal())
        cost_sign, qaly_sign = (np.sign(z_scores) * (np.abs(z_scores) > critical_value)).astype(int)
        dominance = DOMINANCE_BY_SIGNS.get((cost_sign, qaly_sign))
        if self.threshold is None:
            return dominance or ("trade_off" if cost_sign and qaly_sign else "no_clear_effect")
        net_benefit, std_error = increments.estimate_net_benefit(self.threshold)
        if abs(net_benefit) <= critical_value * std_error:
            return "no_clear_effect"
        return dominance or ("cost_effective" if net_benefit > 0 else "not_cost_effective")

    def find_direction(self, increments: Increments) -> Direction:
        return DIRECTION_BY_PATTERN.get(self.classify_increments(increments), "unclear")


def format_conclusion(
    pattern: str, subject: str, control: str, threshold: float | None, currency: str
) -> str:
    """Return the first sentence of a verdict. `subject` names the arm."""
    price = "" if threshold is None else f" at {format_threshold(threshold, currency)}"
    sentences = {
        "dominant": f"{subject} was dominant: it cost less than {control} and improved health.",
        "dominated": f"{subject} was dominated: it cost more than {control} and worsened health.",
        "cost_effective": f"{subject} was cost-effective against {control}{price}.",
        "not_cost_effective": f"{subject} was not cost-effective against {control}{price}.",
        "trade_off": f"{subject} traded cost against health, so its value depends on the "
        "willingness to pay for a QALY.",
        "no_clear_effect": f"{subject} was not clearly better or worse value than "
        f"{control}{price}.",
    }
    if threshold is None and pattern == "no_clear_effect":
        return f"{subject} did not clearly differ from {control} in both cost and health."
    return sentences[pattern]
