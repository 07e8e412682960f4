"""Each cluster's score and information for the coefficients, in the notation of `likelihood`."""

import numpy as np

from carecurve.models.linear_mixed.likelihood import invert_pattern_covariance
from carecurve.models.linear_mixed.numpy_equivalents import NUMPY_EQUIVALENTS
from carecurve.models.linear_mixed.products import multiply_block
from carecurve.models.linear_mixed.reml import SECONDS_PER_PATTERN_ENTRY, DatasetBatch, RemlFits
from carecurve.models.linear_mixed.structures import CovarianceStructure, unpack_variance_components
from carecurve.models.linear_mixed.workspace import PatternBuffers
from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.interpreter import run_kernel
from carecurve.numerics.jit import compile_kernel
from carecurve.numerics.matrices import sum_weighted_groups


def compute_cluster_scores(
    batch: DatasetBatch, structure: CovarianceStructure, fits: RemlFits
) -> tuple[Floats, Floats]:
    """Return X'V^-1 X and X'V^-1 r for the residuals r, each indexed by data set and cluster."""
    times = (batch.time - fits.time_center) / fits.time_scale
    loadings = (batch.time > 0) | (not structure.has_cluster_change_effects)
    schedule = np.column_stack([times, batch.visit_index, loadings, loadings * times])
    dataset_row_counts = np.diff(batch.patient_offsets[batch.dataset_offsets])
    design_matrix = batch.values[:, :-1]
    row_coefficients = np.repeat(fits.coefficients.values, dataset_row_counts, axis=0)
    residuals = batch.values[:, -1] - np.einsum("ij,ij->i", design_matrix, row_coefficients)
    effect_count = structure.cluster_dim
    columns = [schedule[:, 2 : 2 + effect_count], design_matrix, residuals]
    values = np.ascontiguousarray(np.column_stack(columns))
    column_count = values.shape[1]
    patient_row_counts = np.diff(batch.patient_offsets)
    max_visit_count = patient_row_counts.max()
    weighted_values = np.zeros_like(values)
    run_kernel(
        _fill_weighted_values,
        values,
        schedule,
        batch.patient_offsets,
        batch.dataset_offsets,
        structure,
        fits.variance_parameters,
        fits.decay_rate,
        PatternBuffers(*np.zeros((3, max_visit_count, max_visit_count))),
        weighted_values,
        estimate_seconds=lambda: SECONDS_PER_PATTERN_ENTRY * (patient_row_counts**2 + 10).sum(),
        equivalents=NUMPY_EQUIVALENTS,
    )
    cluster_count = int(batch.cluster_index.max()) + 1
    dataset_indices = np.repeat(np.arange(len(dataset_row_counts)), dataset_row_counts)
    groups = dataset_indices * cluster_count + np.repeat(batch.cluster_index, patient_row_counts)
    group_count = len(dataset_row_counts) * cluster_count
    products = np.stack(
        [sum_weighted_groups(groups, column, weighted_values, group_count) for column in values.T],
        axis=1,
    ).reshape(-1, cluster_count, column_count, column_count)
    # A failed fit has no valid variances, and its cluster effects cannot be integrated out.
    products[np.isnan(fits.log_likelihood)] = 0
    cluster_covariances = np.array(
        [unpack_variance_components(structure, row)[2] for row in fits.variance_parameters]
    )
    products = _integrate_cluster_effects(products, cluster_covariances[:, None])
    return products[..., :-1, :-1], products[..., -1, :-1]


def _integrate_cluster_effects(products: Floats, cluster_covariance: Floats) -> Floats:
    """Return U'WU - B'KB, given the `products` of [Z U] under W, and G."""
    size = cluster_covariance.shape[-1]
    information = products[..., :size, :size]
    cross_products = products[..., :size, size:]
    effects = np.linalg.solve(
        np.eye(size) + cluster_covariance @ information, cluster_covariance @ cross_products
    )
    return np.asarray(products[..., size:, size:] - cross_products.mT @ effects)


@compile_kernel
def _fill_weighted_values(
    values: Floats,
    schedule: Floats,
    patient_offsets: Ints,
    dataset_offsets: Ints,
    structure: CovarianceStructure,
    natural_parameters: Floats,
    decay_rates: Floats,
    buffers: PatternBuffers,
    weighted_values: Floats,
) -> None:
    """Fill `weighted_values` with each patient's W times that patient's rows of `values`."""
    for k in range(len(dataset_offsets) - 1):
        for patient in range(dataset_offsets[k], dataset_offsets[k + 1]):
            row = patient_offsets[patient]
            row_count = patient_offsets[patient + 1] - row
            invert_pattern_covariance(
                structure, natural_parameters[k], decay_rates[k], schedule, row, row_count, buffers
            )
            source = values[row : row + row_count].reshape(-1)
            target = weighted_values[row : row + row_count].reshape(-1)
            multiply_block(buffers.precision, row_count, source, target)
