"""The rendering of results as an Excel workbook, in which no string becomes a formula."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import xlsxwriter

from carecurve.core.files import PathLike, write_bytes
from carecurve.report.blocks import ReportTable, StatusMessage
from carecurve.report.cells import replace_control_characters
from carecurve.report.renderers.html import Chapter
from carecurve.results.estimates import Estimate

WORKBOOK_OPTIONS = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
# Excel permits 31 characters, and the suffix " estimates" takes 10.
MAX_SHEET_NAME_LENGTH = 20


class SheetRow(NamedTuple):
    """The cells of one row. A heading is bold."""

    cells: Sequence[Any]
    is_heading: bool = False


def write_workbook(chapters: Sequence[Chapter], path: PathLike) -> None:
    """Write two sheets for each chapter: its verdicts and sections, and all of its estimates."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, WORKBOOK_OPTIONS) as workbook:
        for number, chapter in enumerate(chapters, 1):
            safe_title = re.sub(r"[^A-Za-z0-9 -]", "", chapter.title)
            sheet_name = f"{number} {safe_title}"[:MAX_SHEET_NAME_LENGTH].strip()
            _add_sheet(workbook, sheet_name, _iterate_report_rows(chapter))
            if estimates := chapter.estimates:
                rows = _iterate_estimate_rows(estimates)
                _add_sheet(workbook, f"{sheet_name} estimates", rows).freeze_panes(1, 0)
    write_bytes(path, buffer.getbuffer())


def _iterate_report_rows(chapter: Chapter) -> Iterator[SheetRow]:
    yield SheetRow([chapter.title], is_heading=True)
    for card in chapter.view.build_executive_summary():
        if card.figures:
            yield SheetRow([card.headline], is_heading=True)
            yield SheetRow(["", "Estimate", chapter.view.interval_label], is_heading=True)
            yield from map(SheetRow, card.figures)
            yield SheetRow([])
    for verdict in chapter.view.verdicts:
        yield SheetRow([chapter.view.format_verdict(verdict)])
    for section in chapter.view.build_sections():
        yield SheetRow([])
        yield SheetRow([section.title], is_heading=True)
        for block in section.blocks:
            if isinstance(block, ReportTable):
                yield SheetRow(block.header, is_heading=True)
                yield from map(SheetRow, block.rows)
                if block.caption:
                    yield SheetRow([block.caption])
            elif isinstance(block, StatusMessage):
                yield SheetRow([block.title, block.status, block.text])
            else:
                yield SheetRow([block])


def _iterate_estimate_rows(estimates: Sequence[Estimate]) -> Iterator[SheetRow]:
    yield SheetRow(list(estimates[0].to_dict()), is_heading=True)
    for estimate in estimates:
        yield SheetRow(list(estimate.to_dict().values()))


def _add_sheet(workbook: Any, name: str, rows: Iterable[SheetRow]) -> Any:
    sheet = workbook.add_worksheet(name)
    sheet.set_column(first_col=0, last_col=11, width=26)
    heading_format = workbook.add_format({"bold": True})
    for row_index, row in enumerate(rows):
        for column_index, value in enumerate(row.cells):
            cell_format = heading_format if row.is_heading else None
            if isinstance(value, str):
                # `write` interprets "{=...}" as an array formula without `strings_to_formulas` too.
                text = replace_control_characters(value)
                sheet.write_string(row_index, column_index, text, cell_format)
            else:
                sheet.write(row_index, column_index, value, cell_format)
    return sheet
