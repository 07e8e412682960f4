"""Read Polars and pandas data frames, and Parquet files."""

from contextlib import suppress
from dataclasses import is_dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from carecurve.core.errors import InputError
from carecurve.data.limits import validate_row_count
from carecurve.data.table import Table


def read_frame(data: Any) -> Table:
    """Return a data frame, or the `data` attribute of a dataclass, as a table."""
    if is_dataclass(data):  # A simulated data set, or a panel built from claims.
        data = getattr(data, "data", data)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        frame = data.lazy().collect()
    else:
        frame = _convert_to_polars(data)
    row_numbers = pl.int_range(1, frame.height + 1, eager=True)
    # Polars expressions interpret some names as patterns, so the frame gets positional names.
    positional_frame = pl.DataFrame(
        [column.alias(f"column_{index + 1}") for index, column in enumerate(frame)]
    )
    # A timestamp denotes the date in its own time zone, whatever the zone of the machine.
    if pl.Datetime in frame.dtypes:
        positional_frame = positional_frame.with_columns(cs.datetime().dt.replace_time_zone(None))
    return Table(positional_frame, tuple(frame.columns), row_numbers)


def read_parquet_file(path: Path) -> Table:
    """Read the Parquet file `path`, checking its row count before loading any column."""
    lazy_frame = pl.scan_parquet(path, glob=False)
    validate_row_count(lazy_frame.select(pl.len()).collect().item(), str(path))
    return read_frame(lazy_frame)


def _convert_to_polars(data: Any) -> pl.DataFrame:
    import narwhals as nw

    try:
        frame = nw.from_native(data, eager_only=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The data must be a path, or a pandas or Polars frame with unique columns: {error}"
        ) from None
    # Convert each column separately, because converting the whole frame requires PyArrow.
    return pl.DataFrame([_convert_column(column) for column in frame.iter_columns()])


def _convert_column(column: Any) -> pl.Series:
    import narwhals as nw

    name = str(column.name)
    if column.dtype.is_numeric() and not (column.dtype.is_integer() and column.null_count()):
        return pl.Series(name, column.to_numpy())
    # Polars has no unit of seconds.
    if column.dtype == nw.Datetime:
        return pl.Series(name, column.dt.replace_time_zone(None).to_numpy().astype("M8[us]"))
    if column.dtype == nw.Duration:
        return pl.Series(name, column.to_numpy().astype("m8[us]"))
    cells = column.to_list()
    dtype = pl.Categorical if column.dtype in (nw.Categorical, nw.Enum) else pl.String
    # Polars copies text without a loop in Python, and rejects any other type, even NaN.
    with suppress(TypeError):
        return pl.Series(name, cells, dtype=pl.String).cast(dtype)
    for index in column.is_null().to_numpy().nonzero()[0].tolist():
        cells[index] = None
    with suppress(TypeError):
        return pl.Series(name, cells, dtype=pl.String).cast(dtype)
    if all(isinstance(cell, timedelta | None) for cell in cells):
        return pl.Series(name, cells, dtype=pl.Duration("us"))
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], dtype=dtype)
