"""Expands expressions with integrals and point values into the points at which the fields are needed.

Arrays have the axes (chunk, row, node of the outermost integral, node of the next integral, ...). An axis has length 1
where the array does not vary along it, so a value that all rows share is computed once.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from pinnspec.geometry.quadrature import build_quadrature
from pinnspec.geometry.region import Geometry
from pinnspec.problem.interval_quadrature import IntervalRule
from pinnspec.symbolic.calculus import Differentiator
from pinnspec.symbolic.nonlocal_operators import (
    DUMMY_PREFIX,
    IntervalIntegral,
    NonlocalOperator,
    PointValue,
    RegionIntegral,
    is_nonlocal,
)
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import INTERIOR, Derivative, System

Arrays = dict[sympy.Symbol, np.ndarray]

_KERNEL_ORDERS = (8, 16, 32, 64, 128, 256, 512)
"""The orders that are tried on the factors of an integrand that contain no field."""
_KERNEL_TOLERANCE = 1e-8
_NONSMOOTH_KERNEL_ORDER = 128
"""For a factor on which no order reaches the tolerance, such as a table."""
_KERNEL_TEST_ROW_COUNT = 16
_GOLDEN_SECTION = 0.382
"""A fraction of an interval at which an integrand is unlikely to vanish or to be singular."""
_KERNEL_VALUES_PER_POINT = 32
"""How many values of a known factor take as much memory as one point in the network."""
_SHARED_ORDER_FACTOR = 4
"""An integral that all rows share costs almost nothing, so it gets this many times the nodes."""


@dataclass(frozen=True)
class FieldEvaluation:
    """Local expressions at one tuple of arguments, which take one pass through the network."""

    arguments: Program
    expressions: dict[sympy.Expr, sympy.Symbol]
    """Each expression, with the symbol that replaces it."""


class NonlocalPlan:
    """Expressions in which local parts, point values and integrals are replaced by symbols.

    Attributes:
        expressions: What remains of the expressions.
        invariants: The parts that depend on no field or unknown, with their symbols.
        evaluations: The local parts and the point values, grouped by their arguments.
        integrals: For each integral's symbol, the integral and the plan of its integrand.
    """

    def __init__(
        self,
        system: System,
        expressions: Sequence[sympy.Expr],
        derivatives: Mapping[sympy.Symbol, Derivative],
        outer_variables: frozenset[sympy.Symbol] = frozenset(),
    ) -> None:
        self.system = system
        self.derivatives = derivatives
        self._outer_variables = outer_variables
        self._trained = {*derivatives, *(unknown.symbol for unknown in system.unknowns)}
        self._symbols: dict[sympy.Basic, sympy.Symbol] = {}
        self._point_values: dict[tuple[sympy.Expr, ...], dict[sympy.Expr, sympy.Symbol]] = {}
        self._local_parts: dict[sympy.Expr, sympy.Symbol] = {}
        self.invariants: dict[sympy.Expr, sympy.Symbol] = {}
        self.integrals: dict[sympy.Symbol, tuple[IntervalIntegral | RegionIntegral, NonlocalPlan]] = {}
        self.interval_rules: dict[sympy.Symbol, IntervalRule] = {}
        self.region_rules: dict[tuple[sympy.Symbol, int], tuple[Arrays, np.ndarray]] = {}
        """The nodes and weights that have been computed, by integral and order, if no parameter changes them."""
        self.expressions = [self._replace_parts(expression) for expression in expressions]
        self.invariant_program = Program(self.invariants)
        if self._local_parts:
            self._point_values.setdefault(self._get_local_arguments(), {}).update(self._local_parts)
        self.evaluations = [FieldEvaluation(Program(key), parts) for key, parts in self._point_values.items()]

    def _get_local_arguments(self) -> tuple[sympy.Expr, ...]:
        differentiator = Differentiator.from_system(self.system)
        differentiator.derivatives |= self.derivatives
        axes = {axis for part in self._local_parts for axis in differentiator.substitution.get_free_axes(part)}
        return tuple(c.symbol if axis in axes else c.low for axis, c in enumerate(self.system.coordinates))

    def _replace_parts(self, node: sympy.Basic) -> sympy.Basic:
        if not node.free_symbols and not is_nonlocal(node):
            return node
        if node in self._symbols:
            return self._symbols[node]
        if isinstance(node, PointValue):
            axes = self.system.fields[self.derivatives[node.body].field].depends
            arguments = tuple(
                node.arguments[axis] if axis in axes else coordinate.low
                for axis, coordinate in enumerate(self.system.coordinates)
            )
            return self._point_values.setdefault(arguments, {}).setdefault(node.body, self._make_symbol(node))
        if isinstance(node, (IntervalIntegral, RegionIntegral)):
            return self._add_integral(node)
        if isinstance(node, sympy.Expr) and (parts := self._get_pointwise_table(node)) is not None:
            return parts.setdefault(node, self._make_symbol(node))
        operands = list(node.args)
        if node.is_Add or node.is_Mul:
            # Invariant operands join the local ones, which lets a sum of derivatives become one channel.
            for belongs in (self._is_local, self._is_invariant):
                grouped = [operand for operand in operands if belongs(operand)]
                if len(grouped) > 1:
                    operands = [node.func(*grouped), *(operand for operand in operands if operand not in grouped)]
        return node.func(*map(self._replace_parts, operands))

    def _is_local(self, node: sympy.Basic) -> bool:
        return not is_nonlocal(node) and not any(symbol.name.startswith(DUMMY_PREFIX) for symbol in node.free_symbols)

    def _is_invariant(self, node: sympy.Basic) -> bool:
        return not is_nonlocal(node) and node.free_symbols.isdisjoint(self._trained)

    def _get_pointwise_table(self, node: sympy.Expr) -> dict[sympy.Expr, sympy.Symbol] | None:
        if self._is_invariant(node):
            return self.invariants
        return self._local_parts if self._is_local(node) else None

    def _add_integral(self, node: IntervalIntegral | RegionIntegral) -> sympy.Symbol:
        symbol = self._make_symbol(node)
        variables = self._outer_variables
        if isinstance(node, IntervalIntegral):
            inputs = {axis.symbol for axis in self.system.coordinates}
            inputs |= {parameter.symbol for parameter in self.system.parameters}
            self.interval_rules[symbol] = IntervalRule(node, inputs | variables)
            variables |= {node.variable}
        self.integrals[symbol] = node, NonlocalPlan(self.system, [node.integrand], self.derivatives, variables)
        return symbol

    def _make_symbol(self, node: sympy.Basic) -> sympy.Symbol:
        return self._symbols.setdefault(node, sympy.Symbol(f"@part{len(self._symbols)}", real=True))


@dataclass(frozen=True)
class Expansion:
    """A plan at given points.

    Attributes:
        values: The coordinates, parameters, normals and integration variables.
        invariants: The value of each of the plan's invariant symbols.
        arguments: For each of the plan's evaluations, one array per coordinate.
        integrals: For each integral's symbol, the quadrature weights and the expansion of its integrand.
    """

    plan: NonlocalPlan
    values: Arrays
    invariants: Arrays
    arguments: list[list[np.ndarray]]
    integrals: dict[sympy.Symbol, tuple[np.ndarray, "Expansion"]]

    def iterate_expansions(self) -> Iterator["Expansion"]:
        """Yields this expansion and those of all nested integrals."""
        yield self
        for _, expansion in self.integrals.values():
            yield from expansion.iterate_expansions()

    def get_points(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the coordinates, parameters and normals of the evaluation `index`, each stacked in a last axis."""
        system = self.plan.system
        symbols = {symbol for part in self.plan.evaluations[index].expressions for symbol in part.free_symbols}
        parameters = [self.values[parameter.symbol] for parameter in system.parameters]
        normals = [self.values[axis.normal] if axis.normal in symbols else 0.0 for axis in system.coordinates]
        columns = np.stack(np.broadcast_arrays(*self.arguments[index], *parameters, *normals), -1)
        x, parameter_values, normal = np.split(columns, [len(normals), len(normals) + len(parameters)], -1)
        for axis, coordinate in enumerate(system.coordinates):
            if coordinate.periodic:
                low, high = Program([coordinate.low, coordinate.high])(self.values)
                x[..., axis] = low + (x[..., axis] - low) % (high - low)
        return x, parameter_values, normal

    def count_points_per_row(self) -> int:
        """Returns the cost of one more row, in points that pass through the network."""
        count = 1
        for expansion in self.iterate_expansions():
            shapes = [expansion.get_points(index)[0].shape[:-1] for index in range(len(expansion.arguments))]
            count += sum(math.prod(shape[2:]) for shape in shapes if shape[1] > 1 or self.plan.system.parameters)
            kernel_sizes = [array[0, 0].size for array in expansion.invariants.values() if array.shape[1] > 1]
            count += max(kernel_sizes, default=0) // _KERNEL_VALUES_PER_POINT
        return count


def expand_plan(plan: NonlocalPlan, geometry: Geometry, values: Arrays, order: int) -> Expansion:
    """Expands `plan` at the points in `values`, which are arrays of shape (chunk_count, row_count).

    Args:
        order: The number of nodes that resolves the fields along one axis. Known factors add to it.
    """
    shared_values = {
        symbol: array[:, :1] if (array == array[:, :1]).all() else array for symbol, array in values.items()
    }
    return _expand_level(plan, geometry, shared_values, order)


def _expand_level(plan: NonlocalPlan, geometry: Geometry, values: Arrays, order: int) -> Expansion:
    template = values[plan.system.coordinates[0].symbol]
    ones = np.ones((len(template),) + (1,) * (template.ndim - 1))
    integrals = {}
    for symbol, (node, integrand_plan) in plan.integrals.items():
        inner_values = {key: array[..., None] for key, array in values.items()}
        if isinstance(node, IntervalIntegral):
            nodes, weights = _compute_interval_nodes(plan, symbol, values, order)
            inner_values[node.variable] = nodes * ones[..., None]
        else:
            coordinates, weights = _compute_region_nodes(plan, symbol, geometry, values, order)
            inner_values |= {key: array * ones[..., None] for key, array in coordinates.items()}
        integrals[symbol] = weights * ones[..., None], _expand_level(integrand_plan, geometry, inner_values, order)
    invariants = [ones * array for array in plan.invariant_program(values)]
    if ones.ndim > 2:  # A node of an empty subinterval may lie on a singularity; its weight is zero.
        invariants = [np.where(np.isinf(array), 0.0, array) for array in invariants]
    arguments = [[ones * array for array in evaluation.arguments(values)] for evaluation in plan.evaluations]
    return Expansion(plan, values, dict(zip(plan.invariants.values(), invariants, strict=True)), arguments, integrals)


def _compute_interval_nodes(
    plan: NonlocalPlan, symbol: sympy.Symbol, values: Arrays, order: int
) -> tuple[np.ndarray, np.ndarray]:
    node, integrand_plan = plan.integrals[symbol]
    rule = plan.interval_rules[symbol]
    is_outermost = next(iter(values.values())).ndim == 2
    inputs = (_get_input_symbols(node) & values.keys()) | {parameter.symbol for parameter in plan.system.parameters}
    if is_outermost and not node.integrand.has(IntervalIntegral) and all(values[key].shape[1] == 1 for key in inputs):
        order *= _SHARED_ORDER_FACTOR
    if node.variable in integrand_plan.invariant_program.symbols:
        order += _find_kernel_order(rule, node.variable, integrand_plan.invariant_program, values) - _KERNEL_ORDERS[0]
    return rule.compute_nodes(values, order)


def _get_input_symbols(node: sympy.Basic) -> set[sympy.Basic]:
    """Returns the free symbols of `node`, without the fields of point values."""
    if isinstance(node, PointValue):
        return {symbol for argument in node.arguments for symbol in argument.free_symbols}
    return set().union(*map(_get_input_symbols, node.args)) if node.args else node.free_symbols


def _find_kernel_order(rule: IntervalRule, variable: sympy.Symbol, kernels: Program, values: Arrays) -> int:
    """Returns the lowest order that integrates the known factors of an integrand, judged at a few rows."""
    row_count = max(array.shape[1] for array in values.values())
    values = {key: array[:, :: math.ceil(row_count / _KERNEL_TEST_ROW_COUNT)] for key, array in values.items()}
    previous_order = _KERNEL_ORDERS[0]
    previous_sums: list[np.ndarray] = []
    for order in _KERNEL_ORDERS:
        nodes, weights = rule.compute_nodes(values, order)
        factors = kernels({key: array[..., None] for key, array in values.items()} | {variable: nodes})
        summands = [weights * np.nan_to_num(factor, posinf=0, neginf=0) for factor in factors]
        sums = [summand.sum(-1) for summand in summands]
        if previous_sums and all(
            abs(current - previous).max() < _KERNEL_TOLERANCE * abs(summand).sum(-1).max()
            for current, previous, summand in zip(sums, previous_sums, summands, strict=True)
        ):
            return previous_order
        previous_order = order
        previous_sums = sums
    return _NONSMOOTH_KERNEL_ORDER


def _compute_region_nodes(
    plan: NonlocalPlan, symbol: sympy.Symbol, geometry: Geometry, values: Arrays, order: int
) -> tuple[Arrays, np.ndarray]:
    """Returns the nodes' spatial coordinates and their weights, padded with zero weights to one count for all rows."""
    system = plan.system
    shared_symbols = [parameter.symbol for parameter in system.parameters]
    shared_symbols += [axis.symbol for axis in system.coordinates if axis.normal is None]
    if any(values[key].shape[1] > 1 for key in shared_symbols):
        order = math.ceil(order / 2)  # Each row has its own nodes.
    if (symbol, order) in plan.region_rules:
        return plan.region_rules[symbol, order]
    spatial_axes = [axis for axis, coordinate in enumerate(system.coordinates) if coordinate.normal is not None]
    integrands = list(plan.integrals[symbol][1].invariants)
    columns = np.broadcast_arrays(*(values[parameter.symbol] for parameter in system.parameters))
    parameters = np.stack(columns, -1).reshape(-1, len(columns)) if columns else np.zeros((1, 0))
    is_parametric = geometry.parametric_region.parametric
    # Panels are split at the jumps of known factors, unless those move from row to row.
    spatial_symbols = {system.coordinates[axis].symbol for axis in spatial_axes}
    rule = build_quadrature(
        geometry,
        INTERIOR,
        parameters if is_parametric else parameters[:1],
        math.ceil(2 * order / len(spatial_axes) ** 2),
        integrands=[integrand for integrand in integrands if integrand.free_symbols <= spatial_symbols],
    )
    shape = columns[0].shape if is_parametric else ()
    counts = np.bincount(rule.rows)
    offsets = np.arange(counts.max())
    indices = (np.cumsum(counts) - counts)[:, None] + np.minimum(offsets, counts[:, None] - 1)
    weights = np.where(offsets < counts[:, None], rule.weights[indices], 0.0).reshape(*shape, -1)
    nodes = {system.coordinates[axis].symbol: rule.x[indices, axis].reshape(*shape, -1) for axis in spatial_axes}
    if not is_parametric:
        plan.region_rules[symbol, order] = nodes, weights
    return nodes, weights


def approximate_locally(system: System, expression: sympy.Expr) -> sympy.Expr:
    """Returns a local expression of about the same magnitude, from which the problem's scales are estimated."""
    spatial_axes = [axis for axis in system.coordinates if axis.normal is not None]
    volume = sympy.Mul(*(axis.high - axis.low for axis in spatial_axes))

    def approximate_all(factors: Iterator[float]) -> sympy.Expr:
        def approximate_node(node: NonlocalOperator) -> sympy.Expr:
            if isinstance(node, IntervalIntegral):
                low, high = node.limits
                inner_point = low + _GOLDEN_SECTION * (high - low)
                return next(factors) * (high - low) * node.integrand.xreplace({node.variable: inner_point})
            return next(factors) * node.args[0] * (volume if isinstance(node, RegionIntegral) else 1)

        return expression.replace(lambda node: isinstance(node, NonlocalOperator), approximate_node)

    approximation = approximate_all(itertools.repeat(1))
    if expression.free_symbols & system.derivatives.keys() <= approximation.free_symbols:
        return approximation
    return approximate_all(1 / count for count in itertools.count(2))  # A field cancelled, as in u(0) - u(1).
