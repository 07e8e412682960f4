"""Options of the simulation studies."""

from typing import Any, Literal

from pydantic import Field

from carecurve.core.options import Seed
from carecurve.simulation.options import RunOptions


class ValidationOptions(RunOptions):
    """Options of `run_validation` and `carecurve validate`."""

    study: Literal[
        "impact",
        "calibration",
        "savings",
        "splits",
        "error-rates",
        "verdicts",
        "cost-models",
        "rollout",
        "stepped-wedge",
        "counts",
        "estimands",
        "missing-data",
        "cost-effectiveness",
    ]
    """The simulation study to run."""
    replicates: int | None = Field(default=None, ge=2, le=1_000_000)
    """The number of replicates per scenario. Default: the number in the published table."""
    seed: Seed = 2027
    panel: Any = None
    """For the splits study: a cost panel whose control arm is split at random."""
    control: str | None = None
    """For the splits study: the name of the panel's control arm."""
