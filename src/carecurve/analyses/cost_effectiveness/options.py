"""Options of the cost-effectiveness analysis."""

from pydantic import Field

from carecurve.data.options import PanelOptions


class CostEffectivenessOptions(PanelOptions):
    """Options of `fit_cost_effectiveness` and `carecurve cost-effectiveness`."""

    cost: str = "cost"
    """Column of the cost since the previous visit or, with --qaly, of the total cost."""
    utility: str | None = None
    """Column of utilities by visit, at most 1. Default: one named utility."""
    qaly: str | None = None
    """Column of QALYs, for data with one row per patient. Default: one named qaly."""
    baseline_time: float = 0.0
    """The time of the baseline visit. Its cost precedes the program, and is not in the total."""
    exit_reason: str | None = None
    """Column that marks patients who died as death, or 'none'. Default: one named exit_reason."""
    threshold: float | None = Field(default=None, ge=0, le=1e12)
    """The willingness to pay for one QALY. Without it there is no verdict on value for money."""
    discount_rate: float = Field(default=0.0, ge=0, le=0.25)
    """The annual rate, such as 0.035, at which costs and QALYs after year 1 are discounted."""
    currency: str = Field(default="$", min_length=1, max_length=12)
    """The symbol or code of the currency of the costs, such as GBP. Nothing is converted."""
    complete_cases: bool = False
    """Exclude patients with any missing value, instead of predicting their missing values."""
