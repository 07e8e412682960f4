"""Detection of calendar-time data with staggered starts, in an analysis that needs one start."""

import polars as pl

from carecurve.core.errors import InputError
from carecurve.data.column_parsing import parse_labels
from carecurve.data.options import PanelOptions
from carecurve.data.table import Table

START_COLUMNS = ("start", "start_time", "start_period", "first_treat", "first.treat", "go_live")


def validate_common_start(table: Table, options: PanelOptions) -> None:
    """Raise `InputError` if a column holds starts at several of the table's calendar times."""
    start_name = next(filter(table.has_column, START_COLUMNS), None)
    if start_name is None or start_name in options.covariates or not table.has_column(options.time):
        return
    times, starts = (
        parse_labels(table.get_column(name, "").unique()).drop_nulls()
        for name in (options.time, start_name)
    )
    numeric_times = times.cast(pl.Float64, strict=False)
    if numeric_times.has_nulls():
        # Dates of visits and of enrollment are usual in a trial, which has an arm column.
        is_staggered = len(starts) > 1 and not table.has_column(options.arm)
    else:
        later_times = numeric_times.sort()[1:]
        is_observed = starts.cast(pl.Float64, strict=False).is_in(later_times.implode())
        # Time that is counted from each patient's own start has negative values.
        is_staggered = (numeric_times >= 0).all() and is_observed.sum() >= max(2, len(starts) / 2)
    if is_staggered:
        raise InputError(
            f"Column '{start_name}' shows that the program started at different times, but this "
            "analysis assumes one start for everyone. Use `carecurve rollout` (fit_rollout in "
            "Python) or, if the column means something else, rename it."
        )
