"""`CostView`, with its methods paragraph, executive summary and suppression."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from carecurve.analyses.costs.contrasts import AVERAGE_TERMS, CURVE_TERMS
from carecurve.analyses.costs.options import CostOptions
from carecurve.analyses.costs.period_labels import PeriodLabels
from carecurve.report.blocks import Plot, Section
from carecurve.report.cells import format_label
from carecurve.report.executive_summary import SummaryCard
from carecurve.report.suppression.longitudinal import SampleSuppressor
from carecurve.report.suppression.schemas import select_fields
from carecurve.report.views.costs import suppression
from carecurve.report.views.costs.first_page import build_cost_card
from carecurve.report.views.costs.methods import list_cost_methods
from carecurve.report.views.costs.tables import build_cost_sections
from carecurve.report.views.longitudinal import LongitudinalView
from carecurve.report.views.savings import PMPM_UNIT, convert_to_saving, define_savings_figures
from carecurve.report.views.trend_bounds import list_breakdown_sentences
from carecurve.results.diagnostics.costs import CostDiagnostics
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_duration, format_number
from carecurve.results.record import ResultRecord
from carecurve.results.rounding import transform_estimate
from carecurve.results.verdicts import Verdict


class CostView(LongitudinalView[CostOptions]):
    """The view of a `costs` result."""

    title = "Costs"
    options_model = CostOptions
    published_terms = suppression.PUBLISHED_TERMS
    withheld_terms = suppression.WITHHELD_TERMS

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.diagnostics = CostDiagnostics.model_validate(record.diagnostics)
        self.primary_method = self.diagnostics.primary_method
        # The terms on the scale of `options.trend`, which the totals also use.
        self.curve_term = CURVE_TERMS[self.options.trend]
        self.average_term = AVERAGE_TERMS[self.options.trend]
        curve = record.find(self.curve_term, method=self.primary_method)
        follow_up_times = self.diagnostics.follow_up_times or sorted(
            {row.time or 0 for row in curve}
        )
        self.periods = PeriodLabels(
            follow_up_times, self.diagnostics.period_ends or [], self.options
        )
        self.cost_unit = PMPM_UNIT if self.periods.months_per_cost_unit else self.periods.cost_unit
        """The unit of `convert_costs`."""
        self.summary_term = self.average_term
        self.summary_unit = self.cost_unit
        if all(record.find("average_pmpm_difference", arm=arm) for arm in self.arms[1:]):
            self.summary_term = "average_pmpm_difference"
            self.summary_unit = PMPM_UNIT

    def convert_costs(self, estimates: Iterable[Estimate]) -> list[Estimate]:
        """Return costs per period as costs per month, if the length of a period is known."""
        scale = 1 / (self.periods.months_per_cost_unit or 1)
        return [
            row if row.term == "average_pmpm_difference" else transform_estimate(row, scale)
            for row in estimates
        ]

    def find_costs(self, term: str, **labels: object) -> list[Estimate]:
        """Return the matches of `ResultRecord.find` in `cost_unit`."""
        return self.convert_costs(self.record.find(term, **labels))

    def find_savings(self, term: str, **labels: object) -> list[Estimate]:
        """Return the differences of `find_costs` as savings."""
        return list(map(convert_to_saving, self.find_costs(term, **labels)))

    @property
    def time_label(self) -> str:
        return "Period" if self.periods.has_durations else super().time_label

    def format_time_cell(self, time: float | None) -> str:
        times = self.sample.patients_by_time.times
        if time is None or not self.periods.has_durations:
            return super().format_time_cell(time)
        if time in times and time < min(self.periods.follow_up_times, default=0):
            return f"Baseline {times.index(time) + 1}"
        return format_label(self.periods.format_period(time))

    def suppress_small_counts(self) -> Self:
        suppressor = SampleSuppressor(self.sample, self.diagnostics.checks)
        balance = self.diagnostics.balance
        diagnostics = select_fields(
            self.diagnostics,
            suppression.PUBLISHED_DIAGNOSTICS,
            checks=suppressor.suppress_checks(),
            balance=balance and suppression.suppress_balance(balance, self.sample.patients_by_arm),
        )
        estimates = suppression.suppress_cost_estimates(
            self.record, suppressor, self.sample.patients_by_arm
        )
        record = suppressor.suppress_record(self.record, estimates, self.verdicts, diagnostics)
        return type(self)(record)

    def _define_check_unit(self) -> list[str]:
        if not self.diagnostics.checks or self.periods.cost_unit == self.cost_unit:
            return []
        return [f"The checks quote dollars {self.periods.cost_unit}."]

    def _build_analysis_sections(self) -> list[Section]:
        checks = self._build_checks_section(self.diagnostics.checks)
        return [
            *build_cost_sections(self),
            replace(checks, blocks=[*self._define_check_unit(), *checks.blocks]),
            self._build_sample_section(),
            self._build_patients_by_time_section(),
        ]

    def build_plots(self) -> list[Plot]:
        from carecurve.report.views.costs.plots import build_cost_plots

        return build_cost_plots(self)

    def _list_methods_sentences(self) -> list[str]:
        return list_cost_methods(self)

    def _build_summary_card(self, verdict: Verdict) -> SummaryCard:
        return build_cost_card(self, verdict)

    def _describe_scope(self) -> str:
        sentences = [super()._describe_scope()]
        if self.periods.has_durations:
            duration = format_duration(self.periods.period_ends[-1], self.options.time_unit)
            sentences.append(f"Follow-up is up to {duration}.")
        if self.verdicts:
            sentences.append(f"The comparison arm is {self.options.control}.")
        return " ".join(sentences)

    def _list_trust_sentences(self) -> list[str]:
        return [*super()._list_trust_sentences(), *list_breakdown_sentences(self)]

    def _define_key_figures(self) -> str:
        sentences = [self.periods.define_period()] if self.summary_unit != PMPM_UNIT else []
        member_months = self.find_conclusive("member_months")
        if len(member_months) == 1:
            count = format_number(member_months[0].estimate)
            sentences.append(f"Totals cover the {count} member months observed.")
        elif self.record.find("total_difference"):
            sentences.append("Totals cover the time for which each arm's members were observed.")
        elif self.record.find("cumulative_difference"):
            sentences.append("Totals are for one member who stays enrolled throughout.")
        if self.record.find("total_difference") and isinstance(self.sample.patient_count, str):
            sentences.append("For privacy, they are scaled to the rounded number of members.")
        if any(check.status == "warning" for check in self.diagnostics.checks):
            sentences += self._define_check_unit()
        has_return = bool(self.find_conclusive("return_on_investment"))
        return " ".join(filter(None, [*sentences, define_savings_figures(has_return)]))
