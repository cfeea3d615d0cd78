"""Every output can be computed: its location has points, and its point values lie in the domain."""

from collections.abc import Iterator

from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.checks.tables import check_table_calls
from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.parameter_transforms import get_test_values
from pinnspec.geometry.quadrature import build_quadrature
from pinnspec.geometry.region import EmptyLocationError
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.metric import CARTESIAN
from pinnspec.symbolic.nonlocal_operators import PointValue
from pinnspec.symbolic.outputs import BOUNDARY_TOLERANCE, OutputScope, Reduction


def check_outputs(context: CheckContext) -> Iterator[CheckResult]:
    if not context.document.spec.problem.outputs:
        return
    scope = OutputScope(context.document, context.system)
    for reduction in scope.reductions:
        if message := _find_location_fault(context, reduction):
            yield context.make_error((*reduction.loc, "over"), message)
        elif context.system.tables:
            yield from check_table_calls(context, [reduction.body], reduction.location, reduction.loc)
    expressions = {scope.names.locs[name]: expression for name, expression in scope.outputs.items()}
    expressions |= {reduction.loc: reduction.body for reduction in scope.reductions}
    for loc, expression in expressions.items():
        for node in expression.atoms(PointValue):
            if message := _find_point_fault(context, scope, node):
                yield context.make_error(loc, message)


def _find_location_fault(context: CheckContext, reduction: Reduction) -> str | None:
    system = context.system
    location = reduction.location
    try:
        points = context.get_points(location)
    except EmptyLocationError as error:
        return f"No point of the domain is on {quote_text(location.text)}{error.when}, so the output has no value."
    slice_axes = [{axis for axis, _ in component.slices} - {system.time} for component in location.components]
    is_single_slice = len(set().union(*slice_axes)) == 1
    if reduction.body.has(*context.normals) and not is_single_slice and not points.normal.any(axis=1).all():
        return f"The output needs the outward normal, and {quote_text(location.text)} is not a surface."
    is_integral = reduction.kind in ("integral", "mean")
    if is_integral and system.metric.kind != CARTESIAN and max(map(len, slice_axes)) > 1:
        return (
            f"In {system.metric.kind} coordinates an integral needs a volume or a surface. Use integral(e, z) instead."
        )
    if max(len(component.surfaces) - ("boundary" in component.surfaces) for component in location.components) > 1:
        rule = build_quadrature(context.geometry, location, points.parameters[:1], order=4)
        if not len(rule.x):
            return f"An output over {quote_text(location.text)}, where curved surfaces intersect, is not supported."
    return None


def _find_point_fault(context: CheckContext, scope: OutputScope, node: PointValue) -> str | None:
    """Reports a point that is outside the domain for every test task. Arguments that vary take the box's center."""
    system = context.system
    parameters = get_test_values(system)
    low, high = context.geometry.get_bounds(parameters)
    x = (low + high) / 2
    parameter_symbols = {parameter.symbol for parameter in system.parameters}
    axes = [
        axis
        for axis in sorted(scope.differentiator.substitution.get_free_axes(node.body))
        if node.arguments[axis].free_symbols <= parameter_symbols and not system.coordinates[axis].periodic
    ]
    x[:, axes] = ExpressionEvaluator(system, [node.arguments[axis] for axis in axes])(parameters)
    if context.geometry.contains_coordinates(x, parameters, axes, BOUNDARY_TOLERANCE).any():
        return None
    point = ", ".join(f"{system.coordinates[axis].symbol} = {x[0, axis]:g}" for axis in axes)
    return f"The output needs {quote_text(node.body)} at {point}, which is outside the domain."
