"""Small dense linear algebra for kernels. Loops compile ten times faster than `np.linalg`."""

import math

from carecurve.numerics.arrays import Floats
from carecurve.numerics.jit import compile_inline, compile_reproducible

MAX_JACOBI_SWEEPS = 50


@compile_reproducible
def compute_dot_product(left: Floats, right: Floats) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@compile_reproducible
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    """Add `factor` * `source` to `target` in place."""
    for k in range(len(target)):
        target[k] += factor * source[k]


@compile_reproducible
def assign_multiple(target: Floats, factor: float, source: Floats) -> None:
    """Overwrite `target` with `factor` * `source`."""
    for k in range(len(target)):
        target[k] = factor * source[k]


@compile_reproducible
def scale_array(target: Floats, factor: float) -> None:
    for k in range(len(target)):
        target[k] *= factor


@compile_reproducible
def fill_array(target: Floats, value: float) -> None:
    for k in range(len(target)):
        target[k] = value


@compile_reproducible
def copy_rows(target: Floats, source: Floats) -> None:
    """Overwrite the matrix `target` with the leading rows of `source`."""
    for i in range(len(target)):
        for j in range(target.shape[1]):
            target[i, j] = source[i, j]


@compile_reproducible
def factor_cholesky(matrix: Floats, size: int) -> float:
    """Overwrite the lower triangle of `matrix[:size, :size]` with its Cholesky factor L.

    Return the log determinant, or NaN if the block is not positive definite.
    """
    log_determinant = 0.0
    pivot_product = 1.0
    for j in range(size):
        pivot = matrix[j, j]
        for k in range(j):
            pivot -= matrix[j, k] * matrix[j, k]
        if not pivot > 0.0:
            return math.nan
        pivot_product *= pivot
        if not 1e-100 < pivot_product < 1e100:
            log_determinant += math.log(pivot_product)
            pivot_product = 1.0
        matrix[j, j] = math.sqrt(pivot)
        reciprocal = 1.0 / matrix[j, j]
        for i in range(j + 1, size):
            value = matrix[i, j]
            for k in range(j):
                value -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = value * reciprocal
    return log_determinant + math.log(pivot_product)


@compile_reproducible
def solve_lower_triangular(factor: Floats, vector: Floats, size: int) -> None:
    """Overwrite `vector` with L^-1 `vector`, where L is `factor[:size, :size]`."""
    for i in range(size):
        value = vector[i]
        for k in range(i):
            value -= factor[i, k] * vector[k]
        vector[i] = value / factor[i, i]


@compile_reproducible
def solve_upper_triangular(factor: Floats, vector: Floats, size: int) -> None:
    """Overwrite `vector` with L'^-1 `vector`, where L is `factor[:size, :size]`."""
    for i in range(size - 1, -1, -1):
        value = vector[i]
        for k in range(i + 1, size):
            value -= factor[k, i] * vector[k]
        vector[i] = value / factor[i, i]


@compile_reproducible
def invert_from_cholesky(factor: Floats, inverse: Floats, size: int) -> None:
    """Fill `inverse` with (L L')^-1, where L is `factor[:size, :size]`."""
    for j in range(size - 1, -1, -1):
        reciprocal = 1.0 / factor[j, j]
        for i in range(size - 1, j - 1, -1):
            value = reciprocal if i == j else 0.0
            for k in range(j + 1, size):
                value -= factor[k, j] * inverse[i, k]
            inverse[i, j] = inverse[j, i] = value * reciprocal


@compile_inline
def _apply_jacobi_rotation(matrix: Floats, eigenvectors: Floats, i: int, j: int) -> None:
    """Apply the plane rotation that sets `matrix[i, j]` to 0, and accumulate `eigenvectors`."""
    ratio = (matrix[j, j] - matrix[i, i]) / (2.0 * matrix[i, j])
    tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(ratio * ratio + 1.0))
    cosine = 1.0 / math.sqrt(tangent * tangent + 1.0)
    sine = tangent * cosine
    for k in range(len(matrix)):
        row_i = matrix[i, k]
        row_j = matrix[j, k]
        vector_i = eigenvectors[i, k]
        vector_j = eigenvectors[j, k]
        matrix[i, k] = cosine * row_i - sine * row_j
        matrix[j, k] = sine * row_i + cosine * row_j
        eigenvectors[i, k] = cosine * vector_i - sine * vector_j
        eigenvectors[j, k] = sine * vector_i + cosine * vector_j
    for k in range(len(matrix)):
        column_i = matrix[k, i]
        column_j = matrix[k, j]
        matrix[k, i] = cosine * column_i - sine * column_j
        matrix[k, j] = sine * column_i + cosine * column_j


@compile_reproducible
def diagonalize_symmetric_matrix(matrix: Floats, eigenvectors: Floats) -> None:
    """Diagonalize `matrix` in place by Jacobi's method, and fill the rows of `eigenvectors`."""
    dimension = len(matrix)
    for i in range(dimension):
        for j in range(dimension):
            eigenvectors[i, j] = i == j
    for _ in range(MAX_JACOBI_SWEEPS):
        has_converged = True
        for i in range(dimension):
            for j in range(i):
                if abs(matrix[i, j]) > 1e-13 * (abs(matrix[i, i]) + abs(matrix[j, j])) + 1e-200:
                    has_converged = False
                    _apply_jacobi_rotation(matrix, eigenvectors, i, j)
        if has_converged:
            return
