"""Tensor-product B-splines that evaluate in NumPy and in torch, with no data-dependent control flow."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

_BOUND_TOLERANCE = 1e-9
"""A derivative keeps its one-sided value this far beyond a bound, relative to the range, to allow for rounding."""


class _Arrays(NamedTuple):
    """A spline's data in one array library."""

    coefficients: Any
    """Flattened."""
    offsets: Any
    """The flat indices of the coefficients that are active in the first cell; one dimension per argument."""
    knots: list[Any]
    knot_offsets: list[Any]
    """Per argument, the indices of the knots that de Boor's algorithm reads in the first interval."""


@dataclass(frozen=True, eq=False)
class Spline:
    """A piecewise polynomial on a grid. Beyond the grid it keeps the value at the nearest bound.

    Attributes:
        knots: Per argument, the knots; the first and the last are repeated `degree + 1` times.
        degrees: Per argument, the polynomial degree.
        coefficients: The B-spline coefficients; one dimension per argument.
        orders: Per argument, how often the interpolant was differentiated to give this spline.
    """

    knots: tuple[np.ndarray, ...]
    degrees: tuple[int, ...]
    coefficients: np.ndarray
    orders: tuple[int, ...]
    _arrays: dict[Any, _Arrays] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_grid(cls, axes: Sequence[np.ndarray], values: np.ndarray, degree: int) -> Self:
        """Interpolates `values` on the grid of increasing `axes`.

        Degree 0 is nearest-neighbour interpolation. Higher degrees use the not-a-knot end condition, and are reduced
        along an axis with too few points.
        """
        degrees = tuple(min(degree, len(points) - 1) for points in axes)
        knots = []
        for index, (points, axis_degree) in enumerate(zip(axes, degrees, strict=True)):
            if axis_degree > 1:
                from scipy.interpolate import make_interp_spline  # Slow to import.

                spline = make_interp_spline(points, values, axis_degree, axis=index)
                values = np.moveaxis(spline.c, 0, index)
                knots.append(spline.t)
            else:
                inner_knots = points if axis_degree else (points[:-1] + points[1:]) / 2
                knots.append(np.concatenate([points[:1], inner_knots, points[-1:]]))
        return cls(tuple(knots), degrees, values, (0,) * len(axes))

    def get_breakpoints(self, argument: int) -> np.ndarray:
        """Returns the interior points at which the derivative of order `degrees[argument]` jumps."""
        margin = self.degrees[argument] + 1
        return self.knots[argument][margin:-margin]

    def differentiate(self, argument: int) -> Self:
        """Returns the derivative with respect to an argument whose degree is at least 1."""
        degree = self.degrees[argument]
        knots = self.knots[argument]
        factors = degree / (knots[degree + 1 : -1] - knots[1 : -degree - 1])
        coefficients = np.diff(self.coefficients, axis=argument) * _append_dimensions(
            factors, len(self.degrees) - argument - 1
        )

        def substitute(items: tuple[Any, ...], item: Any) -> tuple[Any, ...]:
            return (*items[:argument], item, *items[argument + 1 :])

        return replace(
            self,
            knots=substitute(self.knots, knots[1:-1]),
            degrees=substitute(self.degrees, degree - 1),
            coefficients=coefficients,
            orders=substitute(self.orders, self.orders[argument] + 1),
        )

    def evaluate(self, xp: ModuleType, *arguments: Any) -> Any:
        """Evaluates by de Boor's algorithm. `xp` is `numpy` or `torch`; the arguments are broadcast."""
        arguments = np.broadcast_arrays(*arguments) if xp is np else xp.broadcast_tensors(*arguments)
        arrays = self._get_arrays(xp, arguments[0])
        point_rank = arguments[0].ndim
        positions = []
        windows = []
        first_coefficient = 0
        for index, argument in enumerate(arguments):
            knots = arrays.knots[index]
            margin = self.degrees[index] + 1
            position = xp.clip(argument, *self._get_bounds(index))
            contiguous_position = position if xp is np else position.contiguous()
            interval = xp.searchsorted(knots[margin:-margin], contiguous_position, side="right")
            positions.append(position)
            windows.append(xp.take(knots, _append_dimensions(arrays.knot_offsets[index], point_rank) + interval))
            first_coefficient = first_coefficient * self.coefficients.shape[index] + interval
        values = xp.take(arrays.coefficients, _append_dimensions(arrays.offsets, point_rank) + first_coefficient)
        for index, (position, window, degree) in enumerate(zip(positions, windows, self.degrees, strict=True)):
            remaining_dimensions = (slice(None), *[None] * (len(arguments) - index - 1))
            for level in range(degree):
                left = window[level:degree]
                fraction = (position - left) / (window[degree : 2 * degree - level] - left)
                values = values[:-1] + fraction[remaining_dimensions] * (values[1:] - values[:-1])
            values = values[0]
        for index, (argument, position) in enumerate(zip(arguments, positions, strict=True)):
            if self.orders[index]:
                low, high = self._get_bounds(index)
                values = values * (abs(argument - position) <= _BOUND_TOLERANCE * (high - low))
        return values

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_arrays": {}}

    def _get_bounds(self, argument: int) -> tuple[float, float]:
        return float(self.knots[argument][0]), float(self.knots[argument][-1])

    def _get_arrays(self, xp: ModuleType, like: Any) -> _Arrays:
        """Returns the data with the device and dtype of `like`. They are uploaded once."""
        key = None if xp is np else (like.device, like.dtype)
        if key in self._arrays:
            return self._arrays[key]
        convert_indices = np.asarray if xp is np else functools.partial(xp.tensor, device=like.device)
        convert_values = np.asarray if xp is np else functools.partial(convert_indices, dtype=like.dtype)
        active_indices = np.indices([degree + 1 for degree in self.degrees])
        arrays = _Arrays(
            convert_values(self.coefficients.ravel()),
            convert_indices(np.ravel_multi_index(tuple(active_indices), self.coefficients.shape)),
            [convert_values(knots) for knots in self.knots],
            [convert_indices(np.arange(1, 2 * degree + 1)) for degree in self.degrees],
        )
        if xp is np or not xp.compiler.is_compiling():  # Tensors that are created during tracing contain no data.
            self._arrays[key] = arrays
        return arrays


def _append_dimensions(array: Any, count: int) -> Any:
    return array[(..., *[None] * count)]
