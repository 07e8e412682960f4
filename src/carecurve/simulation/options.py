"""Options of the simulators and the replicate runner."""

from typing import Any, Literal

from pydantic import Field

from carecurve.analyses.outcomes.missing_options import AssumptionNames
from carecurve.analyses.outcomes.options import OutcomeType
from carecurve.core.options import Names, Numbers, SeedOptions, WorkerOptions

Pattern = Literal[
    "no_effect", "increasing", "diminishing", "constant", "declining_small", "declining_large"
]
SpendingScenarioName = Literal[
    "all_costs_fall",
    "admissions_fall",
    "practice_trends",
    "no_effect",
    "rise_and_fade",
    "gamma",
    "practice_shocks",
    "ten_practices",
    "dropout",
    "unequal_additive",
    "unequal_proportional",
]
SelectionRuleName = Literal[
    "random",
    "admission",
    "top_cost_6",
    "top_cost_12",
    "referral",
    "admission_sicker",
    "admission_healthier",
    "top_cost_24",
    "admission_not_terminal",
]


class SimulationOptions(SeedOptions):
    """The options of every simulator."""

    arms: Names = Field(default=("usual_care", "program"), min_length=2, max_length=20)
    """The names of the arms, starting with the control."""


class RunOptions(WorkerOptions):
    """Options for executing replicates. They do not affect the result."""

    scheduler: str | None = None
    """The address of a Dask scheduler to run replicates on."""
    executor: Any = None
    """Any concurrent.futures.Executor to run replicates on (Python only)."""
    checkpoint: Any = None
    """A directory of completed replicates, from which an interrupted run resumes."""


class TrialOptions(SimulationOptions):
    """A trial of a clinical outcome. The defaults are those of the paper's power study."""

    patients: int = Field(default=300, ge=4, le=5_000_000)
    """The total number of patients in all arms."""
    allocation: Numbers = ()
    """The allocation ratio, as one number for each arm. Default: equal."""
    times: Numbers = Field(default=(0, 1, 2, 3, 4), min_length=2, max_length=30)
    """Visit times, starting with 0."""
    pattern: Pattern | None = None
    """One of the paper's patterns of means, with a quarter as the unit of time."""
    initial_effect: Numbers = ()
    """The effect at the first follow-up: one number, or one for each program arm."""
    growth_effect: Numbers = ()
    """The change in the effect per unit of time after the first follow-up."""
    control_means: Numbers = ()
    """The control arm's mean at each visit. Default: constant."""
    program_means: Numbers = ()
    """The program arm's mean at each visit, instead of --initial-effect and --growth-effect."""
    outcome_type: OutcomeType = "continuous"
    """Means, effects and SDs are in log odds for categories, and in log rates for counts."""
    baseline_rate: float = Field(default=1.0, gt=0, le=1e6)
    """For counts: the population's events per unit of exposure, at a mean log rate of 0."""
    overdispersion: float = Field(default=0.5, ge=0, le=100)
    """For counts: given a patient's mean m, the variance is m + overdispersion * m^2."""
    zero_inflation: float = Field(default=0.0, ge=0, le=0.99)
    """For counts: the proportion of patients who never have an event."""
    min_exposure: float = Field(default=1.0, gt=0, le=1)
    """For counts: each row's exposure is uniform between this and 1."""
    category_shares: Numbers = ()
    """Baseline category probabilities of a median control patient. Default: 2 or 4 equal ones."""
    patient_sd: float | None = Field(default=None, ge=0)
    """SD of patients' random intercepts. Default: 9.5, 1.5 in log odds, or 0.8 in log rate."""
    residual_sd: float = Field(default=9.5, gt=0)
    """Residual SD of a continuous score about the patient's trajectory."""
    baseline_sd: float | None = Field(default=None, ge=0)
    """SD of a patient's random shift from baseline. Default: the residual SD."""
    slope_sd: float = Field(default=0.0, ge=0)
    """SD of patients' random slopes."""
    slope_correlation: float = Field(default=0.0, ge=-1, le=1)
    """Correlation of a patient's random slope with the shift from baseline."""
    autocorrelation: float = Field(default=0.0, ge=0, lt=1)
    """Correlation of residuals one unit of time apart."""
    sd_growth: float = Field(default=0.0, ge=0)
    """The increase in the residual SD per unit of time, as a proportion of its baseline value."""
    clinics: int = Field(default=0, ge=0, le=100_000)
    """The number of clinics, each in one arm unless --shared-clinics. 0 for no clustering."""
    shared_clinics: bool = False
    """Every clinic treats patients of every arm."""
    clinics_per_arm: Numbers = ()
    """The number of clinics in each arm, instead of --clinics."""
    clinic_size_cv: float = Field(default=0.0, ge=0, le=2)
    """The coefficient of variation of clinic sizes (SD divided by mean)."""
    icc: float = Field(default=0.05, ge=0, lt=1)
    """The intraclass correlation of the change at the first follow-up or, with --sequences,
    --cluster-autocorrelation or --decay, of the outcomes of one period."""
    cluster_autocorrelation: float | None = Field(default=None, ge=0, le=1)
    """The correlation of a clinic's effects in two periods: the between-period ICC over --icc."""
    decay: float | None = Field(default=None, ge=0, le=1)
    """The factor by which that correlation falls per period of separation."""
    clinic_slope_sd: float = Field(default=0.0, ge=0)
    """SD of clinics' random slopes."""
    clinic_effect_sd: float = Field(default=0.0, ge=0)
    """With --shared-clinics: the SD of the initial effect between clinics."""
    clinic_growth_effect_sd: float = Field(default=0.0, ge=0)
    """With --shared-clinics: the SD of the growth effect between clinics."""
    dropout: Numbers = (0.07,)
    """The dropout probability at each follow-up after the first: one number, or one per arm."""
    dropout_dependence: float = 0.0
    """The change in the log odds of dropout per SD of the previous score."""
    time_jitter: float = Field(default=0.0, ge=0, lt=0.5)
    """The maximum deviation from a scheduled time, as a proportion of the shortest interval."""


class OutcomeSimulationOptions(TrialOptions):
    """Options of `simulate_outcomes`."""

    preset: Literal["tmap"] | None = None
    """A trial with the sample sizes and effects of the paper's Table 2."""
    missing_baseline: float = Field(default=0.0, ge=0, lt=1)
    """The probability that a patient has no baseline row."""
    subgroup_differences: Numbers = Field(default=(), max_length=20)
    """For each number, a yes/no column (group1, ...) whose levels' effects differ by it."""
    missed_visits: float = Field(default=0.0, ge=0, lt=1)
    """The probability of missing each follow-up before a patient's last."""
    missing: AssumptionNames = ()
    """Assumptions about scores after dropout, under which the true effects are also reported."""


class SpendingOptions(SimulationOptions):
    """Options of the spending simulator."""

    world: SpendingScenarioName = "admissions_fall"
    """The spending scenario: the program's effect and any source of bias or noise."""
    saving: float | None = Field(default=None, ge=-1, lt=1)
    """The full effect as a proportion of costs, or of admissions. Default: set by --world."""
    periods: int = Field(default=8, ge=2, le=200)
    """The number of half-year periods, of which the first quarter are baseline."""
    practices: int | None = Field(default=None, ge=4, le=100_000)
    """The number of practices, which are nested in arms. Default: set by --world."""


class CostSimulationOptions(SpendingOptions):
    """Options of `simulate_costs`."""

    patients: int | None = Field(default=None, ge=40, le=5_000_000)
    """The total number of patients in all arms. Default: 1,500, or 500 with --scenario."""
    scenario: int | None = Field(default=None, ge=1, le=4)
    """One of the cost paper's four one-arm scenarios, instead of --world."""


class ClaimsSimulationOptions(SpendingOptions):
    """Options of `simulate_claims`."""

    patients: int = Field(default=1500, ge=40, le=5_000_000)
    """The total number of members. With --selection, the default is 20,000."""
    selection: SelectionRuleName | None = None
    """Simulate a whole plan for `impact`, whose roster lists the enrollees chosen by this rule."""
    enrollees: int | None = Field(default=None, ge=1)
    """With --selection: the number of enrollees. Default: 6% of the members."""
    months: int = Field(default=60, ge=37, le=120)
    """With --selection: the months of claims. Nobody enrolls in the first 24 or the last 12."""
    effect_shape: Literal["constant", "delayed", "fading"] = "constant"
    """With --selection: the course of --saving, which is 0 by default, over the first year."""
