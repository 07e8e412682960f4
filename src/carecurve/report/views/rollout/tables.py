"""The tables of a rollout."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from carecurve.report.blocks import Block, ReportTable, Section
from carecurve.report.cells import (
    EMPTY_CELL,
    NumberFormatter,
    format_count,
    format_estimate_cell,
    format_exclusions,
    format_label,
    format_time_value,
    list_distinct_values,
)
from carecurve.report.views.savings import format_rounded_dollars
from carecurve.report.views.trend_bounds import build_trend_bounds_section
from carecurve.results.diagnostics.rollout import Cohort
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import (
    format_dollars,
    format_interval,
    format_number,
    format_time_unit,
)

if TYPE_CHECKING:
    from carecurve.report.views.rollout.view import RolloutView

TITLE_BY_METHOD = {
    "robust": "Robust (primary)",
    "callaway_santanna": "Callaway-Sant'Anna",
    "mixed_model": "Model-based",
}
METHODS_CAPTION = (
    " Callaway-Sant'Anna assumes additive trends, and uses one baseline period. Its intervals are "
    "too narrow for cohorts of few clusters."
)
EVENT_CAPTION = (
    "Time 0 is the first treated period. Earlier times show the gap to the comparison, which "
    "should be near 0. Later times contain only the earlier cohorts."
)


def format_cohort(cohort: Cohort) -> str:
    """Return the start of `cohort`, as a date if the input has dates."""
    return cohort.start_date or format_time_value(cohort.start) or "Never"


def build_rollout_sections(view: "RolloutView") -> list[Section]:
    """Return the sections of estimates and of the sample."""

    def format_limits(bound: Estimate) -> str:
        return format_interval(view.convert_effect(bound), _get_formatter(view))

    return [
        Section("Overall", [_build_summary_table(view)]),
        Section("By time since the start", [_build_event_table(view)], topic="duration"),
        Section("By cohort", [_build_cohort_table(view)], topic="design"),
        Section("By subgroup", _build_subgroup_blocks(view), topic="subgroups"),
        build_trend_bounds_section(view, view.effect_label, format_limits),
        Section("Variance components", _build_variance_blocks(view), True, topic="methods"),
        Section("Who was included", _describe_rows(view), topic="design"),
    ]


def _get_formatter(view: "RolloutView") -> NumberFormatter:
    return format_dollars if view.labels.is_cost else format_number


def _format_effect(view: "RolloutView", matches: Sequence[Estimate]) -> str:
    if matches and matches[0].term.endswith("_difference"):
        return format_rounded_dollars(view.convert_effect(matches[0]))
    if matches and matches[0].term.endswith("ratio"):
        return format_estimate_cell(matches)
    return format_estimate_cell(list(map(view.convert_effect, matches)), _get_formatter(view))


def _build_summary_table(view: "RolloutView") -> ReportTable:
    title_by_term = {
        "average_effect": "Average over treated periods",
        "initial_effect": "First treated period",
        "growth_effect": f"Change per {format_time_unit(view.options.time_unit)}",
        "total_difference": "Total",
        "net_difference": "Total, net of the program's cost",
        "average_ratio": "Ratio to expected",
        "exposure_time_average": "Average over exposure times",
        "exposure_time_average_ratio": "Ratio, average over exposure times",
        "immediate_effect": "If constant from the start",
        "immediate_ratio": "Ratio, if constant from the start",
        "odds_ratio": "Odds ratio, if constant from the start",
    }
    methods = list_distinct_values(view.record.estimates, "method")
    rows = [
        [title, *(_format_effect(view, view.record.find(term, method=name)) for name in methods)]
        for term, title in title_by_term.items()
        if view.record.find(term)
    ]
    caption = f"{view.effect_label}, with 95% intervals."
    caption += METHODS_CAPTION if "callaway_santanna" in methods else ""
    return ReportTable(["", *(TITLE_BY_METHOD[name] for name in methods)], rows, caption=caption)


def _build_event_table(view: "RolloutView") -> ReportTable:
    band_by_time = {row.time: row for row in view.find_effects("effect_band")}
    counts = {row.time: row.patient_count for row in view.sample.counts_by_event_time}
    formatter = _get_formatter(view)
    rows = [
        [
            format_time_value(row.time),
            format_count(counts.get(row.time or 0)),
            format_estimate_cell([row], formatter),
            format_interval(band, formatter)
            if (band := band_by_time.get(row.time))
            else EMPTY_CELL,
        ]
        for row in view.find_effects("effect")
    ]
    time_title = (view.options.time_unit or "time").capitalize()
    header = [time_title, _get_count_title(view), view.effect_label, "Simultaneous band"]
    caption = EVENT_CAPTION.partition(" Earlier")[0] if view.options.randomized else EVENT_CAPTION
    return ReportTable(header, rows, caption=caption)


def _get_count_title(view: "RolloutView") -> str:
    return "Units" if view.aggregate_noun else "Patients"


def _build_cohort_table(view: "RolloutView") -> ReportTable:
    header = ["Start", _get_count_title(view), "Clusters", view.effect_label]
    rows = [
        [
            format_cohort(cohort),
            format_count(cohort.patient_count),
            format_count(cohort.cluster_count),
            _format_effect(view, view.record.find("cohort_effect", time=cohort.start)),
        ]
        for cohort in view.sample.cohorts
    ]
    indices = [index for index in range(4) if any(row[index] != EMPTY_CELL for row in rows)]
    header, *rows = ([row[index] for index in indices] for row in (header, *rows))
    return ReportTable(header, rows)


def _build_subgroup_blocks(view: "RolloutView") -> list[Block]:
    rows = [
        [
            view.format_subgroup(label),
            format_count(count),
            _format_effect(view, view.record.find("average_effect", subgroup=label)),
        ]
        for label, count in view.sample.patients_by_subgroup.items()
    ]
    header = ["Subgroup", f"Treated {_get_count_title(view).lower()}", view.effect_label]
    return [ReportTable(header, rows)] if rows else []


def _build_variance_blocks(view: "RolloutView") -> list[Block]:
    variances = view.diagnostics.variances
    rows = [[format_label(name), format_number(value)] for name, value in variances.items()]
    return [ReportTable(["Component", "Variance"], rows)] if rows else []


def _describe_rows(view: "RolloutView") -> list[Block]:
    sample = view.sample
    text = f"Rows used: {format_count(sample.rows_used)} of {format_count(sample.rows_read)}."
    if sample.excluded_row_counts:
        text += f" Excluded, by reason: {format_exclusions(sample.excluded_row_counts)}."
    return [text]
