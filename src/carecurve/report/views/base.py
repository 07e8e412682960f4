"""The interface between a result and the renderers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import ClassVar, Self

from carecurve.report.blocks import TOPIC_TITLES, Plot, ReportTable, Section, StatusMessage
from carecurve.report.cells import format_label
from carecurve.report.executive_summary import (
    DEFAULT_INTERVAL_LABEL,
    FirstPage,
    SummaryCard,
    build_inconclusive_card,
    build_trust_blocks,
    format_status,
    split_sentences,
)
from carecurve.report.suppression.text import mask_text, suppress_notes
from carecurve.results.checks import Check
from carecurve.results.estimates import Estimate
from carecurve.results.migrations import add_verdict_fields
from carecurve.results.record import ResultRecord
from carecurve.results.verdicts import Verdict


class AnalysisView(ABC):
    """The presentation of one analysis's `record`, independent of the output format.

    A subclass parses the record's options, sample and diagnostics in `__init__`, and is listed in
    `registry.VIEW_PATHS`.
    """

    title: ClassVar[str]
    published_terms: ClassVar[Sequence[str]] = ()
    """The `fnmatch` patterns of the terms that shared outputs may show. No other term is shown."""
    withheld_terms: ClassVar[Sequence[str]] = ()
    """The patterns of the terms that are deliberately hidden. They override `published_terms`."""
    is_simulated: ClassVar[bool] = False
    """If true, the record describes no real patients, so it is shared unchanged."""
    has_tabular_answer: ClassVar[bool] = False
    """If true, the terminal prints the sections without `--verbose`, as if there were no card."""

    def __init__(self, record: ResultRecord) -> None:
        self.record = record
        self.verdicts = add_verdict_fields(record)

    @property
    def main_verdicts(self) -> list[Verdict]:
        """The verdicts about all patients, as opposed to a subgroup."""
        return [verdict for verdict in self.verdicts if verdict.subgroup is None]

    @property
    def inconclusive_arms(self) -> list[str | None]:
        """The arms whose main verdict is inconclusive. No output may highlight their effects."""
        return [verdict.arm for verdict in self.main_verdicts if verdict.pattern == "inconclusive"]

    @property
    def interval_label(self) -> str:
        """The name of the intervals, with their confidence level."""
        return DEFAULT_INTERVAL_LABEL

    def find_first(self, term: str, **labels: object) -> Estimate | None:
        """Return the first match of `ResultRecord.find`, or None if there is none."""
        return next(iter(self.record.find(term, **labels)), None)

    def find_conclusive(self, term: str, **labels: object) -> list[Estimate]:
        """Return the matches of `ResultRecord.find`, except those of `inconclusive_arms`."""
        excluded_arms = self.inconclusive_arms
        return [row for row in self.record.find(term, **labels) if row.arm not in excluded_arms]

    @classmethod
    def is_published(cls, term: str) -> bool:
        """Return whether shared outputs may show the estimates of `term`."""
        if any(fnmatchcase(term, pattern) for pattern in cls.withheld_terms):
            return False
        return any(fnmatchcase(term, pattern) for pattern in cls.published_terms)

    def create_shared_view(self) -> Self:
        """Return the view for shared outputs: published terms only, and no exact counts."""
        view = self.suppress_small_counts()
        estimates = tuple(
            replace(row, df=None) for row in view.record.estimates if self.is_published(row.term)
        )
        verdicts = tuple(
            replace(
                verdict,
                text=mask_text(verdict.text),
                effect=verdict.effect and replace(verdict.effect, df=None),
            )
            for verdict in view.verdicts
        )
        notes = suppress_notes(view.record.notes)
        return type(self)(replace(view.record, estimates=estimates, verdicts=verdicts, notes=notes))

    @abstractmethod
    def suppress_small_counts(self) -> Self:
        """Return a view with a masked sample and diagnostics, and no estimates of small cells.

        There is no default, so that a new analysis cannot publish its counts by omission.
        `create_shared_view` handles terms, degrees of freedom, notes and the text of verdicts.
        """

    @abstractmethod
    def _build_analysis_sections(self) -> list[Section]:
        """Return the sections that precede the notes. They may be empty."""

    def build_sections(self) -> list[Section]:
        """Return the sections that have content, in the order of their topics."""
        notes = Section("Notes", self.record.notes, topic="methods")
        sections = [part for part in (*self._build_analysis_sections(), notes) if part.blocks]
        return sorted(sections, key=lambda section: list(TOPIC_TITLES).index(section.topic))

    def build_plots(self) -> list[Plot]:
        """Return the plots, most important first. The first one is the first page's chart.

        An override imports its plot module in the method, because Matplotlib is slow to import.
        """
        return []

    def format_methods(self) -> str:
        """Return the methods paragraph, or an empty string if there is none."""
        return " ".join(self._list_methods_sentences())

    def _list_methods_sentences(self) -> list[str]:
        return []

    def build_first_page(self) -> FirstPage:
        """Return the short answer, which is the report's first page and the terminal's output."""
        cards = self.build_executive_summary()
        is_conclusive = len(self.inconclusive_arms) < max(len(self.main_verdicts), 1)
        return FirstPage(
            cards,
            scope=self._describe_scope(),
            table=self._build_first_page_table() if is_conclusive else None,
            trust=build_trust_blocks(self._list_trust_sentences(), self._list_checks(), cards),
            footnote=self._define_key_figures() if any(card.figures for card in cards) else "",
            interval_label=self.interval_label,
        )

    def build_executive_summary(self) -> list[SummaryCard]:
        """Return one card for each main verdict. That of an inconclusive one has no figures."""
        cards = []
        for verdict in self.main_verdicts:
            if verdict.pattern == "inconclusive":
                card = build_inconclusive_card(self._split_verdict(verdict))
            else:
                card = self._build_summary_card(verdict)
            status = card.status or format_status(verdict)
            cards.append(replace(card, direction=verdict.direction, status=status))
        return cards

    def _build_summary_card(self, verdict: Verdict) -> SummaryCard:
        """Return the card of a verdict that is not inconclusive."""
        headline, *other_sentences = self._split_verdict(verdict)
        return SummaryCard(headline, explanation=" ".join(other_sentences))

    def _split_verdict(self, verdict: Verdict) -> list[str]:
        return split_sentences(verdict.text, [verdict.arm, self.record.settings.get("control")])

    def _describe_scope(self) -> str:
        """Return the line under the title: who was analyzed, and for how long."""
        return ""

    def _build_first_page_table(self) -> ReportTable | None:
        """Return a table of at most about five rows and four columns, to show beside the chart."""
        return None

    def _list_trust_sentences(self) -> list[str]:
        """Return plain sentences on the design and its assumptions. The checks follow them."""
        return []

    def _define_key_figures(self) -> str:
        """Return the first page's footnote, which defines the units of the key figures."""
        return ""

    def _list_checks(self) -> list[StatusMessage]:
        checks = map(Check.model_validate, self.record.diagnostics.get("checks", ()))
        return self._convert_checks(list(checks))

    def _convert_checks(self, checks: Sequence[Check]) -> list[StatusMessage]:
        has_several_programs = len(self.main_verdicts) > 1
        messages = []
        for check in checks:
            title = format_label(check.name)
            if check.arm and has_several_programs:
                title += f", {check.arm}"
            messages.append(StatusMessage(check.status, title, check.text))
        return messages

    def _build_checks_section(self, checks: Sequence[Check]) -> Section:
        return Section("Checks", self._convert_checks(checks), topic="sensitivity")

    def format_subgroup(self, label: str) -> str:
        """Return a subgroup's `label` with its column, as in "diabetes = 0"."""
        column = self.record.settings.get("subgroups")
        if isinstance(column, str) and not label.startswith(f"{column}="):
            return f"{column} = {label}"
        return label.replace("=", " = ", 1)

    def format_verdict(self, verdict: Verdict) -> str:
        """Return the text of `verdict`, prefixed by its subgroup if it has one."""
        subgroup = verdict.subgroup and self.format_subgroup(verdict.subgroup)
        return format_verdict(replace(verdict, subgroup=subgroup))

    def list_remaining_verdicts(self) -> list[Verdict]:
        """Return the verdicts whose text the first page does not already give in full."""
        cards = self.build_executive_summary()
        texts = [f"{card.headline} {card.explanation}".strip() for card in cards]
        return [verdict for verdict in self.verdicts if verdict.text not in texts]


def format_verdict(verdict: Verdict) -> str:
    """Return the text of `verdict`, prefixed by its subgroup if it has one."""
    if verdict.subgroup is None:
        return verdict.text
    return f"Subgroup {verdict.subgroup}: {verdict.text}"
