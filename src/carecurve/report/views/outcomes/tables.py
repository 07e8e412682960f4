"""The tables of an `outcomes` result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from carecurve.report.blocks import Block, ReportTable, Section
from carecurve.report.cells import (
    EMPTY_CELL,
    format_estimate_cell,
    format_label,
    get_point_estimate,
)
from carecurve.report.views.outcomes.methods import MODEL_NAMES, describe_covariance
from carecurve.report.views.outcomes.ratio_tables import build_ratio_sections
from carecurve.report.views.outcomes.scales import convert_for_display, get_effect_noun
from carecurve.report.views.outcomes.subgroup_tables import build_subgroup_section
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import (
    format_interval,
    format_number,
    format_p_value,
    format_percent,
)

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

LINK_SCALES = {"logit": "log odds", "log": "log rates"}
RATIO_SUMMARY_TERMS = ("average_risk_difference", "average_risk_ratio", "average_odds_ratio")
MAX_DISPLAYED_DF = 9_999


def build_outcome_sections(view: OutcomeView) -> list[Section]:
    """Return the sections of estimates."""
    overall_estimates = [
        row
        for row in view.record.estimates
        if row.subgroup is None and row.time is None and row.term not in RATIO_SUMMARY_TERMS
    ]
    sections = [
        *build_ratio_sections(view),
        _build_estimates_section(view, overall_estimates),
        _build_effect_by_time_section(view),
        _build_contrast_section(view),
    ]
    if view.options.model == "all":
        sections.append(_build_model_comparison_section(overall_estimates))
    return [*sections, build_subgroup_section(view)]


def _build_estimates_section(view: OutcomeView, estimates: list[Estimate]) -> Section:
    options = view.options
    scale = LINK_SCALES.get(view.link, f"units of {options.outcome}")
    if view.primary_model == "kendall":
        scale = "tau"
    introduction = (
        f"{format_label(MODEL_NAMES[view.primary_model])}, with "
        f"{describe_covariance(view)}. Effects are arm minus "
        f"{options.control}, in {scale}; {options.better} is better."
    )
    shown_estimates = [
        row
        for row in estimates
        if row.method == view.primary_model
        and not row.term.startswith("average_effect[")
        and (row.term != "catch_up_time" or _is_catch_up_meaningful(view, row))
    ]
    has_df = any(row.df is not None for row in shown_estimates)
    rows = [
        [
            _format_term(row.term),
            row.arm or "",
            format_number(row.estimate),
            format_number(row.std_error),
            format_interval(row),
            *([_format_df(row.df)] if has_df else []),
            format_p_value(row.p_value),
        ]
        for row in shown_estimates
    ]
    header = [
        "Term",
        "Arm",
        "Estimate",
        "SE",
        view.interval_label,
        *(["df"] if has_df else []),
        "p",
    ]
    table = ReportTable(header, rows, label_column_count=2)
    return Section("Estimates", [*view.build_inconclusive_messages(), introduction, table])


def _is_catch_up_meaningful(view: OutcomeView, catch_up_time: Estimate) -> bool:
    """Return whether there is a significant initial effect that later reaches zero.

    Diverging trajectories also intersect, but before the initial period.
    """
    if catch_up_time.arm in view.inconclusive_arms:
        return False
    effect = view.find_first("initial_effect", arm=catch_up_time.arm, method=catch_up_time.method)
    p_value = None if effect is None else effect.p_value
    is_significant = p_value is not None and p_value < view.options.alpha
    return is_significant and (catch_up_time.estimate or 0) > view.initial_period


def _format_term(term: str) -> str:
    """Return the label of `term`. A column name after "[" or ":" is unchanged."""
    if term == "catch_up_time":
        return "Catch-up time"
    prefix, separator, column_name = term.partition("[" if "[" in term else ":")
    return format_label(prefix) + separator + column_name


def _format_df(df: float | None) -> str:
    if df is not None and df >= MAX_DISPLAYED_DF + 1:
        return f">{MAX_DISPLAYED_DF:,}"
    return format_number(df, 2)


def _build_effect_by_time_section(view: OutcomeView) -> Section:
    if view.link == "log":
        return Section("Effect over time", [])  # The table of rates has these effects as ratios.
    header = ["Arm", view.time_label, f"Effect ({view.interval_label})", "p"]
    if view.is_logit:
        header += [f"Chance of {view.diagnostics.event_label}", "Effect in % points"]
    rows = []
    for effect in view.record.find("effect", method=view.primary_model):
        row = [
            str(effect.arm),
            view.format_time_cell(effect.time),
            format_estimate_cell([effect]),
            format_p_value(effect.p_value),
        ]
        if view.is_logit:
            row += _build_probability_cells(view, effect)
        rows.append(row)
    tables = [ReportTable(header, rows, label_column_count=2)] if rows else []
    return Section("Effect over time", tables, topic="duration")


def _build_probability_cells(view: OutcomeView, effect: Estimate) -> list[str]:
    labels = {"time": effect.time, "method": effect.method}
    probabilities = [
        get_point_estimate(view.record.find("probability", arm=arm, **labels))
        for arm in (effect.arm, view.options.control)
    ]
    differences = view.record.find("probability_difference", arm=effect.arm, **labels)
    return [
        EMPTY_CELL if None in probabilities else " vs ".join(map(format_percent, probabilities)),
        format_estimate_cell(differences, _format_percentage_points),
    ]


def _format_percentage_points(difference: float | None) -> str:
    return EMPTY_CELL if difference is None else f"{100 * difference:.0f}"


def _build_contrast_section(view: OutcomeView) -> Section:
    rows = [
        [
            row.term.partition("[")[2].removesuffix("]"),
            view.format_time_cell(row.time) or "Average",
            format_estimate_cell([convert_for_display(view, row)]),
            format_p_value(row.p_value),
        ]
        for row in view.record.estimates
        if row.subgroup is None and row.term.startswith(("effect[", "average_effect["))
    ]
    header = ["Contrast", view.time_label, f"{get_effect_noun(view)} ({view.interval_label})", "p"]
    caption = "Secondary comparisons, not adjusted for their number."
    table = ReportTable(header, rows, label_column_count=2, caption=caption)
    blocks: list[Block] = [*view.build_inconclusive_messages(), table] if rows else []
    return Section("Contrasts between arms", blocks)


def _build_model_comparison_section(estimates: list[Estimate]) -> Section:
    rows = [
        [
            str(row.method),
            format_label(row.term),
            str(row.arm),
            format_estimate_cell([row]),
            format_p_value(row.p_value),
        ]
        for row in estimates
        if "effect" in row.term or row.term == "tau_difference"
    ]
    table = ReportTable(["Model", "Term", "Arm", "Estimate", "p"], rows, label_column_count=3)
    return Section("Models side by side", [table])
