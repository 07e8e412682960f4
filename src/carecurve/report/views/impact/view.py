"""`ImpactView`, with its design sections, methods paragraph and executive summary."""

from typing import Self

from carecurve.analyses.impact.options import ImpactOptions
from carecurve.report.blocks import Plot, ReportTable, Section
from carecurve.report.cells import format_count, format_label
from carecurve.report.executive_summary import SummaryCard
from carecurve.report.views.base import AnalysisView
from carecurve.report.views.impact.first_page import (
    build_impact_card,
    build_utilization_table,
    list_impact_trust_sentences,
)
from carecurve.report.views.impact.suppression import suppress_impact_record
from carecurve.report.views.impact.tables import build_estimate_sections, build_exit_section
from carecurve.report.views.panel import build_dollar_table, build_member_table
from carecurve.report.views.savings import define_savings_figures
from carecurve.results.diagnostics.impact import ImpactDiagnostics, ImpactSample
from carecurve.results.formatting import format_dollars, format_duration, format_number
from carecurve.results.record import ResultRecord
from carecurve.results.settings import restore_options
from carecurve.results.verdicts import Verdict


class ImpactView(AnalysisView):
    """The view of an `impact` result."""

    title = "Program impact"
    published_terms = (
        "*pmpm*",
        "average_ratio",
        "regression_to_mean",
        "member_months*",
        "total_difference*",
        "break_even_fee",
        "program_cost",
        "net_difference",
        "return_on_investment",
        "minimum_detectable_difference",
        "hidden_bias_to_overturn",
        "actual_rate*",
        "expected_rate*",
        "rate_difference*",
        "mortality*",
        "lapse*",
    )
    withheld_terms = ("fee_months",)

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.options = restore_options(ImpactOptions, record.settings)
        self.sample = ImpactSample.model_validate(record.sample)
        self.diagnostics = ImpactDiagnostics.model_validate(record.diagnostics)
        self.program_arm = str(self.verdicts[0].arm)
        self.is_inconclusive = self.verdicts[0].pattern == "inconclusive"

    def list_qualifiers(self, term: str) -> list[str]:
        """Return the bracketed parts of the terms of the form `term[qualifier]`."""
        prefix = f"{term}["
        return [
            row.term[len(prefix) : -1]
            for row in self.record.estimates
            if row.term.startswith(prefix)
        ]

    def suppress_small_counts(self) -> Self:
        return type(self)(suppress_impact_record(self))

    def build_plots(self) -> list[Plot]:
        from carecurve.report.views.impact.plots import build_impact_plots

        return build_impact_plots(self)

    def _build_analysis_sections(self) -> list[Section]:
        diagnostics = self.diagnostics
        funnel = [
            build_member_table(diagnostics.enrollee_steps, "Enrollees"),
            build_member_table(diagnostics.candidate_steps, "Comparison members"),
        ]
        sample_sizes = (
            "After weighting, the comparison has an effective size of "
            f"{format_count(diagnostics.effective_sample_size)} members. Enrollees with under 12 "
            f"months of history: {format_count(self.sample.short_history_count)}."
        )
        dollars = build_dollar_table(diagnostics.dollar_steps)
        return [
            self._build_checks_section(diagnostics.checks),
            Section("Size of the comparison", [sample_sizes], topic="design"),
            Section("Selection funnel", funnel, topic="design", is_plotted=True),
            *build_estimate_sections(self),
            build_exit_section(self),
            Section("Balance", [self._build_balance_table()], is_detail=True, topic="design"),
            Section("Reconciliation of dollars", [dollars], is_detail=True, topic="design"),
        ]

    def _build_balance_table(self) -> ReportTable:
        rows = [
            [
                format_label(row.feature),
                *(
                    "-" if value is None else format_number(round(value, 2), 2)
                    for value in (
                        row.enrollee_mean,
                        row.candidate_mean,
                        row.comparison_mean,
                        row.difference_before,
                        row.difference_after,
                    )
                ),
            ]
            for row in self.diagnostics.balance
        ]
        header = ["Feature", "Enrollees", "Candidates", "Weighted", "Before", "After"]
        caption = "Means, then the standardized difference before and after weighting."
        return ReportTable(header, rows, caption=caption)

    def _list_methods_sentences(self) -> list[str]:
        options = self.options
        window = self.diagnostics.selection_window
        design = (
            f"on the previous {format_duration(window, 'months')} of claims. Their follow-up cost "
            "was multiplied by the ratio of enrollee to comparison cost in the 18 months before "
            "that selection window"
        )
        if self.diagnostics.estimator == "history_balanced":
            design = f"on up to {max(window, 24)} months of claims"
        sentences = [
            f"We followed each enrollee for up to {options.horizon} covered months, using "
            f"{options.amount} amounts. A stay or emergency visit that began on or before the "
            "index date counted as history.",
            "The comparison was the covered members not yet in the program on the same dates, "
            f"weighted by entropy balancing exactly on calendar month, on coverage, and {design}.",
            "The effect on comparison members who enrolled later was removed from their cost.",
            "Intervals are 95%. They allow for the estimated weights, for reused members and for "
            "a systematic error with an SD of 2.5% of the expected cost.",
        ]
        if options.covariates:
            sentences.append(f"The weights also balanced {', '.join(options.covariates)}.")
        if options.cap:
            sentences.append(
                f"Costs were capped at {format_dollars(options.cap)} per member and year."
            )
        if options.price_year:
            sentences.append(f"Dollars are in the prices of {options.price_year}.")
        return sentences

    def _build_summary_card(self, verdict: Verdict) -> SummaryCard:
        return build_impact_card(self, verdict)

    def _describe_scope(self) -> str:
        roster, *exclusions, analyzed = self.diagnostics.enrollee_steps
        scope = f"{format_label(format_count(analyzed.member_count))} enrollees"
        if exclusions:
            scope += f" of {format_count(roster.member_count)} on the roster"
        horizon = format_duration(self.options.horizon, "months")
        scope += f", each followed for up to {horizon}. Costs are {self.options.amount} amounts"
        if self.options.paid_through:
            scope += f", for services through {self.options.paid_through}"
        return f"{scope}."

    def _build_first_page_table(self) -> ReportTable | None:
        return build_utilization_table(self)

    def _list_trust_sentences(self) -> list[str]:
        return list_impact_trust_sentences(self)

    def _define_key_figures(self) -> str:
        member_months = format_number(self.record.get("member_months").estimate)
        definitions = define_savings_figures(bool(self.record.find("return_on_investment")))
        return f"Totals cover the {member_months} member months observed. {definitions}"
