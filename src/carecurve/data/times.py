"""Parse a time column, which may contain numbers, durations, visit labels or dates."""

import numpy as np
import polars as pl

from carecurve.core.errors import InputError, format_option
from carecurve.data.adam import (
    LABEL_COLUMN_BY_VISIT_CODE_COLUMN,
    find_baseline_rows,
    parse_flag_column,
    uses_base_column,
)
from carecurve.data.column_parsing import (
    is_text_column,
    parse_finite_numbers,
    parse_labels,
    parse_optional_labels,
)
from carecurve.data.dates import convert_durations, is_date_column, parse_dates
from carecurve.data.identifiers import broadcast_patient_values, encode_patients
from carecurve.data.options import MONTHS_PER_UNIT, PanelOptions, TrialLayoutOptions
from carecurve.data.redcap import INSTANCE_COLUMNS
from carecurve.data.table import Table, normalize_column_name
from carecurve.data.visit_labels import BASELINE_VISIT, convert_visit_times, parse_visit
from carecurve.numerics.arrays import Floats

# Codes may be rounded times, such as 30 and 91 days for months 1 and 3.
CODE_PROPORTION_TOLERANCE = 0.05
MIN_COMPACT_DATE = 19_000_000.0


def parse_elapsed_times(table: Table, options: PanelOptions) -> tuple[pl.Series, str | None]:
    """Return the time column, which must contain numbers or durations, and its unit if known."""
    column = table.get_column(options.time, format_option("time"))
    if column.dtype == pl.Duration:
        time_unit = options.time_unit or "days"
        return convert_durations(column, time_unit), time_unit
    return parse_finite_numbers(table, column, options.decimal), options.time_unit


def parse_times(table: Table, options: TrialLayoutOptions) -> tuple[Floats, str | None]:
    """Return the time since baseline of each row, NaN where missing, and its unit if known."""
    column = table.get_column(options.time, format_option("time"))
    if options.baseline_date or is_date_column(column) or _is_compact_date_column(column):
        return _compute_times_since_baseline(table, column, options)
    if table.get_value_labels(options.time, format_option("time")):
        return _parse_labeled_codes(table, options)
    if _has_visit_labels(table, column, options):
        return _parse_visit_labels(table, parse_labels(column), options)
    times, time_unit = parse_elapsed_times(table, options)
    time_key = normalize_column_name(options.time)
    if time_key in INSTANCE_COLUMNS:  # REDCap numbers instances from 1.
        return times.to_numpy() - 1, time_unit
    if time_key in LABEL_COLUMN_BY_VISIT_CODE_COLUMN and not time_unit:
        labels = parse_optional_labels(table, LABEL_COLUMN_BY_VISIT_CODE_COLUMN[time_key])
        if _are_codes_ordinal(times, labels):
            return _parse_visit_labels(table, labels, options)
        time_unit = _infer_code_unit(times, labels)
    return times.to_numpy(), time_unit


def _is_compact_date_column(column: pl.Series) -> bool:
    """Return whether `column` contains YYYYMMDD dates, which are too large to be elapsed times."""
    if column.dtype.is_numeric() and not (column.head(100) > MIN_COMPACT_DATE).any():
        return False
    labels = parse_labels(column.head(100)).drop_nulls()
    return bool(labels.str.contains(r"^(19|20)\d{6}$").mean() == 1)


def _has_visit_labels(table: Table, column: pl.Series, options: TrialLayoutOptions) -> bool:
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return False
    labels = parse_labels(column).drop_nulls().unique()
    # The letter E alone does not imply a label, because it occurs in scientific notation.
    alphabetic_labels = labels.filter(labels.str.contains("[A-DF-Za-df-z]"))
    if any(map(parse_visit, alphabetic_labels.head(50))):
        return True
    return len(alphabetic_labels) > 0 and is_text_column(table, column, options)


def _are_codes_ordinal(codes: pl.Series, labels: pl.Series) -> bool:
    """Return whether every label states a time, and `codes` are not proportional to those times."""
    pairs = pl.DataFrame({"code": codes, "label": labels}).drop_nulls("code").unique().rows()
    ratios = []
    for code, label in pairs:
        visit = parse_visit(label or "")
        if visit is None or (visit.time > 0 and not visit.unit):
            return False
        if visit.time > 0:
            ratios.append(code / (visit.time * MONTHS_PER_UNIT[visit.unit]))
    return bool(ratios) and not np.allclose(ratios, ratios[0], rtol=CODE_PROPORTION_TOLERANCE)


def _infer_code_unit(codes: pl.Series, labels: pl.Series) -> str | None:
    """Return the unit of `labels`, if every label that has one states the time of its code."""
    pairs = pl.DataFrame({"code": codes, "label": labels}).drop_nulls().unique().rows()
    visits = [(code, visit) for code, label in pairs if (visit := parse_visit(label))]
    units = {visit.unit for _, visit in visits if visit.unit}
    is_consistent = all(
        code == visit.time for code, visit in visits if visit.unit or visit == BASELINE_VISIT
    )
    return units.pop() if is_consistent and len(units) == 1 else None


def _parse_labeled_codes(table: Table, options: TrialLayoutOptions) -> tuple[Floats, str | None]:
    """Return the times that the value labels state or, if they have no unit, the codes."""
    codes = table.get_column(options.time, format_option("time"))
    labels = parse_labels(table.get_labeled_column(options.time, format_option("time")))
    labels = labels.set(codes.is_null(), None)
    visits = {label: parse_visit(label) for label in labels.drop_nulls().unique()}
    if not codes.dtype.is_numeric() or any(visit and visit.unit for visit in visits.values()):
        # An unlabeled code is a time if every labeled code is.
        if codes.dtype.is_numeric() and (unit := _infer_code_unit(codes, labels)):
            is_unlabeled = labels.eq_missing(parse_labels(codes))
            labels = (labels + f" {unit}").zip_with(is_unlabeled, labels)
        return _parse_visit_labels(table, labels, options)
    baseline_labels = [label for label, visit in visits.items() if visit == BASELINE_VISIT]
    baseline_codes = codes.filter(labels.is_in(baseline_labels)).unique()
    times = codes.cast(pl.Float64).to_numpy()
    return times - (baseline_codes[0] if len(baseline_codes) == 1 else 0), options.time_unit


def _parse_visit_labels(
    table: Table, labels: pl.Series, options: TrialLayoutOptions
) -> tuple[Floats, str | None]:
    # The label of an ADaM baseline row does not matter, nor that of a row without an outcome.
    is_needed = labels.is_not_null() & ~parse_flag_column(table, "ablfl")
    if table.has_column(options.outcome):
        has_outcome = parse_optional_labels(table, options.outcome).is_not_null()
        is_needed &= has_outcome if has_outcome.any() else ~has_outcome
    visits = {
        label: visit for label in labels.filter(is_needed).unique() if (visit := parse_visit(label))
    }
    fix = (
        "Use labels such as 'Baseline' and 'Week 4', remove the row, or specify a numeric column "
        f"with {format_option('time')}."
    )
    is_invalid = is_needed & ~labels.is_in(list(visits))
    table.validate_rows(is_invalid, labels, "is not a visit label", fix)
    visit_times, time_unit = convert_visit_times(
        visits.values(), options.time_unit, f"column '{options.time}'"
    )
    times = labels.replace_strict(list(visits), visit_times, default=None, return_dtype=pl.Float64)
    return times.to_numpy(), time_unit


def _compute_times_since_baseline(
    table: Table, column: pl.Series, options: TrialLayoutOptions
) -> tuple[Floats, str]:
    def parse_epoch_days(date_column: pl.Series) -> Floats:
        return parse_dates(table, date_column, options.date_order).cast(pl.Float64).to_numpy()

    visit_days = parse_epoch_days(column)
    patient_codes = encode_patients(table, options)
    frame = pl.DataFrame({"patient": patient_codes, "day": visit_days}).fill_nan(None)
    is_baseline = find_baseline_rows(table)
    if options.baseline_date:
        baseline_column = table.get_column(options.baseline_date, format_option("baseline_date"))
        baseline_days = broadcast_patient_values(parse_epoch_days(baseline_column), patient_codes)
    elif is_baseline.any():
        frame = frame.with_columns(pl.when(is_baseline).then("day"))
        baseline_days = frame.select(pl.col("day").min().over("patient")).to_series().to_numpy()
    elif uses_base_column(table, options):
        raise InputError(
            "No row is flagged by ABLFL, so the date of BASE is unknown. Specify its column, such "
            f"as TRTSDT, with {format_option('baseline_date')}."
        )
    else:
        # A first row without a date may be the baseline, so all that patient's times are unknown.
        earliest_day = pl.when(pl.col("day").first().is_not_null()).then(pl.col("day").min())
        baseline_days = frame.select(earliest_day.over("patient")).to_series().to_numpy()
    time_unit = options.time_unit or "days"
    units_per_day = MONTHS_PER_UNIT["days"] / MONTHS_PER_UNIT[time_unit]
    return (visit_days - baseline_days) * units_per_day, time_unit
