"""Options of the analysis of a staggered rollout."""

from typing import Literal, Self

from pydantic import Field, model_validator

from carecurve.core.errors import InputError, format_option
from carecurve.core.options import Names, SeedOptions, WorkerOptions
from carecurve.data.options import (
    DateOrderOptions,
    DecimalOptions,
    EncodingOptions,
    PanelOptions,
    TimeUnit,
)

OutcomeType = Literal["continuous", "binary", "count", "cost"]
RATE_OUTCOME_TYPES = ("count", "cost")


class RolloutOptions(WorkerOptions, SeedOptions, EncodingOptions, DateOrderOptions, DecimalOptions):
    """Options of `fit_rollout` and `carecurve rollout`."""

    patient: str = "patient"
    """Column of patient ids or, if each row is a clinic's total or mean, of clinic ids."""
    time: str = "time"
    """Column of calendar periods: numbers, dates, or labels such as 2024-03 and 2024Q1."""
    start: str = "start"
    """Column of the first treated period. Blank, or 0 if all times are positive, means never."""
    cost: str | None = None
    """Column of each period's total cost. Default: one named cost, if none is named outcome."""
    outcome: str | None = None
    """Column of scores, binary outcomes or counts. Default: one named outcome."""
    better: Literal["lower", "higher"] | None = None
    """The direction of improvement. Required for an outcome."""
    outcome_type: OutcomeType | None = None
    """Default: count with an exposure, binary for 0 and 1, and otherwise continuous."""
    exposure: str | None = None
    """For costs and counts: the column of time at risk, or 'none'. Default: one named exposure."""
    weights: str | None = None
    """Column of analysis weights. Results do not depend on their scale."""
    cluster: str | None = None
    """Column of clusters, or 'none'. Default: one named cluster, clinic, practice or site."""
    ids_restart: bool = False
    """Patient ids are unique only within a cluster."""
    covariates: Names = ()
    """Columns to adjust for, numeric or categorical."""
    categorical: Names = ()
    """Covariates whose numbers are category codes."""
    subgroups: str | None = None
    """Column whose levels are also analyzed separately."""
    comparison: Literal["not-yet-treated", "never-treated"] = "not-yet-treated"
    """The units with which each cohort is compared."""
    anticipation: float = Field(default=0, ge=0)
    """The time before its start during which a unit may already be affected."""
    trend: Literal["proportional", "additive"] | None = None
    """The scale on which trends are parallel. Default: proportional for costs and counts."""
    randomized: bool = False
    """The starts were assigned at random: analyze a stepped-wedge trial."""
    time_unit: TimeUnit | None = None
    """The unit of time, for labels and fees."""
    fee_per_month: float = Field(default=0.0, ge=0)
    """For costs: the program's fee per treated member and month."""
    fixed_cost: float = Field(default=0.0, ge=0)
    """For costs: the program's total cost apart from --fee-per-month."""

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        if self.cost and self.outcome:
            raise InputError(
                f"Pass {format_option('cost')} or {format_option('outcome')}, not both."
            )
        if self.randomized and (self.trend or self.comparison == "never-treated"):
            raise InputError(
                f"{format_option('trend' if self.trend else 'comparison')} does not apply with "
                f"{format_option('randomized', True)}. Remove one of the two options."
            )
        return self

    @property
    def is_proportional(self) -> bool:
        """Whether effects are estimated as ratios. `outcome_type` must have been resolved."""
        return self.outcome_type in RATE_OUTCOME_TYPES and self.trend != "additive"

    @property
    def benefit_sign(self) -> int:
        """The sign of a beneficial effect."""
        return 1 if self.better == "higher" else -1

    def build_panel_options(self) -> PanelOptions:
        """Return the options of the shared panel parser."""
        names = PanelOptions.model_fields.keys() & type(self).model_fields.keys()
        return PanelOptions(**{name: getattr(self, name) for name in names})
