"""Distance and ray queries on a surface, answered by libigl's bounding volume hierarchy."""

import weakref
from functools import cached_property, lru_cache

import numpy as np

from pinnspec.meshes.surface import SurfaceMesh

COARSE_VOXEL_COUNT = 12
VOXEL_HALVING_COUNTS = {2: 5, 3: 3}
"""By dimension, how often the voxels near the surface are halved."""
BARYCENTRIC_TOLERANCE = 1e-10
RAY_OFFSET = 1e-12 * np.sqrt([2.0, 3.0, 7.0])
"""Moves rays off the edges, where rounding can make both neighboring faces miss. Symmetric nodes often lie on them."""


class SurfaceIndex:
    """A spatial index of one surface. An open surface has no inside, and its distance is never negative."""

    def __init__(self, surface: SurfaceMesh) -> None:
        import igl

        self.surface = surface
        self._dimension = surface.vertices.shape[1]
        self._low = surface.vertices.min(axis=0)
        self._high = surface.vertices.max(axis=0)
        self.size = float((self._high - self._low).max())
        self._grid_lengths = np.maximum(self._high - self._low, 1e-6 * self.size)
        self.normals = _normalize_vectors(surface.area_vectors)
        self._tree_faces = np.flatnonzero(surface.areas > (1e-8 * self.size) ** (self._dimension - 1))
        self._tree_arrays = (self._embed_points(surface.vertices), surface.faces[self._tree_faces])
        self._tree = igl.AABB()
        self._tree.init(*self._tree_arrays)
        # libigl's bindings print a leak report if a tree is still alive when the interpreter exits.
        weakref.finalize(self, vars(self).pop, "_tree")

    def compute_signed_distance(self, x: np.ndarray) -> np.ndarray:
        """Return the exact distance near the surface, and elsewhere a lower bound of it with the right sign."""
        voxel_count = len(self._voxel_distances)
        position = np.nan_to_num((x - self._low) * (voxel_count / self._grid_lengths)).clip(0, voxel_count - 1)
        distance = self._voxel_distances[tuple(position.astype(int).T)]
        is_near = distance == 0
        distance[is_near] = self._compute_exact_distance(x[is_near])
        return distance

    def _embed_points(self, x: np.ndarray) -> np.ndarray:
        """Map points to the tree's coordinates, which have three columns and unit size. NaN maps to a far point."""
        points = np.zeros((len(x), 3))
        points[:, : self._dimension] = np.nan_to_num((x - self._low) / self.size, nan=9.0, posinf=9.0, neginf=-9.0)
        return points

    def find_nearest(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest face to each point, and the nearest point on it."""
        if not len(x):
            return np.empty(0, dtype=int), x
        _, faces, nearest = self._tree.squared_distance(*self._tree_arrays, self._embed_points(x))
        return self._tree_faces[faces], self._low + self.size * nearest[:, : self._dimension]

    def _compute_exact_distance(self, x: np.ndarray) -> np.ndarray:
        faces, nearest = self.find_nearest(x)
        offsets = x - nearest
        distance = np.nan_to_num(np.sqrt(np.einsum("nd,nd->n", offsets, offsets)), nan=self.size)
        if not self.surface.is_closed:
            return distance
        sides = np.einsum("nd,nd->n", offsets, self.normals[faces])
        oblique = np.flatnonzero(abs(sides) < (1 - 1e-6) * distance - 1e-14 * self.size)
        sides[oblique] = np.vecdot(offsets[oblique], self._get_pseudonormals(faces[oblique], nearest[oblique]))
        return np.where(sides < 0, -distance, distance)

    def _get_pseudonormals(self, faces: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """Return normals that give the right side at edges and vertices too (Baerentzen and Aanaes, 2005)."""
        vertex_indices = self.surface.faces[faces]
        offsets = self.surface.vertices[vertex_indices] - nearest[:, None]
        if self._dimension == 2:
            barycentric = np.linalg.norm(offsets[:, ::-1], axis=2)
        else:
            subareas = np.cross(np.roll(offsets, -1, axis=1), np.roll(offsets, -2, axis=1)) / 2
            barycentric = np.vecdot(subareas, self.normals[faces, None])
        zero_counts = (barycentric < BARYCENTRIC_TOLERANCE * self.surface.areas[faces, None]).sum(axis=1)
        rows = np.arange(len(faces))
        ridge_normals, vertex_normals = self._pseudonormals
        return np.select(
            [zero_counts[:, None] == 0, zero_counts[:, None] == 1],
            [self.normals[faces], ridge_normals[self.surface.ridges[faces, barycentric.argmin(axis=1)]]],
            vertex_normals[vertex_indices[rows, barycentric.argmax(axis=1)]],
        )

    @cached_property
    def _pseudonormals(self) -> tuple[np.ndarray, np.ndarray]:
        """The sums of the adjacent faces' normals at each ridge and, weighted by angle, at each vertex."""
        surface = self.surface
        ridge_normals = np.zeros((surface.ridges.max() + 1, self._dimension))
        np.add.at(ridge_normals, surface.ridges, self.normals[:, None])
        corners = surface.vertices[surface.faces]
        following, preceding = (_normalize_vectors(np.roll(corners, shift, axis=1) - corners) for shift in (-1, 1))
        angles = np.arccos(np.clip(np.vecdot(following, preceding), -1, 1))
        vertex_normals = np.zeros_like(surface.vertices)
        np.add.at(vertex_normals, surface.faces, angles[..., None] * self.normals[:, None])
        return ridge_normals, vertex_normals

    def cast_rays(self, x: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the line, the face and the position of every crossing, sorted by line."""
        origins = self._embed_points(x) + RAY_OFFSET
        origins[:, axis] = -1
        # libigl ignores a face whose area times the direction's length is under 1e-6, so the direction is long.
        directions = np.zeros_like(origins)
        directions[:, axis] = 1e9
        hits = self._tree.intersect_ray(*self._tree_arrays, origins, directions) if len(x) else []
        lines = np.arange(len(x)).repeat([len(line_hits) for line_hits in hits]) if hits else np.empty(0, dtype=int)
        faces = self._tree_faces[np.array([hit[0] for line_hits in hits for hit in line_hits], dtype=int)]
        is_transversal = abs(self.normals[faces, axis]) > 1e-12
        lines = lines[is_transversal]
        faces = faces[is_transversal]
        plane_distances = np.vecdot(self.surface.vertices[self.surface.faces[faces, 0]] - x[lines], self.normals[faces])
        return lines, faces, x[lines, axis] + plane_distances / self.normals[faces, axis]

    @cached_property
    def _voxel_distances(self) -> np.ndarray:
        """For each voxel of the bounding box, a signed lower bound of the distance; zero if the surface is near.

        The bound also holds for the points outside the box that are nearest to that voxel.
        """
        distances = np.zeros((COARSE_VOXEL_COUNT,) * self._dimension)
        for halving in range(VOXEL_HALVING_COUNTS[self._dimension] + 1):
            for axis in range(self._dimension) if halving else ():
                distances = distances.repeat(2, axis=axis)
            voxel_size = self._grid_lengths / len(distances)
            indices = np.nonzero(distances == 0)
            centers = self._compute_exact_distance(self._low + (np.column_stack(indices) + 0.5) * voxel_size)
            radius = np.linalg.norm(voxel_size) / 2
            distances[indices] = np.where(abs(centers) > 1.1 * radius, centers - np.sign(centers) * radius, 0)
        return distances


@lru_cache(maxsize=128)
def get_surface_index(surface: SurfaceMesh) -> SurfaceIndex:
    return SurfaceIndex(surface)


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.finfo(float).tiny)
