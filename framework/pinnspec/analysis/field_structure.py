"""What a problem's constraints, terms and data leave free in each field."""

import sympy

from pinnspec.analysis.probe import ProblemProbe
from pinnspec.symbolic.system import NETWORK, Field, System

_TRIAL_NETWORK_OUTPUT = sympy.Rational(3, 8)
"""An arbitrary output of the network."""


def get_network_sensitivity(field: Field) -> sympy.Expr:
    """Returns the derivative of the field with respect to the network output. It is zero where the field is fixed."""
    return (
        sympy.S.One
        if field.constraint is None
        else field.constraint.diff(NETWORK).xreplace({NETWORK: _TRIAL_NETWORK_OUTPUT})
    )


def get_representative_value(field: Field) -> sympy.Expr:
    """Returns the field's expression for an arbitrary constant network output."""
    return (NETWORK if field.constraint is None else field.constraint).xreplace({NETWORK: _TRIAL_NETWORK_OUTPUT})


def find_gauge_fields(probe: ProblemProbe) -> list[int]:
    """Returns the indices of the fields that are determined only up to an additive constant."""
    system = probe.system
    used = probe.get_symbols(*system.equations, *system.conditions)
    return [
        index
        for index in sorted(probe.get_field_indices(*system.equations) - get_measured_fields(probe))
        if system.fields[index].symbol not in used
        and not probe.get_symbols(get_network_sensitivity(system.fields[index]))
    ]


def get_measured_fields(probe: ProblemProbe) -> set[int]:
    return {field for measurements in probe.problem.data for field in measurements.values}


def find_coefficient_axes(system: System) -> list[int]:
    """Returns the coordinates on which the equations' coefficients depend smoothly. Sources do not count."""
    symbols: set[sympy.Symbol] = set()
    for term in system.equations:
        for derivative in term.residual.free_symbols & system.derivatives.keys():
            coefficient = term.residual.diff(derivative)
            conditions = coefficient.atoms(sympy.core.relational.Relational)
            symbols |= coefficient.xreplace(dict.fromkeys(conditions, sympy.Dummy())).free_symbols
    return [index for index, axis in enumerate(system.coordinates) if axis.symbol in symbols]
