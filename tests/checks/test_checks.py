"""Problems that must be rejected, problems that must get a warning, and well-posed ones that must get neither."""
# ruff: noqa: E501

import re

import pytest

from pinnspec.checks import check
from pinnspec.errors import InputError
from pinnspec.problem.problem import build_problem
from pinnspec.spec.document import load, load_text
from pinnspec.spec.examples import find_examples

T = "domain: {t: [0, 1]}"
X = "domain: {x: [0, 1]}"
XT = "domain: {x: [0, 1], t: [0, 1]}"
XY = "domain: {x: [0, 1], y: [0, 1]}"
XYT = "domain: {x: [0, 1], y: [0, 1], t: [0, 1]}"
HOLE = f"{XY}; shapes: {{hole: {{kind: ball, center: [0.5, 0.5], radius: 0.2}}}}"
HEAT = f"{XT}; fields: u; equations: u_t = u_xx"
WAVE = f"{XT}; fields: u; equations: u_tt = u_xx"
LAPLACE = f"{XY}; fields: u; equations: laplacian(u) = 0"
SINE = "t = 0: u = sin(pi*x); boundary: u = 0"
FLOW = (
    f"{XYT}; fields: [u, v, p]; equations: [u_t + u*u_x + v*u_y = laplacian(u) - p_x, "
    "v_t + u*v_x + v*v_y = laplacian(v) - p_y, u_x + v_y = 0]"
)
READINGS = b"x,t,u\n0.2,0.1,0.3\n0.5,0.5,0.2\n0.7,0.9,0.1\n"


def make_document(problem, conditions="", overrides=()):
    """The spec with these entries, a line each."""
    lines = ["problem:", *(f"  {entry}" for entry in problem.split("; "))]
    lines += ["  conditions:", *(f"    {entry}" for entry in conditions.split("; "))]
    return load_text("\n".join(lines), files={"readings.csv": READINGS}, overrides=overrides)


def format_exact_reference(formula):
    return f"reference: {{exact: {{u: '{formula}'}}}}"


# fmt: off
REJECTED_CASES = {
    "no inflow": (f"{XT}; fields: u; equations: u_t + u_x = 0", "t = 0: u = x", "into the region near x = 0,"),
    "second inflow": (
        f"{XYT}; fields: u; equations: u_t + u_x + 2*u_y = u^2",
        "t = 0: u = 0; x = 0: u = t",
        "into the region near .*y = 0,",
    ),
    "inflow backwards in time": (
        f"{XT}; fields: u; equations: u_t + u_x = 0",
        "t = 1: u = x; x = 0: u = 1 - t",
        "into the region near x = 1,",
    ),
    # Places
    "slice past the end": (HEAT, "t = 2: u = 1; boundary: u = 0", "`t = 2`.*t runs from 0 to 1"),
    "one empty part of a union": (HEAT, "t = 0: u = x; x = 0 or x = 2: u = x", "`x = 2`"),
    "empty part of a face": (LAPLACE, "boundary: u = x; y = 1 and x > 3: u = x", "x > 3"),
    "slice empty for some parameters": ("domain: {x: [0, L]}; parameters: {L: {range: [1, 3]}}; fields: u; equations: u_x = u", "x = 2: u = 1", "`x = 2` when L"),
    "point in a hole": (f"{HOLE}; region: not hole; fields: u; equations: laplacian(u) = 1", "boundary: u_n = 1; x = 0.5 and y = 0.5: u = 0", "No point"),
    "shape left out of the region": (f"{HOLE}; fields: u; equations: laplacian(u) = 0", "walls: u = 0; hole: u = 1", "not part of `region`"),
    "boundary of a ring": (f"{HEAT}; periodic: x", SINE, "Periodic ends are no boundary"),
    "boundary of time": (f"{T}; fields: u; equations: u_t = u", "boundary: u = 1", "only time"),
    "empty region": (f"{XY}; shapes: {{big: {{kind: ball, center: [0, 0], radius: 5}}}}; region: not big; fields: u; equations: u = x", "", "region is empty"),
    "corners out of turn": (f"{LAPLACE}; shapes: {{p: {{kind: polygon, vertices: [[0, 0], [1, 0], [0, 1], [1, 1]]}}}}; region: p", "boundary: u = x", "vertices 2 and 4 cross"),
    "normal inside": (LAPLACE, "boundary: u = x; x = 0.5: u_n = 1", "normal"),
    # Contradictions
    "two values": (HEAT, "t = 0: [u = sin(pi*x), u = 0]; boundary: u = 0", "contradict"),
    "one place spelt two ways": (HEAT, f"{SINE}; t=0: u = 0", "contradict"),
    "a face meant as an exception": (LAPLACE, "boundary: u = 0; y = 1: u = 1", "contradict"),
    "overlapping parts": (LAPLACE, "x = 0 or x = 1 or y = 0: u = 0; y = 1 and x < 0.6: u = 0; y = 1 and x > 0.4: u = 1", "contradict"),
    "normal against slope": (f"{X}; fields: u; equations: u_xx = u", "x = 0: [u_n = 1, u_x = 1]", "contradict"),
    "slope along the slice": (WAVE, "t = 0: [u = sin(pi*x), u_x = 0]; boundary: u = 0", "contradict"),
    "three at once": (f"{T}; fields: [u, v]; equations: [u_t = v, v_t = u]", "t = 0: [u = 0, v = 0, u + v = 1]", "contradict"),
    "nonlinear": (HEAT, "t = 0: [u = 2, u^4 = 1]; boundary: u_n = 0", "contradict"),
    "tiny data": (HEAT, "t = 0: [u = 1e-12*sin(pi*x), u = 0]; boundary: u = 0", "contradict"),
    "large offset": (HEAT, "t = 0: [u = 300, u = 300.1]; boundary: u_n = 0", "contradict"),
    "point on a face": (LAPLACE, "boundary: u = 0; x = 0 and y = 0.5: u = 1", "contradict"),
    "hole and boundary": (f"{HOLE}; region: not hole; fields: u; equations: laplacian(u) = 0", "boundary: u = 0; hole: u = 1", "contradict"),
    "periodic ends": (f"{X}; periodic: x; fields: u; equations: u_xx = u", "x = 0: u = 0; x = 1: u = 1", "contradict"),
    "velocity for a first-order equation": (f"{XT}; fields: u; equations: u_t + u*u_x = u_xx", "t = 0: [u = sin(pi*x), u_t = 0]; boundary: u = 0", "contradict"),
    "inconsistent algebraic value": (f"{T}; fields: [u, v]; equations: [u_t = v, u + v = 1]", "t = 0: [u = 1, v = 1]", "contradict"),
    "against a constraint": (f"{X}; fields: [{{name: u, constraint: u = x*network}}]; equations: u_x = u + 1", "x = 0: u = 1", "contradict"),
    "against positivity": (f"{T}; fields: [{{name: u, positive: true}}]; equations: u_t = u", "t = 0: u = -1", "contradicts `positive`"),
    # Missing conditions
    "no initial value": (HEAT, "boundary: u = 0", "initial condition is missing.*`u`"),
    "start of a steep nonlinear law": (f"{T}; fields: u; equations: u_t = sqrt(u - 5)", "", "initial condition is missing"),
    "thin strip with an open side": ("domain: {x: [0, 1], y: [0, 1e-3]}; fields: u; equations: laplacian(u) = 1", "y = 0 or y = 1e-3 or x = 0: u = 0", "missing near x = 1"),
    "velocity put on the boundary": (WAVE, "t = 0: u = sin(pi*x); boundary: [u = 0, u_t = 0]", "`u_t` at"),
    "second species with open ends": (f"{XT}; fields: [u, v]; equations: [u_t = u_xx - v, v_t = v_xx + u]", "t = 0: u = v = 1; boundary: u_n = 0", "the equations need 2"),
    "no velocity": (WAVE, SINE, r"`u_t` at `t = 0`"),
    "no displacement": (WAVE, "t = 0: u_t = sin(pi*x); boundary: u = 0", "Give `u` at"),
    "the value twice": (f"{T}; fields: u; equations: u_tt = -u", "t = 0: [u = 1, 2*u = 2]", "`u_t`"),
    "third order": (f"{T}; fields: u; equations: u_ttt = u", "t = 0: [u = 1, u_t = 0]", "`u_tt`"),
    "second species": (f"{XT}; fields: [u, v]; equations: [u_t = u_xx - u*v, v_t = v_xx + u*v]", "t = 0: u = 1; boundary: [u_n = 0, v_n = 0]", "Give `v`"),
    "uncoupled field": (f"{T}; fields: [u, v]; equations: [u_t = -u, v_t = u - v]", "t = 0: u = 1; t = 1: u = exp(-1)", "Give `v`"),
    "half of the start": (HEAT, "t = 0 and x < 0.5: u = 1; boundary: u_n = 0", r"missing near x = 0\.[5-9]"),
    "start at one point": (HEAT, "t = 0 and x = 0.5: u = 1; boundary: u_n = 0", "initial condition is missing"),
    "flow with no start": (FLOW, "boundary: [u = y, v = 0]; x = 0.5 and y = 0.5: p = 0", "initial condition is missing"),
    "constraint without velocity": (f"{T}; fields: [{{name: u, constraint: u = 1 + t*network}}]; equations: u_tt = -u", "", "`u_t`"),
    "beam short of a condition": (f"{X}; fields: u; equations: u_xxxx = 1", "boundary: u = 0; x = 0: u_x = 0", "boundary condition is missing"),
    "rod with an open end": (HEAT, "t = 0: u = x; x = 0: u = 0", "boundary condition is missing near x = 1"),
    "bare hole": (f"{HOLE}; region: not hole; fields: u; equations: laplacian(u) = 0", "walls: u = x", "boundary condition is missing"),
    "plate with one condition": (f"{XY}; fields: u; equations: laplacian(laplacian(u)) = 1", "boundary: u = 0", "needs 2"),
    # Undetermined fields
    "field in no equation": (f"{XT}; fields: [u, v]; equations: u_t = u_xx", SINE, "No equation determines the field `v`"),
    "coefficient with no data": (f"{XT}; fields: [u, k]; equations: u_t = k*u_xx", SINE, "`u` and `k` share 1 equation"),
    "no continuity": (FLOW.replace(", u_x + v_y = 0", ""), "t = 0: [u = y, v = 0]; boundary: [u = y, v = 0]", "`p` share 2"),
    "pasted twice": (f"{T}; fields: [u, v]; equations: [u_t = v, v = u_t]", "t = 0: u = 1", "share 1 equation"),
    "idle unknown": (f"{HEAT}; unknowns: {{D: 1}}; data: readings.csv", SINE, "unknown `D`"),
    # Jumps
    "product rule by hand": (f"{X}; fields: u; define: {{k: 1 + heaviside(x - 0.3)}}; equations: k*u_xx + k_x*u_x = 1", "boundary: u = 0", "jump"),
    "phase change": (f"{XT}; fields: u; equations: u_t = div(where(u < 273, 2, 0.6)*grad(u))", "t = 0: u = 280; boundary: u = 260", "jump"),
    "sudden mass": (f"{T}; fields: u; equations: diff(where(t < 0.5, 1, 2)*u, t) = 1", "t = 0: u = 0", "jump"),
    # References
    "wrong rate": (f"{HEAT}; {format_exact_reference('exp(-10*t)*sin(pi*x)')}", SINE, "reference does not satisfy `u_t"),
    "wrong amplitude": (f"{HEAT}; {format_exact_reference('1.01*exp(-pi^2*t)*sin(pi*x)')}", SINE, "reference.*`t = 0`"),
    "wrong boundary": (f"{X}; fields: u; equations: u_xx = 0; {format_exact_reference('x')}", "x = 0: u = 0; x = 1: u_n = -1", "reference.*u_n"),
    "wrong by a degree in kelvin": (f"{X}; fields: u; equations: u_xx = 0; {format_exact_reference('300 + 11*x')}", "x = 0: u = 300; x = 1: u = 310", "reference"),
    "wrong in tiny units": (f"domain: {{x: [0, 1e-6]}}; fields: u; equations: 1e-9*u_xx = 1e-9; {format_exact_reference('x*(x - 1e-6)')}", "boundary: u = 0", "reference"),
    "wrong narrow peak": (f"{XY}; fields: u; define: {{r: (x - 0.3)^2 + (y - 0.6)^2}}; equations: laplacian(u) = laplacian(exp(-4000*r)); {format_exact_reference('exp(-4400*r)')}", "boundary: u = 0", "reference"),
    "right for one parameter value": (f"{XT}; fields: u; parameters: {{D: [1, 2]}}; equations: u_t = D*u_xx; {format_exact_reference('exp(-pi^2*t)*sin(pi*x)')}", SINE, "reference"),
    "not periodic": (f"{XT}; periodic: x; fields: u; equations: u_t + u_x = 0; {format_exact_reference('sin(x - t)')}", "t = 0: u = sin(x)", "periodicity"),
    "not finite": (f"{X}; fields: u; equations: u_x = u; {format_exact_reference('sqrt(x - 0.5)')}", "x = 0: u = 1", "not finite"),
    "against the constraint": (f"{X}; fields: [{{name: u, constraint: u = 1 + x*network}}]; equations: u_x = u; {format_exact_reference('2*exp(x)')}", "", "reference"),
    "wrong whatever the unknown": (f"{XT}; fields: u; unknowns: {{D: 1}}; data: readings.csv; equations: u_t = D*u_xx; {format_exact_reference('exp(-t^2)*sin(pi*x)')}", SINE, "reference"),
}

WARNING_CASES = {
    "hot rod, cold ends": (HEAT, "t = 0: u = 1; boundary: u = 0", "disagree where they meet"),
    "lid": (LAPLACE, "y = 1: u = 1; y = 0 or x = 0 or x = 1: u = 0", "disagree where they meet, at x = [01], y = 1"),
    "slope at a corner": (HEAT, "t = 0: u = x; boundary: u_n = 0", "disagree"),
    "pin in the lid's corner": (FLOW, "t = 0: [u = 0, v = 0]; y = 1: [u = t, v = 0]; x = 0 or x = 1 or y = 0: [u = 0, v = 0]; x = 0 and y = 1: p = 0", "disagree"),
    "start that does not repeat": (f"{HEAT}; periodic: x", "t = 0: u = x", "across the periodic ends of `x`"),
    "source that does not repeat": (f"{X}; periodic: x; fields: u; equations: u_xx - u = x", "", "periodic ends"),
    "pure Neumann": (f"{XY}; fields: u; equations: laplacian(u) = cos(pi*x)", "boundary: u_n = 0", "`u` is fixed only up to a constant,"),
    "pure Neumann on a line": (f"{X}; fields: u; equations: u_xx = cos(pi*x)", "boundary: u_n = 0", "up to a constant"),
    "antiderivative": (f"{X}; fields: u; equations: u_x = x", "", "up to a constant"),
    "free pressure": (FLOW, "t = 0: [u = y, v = 0]; boundary: [u = y, v = 0]", "`p` is fixed only up to a constant at each time"),
    "regularity for a condition": (f"{X}; fields: u; equations: u_xx + u_x/x = 1", "x = 1: u = 0", "something else stands in"),
    "Legendre": ("domain: {x: [-1, 1]}; fields: u; equations: (1 - x^2)*u_xx - 2*x*u_x + 6*u = 0", "x = 1: u = 1", "something else stands in"),
    "sideways heat": (HEAT, "x = 0: [u = sin(t), u_x = 0]", "something else stands in"),
    "nonlinear flow": (f"{XT}; fields: u; equations: u_t + u*u_x = 0", "t = 0: u = x", "No condition holds on the boundary"),
    "open outflow": (FLOW, "t = 0: [u = 1, v = 0]; x = 0 or y = 0 or y = 1: [u = 1, v = 0]; x = 1 and y = 0.5: p = 0", "No condition holds"),
    "eigenvalue": (f"{X}; fields: u; unknowns: {{k: 9}}; equations: u_xx + k*u = 0", "boundary: u = 0; x = 0: u_x = 1", "no `data`"),
    "nothing but zero": (f"{X}; fields: u; equations: u_xx + pi^2*u = 0", "boundary: u = 0", "Zero satisfies"),
    "undefined data": (f"{X}; fields: u; equations: u_x = sqrt(x - 0.5)", "x = 0: u = 0", "not finite at x"),
    "idle parameter": (f"{HEAT}; parameters: {{a: [0, 1]}}", SINE, "Nothing depends on the parameter `a`"),
    "cut-off tails": (f"domain: {{x: [-3, 3]}}; fields: u; equations: u_xx = (4*x^2 - 2)*exp(-x^2); {format_exact_reference('exp(-x^2)')}", "boundary: u = 0", "only nearly"),
    "value and flux all round": (LAPLACE, "boundary: [u = 0, u_n = 1]", "more conditions than the 1"),
    "kinked constraint": (f"{X}; fields: [{{name: u, constraint: 'u = min(x, 1 - x)*network'}}]; equations: u_xx = 1", "", r"kink or a jump at x = 0\.5"),
    "forgotten region": (f"{HOLE}; fields: u; equations: laplacian(u) = 1", "boundary: u = 0", "`hole` is not in `region`"),
    "both ends of time": (HEAT, f"{SINE}; t = 1: u = 0", "2 conditions along t, and the equations take 1"),
    "one velocity left to continuity": (FLOW, "t = 0: u = y; boundary: [u = y, v = 0]", "No initial condition holds `v`"),
    "switch at an interface": (f"{X}; fields: [u, v]; equations: diff(where(x < 0.5, u_x, 2*v_x), x) = 1", "x = 0: u = 0; x = 1: v = 0; x = 0.5: [u = v, u_x = 2*v_x]", "may be too few"),
    "one equation, switched": (f"{X}; fields: [u, v]; equations: where(x < 0.5, u_xx, 2*v_xx) = 1", "x = 0: u = 0; x = 1: v = 0; x = 0.5: [u = v, u_x = 2*v_x]", "may be too few"),
}

WELL_POSED_CASES = {
    "flow": (FLOW, "t = 0: [u = y, v = 0]; boundary: [u = y, v = 0]; x = 0 and y = 0: p = 0"),
    "wave as a system": (f"{XT}; fields: [u, v]; equations: [u_t = v, v_t = u_xx]", "t = 0: [u = sin(pi*x), u_t = 0]; boundary: u = 0"),
    "heat with a flux": (f"{XT}; fields: [u, q]; equations: [u_t = q_x, q = u_x]", SINE),
    "stream function": (f"{XYT}; fields: [s, w]; equations: [laplacian(s) = -w, w_t + s_y*w_x - s_x*w_y = laplacian(w)]", "t = 0: w = 1; boundary: [s = 0, s_n = 0]"),
    "Cahn-Hilliard": (f"{XT}; fields: [c, m]; equations: [c_t = m_xx, m = c^3 - c - c_xx]", "t = 0: c = cos(pi*x); boundary: [c_n = 0, m_n = 0]"),
    "pendulum of index 3": (f"{T}; fields: [x, y, f]; equations: [x_tt = -f*x, y_tt = -f*y - 9.8, x^2 + y^2 = 1]", "t = 0: [x = 0.6, y = -0.8, x_t = 0, y_t = 0]"),
    "Robertson": (f"{T}; fields: [a, b, c]; equations: [a_t = -0.04*a + 1e4*b*c, b_t = 0.04*a - 1e4*b*c - 3e7*b^2, a + b + c = 1]", "t = 0: [a = 1, b = 0]"),
    "consistent algebraic value": (f"{T}; fields: [u, v]; equations: [u_t = v, u^2 + v^2 = 1]", "t = 0: [u = 0.7071, v = 0.7071]"),
    "more equations than fields": (f"{XT}; fields: [u, v]; equations: [u_t = v_x, v_t = u_x, u_tt = u_xx]; periodic: x", "t = 0: [u = sin(2*pi*x), v = 0]"),
    "two-point problem in time": (f"{T}; fields: u; equations: u_tt = -u", "t = 0: u = 0; t = 1: u = 1"),
    "both conditions on one field": (f"{T}; fields: [u, v]; equations: [u_t = v, v_t = -u]", "t = 0 or t = 1: u = 1"),
    "optimal control": (f"{XT}; fields: [u, p]; equations: [u_t = u_xx - p, -p_t = p_xx + u]", "t = 0: u = sin(pi*x); t = 1: p = 0; boundary: u = p = 0"),
    "final-time data": (f"{XT}; fields: u; equations: u_t + u_xx = 0", "t = 1: u = sin(pi*x); boundary: u = 0"),
    "start in two parts": (HEAT, "t = 0 and x < 0.5: u = x; t = 0 and x >= 0.5: u = 1 - x; boundary: u = 0"),
    "periodic in time": (f"{XT}; periodic: t; fields: u; equations: u_t = u_xx + sin(2*pi*t)", "boundary: u = 0"),
    "flow that turns": (f"{XT}; fields: u; equations: u_t + (1 - 2*t)*u_x = 0", "t = 0: u = x; boundary: u = x - t + t^2"),
    "inflow at rest": (f"{XYT}; fields: u; equations: u_t + u_x + y*u_y = 0", "t = 0: u = x; x = 0: u = -t"),
    "inflow only": (f"{XT}; fields: u; equations: u_t + u_x = 0", "t = 0: u = x; x = 0: u = -t"),
    "time under another name": ("domain: {x: [0, 1], s: [0, 1]}; fields: u; equations: u_ss = u_xx", "s = 0: [u = sin(pi*x), u_s = 0]; x = 0 or x = 1: u = 0"),
    "parabolic in space": (f"{XY}; fields: u; equations: u_y = u_xx", "y = 0: u = sin(pi*x); x = 0 or x = 1: u = 0"),
    "axis of symmetry": ("domain: {r: [0, 1], t: [0, 1]}; fields: u; equations: u_t = u_rr + u_r/r", "t = 0: u = 1 - r^2; r = 1: u = 0"),
    "axis kept just outside": ("domain: {r: [0.001, 1], t: [0, 1]}; fields: u; equations: u_t = u_rr + u_r/r", "t = 0: u = 1 - r^2; r = 1: u = 0"),
    "poles of a sphere": ("domain: {a: [0, pi], t: [0, 1]}; fields: u; equations: u_t = diff(sin(a)*u_a, a)/sin(a)", "t = 0: u = cos(a)"),
    "curvature as an output": (f"{XT}; fields: [u, w]; equations: [u_t = u_xx, w = u_xx]", SINE),
    "degenerate end": (f"{XT}; fields: u; equations: u_t = x^2*u_xx", "t = 0: u = x; x = 1: u = 1"),
    "initial values in x": (f"{X}; fields: u; equations: u_xx = -u", "x = 0.5: [u = 1, u_x = 0]"),
    "Blasius": ("domain: {x: [0, 10]}; fields: f; equations: 2*f_xxx + f*f_xx = 0", "x = 0: [f = 0, f_x = 0]; x = 10: f_x = 1"),
    "interval as a shape": (f"{X}; shapes: {{rod: {{kind: ball, center: 0.5, radius: 0.25}}}}; region: rod; fields: u; equations: u_xx = 1", "rod: u = 0"),
    "simply supported plate": (f"{XY}; fields: u; equations: laplacian(laplacian(u)) = 1", "boundary: [u = 0, laplacian(u) = 0]"),
    "clamped plate": (f"{XY}; fields: u; equations: laplacian(laplacian(u)) = 1", "boundary: [u = 0, u_n = 0]"),
    "same thing twice": (HEAT, f"{SINE}; x = 1: u = sin(pi*x)"),
    "all but one face": (LAPLACE, "boundary and not y = 1: u = 0; y = 1: u = sin(pi*x)"),
    "all but the hole": (f"{HOLE}; region: not hole; fields: u; equations: laplacian(u) = 0", "boundary and not hole: u = 0; hole: u = 1"),
    "Robin with a tiny length": (f"{X}; fields: u; equations: u_xx = u", "x = 0: [u = 1, u + 1e-12*u_x = 0]"),
    "kinked start": (HEAT, "t = 0: u = max(0.25 - abs(x - 0.5), 0); boundary: u = 0"),
    "switched source": (f"{X}; fields: u; equations: u_xx = where(x < 0.5, 1, -1)", "boundary: u = 0"),
    "jump outside the derivative": (f"{XT}; fields: u; equations: where(x < 0.5, 1, 9)*u_t = u_xx", SINE),
    "flux form": (f"{XY}; fields: [u, q1, q2]; equations: ['where(y < 0.5, 1, 400)*grad(u) = [q1, q2]', 'div([q1, q2]) = 1']", "boundary: u = 0"),
    "kinked coefficient": (f"{X}; fields: u; equations: diff((1 + abs(x - 0.5))*u_x, x) = 1", "boundary: u = 0"),
    "continuous where": (f"{X}; fields: u; equations: diff(where(x < 0.5, 1, 2*x)*u_x, x) = 1", "boundary: u = 0"),
    "jump across the derivative": (f"{XT}; fields: u; equations: u_t = diff(where(t < 0.5, 1, 2)*u_x, x)", SINE),
    "jump outside the box": (f"{X}; fields: u; equations: diff(where(x > 0, 1, 2)*u_x, x) = 1", "boundary: u = 0"),
    "jump on the region's edge": (f"{HOLE}; region: not hole; fields: u; equations: div(where((x - 0.5)^2 + (y - 0.5)^2 < 0.04, 9, 1)*grad(u)) = 1", "boundary: u = 0"),
    "jump in a parameter": (f"{X}; parameters: {{a: [0, 1]}}; fields: u; equations: diff(where(a < 0.5, 1, 2)*u_x, x) = 1", "boundary: u = 0"),
    "power-law fluid": (f"{X}; fields: u; equations: diff(sign(u_x)*abs(u_x)^0.2, x) = 1", "boundary: u = 0"),
    "porous medium": (f"{XT}; fields: u; equations: u_t = laplacian(max(u, 0)^2)", SINE),
    "smooth enough source": (f"{X}; fields: u; equations: u_xx = laplacian(abs(x - 0.5)^3)", "boundary: u = 0.125"),
    "interface": (f"{X}; fields: [u, v]; equations: [u_xx = 1, 5*v_xx = 1]", "x = 0: u = 0; x = 1: v = 0; x = 0.5: [u = v, u_x = 5*v_x]"),
    "equation on a part": (f"{X}; fields: [u, v]; equations: u_xx = 1", "x > 0.5: v_xx = 2; x = 0: u = 0; x = 1: v = 0; x = 0.5: [u = v, u_x = v_x]"),
    "data for conditions": (f"{XT}; fields: u; unknowns: {{D: 1}}; equations: u_t = D*u_xx; data: readings.csv", ""),
    "data for an equation": (f"{XT}; fields: [u, f]; equations: u_t = u_xx + f; data: readings.csv", SINE),
    "coefficient field": (f"{XT}; fields: [u, {{name: k, depends: x}}]; equations: u_t = k*u_xx; data: readings.csv", SINE),
    "lumped field": (f"{XT}; fields: [u, {{name: w, depends: t}}]; equations: [u_t = u_xx + w, w_t = -w]", f"{SINE}; t = 0 and x = 0: w = 1"),
    "everything built in": (f"{XT}; fields: [{{name: u, constraint: u = sin(pi*x) + t^2*x*(1 - x)*network}}]; equations: u_tt = u_xx", ""),
    "built in and stated": (f"{XT}; fields: [{{name: u, constraint: u = sin(pi*x)*(1 + t*network)}}]; equations: u_t = u_xx", SINE),
    "kinked constraint, first order": (f"{T}; fields: [{{name: u, constraint: 'u = 1 + min(t, 0.5)*network'}}]; equations: u_t = u", ""),
    "polygon with a slit": (f"{LAPLACE}; shapes: {{p: {{kind: polygon, vertices: [[0, 0], [0.3, 0], [1, 0], [1, 1], [0.4, 0.4], [1, 1], [0, 1], [0, 0]]}}}}; region: p", "boundary: u = x"),
    "reference of a name with two spellings": (f"{T}; fields: ϕ; equations: ϕ_t = ϕ; reference: {{exact: {{ϕ: exp(t)}}}}", "t = 0: ϕ = 1"),
    "right reference": (f"{HEAT}; {format_exact_reference('exp(-pi^2*t)*sin(pi*x)')}", SINE),
    "rounded reference": (f"{HEAT}; {format_exact_reference('exp(-9.8696*t)*sin(3.14159*x)')}", SINE),
    "constant reference": (f"{HEAT}; {format_exact_reference('300')}", "t = 0: u = 300; boundary: u_n = 0"),
    "reference that cancels": (f"{X}; fields: u; equations: u_xx = 0; {format_exact_reference('x + sin(x)^2 + cos(x)^2')}", "boundary: u = x + 1"),
    "reference singular at the start": (f"{HEAT}; {format_exact_reference('erf(x/sqrt(4*t))')}", "t = 0 and x > 0: u = 1; x = 0 and t > 0: u = 0; x = 1: u = erf(1/sqrt(4*t))"),
    "steep reference": (f"{X}; fields: u; equations: u_x = -2000*u*(1 - u); {format_exact_reference('1/(1 + exp(2000*(x - 0.9)))')}", "x = 0.9: u = 0.5"),
    "reference of some fields": (f"{FLOW}; {format_exact_reference('y')}", "t = 0: [u = y, v = 0]; boundary: [u = y, v = 0]; x = 0 and y = 0: p = 0"),
    "reference of an inverse problem": (f"{XT}; fields: u; unknowns: {{D: 1}}; data: readings.csv; equations: u_t = D*u_xx; {format_exact_reference('exp(-t)*sin(pi*x)')}", SINE),
    "reference at whole values only": (f"{XT}; parameters: {{k: {{train: [1, 3], test: [2]}}}}; fields: u; equations: u_t = u_xx; {format_exact_reference('exp(-(k*pi)^2*t)*sin(k*pi*x)')}", "t = 0: u = sin(k*pi*x); boundary: u = 0"),
}
# fmt: on


@pytest.mark.parametrize(("problem", "conditions", "expected_pattern"), REJECTED_CASES.values(), ids=REJECTED_CASES)
def test_ill_posed_problem_is_rejected(problem, conditions, expected_pattern):
    spec = make_document(problem, conditions)
    with pytest.raises(InputError) as error:
        check(spec)
    assert any(
        diagnostic.line > 1 and re.search(expected_pattern, diagnostic.message) for diagnostic in error.value.remarks
    ), error.value


@pytest.mark.parametrize(("problem", "conditions", "expected_pattern"), WARNING_CASES.values(), ids=WARNING_CASES)
def test_questionable_problem_gets_a_warning(problem, conditions, expected_pattern):
    notes = check(make_document(problem, conditions)).notes
    assert any(note.line > 1 and re.search(expected_pattern, note.message) for note in notes), notes


@pytest.mark.parametrize(("problem", "conditions"), WELL_POSED_CASES.values(), ids=WELL_POSED_CASES)
def test_well_posed_problem_gets_no_warning(problem, conditions):
    notes = check(make_document(problem, conditions)).notes
    assert [note.message for note in notes if not re.search("No condition holds|where they meet", note.message)] == []


@pytest.mark.parametrize("name", find_examples())
def test_bundled_specs_pass(name):
    assert check(load(name)).system.equations


def test_consistent_corner_data_get_no_warning():
    assert check(make_document(WAVE, "t = 0: [u = sin(pi*x), u_t = 0]; boundary: u = 0")).notes == ()


def test_every_error_is_reported_at_its_line():
    spec = make_document(
        f"{WAVE}; {format_exact_reference('x')}", "t = 0: u = sin(pi*x); boundary: u = 0; x = 1: u = 1"
    )
    with pytest.raises(InputError) as error:
        check(spec)
    assert sorted({diagnostic.line for diagnostic in error.value.remarks}) == [4, 5, 9]


def test_building_a_problem_skips_the_checks():
    assert len(build_problem(make_document(WAVE, SINE)).system.conditions) == 2


def test_a_location_definition_can_be_overridden():
    problem = f"{X}; fields: u; define: {{still: x > 0.5}}; equations: u_x = 0"
    [condition] = check(make_document(problem, "still: u = 1", ["problem.define.still=x > 0.8"])).system.conditions
    assert str(condition.location.components[0].filter).startswith("x > 0.8")


def test_overriding_a_misspelled_constant_is_rejected():
    problem = f"{XT}; fields: u; define: {{kappa: 1}}; equations: u_t = kappa*u_xx"
    assert check(make_document(problem, SINE, ["problem.define.kappa=2"])).notes == ()
    with pytest.raises(InputError, match=r"does not use `kapa`.*`kappa`"):
        check(make_document(problem, SINE, ["problem.define.kapa=2"]))


def test_a_family_model_is_rejected_without_parameters():
    with pytest.raises(InputError, match="`hyper` learns a family"):
        check(make_document(f"{XT}; fields: u; equations: u_t = u_xx", SINE, ["model=hyper"]))
