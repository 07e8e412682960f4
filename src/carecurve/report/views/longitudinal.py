"""The base view of the analyses that compare arms over time."""

from functools import cached_property
from typing import Generic, TypeVar

from carecurve.data.options import PanelOptions
from carecurve.report.blocks import ReportTable, Section, StatusMessage
from carecurve.report.cells import (
    format_arm_counts,
    format_count,
    format_exclusions,
    format_label,
    format_time_value,
)
from carecurve.report.views.base import AnalysisView
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import round_to_whole
from carecurve.results.record import ResultRecord
from carecurve.results.sample import PanelSample
from carecurve.results.settings import restore_options

OptionsT = TypeVar("OptionsT", bound=PanelOptions)
RANDOMIZED_SENTENCE = "The arms were randomized, which is the strongest design."
PARALLEL_TRENDS_SENTENCE = (
    "The arms were not declared randomized. The result assumes that they would have followed the "
    "same trend without the program."
)


class LongitudinalView(AnalysisView, Generic[OptionsT]):
    """A view of a record whose sample is a `PanelSample`, and whose options are `options_model`."""

    options_model: type[OptionsT]

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.options = restore_options(self.options_model, record.settings)
        self.sample = PanelSample.model_validate(record.sample)

    @property
    def arms(self) -> list[str]:
        """The names of the arms, with the control first."""
        return list(self.sample.patients_by_arm)

    @property
    def time_label(self) -> str:
        """The header of a column of times."""
        return "Months" if self._is_monthly else format_label(self.options.time_unit or "time")

    @cached_property
    def _is_monthly(self) -> bool:
        """Whether the times are months that are stored as fractions of a year, such as 0.0833."""
        times = self.sample.patients_by_time.times
        return (
            self.options.time_unit == "years"
            and any(abs(time - round(time, 2)) > 1e-9 for time in times)
            and all(round_to_whole(12 * time) is not None for time in times)
        )

    @property
    def subgroup_verdict_texts(self) -> list[str]:
        """The verdicts about subgroups, as sentences."""
        return [
            self.format_verdict(verdict)
            for verdict in self.verdicts
            if verdict.subgroup is not None
        ]

    def format_time_cell(self, time: float | None) -> str:
        """Return `time` for a column with the header `time_label`."""
        if time is not None and self._is_monthly:
            months = round_to_whole(12 * time)
            time = 12 * time if months is None else months
        return format_time_value(time)

    def find_with_subgroups(self, term: str, method: str) -> list[Estimate]:
        """Return the estimates of `term` by `method`, for all patients and for each subgroup."""
        return [row for row in self.record.estimates if row.term == term and row.method == method]

    def build_inconclusive_messages(self) -> list[StatusMessage]:
        """Return the warnings that precede the estimates of `inconclusive_arms`."""
        text = "These estimates are not evidence of an effect, for the reason in the verdict."
        return [
            StatusMessage("warning", f"Inconclusive for {arm}", text)
            for arm in self.inconclusive_arms
        ]

    def format_inconclusive_caption(self) -> str:
        """Return the sentence that starts the caption of a plot of `inconclusive_arms`."""
        arms = " and ".join(map(str, self.inconclusive_arms))
        return f"Inconclusive for {arms}: a difference here is not evidence of an effect."

    def _build_sample_section(self) -> Section:
        sample = self.sample
        clusters = f" in {sample.cluster_count:,} clusters" if sample.cluster_count else ""
        paragraphs = [
            f"Patients: {format_count(sample.patient_count)}{clusters} "
            f"({format_arm_counts(sample.patients_by_arm)}). "
            f"Rows used: {format_count(sample.rows_used)} of {format_count(sample.rows_read)}."
        ]
        if sample.excluded_row_counts:
            exclusions = format_exclusions(sample.excluded_row_counts)
            paragraphs.append(f"Rows excluded, by reason: {exclusions}.")
        return Section("Who was included", paragraphs, topic="design")

    def _build_patients_by_time_section(self) -> Section:
        by_time = self.sample.patients_by_time
        rows = [
            [self.format_time_cell(time), *map(format_count, counts)]
            for time, counts in zip(by_time.times, zip(*by_time.patient_counts.values()))
        ]
        table = ReportTable([self.time_label, *by_time.patient_counts], rows)
        return Section("Patients at each time", [table], is_detail=True, topic="design")

    def _describe_scope(self) -> str:
        sample = self.sample
        clusters = f" in {sample.cluster_count:,} clusters" if sample.cluster_count else ""
        scope = f"{format_label(format_count(sample.patient_count))} patients{clusters}."
        if sample.excluded_row_counts:
            scope += f" Rows excluded, by reason: {format_exclusions(sample.excluded_row_counts)}."
        return scope

    def _list_trust_sentences(self) -> list[str]:
        if len(self.arms) < 2:
            return []
        return [RANDOMIZED_SENTENCE if self.options.randomized else PARALLEL_TRENDS_SENTENCE]

    def list_covariate_sentences(self, is_held_at_baseline: bool = False) -> list[str]:
        """Return the methods sentence on covariates, if there are any."""
        if not self.options.covariates:
            return []
        timing = ", with patient characteristics held at baseline" if is_held_at_baseline else ""
        return [f"Estimates were adjusted for {', '.join(self.options.covariates)}{timing}."]

    def format_multiplicity_sentence(self) -> str:
        """Return the methods sentence for verdicts that use Bonferroni's correction."""
        if len(self.verdicts) > 1:
            return "Intervals are 95% and unadjusted; verdicts used Bonferroni's correction."
        return "Intervals are 95% and unadjusted."
