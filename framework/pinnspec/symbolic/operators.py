"""The gradient, divergence, Laplacian and curl of tensors, in any orthogonal coordinates.

The gradient appends an index, so grad(U)[i][j] is the derivative of U[i] in direction j. The divergence contracts the
last index.
"""

from collections.abc import Callable

import numpy as np
import sympy

from pinnspec.symbolic.metric import Metric
from pinnspec.symbolic.syntax import ResultError
from pinnspec.symbolic.tensors import (
    Tensor,
    convert_from_array,
    convert_to_array,
    describe_shape,
    get_axial_vector,
    get_shape,
    transpose_matrix,
)


class SpatialOperators:
    """Differential operators on one metric.

    Args:
        metric: The coordinate system.
        differentiate: Returns the total derivative of a scalar with respect to the coordinate with a given index.
    """

    def __init__(self, metric: Metric, differentiate: Callable[[sympy.Expr, int], sympy.Expr]) -> None:
        self._metric = metric
        self._differentiate = differentiate
        self._direction_count = len(metric.axes)

    def compute_gradient(self, value: Tensor) -> Tensor:
        components = self._convert_operand(value)
        gradient = np.empty((*components.shape, self._direction_count), dtype=object)
        for index in np.ndindex(gradient.shape):
            gradient[index] = self._differentiate_component(components, index[:-1], index[-1])
        return convert_from_array(gradient)

    def compute_divergence(self, value: Tensor) -> Tensor:
        components = self._convert_operand(value)
        if components.shape[-1] != self._direction_count:
            count = len(self._metric.scale_factors)
            raise ResultError(f"needs a vector with {count} components, one for each spatial coordinate")
        divergence = np.empty(components.shape[:-1], dtype=object)
        for index in np.ndindex(divergence.shape):
            directions = range(self._direction_count)
            terms = [self._differentiate_component(components, (*index, along), along) for along in directions]
            divergence[index] = sympy.Add(*terms)
        return convert_from_array(divergence)

    def compute_laplacian(self, value: Tensor) -> Tensor:
        return self.compute_divergence(self.compute_gradient(value))

    def compute_curl(self, value: Tensor) -> Tensor:
        """In a plane, the curl of a vector is a scalar, and a scalar is the component normal to the plane."""
        metric = self._metric
        is_polar = metric.kind == "cylindrical" and metric.axes[1] is not None and metric.axes[2] is None
        shape = get_shape(value)
        if not shape and (self._direction_count == 2 or is_polar):
            first, second, *remainder = self.compute_gradient(value)
            return (second, -first, *remainder)
        if shape != (self._direction_count,) or self._direction_count not in (2, 3):
            raise ResultError(f"needs a vector in two or three spatial dimensions, and has {describe_shape(value)}")
        curl = get_axial_vector(transpose_matrix(self.compute_gradient(value)))
        return curl[2] if is_polar and value[2] == 0 else curl

    def _convert_operand(self, value: Tensor) -> np.ndarray:
        if self._metric.curvatures and any(length != self._direction_count for length in get_shape(value)):
            raise ResultError(f"needs one component for each spatial coordinate, and has {describe_shape(value)}")
        return convert_to_array(value)

    def _differentiate_component(self, components: np.ndarray, index: tuple[int, ...], along: int) -> sympy.Expr:
        """Returns the component at `index` of the covariant derivative in the direction `along`."""
        metric = self._metric
        axis = metric.axes[along]
        terms = [] if axis is None else [self._differentiate(components[index], axis) / metric.scale_factors[axis]]
        for position, target in enumerate(index if metric.curvatures else ()):
            for source in range(self._direction_count):
                source_index = (*index[:position], source, *index[position + 1 :])
                terms.append(metric.get_connection(along, source, target) * components[source_index])
        return sympy.Add(*terms)
