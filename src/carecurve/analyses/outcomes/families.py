"""The response distributions of the outcome models, by outcome type."""

import math
from dataclasses import dataclass

from carecurve.core.errors import InputError, format_option


@dataclass(frozen=True)
class Family:
    """A response distribution and its link function."""

    name: str
    is_linear: bool
    """Whether the link is the identity, so that change scores and closed-form power apply."""
    has_thresholds: bool
    """Whether category thresholds replace the intercept."""
    latent_sd: float | None
    """One standard deviation on the link scale, unless the outcome's own applies."""
    unit_label: str
    """The text after a difference on the link scale."""


GAUSSIAN = Family(
    "gaussian", is_linear=True, has_thresholds=False, latent_sd=None, unit_label="points"
)
CUMULATIVE_LOGIT = Family(
    "cumulative logit",
    is_linear=False,
    has_thresholds=True,
    latent_sd=math.pi / math.sqrt(3),
    unit_label="in log odds",
)
# The log link fixes no SD. Patients' log rates of health care use typically have an SD near 1.
POISSON = Family(
    "poisson", is_linear=False, has_thresholds=False, latent_sd=1.0, unit_label="in log rate"
)
FAMILIES = {
    "continuous": GAUSSIAN,
    "binary": CUMULATIVE_LOGIT,
    "ordinal": CUMULATIVE_LOGIT,
    "count": POISSON,
}


def get_family(outcome_type: str | None) -> Family:
    """Return the family registered for `outcome_type`, or raise `InputError`."""
    if outcome_type is None or outcome_type not in FAMILIES:
        raise InputError(
            f"No model family is registered for {format_option('outcome_type', outcome_type)}. "
            f"The outcome types are: {', '.join(FAMILIES)}."
        )
    return FAMILIES[outcome_type]
