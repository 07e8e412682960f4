"""Write a data frame in the format that its file extension specifies."""

import io
from pathlib import Path

import polars as pl

from carecurve.core.errors import InputError
from carecurve.core.files import PathLike, write_bytes, write_file_atomically
from carecurve.core.progress import show_progress_bar
from carecurve.data.formulas import escape_formulas

DELIMITER_BY_SUFFIX = {".csv": ",", ".tsv": "\t"}
OUTPUT_SUFFIXES = (*DELIMITER_BY_SUFFIX, ".parquet")


def validate_output_format(path: PathLike) -> None:
    """Raise `InputError` unless the extension of `path` is in `OUTPUT_SUFFIXES`."""
    if Path(path).suffix.lower() not in OUTPUT_SUFFIXES:
        raise InputError(
            f"Cannot write {path}. Use one of the extensions {', '.join(OUTPUT_SUFFIXES)}."
        )


@show_progress_bar("Writing the data")
def write_frame(frame: pl.DataFrame, path: PathLike, is_private: bool = False) -> None:
    """Write `frame` to `path` atomically, as CSV, TSV or Parquet."""
    validate_output_format(path)
    if delimiter := DELIMITER_BY_SUFFIX.get(Path(path).suffix.lower()):
        with write_file_atomically(path, is_private) as temporary_path:
            _escape_frame(frame).write_csv(temporary_path, separator=delimiter)
    else:
        buffer = io.BytesIO()
        frame.write_parquet(buffer)
        write_bytes(path, buffer.getbuffer(), is_private)


def _escape_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with the formulas in its column names and text columns escaped."""

    def escape_column(column: pl.Series) -> pl.Series:
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        return pl.select(escape_formulas(pl.lit(column.alias("text")).cast(str))).to_series()

    names = escape_column(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame([escape_column(column).alias(name) for name, column in zip(names, frame)])
