"""SciPy on `burgers_family`: Chebyshev collocation in x, and LSODA with the exact Jacobian in t.

The nodes are clustered at x = 0 by a sinh map. That uses the shock's position and width, which pinnspec is not given.
"""

from itertools import product
from timeit import repeat

import numpy as np
from scipy.fft import dct
from scipy.integrate import odeint
from tests.benchmarks.support import read_clock
from tests.benchmarks.tools.stopwatch import LEVELS, Stopwatch

DEGREES = (24, 32, 40, 48, 56, 64, 80, 96, 128)
CLUSTER_WIDTHS = (1, 2, 3, 6)
"""In units of the viscosity."""
TOLERANCE_RATIOS = (0.3, 0.03)
"""The integrator's tolerance, as a fraction of the error level."""


def solve_burgers(nu, x, t, degree, cluster_width, tolerance):
    """Returns the solution on the grid of `t` (increasing and positive) and `x`, shape (len(t), len(x))."""
    indices = np.arange(degree + 1)
    unit_nodes = np.cos(np.pi * indices / degree)
    end_factors = np.where(indices % degree, 1.0, 2.0)
    weights = end_factors * (-1.0) ** indices
    derivative = np.outer(weights, 1 / weights) / (unit_nodes[:, None] - unit_nodes + np.eye(degree + 1))
    derivative -= np.diag(derivative.sum(axis=1))
    width = cluster_width * nu
    stretch = np.arcsinh(1 / width)
    nodes = width * np.sinh(stretch * unit_nodes)
    derivative /= (width * stretch * np.cosh(stretch * unit_nodes))[:, None]
    diffusion = nu * (derivative @ derivative)[1:-1, 1:-1]
    gradient = derivative[1:-1, 1:-1].copy()
    interior_values = odeint(
        lambda u, _: diffusion @ u - u * (gradient @ u),
        -np.sin(np.pi * nodes[1:-1]),
        np.append(0, t),
        Dfun=lambda u, _: diffusion - u[:, None] * gradient - np.diag(gradient @ u),
        rtol=tolerance,
        atol=tolerance,
        mxstep=10_000,
    )
    coefficients = dct(np.pad(interior_values[1:], ((0, 0), (1, 1))), type=1) / (degree * end_factors)
    return coefficients @ np.polynomial.chebyshev.chebvander(np.arcsinh(x / width) / stretch, degree).T


def main():
    stopwatch = Stopwatch.from_arguments()
    stopwatch.start_training()
    x, t = (np.unique(column) for column in stopwatch.points[0].T[:2])
    viscosities = stopwatch.points[:, 0, 2]

    def solve_tasks(options):
        return [solve_burgers(nu, x, t, *options) for nu in viscosities]

    settings = []
    for level, ratio, cluster_width in product(LEVELS[1:], TOLERANCE_RATIOS, CLUSTER_WIDTHS):
        for degree in DEGREES:
            options = (degree, cluster_width, ratio * level)
            if (error := stopwatch.compute_error(solve_tasks(options))) < level:
                times = repeat(lambda options=options: solve_tasks(options), timer=read_clock, repeat=3, number=1)
                stopwatch.curve.append((min(times) / len(viscosities), error))
                settings.append(f"degree {degree}, cluster width {cluster_width} nu, tolerance {ratio * level:.0e}")
                break
    stopwatch.save_result(settings=settings)


if __name__ == "__main__":
    main()
