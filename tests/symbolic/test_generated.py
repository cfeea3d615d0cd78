"""Generated expressions, against values and derivatives that autograd computes from the same random choices."""

import contextlib
import random

import pytest
import sympy
import torch

from pinnspec.errors import InputError
from pinnspec.spec.document import load_text
from pinnspec.symbolic.build import parse_expression
from pinnspec.symbolic.latex import Typesetter
from pinnspec.symbolic.names import SymbolTable
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.syntax import parse_tree

DOCUMENT = load_text("problem: {domain: {x: [0, 1], y: [0, 1]}, fields: u, define: {lambda: 1.5}, equations: u = 0}")
X, Y = (
    torch.rand(16, generator=torch.Generator().manual_seed(i), dtype=torch.float64).requires_grad_() for i in (0, 1)
)
ZERO = 0 * (X + Y) ** 3
U = torch.sin(2 * X + Y) + X * Y**2
SUM, PRODUCT, POWER, ATOM = range(4)


def differentiate(value, coordinate):
    return torch.autograd.grad((value + ZERO).sum(), coordinate, create_graph=True)[0] + ZERO


LEAVES = {
    "x": X,
    "y": Y,
    "u": U,
    "u_x": differentiate(U, X),
    "u_yx": differentiate(differentiate(U, X), Y),
    "lambda": 1.5,
    "pi": torch.pi,
}
LEAVES |= {"2": 2, "0.3": 0.3, "7e-1": 0.7}
FORMS = [
    # The template, its precedence, the minimum precedence of each operand, and the reference function.
    ("{} + {}", SUM, [SUM, PRODUCT], torch.add),
    ("{} - {}", SUM, [SUM, PRODUCT], torch.sub),
    ("{}*{}", PRODUCT, [PRODUCT, POWER], torch.mul),
    ("{}/(2 + {}^2)", PRODUCT, [PRODUCT, ATOM], lambda a, b: a / (2 + b**2)),
    ("-{}", SUM, [PRODUCT], torch.neg),
    ("{}**3", POWER, [ATOM], lambda a: a**3),
    ("(1 + {}^2)^-0.7", POWER, [ATOM], lambda a: (1 + a**2) ** -0.7),
    ("(2 + sin({}))^tanh({})", POWER, [SUM, SUM], lambda a, b: (2 + a.sin()) ** b.tanh()),
    ("exp(cos({}))", ATOM, [SUM], lambda a: a.cos().exp()),
    ("log(1 + abs({} - 0.123))", ATOM, [SUM], lambda a: (1 + (a - 0.123).abs()).log()),
    ("sqrt(1 + erf({})^2)", ATOM, [SUM], lambda a: (1 + a.erf() ** 2).sqrt()),
    ("sigmoid({})", ATOM, [SUM], torch.sigmoid),
    ("atan2({}, 2 + cos({}))", ATOM, [SUM, SUM], lambda a, b: torch.atan2(a, 2 + b.cos())),
    ("max({}, {} + 0.011)", ATOM, [SUM, SUM], lambda a, b: torch.maximum(a, b + 0.011)),
    ("min({}, 0.456)", ATOM, [SUM], lambda a: a.clamp(max=0.456)),
    ("where({} < 0.41 or y > 0.8, {}, {})", ATOM, [SUM] * 3, lambda c, a, b: torch.where((c < 0.41) | (Y > 0.8), a, b)),
    ("diff({}, x)", ATOM, [SUM], lambda a: differentiate(a, X)),
    ("diff({}, y)", ATOM, [SUM], lambda a: differentiate(a, Y)),
]


def generate_expression(rng, depth):
    """Returns a text with minimal parentheses, its precedence, and its values."""
    if depth == 0 or rng.random() < 0.1:
        text = rng.choice(list(LEAVES))
        return text, ATOM, LEAVES[text] + ZERO
    form, precedence, min_precedences, function = rng.choice(FORMS)
    parts = [generate_expression(rng, depth - 1) for _ in min_precedences]
    texts = [
        text if operand_precedence >= min_precedence else f"({text})"
        for (text, operand_precedence, _), min_precedence in zip(parts, min_precedences, strict=True)
    ]
    return form.format(*texts), precedence, function(*(value for _, _, value in parts))


@pytest.mark.parametrize("seed", range(10))
def test_generated_expressions_match_autograd(seed):
    rng = random.Random(seed)
    for _ in range(25):
        text, _, expected = generate_expression(rng, 4)
        expression, derivatives = parse_expression(DOCUMENT, text)
        values = dict(zip(sympy.symbols("x y", real=True), (X, Y), strict=True))
        for symbol, derivative in derivatives.items():
            values[symbol] = U
            for coordinate in [X] * derivative.orders[0] + [Y] * derivative.orders[1]:
                values[symbol] = differentiate(values[symbol], coordinate)
        [actual] = Program([expression])(values, torch)
        torch.testing.assert_close(actual + ZERO, expected, rtol=1e-8, atol=1e-8, msg=text)


TOKENS = (
    "x y u u_x u_n n lambda pi e 0 1 2 -1 0.5 1e308 1e-308 99999999999 + - * / ^ ** = < >= and or not , ( ) ( ) [ ] "
    "sin( log( sqrt( exp( abs( max( where( diff( grad( div( dot( laplacian( norm( mod( atan2( cot( ² ' # @ if None"
)


@pytest.mark.parametrize("seed", range(5))
def test_random_token_sequence_parses_or_raises_input_error(seed):
    rng, success_count = random.Random(seed), 0
    for _ in range(400):
        tokens = generate_expression(rng, 2)[0].replace("(", "( ").replace(")", " )").split()
        for _ in range(rng.randint(1, 2)):
            tokens[rng.randrange(len(tokens))] = rng.choice(TOKENS.split())
        with contextlib.suppress(InputError):
            expression, _ = parse_expression(DOCUMENT, text := " ".join(tokens))
            program = Program([expression])
            assert isinstance(program(dict.fromkeys(program.symbols, 0.5))[0], float)
            latex = Typesetter(SymbolTable(DOCUMENT))(parse_tree(text))
            assert latex.count("{") == latex.count("}")
            success_count += 1
    assert 20 < success_count < 380
