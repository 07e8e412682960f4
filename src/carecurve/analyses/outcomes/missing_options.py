"""Options of the missing-data sensitivity analysis."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from pydantic import Field

from carecurve.core.options import Names, Numbers, Options

MAX_SHIFT_COUNT = 25

AssumptionName = Literal["at-random", "jump-to-reference", "copy-reference", "copy-increments"]
# The metadata of `Names` splits a comma-separated string.
AssumptionNames = Annotated[Sequence[AssumptionName], *get_args(Names)[1:]]


class MissingDataOptions(Options):
    """The options of `fit_outcomes` that describe scores after dropout."""

    missing: AssumptionNames = ()
    """Assumptions about scores after dropout, separated by commas. Adds a tipping-point grid."""
    missing_variance: Literal["information-anchored", "jackknife"] = "information-anchored"
    """With --missing: the variance. The jackknife's can be below that of missing at random."""
    missing_shifts: Numbers = Field(default=(), max_length=MAX_SHIFT_COUNT)
    """With --missing: the grid's shifts, in outcome units. Default: about one SD either way."""
