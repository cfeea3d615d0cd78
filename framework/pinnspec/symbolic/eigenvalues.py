"""Turns a system into an eigenvalue problem: its eigenvalue is an unknown, and the mode number a parameter."""

import math
from dataclasses import replace

import sympy

from pinnspec.symbolic.functions import fold_constant
from pinnspec.symbolic.names import MODE, attach_source_location
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import MathError, parse_tree
from pinnspec.symbolic.system import Eigenvalue, Parameter, System, Unknown

_UNSUPPORTED_SECTIONS = {
    "parameters": "the order of the modes changes with them. Put the values under `define`, and vary them in a `sweep`",
    "unknowns": "the modes are not fitted to measurements",
    "data": "the modes are not fitted to measurements",
    "reference": "a mode is defined only up to a factor, or up to a rotation if it is degenerate",
}


def add_eigenvalue(scope: Scope, system: System) -> System:
    """Returns `system` with the spec's eigenvalue, if it declares one."""
    document = scope.document
    problem = document.spec.problem
    if not problem.eigenvalues:
        return system
    [symbol] = scope.names.eigenvalues
    [options] = problem.eigenvalues.values()
    for section, reason in _UNSUPPORTED_SECTIONS.items():
        with attach_source_location(document, ("problem", section)):
            if getattr(problem, section):
                raise MathError(f"An eigenvalue problem cannot have `{section}`: {reason}.")
    loc = scope.names.locs[symbol.name]
    with attach_source_location(document, loc):
        if scope.names.complex_fields:
            raise MathError("An eigenvalue problem needs real fields, and finds real eigenvalues only.")
        if system.time is not None and len(system.coordinates) > 1:
            raise MathError("A mode does not depend on time. Remove `t`, and replace each time derivative by a factor.")
    near = None
    if options.near is not None:
        with attach_source_location(document, (*loc, "near")):
            expression = scope.evaluate_real(parse_tree(options.near))
            scope.validate_dependencies(expression, "`near`")
            near = float(fold_constant(expression))
    modes = tuple(map(float, range(1, options.count + 1)))
    return replace(
        system,
        parameters=(Parameter(sympy.Symbol(MODE, real=True), 1.0, max(modes[-1], 2.0), False, modes, modes[:1]),),
        unknowns=(Unknown(symbol, 0.0, -math.inf, math.inf),),
        eigenvalue=Eigenvalue(symbol, options.count, near, _find_exponent(system, symbol)),
    )


def _find_exponent(system: System, symbol: sympy.Symbol) -> int:
    """Returns p if the terms contain `symbol` only as symbol^p, and otherwise 1."""
    residuals = sympy.Tuple(*(term.residual for term in (*system.equations, *system.conditions)))
    match [node for node in residuals.atoms(sympy.Pow) if node.base == symbol]:
        case [power] if power.exp.is_Integer and power.exp > 1 and not residuals.xreplace({power: 1}).has(symbol):
            return int(power.exp)
    return 1
