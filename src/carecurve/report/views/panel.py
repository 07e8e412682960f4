"""The view of the `panel` analysis."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from carecurve.claims.options import ClaimsOptions
from carecurve.report.blocks import ReportTable, Section
from carecurve.report.cells import EMPTY_CELL, format_count, format_label
from carecurve.report.suppression.schemas import (
    mask_totals,
    suppress_dollar_steps,
    suppress_member_steps,
)
from carecurve.report.views.base import AnalysisView
from carecurve.results.diagnostics.panel import DollarStep, MemberStep, PanelDiagnostics
from carecurve.results.formatting import format_dollars
from carecurve.results.record import ResultRecord
from carecurve.results.sample import Sample
from carecurve.results.schema import convert_to_json_types
from carecurve.results.settings import restore_options


class PanelView(AnalysisView):
    """The view of a `panel` result: the reconciliation of members and dollars."""

    title = "From claims to panel"

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.options = restore_options(ClaimsOptions, record.settings)
        self.sample = Sample.model_validate(record.sample)
        self.diagnostics = PanelDiagnostics.model_validate(record.diagnostics)

    def suppress_small_counts(self) -> Self:
        diagnostics = PanelDiagnostics(
            member_steps=suppress_member_steps(self.diagnostics.member_steps),
            dollar_steps=suppress_dollar_steps(self.diagnostics.dollar_steps),
        )
        record = replace(
            self.record,
            sample=convert_to_json_types(Sample(**mask_totals(self.sample))),
            diagnostics=convert_to_json_types(diagnostics),
        )
        return type(self)(record)

    def _build_analysis_sections(self) -> list[Section]:
        return [
            Section("Members", [build_member_table(self.diagnostics.member_steps, "Members")]),
            Section("Dollars", [build_dollar_table(self.diagnostics.dollar_steps)]),
        ]

    def _describe_scope(self) -> str:
        first, *_, last = self.diagnostics.member_steps
        return (
            f"The panel has {format_count(last.member_count)} of the "
            f"{format_count(first.member_count)} members {first.step}."
        )

    def _list_methods_sentences(self) -> list[str]:
        options = self.options
        sentences = [
            f"We summed {options.amount} amounts by date of service into {options.period}-month "
            "periods counted from each member's index date, on enrolled days only and net of "
            "reversals."
        ]
        if options.paid_through:
            sentences.append(
                f"Follow-up was censored at {options.paid_through}, the last day with complete "
                "claims."
            )
        if options.cap:
            cap = format_dollars(options.cap)
            sentences.append(f"Costs were capped at {cap} per member and year.")
        if options.price_year:
            sentences.append(f"Dollars are in the prices of {options.price_year}.")
        return sentences


def build_member_table(steps: Iterable[MemberStep], header: str) -> ReportTable:
    """Return the table of a reconciliation of members, with `header` above the counts."""
    rows = [[format_label(step.step), format_count(step.member_count)] for step in steps]
    return ReportTable(["Step", header], rows)


def build_dollar_table(steps: Iterable[DollarStep]) -> ReportTable:
    """Return the table of a reconciliation of dollars."""
    rows = [
        [format_label(step.step), format_count(step.line_count), _format_cents(step.cents)]
        for step in steps
    ]
    return ReportTable(["Step", "Lines", "Dollars"], rows, caption="The steps add up to the cent.")


def _format_cents(cents: int | None) -> str:
    return EMPTY_CELL if cents is None else f"{cents / 100:,.2f}"
