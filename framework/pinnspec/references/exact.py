"""A reference given as a formula for each field."""

from collections.abc import Mapping

import numpy as np
import sympy

from pinnspec.errors import InputError
from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.region import Geometry
from pinnspec.references.base import ContinuousReference, Values
from pinnspec.spec.document import Document
from pinnspec.spec.message_formatting import format_choices, format_list, quote_text
from pinnspec.symbolic.build import parse_complex_expression, parse_expression
from pinnspec.symbolic.syntax import normalize_name
from pinnspec.symbolic.system import System


class Exact(ContinuousReference):
    """`expressions` maps each field index to its formula, in coordinates and parameters only."""

    def __init__(
        self, document: Document, texts: Mapping[str, str | float], system: System, geometry: Geometry
    ) -> None:
        super().__init__(geometry)
        fields = [field.symbol.name for field in system.fields]
        inputs = {axis.symbol for axis in system.coordinates} | {parameter.symbol for parameter in system.parameters}
        self.expressions: dict[int, sympy.Expr] = {}
        for source_name, text in texts.items():
            loc = ("problem", "reference", "exact", source_name)
            name = normalize_name(source_name)
            if f"re({name})" in fields:
                names = [f"re({name})", f"im({name})"]
                expressions = list(parse_complex_expression(document, text, loc))
            elif name in fields:
                names = [name]
                expressions = [parse_expression(document, text, loc)[0]]
            else:
                message = f"{quote_text(name)} is not a field.{format_choices(name, fields)}"
                raise InputError(document.make_diagnostic(loc, message))
            if invalid_names := sorted(map(str, sympy.Tuple(*expressions).free_symbols - inputs)):
                message = "An exact reference may use coordinates, parameters and constants"
                raise InputError(document.make_diagnostic(loc, f"{message}, not {format_list(invalid_names)}."))
            self.expressions |= zip(map(fields.index, names), expressions, strict=True)
        self._evaluator = ExpressionEvaluator(system, list(self.expressions.values()))

    def evaluate_at(self, x: np.ndarray, parameters: np.ndarray) -> Values:
        return dict(zip(self.expressions, self._evaluator(parameters, x).T, strict=True))
