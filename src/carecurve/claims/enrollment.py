"""The roster of members, and their enrollment spans."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from carecurve.claims.identifiers import validate_id_spelling
from carecurve.claims.options import ClaimsOptions, ClaimSourceOptions, format_column_option
from carecurve.core.errors import InputError, add_error_context
from carecurve.data.categories import parse_categories
from carecurve.data.column_parsing import parse_labels
from carecurve.data.dates import parse_dates
from carecurve.data.identifiers import SINGLE_ARM_NAME
from carecurve.data.readers.dispatch import read_table
from carecurve.data.table import Table, normalize_column_name

OPEN_END_DATE = date(9999, 12, 31)
RESERVED_COLUMN_NAMES = (
    *("patient", "time", "exposure", "cost", "member", "arm", "index_date"),
    *("time_unit", "exit_reason"),
)
_ROSTER_ROLES = ("person_id", "arm", "index_date")
_SPAN_ROLES = ("person_id", "enrollment_start_date", "enrollment_end_date")


def read_roster(options: ClaimsOptions) -> tuple[pl.DataFrame, Table]:
    """Return the roster sorted by id, and the table that it was parsed from.

    Its columns are member (the row index), patient (the id), arm, index_date and any others.
    """
    with add_error_context("the roster"):
        table = read_table(
            options.roster, options.get_column_names(*_ROSTER_ROLES), options.encoding
        )
        if options.calendar and find_role_column(table, options, "arm") is None:
            arms = pl.repeat(SINGLE_ARM_NAME, len(table.row_numbers), eager=True)
            table = table.set_column("arm", arms)
        role_columns = [get_role_column(table, options, role) for role in _ROSTER_ROLES]
        id_column, arm_column, index_date_column = role_columns
        parse_categories(table, arm_column, "arms")
        person_ids = parse_unique_ids(table, id_column)
        extra_names = _list_extra_columns(table, role_columns)
        columns = {
            "patient": person_ids,
            "arm": parse_labels(arm_column),
            "index_date": parse_dates(table, index_date_column, options.date_order),
        }
        for name in extra_names:
            column = table.get_column(name, "")
            columns[name] = parse_labels(column) if column.dtype == pl.String else column
    roster = pl.DataFrame(columns).sort("patient").with_row_index("member")
    return roster, table


@dataclass(frozen=True)
class Eligibility:
    table: Table
    spans: pl.DataFrame
    """For each row of `table`: patient, start_date, end_date and, if it has one, death_date.

    Both dates are inclusive, and a member's spans are truncated at the death date.
    """

    @property
    def notes(self) -> list[str]:
        return self.table.format_exclusion_notes("The eligibility data")

    def select_death_dates(self) -> pl.DataFrame:
        """Return (patient, death_date), with the earliest date of each member who died."""
        if "death_date" not in self.spans.columns:
            return pl.DataFrame(schema={"patient": pl.String, "death_date": pl.Date})
        deaths = self.spans.drop_nulls("death_date")
        return deaths.group_by("patient").agg(pl.col("death_date").min())

    def select_spans(self, roster: pl.DataFrame) -> pl.DataFrame:
        """Return the disjoint spans (member, start_date, end_date) of `roster`, sorted."""
        with add_error_context("the eligibility data"):
            validate_id_spelling(self.spans["patient"], roster["patient"])
        spans = self.spans.join(roster.select("patient", "member"), on="patient")
        return _merge_overlapping_spans(spans)


def read_eligibility(options: ClaimSourceOptions) -> Eligibility:
    with add_error_context("the eligibility data"):
        table = read_table(
            options.eligibility, options.get_column_names(*_SPAN_ROLES), options.encoding
        )
        return Eligibility(table, _parse_spans(table, options))


def get_role_column(table: Table, options: ClaimSourceOptions, role: str) -> pl.Series:
    candidate_names = options.get_column_names(role)
    name = next(filter(table.has_column, candidate_names), candidate_names[0])
    return table.get_column(name, format_column_option(role))


def find_role_column(table: Table, options: ClaimSourceOptions, role: str) -> pl.Series | None:
    """Return the column that has the optional `role`, if there is one."""
    if any(map(table.has_column, options.get_column_names(role))):
        return get_role_column(table, options, role)
    return None


def _require_values(table: Table, column: pl.Series) -> pl.Series:
    """Return `column`, or raise `InputError` if it has a missing value."""
    if column.has_nulls():
        row_number = table.row_numbers[column.is_null().arg_true()[0]]
        raise InputError(
            f"Column '{column.name}', row {row_number} is empty. Enter a value, or remove the row."
        )
    return column


def parse_unique_ids(table: Table, column: pl.Series) -> pl.Series:
    """Return the ids in `column`, or raise `InputError` if one is missing or repeated."""
    person_ids = _require_values(table, parse_labels(column))
    duplicate_ids = person_ids.filter(person_ids.is_duplicated())
    if len(duplicate_ids):
        row_numbers = table.row_numbers.filter(person_ids == duplicate_ids[0])
        raise InputError(
            f"Rows {row_numbers[0]} and {row_numbers[1]} have the same '{person_ids.name}'. "
            "Keep one row per member."
        )
    return person_ids


def _list_extra_columns(table: Table, role_columns: list[pl.Series]) -> list[str]:
    """Return the names of the roster columns that are copied to the panel."""
    role_names = {normalize_column_name(column.name) for column in role_columns}
    extra_names = [
        name
        for name in table.column_names
        if name and normalize_column_name(name) not in role_names
    ]
    conflicts = [
        name for name in extra_names if normalize_column_name(name) in RESERVED_COLUMN_NAMES
    ]
    if conflicts:
        raise InputError(f"The column name '{conflicts[0]}' is reserved for the panel. Rename it.")
    return extra_names


def _parse_spans(table: Table, options: ClaimSourceOptions) -> pl.DataFrame:
    id_column, start_column, end_column = (
        get_role_column(table, options, role) for role in _SPAN_ROLES
    )
    start_dates = _require_values(table, parse_dates(table, start_column, options.date_order))
    end_dates = parse_dates(table, end_column, options.date_order).fill_null(OPEN_END_DATE)
    table.validate_rows(
        end_dates < start_dates,
        end_column,
        "is before the span's start date",
        "Correct it, or remove the row.",
    )
    person_ids = _require_values(table, parse_labels(id_column))
    spans = pl.DataFrame({"patient": person_ids, "start_date": start_dates, "end_date": end_dates})
    if (death_column := find_role_column(table, options, "death_date")) is None:
        return spans
    death_dates = parse_dates(table, death_column, options.date_order)
    return spans.with_columns(death_date=death_dates).with_columns(
        end_date=pl.min_horizontal("end_date", pl.col("death_date").min().over("patient"))
    )


def _merge_overlapping_spans(spans: pl.DataFrame) -> pl.DataFrame:
    previous_end_date = pl.col("end_date").cum_max().shift().over("member")
    is_new_span = (pl.col("start_date") > previous_end_date).fill_null(True)
    return (
        spans.filter(pl.col("start_date") <= pl.col("end_date"))
        .sort("member", "start_date")
        .group_by("member", span_number=is_new_span.cum_sum(), maintain_order=True)
        .agg(pl.col("start_date").min(), pl.col("end_date").max())
        .drop("span_number")
    )
