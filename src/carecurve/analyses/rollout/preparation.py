"""Read and validate the rows of a rollout."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from carecurve.analyses.costs.preparation import resolve_time_unit
from carecurve.analyses.rollout.calendar_times import NEVER, parse_calendar_times
from carecurve.analyses.rollout.options import RATE_OUTCOME_TYPES, RolloutOptions
from carecurve.core.errors import InputError, format_option
from carecurve.data.column_parsing import parse_finite_numbers, parse_labels, parse_numbers
from carecurve.data.input_checks import ParsedColumn, convert_to_panel
from carecurve.data.limits import validate_limit
from carecurve.data.panel import Panel, Variable
from carecurve.data.readers.dispatch import DataSource, read_table
from carecurve.data.table import Table, normalize_column_name
from carecurve.numerics.arrays import Bools

ARM_NAME = "program"
TREATMENT_INDICATOR_COLUMNS = ("treated", "treatment", "intervention", "in_program")
_NUMBER_BY_BINARY_LABEL = {"no": "0", "false": "0", "yes": "1", "true": "1"}
_SWITCH_OFF_FIX = (
    "This analysis requires treatment that stays on once it starts. To measure the effect of "
    "having started, give that start in every row; otherwise remove the rows after the stop."
)


@dataclass(frozen=True)
class RolloutData:
    """Validated rows, with the auxiliary variable `start`, and the options that they resolved."""

    panel: Panel
    options: RolloutOptions
    date_by_time: dict[float, str]


def load_rollout(source: DataSource, options: RolloutOptions) -> RolloutData:
    """Read and validate `source`, excluding rows whose exposure or weight is 0."""
    response_name = options.cost or options.outcome
    names = [options.patient, options.time, options.start, *filter(None, [response_name])]
    table = read_table(source, names, options.encoding)
    unit_options: Any = options
    options = _resolve_response_column(table, resolve_time_unit(table, unit_options))
    calendar = parse_calendar_times(table, options)
    response = _parse_response(table, options)
    options = _resolve_outcome_type(table, options, response).replace(time_unit=calendar.time_unit)
    _validate_response(table, options, response)
    auxiliary_columns = _parse_row_weights(table, options, response)
    starts = np.where(np.isnan(calendar.starts), NEVER, calendar.starts)
    auxiliary_columns["start"] = ParsedColumn(options.start, Variable(starts))
    panel = convert_to_panel(
        table,
        options.build_panel_options(),
        calendar.times,
        ParsedColumn(str(options.cost or options.outcome), Variable(response.to_numpy())),
        auxiliary_columns,
        arms="ignored",
    )
    panel = _resolve_starts(replace(panel, arms=(ARM_NAME,)), options)
    _validate_treatment_indicator(table, panel)
    for role, reason in (("exposure", "no exposure"), ("weight", "zero weight")):
        if role in auxiliary_columns:
            panel = panel.filter_rows(panel.get_auxiliary_values(role) > 0, reason)
    period_count = pl.Series(panel.time).n_unique()
    validate_limit("periods", period_count, f"Column '{options.time}'", "Use longer periods.")
    return RolloutData(panel, options, calendar.date_by_time)


def _resolve_response_column(table: Table, options: RolloutOptions) -> RolloutOptions:
    if options.outcome_type == "cost":
        options = options.replace(cost=options.cost or options.outcome or "cost", outcome=None)
    elif not (options.cost or options.outcome):
        is_cost = table.has_column("cost") and not table.has_column("outcome")
        options = options.replace(**{"cost": "cost"} if is_cost else {"outcome": "outcome"})
    response_key = normalize_column_name(options.cost or options.outcome)
    if response_key in map(normalize_column_name, options.covariates):
        raise InputError(
            f"The response cannot also be a covariate. Remove '{options.cost or options.outcome}' "
            f"from {format_option('covariates')}."
        )
    if not options.cost:
        return options
    if options.better == "higher" or options.outcome_type not in (None, "cost"):
        name = "better" if options.better == "higher" else "outcome_type"
        raise InputError(
            f"{format_option(name, getattr(options, name))} does not apply to costs. Remove it, or "
            f"name the column with {format_option('outcome')}."
        )
    return options.replace(better="lower", outcome_type="cost")


def _parse_response(table: Table, options: RolloutOptions) -> pl.Series:
    option_name = "cost" if options.cost else "outcome"
    column = table.get_column(getattr(options, option_name), format_option(option_name))
    if options.better is None:
        raise InputError(
            f"Pass {format_option('better', 'lower')} or {format_option('better', 'higher')} to "
            f"state which direction of '{options.outcome}' is an improvement."
        )
    if options.outcome and not column.dtype.is_numeric():
        labels = parse_labels(column).str.to_lowercase()
        if labels.drop_nulls().is_in(list(_NUMBER_BY_BINARY_LABEL)).all():
            column = labels.replace(_NUMBER_BY_BINARY_LABEL)
    return parse_finite_numbers(table, column, options.decimal)


def _resolve_outcome_type(
    table: Table, options: RolloutOptions, response: pl.Series
) -> RolloutOptions:
    """Return `options` with an `outcome_type`, and an `exposure` that is a column or None."""
    is_exposure_declared = (options.exposure or "none").casefold() != "none"
    has_default_exposure = options.exposure is None and table.has_column("exposure")
    outcome_type = options.outcome_type
    if outcome_type is None:
        if is_exposure_declared or (has_default_exposure and _is_count(response).all()):
            outcome_type = "count"
        else:
            outcome_type = "binary" if ((response == 0) | (response == 1)).all() else "continuous"
    is_rate = outcome_type in RATE_OUTCOME_TYPES
    if not is_rate and (is_exposure_declared or options.trend == "proportional"):
        raise InputError(
            f"{format_option('exposure' if is_exposure_declared else 'trend')} applies to costs "
            f"and counts, but the outcome is {outcome_type}. Remove it, or pass "
            f"{format_option('outcome_type', 'count')}."
        )
    default_exposure = "exposure" if is_rate and has_default_exposure else None
    exposure = options.exposure if is_exposure_declared else default_exposure
    return options.replace(outcome_type=outcome_type, exposure=exposure)


def _is_count(values: pl.Series) -> pl.Series:
    return (values >= 0) & (values == values.floor())


def _validate_response(table: Table, options: RolloutOptions, response: pl.Series) -> None:
    continuous_fix = f"Correct it, or pass {format_option('outcome_type', 'continuous')}."
    if options.outcome_type == "cost":
        fix = "Net each reversal against its claim."
        table.validate_rows(response < 0, response, "is a negative cost", fix)
    elif options.outcome_type == "count":
        table.validate_rows(~_is_count(response), response, "is not a count", continuous_fix)
    elif options.outcome_type == "binary":
        is_invalid = (response < 0) | (response > 1)
        table.validate_rows(is_invalid, response, "is not between 0 and 1", continuous_fix)
    if response.min() == response.max():
        raise InputError(
            f"Column '{options.cost or options.outcome}' does not vary, so it cannot show an "
            "effect. Check the column name."
        )


def _parse_row_weights(
    table: Table, options: RolloutOptions, response: pl.Series
) -> dict[str, ParsedColumn]:
    columns = {}
    for role, option_name in (("exposure", "exposure"), ("weight", "weights")):
        if name := getattr(options, option_name):
            column = table.get_column(name, format_option(option_name))
            values = parse_finite_numbers(table, column, options.decimal)
            table.validate_rows(values < 0, values, "is negative", "Use values of 0 or more.")
            if role == "exposure":
                problem = "conflicts with a positive cost or count"
                fix = f"Correct it, or pass {format_option('exposure', 'none')}."
                table.validate_rows((values == 0) & (response > 0), values, problem, fix)
            columns[role] = ParsedColumn(name, Variable(values.to_numpy()))
    return columns


def _format_row_pair(panel: Panel, is_pair_invalid: Bools) -> str:
    """Name the first pair of consecutive rows for which `is_pair_invalid` is true."""
    assert panel.row_numbers is not None
    index = int(is_pair_invalid.argmax())
    return f"rows {panel.row_numbers[index]} and {panel.row_numbers[index + 1]}"


def _resolve_starts(panel: Panel, options: RolloutOptions) -> Panel:
    """Return `panel` with one start per patient. It may be blank in rows before that start."""
    starts = panel.get_auxiliary_values("start")
    is_same_patient = np.diff(panel.patient) == 0
    has_changed = is_same_patient & (np.diff(starts) != 0)
    if not has_changed.any():
        return panel
    patient_starts = np.minimum.reduceat(starts, panel.first_row_indices)[panel.patient]
    is_blank = starts == NEVER
    is_conflict = (starts != patient_starts) & ~(is_blank & (panel.time < patient_starts))
    # REDCap exports and spreadsheets record a patient's attributes on the first row only.
    is_first_row_only = is_blank[1:][is_same_patient].all()
    if is_conflict.any() and not is_first_row_only:
        is_switch_off = has_changed & (is_blank & is_conflict)[1:]
        if is_switch_off.any():
            raise InputError(
                f"Column '{options.start}', {_format_row_pair(panel, is_switch_off)}: one "
                f"patient's start varies, so the treatment switches off. {_SWITCH_OFF_FIX}"
            )
        is_pair_invalid = has_changed & (is_conflict[1:] | is_conflict[:-1])
        raise InputError(
            f"Column '{options.start}', {_format_row_pair(panel, is_pair_invalid)}: the start "
            "varies within one patient. Give the first treated period, not an indicator of "
            "treatment, in all of the patient's rows."
        )
    variables = {**panel.auxiliary_variables, "start": Variable(patient_starts)}
    return replace(panel, auxiliary_variables=variables)


def _validate_treatment_indicator(table: Table, panel: Panel) -> None:
    """Raise `InputError` if a 0/1 column shows that a treatment ends, which a start cannot show."""
    for name in filter(table.has_column, TREATMENT_INDICATOR_COLUMNS):
        assert panel.row_numbers is not None
        row_indices = np.searchsorted(table.row_numbers.to_numpy(), panel.row_numbers)
        values = parse_numbers(table, table.get_column(name, ""), None).to_numpy()[row_indices]
        has_started = panel.time >= panel.get_auxiliary_values("start")
        is_switch_off = (
            (np.diff(panel.patient) == 0)
            & has_started[:-1]
            & (values[:-1] == 1)
            & (values[1:] == 0)
        )
        if is_switch_off.any():
            raise InputError(
                f"Column '{name}', {_format_row_pair(panel, is_switch_off)}: the treatment "
                f"switches off. {_SWITCH_OFF_FIX} Then remove or rename the column."
            )
