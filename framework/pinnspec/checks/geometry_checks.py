"""Checks that polygons are simple, and that every location has points, the required normals and finite data."""

import ast
from collections.abc import Iterator

import numpy as np
import sympy

from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.geometry.region import EmptyLocationError
from pinnspec.geometry.shapes import Polygon
from pinnspec.meshes.surface import format_point
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.functions import where
from pinnspec.symbolic.location_parser import LocationParser
from pinnspec.symbolic.nonlocal_operators import NonlocalOperator, is_nonlocal
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import format_tree, parse_tree
from pinnspec.symbolic.system import INTERIOR, Location, Term


def check_polygons(context: CheckContext) -> Iterator[CheckResult]:
    """Reports self-intersecting polygons, which result from vertices listed out of order."""
    midpoint_parameters = map_from_unit(context.system, np.full((1, len(context.system.parameters)), 0.5))
    for shape, declared_name in zip(context.system.shapes, context.document.spec.problem.shapes, strict=False):
        if shape.kind == "polygon":
            vertex_coordinates = ExpressionEvaluator(
                context.system, [number for vertex in shape.points for number in vertex]
            )(midpoint_parameters)
            if sides := Polygon(vertex_coordinates.reshape(1, -1, 2)).find_crossing_edges():
                yield context.make_error(
                    ("problem", "shapes", declared_name, "vertices", sides[0]),
                    f"The sides of {quote_text(declared_name)} that start at its vertices "
                    f"{sides[0] + 1} and {sides[1] + 1} cross. "
                    "List the vertices in turn, going once round the outline.",
                )


def check_mesh_extents(context: CheckContext) -> Iterator[CheckResult]:
    """Warns if the box cuts a mesh that the region lies in, or is far larger: their units often differ."""
    system = context.system
    parameters = map_from_unit(system, np.full((1, len(system.parameters)), 0.5))
    low, high = (
        bound[0, context.geometry.parametric_region.spatial_axes] for bound in context.geometry.get_bounds(parameters)
    )
    for shape, declared_name in zip(system.shapes, context.document.spec.problem.shapes, strict=False):
        if shape.mesh is not None and sympy.Symbol(shape.name) in sympy.And.make_args(system.region):
            mesh_low = shape.mesh.vertices.min(axis=0)
            mesh_high = shape.mesh.vertices.max(axis=0)
            is_cut = (np.maximum(low - mesh_low, mesh_high - high) > 1e-4 * (high - low)).any()
            if is_cut or (mesh_high - mesh_low).max() < (high - low).max() / 10:
                yield context.make_warning(
                    ("problem", "shapes", declared_name),
                    f"The mesh {quote_text(declared_name)} spans {format_point(mesh_low)} to "
                    f"{format_point(mesh_high)}, and the box in `domain` {'cuts it' if is_cut else 'is far larger'}. "
                    "If the file has other units, give the mesh a `scale`.",
                )


def check_empty_locations(context: CheckContext) -> Iterator[CheckResult]:
    try:
        context.get_points(INTERIOR)
    except EmptyLocationError as error:
        message = f"The region is empty{error.when}: its shapes leave nothing of the box in `domain`."
        hints = "".join(f" {result.diagnostic.message}" for result in check_mesh_extents(context))
        yield context.make_error(("problem", "region"), message + hints)
        return
    parser = LocationParser(Scope(context.document), context.system.coordinates, context.system.shapes)
    for location, loc in {term.location: term.loc[:3] for term in context.system.conditions}.items():
        tree = parse_tree(location.text)
        # In `x = 0 or x = 2` the first part would hide that the second is a mistake.
        parts = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.Or) else []
        for part in (*(parser.convert_tree(part, format_tree(part)) for part in parts), location):
            try:
                context.get_points(part) if part is location else context.get_dimension(*part.components)
            except EmptyLocationError as error:
                explanation = _explain_empty_location(context, part)
                message = f"No point of the domain is on {quote_text(part.text)}{error.when}.{explanation}"
                yield context.make_error(loc, message)
                break


def check_normals(context: CheckContext) -> Iterator[CheckResult]:
    for term in context.system.conditions:
        if not context.get_symbols(term).isdisjoint(context.normals):
            points = context.get_points(term.location)
            if len(rows_without_normal := np.flatnonzero(~points.normal.any(axis=1))):
                yield context.make_error(
                    term.loc,
                    f"{quote_text(term.text)} needs the outward normal, and there is none at "
                    f"{context.format_point(points, rows_without_normal[0])}, "
                    "which is inside the region or on a periodic end. Name the direction, as in u_x.",
                )


def check_finite_data(context: CheckContext) -> Iterator[CheckResult]:
    for term in (*context.system.equations, *context.system.conditions):
        points = context.get_points(term.location)
        finite = np.isfinite(context.evaluate(_get_data_subexpressions(context, term), points)).all(axis=0)
        if not finite.all():
            point_text = context.format_point(points, int(finite.argmin()))
            message = f"{quote_text(term.text)} is not finite at {point_text}, whatever the fields."
            yield context.make_warning(term.loc, message)


def _get_data_subexpressions(context: CheckContext, term: Term) -> list[sympy.Expr]:
    """Returns the maximal subexpressions that contain no field or unknown, excluding branches of `where`."""
    trainable_symbols = {*context.get_derivatives(term), *(unknown.symbol for unknown in context.system.unknowns)}
    subexpressions = []
    visited = set()
    pending = [term.left, term.right]
    while pending:
        if (part := pending.pop()) not in visited:
            visited.add(part)
            if isinstance(part, NonlocalOperator):
                continue
            if context.get_symbols(part).isdisjoint(trainable_symbols) and not is_nonlocal(part):
                subexpressions.append(part)
            elif not isinstance(part, where):
                pending += part.args
    return subexpressions


def _explain_empty_location(context: CheckContext, location: Location) -> str:
    system = context.system
    component = next(iter(location.components), None)
    if component is None:
        return ""
    region_names = {symbol.name for symbol in system.region.free_symbols}
    if unused_shapes := [
        shape.name
        for shape in system.shapes
        if shape.name in component.surfaces and region_names.isdisjoint((shape.name, shape.parent))
    ]:
        return f" The shape {quote_text(unused_shapes[0])} is not part of `region`."
    if component.surfaces and not context.normals:
        return " A boundary is in space, and this problem has only time. Use a slice, such as `t = 0`."
    if (
        component.surfaces
        and not region_names
        and all(system.coordinates[axis].periodic for axis in context.normals.values())
    ):
        return " Periodic ends are no boundary, and need no condition."
    named_symbols = {system.coordinates[axis].symbol for axis, _ in component.slices} | component.filter.free_symbols
    range_texts = [
        f"{axis.symbol} runs from {_format_bound(axis.low)} to {_format_bound(axis.high)}"
        for axis in system.coordinates
        if axis.symbol in named_symbols
    ]
    return f" In the domain, {' and '.join(range_texts)}." if range_texts else ""


def _format_bound(bound: sympy.Expr) -> str:
    return f"{float(bound):.10g}" if bound.is_Number else quote_text(bound)
