"""Builds the bounding box and the shapes of a problem."""

from collections.abc import Sequence

import numpy as np
import sympy

from pinnspec.spec import problem as schema
from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.spec.yaml_tree import KeyPath
from pinnspec.symbolic.location_parser import BOUNDARY, EVERYWHERE, WALLS, reject_moving_boundary
from pinnspec.symbolic.mesh_shapes import build_mesh_shapes
from pinnspec.symbolic.names import TIME, attach_source_location
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import MathError, is_name, normalize_name, parse_tree
from pinnspec.symbolic.system import Coordinate, Parameter, Shape

_PARAMETER_SAMPLE_COUNT = 64
_SMALLEST_FLOAT = float(np.finfo(float).tiny)


class DomainBuilder:
    """Builds the coordinates and shapes, and validates them on samples of the parameter ranges."""

    def __init__(self, scope: Scope, parameters: Sequence[Parameter]) -> None:
        self._scope = scope
        self._document = scope.document
        self._problem = scope.document.spec.problem
        rng = np.random.default_rng(0)
        self._parameter_samples = {
            parameter.symbol: np.concatenate(
                [
                    rng.choice([parameter.low, parameter.high], _PARAMETER_SAMPLE_COUNT),
                    rng.uniform(parameter.low, parameter.high, _PARAMETER_SAMPLE_COUNT),
                ]
            )
            for parameter in parameters
        }

    def build_coordinates(self) -> tuple[Coordinate, ...]:
        names = self._scope.names
        with attach_source_location(self._document, ("problem", "periodic")):
            periodic = {names.get_axis(name) for name in self._problem.periodic}
        coordinates = []
        for axis, (symbol, bounds) in enumerate(zip(names.coordinates, self._problem.domain.values(), strict=True)):
            low, high = self._parse_numbers(bounds, names.locs[symbol.name], "A bound")
            with attach_source_location(self._document, names.locs[symbol.name]):
                self._require_above(0, high - low, f"The bounds of {quote_text(symbol)} must run from low to high")
                if axis == self._scope.metric.get_axis("r"):
                    self._require_above(-_SMALLEST_FLOAT, low, "The radius `r` cannot be negative")
            coordinates.append(Coordinate(symbol, low, high, axis in periodic, names.normals.get(axis)))
        return tuple(coordinates)

    def build_cuts(self, coordinates: Sequence[Coordinate]) -> tuple[sympy.Rel, ...]:
        """Returns an inequality for each plane between the parts that `subdomains` asks for."""
        cuts = []
        for name, count in self._problem.subdomains.items():
            with attach_source_location(self._document, ("problem", "subdomains", name)):
                axis = coordinates[self._scope.names.get_axis(name)]
                if axis.normal is None:
                    raise MathError("`subdomains` divides space. To divide time, set `training.slabs`.")
            positions = (axis.low + (axis.high - axis.low) * sympy.Rational(i, count) for i in range(1, count))
            cuts += [sympy.Lt(axis.symbol, position, evaluate=False) for position in positions]
        return tuple(cuts)

    def build_shapes(self) -> list[Shape]:
        """Returns the declared shapes in order, followed by the named groups of the meshes."""
        shapes: list[Shape] = []
        groups: list[Shape] = []
        for raw_name, options in self._problem.shapes.items():
            name = normalize_name(raw_name)
            loc = ("problem", "shapes", raw_name)
            with attach_source_location(self._document, loc):
                if not is_name(name) or name in (BOUNDARY, WALLS, EVERYWHERE):
                    raise MathError(
                        f"{quote_text(raw_name)} cannot be the name of a shape. "
                        "Use one word that does not name a location."
                    )
            if isinstance(options, schema.Mesh):
                used_names = {*map(normalize_name, self._problem.shapes), *(group.name for group in groups)}
                content = self._document.files[options.file]
                dimension = len(self._scope.names.normals)
                with attach_source_location(self._document, (*loc, "file")):
                    body, *parts = build_mesh_shapes(name, options.file, content, dimension, options.scale, used_names)
                shapes.append(body)
                groups += parts
            else:
                shapes.append(self._build_shape(name, options, loc))
        return shapes + groups

    def _build_shape(
        self, name: str, options: schema.Ball | schema.Box | schema.Polygon | schema.Cylinder, loc: KeyPath
    ) -> Shape:
        dimension = len(self._scope.names.normals)
        with attach_source_location(self._document, loc):
            radius = None
            if isinstance(options, schema.Ball | schema.Cylinder):
                [radius] = self._parse_numbers([options.radius], (*loc, "radius"), "A radius")
                self._require_above(0, radius, f"The radius of {quote_text(name)} must be positive")
            if isinstance(options, schema.Ball):
                points = [self._parse_point(options.center, (*loc, "center"))]
            elif isinstance(options, schema.Cylinder):
                if dimension != 3:
                    raise MathError(f"A cylinder needs three spatial coordinates, not {dimension}. A disk is a `ball`.")
                points = [
                    self._parse_point(options.start, (*loc, "start")),
                    self._parse_point(options.end, (*loc, "end")),
                ]
                squared_length = sympy.Add(*((end - start) ** 2 for start, end in zip(*points, strict=True)))
                self._require_above(0, squared_length, f"In {quote_text(name)}, `start` must differ from `end`")
            elif isinstance(options, schema.Box):
                points = [
                    self._parse_point(options.low, (*loc, "low")),
                    self._parse_point(options.high, (*loc, "high")),
                ]
                for low, high in zip(*points, strict=True):
                    self._require_above(
                        0, high - low, f"In {quote_text(name)}, `low` must be below `high` on every axis"
                    )
            elif dimension == 2:
                points = [self._parse_point(vertex, (*loc, "vertices", i)) for i, vertex in enumerate(options.vertices)]
            else:
                raise MathError(f"A polygon needs two spatial coordinates, not {dimension}.")
        return Shape(name, options.kind, tuple(points), radius)

    def _parse_point(self, sources: Sequence[str | float], loc: KeyPath) -> tuple[sympy.Expr, ...]:
        spatial_names = [name for name in self._scope.names.axes if name != TIME]
        with attach_source_location(self._document, loc):
            if not spatial_names:
                raise MathError("A shape lies in space, and this problem has only time.")
            if len(sources) != len(spatial_names):
                raise MathError(
                    f"A point needs a number for each of {format_list(spatial_names)}, and this one has {len(sources)}."
                )
        return self._parse_numbers(sources, loc, "A shape")

    def _parse_numbers(self, sources: Sequence[str | float], loc: KeyPath, subject: str) -> tuple[sympy.Expr, ...]:
        with attach_source_location(self._document, loc):
            numbers = tuple(self._scope.evaluate_scalar(parse_tree(source)) for source in sources)
            for source, number in zip(sources, numbers, strict=True):
                reject_moving_boundary(self._scope, number, subject)
                self._scope.validate_dependencies(number, subject, ("parameter",))
                if not number.is_Number:
                    self._require_above(-np.inf, number, f"{quote_text(source)} must be finite")
        return numbers

    def _require_above(self, lower_bound: float, expression: sympy.Expr, requirement: str) -> None:
        program = Program([expression])
        values = np.atleast_1d(program(self._parameter_samples)[0])
        if len(invalid_indices := np.flatnonzero(~(np.isfinite(values) & (values > lower_bound)))):
            parameter_text = ", ".join(
                f"{symbol} = {self._parameter_samples[symbol][invalid_indices[0]]:g}" for symbol in program.symbols
            )
            raise MathError(
                f"{requirement}, for every parameter value; it fails at {parameter_text}."
                if parameter_text
                else f"{requirement}."
            )
