"""The symbol table of a problem, and the parsing of derivative suffixes."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import sympy

from pinnspec.errors import InputError
from pinnspec.spec.document import Document
from pinnspec.spec.message_formatting import format_choices, format_list, format_suggestion, quote_text
from pinnspec.spec.problem import GaussianFieldOptions, ParameterOptions
from pinnspec.spec.yaml_tree import KeyPath
from pinnspec.symbolic.functions import FUNCTIONS, normalize_function_name
from pinnspec.symbolic.syntax import MathError, is_name, normalize_name
from pinnspec.symbolic.system import NETWORK

TIME = "t"
NORMAL = "n"
MODE = "mode"
FUNCTION_ROLE = "Gaussian field"
MAX_NAME_LENGTH = 64
_HINTS = {
    ("e",): " Write exp(1) for Euler's number, or give it a value under `define`.",
    ("i", "j"): " Give it a value under `define`. For the imaginary unit `i`, declare a field with `complex: true`, "
    "which is solved as its real and imaginary parts.",
    ("inf", "infinity"): " Use a finite value that is large enough.",
}


@contextmanager
def attach_source_location(document: Document, loc: KeyPath) -> Iterator[None]:
    """Converts a MathError raised in the block to an InputError at the key path `loc`."""
    try:
        yield
    except MathError as error:
        raise InputError(document.make_diagnostic(loc, str(error))) from error


class DerivativeName(NamedTuple):
    """A name with a derivative suffix: `u_xxn` is the name `u` and the directions `x`, `x` and `n`."""

    name: str
    directions: tuple[str, ...]


class SymbolTable:
    """The declared names, each with its role, its key path and its symbol."""

    def __init__(self, document: Document) -> None:
        problem = document.spec.problem
        self._document = document
        self.roles: dict[str, str] = {}
        self.locs: dict[str, KeyPath] = {}
        self.coordinates = [self.declare_name(name, "coordinate", ("domain", name)) for name in problem.domain]
        self.fields: list[sympy.Symbol] = []
        """The real fields. A complex field contributes its real part, and then its imaginary part."""
        self.field_spec_indices: list[int] = []
        """For each real field, the index of its declaration in the spec."""
        self.complex_fields: dict[str, list[sympy.Symbol]] = {}
        for index, options in enumerate(problem.fields):
            parts = [self.declare_name(options.name, "field", ("fields", index, "name"))]
            if options.complex:
                name = parts[0].name
                parts = [sympy.Symbol(f"{part}({name})", real=True) for part in ("re", "im")]
                self.complex_fields[name] = parts
                self.locs |= {part.name: self.locs[name] for part in parts}
            self.fields += parts
            self.field_spec_indices += [index] * len(parts)
        self.tables = {
            self.declare_name(name, "table", ("tables", name)).name: options for name, options in problem.tables.items()
        }
        self.parameters = {
            self.declare_name(name, "parameter", ("parameters", name)): options
            for name, options in problem.parameters.items()
            if isinstance(options, ParameterOptions)
        }
        self.functions = {
            self.declare_name(name, FUNCTION_ROLE, ("parameters", name)).name: options
            for name, options in problem.parameters.items()
            if isinstance(options, GaussianFieldOptions)
        }
        self.unknowns = [self.declare_name(name, "unknown", ("unknowns", name)) for name in problem.unknowns]
        self.eigenvalues = [self.declare_name(name, "unknown", ("eigenvalues", name)) for name in problem.eigenvalues]
        if self.eigenvalues:
            self.declare_name(MODE, "parameter", ("eigenvalues",))
        self.definitions = {
            self.declare_name(name, "definition", ("define", name)).name: value
            for name, value in problem.define.items()
        }
        self.axes = {symbol.name: axis for axis, symbol in enumerate(self.coordinates)}
        self.normals = {
            axis: sympy.Symbol(f"normal({name})", real=True) for name, axis in self.axes.items() if name != TIME
        }
        """The outward normal's component by spatial axis. These symbol names cannot collide with users' names."""

    def declare_coefficient(self, function_name: str, number: int) -> sympy.Symbol:
        """Declares the parameter `function_name[number]`. Users cannot type this name in an expression."""
        name = f"{function_name}[{number}]"
        self.roles[name] = "parameter"
        self.locs[name] = self.locs[function_name]
        return sympy.Symbol(name, real=True)

    def get_axis(self, name: str) -> int:
        if normalize_name(name) not in self.axes:
            raise MathError(f"{quote_text(name)} is not a coordinate.{format_choices(name, self.axes)}")
        return self.axes[normalize_name(name)]

    def split_derivative_name(self, name: str) -> DerivativeName | None:
        """Splits a field or definition name from its derivative suffix (longest match first), or returns None."""
        if name in self.roles:
            return None
        for end in reversed([index for index, letter in enumerate(name[: MAX_NAME_LENGTH + 1]) if letter == "_"]):
            if self.roles.get(name[:end]) in ("field", "definition", "table", FUNCTION_ROLE) and (
                directions := self._parse_suffix(name[end + 1 :])
            ):
                return DerivativeName(name[:end], directions)
        return None

    def get_used_names(self, tree: ast.expr) -> list[str]:
        """Returns the names in `tree`, without derivative suffixes and without called functions."""
        nodes = list(ast.walk(tree))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        raw_names = dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name) and id(node) not in called)
        names = [
            derivative_name.name if (derivative_name := self.split_derivative_name(name)) else name
            for name in raw_names
        ]
        tables = [self.tables[name] for name in names if name in self.tables]  # A bare table name has its arguments.
        return names + [normalize_name(argument) for table in tables for argument in table.arguments]

    def get_hint(self, name: str) -> str:
        """Returns a hint for the undefined `name`, with a leading space."""
        stem, _, suffix = name.rpartition("_")
        if self.roles.get(stem) == "field":
            return f" {quote_text(suffix)} is not made of the coordinates {format_list(self.axes)}."
        if stem and self._parse_suffix(suffix) and (suggestion := format_suggestion(stem, map(str, self.fields))):
            return f" {quote_text(stem)} is not a field.{suggestion}"
        if normalize_function_name(name) in FUNCTIONS:
            return f" Put a function's argument in parentheses, as in {name}(x)."
        if hints := [hint for names, hint in _HINTS.items() if name in names and name.upper() not in self.roles]:
            return hints[0]
        lacks_underscore = any(
            name.startswith(field.name) and self._parse_suffix(name[len(field.name) :]) for field in self.fields
        )
        if lacks_underscore or (name[0] in "dΔ" and self.roles.get(name[1:]) in ("field", "coordinate")):
            return " Write a derivative as u_x or diff(u, x), and Δu as laplacian(u)."
        suggestion = format_suggestion(name, [*self.roles, "pi"])
        return (
            suggestion or " Give it a value under `define`, or declare it under `parameters`, `unknowns` or `fields`."
        )

    def _parse_suffix(self, suffix: str) -> tuple[str, ...]:
        options = sorted({*self.axes, NORMAL}, key=len, reverse=True)
        directions: list[str] = []
        while suffix and len(directions) < MAX_NAME_LENGTH:
            match = next((option for option in options if suffix.startswith(option)), None)
            if match is None:
                return ()
            directions.append(match)
            suffix = suffix.removeprefix(match).removeprefix("_")
        return () if suffix else tuple(directions)

    def declare_name(self, raw_name: str, role: str, loc: KeyPath) -> sympy.Symbol:
        name = normalize_name(raw_name)
        loc = ("problem", *loc)
        with attach_source_location(self._document, loc):
            if "(" in name:
                raise MathError(
                    f"{quote_text(raw_name)} cannot be the name of {add_article(role)}. Leave out its arguments."
                )
            if not is_name(name) or name == NETWORK.name or len(name) > MAX_NAME_LENGTH:
                raise MathError(
                    f"{quote_text(raw_name)} cannot be the name of {add_article(role)}. "
                    f"Use up to {MAX_NAME_LENGTH} "
                    "letters, digits and underscores, starting with a letter, "
                    "other than `and`, `or`, `not` and `network`."
                )
            if name in self.roles:
                raise MathError(
                    f"{quote_text(name)} is already {add_article(self.roles[name])}, "
                    f"and cannot be {add_article(role)} too."
                )
        self.roles[name] = role
        self.locs[name] = loc
        return sympy.Symbol(name, real=True)


def add_article(role: str) -> str:
    """Returns `role` with its indefinite article."""
    return f"an {role}" if role[0] in "aeiou" else f"a {role}"
