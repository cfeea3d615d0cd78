"""Cartesian, cylindrical and spherical coordinate systems."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import sympy

from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.symbolic.syntax import MathError

CARTESIAN = "cartesian"
_DIRECTIONS = {"cylindrical": ("r", "theta", "z"), "spherical": ("r", "theta", "phi")}
_GREEK_NAMES = {"θ": "theta", "φ": "phi"}


@dataclass(frozen=True)
class Metric:
    """An orthogonal coordinate system. Tensors have components in its orthonormal basis.

    A curvilinear tensor always has three directions: a hoop strain is not zero just because nothing depends on theta.

    Attributes:
        kind: `cartesian`, `cylindrical` or `spherical`.
        directions: The name of each direction.
        axes: The coordinate index of each direction; None if the domain lacks that coordinate.
        scale_factors: By coordinate index, the length that corresponds to a unit step of the coordinate.
        curvatures: By directions (i, j), the nonzero values of (d h_j / d x_i) / (h_i h_j), for scale factors h.
        unit_normal: By coordinate index, the components of the outward unit normal, in the normal symbols.
        volume_factor: The physical volume per unit of coordinate volume. It includes the full range of absent angles.
        surface_factor: The physical area per unit of coordinate area, in the coordinates and the normal symbols.
        axis_factors: The expressions that vanish on the axis, where the operators are singular.
    """

    kind: str = CARTESIAN
    directions: tuple[str, ...] = ()
    axes: tuple[int | None, ...] = ()
    scale_factors: Mapping[int, sympy.Expr] = field(default_factory=dict)
    curvatures: Mapping[tuple[int, int], sympy.Expr] = field(default_factory=dict)
    unit_normal: Mapping[int, sympy.Expr] = field(default_factory=dict)
    volume_factor: sympy.Expr = sympy.S.One
    surface_factor: sympy.Expr = sympy.S.One
    axis_factors: tuple[sympy.Expr, ...] = ()

    def get_axis(self, direction: str) -> int | None:
        """Returns the coordinate index of a curvilinear direction such as `theta`, or None."""
        is_known = self.kind != CARTESIAN and direction in self.directions
        return self.axes[self.directions.index(direction)] if is_known else None

    def find_direction(self, name: str) -> int:
        """Returns the index of the tensor component along the coordinate `name`."""
        direction = name if self.kind == CARTESIAN else _GREEK_NAMES.get(name, name)
        if direction not in self.directions:
            raise MathError(f"{quote_text(name)} is not one of the directions {format_list(self.directions)}.")
        return self.directions.index(direction)

    def get_connection(self, along: int, source: int, target: int) -> sympy.Expr:
        """Returns component `target` of the derivative of basis vector `source`, per unit length in `along`."""
        if target == along != source:
            return self.curvatures.get((source, along), sympy.S.Zero)
        if source == along != target:
            return -self.curvatures.get((target, along), sympy.S.Zero)
        return sympy.S.Zero


def build_metric(
    kind: str, coordinates: Mapping[int, sympy.Symbol], normals: Mapping[int, sympy.Symbol], is_box: bool
) -> Metric:
    """Builds the metric of a problem.

    Args:
        kind: The spec's `coordinates`.
        coordinates: The spatial coordinates by index.
        normals: By index, the symbols of the unit normal in coordinate space, as the geometry samples it.
        is_box: Whether every boundary is a coordinate surface. The sampled normal is then the physical one.
    """
    if kind == CARTESIAN:
        names = tuple(symbol.name for symbol in coordinates.values())
        return Metric(kind, names, tuple(coordinates), dict.fromkeys(coordinates, sympy.S.One), {}, dict(normals))
    directions = _DIRECTIONS[kind]
    axes = {_GREEK_NAMES.get(symbol.name, symbol.name): axis for axis, symbol in coordinates.items()}
    if "r" not in axes or len(axes) < len(coordinates) or not axes.keys() <= set(directions):
        raise MathError(
            f"In {kind} coordinates the domain has `r`, and may have {format_list([*directions[1:], 't'])}. "
            f"Its spatial coordinates are {format_list(coordinates.values()) or 'missing'}."
        )
    if "phi" in axes and "theta" not in axes:
        raise MathError("In spherical coordinates `phi` is the azimuth, and needs the polar angle `theta`.")
    radius = coordinates[axes["r"]]
    curvatures = {(0, 1): 1 / radius}
    if kind == "cylindrical":
        lengths = (sympy.S.One, radius, sympy.S.One)
        absent_measure = sympy.S.One if "theta" in axes else 2 * sympy.pi
    else:
        polar_angle = coordinates[axes["theta"]] if "theta" in axes else sympy.pi / 2
        lengths = (sympy.S.One, radius, radius * sympy.sin(polar_angle))
        curvatures |= {(0, 2): 1 / radius, (1, 2): sympy.cos(polar_angle) / lengths[2]}
        absent_measure = (1 if "theta" in axes else 2) * (sympy.S.One if "phi" in axes else 2 * sympy.pi)
    scale_factors = {axis: lengths[directions.index(name)] for name, axis in axes.items()}
    volume_factor = absent_measure * sympy.Mul(*lengths)
    gradient = {axis: normals[axis] / length for axis, length in scale_factors.items()}
    is_stretched = any(length != 1 for length in scale_factors.values())
    stretch = sympy.sqrt(sympy.Add(*[part**2 for part in gradient.values()])) if is_stretched else sympy.S.One
    unit_normal = dict(normals) if is_box else {axis: part / stretch for axis, part in gradient.items()}
    areas = [(volume_factor * part) ** 2 for part in gradient.values()]  # Finite where a scale factor vanishes.
    surface_factor = sympy.sqrt(sympy.Add(*areas)) if is_stretched else volume_factor
    axis_factors = (radius, lengths[2] / radius) if kind == "spherical" and "theta" in axes else (radius,)
    component_axes = tuple(axes.get(name) for name in directions)
    return Metric(
        kind,
        directions,
        component_axes,
        scale_factors,
        curvatures,
        unit_normal,
        volume_factor,
        surface_factor,
        axis_factors,
    )
