"""Parse the time and start columns onto one calendar axis."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.core.errors import InputError, format_option
from carecurve.data.column_parsing import parse_finite_numbers, parse_labels
from carecurve.data.dates import is_date_column, parse_dates
from carecurve.data.table import Table
from carecurve.numerics.arrays import Floats

NEVER = 1e200
"""The start of a unit that is never treated. It is finite, so that starts can be subtracted."""
_NEVER_PATTERN = r"(?i)^(0|never|none|\+?inf(inity)?)$"
_MONTH_PATTERN = r"^((?:19|20)\d\d)(?:[-/Mm](0?[1-9])|[-/Mm]?(0[1-9]|1[0-2]))$"
_QUARTER_PATTERN = r"^((?:19|20)\d\d)[- ]?[Qq]([1-4])$"
# YYYYMMDD, or an Excel serial number from 1982 to 2064.
_NUMERIC_DATE_PATTERN = r"^(?:(?:19|20)\d{6}|[3-5]\d{4})$"
_UNIT_BY_MONTH_COUNT = {12: "years", 3: "quarters", 1: "months"}
_UNIT_BY_DAY_COUNT = {7: "weeks", 1: "days"}
FORMAT_INFERENCE_ROWS = 1000


@dataclass(frozen=True)
class CalendarTimes:
    """The time of each row, NaN where missing, and its start, NaN where it is blank or never."""

    times: Floats
    starts: Floats
    time_unit: str | None
    date_by_time: dict[float, str] = field(default_factory=dict)
    """The date of each period, if the input has dates. Periods are then numbered from 1."""


def parse_calendar_times(table: Table, options: RolloutOptions) -> CalendarTimes:
    """Return the time and start columns, which must both hold numbers or both hold dates."""
    time_column = table.get_column(options.time, format_option("time"))
    start_column = table.get_column(options.start, format_option("start"))
    if _has_dates(time_column):
        return _convert_dates(table, time_column, _blank_never_labels(start_column), options)
    if is_date_column(start_column):
        raise InputError(
            f"Column '{options.start}' contains dates, but '{options.time}' contains numbers. Give "
            "both as dates, or both as period numbers."
        )
    times = parse_finite_numbers(table, time_column, options.decimal).to_numpy()
    is_zero_never = not (times <= 0).any()
    if start_column.dtype.is_float():
        start_column = start_column.set(start_column == np.inf, None)
    elif not start_column.dtype.is_numeric():
        start_column = _blank_never_labels(start_column, is_zero_never)
    starts = parse_finite_numbers(table, start_column, options.decimal).to_numpy()
    if is_zero_never:
        starts = np.where(starts == 0, np.nan, starts)
    return CalendarTimes(times, starts, options.time_unit)


def _blank_never_labels(column: pl.Series, is_zero_never: bool = True) -> pl.Series:
    if column.dtype.is_temporal():
        return column
    labels = parse_labels(column)
    is_never = labels.str.contains(_NEVER_PATTERN) & ((labels != "0") | is_zero_never)
    return labels.set(is_never.fill_null(False), None)


def _has_dates(column: pl.Series) -> bool:
    labels = parse_labels(column.head(FORMAT_INFERENCE_ROWS)).drop_nulls()
    pattern = "|".join((_MONTH_PATTERN, _QUARTER_PATTERN, _NUMERIC_DATE_PATTERN))
    return is_date_column(column) or 2 * labels.str.contains(pattern).sum() > len(labels)


def _parse_period_dates(table: Table, column: pl.Series, options: RolloutOptions) -> pl.Series:
    """Return `column` as dates. A month or a quarter becomes its first day."""
    if not column.dtype.is_temporal():
        column = parse_labels(column).str.replace(_MONTH_PATTERN, "${1}-${2}${3}-01")
        for quarter in range(1, 5):
            pattern = _QUARTER_PATTERN.replace("[1-4]", str(quarter))
            column = column.str.replace(pattern, f"${{1}}-{3 * quarter - 2}-01")
    return parse_dates(table, column, options.date_order)


def _convert_dates(
    table: Table, time_column: pl.Series, start_column: pl.Series, options: RolloutOptions
) -> CalendarTimes:
    """Number the periods from 1, in the largest unit that divides every gap between them."""
    if start_column.dtype == pl.String:
        is_period_number = start_column.str.contains(r"^\d{1,4}$").fill_null(False)
        table.validate_rows(
            is_period_number, start_column, "is not a date", f"Write it like '{options.time}'."
        )
    dates = _parse_period_dates(table, time_column, options)
    start_dates = _parse_period_dates(table, start_column, options)
    periods = dates.drop_nulls().unique().sort()
    is_monthly = periods.dt.truncate("1mo").n_unique() == len(periods)

    def convert_to_ordinals(column: pl.Series) -> Floats:
        ordinals = 12 * column.dt.year() + column.dt.month() if is_monthly else column.to_physical()
        return ordinals.cast(pl.Float64).to_numpy()

    ordinals = convert_to_ordinals(periods)
    unit_by_length = _UNIT_BY_MONTH_COUNT if is_monthly else _UNIT_BY_DAY_COUNT
    length = next(length for length in unit_by_length if not (np.diff(ordinals) % length).any())
    if options.time_unit not in (None, unit_by_length[length]):
        raise InputError(
            f"The dates in '{options.time}' are {unit_by_length[length]} apart, which conflicts "
            f"with {format_option('time_unit', options.time_unit)}. Remove that option."
        )
    # A start inside a period makes that period the first treated one. A date after day 27
    # of a month labels the end of its period, and any other date labels the beginning.
    is_period_end = is_monthly and bool((periods.dt.day() > 27).all())
    round_period = np.ceil if is_period_end else np.floor
    return CalendarTimes(
        times=(convert_to_ordinals(dates) - ordinals[0]) / length + 1,
        starts=round_period((convert_to_ordinals(start_dates) - ordinals[0]) / length) + 1,
        time_unit=unit_by_length[length],
        date_by_time=dict(zip(((ordinals - ordinals[0]) / length + 1).tolist(), map(str, periods))),
    )
