"""Read and validate an outcome panel."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from carecurve.analyses.outcomes.applicability import (
    validate_option_combinations,
    validate_options_for_panel,
)
from carecurve.analyses.outcomes.contrasts import resolve_contrasts
from carecurve.analyses.outcomes.count_columns import (
    DEFAULT_EXPOSURE_COLUMN,
    parse_count_columns,
    resolve_count_options,
)
from carecurve.analyses.outcomes.estimands import validate_margin
from carecurve.analyses.outcomes.families import get_family
from carecurve.analyses.outcomes.options import OutcomeOptions, OutcomeType
from carecurve.analyses.outcomes.subgroup_columns import (
    add_severity_subgroups,
    parse_subgroup_columns,
)
from carecurve.core.errors import InputError, format_option
from carecurve.data.baseline_covariates import freeze_covariates
from carecurve.data.column_parsing import is_text_column, parse_finite_numbers, parse_labels
from carecurve.data.input_checks import ParsedColumn, convert_to_panel
from carecurve.data.layouts import convert_to_long_format, get_expected_columns
from carecurve.data.limits import validate_limit
from carecurve.data.panel import Panel, Variable
from carecurve.data.readers.dispatch import DataSource, read_table
from carecurve.data.table import Table
from carecurve.numerics.arrays import Floats

BOOLEAN_LEVELS = (("no", "yes"), ("n", "y"), ("false", "true"))
MAX_VALUES_FOR_ORDINAL_NOTE = 7


class OutcomeData(NamedTuple):
    """The validated input of an outcome analysis."""

    panel: Panel
    """The rows from baseline on."""
    history: Panel | None
    """Every row, if some precede the baseline."""
    options: OutcomeOptions
    """The options, with the data-dependent defaults resolved."""


def load_outcomes(data: DataSource, options: OutcomeOptions) -> OutcomeData:
    """Read and validate `data`."""
    validate_option_combinations(options)
    full_panel, options = _read_panel(data, options)
    if not (options.time_varying_covariates or options.published):
        full_panel = _freeze_covariates(full_panel)
    panel = full_panel.filter_rows(full_panel.time >= 0, "before baseline")
    history = full_panel if (full_panel.time < 0).any() else None
    if len(panel.arms) < 2 and not options.adherence:
        raise InputError(f"There is one arm, '{panel.arms[0]}'. A comparison needs a second.")
    if options.severity or options.cut_points:
        panel = add_severity_subgroups(panel, options)
    outcome_type = _resolve_outcome_type(panel, options)
    if options.outcome_type is None and get_family(outcome_type).is_linear:
        value_count = pl.Series(panel.value).n_unique()
        if value_count <= MAX_VALUES_FOR_ORDINAL_NOTE:
            panel = panel.add_note(
                f"The outcome's {value_count} values are treated as scores on an interval scale. "
                "If they are ordered categories, pass --outcome-type ordinal."
            )
    options = options.replace(outcome_type=outcome_type)
    if options.noninferiority_margin and options.primary_time is None:
        options = options.replace(primary_time="average")
    validate_options_for_panel(options, panel)
    validate_margin(options)
    resolve_contrasts(options, panel.arms)  # An invalid contrast is reported before any fit.
    return OutcomeData(panel, history, options)


def _freeze_covariates(panel: Panel) -> Panel:
    # A function of time alone is equal in all arms, so the program cannot affect it.
    patient_covariates = {
        name: variable
        for name, variable in panel.covariates.items()
        if not _is_function_of_time(panel.time, variable)
    }
    frozen_panel = freeze_covariates(replace(panel, covariates=patient_covariates), panel.time <= 0)
    constant_names = [
        name
        for name, variable in frozen_panel.covariates.items()
        if np.ptp(variable.values) == 0 < np.ptp(panel.covariates[name].values)
    ]
    if constant_names:
        raise InputError(
            f"Covariate '{constant_names[0]}' varies only after baseline, so adjusting for it can "
            "absorb the effect. Remove it or, if the program cannot affect it, use "
            f"{format_option('time_varying_covariates', True)}."
        )
    return replace(frozen_panel, covariates={**panel.covariates, **frozen_panel.covariates})


def _is_function_of_time(times: Floats, variable: Variable) -> bool:
    """Return whether rows share times, and all rows of a time have one value of `variable`."""
    _, first_indices, time_indices = np.unique(times, return_index=True, return_inverse=True)
    has_shared_times = 2 * len(first_indices) <= len(times)
    values = variable.values
    return has_shared_times and np.array_equal(values, values[first_indices][time_indices])


def _read_panel(data: DataSource, options: OutcomeOptions) -> tuple[Panel, OutcomeOptions]:
    table = read_table(data, get_expected_columns(options), options.encoding)
    table, time_column, options = convert_to_long_format(table, options)
    options = resolve_count_options(table, options)
    auxiliary_columns: dict[str, ParsedColumn] = {}
    if options.outcome_type == "count":
        scores, auxiliary_columns = parse_count_columns(table, options)
    else:
        scores = _parse_scores(table, options)
    if options.outcome_type is None and table.has_column(DEFAULT_EXPOSURE_COLUMN):
        table = table.add_note(
            f"Column '{DEFAULT_EXPOSURE_COLUMN}' is not used. If the outcome counts events in that "
            "time at risk, pass --outcome-type count."
        )
    if options.adherence:
        column = table.get_column(options.adherence, format_option("adherence"))
        adherence = Variable(parse_finite_numbers(table, column, options.decimal).to_numpy())
        auxiliary_columns["adherence"] = ParsedColumn(options.adherence, adherence)
    covariate_names = tuple(dict.fromkeys((*options.covariates, *options.moderators)))
    panel = convert_to_panel(
        table,
        options.replace(covariates=covariate_names, subgroups=None),
        time_column,
        ParsedColumn(options.outcome, scores),
        auxiliary_columns | parse_subgroup_columns(table, options),
        arms="ignored" if options.adherence else "required",
    )
    return panel.filter_rows(panel.get_auxiliary_values("exposure") > 0, "zero exposure"), options


def _parse_scores(table: Table, options: OutcomeOptions) -> Variable:
    column = table.get_column(options.outcome, format_option("outcome"))
    levels = options.levels
    if not levels and is_text_column(table, column, options):
        distinct_labels = set(parse_labels(column).drop_nulls().str.to_lowercase().unique())
        levels = next((pair for pair in BOOLEAN_LEVELS if distinct_labels <= set(pair)), ())
    if not levels:
        remedy = (
            " If the outcome is categorical, list its levels from lowest to highest in "
            f"{format_option('levels')}."
        )
        return Variable(parse_finite_numbers(table, column, options.decimal, remedy).to_numpy())
    labels = parse_labels(column).str.to_lowercase()
    code_by_label = {level.lower(): float(index) for index, level in enumerate(levels)}
    codes = labels.replace_strict(code_by_label, default=None, return_dtype=pl.Float64)
    is_unknown = codes.is_null() & labels.is_not_null()
    table.validate_rows(
        is_unknown, column, "is not a level", f"Add it to {format_option('levels')}."
    )
    return Variable(codes.to_numpy(), tuple(levels))


def _resolve_outcome_type(panel: Panel, options: OutcomeOptions) -> OutcomeType:
    minimum = panel.value.min()
    maximum = panel.value.max()
    if minimum == maximum:
        raise InputError(
            f"Every value of '{options.outcome}' is the same, so no model can be fitted."
        )
    has_two_values = bool(((panel.value == minimum) | (panel.value == maximum)).all())
    outcome_type = options.outcome_type
    if outcome_type is None and has_two_values:
        outcome_type = "binary"
    elif outcome_type is None:
        outcome_type = "ordinal" if options.levels else "continuous"
    if outcome_type == "binary" and not has_two_values:
        raise InputError(
            f"Column '{options.outcome}' has more than two values, so it is not binary. "
            f"Recode it, or use {format_option('outcome_type', 'ordinal')}."
        )
    if outcome_type == "ordinal":
        category_count = len(np.unique(panel.value))
        remedy = f"Use {format_option('outcome_type', 'continuous')}."
        validate_limit("categories", category_count, f"Column '{options.outcome}'", remedy)
    return outcome_type
