"""Read costs and utilities, and arrange them with one row per patient."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from carecurve.analyses.cost_effectiveness.accrual import compute_cost_weights, compute_qaly_weights
from carecurve.analyses.cost_effectiveness.options import CostEffectivenessOptions
from carecurve.analyses.costs.exits import has_exit_reason, parse_exit_reasons
from carecurve.analyses.costs.preparation import resolve_time_unit
from carecurve.core.errors import InputError, format_option
from carecurve.data.column_parsing import parse_finite_numbers
from carecurve.data.covariates import build_covariate_design
from carecurve.data.input_checks import ParsedColumn, convert_to_panel
from carecurve.data.options import MONTHS_PER_UNIT
from carecurve.data.panel import Panel, Variable
from carecurve.data.readers.dispatch import DataSource, read_table
from carecurve.data.table import Table, normalize_column_name
from carecurve.data.times import parse_elapsed_times
from carecurve.numerics.arrays import Bools, Floats

# The two outcomes, in the order of every axis of length 2.
COST, QALY = range(2)
# The lowest value of any published value set is above this.
MIN_UTILITY = -2
MAX_YEARS = 100
MAX_VISITS = 120
MIN_OBSERVED_PER_ARM = 3


@dataclass(frozen=True)
class EconomicData:
    """Values by patient, visit and outcome. Visit 0 is the baseline."""

    panel: Panel
    times: Floats
    values: Floats
    """Shape (patients, visits, 2), with NaN where missing and 0 after death."""
    weights: Floats
    """Shape (visits, 2): the weight of each value in its discounted total."""
    is_dead: Bools
    """Shape (patients, visits)."""
    covariates: Floats
    horizon_years: float | None
    with_incomplete_cases: "EconomicData | None" = None
    """The data before `complete_cases` excluded any patient."""

    @property
    def is_missing(self) -> Bools:
        """Where a value that enters a total is missing."""
        return np.asarray(np.isnan(self.values) & (self.weights != 0))


def load_economic_data(
    source: DataSource, options: CostEffectivenessOptions
) -> tuple[EconomicData, CostEffectivenessOptions]:
    """Return the data, and `options` with the effect column and time unit that the data imply."""
    table = read_table(source, (options.patient, options.arm, options.cost), options.encoding)
    options = _resolve_options(table, options)
    row_values = np.column_stack([_parse_costs(table, options), _parse_effects(table, options)])
    row_times = np.zeros(len(row_values)) if options.qaly else _parse_visit_times(table, options)
    exit_reasons = None if options.qaly else parse_exit_reasons(table, options.exit_reason)
    # A panel excludes rows without a response, so the response is the index in `row_values`.
    row_indices = ParsedColumn(options.cost, Variable(np.arange(len(row_values), dtype=float)))
    auxiliary_columns = {"exit_reason": exit_reasons} if exit_reasons else {}
    panel = convert_to_panel(table, options, row_times, row_indices, auxiliary_columns, "required")
    if len(panel.arms) < 2:
        raise InputError(f"Column '{options.arm}' has one arm. Add the rows of a comparison arm.")
    data = _arrange_by_patient(panel, row_values, options)
    is_measured = ~np.isnan(data.values).all(axis=0)
    is_incomplete = np.isnan(data.values) & is_measured
    if options.complete_cases and is_incomplete.any():
        panel = panel.filter_rows(
            is_incomplete.sum(axis=(1, 2))[panel.patient] == 0, "incomplete case"
        )
        data = replace(_arrange_by_patient(panel, row_values, options), with_incomplete_cases=data)
    elif not options.randomized and is_incomplete[:, 0].any():
        panel = panel.filter_rows(is_incomplete[panel.patient, 0].sum(axis=1) == 0, "no baseline")
        data = _arrange_by_patient(panel, row_values, options)
    panel.validate_unit_counts()
    _validate_observed_counts(data, options)
    return data, options


def _resolve_options(table: Table, options: CostEffectivenessOptions) -> CostEffectivenessOptions:
    utility_option, qaly_option = format_option("utility"), format_option("qaly")
    if not (options.utility or options.qaly):
        roles = [role for role in ("utility", "qaly") if table.has_column(role)]
        options = options.replace(**{role: role for role in roles[:1]})
    if bool(options.utility) == bool(options.qaly):
        raise InputError(
            f"Specify either {utility_option}, a column of utilities by visit, or {qaly_option}, "
            "a column of QALYs with one row per patient."
        )
    unused_names = ["subgroups", "published"]
    if options.qaly:
        unused_names += ["discount_rate", "baseline_time", "exit_reason"]
    for name in unused_names:
        if getattr(options, name):
            scope = f"with {qaly_option}" if name in unused_names[2:] else "to cost-effectiveness"
            raise InputError(f"{format_option(name)} does not apply {scope}. Remove it.")
    effect_key = normalize_column_name(options.utility or options.qaly or "")
    if effect_key in map(normalize_column_name, options.covariates):
        raise InputError(
            f"Column '{options.utility or options.qaly}' is an outcome. "
            f"Remove it from {format_option('covariates')}."
        )
    if options.qaly:
        return options
    options = resolve_time_unit(table, options)
    if not options.time_unit:
        raise InputError(
            f"QALYs need the unit of column '{options.time}'. Specify it, as in "
            f"{format_option('time_unit', 'months')}."
        )
    return options


def _parse_numbers(
    table: Table, name: str, option_name: str, options: CostEffectivenessOptions
) -> pl.Series:
    column = table.get_column(name, format_option(option_name))
    numbers = parse_finite_numbers(table, column, options.decimal)
    if numbers.fill_nan(None).is_null().all():
        raise InputError(f"Column '{name}' is empty. Check {format_option(option_name)}.")
    return numbers


def _parse_costs(table: Table, options: CostEffectivenessOptions) -> Floats:
    costs = _parse_numbers(table, options.cost, "cost", options)
    fix = "Net each reversal against its claim, and leave a missing cost empty."
    table.validate_rows(costs < 0, costs, "is a negative cost", fix)
    return costs.to_numpy()


def _parse_effects(table: Table, options: CostEffectivenessOptions) -> Floats:
    if options.qaly:
        effects = _parse_numbers(table, options.qaly, "qaly", options)
        is_invalid = ~effects.is_between(MIN_UTILITY * 4, MAX_YEARS * 0.9)
        problem = "is not a plausible number of QALYs"
        table.validate_rows(is_invalid, effects, problem, "Leave a missing value empty.")
        return effects.to_numpy()
    effects = _parse_numbers(table, options.utility or "", "utility", options)
    fix = "Use the scale on which full health is 1 and death is 0. Leave a missing value empty."
    table.validate_rows(effects > 1 + 1e-6, effects, "is a utility above 1", fix)
    table.validate_rows(effects < MIN_UTILITY, effects, f"is a utility below {MIN_UTILITY}", fix)
    return effects.to_numpy()


def _parse_visit_times(table: Table, options: CostEffectivenessOptions) -> Floats:
    times, _ = parse_elapsed_times(table, options)
    table.validate_rows(
        times < options.baseline_time,
        times,
        f"precedes the baseline at time {options.baseline_time:g}",
        f"Keep one baseline row for each patient, and set {format_option('baseline_time')}.",
    )
    return times.to_numpy()


def _arrange_by_patient(
    panel: Panel, row_values: Floats, options: CostEffectivenessOptions
) -> EconomicData:
    # With `qaly`, the only row is a follow-up visit after an empty baseline.
    row_times = panel.time + bool(options.qaly)
    times = np.union1d(row_times, options.baseline_time)
    if len(times) > MAX_VISITS:
        raise InputError(
            f"Column '{options.time}' has over {MAX_VISITS} distinct times. Give each row the "
            "scheduled time of its visit."
        )
    values = np.full((panel.n_patients, len(times), 2), np.nan)
    values[panel.patient, np.searchsorted(times, row_times)] = row_values[panel.value.astype(int)]
    is_measured = ~np.isnan(values).all(axis=0)
    is_dead = _find_visits_after_death(values, has_exit_reason(panel, "death"))
    values[is_dead[:, :, None] & is_measured & np.isnan(values)] = 0.0
    covariates = build_covariate_design(panel).standardized[panel.first_row_indices]
    weights, horizon_years = np.array([[0.0, 0.0], [1.0, 1.0]]), None
    if not options.qaly:
        years = (times - times[0]) * MONTHS_PER_UNIT[options.time_unit or "years"] / 12
        weights, horizon_years = _compute_weights(years, is_measured, options), float(years[-1])
    return EconomicData(panel, times, values, weights, is_dead, covariates, horizon_years)


def _find_visits_after_death(values: Floats, has_died: Bools) -> Bools:
    """Return by patient and visit whether a patient who `has_died` was no longer known to live.

    A cost shows only that the patient was alive at the previous visit, since it covers the time
    since then. Zeros show nothing, because exports pad the visits after death with them.
    """
    is_nonzero = np.nan_to_num(values) != 0
    is_alive = is_nonzero[:, :, QALY].copy()
    is_alive[:, :-1] |= is_nonzero[:, 1:, COST]
    is_alive[:, 0] = True
    return np.asarray((np.cumsum(is_alive[:, ::-1], axis=1)[:, ::-1] == 0) & has_died[:, None])


def _compute_weights(
    years: Floats, is_measured: Bools, options: CostEffectivenessOptions
) -> Floats:
    if not is_measured[0, QALY]:
        raise InputError(
            f"Column '{options.utility}' has no value at time {options.baseline_time:g}, where "
            f"QALYs start. Add the baseline rows, or set {format_option('baseline_time')}."
        )
    if len(years) < 2 or not is_measured[-1].all():
        raise InputError(
            f"The last time in column '{options.time}' must follow the baseline, and have both "
            "costs and utilities, so that they cover one period. Add them, or remove that time."
        )
    if years[-1] > MAX_YEARS:
        raise InputError(
            f"Follow-up exceeds {MAX_YEARS} years. Check {format_option('time_unit')}."
        )
    weights = np.zeros(is_measured.shape)
    for outcome, compute_weights in ((COST, compute_cost_weights), (QALY, compute_qaly_weights)):
        visits = np.union1d(0, np.flatnonzero(is_measured[:, outcome]))
        weights[visits, outcome] = compute_weights(years[visits], options.discount_rate)
    return weights


def _validate_observed_counts(data: EconomicData, options: CostEffectivenessOptions) -> None:
    arms = data.panel.arm[data.panel.first_row_indices]
    column_names = (options.cost, options.utility or options.qaly)
    for arm, arm_name in enumerate(data.panel.arms):
        counts = (~np.isnan(data.values[arms == arm])).sum(axis=0)
        for visit, outcome in np.argwhere((counts < MIN_OBSERVED_PER_ARM) & (data.weights != 0)):
            where = "" if options.qaly else f" at time {data.times[visit]:g}"
            fix = "." if options.qaly else ", or give each row the scheduled time of its visit."
            raise InputError(
                f"Column '{column_names[outcome]}' has under {MIN_OBSERVED_PER_ARM} values in arm "
                f"'{arm_name}'{where}. Add the missing values{fix}"
            )
