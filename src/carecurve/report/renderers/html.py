"""The rendering of results as one self-contained HTML page."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import jinja2

from carecurve.core.progress import show_progress_bar
from carecurve.report.blocks import ReportTable, StatusMessage
from carecurve.report.cells import format_label, replace_control_characters
from carecurve.report.renderers.figures import RenderedPlot, render_svg
from carecurve.report.renderers.layout import VERDICTS_TITLE, group_rows, lay_out_chapter
from carecurve.report.renderers.print_scale import compute_print_scale
from carecurve.report.suppression.precision import round_estimate
from carecurve.report.views.base import AnalysisView
from carecurve.report.views.registry import create_view
from carecurve.results.estimates import Estimate
from carecurve.results.record import ResultRecord


@dataclass(frozen=True)
class Chapter:
    """The part of a report that presents one result."""

    title: str
    view: AnalysisView
    figures: Sequence[RenderedPlot]
    estimates: Sequence[Estimate]
    """At the precision that may be stored as numbers."""


@show_progress_bar("Drawing the figures")
def build_chapter(title: str | None, record: ResultRecord, show_small_counts: bool) -> Chapter:
    """Return the chapter of `record`. `title` defaults to the title of its view."""
    view = create_view(record)
    numeric_view = view
    if not (show_small_counts or view.is_simulated):
        view = view.create_shared_view()
        # Tables format the unrounded values, because rounding twice can change the last digit.
        estimates = tuple(map(round_estimate, view.record.estimates))
        numeric_view = create_view(replace(view.record, estimates=estimates))
    figures = [RenderedPlot(plot, render_svg(plot)) for plot in numeric_view.build_plots()]
    return Chapter(title or view.title, view, figures, numeric_view.record.estimates)


def render_html(
    title: str, chapters: Sequence[Chapter], preface: Sequence[str] = (), is_page: bool = True
) -> str:
    """Return a complete page or, if `is_page` is false, a fragment for a notebook."""
    layouts = [
        lay_out_chapter(chapter.title, f"result-{number}", chapter.view, chapter.figures)
        for number, chapter in enumerate(chapters, 1)
    ]
    page = _load_template().render(
        title=title,
        preface=preface,
        chapters=layouts,
        print_scale=compute_print_scale(title, preface[:1], layouts),
        provenance=_build_provenance_table(chapters),
        is_page=is_page,
    )
    return replace_control_characters(page)


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("carecurve.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["verdicts_title"] = VERDICTS_TITLE
    environment.filters |= {
        "encode_data_url": _encode_data_url,
        "format_label": format_label,
        "group_rows": group_rows,
    }
    environment.tests |= {
        "table": lambda block: isinstance(block, ReportTable),
        "status_message": lambda block: isinstance(block, StatusMessage),
    }
    return environment.get_template("report.html")


def _encode_data_url(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _build_provenance_table(chapters: Sequence[Chapter]) -> ReportTable:
    values_by_label = {}
    for chapter in chapters:
        provenance = chapter.view.record.provenance
        for library, version in provenance.versions.items():
            values_by_label[f"Version of {library}"] = version
        values_by_label[f"Seed, {chapter.title}"] = str(provenance.seed)
        for file_name, file_hash in provenance.input_hashes.items():
            values_by_label[f"SHA-256 of {file_name}"] = file_hash
    return ReportTable(["Item", "Value"], list(values_by_label.items()), label_column_count=2)
