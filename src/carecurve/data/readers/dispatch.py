"""Read a file or data frame as a `Table`, selecting the reader by type and file extension."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from carecurve.core.errors import InputError
from carecurve.core.files import PathLike
from carecurve.core.progress import show_progress_bar
from carecurve.data.limits import validate_column_count, validate_limit, validate_row_count
from carecurve.data.readers.errors import translate_read_errors
from carecurve.data.readers.formats import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, is_text_file
from carecurve.data.readers.frames import read_frame, read_parquet_file
from carecurve.data.readers.header import validate_header
from carecurve.data.readers.statistical import read_statistical_file
from carecurve.data.readers.text import iterate_text_batches
from carecurve.data.readers.workbook import read_workbook
from carecurve.data.table import Table, concatenate_tables

DataSource: TypeAlias = PathLike | pl.DataFrame | Any
"""A path, or a Polars or pandas data frame."""


@show_progress_bar("Reading the data")
def read_table(
    data: DataSource, expected_columns: Sequence[str], encoding: str | None = None
) -> Table:
    """Read `data`. `expected_columns` distinguish the header from any title rows above it.

    `encoding` applies to text, SAS, Stata and SPSS files. By default it is detected.
    """
    if isinstance(data, str | os.PathLike):
        with translate_read_errors(Path(data)):
            table = _read_file(Path(data), expected_columns, encoding)
    else:
        table = read_frame(data)
    validate_row_count(table.frame.height)
    validate_column_count(table.frame.width)
    if table.frame.is_empty():
        raise InputError("The data has no rows. Check that it was saved completely.")
    validate_header(table, expected_columns)
    return table


def _read_file(path: Path, expected_columns: Sequence[str], encoding: str | None) -> Table:
    validate_limit("bytes", path.stat().st_size, str(path), "Remove the unused columns.")
    if is_text_file(path):
        return _read_text_file(path, expected_columns, encoding)
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return read_parquet_file(path)
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path, expected_columns)
    return read_statistical_file(path, encoding)


def _read_text_file(path: Path, expected_columns: Sequence[str], encoding: str | None) -> Table:
    batches = []
    row_count = 0
    byte_count = 0
    for batch in iterate_text_batches(path, expected_columns, encoding):
        batches.append(batch)
        row_count += batch.frame.height
        byte_count += int(batch.frame.estimated_size())
        validate_row_count(row_count, str(path))
        validate_limit("bytes", byte_count, str(path), "Remove the unused columns.")
    return concatenate_tables(batches)
