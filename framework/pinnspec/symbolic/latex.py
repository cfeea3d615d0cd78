"""Renders syntax trees as LaTeX. Only numbers and names (letters, digits, underscores) are copied verbatim."""

import ast
import itertools
import re
from collections.abc import Sequence

from pinnspec.symbolic.calls import is_builtin_function, parse_directions
from pinnspec.symbolic.functions import normalize_function_name
from pinnspec.symbolic.names import NORMAL, SymbolTable
from pinnspec.symbolic.syntax import flatten_operands, split_comparisons

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega hbar"
)
_COMMANDS = {name: rf"\{name}" for name in _GREEK.split()} | {"eps": r"\varepsilon"}
_RELATIONS = {ast.Lt: "<", ast.LtE: r"\le", ast.Gt: ">", ast.GtE: r"\ge", ast.Eq: "=", ast.NotEq: r"\ne"}
_DELIMITERS = {
    "abs": (r"\left|", r"\right|"),
    "norm": (r"\left\|", r"\right\|"),
    "floor": (r"\left\lfloor ", r"\right\rfloor "),
    "ceil": (r"\left\lceil ", r"\right\rceil "),
    "sqrt": (r"\sqrt{", "}"),
}
_NABLAS = {"grad": r"\nabla ", "div": r"\nabla\cdot ", "laplacian": r"\nabla^{2} ", "curl": r"\nabla\times "}
_PRODUCT_SIGNS = {"dot": r"\cdot", "inner": ":", "outer": r"\otimes", "cross": r"\times"}
_LOGIC, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
"""Precedence levels of LaTeX fragments, lowest first."""


def format_name_as_latex(name: str) -> str:
    """Formats a name such as `nu`, `T_0` or `x1` with Greek letters and subscripts."""
    match = re.fullmatch(r"([^_]+)_(.+)", name) or re.fullmatch(r"(\D+)(\d+)", name)
    return f"{{{_format_word(match[1])}}}_{{{_format_word(match[2])}}}" if match else _format_word(name)


def _format_word(word: str) -> str:
    if word in _COMMANDS:
        return f"{{{_COMMANDS[word]}}}"
    escaped = word.replace("_", r"\_")
    if not re.fullmatch(r"[A-Za-z0-9_Α-Ωα-ω]+", word):
        return rf"\text{{{escaped}}}"
    return escaped if len(escaped) == 1 or word.isdigit() else rf"\mathrm{{{escaped}}}"


def _add_parentheses(latex: str) -> str:
    return rf"\left({latex}\right)"


class Typesetter:
    """Renders syntax trees that have already been validated against the symbol table."""

    def __init__(self, names: SymbolTable) -> None:
        self._names = names

    def __call__(self, node: ast.expr, min_precedence: int = _LOGIC) -> str:
        latex, precedence = self._render_node(node)
        return latex if precedence >= min_precedence else _add_parentheses(latex)

    def _render_node(self, node: ast.expr) -> tuple[str, int]:
        match node:
            case ast.Constant(int() | float() as value):
                digits, _, exponent = f"{value:.15g}".partition("e")
                power = rf"10^{{{int(exponent or 0)}}}"
                return (
                    (digits, _ATOM)
                    if not exponent
                    else (power if digits == "1" else rf"{digits}\times {power}", _PRODUCT)
                )
            case ast.Name(name) if derivative_name := self._names.split_derivative_name(name):
                return self._render_derivative(ast.Name(derivative_name.name), derivative_name.directions)
            case ast.Name(name):
                return format_name_as_latex(name), _ATOM
            case ast.Tuple(parts) | ast.List(parts):
                return _add_parentheses(self._render_list(parts)), _ATOM
            case ast.UnaryOp(ast.Not(), operand):
                return rf"\text{{not }} {self(operand, _SUM)}", _LOGIC
            case ast.UnaryOp(op, operand):
                return f"{'-' if isinstance(op, ast.USub) else '+'}{self(operand, _PRODUCT)}", _SUM
            case ast.BoolOp(op, parts):
                separator = rf" \text{{ {'and' if isinstance(op, ast.And) else 'or'} }} "
                return separator.join(
                    self(part, _SUM if isinstance(part, ast.BoolOp) else _LOGIC) for part in parts
                ), _LOGIC
            case ast.Compare(first):
                rest = (f" {_RELATIONS[type(op)]} {self(right, _SUM)}" for _, op, right in split_comparisons(node))
                return self(first, _SUM) + "".join(rest), _LOGIC
            case ast.BinOp(base, ast.Pow(), exponent):
                return f"{{{self(base, _ATOM)}}}^{{{self(exponent)}}}", _POWER
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                (_, first), *others = flatten_operands(node)
                rest = (f" {'-' if isinstance(op, ast.Sub) else '+'} {self(term, _PRODUCT)}" for op, term in others)
                return self(first, _SUM) + "".join(rest), _SUM
            case ast.BinOp():
                return self._render_product(node)
            case ast.Call(ast.Name(name), args) if name in self._names.tables:
                return format_name_as_latex(name) + _add_parentheses(self._render_list(args)), _POWER
            case ast.Call(ast.Name(name) as target, args) if self._is_point_value(name):
                return self(target) + _add_parentheses(self._render_list(args)), _POWER
            case ast.Call(ast.Name(name), args):
                return self._render_call(normalize_function_name(name), args)
        raise TypeError(f"{type(node).__name__} is not part of the grammar")

    def _render_list(self, parts: Sequence[ast.expr]) -> str:
        return r",\, ".join(map(self, parts))

    def _render_product(self, node: ast.BinOp) -> tuple[str, int]:
        """Renders the factors up to the last divisor as one fraction, followed by the remaining factors."""
        factors = flatten_operands(node)
        sign = ""
        if isinstance(first := factors[0][1], ast.UnaryOp) and isinstance(first.op, ast.USub):
            factors[0], sign = (ast.Mult(), first.operand), "-"
        end = max((i + 1 for i, (op, _) in enumerate(factors) if isinstance(op, ast.Div)), default=0)
        numerator, denominator = (
            [factor for op, factor in factors[:end] if isinstance(op, kind)] for kind in (ast.Mult, ast.Div)
        )
        sides = [self(side[0]) if len(side) == 1 else self._join_factors([], side) for side in (numerator, denominator)]
        fraction = [rf"\frac{{{sides[0]}}}{{{sides[1]}}}"] if end else []
        return sign + self._join_factors(fraction, [factor for _, factor in factors[end:]]), _SUM if sign else _PRODUCT

    def _join_factors(self, start: list[str], factors: Sequence[ast.expr]) -> str:
        first, *others = [*start, *(self(factor, _PRODUCT) for factor in factors)] or [""]
        return first + "".join((r" \cdot " if re.match(r"\{*\d", other) else r"\,") + other for other in others)

    def _is_point_value(self, name: str) -> bool:
        is_declared = name in self._names.roles or self._names.split_derivative_name(name) is not None
        return is_declared and not is_builtin_function(name)

    def _render_integral(self, integrand: ast.expr, *arguments: ast.expr) -> str:
        variable, *limits = [*map(self, arguments)] or [r"\Omega"]
        bounds = "_{{{}}}^{{{}}}".format(*limits) if limits else "" if arguments else r"_{\Omega}"
        return rf"\int{bounds} {self(integrand, _PRODUCT)}\,\mathrm{{d}}{variable}"

    def _render_call(self, name: str, args: list[ast.expr]) -> tuple[str, int]:
        if name == "integral":
            return self._render_integral(*args), _PRODUCT
        if name in _DELIMITERS:
            return self(args[0]).join(_DELIMITERS[name]), _ATOM
        if name in _NABLAS:
            return _NABLAS[name] + self(args[0], _ATOM), _PRODUCT
        if name == "diff":
            return self._render_derivative(args[0], parse_directions(args[1:]))
        if name == "transpose":
            return rf"{{{self(args[0], _ATOM)}}}^{{\mathsf{{T}}}}", _POWER
        if name == "conj":
            return rf"\overline{{{self(args[0])}}}", _ATOM
        if name in _PRODUCT_SIGNS:
            return f"{self(args[0], _PRODUCT)} {_PRODUCT_SIGNS[name]} {self(args[1], _PRODUCT)}", _PRODUCT
        if name == "where":
            condition, if_true, if_false = map(self, args)
            cases = rf"{if_true} & \text{{if }} {condition} \\ {if_false} & \text{{otherwise}}"
            return rf"\left(\begin{{cases}} {cases} \end{{cases}}\right)", _ATOM
        return rf"\operatorname{{{name}}}{_add_parentheses(self._render_list(args))}", _POWER

    def _render_derivative(self, target: ast.expr, direction_names: Sequence[str]) -> tuple[str, int]:
        differential = r"\mathrm{d}" if len(self._names.axes) == 1 and NORMAL not in direction_names else r"\partial "
        runs = [(format_name_as_latex(name), len(list(run))) for name, run in itertools.groupby(direction_names)]
        denominator = r"\,".join(
            f"{differential}{name}" if count == 1 else f"{differential}{{{name}}}^{{{count}}}" for name, count in runs
        )
        numerator = differential if len(direction_names) == 1 else f"{differential}^{{{len(direction_names)}}} "
        if isinstance(target, ast.Name) and not self._names.split_derivative_name(target.id):
            return rf"\frac{{{numerator}{self(target)}}}{{{denominator}}}", _POWER
        return rf"\frac{{{numerator}}}{{{denominator}}}{_add_parentheses(self(target))}", _PRODUCT
