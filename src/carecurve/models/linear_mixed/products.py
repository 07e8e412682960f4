"""The matrix products of the REML kernels."""

from carecurve.numerics.arrays import Floats, Ints
from carecurve.numerics.jit import compile_callee
from carecurve.numerics.linalg import (
    add_multiple,
    assign_multiple,
    compute_dot_product,
)


@compile_callee
def multiply_block(matrix: Floats, size: int, source: Floats, target: Floats) -> None:
    """Fill `target` with `matrix[:size, :size]` times `source`. Both are `size` flattened rows."""
    length = len(source) // size
    for j in range(size):
        row = target[j * length : (j + 1) * length]
        assign_multiple(row, matrix[j, 0], source)
        for k in range(1, size):
            add_multiple(row, matrix[j, k], source[k * length :])


@compile_callee
def subtract_block_products(left: Floats, right: Floats, size: int, target: Floats) -> None:
    """Subtract `left` times `right`', each of `size` flattened rows, from a lower triangle."""
    length = len(left) // size
    for j in range(size):
        row = left[j * length : (j + 1) * length]
        for k in range(j + 1):
            target[j, k] -= compute_dot_product(row, right[k * length :])


@compile_callee
def add_group_products(left: Floats, right: Floats, groups: Ints, target: Floats) -> None:
    """Add `left[row, i] * right[row]` to `target[i, groups[row]]`, for each row of `groups`."""
    for row in range(len(groups)):
        for i in range(len(target)):
            add_multiple(target[i, groups[row]], left[row, i], right[row])


@compile_callee
def add_group_effects(
    left: Floats, effects: Floats, sign: float, groups: Ints, target: Floats
) -> None:
    """Add `sign * left[row, i] * effects[i, groups[row]]` to the first columns of `target[row]`."""
    for row in range(len(groups)):
        for i in range(len(effects)):
            weight = sign * left[row, i]
            add_multiple(target[row, : effects.shape[2]], weight, effects[i, groups[row]])
