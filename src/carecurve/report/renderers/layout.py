"""The arrangement of a view's content on the HTML page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from carecurve.report.blocks import TOPIC_TITLES, ReportTable, Section
from carecurve.report.executive_summary import FirstPage, SummaryCard
from carecurve.report.renderers.figures import RenderedPlot
from carecurve.report.views.base import AnalysisView

MAX_EXPANDED_ROWS = 14
# More cards with key figures would fit one sheet only at an illegible size.
MAX_DETAILED_CARDS = 4
BRIEF_CARDS_FOOTNOTE = "The tables below give each comparison's estimates with their intervals."
VERDICTS_TITLE = "Verdicts in full"


class RowGroup(NamedTuple):
    """Consecutive rows without their common first cell, `label`. None if they are not grouped."""

    label: str | None
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class TopicLayout:
    """The figures and sections under one heading of the table of contents."""

    title: str
    anchor: str
    figures: Sequence[RenderedPlot]
    sections: Sequence[Section]


@dataclass(frozen=True)
class ChapterLayout:
    """One result: its first page, then its topics."""

    title: str
    anchor: str
    first_page: FirstPage
    overall_headline: str
    """Empty unless there are several cards."""
    chart: RenderedPlot | None
    topics: Sequence[TopicLayout]


def lay_out_chapter(
    title: str, anchor: str, view: AnalysisView, figures: Sequence[RenderedPlot]
) -> ChapterLayout:
    """Return the content of `view` grouped by topic, with long tables collapsed."""
    first_page = view.build_first_page()
    if len(first_page.cards) > MAX_DETAILED_CARDS:
        cards = [replace(card, figures=(), answers=()) for card in first_page.cards]
        first_page = replace(first_page, cards=cards, footnote=BRIEF_CARDS_FOOTNOTE)
    chart = figures[0] if figures and first_page.cards else None
    sections = list(map(_collapse_long_tables, view.build_sections()))
    footnotes = {footnote for section in sections for footnote in section.footnotes}
    verdict_texts = map(view.format_verdict, view.list_remaining_verdicts())
    remaining_texts = [text for text in verdict_texts if text not in footnotes]
    sections = [
        Section("Methods", list(filter(None, [view.format_methods()])), topic="methods"),
        *sections,
        Section(VERDICTS_TITLE, remaining_texts, is_detail=True, topic="methods"),
    ]
    topics = [
        TopicLayout(
            topic_title,
            f"{anchor}-{topic}",
            [figure for figure in figures if figure.plot.topic == topic and figure is not chart],
            [section for section in sections if section.topic == topic and section.blocks],
        )
        for topic, topic_title in TOPIC_TITLES.items()
    ]
    topics = [topic for topic in topics if topic.figures or topic.sections]
    headline = _format_overall_headline(first_page.cards)
    return ChapterLayout(title, anchor, first_page, headline, chart, topics)


def _collapse_long_tables(section: Section) -> Section:
    row_counts = [len(block.rows) for block in section.blocks if isinstance(block, ReportTable)]
    # A section of results stays expanded, because a table can be the whole answer.
    is_long = max(row_counts, default=0) > MAX_EXPANDED_ROWS and section.topic != "results"
    return replace(section, is_detail=section.is_detail or section.is_plotted or is_long)


def group_rows(table: ReportTable) -> list[RowGroup]:
    """Group the rows by a first label that repeats, so that a long one is printed only once."""
    groups = [
        RowGroup(label, [row[1:] for row in rows])
        for label, rows in groupby(table.rows, key=lambda row: row[0])
    ]
    is_repeated = 0 < 2 * len(groups) <= len(table.rows)
    return groups if table.label_column_count > 1 and is_repeated else [RowGroup(None, table.rows)]


def _format_overall_headline(cards: Sequence[SummaryCard]) -> str:
    if len(cards) < 2 or not all(card.status for card in cards):
        return ""
    counts = Counter(card.status.lower() for card in cards)
    tally = ", ".join(f"{status} in {count}" for status, count in counts.items())
    return f"Results of {len(cards)} comparisons: {tally}."
