"""Validate a table and convert it to a `Panel`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from carecurve.core.errors import InputError, format_option
from carecurve.data.identifiers import (
    ArmRequirement,
    broadcast_patient_values,
    encode_arms,
    encode_clusters,
    encode_patients,
    resolve_cluster_column,
)
from carecurve.data.limits import validate_limit
from carecurve.data.options import PanelOptions
from carecurve.data.panel import Panel, Variable, renumber_codes, select_variable_rows
from carecurve.data.row_selection import SortedRows, exclude_incomplete_rows, sort_rows
from carecurve.data.table import Table, normalize_column_name
from carecurve.data.variables import parse_covariate, parse_levels
from carecurve.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class ParsedColumn:
    """A column that an analysis has parsed. NaN denotes a missing value."""

    name: str
    variable: Variable
    is_per_patient: bool = False
    """Whether the value must be constant within each patient."""


@dataclass(frozen=True)
class _PanelColumns:
    """The parsed columns of a panel in input order, including incomplete rows."""

    patient_codes: Ints
    arm_codes: Ints
    arm_names: tuple[str, ...]
    times: Floats
    response: ParsedColumn
    cluster_column_name: str | None
    cluster_codes: Ints | None
    covariates: Mapping[str, Variable]
    auxiliary_columns: Mapping[str, ParsedColumn]


def convert_to_panel(
    table: Table,
    options: PanelOptions,
    times: Floats,
    response: ParsedColumn,
    auxiliary_columns: Mapping[str, ParsedColumn],
    arms: ArmRequirement,
) -> Panel:
    """Validate `table`, and return its complete rows as a panel.

    The analysis parses `times`, `response` and `auxiliary_columns` (keyed by role) itself. `arms`
    specifies whether it needs the arm column.
    """
    columns = _parse_columns(table, options, times, response, auxiliary_columns, arms)
    is_complete, excluded_row_counts = exclude_incomplete_rows(
        table, _iterate_missing_masks(columns, options), columns.arm_codes, columns.arm_names
    )
    rows = sort_rows(table, is_complete, columns.patient_codes, times)
    _validate_patient_rows(rows, columns, options)
    panel = _build_panel(columns, rows.indices, excluded_row_counts)
    panel = replace(
        panel, row_numbers=table.row_numbers.to_numpy()[rows.indices], notes=table.notes
    )
    max_rows_per_patient = int(np.diff(panel.patient_offsets).max())
    validate_limit(
        "rows for one patient",
        max_rows_per_patient,
        "The data",
        "Sum or average over longer periods.",
    )
    if panel.n_clusters == 1:
        return replace(panel, cluster=None).add_note(
            f"Column '{columns.cluster_column_name}' has one value, so the results describe "
            "that cluster alone."
        )
    return panel


def _parse_columns(
    table: Table,
    options: PanelOptions,
    times: Floats,
    response: ParsedColumn,
    auxiliary_columns: Mapping[str, ParsedColumn],
    arm_requirement: ArmRequirement,
) -> _PanelColumns:
    patient_codes = encode_patients(table, options)
    arm_codes, arm_names = encode_arms(table, options, patient_codes, arm_requirement)
    cluster_column_name = resolve_cluster_column(table, options)
    cluster_codes = None
    if cluster_column_name:
        cluster_codes = encode_clusters(table, cluster_column_name, patient_codes)
    _validate_covariate_names(options)
    covariates = {
        name: _broadcast_variable(
            parse_covariate(table, name, options, patient_codes), patient_codes
        )
        for name in options.covariates
    }
    if options.subgroups:
        levels = parse_levels(table, options.subgroups, "subgroups", patient_codes)
        variable = _broadcast_variable(levels, patient_codes)
        subgroup_column = ParsedColumn(options.subgroups, variable, is_per_patient=True)
        auxiliary_columns = {**auxiliary_columns, "subgroup": subgroup_column}
    return _PanelColumns(
        patient_codes=patient_codes,
        arm_codes=arm_codes,
        arm_names=arm_names,
        times=times,
        response=response,
        cluster_column_name=cluster_column_name,
        cluster_codes=cluster_codes,
        covariates=covariates,
        auxiliary_columns=auxiliary_columns,
    )


def _broadcast_variable(variable: Variable, patient_codes: Ints) -> Variable:
    return replace(variable, values=broadcast_patient_values(variable.values, patient_codes))


def _validate_covariate_names(options: PanelOptions) -> None:
    covariate_keys = set(map(normalize_column_name, options.covariates))
    for name in options.categorical:
        if normalize_column_name(name) not in covariate_keys:
            raise InputError(
                f"{format_option('categorical')} includes '{name}'. "
                f"Add it to {format_option('covariates')} too."
            )
    for role in ("patient", "time", "outcome", "cost"):
        if normalize_column_name(getattr(options, role, "")) in covariate_keys:
            raise InputError(
                f"The {format_option(role)} column cannot also be a covariate. "
                f"Remove it from {format_option('covariates')}."
            )


def _iterate_missing_masks(
    columns: _PanelColumns, options: PanelOptions
) -> Iterator[tuple[str, Bools]]:
    """Yield each column's name and mask of missing values, in order of exclusion."""
    yield options.patient, columns.patient_codes < 0
    yield options.arm, columns.arm_codes < 0
    yield columns.response.name, np.isnan(columns.response.variable.values)
    yield options.time, np.isnan(columns.times)
    if columns.cluster_codes is not None:
        yield str(columns.cluster_column_name), columns.cluster_codes < 0
    for name, variable in columns.covariates.items():
        yield name, np.isnan(variable.values)
    for column in columns.auxiliary_columns.values():
        yield column.name, np.isnan(column.variable.values)


def _validate_patient_rows(rows: SortedRows, columns: _PanelColumns, options: PanelOptions) -> None:
    rows.validate_unique_times(columns.times, options)
    rows.validate_constant_values(columns.arm_codes, options.arm, "is in two arms")
    if columns.cluster_codes is not None:
        rows.validate_constant_values(
            columns.cluster_codes, str(columns.cluster_column_name), "is in two clusters"
        )
    for column in columns.auxiliary_columns.values():
        if column.is_per_patient:
            rows.validate_constant_values(column.variable.values, column.name, "has two values")


def _build_panel(
    columns: _PanelColumns, row_indices: Ints, excluded_row_counts: Mapping[str, int]
) -> Panel:
    cluster_codes = None
    if columns.cluster_codes is not None:
        cluster_codes = renumber_codes(columns.cluster_codes[row_indices])
    return Panel(
        arms=columns.arm_names,
        patient=renumber_codes(columns.patient_codes[row_indices]),
        arm=columns.arm_codes[row_indices],
        time=columns.times[row_indices],
        value=columns.response.variable.values[row_indices],
        value_levels=columns.response.variable.levels,
        cluster=cluster_codes,
        covariates=select_variable_rows(columns.covariates, row_indices),
        auxiliary_variables={
            role: column.variable.select_rows(row_indices)
            for role, column in columns.auxiliary_columns.items()
        },
        excluded_row_counts=excluded_row_counts,
        input_patient_counts=_count_input_patients(columns, row_indices),
    )


def _count_input_patients(columns: _PanelColumns, row_indices: Ints) -> tuple[int, ...]:
    """Return each arm's patient count, including patients with no row in `row_indices`."""
    patient_arms = np.full(columns.patient_codes.max() + 1, -1)
    # An excluded row may name another arm, so the included rows are assigned last.
    for rows in ((columns.patient_codes >= 0) & (columns.arm_codes >= 0), row_indices):
        patient_arms[columns.patient_codes[rows]] = columns.arm_codes[rows]
    return tuple(np.bincount(patient_arms + 1, minlength=len(columns.arm_names) + 1)[1:].tolist())
