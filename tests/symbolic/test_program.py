import math
import pickle
import warnings

import numpy as np
import pytest
import sympy
import torch

from pinnspec.symbolic import functions
from pinnspec.symbolic.program import Program

x, y = sympy.symbols("x y", real=True)
X, Y = np.array([-0.7, -0.2, 0.3, 0.9]), np.array([0.4, 1.3, 0.1, 2.0])

SMOOTH = "sin cos tan cot sec csc asin acos atan sinh cosh tanh coth sech csch asinh atanh exp erf erfc"
EXPRESSIONS = [getattr(sympy, name)(x) * y for name in SMOOTH.split()] + [
    sympy.sqrt(2) * x - y / 3,
    x**3 - 1 / y**2 + y**1.5 - y**x + 2**x + x**11,
    -x - y,
    x / (y * (1 + x**2)),
    sympy.log(y) + sympy.acosh(1 + y) + sympy.atan2(x, y) + sympy.atan2(1, x),
    sympy.Abs(x) * y + sympy.Max(x, 0, y - 1) + sympy.Min(x, 0.1),
    sympy.Piecewise((x**2, (x > 0) & (y < 1)), (y, (x < -0.5) | (y > 1.5)), (3, True)),
]


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=str)
def test_values_and_derivatives_match_sympy(expression):
    expressions = [expression, expression.diff(x), expression.diff(x, 2), expression.diff(y)]
    expected = [[float(e.subs({x: a, y: b})) for a, b in zip(X, Y, strict=True)] for e in expressions]
    program = Program(expressions)
    for xp, array in ((np, np.array), (torch, torch.tensor)):
        results = program({x: array(X), y: array(Y)}, xp)
        np.testing.assert_allclose([np.broadcast_to(r, 4) for r in results], expected, rtol=1e-12, atol=1e-14)


def test_result_without_array_input_is_python_scalar():
    program = Program([2, sympy.pi * sympy.sin(y), sympy.true, y > 0, 1 / (y - 0.5), x])
    *scalars, array = program({x: torch.ones(2), y: 0.5}, torch)
    assert scalars == [2.0, pytest.approx(math.pi * math.sin(0.5)), True, True, math.inf]
    assert [type(value) for value in scalars] == [float, float, bool, bool, float]
    assert array.shape == (2,)
    assert program.symbols == (x, y)


def test_conditions_return_booleans():
    [mask] = Program([~((x > 0) & (y < 1)) & sympy.Ne(y, 2)])({x: X, y: Y})
    assert mask.tolist() == [True, True, False, False]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_dtype_and_device_are_preserved(dtype):
    expressions = [functions.where(x > 0, 1, 2), functions.where(y > 0, x, 2), functions.Max(x, 0), sympy.Heaviside(x)]
    values = {x: torch.ones(3, dtype=dtype), y: 1.0}
    with torch.device("meta"):  # A tensor made on the default device could not be mixed with these.
        results = Program(expressions)(values, torch)
    assert {(result.dtype, result.device.type) for result in results} == {(dtype, "cpu")}


def test_inactive_branch_keeps_gradients_finite():
    value = torch.tensor([-1.0, 0.0, 4.0], requires_grad=True)
    [result] = Program([functions.where(x > 0, sympy.sqrt(x) + sympy.log(x) / x, -x)])({x: value}, torch)
    [gradient] = torch.autograd.grad(result.sum(), value)
    np.testing.assert_allclose(gradient, [-1, -1, 0.25 + (1 - math.log(4)) / 16], rtol=1e-6)


def test_invalid_operands_emit_no_warning():
    with warnings.catch_warnings(action="error"):
        results = Program([sympy.log(x), 1 / (x + 1), sympy.exp(-1000 * x), x**0.3])({x: np.array([-1.0])})
    np.testing.assert_equal(np.concatenate(results), [np.nan, np.inf, np.inf, np.nan])


def test_common_subexpressions_are_computed_once():
    class CountingArray(np.ndarray):
        sine_count = 0

        def __array_ufunc__(self, ufunc, method, *inputs):
            CountingArray.sine_count += ufunc is np.sin
            return ufunc(*map(np.asarray, inputs)).view(CountingArray)

    Program([sympy.sin(x) ** 2 + sympy.sin(x), sympy.cos(sympy.sin(x))])({x: X.view(CountingArray)})
    assert CountingArray.sine_count == 1


def test_program_can_be_exported_and_pickled():
    program = Program([functions.where(x > 0, sympy.sqrt(x), 2) + functions.Max(x, 0.5) * sympy.erf(x)])

    class Module(torch.nn.Module):
        def forward(self, value):
            return program({x: value}, torch)[0]

    exported = torch.export.export(Module(), (torch.tensor(Y),)).module()
    np.testing.assert_allclose(exported(torch.tensor(X)), pickle.loads(pickle.dumps(program))({x: X})[0])
