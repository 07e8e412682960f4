"""Manuscript tables as a Word document."""

from collections.abc import Sequence
from io import BytesIO

import docx
from docx.document import Document
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.shared import Inches, Pt

from carecurve.report.manuscript.tables import ManuscriptTable

MARGIN_INCHES = 1
TEXT_WIDTH_INCHES = 6.5
FONT_SIZE = Pt(9)


def render_word(tables: Sequence[ManuscriptTable]) -> bytes:
    """Return a .docx file with one numbered caption, table and note for each of `tables`."""
    document = docx.Document()
    document.core_properties.author = "CareCurve"
    document.core_properties.comments = ""
    section = document.sections[0]
    section.left_margin = section.right_margin = Inches(MARGIN_INCHES)
    document.styles["Normal"].font.size = FONT_SIZE
    for number, table in enumerate(tables, 1):
        caption = document.add_paragraph(f"Table {number}. {table.title}", style="Caption")
        caption.paragraph_format.keep_with_next = True
        if table.rows:
            _add_table(document, table)
        notes = document.add_paragraph(" ".join(table.notes))
        notes.paragraph_format.space_before = FONT_SIZE
    stream = BytesIO()
    document.save(stream)
    return stream.getvalue()


def _add_table(document: Document, table: ManuscriptTable) -> None:
    word_table = document.add_table(0, len(table.header), style="Light Shading")
    for column, proportion in zip(word_table.columns, table.compute_column_widths()):
        column.width = Inches(TEXT_WIDTH_INCHES * proportion)
    for row in (table.header, *table.rows):
        for index, (cell, text) in enumerate(zip(word_table.add_row().cells, row)):
            cell.text = text
            if index >= table.label_column_count:
                cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT
    # python-docx has no public property that repeats the header row on each page.
    word_table.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
