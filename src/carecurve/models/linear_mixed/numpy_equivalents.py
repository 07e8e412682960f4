"""The library calls that replace the kernels' linear algebra loops when they are interpreted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from carecurve.models.linear_mixed import products
from carecurve.numerics import linalg
from carecurve.numerics.arrays import Floats, Ints


def _multiply_block(matrix: Floats, size: int, source: Floats, target: Floats) -> None:
    target[:] = (matrix[:size, :size] @ source.reshape(size, -1)).ravel()


def _subtract_block_products(left: Floats, right: Floats, size: int, target: Floats) -> None:
    target[:size, :size] -= left.reshape(size, -1) @ right.reshape(size, -1).T


def _add_group_products(left: Floats, right: Floats, groups: Ints, target: Floats) -> None:
    terms = left[: len(groups), : len(target), None] * right[: len(groups), None]
    np.add.at(target.swapaxes(0, 1), groups, terms)


def _add_group_effects(
    left: Floats, effects: Floats, sign: float, groups: Ints, target: Floats
) -> None:
    terms = np.einsum("ri,irk->rk", left[:, : len(effects)], effects[:, groups])
    target[:, : effects.shape[2]] += sign * terms


def _factor_cholesky(matrix: Floats, size: int) -> float:
    try:
        matrix[:size, :size] = np.linalg.cholesky(matrix[:size, :size])
    except np.linalg.LinAlgError:
        return np.nan
    return float(2 * np.log(matrix.diagonal()[:size]).sum())


def _invert_from_cholesky(factor: Floats, inverse: Floats, size: int) -> None:
    from scipy.linalg.lapack import dpotrs

    inverse[:size, :size] = dpotrs(factor[:size, :size], np.eye(size), lower=True)[0]


def _add_multiple(target: Floats, factor: float, source: Floats) -> None:
    target += factor * source[: len(target)]


def _diagonalize_matrix(matrix: Floats, eigenvectors: Floats) -> None:
    if not np.isfinite(matrix).all():
        matrix[:] = eigenvectors[:] = np.nan
        return
    eigenvalues, eigenvectors.T[:] = np.linalg.eigh(matrix)
    matrix[:] = np.diag(eigenvalues)


NUMPY_EQUIVALENTS: dict[Any, Callable[..., Any]] = {
    products.multiply_block: _multiply_block,
    products.subtract_block_products: _subtract_block_products,
    products.add_group_products: _add_group_products,
    products.add_group_effects: _add_group_effects,
    linalg.factor_cholesky: _factor_cholesky,
    linalg.invert_from_cholesky: _invert_from_cholesky,
    linalg.diagonalize_symmetric_matrix: _diagonalize_matrix,
    linalg.add_multiple: _add_multiple,
    linalg.compute_dot_product: np.dot,
    linalg.fill_array: np.ndarray.fill,
}
