"""One options model for each power analysis, and their union."""

from typing import Any, Literal, TypeVar

from pydantic import Field

from carecurve.analyses.outcomes.options import MethodOptions
from carecurve.core.options import Names, Numbers, Options, SeedOptions
from carecurve.simulation.option_subsets import get_field, select_fields
from carecurve.simulation.options import (
    RunOptions,
    SimulationOptions,
    SpendingOptions,
    TrialOptions,
)
from carecurve.simulation.stepped_wedge_options import NaturalEffectOptions, SteppedWedgeOptions

OptionsT = TypeVar("OptionsT", bound=Options)


def convert_options(options: Options, model: type[OptionsT]) -> OptionsT:
    """Return an instance of `model` with those of its fields that are set in `options`."""
    names = [name for name in model.model_fields if name in options.model_fields_set]
    return model(**{name: getattr(options, name) for name in names})


class PowerStudyOptions(RunOptions, SeedOptions):
    """The options of every power analysis."""

    design: Any = None
    """A TOML file of these options. Options given directly override it."""
    analysis: Literal["outcomes", "costs"] = "outcomes"
    """The analysis that the study will use."""
    replicates: int = Field(default=1000, ge=10, le=1_000_000)
    """The number of simulated studies for each estimate."""


class PlanningOptions(PowerStudyOptions, SimulationOptions):
    """The rejection rule and the sample-size search for a user-defined study."""

    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    """The nominal type I error rate of each test."""
    sides: int = Field(default=2, ge=1, le=2)
    """One- or two-sided tests."""
    recalibrate: bool = False
    """Take critical values from simulations with no effect."""
    solve: Literal["patients", "clinics", "effect"] | None = None
    """The quantity to solve for, so that the first test has the target power."""
    target_power: float = Field(default=0.8, gt=0.5, lt=1)
    """The power to solve for."""
    curve: Numbers = ()
    """Other numbers of patients at which to simulate power; with --sequences, per clinic-period."""


class PilotOptions(Options):
    """The source of a simulated trial's variances."""

    pilot: Any = None
    """An outcomes result, or its saved file, from which to take variances."""


class TrialTestOptions(Options):
    """The tests of a trial."""

    better: Literal["lower", "higher"] = "lower"
    """The direction of improvement, which sets the direction of one-sided tests."""
    tests: Names = ()
    """Tests to run. Default: all, or for a categorical outcome those of the declining model."""


class OutcomePowerOptions(
    PilotOptions,
    NaturalEffectOptions,
    TrialTestOptions,
    PlanningOptions,
    MethodOptions,
    TrialOptions,
):
    """Options of a power analysis of outcomes."""

    margin: float | None = Field(default=None, gt=0)
    """Add an equivalence test that the effect changes by less than this over follow-up."""
    schedules: str | tuple[Numbers, ...] = ()
    """Other visit schedules to compare, such as '0,2,3,4;0,0.5,2,4'."""


class CostPowerOptions(PlanningOptions, SpendingOptions):
    """Options of a power analysis of costs."""

    patients: int = get_field(TrialOptions, "patients")
    randomized: bool = get_field(MethodOptions, "randomized")
    panel: Any = None
    """For costs: a panel whose control arm is resampled instead of simulating spending."""
    control: str | None = None
    """The control arm of --panel."""


# The paper fixes the arms, visits, effects and models. The sample and its variances may vary.
_Table1TrialOptions = select_fields(
    TrialOptions,
    "patients",
    "allocation",
    "patient_sd",
    "residual_sd",
    "baseline_sd",
    "slope_sd",
    "slope_correlation",
    "autocorrelation",
    "sd_growth",
    "clinics",
    "clinics_per_arm",
    "clinic_size_cv",
    "icc",
    "clinic_slope_sd",
    "dropout",
    "dropout_dependence",
)


class Table1Options(_Table1TrialOptions, PilotOptions, PowerStudyOptions):  # type: ignore[misc, valid-type]
    """Options of the preset that reproduces Table 1 of the declining-effects paper."""

    preset: Literal["tmap"] | None = None
    """Reproduce Table 1 of the declining-effects paper."""
    initial_period: float | None = get_field(MethodOptions, "initial_period")


class SteppedWedgePowerOptions(SteppedWedgeOptions, TrialTestOptions, PlanningOptions):
    """Options of a power analysis of a stepped-wedge trial."""


class PowerOptions(SteppedWedgePowerOptions, Table1Options, CostPowerOptions, OutcomePowerOptions):
    """Options of `estimate_power` and `carecurve power`."""
