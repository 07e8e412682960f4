"""The first page's table of the assumptions behind a power figure."""

from collections.abc import Sequence

from carecurve.power.options import PowerOptions
from carecurve.report.blocks import ReportTable
from carecurve.report.cells import format_label

# The label of each option that can give the effect, in the order of the table.
EFFECT_LABELS = {
    "control_risk": "Risk without the program",
    "program_risk": "Risk with the program",
    "rate_ratio": "Rate ratio",
    "effect": "Effect",
    "initial_effect": "Initial effect",
    "growth_effect": "Growth effect",
    "control_means": "Means without the program",
    "program_means": "Means with the program",
}


def build_assumptions_table(options: PowerOptions) -> ReportTable:
    """Return the inputs that most affect power. An effect that was solved for is omitted."""
    if options.analysis == "costs":
        values = _describe_costs(options)
    else:
        describe_design = _describe_wedge if options.sequences else _describe_parallel_trial
        values = _describe_effect(options) | describe_design(options)
    sidedness = "Two" if options.sides == 2 else "One"
    values["Test"] = f"{sidedness}-sided at {100 * options.alpha:g}%"
    return ReportTable(["Assumption", "Value"], [list(row) for row in values.items()])


def _format_numbers(values: Sequence[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)


def _describe_effect(options: PowerOptions) -> dict[str, str]:
    is_solved = options.solve == "effect"
    values = {
        label: _format_numbers(getattr(options, name))
        for name, label in EFFECT_LABELS.items()
        if getattr(options, name) and (name.startswith("control_") or not is_solved)
    }
    if options.pattern:
        values["Pattern of effects"] = format_label(options.pattern)
    if options.outcome_type == "count":
        values["Rate; overdispersion"] = f"{options.baseline_rate:g}; {options.overdispersion:g}"
    return values


def _describe_clustering(options: PowerOptions) -> dict[str, str]:
    values = {
        "Intraclass correlation": options.icc,
        "Cluster autocorrelation": options.cluster_autocorrelation,
        "Its decay per period": options.decay,
    }
    return {label: f"{value:g}" for label, value in values.items() if value is not None}


def _describe_wedge(options: PowerOptions) -> dict[str, str]:
    values = {"SD": f"{options.total_sd:g}"} if options.outcome_type == "continuous" else {}
    values |= _describe_clustering(options)
    if options.icc and options.decay is None:
        values.setdefault("Cluster autocorrelation", "1")
    correlation = options.individual_autocorrelation
    values["Patients"] = (
        f"Cohort, correlation {correlation:g}" if correlation else "New each period"
    )
    return values


def _describe_parallel_trial(options: PowerOptions) -> dict[str, str]:
    values = {"Visits": _format_numbers(options.times)}
    if options.outcome_type == "continuous":
        values["Residual SD"] = f"{options.residual_sd:.3g}"
    if options.clinics or options.clinics_per_arm:
        values |= _describe_clustering(options)
    if len(options.times) > 2:
        values["Dropout per visit"] = ", ".join(f"{100 * rate:.3g}%" for rate in options.dropout)
    return values


def _describe_costs(options: PowerOptions) -> dict[str, str]:
    if options.saving is None or options.solve == "effect":
        return {}
    return {"Full saving": f"{100 * options.saving:g}%"}
