"""Fit a linear mixed model by REML to each data set of a batch."""

from dataclasses import dataclass, field

import numpy as np

from carecurve.core.errors import InputError
from carecurve.models.coefficients import Coefficients, floor_covariance
from carecurve.models.linear_mixed.adjustment import DF_METHODS, MIN_VARIANCE_RATIOS
from carecurve.models.linear_mixed.batch_kernel import BatchOutput, allocate_output, fit_datasets
from carecurve.models.linear_mixed.numpy_equivalents import NUMPY_EQUIVALENTS
from carecurve.models.linear_mixed.structures import CovarianceStructure
from carecurve.models.linear_mixed.sufficient_statistics import (
    CLUSTER_KEY,
    PATTERN_KEY,
    PatientRows,
)
from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.interpreter import run_kernel

# Each evaluation costs the sum of visit_count^3 over visit patterns. This cost takes minutes.
MAX_EVALUATION_COST = 1e9
# Data with more distinct visits are treated as having irregular observation times.
MAX_SCHEDULED_VISITS = 12
# Interpreted times: per covariance entry in one evaluation, and per value of the data.
SECONDS_PER_PATTERN_ENTRY = 4e-6
SECONDS_PER_VALUE = 1e-6


@dataclass(frozen=True)
class DatasetBatch:
    """Concatenated data sets, each sorted by patient and time."""

    values: Floats
    """Shape (rows, p + 1): the design, then the response."""
    time: Floats
    visit_index: Ints
    """The visit index of each row. Rows with equal `time` have equal indices."""
    patient_offsets: Ints
    """The first row of each patient, then the row count."""
    cluster_index: Ints
    """The cluster index of each patient, from 0 within each data set."""
    arm_index: Ints
    """The arm index of each patient."""
    dataset_offsets: Ints
    """The first patient of each data set, then the patient count."""
    shared_column_count: int
    """The number of leading design columns that depend only on arm and time."""
    _sort_cache: dict[tuple[bool, bool], tuple[Ints, Ints]] = field(default_factory=dict)

    def sort_patients(self, should_match_visits: bool, has_clusters: bool) -> tuple[Ints, Ints]:
        """Return the sort keys (pattern, cluster, arm), and the order by data set and those keys.

        The result is cached, because it does not depend on the response.
        """
        cache_key = (should_match_visits, has_clusters)
        if cache_key not in self._sort_cache:
            patterns = (
                self._encode_visits() if should_match_visits else np.diff(self.patient_offsets)
            )
            clusters = self.cluster_index if has_clusters else np.zeros_like(self.cluster_index)
            sort_keys = np.array([patterns, clusters, self.arm_index], np.int64)
            patient_counts = np.diff(self.dataset_offsets)
            combined_key = np.repeat(np.arange(len(patient_counts)), patient_counts)
            for key in sort_keys:
                combined_key = combined_key * (key.max() + 1) + key
            order = np.arange(len(combined_key))
            if (combined_key[1:] < combined_key[:-1]).any():
                if combined_key.max() < 2**16:
                    combined_key = combined_key.astype(np.uint16)  # selects NumPy's radix sort
                order = np.argsort(combined_key, kind="stable")
            self._sort_cache[cache_key] = sort_keys, order
        return self._sort_cache[cache_key]

    def _encode_visits(self) -> Ints:
        """Return one code per patient, equal for patients with the same set of visits."""
        visit_count = int(self.visit_index.max()) + 1
        first_rows = self.patient_offsets[:-1]
        if len(first_rows) == len(self.visit_index):
            return self.visit_index
        if visit_count <= 8:
            return np.add.reduceat(np.left_shift(1, self.visit_index, dtype=np.int64), first_rows)
        # Sums of random 64-bit hashes collide with negligible probability.
        hashes = np.random.default_rng(0).integers(2**64, size=visit_count, dtype=np.uint64)
        return np.unique(
            np.add.reduceat(hashes[self.visit_index], first_rows), return_inverse=True
        )[1]


@dataclass(frozen=True)
class RemlFits:
    """Results by data set. A failed fit has a NaN log likelihood and NaN coefficients."""

    coefficients: Coefficients
    log_likelihood: Floats
    variance_parameters: Floats
    """The natural parameters, with time standardized as (time - time_center) / time_scale."""
    decay_rate: Floats
    time_center: float
    time_scale: float


def fit_reml(
    batch: DatasetBatch, structure: CovarianceStructure, df: str = "satterthwaite"
) -> RemlFits:
    """Fit each data set in `batch`. `df` is one of `DF_METHODS`."""
    time_center = float(batch.time.mean()) if structure.is_time_dependent else 0.0
    time_scale = (float(batch.time.std()) or 1.0) if structure.is_time_dependent else 1.0
    # With irregular times and a time-independent structure, patients with equal row counts share
    # a covariance matrix, but no design column.
    should_match_visits = (
        structure.is_time_dependent or batch.visit_index.max() < MAX_SCHEDULED_VISITS
    )
    sort_keys, patient_order = batch.sort_patients(should_match_visits, structure.cluster_dim > 0)
    _validate_evaluation_cost(batch, sort_keys[PATTERN_KEY])
    rows = PatientRows(
        values=np.ascontiguousarray(batch.values),
        time=batch.time,
        visit=batch.visit_index,
        patient_offsets=batch.patient_offsets,
        sort_keys=sort_keys,
        shared_column_count=batch.shared_column_count if should_match_visits else 0,
    )
    output = allocate_output(
        len(batch.dataset_offsets) - 1, batch.values.shape[1] - 1, structure.parameter_count
    )
    run_kernel(
        fit_datasets,
        rows,
        patient_order,
        batch.dataset_offsets,
        time_center,
        time_scale,
        structure,
        DF_METHODS.index(df),
        output,
        estimate_seconds=lambda: _estimate_interpreted_seconds(batch, structure, sort_keys),
        equivalents=NUMPY_EQUIVALENTS,
    )
    # An estimate without a finite standard error counts as a failed fit.
    has_failed = ~np.isfinite(output.adjusted_covariance).all(axis=(1, 2))
    output.log_likelihood[has_failed] = np.nan
    output.solution[has_failed] = np.nan
    return RemlFits(
        coefficients=_build_coefficients(output, df),
        log_likelihood=output.log_likelihood,
        variance_parameters=output.natural_parameters,
        decay_rate=output.decay_rate,
        time_center=time_center,
        time_scale=time_scale,
    )


def _get_pattern_lengths(batch: DatasetBatch, pattern_codes: Ints) -> Ints:
    """Return the number of visits in each distinct pattern."""
    return np.diff(batch.patient_offsets)[np.unique(pattern_codes, return_index=True)[1]]


def _estimate_interpreted_seconds(
    batch: DatasetBatch, structure: CovarianceStructure, sort_keys: Ints
) -> float:
    """Return roughly the time that `fit_datasets` takes without compilation."""
    pattern_lengths = _get_pattern_lengths(batch, sort_keys[PATTERN_KEY])
    column_count = batch.values.shape[1]
    entry_count = (pattern_lengths**2 + 10).sum() + sort_keys[CLUSTER_KEY].max() + column_count**2
    evaluation_count = 5 * (structure.parameter_count + 3) * (len(batch.dataset_offsets) - 1)
    value_count = len(batch.values) * (column_count - batch.shared_column_count + 1)
    return float(
        SECONDS_PER_PATTERN_ENTRY * entry_count * evaluation_count + SECONDS_PER_VALUE * value_count
    )


def _validate_evaluation_cost(batch: DatasetBatch, pattern_codes: Ints) -> None:
    """Raise `InputError` if the mean cost per data set exceeds `MAX_EVALUATION_COST`."""
    visit_counts = np.diff(batch.patient_offsets)
    if visit_counts.max() <= 20:
        return
    pattern_lengths = _get_pattern_lengths(batch, pattern_codes)
    dataset_count = len(batch.dataset_offsets) - 1
    if (pattern_lengths.astype(float) ** 3).sum() > MAX_EVALUATION_COST * dataset_count:
        raise InputError(
            f"Patients have up to {visit_counts.max()} visits, in {len(pattern_lengths):,} "
            "distinct visit patterns, which would take too long to fit by REML. Average the "
            "outcome over longer periods."
        )


def _build_coefficients(output: BatchOutput, df: str) -> Coefficients:
    unadjusted_covariance = output.solution[:, :-1]
    covariance = output.adjusted_covariance
    if df in MIN_VARIANCE_RATIOS:
        covariance = floor_covariance(covariance, unadjusted_covariance, MIN_VARIANCE_RATIOS[df])
    return Coefficients(
        values=output.solution[:, -1],
        covariance=covariance,
        unadjusted_covariance=unadjusted_covariance,
        covariance_derivatives=output.covariance_derivatives,
    )
