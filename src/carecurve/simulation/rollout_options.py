"""Options of the staggered rollout simulator."""

from typing import Literal, Self

from pydantic import Field, model_validator

from carecurve.analyses.rollout.options import OutcomeType
from carecurve.core.errors import InputError, format_option
from carecurve.core.options import Options, Seed
from carecurve.data.limits import validate_limit


class RolloutSimulationOptions(Options):
    """Options of `simulate_rollout`."""

    outcome_type: OutcomeType = "cost"
    """The type of the outcome, for which lower is better."""
    clinics: int = Field(default=24, ge=4)
    """The number of clinics."""
    clinic_size: int = Field(default=100, ge=1)
    """The mean number of patients per clinic. Sizes vary about fourfold."""
    periods: int = Field(default=12, ge=3, le=200)
    """The number of calendar periods."""
    waves: int = Field(default=3, ge=1)
    """The number of start dates. They are evenly spaced after the first third of the periods."""
    never_treated: float = Field(default=0.25, ge=0, lt=1)
    """The proportion of clinics that never start."""
    effect: float = Field(default=-0.2, gt=-1, le=1)
    """The full effect: a relative change or, for a continuous outcome, a change in SDs."""
    pattern: Literal["constant", "declining", "increasing", "delayed"] = "constant"
    """The course of the effect over the time since the start."""
    first_wave_ratio: float = Field(default=1, ge=0, le=1)
    """The first wave's effect as a proportion of the last wave's."""
    drift: float = Field(default=0, ge=-0.2, le=0.2)
    """A violation of parallel trends: the first wave's extra change per period, like --effect."""
    missing: float = Field(default=0, ge=0, lt=1)
    """The proportion of rows that are missing at random."""
    dropout: float = Field(default=0, ge=0, lt=1)
    """The probability per period of leaving, after a last period with a high outcome."""
    seed: Seed = 0

    @model_validator(mode="after")
    def _validate_design(self) -> Self:
        row_count = self.clinics * self.clinic_size * self.periods
        validate_limit("rows", row_count, "The simulation", "Use fewer clinics or patients.")
        max_wave_count = min(self.treated_clinic_count, self.periods - self.baseline_period_count)
        if self.waves > max_wave_count:
            raise InputError(
                f"{format_option('waves')} can be at most {max_wave_count} in this design. Lower "
                f"it, or raise {format_option('clinics')} or {format_option('periods')}."
            )
        if self.waves == 1 and self.treated_clinic_count == self.clinics:
            raise InputError(
                f"One wave has no comparison unless {format_option('never_treated')} leaves at "
                "least one clinic untreated."
            )
        return self

    @property
    def treated_clinic_count(self) -> int:
        return self.clinics - round(self.never_treated * self.clinics)

    @property
    def baseline_period_count(self) -> int:
        return self.periods // 3
