"""The selection, suppression and writing of manuscript tables."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from carecurve.core.errors import InputError
from carecurve.core.files import PathLike, validate_output_hash, write_bytes
from carecurve.core.outputs import record_data_output, validate_data_output
from carecurve.report.cells import replace_control_characters
from carecurve.report.manuscript.tables import ManuscriptTable
from carecurve.report.views.registry import create_view
from carecurve.results.record import ResultRecord

# These are imported on first use, because the document libraries are slow to import.
BUILDER_PATHS = {
    "outcomes": "carecurve.report.manuscript.outcomes:build_outcome_tables",
    "costs": "carecurve.report.manuscript.costs:build_cost_tables",
}
RENDERER_PATHS = {
    ".docx": "carecurve.report.manuscript.word:render_word",
    ".tex": "carecurve.report.manuscript.latex:render_latex",
}
OUTPUT_KIND = "manuscript"
SUPPRESSION_NOTE = (
    "To protect counts of 1 to 10, counts and observed values are rounded, and a dash replaces a "
    "value that is hidden or not estimable."
)


def validate_manuscript_path(path: PathLike, overwrite: bool) -> None:
    """Raise `InputError` unless `path` has a known suffix, and may be written.

    Authors edit these files, so only an unedited export is replaced without `overwrite`.
    """
    if Path(path).suffix.lower() not in RENDERER_PATHS:
        raise InputError(
            f"Cannot export manuscript tables to {path}. End the file name in .docx for Word, or "
            ".tex for LaTeX."
        )
    validate_data_output(path, OUTPUT_KIND, overwrite)


def validate_manuscript_analyses(analyses: list[str]) -> None:
    """Raise `InputError` if none of `analyses` has manuscript tables."""
    if BUILDER_PATHS.keys().isdisjoint(analyses):
        raise InputError(
            f"Manuscript tables require a result of {' or '.join(BUILDER_PATHS)}, not of "
            f"{', '.join(dict.fromkeys(analyses))}. Write an HTML report instead."
        )


def build_manuscript_tables(
    records: Mapping[str, ResultRecord], show_small_counts: bool
) -> list[ManuscriptTable]:
    """Return the tables of `records`, whose keys are titles that prefix those of the tables."""
    validate_manuscript_analyses([record.analysis for record in records.values()])
    tables = []
    for title, record in records.items():
        if record.analysis not in BUILDER_PATHS:
            continue
        view = create_view(record)
        if not show_small_counts:
            view = view.create_shared_view()
        for table in resolve_name(BUILDER_PATHS[record.analysis])(view):
            notes = list(table.notes)
            if table.rows and not show_small_counts:
                notes.append(SUPPRESSION_NOTE)
            table_title = f"{title}: {table.title}" if title else table.title
            tables.append(_normalize_table(replace(table, title=table_title, notes=notes)))
    return tables


def _normalize_text(text: str) -> str:
    return " ".join(replace_control_characters(text).split())


def _normalize_table(table: ManuscriptTable) -> ManuscriptTable:
    """Return `table` without control characters and line breaks, which neither format accepts."""
    return replace(
        table,
        title=_normalize_text(table.title),
        header=list(map(_normalize_text, table.header)),
        rows=[list(map(_normalize_text, row)) for row in table.rows],
        notes=list(map(_normalize_text, table.notes)),
    )


def export_manuscript_tables(
    records: Mapping[str, ResultRecord], path: PathLike, show_small_counts: bool, overwrite: bool
) -> None:
    """Write the tables of `records` atomically, in the format of the suffix of `path`."""
    for record in records.values():
        validate_output_hash(path, record.provenance.input_hashes.values())
    validate_manuscript_path(path, overwrite)
    tables = build_manuscript_tables(records, show_small_counts)
    render_tables = resolve_name(RENDERER_PATHS[Path(path).suffix.lower()])
    write_bytes(path, render_tables(tables))
    record_data_output(path, OUTPUT_KIND)
