"""Options of the cost-effectiveness simulator."""

from pydantic import Field

from carecurve.core.options import Options, Seed


class CostEffectivenessSimulationOptions(Options):
    """Options of `simulate_cost_effectiveness`."""

    patients: int = Field(default=400, ge=10, le=2_000_000)
    """The number of patients in both arms together."""
    clinics: int = Field(default=0, ge=0, le=100_000)
    """The number of clinics, which are assigned to arms whole. 0 assigns patients."""
    visits: int = Field(default=2, ge=1, le=24)
    """The number of follow-up visits, which are 6 months apart."""
    utility_effect: float = Field(default=0.05, ge=-0.5, le=0.25)
    """The program's effect on the mean utility of survivors at each follow-up."""
    added_cost: float = Field(default=1000.0, ge=-1500, le=1e9)
    """The program's effect on the mean cost of survivors in each 6 months."""
    dropout: float = Field(default=0.0, ge=0, le=0.5)
    """The typical probability of leaving before each visit. A low previous utility raises it."""
    mortality: float = Field(default=0.0, ge=0, le=0.5)
    """The probability of dying before each visit."""
    baseline_difference: float = Field(default=0.0, ge=-3, le=3)
    """A lasting difference in the program arm's illness, in SDs, as without randomization."""
    seed: Seed = 0
