"""Detects coordinates that are probably meant to be curvilinear, and angles that are probably meant to be periodic."""

import ast
import math
from collections.abc import Iterator

import sympy

from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.spec.yaml_tree import KeyPath
from pinnspec.symbolic.functions import normalize_function_name
from pinnspec.symbolic.metric import CARTESIAN
from pinnspec.symbolic.syntax import parse_tree

_CURVILINEAR_NAMES = {"r", "z", "theta", "θ", "phi", "φ"}
_METRIC_OPERATORS = ("laplacian", "div", "curl")
_FULL_TURN_TOLERANCE = 1e-3


def check_coordinate_system(context: CheckContext) -> Iterator[CheckResult]:
    metric = context.system.metric
    if metric.kind == CARTESIAN:
        yield from _check_cartesian_operators(context)
        return
    index = metric.get_axis("theta" if metric.kind == "cylindrical" else "phi")
    if index is None or (axis := context.system.coordinates[index]).periodic:
        return
    extent = axis.high - axis.low
    if extent.is_number and math.isclose(extent, 2 * sympy.pi, rel_tol=_FULL_TURN_TOLERANCE):
        yield context.make_warning(
            ("problem", "coordinates"),
            f"{quote_text(axis.symbol)} spans a full turn and is not periodic, so its two ends are boundaries, as at "
            f"a slit. For a closed body, add `periodic: {axis.symbol}`.",
        )


def _check_cartesian_operators(context: CheckContext) -> Iterator[CheckResult]:
    problem = context.document.spec.problem
    names = context.system.metric.directions
    if "coordinates" in problem.model_fields_set or "r" not in names or not _CURVILINEAR_NAMES.issuperset(names):
        return
    sources: list[tuple[KeyPath, object]] = [
        (("problem", "define", name), source) for name, source in problem.define.items()
    ]
    sources += [(("problem", "equations", index), entry.equation) for index, entry in enumerate(problem.equations)]
    for loc, source in sources:
        for node in ast.walk(parse_tree(source)) if isinstance(source, str) else ():
            match node:
                case ast.Call(ast.Name(name)) if normalize_function_name(name) in _METRIC_OPERATORS:
                    yield context.make_warning(
                        loc,
                        f"{quote_text(name)} over {format_list(names)} is Cartesian: it has no 1/r term. If `r` is a "
                        "radius, add `coordinates: cylindrical` or `coordinates: spherical`. "
                        "`coordinates: cartesian` confirms the present meaning.",
                    )
                    return
