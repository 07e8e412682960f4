"""Parse a column as dates. An ambiguous order of day and month is an error."""

from datetime import date
from typing import NamedTuple

import polars as pl

from carecurve.core.errors import format_option
from carecurve.data.column_parsing import parse_labels
from carecurve.data.options import MONTHS_PER_UNIT
from carecurve.data.table import Table

MIN_DATE = date(1880, 1, 1)
ORDER_INFERENCE_ROWS = 100_000

_TIME_OF_DAY_PATTERN = r"[ T:]\d{1,2}:\d{2}.*$"
# The patterns below match normalized text, in which every separator is a hyphen.
_DAY_MONTH_PATTERN = r"^(\d{1,2})-(\d{1,2})-(\d{2}|\d{4})$"
_COMPACT_DATE_PATTERN = r"^\d{8}$"
_FORMAT_BY_PATTERN = {
    r"^\d{4}-\d{1,2}-\d{1,2}$": "%Y-%m-%d",
    _COMPACT_DATE_PATTERN: "%Y%m%d",
    r"^\d{1,2}[a-z]{3}\d{4}$": "%d%b%Y",
    r"^\d{1,2}[a-z]{3}\d{2}$": "%d%b%y",
    r"^\d{1,2}-[a-z]{3}-\d{4}$": "%d-%b-%Y",
    r"^\d{1,2}-[a-z]{3}-\d{2}$": "%d-%b-%y",
    r"^[a-z]{3}-\d{1,2}-\d{4}$": "%b-%d-%Y",
}


class _SerialRange(NamedTuple):
    """The serial numbers from `start` up to but excluding `stop`, as days since `epoch`."""

    start: int
    stop: int
    epoch: date


# The serial numbers of SAS or Stata and those of Excel do not overlap between 1982 and 2042.
_SAS_SERIALS = _SerialRange(start=3_650, stop=30_000, epoch=date(1960, 1, 1))
_EXCEL_SERIALS = _SerialRange(start=30_000, stop=2_958_466, epoch=date(1899, 12, 30))


def convert_durations(column: pl.Series, time_unit: str) -> pl.Series:
    """Return the durations in `column` as numbers of `time_unit`."""
    days = column.dt.total_milliseconds() / 86_400_000
    return (days * MONTHS_PER_UNIT["days"] / MONTHS_PER_UNIT[time_unit]).round(9)


def is_date_column(column: pl.Series) -> bool:
    """Return whether most cells of `column` are dates in a format that is not also a number."""
    if column.dtype.is_numeric():
        return False
    if column.dtype.is_temporal():
        return column.dtype in (pl.Date, pl.Datetime)
    text = _normalize_date_text(column.drop_nulls().head(1000)).drop_nulls()
    patterns = [pattern for pattern in _FORMAT_BY_PATTERN if pattern != _COMPACT_DATE_PATTERN]
    return 2 * text.str.contains("|".join([_DAY_MONTH_PATTERN, *patterns])).sum() > len(text)


def parse_dates(
    table: Table, column: pl.Series, date_order: str | None, is_birth_date: bool = False
) -> pl.Series:
    """Return `column` as dates, null where missing. Any other cell raises `InputError`.

    If `date_order` is None, it is inferred from `column` and `table`.
    """
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.date()
    labels = parse_labels(column)
    unique_labels = labels.drop_nulls().unique()
    unique_text = _normalize_date_text(unique_labels)
    date_order = date_order or _infer_date_order(table, column, unique_text)
    serial_ranges = [_SAS_SERIALS, _EXCEL_SERIALS]
    if is_birth_date:
        _validate_birth_serials(table, column)
        serial_ranges = [_EXCEL_SERIALS._replace(start=_SAS_SERIALS.start)]
    unique_dates = _parse_date_text(unique_text, date_order, serial_ranges)
    dates = labels.replace_strict(unique_labels, unique_dates, default=None, return_dtype=pl.Date)
    is_invalid = (dates.is_null() & labels.is_not_null()) | (dates < MIN_DATE).fill_null(False)
    table.validate_rows(
        is_invalid, column, "is not a date", "Write it as YYYY-MM-DD, or leave it empty."
    )
    return dates


def _validate_birth_serials(table: Table, column: pl.Series) -> None:
    """Births before 1982 have serials in both systems, so only a later one implies Excel."""
    serial_numbers = parse_labels(column).cast(pl.Float64, strict=False)
    if not serial_numbers.is_between(_EXCEL_SERIALS.start, 100_000).any():
        table.validate_rows(
            serial_numbers.is_between(_SAS_SERIALS.start, _SAS_SERIALS.stop).fill_null(False),
            column,
            "could count days from 1900, as in Excel, or from 1960, as in SAS and Stata",
            "Write birth dates as YYYY-MM-DD.",
        )


def _normalize_date_text(column: pl.Series) -> pl.Series:
    """Remove times and ordinal suffixes, abbreviate month names, and use hyphens as separators."""
    return (
        parse_labels(column)
        .str.replace(_TIME_OF_DAY_PATTERN, "")
        .str.to_lowercase()
        .str.replace(r"^(\d+)\.0+$", "${1}")
        .str.replace(r"([a-z]{3})[a-z]+", "${1}")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "${1}")
        .str.replace_all(r"[\s/.,-]+", "-")
    )


def _parse_date_text(
    text: pl.Series, date_order: str, serial_ranges: list[_SerialRange]
) -> pl.Series:
    """Return normalized `text` as dates, null where no format matches."""
    day_month_format = "%d-%m" if date_order == "dmy" else "%m-%d"
    format_by_pattern = _FORMAT_BY_PATTERN | {
        r"^\d\d?-\d\d?-\d{4}$": f"{day_month_format}-%Y",
        r"^\d\d?-\d\d?-\d\d$": f"{day_month_format}-%y",
    }
    cell = pl.col("text")
    candidates = [
        pl.when(cell.str.contains(pattern)).then(cell).str.to_date(date_format, strict=False)
        for pattern, date_format in format_by_pattern.items()
    ]
    serial_number = cell.cast(pl.Int32, strict=False)
    for start, stop, epoch in serial_ranges:
        # Six digits denote a year and month. The only larger serial number is Excel's 9999-12-31.
        is_plausible = (serial_number < 100_000) | (serial_number == stop - 1)
        is_in_range = serial_number.is_between(start, stop, closed="left") & is_plausible
        days = pl.when(is_in_range).then(serial_number)
        candidates.append(pl.lit(epoch) + pl.duration(days=days))
    return text.to_frame("text").select(pl.coalesce(candidates).cast(pl.Date)).to_series()


def _extract_date_field(text: pl.Series, group_index: int) -> pl.Series:
    return text.str.extract(_DAY_MONTH_PATTERN, group_index).cast(pl.Int32, strict=False)


def _detect_date_orders(text: pl.Series) -> set[str]:
    """Return the date orders that at least one cell implies by having a day above 12."""
    day_group_indices = {"dmy": 1, "mdy": 2}
    return {
        date_order
        for date_order, group_index in day_group_indices.items()
        if (_extract_date_field(text, group_index) > 12).any()
    }


def _infer_date_order(table: Table, column: pl.Series, unique_text: pl.Series) -> str:
    """Return the date order of `column` or, if it is ambiguous there, of the rest of `table`."""
    is_order_dependent = _extract_date_field(unique_text, 1) != _extract_date_field(unique_text, 2)
    if not is_order_dependent.any():
        return "mdy"
    date_orders = _detect_date_orders(unique_text)
    if not date_orders:
        for other_column in table.frame.head(ORDER_INFERENCE_ROWS).select(pl.col(pl.String)):
            date_orders |= _detect_date_orders(_normalize_date_text(other_column))
    if len(date_orders) != 1:
        problem = "could be day/month or month/day"
        if date_orders:
            problem += ", and both orders occur in other rows"
        fix = (
            f"Write dates as YYYY-MM-DD, or pass {format_option('date_order', 'mdy')} or "
            f"{format_option('date_order', 'dmy')}."
        )
        ambiguous_text = unique_text.filter(is_order_dependent).implode()
        is_ambiguous = _normalize_date_text(column).is_in(ambiguous_text)
        table.validate_rows(is_ambiguous, column, problem, fix)
    return date_orders.pop()
