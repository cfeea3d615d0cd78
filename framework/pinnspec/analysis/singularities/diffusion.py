"""Identifies the fields that diffuse, and how fast they do along each axis."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from pinnspec.analysis.probe import ProblemProbe
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.system import Derivative, Term

Summands = Sequence[tuple[int, Derivative, np.ndarray]]
"""(equation index, derivative, magnitude) of each summand, at a few parameter values."""


@dataclass(frozen=True)
class Diffusion:
    """An equation whose spatial part is a second-order elliptic operator on one field.

    Attributes:
        coefficient: The factor on the field's second derivative along the first spatial axis.
        rates: For each axis, the magnitude of the second derivative's summand; for time, of the first derivative's, or
            0 unless the equation is parabolic. Shape (coordinate_count, parameter_value_count), on the box [-1, 1].
        transport: The magnitudes of the first derivatives' summands in space, with the shape of `rates`.
        is_laplacian: Whether the operator has no mixed derivative, and no derivative of another field.
    """

    equation: Term
    coefficient: sympy.Expr
    rates: np.ndarray
    transport: np.ndarray
    is_laplacian: bool


@dataclass(frozen=True)
class FieldGroup:
    """Fields that depend on all coordinates and have the same `region`, with the diffusion of those that diffuse."""

    field_indices: tuple[int, ...]
    region: sympy.Basic
    diffusions: Mapping[int, Diffusion]


def find_diffusing_groups(probe: ProblemProbe, summands: Summands) -> list[FieldGroup]:
    """Returns the groups in which some field diffuses. A hard constraint that shapes a field excludes its group."""
    system = probe.system
    indices_by_region: dict[sympy.Basic, list[int]] = defaultdict(list)
    for index, field in enumerate(system.fields):
        if len(field.depends) == len(system.coordinates):
            indices_by_region[field.region].append(index)
    groups = []
    for region, indices in indices_by_region.items():
        constraints = [constraint for index in indices if (constraint := system.fields[index].constraint) is not None]
        diffusions = {index: found for index in indices if (found := find_diffusion(probe, index, summands))}
        if diffusions and probe.get_symbols(*constraints).isdisjoint(probe.coordinates):
            groups.append(FieldGroup(tuple(indices), region, diffusions))
    return groups


def find_diffusion(probe: ProblemProbe, field: int, summands: Summands) -> Diffusion | None:
    """Returns how the first equation that makes `field` diffuse does so; None if there is none."""
    system = probe.system
    first_orders = np.eye(len(system.coordinates), dtype=int)
    is_spatial = np.arange(len(first_orders)) != system.time
    principal = [tuple(orders) for orders in (first_orders * (1 + is_spatial)).tolist()]
    spatial_principal = [principal[axis] for axis in np.flatnonzero(is_spatial)]
    for index, equation in enumerate(system.equations if is_spatial.any() else ()):
        magnitudes: dict[tuple[int, ...], np.ndarray] = {}
        for term, output, magnitude in summands:
            if term == index and output.field == field and magnitude.all():
                magnitudes[output.orders] = np.maximum(magnitudes.get(output.orders, 0), magnitude)
        if not magnitudes.keys() >= set(spatial_principal) or any(
            np.dot(orders, is_spatial) > 2 for orders in magnitudes
        ):
            continue
        derivatives = probe.get_derivatives(equation)
        symbols = {derivative.orders: symbol for symbol, derivative in derivatives.items() if derivative.field == field}
        if not symbols.keys() >= set(spatial_principal):
            continue
        coefficients = [equation.residual.diff(symbols[orders]) for orders in spatial_principal]
        if any((coefficient / coefficients[0]).is_negative for coefficient in coefficients):
            continue  # A wave equation whose time has another name.
        zeros = np.zeros_like(magnitudes[spatial_principal[0]])
        rates = np.array([magnitudes.get(orders, zeros) for orders in principal])
        if any(np.dot(orders, 2 - is_spatial) > 2 for orders in magnitudes):
            rates[~is_spatial] = 0
        transport = np.array([magnitudes.get(tuple(orders), zeros) for orders in first_orders.tolist()])
        is_laplacian = not any(
            np.dot(derivative.orders, is_spatial) > 0
            if derivative.field != field
            else np.count_nonzero(derivative.orders * is_spatial) > 1
            for derivative in derivatives.values()
        )
        return Diffusion(equation, coefficients[0], rates, transport * is_spatial[:, None], is_laplacian)
    return None


def get_prescribed_value(probe: ProblemProbe, term: Term) -> tuple[int, sympy.Expr] | None:
    """Returns the field whose value a condition gives on a surface, and that value; None for any other condition."""
    system = probe.system
    derivatives = probe.get_derivatives(term)
    excluded_symbols = {*probe.normals, *(unknown.symbol for unknown in system.unknowns)}
    if len(derivatives) != 1 or probe.get_symbols(term) & excluded_symbols or is_nonlocal(term.residual):
        return None
    [(symbol, derivative)] = derivatives.items()
    if any(derivative.orders) or (value := term.solve_for(symbol)) is None:
        return None
    is_surface = probe.get_dimension(*term.location.components) == len(system.coordinates) - 1
    return (derivative.field, value) if is_surface else None
