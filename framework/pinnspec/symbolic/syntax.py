"""Parses mathematical text to a syntax tree with Python's grammar. No code is executed."""

import ast
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator

from pinnspec.spec.message_formatting import quote_text

MAX_LENGTH = 4_000
MAX_NESTING = 40
MAX_OPERANDS = 250
"""The maximum operand count of one sum or product."""
KEYWORDS = ("and", "or", "not")

_UNICODE_OPERATORS = str.maketrans(
    {"−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "∗": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_OPERATORS = {"^": "**", "=": "==", "&": "and", "&&": "and", "||": "or"}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>[^\W\d]\w*)
      | (?P<operator>\*\*|[<>=!]=|&&?|\|\||[-+*/^=<>(),\[\]])
      | (?P<other>\S)""",
    re.VERBOSE,
)
_HINTS = {
    "'\"′’‘“”": "Quotes and strings are not mathematics. Write a derivative as u_x or diff(u, x).",
    "|": "Write abs(x) for an absolute value, and `or` between locations.",
    "∂∇": "Write derivatives as u_x, diff(u, x), grad(u) or laplacian(u).",
    "{}\\": "Use parentheses and plain names, as in exp(-x) and u_xx, not LaTeX.",
    "%": "Write mod(a, b) for a remainder.",
    "√": "Write sqrt(x).",
    ";": "Give each equation its own entry in a list.",
}
_NESTING_MESSAGE = f"This is nested more than {MAX_NESTING} levels deep. Split it with `define`."
_ALLOWED_NODES = (
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.Compare,
    ast.Call,
    ast.Name,
    ast.Constant,
    ast.Tuple,
    ast.List,
)


class MathError(Exception):
    """An invalid expression. The caller that knows the source line converts it to an InputError."""


class ResultError(MathError):
    """An unusable result. The message is a predicate for the source expression, such as "is not finite"."""


def normalize_name(name: str) -> str:
    """Applies NFKC normalization, so that lookalikes such as the micro sign and mu are equal."""
    return unicodedata.normalize("NFKC", name)


def is_name(text: str) -> bool:
    match = _TOKEN.fullmatch(text)
    return match is not None and match.lastgroup == "name" and text not in KEYWORDS


def parse_tree(source: str | float) -> ast.expr:
    """Parses an expression, an equation or a location. The tree contains only node types in `_ALLOWED_NODES`."""
    if not isinstance(source, str):
        return ast.Constant(source)
    if len(source) > MAX_LENGTH:
        raise MathError(f"This is too long: an expression may have {MAX_LENGTH:,} characters. Split it with `define`.")
    leaves: list[ast.expr] = []
    try:
        tree = ast.parse(" ".join(_generate_python_tokens(source, leaves)), mode="eval").body
    except SyntaxError:
        raise MathError(
            f"Cannot read {quote_text(source)}: an operator or an operand is missing or misplaced."
        ) from None
    except (RecursionError, MemoryError):
        raise MathError(_NESTING_MESSAGE) from None
    return _restore_leaves(tree, leaves, 0)


def format_tree(node: ast.expr) -> str:
    """Formats a tree in the spec's syntax."""
    text = ast.unparse(node).replace(" ** ", "^").replace(" * ", "*").replace(" / ", "/")
    return text.replace(" == ", " = ")


def flatten_operands(node: ast.BinOp) -> list[tuple[ast.operator, ast.expr]]:
    """Flattens a sum or product into (preceding operator, operand) pairs, from left to right."""
    operator_types = (ast.Add, ast.Sub) if isinstance(node.op, (ast.Add, ast.Sub)) else (ast.Mult, ast.Div)
    return [
        (operator_types[0](), (chain := _collect_left_chain(node, operator_types))[-1].left),
        *((link.op, link.right) for link in chain[::-1]),
    ]


def split_comparisons(node: ast.Compare) -> list[tuple[ast.expr, ast.cmpop, ast.expr]]:
    """Splits `a < b < c` into `a < b` and `b < c`."""
    return list(zip([node.left, *node.comparators], node.ops, node.comparators, strict=False))


def split_equalities(node: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """Returns the sides of each equation: `u = v = 0`, `u = 0, v = 0` and `u = 0 and v = 0` contain two each."""
    if (
        isinstance(node, (ast.Tuple, ast.List))
        and node.elts
        and all(isinstance(element, ast.Compare) for element in node.elts)
    ):
        return [pair for part in node.elts for pair in split_equalities(part)]
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [pair for part in node.values for pair in split_equalities(part)]
    if not isinstance(node, ast.Compare):
        raise MathError(f"{quote_text(format_tree(node))} is not an equation. Write it as `left = right`.")
    if not all(isinstance(op, ast.Eq) for op in node.ops):
        raise MathError(f"{quote_text(format_tree(node))} is an inequality, and only equations can be imposed.")
    return [(side, node.comparators[-1]) for side in [node.left, *node.comparators[:-1]]]


def _collect_left_chain(node: ast.BinOp, operator_types: tuple[type, ...]) -> list[ast.BinOp]:
    links = [node]
    while isinstance(left := links[-1].left, ast.BinOp) and isinstance(left.op, operator_types):
        links.append(left)
    return links


def _generate_python_tokens(source: str, leaves: list[ast.expr]) -> Iterator[str]:
    """Yields Python tokens. Names and numbers are moved to `leaves`, out of reach of Python's lexer."""
    text = re.sub(
        "⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda match: f"^{match[0].translate(_SUPERSCRIPTS)}", source.translate(_UNICODE_OPERATORS)
    )
    matches = list(_TOKEN.finditer(text))
    for match in matches:
        if match.lastgroup == "other":
            hint = next((f" {hint}" for characters, hint in _HINTS.items() if match[0] in characters), "")
            raise MathError(f"{quote_text(match[0])} has no meaning in {quote_text(source)}.{hint}")
    if not matches:
        raise MathError("The expression is empty.")
    _validate_punctuation(text)
    previous = ""
    after_value = False
    for match in matches:
        token = match[0].lower() if match[0] in ("AND", "OR", "NOT") else match[0]
        is_leaf = match.lastgroup != "operator" and token not in KEYWORDS
        if after_value and (is_leaf or token == "[" or (token == "(" and not is_name(previous))):
            raise MathError(
                f"An operator is missing between {quote_text(previous)} and {quote_text(token)}. Write * to multiply."
            )
        if is_leaf:
            leaves.append(
                ast.Name(normalize_name(token)) if match.lastgroup == "name" else ast.Constant(_parse_number(token))
            )
        yield f"_{len(leaves) - 1}" if is_leaf else _OPERATORS.get(token, token)
        previous = token
        after_value = is_leaf or token in ")]"


def _validate_punctuation(text: str) -> None:
    depths = list(itertools.accumulate((character in "([") - (character in ")]") for character in text))
    if depths[-1] or min(depths) < 0:
        raise MathError(f"The brackets in {quote_text(text)} do not pair up.")
    if max(depths) > MAX_NESTING:
        raise MathError(_NESTING_MESSAGE)
    if any(not depths[comma.start()] for comma in re.finditer(r"(?<=\d),\d", text)):
        raise MathError(
            f"{quote_text(text)} has a comma between digits. "
            "Write decimals with a point, a vector as [a, b], and `or` between locations."
        )


def _parse_number(token: str) -> float:
    value = float(token)
    if not math.isfinite(value):
        raise MathError(f"The number {quote_text(token)} is too large.")
    return int(value) if token.isdigit() and value < 2**53 else value


def _restore_leaves(node: ast.expr, leaves: list[ast.expr], depth: int) -> ast.expr:
    """Substitutes `leaves` back into the tree, and validates its node types and depth."""
    if depth > MAX_NESTING:
        raise MathError(_NESTING_MESSAGE)
    if not isinstance(node, _ALLOWED_NODES) or (isinstance(node, ast.Call) and node.keywords):
        raise MathError("An operand is missing before * or ^.")
    if isinstance(node, ast.Name):
        return leaves[int(node.id[1:])]
    parts: list[ast.AST] = [node]
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Pow):
        parts = [*_collect_left_chain(node, (ast.Add, ast.Sub, ast.Mult, ast.Div))]
        if len(parts) >= MAX_OPERANDS:
            raise MathError(f"A sum or product may have {MAX_OPERANDS} terms. Split this one with `define`.")
    for part in parts:
        for key, value in ast.iter_fields(part):
            if isinstance(value, list):
                setattr(
                    part,
                    key,
                    [
                        _restore_leaves(item, leaves, depth + 1) if isinstance(item, ast.expr) else item
                        for item in value
                    ],
                )
            elif isinstance(value, ast.expr) and not (key == "left" and part is not parts[-1]):
                setattr(part, key, _restore_leaves(value, leaves, depth + 1))
    return node
