"""The two-part model's priors, and its data prepared for the sampler."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from carecurve.models.two_part.layout import (
    GROUP_PATIENTS,
    POLYNOMIAL_TERMS,
    Layout,
    Part,
    Structure,
)
from carecurve.numerics.arrays import Floats, Ints, sum_by_group

MAX_KNOTS = 20
# With fewer clusters the prior dominates their covariance, so population means average over the
# observed clusters instead of integrating over that covariance.
MIN_CLUSTERS_TO_MARGINALIZE = 30
# Bounds the memory of the design matrix, which is built in chunks.
MAX_CHUNK_ROWS = 1_000_000
# A sweep's work on one row takes about as long as this many multiply-adds of dense algebra.
OPERATIONS_PER_ROW = 60
MAX_COVARIATE_INTERVAL = 16


class Priors(NamedTuple):
    """Hyperparameters, for standardized time and centered, unscaled log cost.

    Attributes
    ----------
    knot_rate : float
        The Poisson rate of the number of knots, which is truncated to 1 to `MAX_KNOTS`.
    wishart_df, wishart_scale : float
        The inverse-Wishart prior of the patient and cluster covariances. Its scale matrix is
        `wishart_scale` times the identity.
    sigma_shape, sigma_scale : float
        The inverse-gamma prior of the squared scale of the skew-normal error.
    coefficient_shape, coefficient_scale : float
        The inverse-gamma prior of the variance of each part's time coefficients.
    trend_shape, trend_scale : float
        The inverse-gamma prior of the variance of the cluster slopes.
    intercept_sd, covariate_sd : float
        The normal priors of the intercepts and of the standardized covariates' coefficients.
    """

    knot_rate: float = 3.0
    wishart_df: float = 3.0
    wishart_scale: float = 1.0
    sigma_shape: float = 0.01
    sigma_scale: float = 0.01
    coefficient_shape: float = 0.1
    coefficient_scale: float = 0.01
    trend_shape: float = 0.5
    trend_scale: float = 0.0005
    intercept_sd: float = 10.0
    covariate_sd: float = 2.5


@dataclass(frozen=True)
class Observations:
    """The data to fit. Patients are indexed from 0, in order of arm."""

    patient: Ints
    time: Floats
    cost: Floats
    varying_covariates: Floats
    """Time-varying covariates, shape (rows, covariates)."""
    arm: Ints
    """The arm index of each patient."""
    cluster: Ints | None
    """The cluster index of each patient."""
    constant_covariates: Floats
    """Time-constant covariates, shape (patients, covariates)."""


@dataclass(frozen=True)
class TwoPartModel:
    """The sampler's inputs, and the constants that convert its output to the data's units."""

    use: Part
    amount: Part
    layout: Layout
    structure: Structure
    priors: Priors
    knots: Floats
    time_center: float
    time_scale: float
    log_center: float
    patient_ranks: Ints
    """The sampler's index of each patient of the observations."""

    def standardize_time(self, time: Floats) -> Floats:
        return (time - self.time_center) / self.time_scale

    @property
    def has_zeros(self) -> bool:
        return len(self.use.response) > 0


class _PatientSums(NamedTuple):
    """One part's design rows x summed by patient, shape (patients, p)."""

    design: Floats  # x
    trend: Floats  # t x


def build_model(
    data: Observations,
    priors: Priors,
    is_flexible: bool,
    knots: Floats | None = None,
    log_center: float | None = None,
) -> TwoPartModel:
    """Prepare `data` for the sampler.

    `is_flexible` adds cluster trends and arm-specific variances. `knots` of None are sampled.
    """
    is_positive = data.cost > 0
    log_cost = np.log(data.cost[is_positive])
    if log_center is None:
        log_center = float(log_cost.mean()) if is_positive.any() else 0.0
    patient_ranks, groups = _group_patients(data)
    data = _renumber_patients(data, patient_ranks)
    time_center = float(data.time.mean())
    time_scale = float(data.time.std()) or 1.0
    times, time_index = np.unique((data.time - time_center) / time_scale, return_inverse=True)
    # Without zero costs the probit likelihood has no maximum, so the use part is omitted.
    use_rows = np.arange(0 if is_positive.all() else len(is_positive))
    use, use_sums = _build_part(data, times, time_index, use_rows, 2.0 * is_positive[use_rows] - 1)
    amount, amount_sums = _build_part(
        data, times, time_index, np.flatnonzero(is_positive), log_cost - log_center
    )
    cluster_count = 0 if data.cluster is None else int(data.cluster.max()) + 1
    design_sums = np.hstack([use_sums.design, amount_sums.design])
    layout = _build_layout(data, groups, times, amount, design_sums, amount_sums.trend)
    return TwoPartModel(
        use=use,
        amount=amount,
        layout=layout,
        structure=Structure(
            arm_count=len(use.gram_matrices),
            cluster_count=cluster_count,
            has_arm_variances=is_flexible,
            has_cluster_trends=is_flexible and cluster_count > 0 and len(times) > 1,
            has_free_knots=knots is None,
            covariate_interval=_choose_covariate_interval(layout, cluster_count, len(data.time)),
        ),
        priors=Priors(*map(float, priors)),
        knots=np.empty(0) if knots is None else (np.sort(knots) - time_center) / time_scale,
        time_center=time_center,
        time_scale=time_scale,
        log_center=log_center,
        patient_ranks=patient_ranks,
    )


def _choose_covariate_interval(layout: Layout, cluster_count: int, row_count: int) -> int:
    """Return the interval at which drawing the covariates' coefficients at most doubles the time.

    The cost of that draw is cubic in their number, but they explain little of the posterior
    variance of a mean cost, so the chain mixes almost as fast while they are held fixed.
    """
    _, column_count, patient_count = layout.design_sums.shape
    unit_count = len(layout.groups) + 3 * cluster_count + 2 * column_count / 3
    operation_count = 2 * column_count**2 * unit_count + 8 * column_count * patient_count
    interval = operation_count / (OPERATIONS_PER_ROW * row_count)
    return int(np.clip(interval, 1, MAX_COVARIATE_INTERVAL))


def _build_part(
    data: Observations, times: Floats, time_index: Ints, row_indices: Ints, response: Floats
) -> tuple[Part, _PatientSums]:
    """Return the part that models `response`, which has one value for each of `row_indices`."""
    arm_count = int(data.arm.max()) + 1
    patient_count = len(data.arm)
    cell_index = data.arm[data.patient[row_indices]] * len(times) + time_index[row_indices]
    order = np.argsort(cell_index * patient_count + data.patient[row_indices])
    row_indices = row_indices[order]
    cell_counts = np.bincount(cell_index, minlength=arm_count * len(times))
    cell_offsets = np.append(0, np.cumsum(cell_counts))
    arm_offsets = cell_offsets[:: len(times)]
    first_covariate = POLYNOMIAL_TERMS * arm_count
    covariate_count = data.constant_covariates.shape[1] + data.varying_covariates.shape[1]
    column_count = first_covariate + covariate_count
    gram_matrices = np.zeros((arm_count, column_count, column_count))
    design_sums, trend_sums = np.zeros((2, patient_count, column_count))
    for arm in range(arm_count):
        intercept = POLYNOMIAL_TERMS * arm
        columns = np.r_[intercept : intercept + POLYNOMIAL_TERMS, first_covariate:column_count]
        arm_rows = row_indices[arm_offsets[arm] : arm_offsets[arm + 1]]
        for chunk in np.array_split(arm_rows, len(arm_rows) // MAX_CHUNK_ROWS + 1):
            time = times[time_index[chunk]]
            patient_index = data.patient[chunk]
            covariates = data.constant_covariates[patient_index].T, data.varying_covariates[chunk].T
            design = np.vstack([time**0, time, time * time, *covariates]).T
            gram_matrices[arm][np.ix_(columns, columns)] += design.T @ design
            design_sums[:, columns] += sum_by_group(patient_index, design, patient_count)
            trend_sums[:, columns] += sum_by_group(
                patient_index, design * time[:, None], patient_count
            )
    part = Part(
        patient_index=data.patient[row_indices].astype(np.uint32),
        response=response[order].astype(np.float32),
        varying_covariates=np.ascontiguousarray(data.varying_covariates[row_indices].T),
        cell_offsets=cell_offsets,
        gram_matrices=gram_matrices,
    )
    return part, _PatientSums(design=design_sums, trend=trend_sums)


def _build_layout(
    data: Observations,
    groups: Floats,
    times: Floats,
    amount: Part,
    design_sums: Floats,
    trend_sums: Floats,
) -> Layout:
    """`design_sums` has shape (patients, 2p): the use part's columns, then the amount part's."""
    column_count = trend_sums.shape[1]
    patients = np.arange(len(data.arm))
    intercepts = POLYNOMIAL_TERMS * data.arm
    time_sums, squared_times = (
        design_sums[patients, column_count + intercepts + power] for power in (1, 2)
    )
    group_sizes = groups[:, GROUP_PATIENTS].astype(np.int64)
    group_offsets = np.append(0, np.cumsum(group_sizes))
    group_index = np.repeat(np.arange(len(groups)), group_sizes)
    cluster_index = np.zeros_like(data.arm) if data.cluster is None else data.cluster
    keys, cohort_index = np.unique(cluster_index * len(groups) + group_index, return_inverse=True)
    time_terms = np.column_stack([np.ones_like(time_sums), time_sums, time_sums**2, squared_times])
    design_terms = (design_sums, design_sums * time_sums[:, None], trend_sums)
    return Layout(
        times=times,
        constant_covariates=np.ascontiguousarray(data.constant_covariates.T),
        design_sums=np.ascontiguousarray(design_sums.T).reshape(2, column_count, -1),
        time_sums=time_sums,
        group_offsets=group_offsets.astype(np.uint64),
        cluster_index=cluster_index.astype(np.uint32),
        groups=groups,
        group_cross_products=np.array(
            [block.T @ block for block in np.split(design_sums, group_offsets[1:-1])]
        ),
        cohort_keys=np.column_stack(np.divmod(keys, len(groups))),
        cohort_sums=sum_by_group(cohort_index, time_terms, len(keys)),
        cohort_design_sums=np.ascontiguousarray(
            np.hstack([sum_by_group(cohort_index, terms, len(keys)) for terms in design_terms])
        ).reshape(len(keys), -1, column_count),
        tail_moments=_compute_tail_moments(amount, times),
    )


def _group_patients(data: Observations) -> tuple[Ints, Floats]:
    """Return each patient's rank in order of group, and `Layout.groups`, which is sorted by arm."""
    is_positive = data.cost > 0
    use_counts = np.bincount(data.patient, minlength=len(data.arm)) * (not is_positive.all())
    amount_counts = np.bincount(data.patient[is_positive], minlength=len(data.arm))
    radix = use_counts.max() + amount_counts.max() + 1
    keys = (data.arm.astype(np.int64) * radix + use_counts) * radix + amount_counts
    _, first_members, patient_counts = np.unique(keys, return_index=True, return_counts=True)
    # Consecutive additions to one cluster's sum would stall the processor, so a group is shuffled.
    order = np.lexsort((np.random.default_rng(0).random(len(keys)), keys))
    groups = np.column_stack([data.arm, use_counts, amount_counts])[first_members]
    return np.argsort(order), np.column_stack([groups, patient_counts]).astype(float)


def _renumber_patients(data: Observations, patient_ranks: Ints) -> Observations:
    order = np.argsort(patient_ranks)
    return replace(
        data,
        patient=patient_ranks[data.patient],
        arm=data.arm[order],
        cluster=None if data.cluster is None else data.cluster[order],
        constant_covariates=data.constant_covariates[order],
    )


def _compute_tail_moments(amount: Part, times: Floats) -> Floats:
    cell_counts = np.diff(amount.cell_offsets).reshape(-1, len(times))
    # A product of two quadratics has terms up to degree 4.
    moments = cell_counts[:, :, None] * times[:, None] ** np.arange(2 * POLYNOMIAL_TERMS - 1)
    tail_moments = np.zeros((len(moments), len(times) + 1, moments.shape[2]))
    tail_moments[:, :-1] = np.cumsum(moments[:, ::-1], axis=1)[:, ::-1]
    return tail_moments
