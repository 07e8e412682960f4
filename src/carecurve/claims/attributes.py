"""Members' covariates and subgroups, from the eligibility data or another file of members."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from carecurve.claims.enrollment import Eligibility
from carecurve.claims.history import NEVER, MemberAttributes, encode_keys
from carecurve.claims.options import ClaimSourceOptions
from carecurve.core.errors import InputError, add_error_context, format_option
from carecurve.core.options import format_suggestion
from carecurve.data.dates import parse_dates
from carecurve.data.panel import Variable
from carecurve.data.table import Table
from carecurve.data.variables import parse_covariate, parse_levels
from carecurve.numerics.arrays import Ints

SEX_ROLES = ("gender", "sex", "female")
MISSING_LEVEL = "missing"
DAYS_PER_YEAR = 365.25


@dataclass(frozen=True)
class AttributeSource:
    """A table that describes members."""

    description: str
    table: Table
    member_rows: Ints
    """The row of `table` for each member, or for each row of attributes. -1 if there is none."""
    person_codes: Ints
    """An integer that identifies the person in each row of `table`."""


class AttributeReader:
    """Reads each column from the first source that has it."""

    def __init__(
        self,
        eligibility: Eligibility,
        member_ids: pl.Series,
        member_sources: Sequence[AttributeSource],
        options: ClaimSourceOptions,
    ) -> None:
        person_codes = member_ids.search_sorted(eligibility.spans["patient"]).to_numpy()
        start_days = eligibility.spans["start_date"].cast(pl.Int32).to_numpy()
        order = np.lexsort((start_days, person_codes))
        members = person_codes[order].astype(np.int64)
        is_first_row = np.diff(members, prepend=-1) > 0
        self.keys = encode_keys(members, np.where(is_first_row, -NEVER, start_days[order]))
        self.options = options
        self.sources = [
            *(
                replace(source, member_rows=source.member_rows[members])
                for source in member_sources
            ),
            AttributeSource("the eligibility data", eligibility.table, order, person_codes),
        ]

    def read_attributes(
        self, covariates: Sequence[str], subgroups: Sequence[str], age_day: float
    ) -> MemberAttributes:
        """Return the named columns, with any sex column and the age on `age_day` as covariates."""
        variables = {}
        if birth_names := self._filter_present("birth_date"):
            birth_days = self._read_birth_days(birth_names[0])
            variables["age"] = Variable((age_day - birth_days) / DAYS_PER_YEAR)
        elif age_names := self._filter_present("age"):
            variables["age"] = self._read_variable(age_names[0], "covariates")
        names = [*self._filter_present(*SEX_ROLES)[:1], *covariates]
        # A requested age may be the one that was derived from the birth date.
        variables |= {
            name: self._read_variable(name, "covariates") for name in names if name not in variables
        }
        return MemberAttributes(
            self.keys,
            variables,
            {name: self._read_variable(name, "subgroups") for name in subgroups},
        )

    def _filter_present(self, *roles: str) -> list[str]:
        return [
            name
            for name in self.options.get_column_names(*roles)
            if any(source.table.has_column(name) for source in self.sources)
        ]

    def _find_source(self, name: str, option: str) -> AttributeSource:
        if source := next(
            (source for source in self.sources if source.table.has_column(name)), None
        ):
            return source
        names = [name for source in self.sources for name in source.table.column_names]
        raise InputError(
            f"{format_option(option)} names '{name}', which is not a column of "
            f"{format_option('eligibility')} or {format_option('members')}."
            f"{format_suggestion(name, names)} It is needed for every member, not only enrollees."
        )

    def _read_birth_days(self, name: str) -> np.ndarray:
        source = self._find_source(name, "columns")
        with add_error_context(source.description):
            column = source.table.get_column(name, format_option("columns"))
            dates = parse_dates(source.table, column, self.options.date_order, is_birth_date=True)
        days = dates.cast(pl.Float64)
        return np.asarray(np.append(days.to_numpy(), np.nan)[source.member_rows])

    def _read_variable(self, name: str, option: str) -> Variable:
        source = self._find_source(name, option)
        table = source.table
        with add_error_context(source.description):
            if option == "subgroups":
                variable = parse_levels(table, name, option, source.person_codes)
            else:
                variable = parse_covariate(table, name, self.options, source.person_codes)
        values = np.append(variable.values, np.nan)[source.member_rows]
        if variable.levels is None or not np.isnan(values).any():
            return Variable(values, variable.levels)
        return Variable(
            np.nan_to_num(values, nan=len(variable.levels)), (*variable.levels, MISSING_LEVEL)
        )
