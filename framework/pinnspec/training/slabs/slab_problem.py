"""A scaled problem restricted to one time slab. Deriving one takes no symbolic work."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from pinnspec.analysis.initial_value import InitialValueStructure
from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.geometry.region import Geometry
from pinnspec.networks.piecewise import Slab
from pinnspec.problem.compiled_expressions import CompiledExpressions, Values
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.problem.scales import Scales, fit_affine
from pinnspec.symbolic.system import Derivative, Location


class _SlabGeometry:
    """The part of a geometry from time `start` to `end`, which are the low and the high bound even if `end < start`."""

    def __init__(self, geometry: Geometry, structure: InitialValueStructure, start: float, end: float) -> None:
        self._geometry = geometry
        self._structure = structure
        self._start = start
        self._end = end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._geometry, name)

    def get_bounds(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = self._geometry.get_bounds(parameters)
        low[:, self._structure.time_index] = self._start
        high[:, self._structure.time_index] = self._end
        return low, high

    def sample_points(
        self, location: Location, parameters: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        structure = self._structure
        x, normal = self._geometry.sample_points(location, parameters, rng)
        fractions = (x[:, structure.time_index] - structure.low) / structure.length
        is_initial = location in structure.initial_locations
        x[:, structure.time_index] = self._start + (0 if is_initial else (self._end - self._start) * fractions)
        return x, normal

    def contains_points(self, x: np.ndarray, parameters: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
        return self._geometry.contains_points(x, parameters, tolerance) & self._contains_times(x)

    def is_on_location(self, location: Location, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        if location not in self._structure.initial_locations:
            return self._geometry.is_on_location(location, x, parameters) & self._contains_times(x)
        shifted = x.copy()
        shifted[:, self._structure.time_index] += self._structure.start - self._start
        return self._geometry.is_on_location(location, shifted, parameters)

    def _contains_times(self, x: np.ndarray) -> np.ndarray:
        times = x[:, self._structure.time_index]
        return (min(self._start, self._end) <= times) & (times <= max(self._start, self._end))


class _LazyValues(dict[sympy.Symbol, Any]):
    """Symbol values to which `compute_missing` adds others when one is first read."""

    def __init__(self, values: Values, compute_missing: Callable[[], Values]) -> None:
        super().__init__(values)
        self._compute_missing = compute_missing

    def __missing__(self, symbol: sympy.Symbol) -> Any:
        missing = self._compute_missing()
        self.update(missing)
        return missing[symbol]


class _SlabTransform(CoordinateTransform):
    """Maps a slab to the unit box, and provides the previous slab's end state to the continuity conditions."""

    compute_previous_values: Callable[[PointSet], Values]

    def get_symbol_values(self, points: PointSet, measured: np.ndarray | None = None) -> tuple[Values, np.ndarray]:
        values, lengths = super().get_symbol_values(points, measured)
        return _LazyValues(values, lambda: self.compute_previous_values(points)), lengths


class SlabProblem(ScaledProblem):
    """`whole` with another time range and other scales. It summands the compiled blocks."""

    def __init__(
        self,
        whole: ScaledProblem,
        structure: InitialValueStructure,
        transform: CoordinateTransform,
        scales: Scales,
        length: float,
    ) -> None:
        vars(self).update(vars(whole))
        self._structure = structure
        self.transform = transform
        self.scales = scales
        self.initial_time_side = 0
        estimator = self._scale_estimator
        self._log_residual_scales = estimator.estimate_residual_scales(scales)
        # The fields may change by their amplitudes within the slab, and a source may be off in it.
        for index, log_scales in enumerate(self._log_residual_scales):
            largest = np.zeros((len(log_scales), len(estimator.parameters)))
            for term, output, magnitude in estimator.estimate_block_summands(scales, index):
                time_factor = (structure.length / length) ** output.orders[structure.time_index]
                largest[term] = np.maximum(largest[term], time_factor * magnitude)
            is_known = (largest > 0).all(1)
            log_scales[is_known] = fit_affine(np.log(largest[is_known]), estimator.parameters)

    def replace_initial_conditions(self, block: ResidualBlock, log_scales: np.ndarray) -> None:
        initial_locations = self._structure.initial_locations
        kept = [index for index, old in enumerate(self.blocks) if old.location not in initial_locations]
        self.blocks = [*(self.blocks[index] for index in kept), block]
        self._log_residual_scales = [*(self._log_residual_scales[index] for index in kept), log_scales]
        self.corners = []


def _name_derivatives(derivatives: list[Derivative]) -> dict[sympy.Symbol, Derivative]:
    return {sympy.Symbol(f"@state{index}", real=True): derivative for index, derivative in enumerate(derivatives)}


class SlabProblemBuilder:
    """Compiles the continuity conditions once, and derives each slab's problem from the whole one.

    The conditions hold for the network's outputs, before any built-in constraint. They omit space derivatives,
    which would carry the short-wavelength errors that a slab otherwise drops.
    """

    def __init__(self, problem: ScaledProblem, structure: InitialValueStructure) -> None:
        self.problem = problem
        self._structure = structure
        system = problem.system
        unconstrained = replace(system, fields=tuple(replace(field, constraint=None) for field in system.fields))
        field_count = len(system.fields)
        values = [Derivative(field, (0,) * len(system.coordinates)) for field in range(field_count)]
        self._continued = [
            (field, order) for field, count in enumerate(structure.time_orders) for order in range(count)
        ]
        """The field and the order in time of each continuity condition."""
        time_orders = np.eye(len(system.coordinates), dtype=int)[structure.time_index]
        self._fields = CompiledExpressions(unconstrained, list(_name_derivatives(values)), _name_derivatives(values))
        derivatives = _name_derivatives(
            [Derivative(field, tuple((order * time_orders).tolist())) for field, order in self._continued]
        )
        self._state = CompiledExpressions(unconstrained, list(derivatives), derivatives)
        self._previous_symbols = [sympy.Symbol(f"@previous{index}", real=True) for index in range(len(derivatives))]
        differences = [symbol - previous for symbol, previous in zip(derivatives, self._previous_symbols, strict=True)]
        time_name = system.coordinates[structure.time_index].symbol.name
        names = [
            f"continuity of {system.fields[field].symbol}{'_' * bool(order)}{time_name * order}"
            for field, order in self._continued
        ]
        initial_block = next(block for block in problem.blocks if block.location in structure.initial_locations)
        self._continuity_block = ResidualBlock(
            "conditions",
            initial_block.location,
            tuple(names),
            (1.0,) * len(names),
            CompiledExpressions(unconstrained, differences, derivatives),
        )

    def build_problem(self, start: float, end: float, scales: Scales, previous: Slab | None) -> "SlabProblem":
        """Returns the problem from `start` to `end`, which continues `previous` or else has the initial conditions."""
        transform = self._build_transform(start, end)
        length = abs(end - start)
        problem = SlabProblem(self.problem, self._structure, transform, scales, length)
        if previous is not None:
            transform.compute_previous_values = lambda points: dict(
                zip(
                    self._previous_symbols,
                    self._evaluate(self._state, previous, points, previous.unit_end).T,
                    strict=True,
                )
            )
            fields, orders = np.transpose(self._continued)
            log_scales = scales.amplitudes[fields]
            log_scales[:, 0] += orders * np.log(2 / length)
            problem.replace_initial_conditions(self._continuity_block, log_scales)
        return problem

    def evaluate_fields(self, slab: Slab, points: PointSet, unit_time: float | None = None) -> np.ndarray:
        """Returns shape (point_count, field_count) at `points` of the slab, or at their positions at `unit_time`."""
        return self._evaluate(self._fields, slab, points, unit_time)

    def _evaluate(
        self, expressions: CompiledExpressions, slab: Slab, points: PointSet, unit_time: float | None
    ) -> np.ndarray:
        if unit_time is not None:
            unit_coordinates = points.unit_coordinates.copy()
            unit_coordinates[:, self._structure.time_index] = unit_time
            points = replace(points, unit_coordinates=unit_coordinates)
        transform = self._build_transform(slab.start, slab.trained_end)
        builder = BatchBuilder(transform, slab.scales, slab.network, TensorOptions.from_tensor(slab.weights), False)
        shape = (len(points), len(expressions))
        return evaluate_batches(builder.build_batches(expressions, points, np.ones(shape)), slab.weights[None], shape)

    def _build_transform(self, start: float, end: float) -> _SlabTransform:
        geometry: Any = _SlabGeometry(self.problem.unscaled.geometry, self._structure, start, end)
        return _SlabTransform(replace(self.problem.unscaled, geometry=geometry))
