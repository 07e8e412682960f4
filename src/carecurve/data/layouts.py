"""Convert trial data to long format: one row per patient and visit, with numeric times."""

from typing import TypeVar

import polars as pl

from carecurve.core.errors import format_option
from carecurve.data import adam, redcap
from carecurve.data.column_parsing import parse_labels, parse_optional_labels
from carecurve.data.dates import convert_durations
from carecurve.data.identifiers import encode_patients, resolve_cluster_column
from carecurve.data.options import TrialLayoutOptions
from carecurve.data.staggered_starts import validate_common_start
from carecurve.data.table import Table
from carecurve.data.times import parse_times
from carecurve.data.wide import unpivot_visits
from carecurve.numerics.arrays import Floats

LayoutOptionsT = TypeVar("LayoutOptionsT", bound=TrialLayoutOptions)

# The REDCap and CDISC ADaM names of each column, used if its default name is absent.
COLUMN_ALIASES = {
    "patient": ("record_id", "usubjid"),
    "arm": ("trtp", "trt01p"),
    "time": (*redcap.EVENT_COLUMNS, "avisit", "avisitn"),
    "outcome": ("aval",),
}
_ACTUAL_TREATMENT_COLUMNS = ("trta", "trt01a")


def get_expected_columns(options: TrialLayoutOptions) -> list[str]:
    """Return the column names that identify the header row of a trial's file."""
    return [
        name
        for role, aliases in COLUMN_ALIASES.items()
        for name in (getattr(options, role), *aliases)
    ]


def convert_to_long_format(
    table: Table, options: LayoutOptionsT
) -> tuple[Table, Floats, LayoutOptionsT]:
    """Return the long table, its times, and `options` with column names and time unit resolved."""
    has_default_arm = options.arm == "arm"
    options = _resolve_column_aliases(table, options)
    validate_common_start(table, options)
    is_wide = bool(options.wide) or not table.has_column(options.time)
    is_adam = adam.is_adam_table(table) or bool(options.parameter or options.analysis_flag)
    if is_adam:
        table = adam.select_parameter_rows(table, options.parameter)
        if has_default_arm:
            table, options = _resolve_treatment_column(table, options)
        table = _fill_patient_columns(table, options)
        table = adam.select_flagged_rows(adam.select_planned_visits(table, options), options)
    elif redcap.is_redcap_table(table) and not is_wide:
        is_visit = redcap.find_outcome_form_rows(table, options)
        table = _fill_patient_columns(redcap.add_event_arms(table, options, is_visit), options)
        if is_visit.any():
            table = table.filter_rows(is_visit, "event or instrument without the outcome")
    if is_wide:
        table, times, time_unit = unpivot_visits(table, options)
    else:
        times, time_unit = parse_times(table, options)
        if is_adam or table.has_column("ablfl"):
            table, times = adam.set_baseline_rows(table, times, options)
    return _convert_outcome_column(table, options), times, options.replace(time_unit=time_unit)


def _resolve_column_aliases(table: Table, options: LayoutOptionsT) -> LayoutOptionsT:
    aliases_by_role = dict(COLUMN_ALIASES)
    if any(name.startswith("redcap_") for name in table.column_names[1:2]):
        # The record id may have any name, but is always exported first.
        aliases_by_role["patient"] += table.column_names[:1]
    for role, aliases in aliases_by_role.items():
        if getattr(options, role) == role and not table.has_column(role):
            options = options.replace(**{role: next(filter(table.has_column, aliases), role)})
    return options


def _resolve_treatment_column(
    table: Table, options: LayoutOptionsT
) -> tuple[Table, LayoutOptionsT]:
    """Select the first planned treatment variable that is set for the most patients."""
    patient_codes = pl.Series(encode_patients(table, options))

    def count_patients(name: str) -> int:
        return patient_codes.filter(parse_optional_labels(table, name).is_not_null()).n_unique()

    planned_name = max(("arm", *COLUMN_ALIASES["arm"]), key=count_patients)
    actual_name = max(_ACTUAL_TREATMENT_COLUMNS, key=count_patients)
    if count_patients(planned_name):
        return table, options.replace(arm=planned_name)
    if not count_patients(actual_name):
        return table, options
    note = f"There is no planned treatment, so arms are the actual one, {actual_name.upper()}."
    return table.add_note(note), options.replace(arm=actual_name)


def _fill_patient_columns(table: Table, options: TrialLayoutOptions) -> Table:
    """Fill the blanks of each patient-level column in which no patient has two different values."""
    names = (
        options.arm,
        resolve_cluster_column(table, options),
        options.subgroups,
        options.baseline_date,
        *options.covariates,
        *getattr(options, "moderators", ()),
    )
    patient_codes = encode_patients(table, options)
    present_values = pl.col("value").filter(
        pl.col("label").is_not_null() & (pl.col("patient") >= 0)
    )
    for name in filter(table.has_column, filter(None, names)):
        rows = pl.DataFrame(
            {
                "patient": patient_codes,
                "value": table.get_raw_column(name, ""),
                "label": parse_optional_labels(table, name),
            }
        )
        if rows.select((present_values.n_unique().over("patient") <= 1).all()).item():
            filled_values = pl.coalesce(present_values.first().over("patient"), "value")
            table = table.set_column(name, rows.select(filled_values).to_series())
    return table


def _convert_outcome_column(table: Table, options: TrialLayoutOptions) -> Table:
    """Convert durations to days, and codes to value labels if `options.levels` lists labels."""
    option = format_option("outcome")
    column = table.get_column(options.outcome, option)
    if column.dtype == pl.Duration:
        table = table.set_column(options.outcome, convert_durations(column, "days"))
        return table.add_note(f"The durations in '{options.outcome}' are analyzed in days.")
    levels = {level.lower() for level in getattr(options, "levels", ())}
    value_labels = {
        label.lower() for label in table.get_value_labels(options.outcome, option).values()
    }
    if levels & value_labels and not levels & set(parse_labels(column).unique()):
        labels = table.get_labeled_column(options.outcome, option).set(column.is_null(), None)
        return table.set_column(options.outcome, labels)
    return table
