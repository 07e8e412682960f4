"""Reading a cost panel and validating its design."""

from typing import TypeVar

import numpy as np
import polars as pl

from carecurve.analyses.costs.balance import compute_balancing_weights
from carecurve.analyses.costs.cost_data import CostData
from carecurve.analyses.costs.exits import parse_exit_reasons
from carecurve.analyses.costs.options import CostDataOptions
from carecurve.analyses.costs.periods import (
    apply_time_windows,
    assign_periods,
    drop_sparse_cells,
    exclude_late_entrants,
    find_start_time,
)
from carecurve.core.errors import InputError, format_option
from carecurve.data.baseline_covariates import freeze_covariates
from carecurve.data.column_parsing import parse_finite_numbers, parse_labels
from carecurve.data.covariates import build_covariate_design
from carecurve.data.input_checks import ParsedColumn, convert_to_panel
from carecurve.data.options import MONTHS_PER_UNIT, PanelOptions
from carecurve.data.panel import Panel, Variable
from carecurve.data.readers.dispatch import DataSource, read_table
from carecurve.data.staggered_starts import validate_common_start
from carecurve.data.table import Table
from carecurve.data.times import parse_elapsed_times

OptionsT = TypeVar("OptionsT", bound=PanelOptions)


def read_cost_table(source: DataSource, options: CostDataOptions) -> Table:
    """Read the table that `parse_cost_panel` validates."""
    expected_columns = (options.patient, options.time, options.cost, options.arm)
    table = read_table(source, expected_columns, options.encoding)
    validate_common_start(table, options)
    return table


def resolve_time_unit(table: Table, options: OptionsT) -> OptionsT:
    """Return `options` with the unit that the column time_unit, or a duration type, states."""
    if not table.has_column("time_unit"):
        if table.get_column(options.time, format_option("time")).dtype == pl.Duration:
            return options.replace(time_unit=parse_elapsed_times(table, options)[1])
        return options
    column = table.get_column("time_unit", format_option("time_unit"))
    labels = parse_labels(column)
    units = [label.lower() for label in labels.drop_nulls().unique(maintain_order=True)]
    if not units:
        return options
    if len(set(units)) > 1 or units[0] not in MONTHS_PER_UNIT:
        table.validate_rows(
            (labels.str.to_lowercase() != units[0]) | (units[0] not in MONTHS_PER_UNIT),
            column,
            "is not a valid time unit for this file",
            f"Use the same one of {', '.join(MONTHS_PER_UNIT)} in every row.",
        )
    if options.time_unit not in (None, units[0]):
        raise InputError(
            f"Column 'time_unit' states that times are in {units[0]}, which conflicts with "
            f"{format_option('time_unit', options.time_unit)}. Remove that option."
        )
    return options.replace(time_unit=units[0])


def load_costs(
    source: DataSource, options: CostDataOptions, weight_column: str | None = None
) -> Panel:
    """Read and validate a cost panel."""
    return parse_cost_panel(read_cost_table(source, options), options, weight_column)


def parse_cost_panel(
    table: Table, options: CostDataOptions, weight_column: str | None = None
) -> Panel:
    """Validate a cost panel, excluding rows whose exposure or weight is 0."""

    def parse_column(column_name: str, option_name: str) -> pl.Series:
        column = table.get_column(column_name, format_option(option_name))
        return parse_finite_numbers(table, column, options.decimal)

    times, _ = parse_elapsed_times(table, options)
    costs = parse_column(options.cost, "cost")
    table.validate_rows(
        costs < 0, costs, "is a negative cost", "Net each reversal against its claim."
    )
    auxiliary_columns = {}
    exposure_column = options.exposure or ("exposure" if table.has_column("exposure") else "none")
    if exposure_column.casefold() != "none":
        exposure = parse_column(exposure_column, "exposure")
        remedy = (
            "Give the enrolled proportion of the period, or pass "
            f"{format_option('exposure', 'none')}."
        )
        is_out_of_range = (exposure < 0) | (exposure > 1 + 1e-6)
        table.validate_rows(is_out_of_range, exposure, "is not between 0 and 1", remedy)
        has_unenrolled_cost = (exposure == 0) & (costs > 0)
        table.validate_rows(has_unenrolled_cost, exposure, "conflicts with a positive cost", remedy)
        auxiliary_columns["exposure"] = ParsedColumn(exposure_column, Variable(exposure.to_numpy()))
    if weight_column:
        weights = parse_column(weight_column, "weights")
        table.validate_rows(
            weights < 0, weights, "is a negative weight", "Use weights of 0 or more."
        )
        auxiliary_columns["weight"] = ParsedColumn(weight_column, Variable(weights.to_numpy()))
    if exit_reasons := parse_exit_reasons(table, options.exit_reason):
        auxiliary_columns["exit_reason"] = exit_reasons
    response = ParsedColumn(options.cost, Variable(costs.to_numpy()))
    panel = convert_to_panel(
        table, options, times.to_numpy(), response, auxiliary_columns, arms="optional"
    )
    panel = panel.filter_rows(panel.get_auxiliary_values("exposure") > 0, "not enrolled")
    return panel.filter_rows(panel.get_auxiliary_values("weight") > 0, "zero weight")


def prepare_cost_data(
    panel: Panel,
    options: CostDataOptions,
    *,
    should_balance: bool = False,
    is_subgroup: bool = False,
) -> CostData:
    """Select the periods to analyze. Raise `InputError` if the effect is not identified."""
    start_time = find_start_time(panel, options.baseline_time)
    panel = apply_time_windows(panel, options, start_time)
    if len(panel.arms) > 1 and not (options.randomized or options.published):
        panel = exclude_late_entrants(panel, start_time)
    if not options.time_varying_covariates:
        panel = freeze_covariates(panel, panel.time < start_time)
    panel, times, period_indices = assign_periods(panel, start_time)
    panel, is_estimable, is_row_included = drop_sparse_cells(
        panel, times, period_indices, start_time
    )
    is_period_included = is_estimable.any(axis=0)
    covariates = build_covariate_design(panel, should_drop_redundant=is_subgroup)
    analysis_weights = panel.get_auxiliary_values("weight")
    weights = analysis_weights / analysis_weights.max()
    if should_balance and len(panel.arms) > 1:
        weights = weights * compute_balancing_weights(panel, covariates)
    data = CostData(
        panel=panel,
        covariates=covariates,
        weights=weights / weights.mean(),
        times=times[is_period_included],
        period_indices=(np.cumsum(is_period_included) - 1)[period_indices[is_row_included]],
        is_estimable=is_estimable[:, is_period_included],
        is_randomized=options.randomized,
        start_time=start_time,
    )
    _validate_design(data)
    _validate_covariate_overlap(data)
    return data


def _validate_design(data: CostData) -> None:
    arm_names = data.panel.arms
    if not data.panel.value.any():
        raise InputError(
            f"Every cost is 0. Check that {format_option('cost')} names the correct column."
        )
    for arm in data.program_arms:
        if not len(data.get_follow_up_periods(arm)):
            raise InputError(
                f"Arms '{arm_names[arm]}' and '{arm_names[0]}' share no follow-up period (time 0 "
                "or later). Measure time from each patient's start in the program."
            )
    if data.program_arms and not data.panel.value[~data.is_baseline[data.period_indices]].any():
        raise InputError(
            "Every cost in follow-up is 0. Check that the data include claims from after the start."
        )
    if len(arm_names) == 1 or data.is_randomized:
        return
    if not data.is_baseline.any():
        raise InputError(
            "There is no baseline period (time below 0), so the program's effect is confounded "
            "with preexisting differences between the arms. Add costs from before the start or, "
            f"if arms were assigned at random, pass {format_option('randomized', True)}."
        )
    baseline_totals = data.sum_by_cell(data.panel.value)[:, data.is_baseline].sum(axis=1)
    if not baseline_totals.all():
        raise InputError(
            f"Arm '{arm_names[baseline_totals.argmin()]}' has a total cost of 0 at baseline. Check "
            "that the data include its claims from before the start."
        )


def _validate_covariate_overlap(data: CostData) -> None:
    """Raise `InputError` if a covariate's ranges in a program arm and the control are disjoint."""
    covariates = data.covariates
    control_values = covariates.values[data.panel.arm == 0]
    for arm in data.program_arms:
        arm_values = covariates.values[data.panel.arm == arm]
        is_disjoint = (arm_values.min(axis=0) > control_values.max(axis=0)) | (
            arm_values.max(axis=0) < control_values.min(axis=0)
        )
        if is_disjoint.any():
            raise InputError(
                f"Arms '{data.panel.arms[arm]}' and '{data.panel.arms[0]}' do not overlap on "
                f"covariate '{covariates.source_columns[is_disjoint.argmax()]}', so its effect is "
                "confounded with the program's. Add comparable patients, or remove it from "
                f"{format_option('covariates')}."
            )
