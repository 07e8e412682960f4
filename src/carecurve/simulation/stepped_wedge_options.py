"""Options that describe a stepped-wedge trial, for its simulator and its power analysis."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from carecurve.core.options import Numbers, Options, SeedOptions
from carecurve.simulation.option_subsets import select_fields
from carecurve.simulation.options import TrialOptions

OUTCOME_TYPES_BY_OPTION = {
    "control_risk": "binary",
    "program_risk": "binary",
    "rate_ratio": "count",
}


def infer_outcome_type(option_names: Collection[str]) -> dict[str, str]:
    """Return the `outcome_type` option that the explicit `option_names` imply, if there is one."""
    if "outcome_type" in option_names:
        return {}
    for name, outcome_type in OUTCOME_TYPES_BY_OPTION.items():
        if name in option_names:
            return {"outcome_type": outcome_type}
    return {}


def _validate_risks(risks: Sequence[float]) -> Sequence[float]:
    if not all(0 < risk < 1 for risk in risks):
        raise ValueError("a risk must be greater than 0 and less than 1")
    return risks


def _validate_ratios(ratios: Sequence[float]) -> Sequence[float]:
    if min(ratios, default=1) <= 0:
        raise ValueError("a ratio must be positive")
    return ratios


class NaturalEffectOptions(Options):
    """The effect of a trial, on the scale of risks or rates."""

    control_risk: Annotated[Numbers, AfterValidator(_validate_risks)] = ()
    """The population risk of a binary outcome without the program: one, or one for each visit."""
    program_risk: Annotated[Numbers, AfterValidator(_validate_risks)] = ()
    """The risk with the program: one, or one for each follow-up or exposure time."""
    rate_ratio: Annotated[Numbers, AfterValidator(_validate_ratios)] = ()
    """The population rate ratio of a count: one, or one for each follow-up or exposure time."""


_WedgeTrialOptions = select_fields(
    TrialOptions,
    "outcome_type",
    "baseline_rate",
    "overdispersion",
    "icc",
    "cluster_autocorrelation",
    "decay",
    "clinic_size_cv",
)


class SteppedWedgeOptions(_WedgeTrialOptions, NaturalEffectOptions):  # type: ignore[misc, valid-type]
    """The design of a stepped-wedge trial, and the distribution of its outcome."""

    sequences: Numbers = Field(default=(), max_length=60)
    """A stepped wedge: the clinics that start in each period after the first, such as 6,6,6,6."""
    cluster_period_size: int | None = Field(default=None, ge=1, le=1_000_000)
    """With --sequences: the mean number of patients that a clinic has in one period."""
    effect: Numbers = ()
    """With --sequences: the effect, as one number or one for each exposure time."""
    total_sd: float = Field(default=1.0, gt=0)
    """With --sequences: the SD of a continuous outcome, within and between clinics."""
    individual_autocorrelation: float = Field(default=0.0, ge=0, lt=1)
    """With --sequences: the correlation of a patient's outcomes, given the clinic's effects. A
    positive value selects a cohort design."""


class SteppedWedgeSimulationOptions(SteppedWedgeOptions, SeedOptions):
    """Options of `simulate_stepped_wedge`."""

    sequences: Numbers = Field(default=(6, 6, 6, 6), max_length=60)
    """The number of clinics that start in each period after the first."""
    cluster_period_size: int | None = Field(default=50, ge=1, le=1_000_000)
    """The mean number of patients that a clinic has in one period."""
    effect: Numbers = ()
    """One number, or one for each exposure time: a difference, or for costs and counts a log ratio.
    Default: 0."""
    outcome_type: Literal["continuous", "binary", "count", "cost"] = "continuous"
    """The outcome's distribution. For costs, --rate-ratio is the ratio of mean costs."""
    period_trend: float = Field(default=0.02, ge=-1, le=1)
    """The change per period without the program: in SDs, or for costs and counts in log units."""
    clinic_effect_sd: float = Field(default=0.0, ge=0)
    """The SD of the program's effect between clinics, in the units of --effect."""
