"""The data structures that the sampler's kernels read.

Both parts share one design matrix of p columns: (1, t, t^2) for each arm, then time-constant
covariates, then time-varying covariates. The amount part adds the knot terms of `knots.py`.
"""

from typing import NamedTuple

from carecurve.numerics.arrays import Floats, Ints

POLYNOMIAL_TERMS = 3

# Each array in a named tuple enlarges every kernel call that takes the tuple, and so adds compile
# time. Related columns therefore share one array, and these constants name them.
GROUP_ARM, GROUP_USE_ROWS, GROUP_AMOUNT_ROWS, GROUP_PATIENTS = range(4)
COHORT_CLUSTER, COHORT_GROUP = range(2)
COHORT_PATIENTS, COHORT_TIME_SUM, COHORT_SQUARED_TIME_SUM, COHORT_SUM_OF_SQUARED_TIMES = range(4)
USE_DESIGN, AMOUNT_DESIGN, SCALED_USE_DESIGN, SCALED_AMOUNT_DESIGN, TREND_DESIGN = range(5)


class Part(NamedTuple):
    """One part's rows, sorted by cell (arm, then time) so that loops run over contiguous slices."""

    patient_index: Ints
    response: Floats  # +1 or -1 for use; centered log cost for amount
    varying_covariates: Floats  # (covariates, rows)
    cell_offsets: Ints  # the first row of each cell, then the row count
    gram_matrices: Floats  # (arms, p, p)


class Layout(NamedTuple):
    """Sufficient statistics for integrating out random effects without a pass over the rows.

    A group is the patients of one arm with equal row counts in each part, whose effects therefore
    have the same posterior covariance. Patients are sorted by group, so that loops over them
    vectorize. A cohort is a group's patients in one cluster. For a patient, d is the sum of the
    design rows x in each part, and T is the sum of the times t of the amount rows.
    """

    times: Floats  # distinct and standardized
    constant_covariates: Floats  # (covariates, patients)
    design_sums: Floats  # (parts, p, patients): d
    time_sums: Floats  # (patients,): T
    group_offsets: Ints  # the first patient of each group, then the patient count
    cluster_index: Ints  # (patients,)
    groups: Floats  # (groups, 4): GROUP_ARM to GROUP_PATIENTS
    group_cross_products: Floats  # (groups, 2p, 2p): the sum of d d'
    cohort_keys: Ints  # (cohorts, 2): COHORT_CLUSTER and COHORT_GROUP
    cohort_sums: Floats  # (cohorts, 4), from COHORT_PATIENTS: sums of 1, T, T^2 and t^2
    cohort_design_sums: Floats  # (cohorts, 5, p), from USE_DESIGN: sums of d, T d and t x
    tail_moments: Floats  # (arms, times + 1, 5): sums of t^0 to t^4, amount rows from each time on


class Structure(NamedTuple):
    """The model's dimensions and optional terms."""

    arm_count: int
    cluster_count: int
    has_arm_variances: bool  # scale, skewness and patient covariance differ by arm
    has_cluster_trends: bool  # each cluster has a random slope in the amount part
    has_free_knots: bool
    covariate_interval: int  # the covariates' coefficients are drawn once in this many sweeps
