"""Validate the counts and exposures of a count outcome."""

import polars as pl

from carecurve.analyses.outcomes.options import OutcomeOptions
from carecurve.core.errors import format_option
from carecurve.data.column_parsing import parse_finite_numbers
from carecurve.data.input_checks import ParsedColumn
from carecurve.data.panel import Variable
from carecurve.data.table import Table

DEFAULT_EXPOSURE_COLUMN = "exposure"
NO_EXPOSURE = "none"


def resolve_count_options(table: Table, options: OutcomeOptions) -> OutcomeOptions:
    """Return `options` with the exposure column of a count outcome, or with None if it has none."""
    if options.exposure is not None and options.exposure.casefold() == NO_EXPOSURE:
        return options.replace(exposure=None)
    if options.exposure is not None:
        return options.replace(outcome_type="count")
    if options.outcome_type == "count" and table.has_column(DEFAULT_EXPOSURE_COLUMN):
        return options.replace(exposure=DEFAULT_EXPOSURE_COLUMN)
    return options


def parse_count_columns(
    table: Table, options: OutcomeOptions
) -> tuple[Variable, dict[str, ParsedColumn]]:
    """Return the counts, and the exposure column by role if there is one."""
    counts = _parse_column(table, options.outcome, "outcome", options)
    table.validate_rows(
        counts < 0,
        counts,
        "is a negative count",
        "Blank a missing-value code, and net each reversal against its event.",
    )
    table.validate_rows(
        counts != counts.round(),
        counts,
        "is not a whole number",
        f"Give the number of events, with the time at risk in {format_option('exposure')}.",
    )
    if options.exposure is None:
        return Variable(counts.to_numpy()), {}
    exposures = _parse_column(table, options.exposure, "exposure", options)
    remedy = "Give the time at risk in which the events were counted."
    table.validate_rows(exposures < 0, exposures, "is a negative exposure", remedy)
    has_impossible_events = (exposures == 0) & (counts > 0)
    table.validate_rows(
        has_impossible_events, exposures, "is zero exposure in a row with events", remedy
    )
    exposure_column = ParsedColumn(options.exposure, Variable(exposures.to_numpy()))
    return Variable(counts.to_numpy()), {"exposure": exposure_column}


def _parse_column(table: Table, name: str, option_name: str, options: OutcomeOptions) -> pl.Series:
    column = table.get_column(name, format_option(option_name))
    return parse_finite_numbers(table, column, options.decimal).fill_nan(None)
