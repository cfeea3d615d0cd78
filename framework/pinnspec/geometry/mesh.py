"""A triangulated surface, or a polyline in two dimensions, as a shape."""

from functools import cached_property

import numpy as np

from pinnspec.geometry.charts import BoxChart, select_intervals
from pinnspec.geometry.shapes import (
    Crossings,
    Solid,
    compute_dot_products,
    find_segment_crossings,
    pad_rows,
)
from pinnspec.meshes.surface import SurfaceMesh
from pinnspec.meshes.surface_index import get_surface_index

MAX_COARSE_FACET_COUNT = 24
"""With more planar facets than this, quadrature does not resolve every edge."""
CREASE_COSINE = 0.9
"""On a finely faceted surface, neighboring faces whose normals have a larger dot product count as one smooth facet."""
MAX_CORNER_COUNTS = {2: 2000, 3: 24}
"""By dimension, the number of coordinates per axis at which quadrature panels are split."""


class MeshShape(Solid):
    """An open surface has no inside, and its distance is never negative."""

    is_faceted = True

    def __init__(self, surface: SurfaceMesh) -> None:
        self.surface = surface
        self._index = get_surface_index(surface)
        self._dimension = surface.vertices.shape[1]
        self._normals = self._index.normals
        self._corner_coordinates: dict[int, np.ndarray] = {}
        self._extent = surface.vertices.min(axis=0)[None], surface.vertices.max(axis=0)[None]

    @property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        return self._extent

    @property
    def is_finely_faceted(self) -> bool:
        return bool(self._planar_facets.max() >= MAX_COARSE_FACET_COUNT)

    def compute_signed_distance(self, x: np.ndarray) -> np.ndarray:
        return self._index.compute_signed_distance(x)

    def compute_normal(self, x: np.ndarray) -> np.ndarray:
        return self._normals[self._index.find_nearest(x)[0]]

    def find_crossings(self, x: np.ndarray, axis: int) -> Crossings:
        if self._dimension == 2:
            corners = self.surface.vertices[self.surface.faces]
            lines, faces, positions = find_segment_crossings(corners[None, :, 0], corners[None, :, 1], x, axis)
        else:
            lines, faces, positions = self._index.cast_rays(x, axis)
        return Crossings(pad_rows(lines, positions, len(x), np.nan), pad_rows(lines, self._facets[faces], len(x), 0))

    def get_corner_coordinates(self, axis: int) -> np.ndarray:
        if axis not in self._corner_coordinates:
            coordinates = np.unique(self.surface.vertices[:, axis])
            is_complete = len(coordinates) <= MAX_CORNER_COUNTS[self._dimension]
            self._corner_coordinates[axis] = coordinates if is_complete else self._find_main_breakpoints(axis)
        return self._corner_coordinates[axis][None]

    def _find_main_breakpoints(self, axis: int) -> np.ndarray:
        """Return the coordinates at which the sections normal to `axis` change most, ranked by the area involved.

        They are those of faces normal to the axis, of the ends of smooth facets, and of the surface's critical points.
        """
        surface = self.surface
        face_low, face_high = (bound[:, axis] for bound in surface.face_bounds)
        is_normal = face_low == face_high
        facet_areas = np.bincount(self._facets, surface.areas)
        facet_low = np.full(len(facet_areas), np.inf)
        facet_high = -facet_low
        np.minimum.at(facet_low, self._facets, face_low)
        np.maximum.at(facet_high, self._facets, face_high)
        # A regular vertex of a triangulation is the middle one, along the axis, of exactly two of its triangles.
        ranks = np.argsort(np.argsort(surface.vertices[:, axis], kind="stable"))
        middle_vertices = np.take_along_axis(surface.faces, np.argsort(ranks[surface.faces], axis=1)[:, 1:2], axis=1)
        is_critical = np.bincount(middle_vertices[:, 0], minlength=len(ranks)) != self._dimension - 1
        vertex_areas = np.bincount(surface.faces.ravel(), surface.areas.repeat(self._dimension))
        candidates = np.concatenate([face_low[is_normal], facet_low, facet_high, surface.vertices[is_critical, axis]])
        areas = np.concatenate([surface.areas[is_normal], facet_areas, facet_areas, vertex_areas[is_critical]])
        coordinates, indices = np.unique(candidates, return_inverse=True)
        return coordinates[np.argsort(-np.bincount(indices, areas))[: MAX_CORNER_COUNTS[self._dimension]]]

    @cached_property
    def _planar_facets(self) -> np.ndarray:
        return self._group_faces(1 - 1e-10)

    @cached_property
    def _facets(self) -> np.ndarray:
        return self._group_faces(CREASE_COSINE) if self.is_finely_faceted else self._planar_facets

    def _group_faces(self, min_cosine: float) -> np.ndarray:
        """Label the connected sets of faces whose neighbors' normals agree within `min_cosine`."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ridges = self.surface.ridges.ravel()
        order = np.argsort(ridges, kind="stable")
        first = order[:-1] // self._dimension
        second = order[1:] // self._dimension
        cosines = abs(compute_dot_products(self._normals[first], self._normals[second]))
        is_joined = (np.diff(ridges[order]) == 0) & (cosines > min_cosine)
        graph = coo_array((np.ones(is_joined.sum()), (first[is_joined], second[is_joined])), (len(self._normals),) * 2)
        return connected_components(graph, directed=False)[1]


class MeshChart:
    """The faces of a mesh whose bounding boxes overlap a box."""

    def __init__(self, box: BoxChart, shape: MeshShape) -> None:
        self._box = box
        self._surface = shape.surface
        self.dimension = box.dimension - 1
        face_low, face_high = shape.surface.face_bounds
        low = (box.low - box.axis_tolerance)[:, box.spatial_axes].min(axis=0)
        high = (box.high + box.axis_tolerance)[:, box.spatial_axes].max(axis=0)
        overlaps = ((face_high >= low) & (face_low <= high)).all(axis=1)
        self._cumulative_measures = np.cumsum(shape.surface.areas * overlaps)[None]
        self.measure = box.is_nonempty * self._cumulative_measures[0, -1]

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        x = self._box.sample_points(count, rng)
        faces = self._surface.faces[select_intervals(self._cumulative_measures, rng.random(count))]
        barycentric = rng.dirichlet(np.ones(faces.shape[1]), count)
        x[:, self._box.spatial_axes] = np.einsum("nv,nvd->nd", barycentric, self._surface.vertices[faces])
        return x
