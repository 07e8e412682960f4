"""Parsers that reduce each output format to rows of cells, for assertions on its content."""

import html
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import openpyxl

from carecurve.report.renderers.html import Chapter
from carecurve.report.renderers.terminal import render_summary
from carecurve.report.renderers.workbook import write_workbook
from carecurve.report.views.registry import create_view
from carecurve.results.formatting import format_number

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"


@dataclass(frozen=True)
class Document:
    """Rendered output. `rows` holds the nonempty cells of each row; an empty row ends a table."""

    text: str
    rows: list[list[str]]

    def get_table(self, *header):
        """Return the rows that follow the row `header`."""
        start = self.rows.index(list(header)) + 1
        rows = [*self.rows[start:], []]
        return [row for row in rows[: rows.index([])] if len(row) > 1]


def parse_terminal(summary):
    rows = [re.split(r"\s{2,}", line.strip()) if line else [] for line in summary.splitlines()]
    return Document(" ".join(summary.split()), rows)


def parse_html(page):
    rows = []
    for table in re.findall(r"<table>.*?</table>", page, re.DOTALL):
        rows += [*parse_html_table(table), []]
    text = re.sub(r"<style>.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL)
    return Document(" ".join(html.unescape(text).split()), rows)


def parse_html_table(table):
    """Return the rows of `table`, with the label of each row group restored as a first column."""
    rows = []
    group_labels = []
    for row in re.findall(r"<tr>(.*?)</tr>", table):
        if group := re.search(r"<span>(.*?):</span> (.*)</th>", row):
            if not group_labels:
                rows[0].insert(0, group[1])
            group_labels = [group[2]]
        else:
            rows.append([*group_labels, *re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row)])
    return [
        [html.unescape(re.sub(r"<[^>]+>", "", cell)).strip() for cell in row if cell]
        for row in rows
    ]


def parse_workbook(path):
    sheet = openpyxl.load_workbook(path).worksheets[0]
    rows = [[cell.strip() for cell in row if cell] for row in sheet.iter_rows(values_only=True)]
    return Document(" ".join(cell for row in rows for cell in row), rows)


def render_document(result, output_format, output_directory):
    """Return `result` with exact counts, parsed from `output_format`."""
    if output_format == "terminal":
        return parse_terminal(render_summary(create_view(result), verbose=True))
    if output_format == "html":
        return parse_html(result._repr_html_())
    path = output_directory / "tables.xlsx"
    view = create_view(result)
    write_workbook([Chapter(view.title, view, figures=(), estimates=result.estimates)], path)
    return parse_workbook(path)


def format_cell(row, formatter=format_number):
    return f"{formatter(row.estimate)} ({formatter(row.conf_low)} to {formatter(row.conf_high)})"


def parse_dollars(text):
    amount, _, unit = text.replace("$", "").replace(",", "").partition(" ")
    return float(amount) * (1e6 if unit == "million" else 1)


def negate_estimate(row, scale=1):
    """Return the difference `row` as a saving, divided by `scale`."""
    return replace(
        row,
        estimate=-row.estimate / scale,
        conf_low=-row.conf_high / scale,
        conf_high=-row.conf_low / scale,
    )


def assert_has_conclusions(document, result):
    """Assert that `document` has every verdict, check and note of `result`."""
    texts = [verdict.text for verdict in result.verdicts]
    texts += [check["text"] for check in result.diagnostics.get("checks", ())]
    for text in (*texts, *result.notes):
        assert " ".join(text.split()) in document.text


def get_line(axes, label):
    """Return the (x, y) points of the line whose legend label is `label`."""
    (line,) = (line for line in axes.lines if line.get_label().strip() == label)
    return line.get_xydata()


def list_open_markers(axes):
    """Return the (x, y) points of each series of observed values."""
    return [line.get_xydata() for line in axes.lines if line.get_markerfacecolor() == "white"]


def assert_points_match(points, estimates):
    assert estimates
    np.testing.assert_array_equal(points, [(row.time, row.estimate) for row in estimates])
