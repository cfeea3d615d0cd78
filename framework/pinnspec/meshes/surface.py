"""A surface made of triangles in three dimensions, or of segments in two, and the checks that it bounds a solid."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

WINDING_PROBE_COUNT = 256
"""The number of faces beside which the winding number is checked."""


class MeshError(ValueError):
    """The file is not a usable mesh. The message continues a sentence that starts with the file's name."""


@dataclass(frozen=True, eq=False)
class SurfaceMesh:
    vertices: np.ndarray
    """Shape (vertex_count, dimension)."""
    faces: np.ndarray
    """Vertex indices, shape (face_count, dimension). On a closed surface, their order gives the outward normal."""
    is_closed: bool

    @cached_property
    def digest(self) -> str:
        """A hash of the geometry, which does not depend on how the file was formatted."""
        return hashlib.sha256(self.vertices[self.faces].astype("<f8").tobytes()).hexdigest()

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """Each face's normal times its area, or its length in two dimensions."""
        edges = self.vertices[self.faces[:, 1:]] - self.vertices[self.faces[:, :1]]
        return np.cross(edges[:, 0], edges[:, 1]) / 2 if edges.shape[1] == 2 else edges[:, 0, ::-1] * [1, -1]

    @cached_property
    def areas(self) -> np.ndarray:
        return np.linalg.norm(self.area_vectors, axis=1)

    @cached_property
    def face_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The low and high corners of each face's bounding box, in column-major order."""
        corners = self.vertices[self.faces.T]
        return np.asfortranarray(corners.min(axis=0)), np.asfortranarray(corners.max(axis=0))

    @cached_property
    def ridges(self) -> np.ndarray:
        """Shape (face_count, dimension): the index of the edge (in 2-D, the vertex) opposite each vertex of a face."""
        if self.faces.shape[1] == 2:
            return self.faces[:, ::-1]
        first = np.roll(self.faces, -1, axis=1)
        second = np.roll(self.faces, -2, axis=1)
        keys = np.minimum(first, second) * len(self.vertices) + np.maximum(first, second)
        return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)


def build_surface(vertices: np.ndarray, faces: np.ndarray, *, is_closed: bool) -> SurfaceMesh:
    """Merge equal vertices, drop unused ones, and drop the faces that repeat a vertex."""
    corners = vertices[faces].reshape(-1, vertices.shape[1]) + 0.0  # Adding zero turns -0.0 into 0.0.
    vertices, indices = np.unique(corners, axis=0, return_inverse=True)
    faces = indices.reshape(faces.shape).astype(np.int64)
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    if not len(faces):
        raise MeshError("has only degenerate faces")
    return SurfaceMesh(vertices, faces, is_closed)


def validate_solid(surface: SurfaceMesh) -> None:
    """Raise `MeshError` unless the triangles form closed, outward-facing shells that do not overlap."""
    import igl

    first = np.roll(surface.faces, -1, axis=1).ravel()
    second = np.roll(surface.faces, -2, axis=1).ravel()
    ridges = surface.ridges.ravel()

    def describe_edges(is_faulty: np.ndarray) -> str:
        index = int(is_faulty[ridges].argmax())
        ends = (format_point(surface.vertices[vertex[index]]) for vertex in (first, second))
        return f"{is_faulty.sum():,} edges, such as the one from {' to '.join(ends)}"

    if (is_open := np.bincount(ridges) % 2 == 1).any():
        raise MeshError(f"is not closed: a triangle has no neighbor at {describe_edges(is_open)}. Fill its holes")
    if (is_flipped := np.bincount(ridges, np.sign(first - second)) != 0).any():
        raise MeshError(
            f"has inverted triangles: neighbors face opposite ways at {describe_edges(is_flipped)}. "
            "Orient all triangles outwards"
        )
    centers = surface.vertices[surface.faces].mean(axis=1)
    if not surface.areas.any() or (volume := ((centers - centers[0]) * surface.area_vectors).sum() / 3) == 0:
        raise MeshError("encloses no volume")
    if volume < 0:
        raise MeshError("is inverted: its triangles face inwards. Flip their orientation")

    probed = np.random.default_rng(0).choice(len(centers), WINDING_PROBE_COUNT, p=surface.areas / surface.areas.sum())
    offsets = 1e-6 * surface.area_vectors[probed] / np.sqrt(surface.areas[probed, None])
    winding_numbers = np.rint(igl.winding_number(surface.vertices, surface.faces, centers[probed] + offsets))
    if winding_numbers.any():
        index = int(abs(winding_numbers).argmax())
        fault = "an inverted shell" if winding_numbers[index] < 0 else "shells that overlap or touch"
        raise MeshError(f"has {fault} at {format_point(centers[probed[index]])}. Export it as one united solid")


def extract_boundary(vertices: np.ndarray, cells: np.ndarray) -> SurfaceMesh:
    """Return the outward-facing boundary of triangles in two dimensions, or of tetrahedra in three."""
    dimension = vertices.shape[1]
    faces = np.concatenate([np.delete(cells, index, axis=1) for index in range(dimension + 1)])
    keys = np.sort(faces, axis=1)
    order = np.lexsort(keys.T)
    is_repeated = (keys[order[1:]] == keys[order[:-1]]).all(axis=1)
    boundary = order[~(np.append(is_repeated, False) | np.append(False, is_repeated))]
    if not len(boundary):
        raise MeshError("has no boundary: every element is listed twice")
    faces = faces[boundary]
    inward = vertices[cells.T.ravel()[boundary]] - vertices[faces[:, 0]]
    is_inverted = (SurfaceMesh(vertices, faces, True).area_vectors * inward).sum(axis=1) > 0
    return build_surface(vertices, np.where(is_inverted[:, None], faces[:, ::-1], faces), is_closed=True)


def format_point(point: np.ndarray) -> str:
    return f"({', '.join(f'{value:g}' for value in point)})"
