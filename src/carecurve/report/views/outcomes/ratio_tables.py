"""The tables of rates and risks, for count and binary outcomes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from carecurve.report.blocks import Block, ReportTable, Section
from carecurve.report.cells import (
    EMPTY_CELL,
    format_estimate_cell,
    get_point_estimate,
)
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_number, format_p_value
from carecurve.results.rounding import format_rounded, transform_estimate

if TYPE_CHECKING:
    from carecurve.report.views.outcomes.view import OutcomeView

COUNT_MODEL_NAMES = {"poisson_mixed": "Poisson", "negative_binomial_mixed": "Negative binomial"}


def build_ratio_sections(view: OutcomeView) -> list[Section]:
    """Return the sections that apply to the outcome type of `view`."""
    if view.link == "log":
        return [_build_rate_section(view), _build_count_model_section(view)]
    return [_build_risk_section(view)] if view.is_logit else []


def _list_by_arm(view: OutcomeView, term: str, **labels: object) -> list[Estimate]:
    """Return each program arm's rows of `term` by time, then its average."""
    return [
        row
        for verdict in view.main_verdicts
        for name in (term, f"average_{term}")
        for row in view.record.find(name, arm=verdict.arm, **labels)
    ]


def _describe_adjustment(view: OutcomeView) -> str:
    if not view.has_baseline:
        return ""
    if view.options.randomized:
        return " Comparisons are adjusted for baseline."
    return " Comparisons are net of the gap between the arms at baseline."


def _build_rate_section(view: OutcomeView) -> Section:
    control = str(view.options.control)

    def format_rate(arm: str | None, time: float | None) -> str:
        return format_number(get_point_estimate(view.record.find("rate", arm=arm, time=time)))

    ratios = _list_by_arm(view, "rate_ratio")
    rows = [
        [
            str(row.arm),
            view.format_time_cell(row.time) or "Pooled",
            format_rate(row.arm, row.time),
            format_rate(control, row.time),
            format_estimate_cell([row]),
            format_p_value(row.p_value),
        ]
        for row in ratios
    ]
    if view.has_baseline:
        for verdict in reversed(view.main_verdicts):
            rates = [format_rate(arm, 0) for arm in (verdict.arm, control)]
            index = next((i for i, row in enumerate(rows) if row[0] == verdict.arm), len(rows))
            rows.insert(index, [str(verdict.arm), "0", *rates, EMPTY_CELL, EMPTY_CELL])
    header = [
        "Arm",
        view.time_label,
        "Rate",
        "Control rate",
        f"Fitted ratio ({view.interval_label})",
        "p",
    ]
    unit = f"unit of {view.options.exposure}" if view.options.exposure else "row"
    caption = f"Rates are events per {unit}, over all patients.{_describe_adjustment(view)}"
    if view.primary_model != "visits":
        caption += " Ratios by time follow the fitted curve."
    table = ReportTable(header, rows, label_column_count=2, caption=caption)
    blocks: list[Block] = [*view.build_inconclusive_messages(), table] if ratios else []
    return Section("Rates and rate ratios", blocks)


def _build_count_model_section(view: OutcomeView) -> Section:
    rows = [
        [
            COUNT_MODEL_NAMES[method],
            str(row.arm),
            format_estimate_cell([row]),
            format_number(round(model.patient_variance**0.5, 4)),
            format_number(model.overdispersion),
            format_number(model.log_likelihood),
        ]
        for method, model in view.diagnostics.count_models.items()
        for row in view.record.find("conditional_rate_ratio", method=method)
    ]
    header = ["Model", "Arm", "Rate ratio", "Patient SD", "Overdispersion", "Log likelihood"]
    introduction = (
        "These mixed models give the rate ratio for a given patient, and show how much patients "
        "and periods vary. They do not decide the verdict. If the overdispersion is above 0, the "
        "Poisson model's interval is too narrow."
    )
    caption = f"With {view.interval_label}s that assume each model. The SD is of the log rate."
    if view.sample.cluster_count:
        caption = (
            "The models ignore clusters, so they have no intervals. The SD is of the log rate."
        )
    table = ReportTable(header, rows, label_column_count=2, caption=caption)
    blocks: list[Block] = [*view.build_inconclusive_messages(), introduction, table] if rows else []
    return Section("Mixed models of the counts", blocks, topic="sensitivity")


def _build_risk_section(view: OutcomeView) -> Section:
    rows = []
    for difference in _list_by_arm(view, "risk_difference", method=view.primary_model):
        prefix = "average_" if difference.time is None else ""
        labels = {"arm": difference.arm, "time": difference.time, "method": difference.method}
        points, interval = format_rounded(transform_estimate(difference, 100))
        ratios = [
            format_estimate_cell(view.record.find(prefix + term, **labels))
            for term in ("risk_ratio", "odds_ratio")
        ]
        time = view.format_time_cell(difference.time) or "Average"
        rows.append([str(difference.arm), time, f"{points} ({interval})", *ratios])
    header = ["Arm", view.time_label, "Risk difference, % points", "Risk ratio", "Odds ratio"]
    caption = (
        f"The chance that {view.options.outcome} is {view.diagnostics.event_label}, over all "
        f"patients, with {view.interval_label}s.{_describe_adjustment(view)}"
    )
    table = ReportTable(header, rows, label_column_count=2, caption=caption)
    blocks: list[Block] = [*view.build_inconclusive_messages(), table] if rows else []
    return Section("Risk differences and ratios", blocks)
