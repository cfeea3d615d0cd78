"""Compiles SymPy expressions to a flat list of array operations."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import sympy

from pinnspec.symbolic import operations

_IDENTICAL_NAMES = "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp log erf erfc sign floor"
_OPERATIONS = {name: name for name in _IDENTICAL_NAMES.split()} | {
    "Abs": "abs",
    "ceiling": "ceil",
    "Max": "maximum",
    "Min": "minimum",
    "And": "logical_and",
    "Or": "logical_or",
    "Not": "logical_not",
    "StrictLessThan": "less",
    "LessThan": "less_equal",
    "StrictGreaterThan": "greater",
    "GreaterThan": "greater_equal",
    "Equality": "equal",
    "Unequality": "not_equal",
}
"""Keyed by class name, so that SymPy's functions and their replacements in `functions` compile identically."""
_RECIPROCALS = {"cot": "tan", "sec": "cos", "csc": "sin", "coth": "tanh", "sech": "cosh", "csch": "sinh"}
_MAX_UNROLLED_EXPONENT = 8
"""Integer powers up to this exponent are faster as repeated products."""


class _Step(NamedTuple):
    """An operation on the results of earlier steps. `value` is the symbol, the constant or a numeric function."""

    name: str
    operands: tuple[int, ...] = ()
    value: Any = None


class _Plan(NamedTuple):
    """Steps bound to one array library. A result's slot is reused after its last use."""

    slots: list[Any]
    calls: list[tuple[operations.Operation, int, tuple[int, ...]]]
    outputs: list[int]


class Program:
    """Evaluates several expressions with common subexpression elimination.

    Inputs are broadcast against each other. A result that depends on no array is a Python float or bool. Invalid
    operands yield NaN or inf without a warning. An inactive branch adds no NaN to a result or to its autograd
    gradient.
    """

    def __init__(self, expressions: Iterable[Any]) -> None:
        compiler = _Compiler()
        self._outputs = [
            compiler.compile_expression(sympy.sympify(expression, strict=True)) for expression in expressions
        ]
        self._steps = compiler.steps
        self._plans: dict[tuple[str, tuple[bool, ...]], _Plan] = {}
        inputs = (step.value for step in self._steps if step.name == "input")
        self.symbols: tuple[sympy.Symbol, ...] = tuple(sorted(inputs, key=str))
        """The input symbols."""

    def __call__(self, values: Mapping[sympy.Symbol, Any], xp: ModuleType = np) -> list[Any]:
        """Returns one result per expression, for `values` of `symbols` in the array library `xp`."""
        inputs = [values[symbol] for symbol in self.symbols]
        is_scalar = tuple([isinstance(value, (float, int, np.generic)) for value in inputs])
        if any(is_scalar):
            inputs = [
                _to_python_scalar(value) if flag else value for value, flag in zip(inputs, is_scalar, strict=True)
            ]
        key = (xp.__name__, is_scalar)
        if key not in self._plans:
            self._plans[key] = self._build_plan(xp, is_scalar)
        plan = self._plans[key]
        slots = inputs + plan.slots
        with np.errstate(all="ignore"):
            for operation, target, operands in plan.calls:
                if len(operands) == 2:
                    slots[target] = operation(slots[operands[0]], slots[operands[1]])
                else:
                    slots[target] = operation(*[slots[operand] for operand in operands])
        return [slots[output] for output in plan.outputs]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_plans": {}}

    def _build_plan(self, xp: ModuleType, is_scalar_input: tuple[bool, ...]) -> _Plan:
        """Allocates the slots: first the inputs, then constants and results."""
        slots: list[Any] = [None] * len(self.symbols)
        calls: list[tuple[operations.Operation, int, tuple[int, ...]]] = []
        last_use = {operand: index for index, step in enumerate(self._steps) for operand in step.operands}
        reusable_steps = {index for index, step in enumerate(self._steps) if step.operands} - set(self._outputs)
        step_slots: list[int] = []
        is_scalar: list[bool] = []
        free_slots: list[int] = []

        def allocate_slot(value: Any = None) -> int:
            slots.append(value)
            return len(slots) - 1

        def convert_to_tensor(slot: int) -> int:
            calls.append((operations.as_tensor, allocate_slot(), (slot, is_scalar_input.index(False))))
            return calls[-1][1]

        for index, step in enumerate(self._steps):
            if not step.operands:
                step_slots.append(self.symbols.index(step.value) if step.name == "input" else allocate_slot(step.value))
                is_scalar.append(step.name == "constant" or is_scalar_input[step_slots[-1]])
                continue
            is_scalar.append(all(is_scalar[operand] for operand in step.operands))
            needs_tensors = xp is not np and not is_scalar[-1] and step.name not in operations.OPERATORS
            operands = tuple(
                convert_to_tensor(step_slots[operand]) if needs_tensors and is_scalar[operand] else step_slots[operand]
                for operand in step.operands
            )
            free_slots += [
                step_slots[operand]
                for operand in reusable_steps.intersection(step.operands)
                if last_use[operand] == index
            ]
            step_slots.append(free_slots.pop() if free_slots else allocate_slot())
            if step.name == "numeric_function":
                operation = operations.get_numeric_operation(step.value, None if is_scalar[-1] else xp)
            elif is_scalar[-1]:
                operation = operations.get_scalar_operation(step.name)
            else:
                operation = operations.get_array_operation(step.name, xp)
            calls.append((operation, step_slots[-1], operands))
        return _Plan(slots[len(self.symbols) :], calls, [step_slots[output] for output in self._outputs])


def _to_python_scalar(value: Any) -> float | bool:
    return bool(value) if isinstance(value, (bool, np.bool_)) else float(value)


class _Compiler:
    """Translates expressions to deduplicated steps. A `guard` is the step that is true where a branch is active."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self._step_indices: dict[tuple[_Step, type], int] = {}
        self._compiled: dict[tuple[sympy.Basic, int | None], int] = {}

    def compile_expression(self, expression: sympy.Basic, guard: int | None = None) -> int:
        key = (expression, guard)
        if key not in self._compiled:
            self._compiled[key] = self._translate_expression(expression, guard)
        return self._compiled[key]

    def _translate_expression(self, expression: sympy.Basic, guard: int | None) -> int:
        name = type(expression).__name__
        args = expression.args
        if not args:
            return self._compile_atom(expression)
        if getattr(expression, "is_nonlocal", False):
            return self._add_constant(math.nan)
        match name:
            case "Add":
                return self._compile_sum(args, guard)
            case "Mul":
                return self._compile_product(args, guard)
            case "Pow":
                return self._compile_power(args[0], args[1], guard)
            case "where" | "ITE":
                return self._compile_branches([(args[1], args[0]), (args[2], sympy.true)], guard)
            case "Piecewise":
                return self._compile_branches([pair.args for pair in args], guard)
            case "Heaviside":
                return self.compile_expression((sympy.sign(args[0], evaluate=False) + 1) / 2, guard)
            case "DiracDelta" | "im":  # SymPy's own derivatives contain these. All arguments here are real.
                return self._add_constant(0.0)
            case "re" | "conjugate" | "ShapeLevel":
                return self.compile_expression(args[0], guard)
        operands = [self.compile_expression(arg, guard) for arg in args]
        if function := getattr(expression, "spline", None) or getattr(expression, "numeric_function", None):
            return self._add_step(_Step("numeric_function", tuple(operands), function))
        if name in _RECIPROCALS:
            return self._divide_steps(
                self._add_constant(1.0), self._apply_operation(_RECIPROCALS[name], *operands, guard=guard), guard
            )
        if name not in _OPERATIONS:
            raise TypeError(f"no array operation stands for {name}")
        if len(operands) == 1:
            return self._apply_operation(_OPERATIONS[name], *operands, guard=guard)
        return functools.reduce(functools.partial(self._apply_operation, _OPERATIONS[name], guard=guard), operands)

    def _compile_atom(self, atom: sympy.Basic) -> int:
        if atom.is_Symbol:
            return self._add_step(_Step("input", value=atom))
        if isinstance(atom, sympy.logic.boolalg.BooleanAtom):
            return self._add_constant(bool(atom))
        return self._add_constant(float(atom) if atom.is_Number or atom.is_NumberSymbol else math.nan)

    def _compile_sum(self, terms: Sequence[sympy.Expr], guard: int | None) -> int:
        first, *remaining_terms = sorted(terms, key=_is_negated)
        total = self.compile_expression(first, guard)
        for term in remaining_terms:
            if _is_negated(term):
                total = self._apply_operation("subtract", total, self._compile_product(term.args[1:], guard))
            else:
                total = self._apply_operation("add", total, self.compile_expression(term, guard))
        return total

    def _compile_product(self, factors: Sequence[sympy.Expr], guard: int | None) -> int:
        numerator_factors = []
        denominator_factors = []
        for factor in factors:
            if factor.is_Pow and factor.exp.is_Number and factor.exp < 0:
                denominator_factors.append(self._compile_power(factor.base, -factor.exp, guard))
            else:
                numerator_factors.append(self.compile_expression(factor, guard))
        numerator = self._multiply_steps(numerator_factors or [self._add_constant(1.0)])
        return (
            self._divide_steps(numerator, self._multiply_steps(denominator_factors), guard)
            if denominator_factors
            else numerator
        )

    def _multiply_steps(self, factors: list[int]) -> int:
        constants_first = sorted(factors, key=lambda factor: self.steps[factor].name != "constant")
        return functools.reduce(functools.partial(self._apply_operation, "multiply"), constants_first)

    def _divide_steps(self, numerator: int, denominator: int, guard: int | None) -> int:
        return self._apply_operation("divide", numerator, self._guard_operand("divide", denominator, guard))

    def _compile_power(self, base: sympy.Expr, exponent: sympy.Expr, guard: int | None) -> int:
        number = float(exponent) if exponent.is_Number else math.nan
        if number < 0:
            return self._divide_steps(self._add_constant(1.0), self._compile_power(base, -exponent, guard), guard)
        operand = self.compile_expression(base, guard)
        if number == 0.5:
            return self._apply_operation("sqrt", operand, guard=guard)
        if number.is_integer() and 1 <= number <= _MAX_UNROLLED_EXPONENT:
            return self._compile_integer_power(operand, int(number))
        return self._apply_operation("pow", operand, self.compile_expression(exponent, guard), guard=guard)

    def _compile_integer_power(self, base: int, exponent: int) -> int:
        if exponent == 1:
            return base
        half = exponent // 2
        return self._apply_operation(
            "multiply", self._compile_integer_power(base, half), self._compile_integer_power(base, exponent - half)
        )

    def _compile_branches(self, pairs: Sequence[Sequence[sympy.Basic]], guard: int | None) -> int:
        """Compiles the value of the first (value, condition) pair whose condition is true."""
        if not pairs:
            return self._add_constant(math.nan)
        (value, condition), *remaining_pairs = pairs
        if condition is sympy.true:
            return self.compile_expression(value, guard)
        is_true = self.compile_expression(condition, guard)
        is_false = self._apply_operation("logical_not", is_true)
        true_guard, false_guard = (
            side if guard is None else self._apply_operation("logical_and", guard, side) for side in (is_true, is_false)
        )
        return self._apply_operation(
            "where",
            is_true,
            self.compile_expression(value, true_guard),
            self._compile_branches(remaining_pairs, false_guard),
        )

    def _guard_operand(self, name: str, operand: int, guard: int | None) -> int:
        """Replaces the operand by a safe value where its branch is inactive: autograd would multiply NaN by 0."""
        safe_operand = operations.get_safe_operand(name)
        if guard is None or safe_operand is None or self.steps[operand].name == "constant":
            return operand
        return self._apply_operation("where", guard, operand, self._add_constant(safe_operand))

    def _apply_operation(self, name: str, *operands: int, guard: int | None = None) -> int:
        steps = [self.steps[operand] for operand in operands]
        if all(step.name == "constant" for step in steps):
            with np.errstate(all="ignore"):
                return self._add_constant(operations.get_scalar_operation(name)(*[step.value for step in steps]))
        return self._add_step(_Step(name, tuple(self._guard_operand(name, operand, guard) for operand in operands)))

    def _add_constant(self, value: float | bool) -> int:
        return self._add_step(_Step("constant", value=value))

    def _add_step(self, step: _Step) -> int:
        key = (step, type(step.value))  # True equals 1.0.
        if key not in self._step_indices:
            self._step_indices[key] = len(self.steps)
            self.steps.append(step)
        return self._step_indices[key]


def _is_negated(term: sympy.Expr) -> bool:
    return term.is_Mul and term.args[0] is sympy.S.NegativeOne
