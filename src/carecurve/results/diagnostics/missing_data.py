"""Diagnostics of the missing-data sensitivity analysis of `outcomes`."""

from carecurve.results.schema import Schema

MISSING_AT_RANDOM = "missing_at_random"
REFERENCE_BASED_METHODS = ("jump_to_reference", "copy_reference", "copy_increments")
METHODS = (MISSING_AT_RANDOM, *REFERENCE_BASED_METHODS)
CONCLUSION_LABELS = {
    "benefit": "a clear benefit",
    "harmful": "clear harm",
    "no_clear_effect": "no clear effect",
    "noninferior": "non-inferiority",
    "noninferiority_not_shown": "no proof of non-inferiority",
}


class GridCell(Schema):
    """The effect with a shift added to each arm's scores after dropout."""

    program_shift: float
    control_shift: float
    estimate: float
    std_error: float
    conf_low: float
    conf_high: float
    p_value: float | None
    conclusion: str
    """The pattern of a verdict on this estimate alone, such as "benefit"."""


class TippingGrid(Schema):
    """The two-way tipping-point analysis of one program arm."""

    arm: str
    tipping_point: float | None
    """The program arm's smallest shift that changes the conclusion, if within 10 SDs."""
    conclusion: str
    """The conclusion without a shift."""
    cells: list[GridCell]


class MissingDataDiagnostics(Schema):
    """The sample and the tipping-point grids of the sensitivity analysis."""

    time: float | None
    """The time of the grids' effect, or None for the average over follow-up."""
    grids: list[TippingGrid]
    times: list[float] = []
    """The follow-up times."""
    patient_counts: dict[str, int] = {}
    """By arm, including patients with no follow-up."""
    dropout_counts: dict[str, list[int]] = {}
    """By arm: the patients whose last visit precedes each of `times`."""
    refit_count: int | None = None
    """The number of jackknife refits."""
