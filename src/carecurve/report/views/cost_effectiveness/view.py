"""`CostEffectivenessView`, with its first page, tables and methods paragraph."""

from typing import Self

from carecurve.analyses.cost_effectiveness.options import CostEffectivenessOptions
from carecurve.analyses.cost_effectiveness.verdicts import format_conclusion
from carecurve.analyses.cost_effectiveness.wording import (
    format_amount,
    format_ratio,
    format_threshold,
    get_currency_formatter,
)
from carecurve.report.blocks import Plot, ReportTable, Section
from carecurve.report.cells import format_label
from carecurve.report.executive_summary import (
    KeyFigure,
    SummaryCard,
    build_key_figure,
    format_arm_subject,
)
from carecurve.report.suppression.longitudinal import SampleSuppressor
from carecurve.report.views.longitudinal import LongitudinalView
from carecurve.report.views.savings import convert_to_saving
from carecurve.results.diagnostics.cost_effectiveness import CostEffectivenessDiagnostics
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_duration, format_number, format_probability
from carecurve.results.record import ResultRecord
from carecurve.results.rounding import StepFormatter, format_rounded, format_rounded_number
from carecurve.results.verdicts import Verdict

ADJUSTMENT_SENTENCE = (
    "The arms were not declared randomized. The result assumes that they would have had the same "
    "costs and health without the program, after any adjustment for baseline values and covariates."
)
STATUS_BY_PATTERN = {
    "cost_effective": "Cost-effective",
    "not_cost_effective": "Not cost-effective",
    "trade_off": "Trade-off",
    "no_clear_effect": "Uncertain",
}


def _format_cell(row: Estimate, format_value: StepFormatter = format_rounded_number) -> str:
    return "{} ({})".format(*format_rounded(row, format_value))


class CostEffectivenessView(LongitudinalView[CostEffectivenessOptions]):
    """The view of a `cost-effectiveness` result."""

    title = "Cost-effectiveness"
    options_model = CostEffectivenessOptions
    published_terms = (
        "increment*",
        "icer",
        "net_benefit*",
        "probability_cost_effective*",
        "mean_*",
    )

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.diagnostics = CostEffectivenessDiagnostics.model_validate(record.diagnostics)
        self.format_money = get_currency_formatter(self.options.currency)

    def get_row(self, term: str, arm: str | None, method: str = "adjusted") -> Estimate:
        return self.record.get(term, arm=arm, method=method)

    def list_curve(self, term: str, arm: str) -> list[tuple[float, Estimate]]:
        """Return the estimates of `term` with their thresholds."""
        return [
            (float(row.term[len(term) + 1 : -1]), row)
            for row in self.record.estimates
            if row.term.startswith(f"{term}[") and row.arm == arm
        ]

    def suppress_small_counts(self) -> Self:
        suppressor = SampleSuppressor(self.sample, self.diagnostics.checks)
        changes = {"checks": suppressor.suppress_checks(), "uncorrected_covariances": {}}
        estimates = [
            row
            for row in self.record.estimates
            if not (row.term.startswith("mean_") and suppressor.is_small_cell(row))
        ]
        diagnostics = self.diagnostics.model_copy(update=changes)
        return type(self)(
            suppressor.suppress_record(self.record, estimates, self.verdicts, diagnostics)
        )

    def build_plots(self) -> list[Plot]:
        from carecurve.report.views.cost_effectiveness.plots import build_economic_plots

        return build_economic_plots(self)

    def _build_summary_card(self, verdict: Verdict) -> SummaryCard:
        arm = str(verdict.arm)
        threshold, currency = self.options.threshold, self.options.currency
        summary = self.diagnostics.ratios[arm]
        ratio_label = "Cost per QALY gained"
        if summary.quadrant == "cheaper and worse":
            ratio_label = "Saving per QALY lost"
        cost_label = "Added cost per patient"
        cost = self.get_row("incremental_cost", arm)
        if (cost.estimate or 0) < 0:
            cost_label = "Saving per patient"
            cost = convert_to_saving(cost)
        figures = [
            build_key_figure(cost_label, cost, self.format_money),
            build_key_figure("QALYs gained per patient", self.get_row("incremental_qaly", arm)),
            KeyFigure(ratio_label, *format_ratio(self.get_row("icer", arm), summary, currency)),
        ]
        if threshold is not None:
            probability = self.get_row("probability_cost_effective", arm).estimate or 0
            net_benefit = self.get_row("net_benefit", arm)
            figures += [
                build_key_figure("Net benefit per patient", net_benefit, self.format_money),
                KeyFigure("Chance that it is cost-effective", format_probability(probability)),
            ]
        subject = format_arm_subject(arm)
        return SummaryCard(
            format_conclusion(verdict.pattern, subject, self.arms[0], threshold, currency),
            figures=figures,
            status=STATUS_BY_PATTERN.get(verdict.pattern, format_label(verdict.pattern)),
            next_step="Pass --threshold to judge value for money." if threshold is None else "",
        )

    def _describe_scope(self) -> str:
        years = self.diagnostics.horizon_years
        horizon = f" Costs and QALYs cover {format_duration(years, 'years')}." if years else ""
        return super()._describe_scope() + horizon

    def _list_trust_sentences(self) -> list[str]:
        return super()._list_trust_sentences() if self.options.randomized else [ADJUSTMENT_SENTENCE]

    def _define_key_figures(self) -> str:
        text = (
            "A quality-adjusted life year (QALY) is one year in full health. Dominant means "
            "cheaper and better, and dominated means costlier and worse."
        )
        if self.options.threshold is None:
            return text
        price = format_threshold(self.options.threshold, self.options.currency)
        return f"{text} Net benefit is the QALYs gained, valued at {price}, minus the added cost."

    def _build_analysis_sections(self) -> list[Section]:
        sections = [
            Section(
                "Increments", [*self.build_inconclusive_messages(), self._tabulate_increments()]
            ),
            Section("Means per patient", self._tabulate_means()),
            Section("By willingness to pay", self._tabulate_curve(), is_plotted=True),
            self._build_checks_section(self.diagnostics.checks),
            self._build_sample_section(),
        ]
        return (
            [*sections, self._build_patients_by_time_section()]
            if self.options.utility
            else sections
        )

    def _tabulate_increments(self) -> ReportTable:
        rows = [
            [
                arm,
                format_label(method),
                _format_cell(self.get_row("incremental_cost", arm, method), self.format_money),
                _format_cell(self.get_row("incremental_qaly", arm, method)),
            ]
            for arm in self.arms[1:]
            for method in ("adjusted", "unadjusted")
        ]
        caption = f"Per patient against {self.arms[0]}, with 95% intervals. Adjusted is primary."
        return ReportTable(["Arm", "Method", "Added cost", "QALYs gained"], rows, 2, caption)

    def _tabulate_means(self) -> list[ReportTable]:
        rows = [
            [
                str(cost.arm),
                format_amount(cost.estimate or 0, self.options.currency),
                format_number(qaly.estimate),
            ]
            for cost, qaly in zip(self.record.find("mean_cost"), self.record.find("mean_qaly"))
        ]
        return [ReportTable(["Arm", "Cost", "QALYs"], rows, caption="Unadjusted.")] if rows else []

    def _tabulate_curve(self) -> list[ReportTable]:
        rows = [
            [
                arm,
                self.format_money(threshold, 1),
                _format_cell(net_benefit, self.format_money),
                format_probability(probability.estimate or 0),
            ]
            for arm in self.arms[1:]
            if arm not in self.inconclusive_arms
            for (threshold, net_benefit), (_, probability) in zip(
                self.list_curve("net_benefit", arm)[::2],
                self.list_curve("probability_cost_effective", arm)[::2],
            )
        ]
        header = ["Arm", "Per QALY", "Net benefit (95% interval)", "Chance cost-effective"]
        return [ReportTable(header, rows)] if rows else []

    def _list_methods_sentences(self) -> list[str]:
        options = self.options
        sentences = []
        if options.utility:
            sentences.append("QALYs were the area under each patient's line of utilities.")
        if options.discount_rate:
            rate = f"{100 * options.discount_rate:g}%"
            sentences.append(
                f"Costs and QALYs after the first year were discounted at {rate} a year."
            )
        adjustment = ", each adjusted for its own baseline" if self.diagnostics.has_baseline else ""
        sentences.append(f"Total costs and QALYs were compared by linear regression{adjustment}.")
        sentences += self.list_covariate_sentences(is_held_at_baseline=True)
        if options.complete_cases:
            sentences.append("Only patients with complete data were analyzed.")
        elif self.diagnostics.has_missing_values:
            sentences.append(
                "Missing values were predicted from each patient's earlier values by sequential "
                "regression, assuming that they were missing at random."
            )
        unit = "cluster" if self.sample.cluster_count else "patient"
        return [
            *sentences,
            f"The joint covariance was a sandwich estimate by {unit}, with a small-sample "
            "correction. The interval of the ratio is Fieller's.",
            self.format_multiplicity_sentence(),
        ]
