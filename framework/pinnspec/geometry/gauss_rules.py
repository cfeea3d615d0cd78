"""Quadrature rules on the unit interval and on simplices."""

from functools import cache

import numpy as np

SQUARE_ROOT_GRADING = 2
"""Makes the square-root behaviour at a curved surface's tangent smooth."""
CORNER_GRADING = 4
"""Also resolves the r^(-1/2) and r^(-1/3) singularities of a flux at a corner."""
MIN_NODES_PER_GRADING = 3
"""A graded rule with fewer nodes per unit of grading exponent is less accurate than an ungraded one."""


@cache
def get_interval_rule(node_count: int, grading: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return Gauss nodes and weights on [0, 1], after a substitution that behaves as s^grading at both ends."""
    from scipy.special import beta, betainc, roots_legendre  # Slow to import.

    grading = max(min(grading, node_count // MIN_NODES_PER_GRADING), 1)
    if grading < CORNER_GRADING:
        grading = min(grading, SQUARE_ROOT_GRADING)
    nodes, weights = roots_legendre(node_count)
    nodes = (nodes + 1) / 2
    jacobian = (nodes * (1 - nodes)) ** (grading - 1) / beta(grading, grading)
    return betainc(grading, grading, nodes), weights / 2 * jacobian


def get_trapezoid_rule(node_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return equally spaced nodes on [0, 1], both ends included, and their weights."""
    weights = np.full(node_count, 1 / (node_count - 1))
    weights[[0, -1]] /= 2
    return np.linspace(0, 1, node_count), weights


def get_simplex_rule(vertex_count: int, node_count: int, grading: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return barycentric nodes (point_count, vertex_count) on a segment or a triangle, and weights that sum to 1."""
    nodes, weights = get_interval_rule(node_count, grading)
    if vertex_count == 2:
        return np.column_stack([1 - nodes, nodes]), weights
    if node_count == 1:
        return np.full((1, 3), 1 / 3), np.ones(1)
    radial, angular = (grid.ravel() for grid in np.meshgrid(nodes, nodes, indexing="ij"))
    barycentric = np.column_stack([1 - radial, radial * (1 - angular), radial * angular])
    return barycentric, 2 * radial * np.outer(weights, weights).ravel()
