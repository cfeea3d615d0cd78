"""Quadrature on a finely faceted surface, face by face."""

from collections.abc import Iterator

import numpy as np

from pinnspec.geometry.gauss_rules import get_simplex_rule
from pinnspec.geometry.iterated_rule import QuadratureRule
from pinnspec.geometry.patch_lines import PatchLines
from pinnspec.meshes.surface import SurfaceMesh

MAX_CENTROID_ORDER = 10
"""Up to this order, a small face has a single node. Higher orders give it more, so that refinement shows its error."""


class FaceRuleBuilder:
    """Builds rules on the faces of `surface` that lie on a patch. A face that is cut is integrated to low order.

    Args:
        origins: For each row of parameters, a point that has the time.
    """

    def __init__(self, lines: PatchLines, origins: np.ndarray, surface: SurfaceMesh) -> None:
        self._lines = lines
        self._origins = origins
        self._surface = surface

    def build_rules(self, order: int, graded: bool, closed: bool = False) -> Iterator[QuadratureRule]:
        """Yield a rule for each row. Each face has nodes in proportion to its size."""
        surface = self._surface
        axes = self._lines.region.spatial_axes
        face_low, face_high = surface.face_bounds
        for row in np.flatnonzero(np.broadcast_to(self._lines.is_nonempty, len(self._origins))):
            low = (self._lines.low - self._lines.tolerance)[row, axes]
            high = (self._lines.high + self._lines.tolerance)[row, axes]
            faces = np.flatnonzero(((face_high >= low) & (face_low <= high)).all(axis=1))
            fractions = (surface.areas[faces] ** (1 / (len(axes) - 1)) / (high - low).max()).clip(max=1)
            min_count = 1 if closed or order <= MAX_CENTROID_ORDER else 2
            node_counts = np.maximum(np.ceil(order * fractions), min_count).astype(int)
            for node_count in np.unique(node_counts):
                selected = faces[node_counts == node_count]
                barycentric, weights = get_simplex_rule(len(axes), int(node_count))
                if closed:
                    barycentric = np.vstack([barycentric, np.eye(len(axes)) * (1 - 1e-6) + 1e-6 / len(axes)])
                    weights = np.append(weights, np.zeros(len(axes)))
                x = np.tile(self._origins[row], (len(selected) * len(weights), 1))
                x[:, axes] = (barycentric @ surface.vertices[surface.faces[selected]]).reshape(len(x), -1)
                rows = np.full(len(x), row)
                normal, labels = self._lines.classify_points(x, rows)
                accepted = labels != 0
                point_weights = np.outer(surface.areas[selected], weights).ravel()
                yield QuadratureRule(x[accepted], normal[accepted], point_weights[accepted], rows[accepted])
