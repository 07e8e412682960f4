"""The zoom at which a report's first page fits one printed sheet.

CSS cannot scale content to a page, and the report runs no script, so its height is estimated. The
constants are those of DejaVu Sans, which is wider than the other fonts that a browser may select.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from carecurve.report.cells import measure_text_width
from carecurve.report.executive_summary import FirstPage, SummaryCard
from carecurve.report.renderers.figures import PLOT_WIDTH_INCHES
from carecurve.report.renderers.layout import ChapterLayout

# The area that Letter and A4 have in common at full scale, in lines and characters of body text.
LINES_PER_SHEET = 50
CHARACTERS_PER_LINE = 100
LINES_PER_COLUMN_WIDTH = 18.5
MIN_SCALE_PERCENT = 60


def compute_print_scale(
    title: str, preface: Sequence[str], chapters: Sequence[ChapterLayout]
) -> float:
    """Return the largest zoom, up to 1, at which the first page is estimated to fit."""
    for percent in range(100, MIN_SCALE_PERCENT, -2):
        scale = percent / 100
        line_count = _LineCounter(scale).count_page(title, preface, chapters) if chapters else 0
        if scale * line_count <= LINES_PER_SHEET:
            return scale
    return MIN_SCALE_PERCENT / 100


@dataclass(frozen=True)
class _LineCounter:
    """Estimates heights at the zoom `scale`, in lines of body text, following report.css."""

    scale: float

    def count_page(
        self, title: str, preface: Sequence[str], chapters: Sequence[ChapterLayout]
    ) -> float:
        first, *others = chapters
        page = first.first_page
        total = 1.5 + self._count_text(title, 1.6) + self._count_text(first.overall_headline, 1.5)
        total += sum(self._count_text(text, 0.85) for text in (*preface, page.scope))
        total += sum(self._count_card(card, len(page.cards) > 1) for card in page.cards)
        total += self._count_columns(first) + 1.2 + self._count_text(f"{page.footnote:<30}", 0.82)
        other_lines = [
            self._count_text(f"{card.status} {chapter.title} {card.headline}", 1.05)
            for chapter in others
            for card in chapter.first_page.cards
        ]
        return total + sum(other_lines) + (2 if other_lines else 0)

    def _count_text(self, text: str, font_scale: float = 1, width: float = 1) -> float:
        """`width` is the proportion of the sheet's width that is available."""
        capacity = width * CHARACTERS_PER_LINE / (font_scale * self.scale)
        return font_scale * math.ceil(measure_text_width(text) / capacity) + (0.3 if text else 0)

    def _count_card(self, card: SummaryCard, is_compact: bool) -> float:
        total = self._count_text(card.explanation)
        if card.next_step:
            total += 1 + self._count_text(f"What would settle it: {card.next_step}", width=0.95)
        if not is_compact:
            figure_lines = 7 if card.figures else 0
            return total + 2.2 + self._count_text(card.headline, 1.3, width=0.78) + figure_lines
        answers = " ".join(f"{question} {text}  " for question, text in card.answers)
        total += 0.5 + self._count_text(f"{card.status}    {card.headline}", width=0.88)
        if card.figures:
            total += 4.8 if any(figure.note for figure in card.figures) else 3.6
        return total + self._count_text(answers, 0.85)

    def _count_columns(self, chapter: ChapterLayout) -> float:
        """Return the height of the chart, the details beside it, and the paragraphs on trust."""
        page = chapter.first_page
        width = 0.48 if chapter.chart else 1
        chart_lines = 0.0
        if chapter.chart:
            plot = chapter.chart.plot
            aspect_ratio = plot.height_inches / PLOT_WIDTH_INCHES
            chart_lines = aspect_ratio * LINES_PER_COLUMN_WIDTH / self.scale
            chart_lines += self._count_text(plot.caption, 0.85, width)
        side_lines = 1.4 * len(page.table.rows) + 2.5 if page.table else 0
        for question, text in page.cards[0].answers if len(page.cards) == 1 else ():
            side_lines += self._count_text(question, 0.85, width)
            side_lines += self._count_text(text, 0.9, 0.83 * width)
        if side_lines:
            return 1 + max(chart_lines, side_lines) + self._count_trust(page, 1)
        return 1 + max(chart_lines, self._count_trust(page, width))

    def _count_trust(self, page: FirstPage, width: float) -> float:
        return 2 + sum(
            self._count_text(block, width=width)
            if isinstance(block, str)
            else self._count_text(f"{block.title} {block.text}", width=width - 0.1)
            for block in page.trust
        )
