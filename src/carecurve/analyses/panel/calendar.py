"""Calendar periods, which all members share, for the input of `rollout`."""

from dataclasses import replace
from itertools import combinations

import polars as pl

from carecurve.analyses.panel.cohort import Cohort, find_control_rows, select_cohort
from carecurve.claims.database import Connection, create_table, fetch_frame
from carecurve.claims.encounters import summarize_stays
from carecurve.claims.options import ClaimsOptions
from carecurve.claims.periods import build_period_sql, offset_index_date
from carecurve.core.errors import InputError, format_option
from carecurve.data.options import MONTHS_PER_UNIT

UTILIZATION_COLUMNS = ("admissions", "readmissions", "bed_days", "ed_visits")
CALENDAR_COLUMNS = ("start", "period_start", *UTILIZATION_COLUMNS)
_EVENT_TIME_OPTIONS = ("min_baseline", "periods_before", "periods_after")


def validate_calendar_options(options: ClaimsOptions) -> None:
    """Raise `InputError` for an option that counts from the index date."""
    if names := [name for name in _EVENT_TIME_OPTIONS if name in options.model_fields_set]:
        raise InputError(
            f"{format_option(names[0])} does not apply to {format_option('calendar', True)}. "
            f"Limit the dates with {format_option('claims_from')} and "
            f"{format_option('paid_through')}."
        )


def resolve_calendar_period(roster: pl.DataFrame, options: ClaimsOptions) -> ClaimsOptions:
    """Return `options` with the default period: a quarter if every start begins one, or a month."""
    if "period" in options.model_fields_set:
        return options
    dates = _get_start_dates(roster, options)
    return options.replace(period=3 if (dates.dt.truncate("1q") == dates).all() else 1)


def select_calendar_cohort(
    roster: pl.DataFrame, spans: pl.DataFrame, options: ClaimsOptions
) -> Cohort:
    """Return a cohort with one index date for all, and each member's first treated period."""
    if conflicts := [name for name in CALENDAR_COLUMNS if name in roster.columns]:
        raise InputError(
            f"The roster's column name '{conflicts[0]}' is reserved for the panel. Rename it."
        )
    start_dates = _get_start_dates(roster, options)
    origin = spans.select(pl.col("start_date").min().dt.truncate("1y")).item()
    start_months = 12 * (start_dates.dt.year() - origin.year) + start_dates.dt.month() - 1
    # An earlier start is the first period, because `rollout` reads a start of 0 as never.
    starts = (start_months // options.period + 1).clip(1)
    cohort = select_cohort(roster.with_columns(index_date=origin, start=starts), spans, options)
    notes = [f"Period 1 begins on {origin}, and `start` is the period of the index date."]
    if ((start_dates.dt.day() > 1) | (start_months % options.period > 0)).any():
        notes.append(
            "Some index dates fall inside a period. That period counts as treated, so the effect "
            "in it is diluted."
        )
    return replace(cohort, notes=tuple(notes))


def _get_start_dates(roster: pl.DataFrame, options: ClaimsOptions) -> pl.Series:
    """Return each member's index date, or null if the member is never treated."""
    if options.control is None:
        _validate_arms_are_waves(roster)
        dates = roster["index_date"]
    else:
        is_treated = ~find_control_rows(roster, options.control)
        dates = roster.select(pl.when(is_treated).then("index_date")).to_series()
    if not dates.count():
        raise InputError(
            "No program member has an index_date in the roster. Set it to each member's program "
            "start date."
        )
    return dates


def _validate_arms_are_waves(roster: pl.DataFrame) -> None:
    """Arms with overlapping dates suggest a comparison arm whose index dates are not starts."""
    date_ranges = (
        roster.drop_nulls(["arm", "index_date"])
        .group_by("arm")
        .agg(first=pl.col("index_date").min(), last=pl.col("index_date").max())
        .sort("first", "arm")
    )
    for (arm, _, last_date), (later_arm, first_date, _) in combinations(date_ranges.rows(), 2):
        if first_date <= last_date:
            raise InputError(
                f"Arms '{arm}' and '{later_arm}' of the roster have overlapping index dates. Set "
                f"{format_option('control')} to the arm that is never treated or, if every dated "
                "member starts the program, remove the arm column."
            )


def add_utilization(
    connection: Connection,
    costs: pl.DataFrame,
    stays: pl.DataFrame,
    visits: pl.DataFrame,
    period_months: int,
) -> pl.DataFrame:
    """Add to `costs` the encounters that began on enrolled days, if the claims show any."""
    for encounters in (summarize_stays(stays), visits.with_columns(ed_visits=1)):
        if encounters.is_empty():
            continue
        names = [name for name in UTILIZATION_COLUMNS if name in encounters.columns]
        create_table(connection, "encounters", encounters)
        counts = fetch_frame(
            connection,
            f"""SELECT member, {build_period_sql("admission_date", period_months)} AS period,
                {", ".join(f"sum({name})::BIGINT AS {name}" for name in names)}
            FROM encounters JOIN members USING (member) JOIN enrollment_spans USING (member)
            WHERE admission_date BETWEEN start_date AND end_date GROUP BY ALL""",
        )
        costs = costs.join(counts, on=["member", "period"], how="left", maintain_order="left")
    return costs.fill_null(0)


def build_calendar_frame(
    costs: pl.DataFrame, members: pl.DataFrame, period_months: int
) -> pl.DataFrame:
    """Return `costs` in dollars, with periods numbered from 1 and the roster's columns."""
    member_rows = members.gather(costs["member"])
    periods = costs.select("period").unique().with_columns(index_date=member_rows["index_date"][0])
    period_starts = periods.select(offset_index_date(pl.col("period") * period_months)).to_series()
    units = [unit for unit, months in MONTHS_PER_UNIT.items() if months == period_months]
    period_columns = costs.select(
        (pl.col("period") + 1).alias("time"),
        member_rows["start"],
        "exposure",
        (pl.col("^cost.*$") / 100).round(2),
        *(name for name in UTILIZATION_COLUMNS if name in costs.columns),
        *(pl.lit(unit).alias("time_unit") for unit in units),
        period_start=pl.col("period").replace_strict(periods["period"], period_starts),
    )
    # `start` replaces the arm, and every index date here is the origin.
    extra_columns = member_rows.drop("member", "patient", "arm", "index_date", "start")
    return pl.DataFrame([member_rows["patient"], *period_columns, *extra_columns])
