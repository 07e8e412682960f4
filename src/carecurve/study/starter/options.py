"""Options of `carecurve init`."""

from typing import Literal

from carecurve.core.options import Label
from carecurve.data.options import DecimalOptions, EncodingOptions


class StarterOptions(EncodingOptions, DecimalOptions):
    """How to read the files, and the facts about a study that its data cannot show."""

    control: Label | None = None
    """The comparison arm. Default: an arm with a name such as control or placebo."""
    better: Literal["lower", "higher"] | None = None
    """The direction in which the outcome improves."""
    randomized: bool | None = None
    """Whether arms or start dates were assigned at random."""
