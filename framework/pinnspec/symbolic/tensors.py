"""Vectors and matrices of SymPy expressions, as nested tuples, and their algebra."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from pinnspec.symbolic.metric import CARTESIAN, Metric
from pinnspec.symbolic.syntax import ResultError

Tensor = Any
"""A scalar (`sympy.Expr`), a vector (a tuple of scalars), or a matrix (a tuple of rows)."""


def get_shape(value: Tensor) -> tuple[int, ...]:
    return (len(value), *get_shape(value[0])) if isinstance(value, tuple) else ()


def describe_shape(value: Tensor) -> str:
    """Returns `a number`, `a vector of 2 components` or `a 2 x 2 matrix`."""
    match get_shape(value):
        case ():
            return "a number"
        case (length,):
            return f"a vector of {length} components"
        case shape:
            return f"a {' x '.join(map(str, shape))} matrix"


def list_components(value: Tensor) -> list[Any]:
    """Returns the scalar components in row-major order."""
    return [component for part in value for component in list_components(part)] if isinstance(value, tuple) else [value]


def map_components(function: Callable[..., sympy.Expr], *values: Tensor) -> Tensor:
    """Applies `function` to the corresponding components of tensors of one shape."""
    if not isinstance(values[0], tuple):
        return function(*values)
    return tuple(map_components(function, *parts) for parts in zip(*values, strict=True))


def broadcast_zero(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Replaces a scalar 0 by zeros in the shape of the other tensor."""
    if first == 0:
        return map_components(lambda _: sympy.S.Zero, second), second
    return first, map_components(lambda _: sympy.S.Zero, first) if second == 0 else second


def convert_to_array(value: Tensor) -> np.ndarray:
    array = np.empty(get_shape(value), dtype=object)
    array.flat[:] = list_components(value)
    return array


def convert_from_array(array: Any) -> Tensor:
    if isinstance(array, np.ndarray):
        return tuple(map(convert_from_array, array)) if array.ndim else array.item()
    return array


def stack_components(parts: list[Tensor], metric: Metric) -> Tensor:
    """Builds the vector or matrix of a list literal.

    In curvilinear coordinates, a list with one entry per spatial coordinate is in the order of `domain`, and is
    padded with zeros to the three directions of the metric.
    """
    shapes = {get_shape(part) for part in parts}
    if len(shapes) > 1 or len(get_shape(parts[0])) > 1:
        raise ResultError("must list numbers, or rows of one length")
    if metric.kind == CARTESIAN or len(parts) != len(metric.scale_factors):
        return tuple(parts)
    parts_by_axis: dict[int | None, Tensor] = dict(zip(metric.scale_factors, parts, strict=True))
    zero = map_components(lambda _: sympy.S.Zero, parts[0])
    return tuple(parts_by_axis.get(axis, zero) for axis in metric.axes)


def build_identity(size: int) -> Tensor:
    return tuple(tuple(sympy.Integer(row == column) for column in range(size)) for row in range(size))


def transpose_matrix(matrix: Tensor) -> Tensor:
    if len(get_shape(matrix)) != 2:
        raise ResultError(f"needs a matrix, and has {describe_shape(matrix)}")
    return tuple(zip(*matrix, strict=True))


def compute_trace(matrix: Tensor) -> sympy.Expr:
    if get_shape(transpose_matrix(matrix)) != get_shape(matrix):
        raise ResultError(f"needs a square matrix, and has {describe_shape(matrix)}")
    return sympy.Add(*[row[index] for index, row in enumerate(matrix)])


def compute_inner_product(first: Tensor, second: Tensor) -> sympy.Expr:
    """Returns the sum of the products of corresponding components."""
    if get_shape(first) != get_shape(second):
        raise ResultError(f"multiplies {describe_shape(first)} by {describe_shape(second)}")
    return sympy.Add(*map(sympy.Mul, list_components(first), list_components(second)))


def compute_dot_product(first: Tensor, second: Tensor) -> Tensor:
    """Contracts the last index of `first` with the first index of `second`."""
    if get_shape(first)[-1] != len(second):
        raise ResultError(f"multiplies {describe_shape(first)} by {describe_shape(second)}")
    if len(get_shape(first)) == 2:
        return tuple(compute_dot_product(row, second) for row in first)
    if len(get_shape(second)) == 2:
        return tuple(compute_inner_product(first, column) for column in transpose_matrix(second))
    return compute_inner_product(first, second)


def compute_outer_product(first: Tensor, second: Tensor) -> Tensor:
    if len(get_shape(first)) != 1 or len(get_shape(second)) != 1:
        raise ResultError("needs two vectors")
    return tuple(tuple(left * right for right in second) for left in first)


def compute_cross_product(first: Tensor, second: Tensor) -> Tensor:
    """Returns a vector for vectors of 3 components, and a scalar for vectors of 2."""
    if get_shape(first) != get_shape(second) or get_shape(first) not in ((2,), (3,)):
        raise ResultError("needs two vectors of 2 components, or two of 3")
    return get_axial_vector(compute_outer_product(first, second))


def get_axial_vector(matrix: Tensor) -> Tensor:
    """Returns the contraction of a 3 x 3 matrix with the Levi-Civita symbol; a scalar for a 2 x 2 matrix."""
    if len(matrix) == 2:
        return matrix[0][1] - matrix[1][0]
    return tuple(matrix[row][column] - matrix[column][row] for row, column in ((1, 2), (2, 0), (0, 1)))
