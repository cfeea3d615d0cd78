"""The benchmark problems for the peers, for either array library `xp`.

`z` lists a point's coordinates, with time last, and `d(i)` and `d(i, j)` are the derivatives of `u` along them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Problem:
    low: tuple[float, ...]
    high: tuple[float, ...]
    residual: Callable
    boundary: Callable = lambda xp, z: 0 * z[0]
    initial: Callable | None = None
    family: bool = False
    """Whether the second coordinate is the logarithm of a parameter. It has no boundary condition."""

    def to_inputs(self, rows):
        """Returns the network's inputs, from rows in the order of the spec."""
        return np.column_stack([rows[:, 0], np.log10(rows[:, 2]), rows[:, 1]]) if self.family else rows


def compute_burgers_residual(xp, z, u, d):
    return d(1) + u * d(0) - 0.01 / math.pi * d(0, 0)


def compute_burgers_family_residual(xp, z, u, d):
    return d(2) + u * d(0) - 10 ** z[1] * d(0, 0)


def compute_sine(xp, z):
    return -xp.sin(math.pi * z[0])


def compute_minimal_surface_residual(xp, z, u, d):
    return (1 + d(1) ** 2) * d(0, 0) - 2 * d(0) * d(1) * d(0, 1) + (1 + d(0) ** 2) * d(1, 1)


def compute_scherk_surface(xp, z):
    return xp.log(xp.cos(z[1]) / xp.cos(z[0]))


def compute_liouville_residual(xp, z, u, d):
    return d(0, 0) + d(1, 1) - xp.exp(2 * u)


def compute_disk_metric(xp, z):
    return xp.log(3.2 / (1.6**2 - z[0] ** 2 - z[1] ** 2))


def compute_fisher_residual(xp, z, u, d):
    return d(1) - d(0, 0) - 6 * u * (1 - u)


def compute_fisher_front(xp, z):
    return 1 / (1 + xp.exp(z[0] - 5 * z[1])) ** 2


def compute_one_peak_residual(xp, z, u, d):
    square = (z[0] - 0.5) ** 2 + (z[1] - 0.5) ** 2
    return d(0, 0) + d(1, 1) + (4000 - 4e6 * square) * xp.exp(-1000 * square)


def compute_peak_10d_residual(xp, z, u, d):
    square = sum(value**2 for value in z)
    peak = xp.exp(-10 * square)
    return u - u**3 - sum(d(i, i) for i in range(10)) - (201 - 400 * square) * peak + peak**3


PROBLEMS = {
    "burgers": Problem((-1, 0), (1, 1), compute_burgers_residual, initial=compute_sine),
    "burgers_family": Problem(
        (-1, -3, 0), (1, -1, 1), compute_burgers_family_residual, initial=compute_sine, family=True
    ),
    "minimal_surface": Problem((-1.4, -1.4), (1.4, 1.4), compute_minimal_surface_residual, compute_scherk_surface),
    "liouville": Problem((-1, -1), (1, 1), compute_liouville_residual, compute_disk_metric),
    "fisher_front": Problem(
        (-5, 0),
        (10, 1),
        compute_fisher_residual,
        compute_fisher_front,
        lambda xp, z: compute_fisher_front(xp, [z[0], 0]),
    ),
    "one_peak": Problem((-1, -1), (1, 1), compute_one_peak_residual),
    "peak_10d": Problem((-1,) * 10, (1,) * 10, compute_peak_10d_residual),
}
