"""Expressions that are evaluated together, on the same points and in one pass through the network."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy

from pinnspec.problem import lowering
from pinnspec.problem.nonlocal_expansion import NonlocalPlan, approximate_locally
from pinnspec.problem.taylor_mode import Channels
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import Derivative, System

Values = dict[sympy.Symbol, Any]


class SparseJacobian:
    """The derivatives of `expressions` with respect to `symbols`, without the structural zeros."""

    def __init__(self, expressions: Sequence[sympy.Expr], symbols: Sequence[sympy.Symbol]) -> None:
        self.pairs: list[tuple[int, sympy.Symbol]] = [
            (i, symbol)
            for i, expression in enumerate(expressions)
            for symbol in symbols
            if symbol in expression.free_symbols
        ]
        """The expression index and the symbol of each result of `program`."""
        self.program = Program([expressions[i].diff(symbol) for i, symbol in self.pairs])


class CompiledExpressions:
    """Expressions lowered to programs in the network's output channels.

    Args:
        system: Declares the coordinates, fields and unknowns.
        expressions: Expressions in the system's symbols and the keys of `derivatives`.
        derivatives: The field and the orders that each derivative symbol denotes.
        extension: How roots and logarithms are extended to negative arguments.
        is_two_sided: Whether the expressions hold on an interface. A field index that is offset by the number of
            fields then denotes that field in the subdomain into which the normal points.
    """

    def __init__(
        self,
        system: System,
        expressions: Sequence[sympy.Expr],
        derivatives: Mapping[sympy.Symbol, Derivative],
        extension: lowering.Extension = "mirror",
        *,
        is_two_sided: bool = False,
    ) -> None:
        self.is_two_sided = is_two_sided
        self.nonlocal_plan: CompiledPlan | None = None
        """If there are integrals or point values, this evaluates them, and the other programs only estimate scales."""
        if is_nonlocal(*expressions):
            self.nonlocal_plan = CompiledPlan(NonlocalPlan(system, expressions, derivatives), extension)
            expressions = [approximate_locally(system, expression) for expression in expressions]
        self.jump_symbols: set[sympy.Symbol] = set()
        """The keys of `outputs` that denote jumps across an interface."""
        if is_two_sided:
            constrained, self.outputs, self.jump_symbols = lowering.lower_two_sided(system, expressions, derivatives)
        else:
            constrained, self.outputs = lowering.apply_constraints(system, expressions, derivatives)
        self.unconstrained_unknowns = [lowering.make_unconstrained_symbol(i) for i in range(len(system.unknowns))]
        trainable = {*self.outputs, *self.unconstrained_unknowns}
        invariants: dict[sympy.Expr, sympy.Symbol] = {}
        self._unmerged = [
            lowering.hoist_invariants(lowering.extend_domains(expression, trainable, extension), trainable, invariants)
            for expression in constrained
        ]
        self._invariant_program = Program(list(invariants))
        self._invariant_symbols = list(invariants.values())
        self._merged, operator_symbols = (
            (self._unmerged, {}) if is_two_sided else lowering.merge_operators(self._unmerged, self.outputs, trainable)
        )

        used_symbols = {symbol for expression in self._merged for symbol in expression.free_symbols}
        used_outputs = {symbol: output for symbol, output in self.outputs.items() if symbol in used_symbols}
        operators = list(dict.fromkeys(operator for _, operator in operator_symbols.values()))
        self.channels = Channels(
            len(system.coordinates),
            [output.orders for output in used_outputs.values()],
            [[orders for orders, _ in operator] for operator in operators],
        )
        self.coefficients = Program([coefficient for operator in operators for _, coefficient in operator])
        self.slots: dict[sympy.Symbol, tuple[int, int]] = {
            symbol: (output.field, self.channels.get_output_index(output.orders))
            for symbol, output in used_outputs.items()
        }
        """The field index and the output channel of each symbol that `program` reads from the network."""
        for symbol, (field, operator) in operator_symbols.items():
            self.slots[symbol] = (field, operators.index(operator) - len(operators))
        for symbol in self.jump_symbols & self.slots.keys():
            field, channel = self.slots[symbol]
            self.slots[symbol] = (field, channel + len(self.channels.output_channels))
        self.program = Program(self._merged)

    def __len__(self) -> int:
        return len(self._merged)

    @cached_property
    def derivatives(self) -> list[set[Derivative]]:
        """For each expression, the network outputs and derivatives of them that it contains."""
        return [
            {self.outputs[symbol] for symbol in expression.free_symbols & self.outputs.keys()}
            for expression in self._unmerged
        ]

    def evaluate_invariants(self, points: Values) -> Values:
        """Evaluates the weight-independent subexpressions from coordinates, parameters, normals and measurements."""
        return dict(zip(self._invariant_symbols, self._invariant_program(points), strict=True))

    @cached_property
    def jacobian(self) -> SparseJacobian:
        """The Jacobian of `program` with respect to the output channels and the unconstrained unknowns."""
        return SparseJacobian(self._merged, [*self.slots, *self.unconstrained_unknowns])

    @cached_property
    def unmerged_program(self) -> Program:
        """Equals `program`, but in the symbols of `outputs`: no derivatives are merged into operators."""
        return Program(self._unmerged)

    @cached_property
    def unmerged_jacobian(self) -> SparseJacobian:
        """The Jacobian of `unmerged_program` with respect to `outputs`."""
        return SparseJacobian(self._unmerged, list(self.outputs))


class CompiledPlan:
    """The programs of one level of a `NonlocalPlan`, and those of its integrands."""

    def __init__(self, plan: NonlocalPlan, extension: lowering.Extension) -> None:
        self.plan = plan
        self.evaluations = [
            CompiledExpressions(plan.system, list(evaluation.expressions), plan.derivatives, extension)
            for evaluation in plan.evaluations
        ]
        self.integrands = {symbol: CompiledPlan(inner, extension) for symbol, (_, inner) in plan.integrals.items()}
        trainable = [*plan.integrals, *(symbol for part in plan.evaluations for symbol in part.expressions.values())]
        expressions = [lowering.extend_domains(expression, trainable, extension) for expression in plan.expressions]
        self.program = Program(expressions)
        self.jacobian = SparseJacobian(expressions, trainable)
