import numpy as np
import pytest
from tests.problems import HEAT, make_problem

from pinnspec.analysis.initial_value import NotInitialValueError, analyze_initial_value_problem


def analyze_ode(source="0", domain="t: [0, 10]", conditions="t = 0: u = 1", equation="u_t = -u", files=None, extra=""):
    text = f"""
problem:
  domain: {{{domain}}}
  fields: [u]
  equations: ["{equation} + {source}"]
  conditions: {{{conditions}}}
  {extra}
"""
    return analyze_initial_value_problem(make_problem(text, files=files))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("sin(t) + exp(-t)", []),
        ("where(t > 4 and t < 4.000001, 1, 0)", [4, 4.000001]),
        ("where(abs(t - 4.1) < 1e-6, 1, 0)", [4.1 - 1e-6, 4.1, 4.1 + 1e-6]),
        ("where((t - 4.1)^2 < 1e-12, 1, 0)", [4.1 - 1e-6, 4.1 + 1e-6]),
        ("where(mod(t, 4) < 1e-6, 1, 0)", [1e-6, 4, 4 + 1e-6, 8, 8 + 1e-6]),
        ("max(sin(t), 0)", [np.pi, 2 * np.pi, 3 * np.pi]),
        ("heaviside(t - 3)*u", [3]),
        ("exp(-((t - 3.21)/1e-7)^2)", [3.21]),
        ("where(u > 0.5, 1, 0)", []),
    ],
)
def test_breakpoints_are_the_switches_and_narrow_peaks(source, expected):
    np.testing.assert_allclose(analyze_ode(source).breakpoints, expected, rtol=1e-11)


def test_breakpoints_include_table_knots_inside_the_range():
    files = {"log.csv": b"t,g\n-1,0\n2,1\n5,0\n12,3\n"}
    structure = analyze_ode("g(t)", files=files, extra="tables: {g: {file: log.csv, arguments: [t]}}")
    np.testing.assert_allclose(structure.breakpoints, [2, 5])


def test_any_coordinate_may_start_inside_its_range():
    structure = analyze_ode("sin(2*pi*x)", "x: [-3, 5]", "x = 1: [u = 1, u_x = 0]", "u_xx = -u")
    assert (structure.low, structure.start, structure.high, structure.time_orders) == (-3, 1, 5, (2,))
    assert structure.period_count == pytest.approx(8)


def test_marching_coordinate_of_a_steady_problem_is_found():
    text = HEAT.replace(" t:", " z:").replace("u_t", "u_z").replace("t = 0", "z = 0").replace("*t)", "*z)")
    assert analyze_initial_value_problem(make_problem(text.replace("boundary", "x = 0 or x = 1"))).time_index == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"domain": "x: [0, 1]", "equation": "u_xx = -u", "conditions": "x = 0: u = 0, x = 1: u = 1"}, "whole state"),
        ({"source": "integral(u, t)"}, "integral"),
        ({"domain": "t: [0, L]", "extra": "parameters: {L: [1, 2]}"}, "depends on a parameter"),
    ],
)
def test_other_problems_are_rejected_with_the_reason(options, reason):
    with pytest.raises(NotInitialValueError, match=reason):
        analyze_ode(**options)
