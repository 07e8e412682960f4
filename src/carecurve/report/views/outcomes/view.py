"""`OutcomeView`, with its methods paragraph, executive summary and suppression."""

from typing import Self

from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.analyses.outcomes.scales import format_confidence_level
from carecurve.report.blocks import Plot, Section
from carecurve.report.executive_summary import (
    SummaryCard,
)
from carecurve.report.suppression.descriptives import suppress_descriptives
from carecurve.report.suppression.schemas import select_fields
from carecurve.report.views.longitudinal import LongitudinalView
from carecurve.report.views.outcomes import missing_suppression, suppression
from carecurve.report.views.outcomes.first_page import FOOTNOTES, build_outcome_card
from carecurve.report.views.outcomes.methods import list_outcome_methods
from carecurve.report.views.outcomes.missing_data import (
    build_missing_data_section,
    list_missing_data_methods,
)
from carecurve.report.views.outcomes.tables import build_outcome_sections
from carecurve.results.diagnostics.outcomes import OutcomeDiagnostics
from carecurve.results.migrations import get_primary_model
from carecurve.results.record import ResultRecord
from carecurve.results.verdicts import Verdict

LINKS_BY_OUTCOME_TYPE = {
    "continuous": "identity",
    "binary": "logit",
    "ordinal": "logit",
    "count": "log",
}


class OutcomeView(LongitudinalView[OutcomeOptions]):
    """The view of an `outcomes` result."""

    title = "Outcomes"
    options_model = OutcomeOptions
    published_terms = suppression.PUBLISHED_TERMS
    withheld_terms = suppression.WITHHELD_TERMS

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.diagnostics = OutcomeDiagnostics.model_validate(record.diagnostics)
        self.primary_model = get_primary_model(record)
        # The stored options hold the values that the analysis resolved from the data.
        self.initial_period = self.options.initial_period or 0.0
        self.link = LINKS_BY_OUTCOME_TYPE[str(self.options.outcome_type)]
        if self.primary_model == "kendall":
            # Each patient's tau is a continuous response, whatever the outcome type.
            self.link = "identity"

    @property
    def is_logit(self) -> bool:
        """Whether effects are log odds ratios."""
        return self.link == "logit"

    @property
    def has_observed_proportions(self) -> bool:
        """Whether the observed means are proportions, as in any model of a binary outcome."""
        return self.is_logit or self.options.outcome_type == "binary"

    @property
    def is_count(self) -> bool:
        """Whether the observed means are rates, as in any model of counts."""
        return self.options.outcome_type == "count"

    @property
    def has_baseline(self) -> bool:
        """Whether any patient has a row at time 0."""
        return 0 in self.sample.patients_by_time.times

    @property
    def has_primary_estimand(self) -> bool:
        """Whether one prespecified effect decides the verdicts."""
        return self.options.primary_time is not None

    @property
    def interval_label(self) -> str:
        """The name of an interval, with its confidence level."""
        return f"{format_confidence_level(self.options.alpha)} interval"

    def find_follow_up_time(self, time: float) -> float:
        """Return the time of the visit that the option value `time` selected."""
        return min(self.sample.patients_by_time.times, key=lambda visit: abs(visit - time))

    def suppress_small_counts(self) -> Self:
        suppressor = suppression.OutcomeSuppressor(self)
        diagnostics = select_fields(
            self.diagnostics,
            suppression.PUBLISHED_DIAGNOSTICS,
            observation_count=0,
            checks=missing_suppression.suppress_tipping_checks(self, suppressor.suppress_checks()),
            missing_data=missing_suppression.suppress_missing_data(self),
            count_models={} if suppressor.has_small_total else self.diagnostics.count_models,
            descriptives=suppress_descriptives(
                self.diagnostics.descriptives, self.sample.patients_by_arm
            ),
            observed_means=suppressor.suppress_observed_means(),
            log_likelihood=None if suppressor.has_small_total else self.diagnostics.log_likelihood,
        )
        estimates = missing_suppression.suppress_imputed_estimates(
            self, suppressor.suppress_estimates()
        )
        record = suppressor.sample.suppress_record(
            self.record, estimates, suppressor.suppress_verdicts(), diagnostics
        )
        return type(self)(record)

    def _build_analysis_sections(self) -> list[Section]:
        return [
            *build_outcome_sections(self),
            self._build_checks_section(self.diagnostics.checks),
            build_missing_data_section(self),
            self._build_sample_section(),
            self._build_patients_by_time_section(),
        ]

    def build_plots(self) -> list[Plot]:
        from carecurve.report.views.outcomes.missing_plots import build_missing_data_plots
        from carecurve.report.views.outcomes.plots import build_outcome_plots

        return [*build_outcome_plots(self), *build_missing_data_plots(self)]

    def _list_methods_sentences(self) -> list[str]:
        return [*list_outcome_methods(self), *list_missing_data_methods(self)]

    def _build_summary_card(self, verdict: Verdict) -> SummaryCard:
        return build_outcome_card(self, verdict, self._split_verdict(verdict)[0])

    def _list_trust_sentences(self) -> list[str]:
        sentences = super()._list_trust_sentences()
        if self.options.adherence:
            sentences = ["Patients choose their adherence, so this is an association."]
        if self.has_primary_estimand:
            sentences.append("The verdict rests on one comparison, named as the primary estimand.")
        if len(self.main_verdicts) > 1:
            sentences.append("Each conclusion allows for the number of arms; the ranges do not.")
        return sentences

    def _define_key_figures(self) -> str:
        footnote = FOOTNOTES[self.link]
        if self.has_baseline and not self.options.randomized and self.primary_model != "kendall":
            footnote += " Each is net of the gap between the arms at baseline."
        return f"{footnote} For {self.options.outcome}, {self.options.better} is better."

    def format_subgroup(self, label: str) -> str:
        # With several columns, a label already starts with the name of its own.
        names = [name.strip() for name in (self.options.subgroups or "").split(",")]
        if len(names) > 1 and label.partition("=")[0] in names:
            return label.replace("=", " = ", 1)
        return super().format_subgroup(label)
