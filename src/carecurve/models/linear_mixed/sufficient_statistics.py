"""Reduce patients to a few pseudo-patients that have the same likelihood.

Patients with the same visit pattern have the same covariance matrix. Within a pattern, each cell
(one cluster and one arm) is replaced by its scaled mean, and the scatter matrix about the cell
means by the columns of its Cholesky factor. After this pass, the cost of a fit does not depend on
the number of patients.
"""

import math
from typing import NamedTuple

import numpy as np

from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.jit import compile_callee, compile_inline

# A pivot of the scatter matrix below this fraction of its diagonal entry is rounding error.
RANK_TOLERANCE = 1e-12

# Rows of `PatientRows.sort_keys`.
PATTERN_KEY, CLUSTER_KEY, ARM_KEY = range(3)
# Columns of `SufficientStatistics.patterns`.
FIRST_SCHEDULE_ROW, VISIT_COUNT, PATIENT_COUNT, PSEUDO_PATIENT_COUNT = range(4)
# Columns of `SufficientStatistics.schedule`. The last two are the cluster design Z.
TIME, VISIT, CLUSTER_INTERCEPT, CLUSTER_SLOPE = range(4)


class PatientRows(NamedTuple):
    """Observations sorted by patient and time."""

    values: Floats  # (rows, p + 1): the design, then the response
    time: Floats
    visit: Ints
    patient_offsets: Ints  # the first row of each patient, then the row count
    sort_keys: Ints  # (3, patients)
    shared_column_count: int  # leading columns that are equal for all patients in a cell


class SufficientStatistics(NamedTuple):
    """The pseudo-patients of one data set, sorted by visit pattern."""

    values: Floats  # (rows, p + 1): the concatenated rows of the pseudo-patients
    cluster_index: Ints
    cluster_loading: Floats  # sqrt(patient count) for a cell mean; 0 for a scatter column
    patterns: Ints  # (patterns, 4)
    schedule: Floats  # (visits of all patterns, 4)
    cluster_count: int


@compile_inline
def _factor_scatter(scatter: Floats, visit_count: int, first_column: int, output: Floats) -> int:
    """Write each Cholesky column of `scatter` to `output` as a pseudo-patient. Return the rank."""
    dimension = len(scatter)
    column_count = dimension // visit_count
    min_pivots = np.zeros(dimension)
    for j in range(dimension):
        min_pivots[j] = RANK_TOLERANCE * scatter[j, j] + 1e-24
    rank = 0
    for j in range(dimension):
        if scatter[j, j] > min_pivots[j]:
            scale = 1.0 / math.sqrt(scatter[j, j])
            for i in range(j, dimension):
                scatter[j, i] *= scale
                row = rank * visit_count + i // column_count
                output[row, first_column + i % column_count] = scatter[j, i]
            for i in range(j + 1, dimension):
                for k in range(i, dimension):
                    scatter[i, k] -= scatter[j, i] * scatter[j, k]
            rank += 1
    return rank


@compile_callee
def _find_run_end(sort_keys: Ints, order: Ints, start: int, stop: int, last_key: int) -> int:
    """Return the first index of `order` where a key up to `last_key` differs from `start`'s."""
    for index in range(start + 1, stop):
        for key in range(last_key + 1):
            if sort_keys[key, order[index]] != sort_keys[key, order[start]]:
                return index
    return stop


@compile_callee
def _summarize_cell(rows: PatientRows, patients: Ints, mean: Floats, deviations: Floats) -> None:
    """Fill `mean`, scaled by sqrt(len(patients)), and a row of `deviations` for each patient."""
    values = rows.values
    shared_count = rows.shared_column_count
    column_count = values.shape[1] - shared_count
    patient_count = len(patients)
    root_count = math.sqrt(patient_count)
    for j in range(len(mean)):
        for k in range(shared_count):
            mean[j, k] = values[rows.patient_offsets[patients[0]] + j, k] * root_count
        for k in range(column_count):
            column = j * column_count + k
            total = 0.0
            for i in range(patient_count):
                value = values[rows.patient_offsets[patients[i]] + j, shared_count + k]
                deviations[i, column] = value
                total += value
            mean[j, shared_count + k] = total / root_count
            for i in range(patient_count):
                deviations[i, column] -= total / patient_count


@compile_inline
def _allocate_statistics(rows: PatientRows, order: Ints) -> SufficientStatistics:
    """Return zeroed statistics with `patterns` filled. Its pseudo-patient counts are maxima."""
    patterns = np.zeros((len(order), 4), np.int64)
    column_count = rows.values.shape[1]
    start = pattern_count = row_count = total_count = schedule_length = cluster_count = 0
    while start < len(order):
        stop = _find_run_end(rows.sort_keys, order, start, len(order), PATTERN_KEY)
        visit_count = rows.patient_offsets[order[start] + 1] - rows.patient_offsets[order[start]]
        patient_count = stop - start
        pseudo_patient_count = visit_count * (column_count - rows.shared_column_count)
        while start < stop:
            cluster_count = max(cluster_count, rows.sort_keys[CLUSTER_KEY, order[start]] + 1)
            start = _find_run_end(rows.sort_keys, order, start, stop, ARM_KEY)
            pseudo_patient_count += 1
        pseudo_patient_count = min(pseudo_patient_count, patient_count)
        patterns[pattern_count, FIRST_SCHEDULE_ROW] = schedule_length
        patterns[pattern_count, VISIT_COUNT] = visit_count
        patterns[pattern_count, PATIENT_COUNT] = patient_count
        patterns[pattern_count, PSEUDO_PATIENT_COUNT] = pseudo_patient_count
        pattern_count += 1
        schedule_length += visit_count
        row_count += pseudo_patient_count * visit_count
        total_count += pseudo_patient_count
    return SufficientStatistics(
        values=np.zeros((row_count, column_count)),
        cluster_index=np.zeros(total_count, np.int64),
        cluster_loading=np.zeros(total_count),
        patterns=patterns[:pattern_count],
        schedule=np.zeros((schedule_length, 4)),
        cluster_count=cluster_count,
    )


@compile_callee
def compute_sufficient_statistics(rows: PatientRows, order: Ints) -> SufficientStatistics:
    """Return the pseudo-patients for the patients in `order`, which is sorted by `sort_keys`.

    A pattern with too few patients to be reduced is copied. `fill_schedule` completes the result.
    """
    statistics = _allocate_statistics(rows, order)
    values = statistics.values
    patterns = statistics.patterns
    start = row = pseudo_patient = 0
    for pattern in range(len(patterns)):
        visit_count = patterns[pattern, VISIT_COUNT]
        stop = start + patterns[pattern, PATIENT_COUNT]
        first_pseudo_patient = pseudo_patient
        is_reduced = patterns[pattern, PSEUDO_PATIENT_COUNT] < patterns[pattern, PATIENT_COUNT]
        dimension = visit_count * (values.shape[1] - rows.shared_column_count) if is_reduced else 0
        deviations = np.zeros((stop - start, dimension))
        while start < stop:
            if is_reduced:
                end = _find_run_end(rows.sort_keys, order, start, stop, ARM_KEY)
                mean = values[row : row + visit_count]
                _summarize_cell(rows, order[start:end], mean, deviations[start - stop :])
            else:
                end = start + 1
                for j in range(visit_count):
                    for k in range(values.shape[1]):
                        values[row + j, k] = rows.values[rows.patient_offsets[order[start]] + j, k]
            statistics.cluster_index[pseudo_patient] = rows.sort_keys[CLUSTER_KEY, order[start]]
            statistics.cluster_loading[pseudo_patient] = math.sqrt(end - start)
            start = end
            row += visit_count
            pseudo_patient += 1
        if is_reduced:
            scatter = np.zeros((dimension, dimension))
            np.dot(deviations.T, deviations, scatter)
            rank = _factor_scatter(scatter, visit_count, rows.shared_column_count, values[row:])
            row += rank * visit_count
            pseudo_patient += rank
        patterns[pattern, PSEUDO_PATIENT_COUNT] = pseudo_patient - first_pseudo_patient
    return statistics


@compile_callee
def fill_schedule(
    statistics: SufficientStatistics,
    rows: PatientRows,
    order: Ints,
    time_center: float,
    time_scale: float,
    should_exclude_baseline: bool,
) -> None:
    """Fill `statistics.schedule`. With `should_exclude_baseline`, Z is 0 up to time 0."""
    patterns = statistics.patterns
    schedule = statistics.schedule
    start = 0
    for pattern in range(len(patterns)):
        for j in range(patterns[pattern, VISIT_COUNT]):
            source_row = rows.patient_offsets[order[start]] + j
            row = patterns[pattern, FIRST_SCHEDULE_ROW] + j
            time = rows.time[source_row]
            schedule[row, TIME] = (time - time_center) / time_scale
            schedule[row, VISIT] = rows.visit[source_row]
            schedule[row, CLUSTER_INTERCEPT] = time > 0.0 or not should_exclude_baseline
            schedule[row, CLUSTER_SLOPE] = schedule[row, CLUSTER_INTERCEPT] * schedule[row, TIME]
        start += patterns[pattern, PATIENT_COUNT]
