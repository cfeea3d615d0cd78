"""Reads an STL or Gmsh file into the surfaces that bound it and its named groups."""

import contextlib
import io
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pinnspec.meshes.surface import MeshError, SurfaceMesh, build_surface, extract_boundary, validate_solid

MAX_TRIANGLE_COUNT = 1_000_000
"""The maximum number of triangles in an STL file, and of elements in a Gmsh file."""
MAX_GROUP_COUNT = 100

SIMPLICES = {
    "line": [[0, 1]],
    "triangle": [[0, 1, 2]],
    "quad": [[0, 1, 2], [0, 2, 3]],
    "tetra": [[0, 1, 2, 3]],
}
"""By element type, the simplices that it is split into. Elements of higher order list their corners first."""


@dataclass(frozen=True)
class MeshFile:
    boundary: SurfaceMesh
    groups: Mapping[str, SurfaceMesh]
    """By physical name: the closed boundary of a group of cells, or the open surface that a group of faces forms."""


@lru_cache(maxsize=4)
def read_mesh(content: bytes, suffix: str, dimension: int, scale: float) -> MeshFile:
    """Read a mesh for a problem with `dimension` spatial coordinates, multiplying its coordinates by `scale`.

    Raises:
        MeshError: The file is malformed or too large, or does not bound a solid of that dimension.
    """
    readers = {".stl": _read_stl, ".msh": _read_gmsh}
    if suffix.lower() not in readers:
        raise MeshError("is not a supported mesh: its name must end in .stl or, for Gmsh, in .msh")
    return readers[suffix.lower()](content, dimension, scale)


def _read_stl(content: bytes, dimension: int, scale: float) -> MeshFile:
    from trimesh.exchange.stl import load_stl

    if dimension != 3:
        raise MeshError(f"is a surface in 3 dimensions, but the problem has {dimension} spatial coordinates")
    try:
        loaded = load_stl(io.BytesIO(content))
    except ValueError:
        raise MeshError("is not a valid STL file: each facet needs 3 vertices of 3 numbers") from None
    solids = list(loaded["geometry"].values()) if "geometry" in loaded else [loaded]
    if not solids:
        raise MeshError("contains no triangles: it is empty, truncated, or not an STL file")
    vertices = np.concatenate([solid["vertices"] for solid in solids])
    _validate_count(len(vertices) // 3, "triangles")
    if vertices.dtype == np.float32:
        # The shortest decimal that gives the same float32 restores 0.1 exactly, so that faces stay on their slices.
        values, indices = np.unique(vertices, return_inverse=True)
        vertices = values.astype(str).astype(float)[indices].reshape(vertices.shape)
    faces = np.arange(len(vertices)).reshape(-1, 3)
    surface = build_surface(_normalize_vertices(vertices, scale), faces, is_closed=True)
    validate_solid(surface)
    return MeshFile(surface, {})


def _read_gmsh(content: bytes, dimension: int, scale: float) -> MeshFile:
    mesh = _parse_gmsh(content)
    _validate_count(sum(len(block) for block in mesh.cells), "elements")
    mesh_dimension = max((block.dim for block in mesh.cells), default=0)
    if mesh_dimension != dimension or dimension < 2:
        raise MeshError(
            f"has elements of dimension {mesh_dimension}, but the problem has {dimension} spatial coordinates. "
            "If the model has physical groups, Gmsh saves only their elements, so one must contain the whole body"
        )
    vertices = _normalize_vertices(mesh.points, scale)
    if np.ptp(vertices[:, dimension:], axis=0).any():
        raise MeshError("does not lie in a plane of constant z")
    vertices = vertices[:, :dimension]

    def select_simplices(element_dimension: int, name: str | None = None) -> np.ndarray:
        parts = [np.empty((0, element_dimension + 1), dtype=np.int64)]
        for index, block in enumerate(mesh.cells):
            if block.dim == element_dimension:
                if (element_type := block.type.rstrip("0123456789")) not in SIMPLICES:
                    raise MeshError(f"has {block.type} elements. Mesh it with triangles, quadrangles or tetrahedra")
                elements = block.data if name is None else block.data[_select_group(mesh, name, index)]
                parts.append(elements[:, SIMPLICES[element_type]].reshape(-1, element_dimension + 1))
        simplices = np.concatenate(parts)
        if len(simplices) and not 0 <= simplices.min() <= simplices.max() < len(vertices):
            raise MeshError("has an element whose node is not defined")
        # Format 2.2 repeats an element for each group that it is in.
        return np.unique(np.sort(simplices, axis=1), axis=0)

    if len(mesh.field_data) > MAX_GROUP_COUNT:
        raise MeshError(f"has {len(mesh.field_data):,} physical groups; the limit is {MAX_GROUP_COUNT}")
    groups = {}
    for name, (_, group_dimension) in mesh.field_data.items():
        if group_dimension >= dimension - 1 and len(simplices := select_simplices(int(group_dimension), name)):
            is_solid = group_dimension == dimension
            groups[name] = (
                extract_boundary(vertices, simplices)
                if is_solid
                else build_surface(vertices, simplices, is_closed=False)
            )
    return MeshFile(extract_boundary(vertices, select_simplices(dimension)), groups)


def _parse_gmsh(content: bytes) -> Any:
    import meshio

    # meshio needs a real file, prints its warnings, and raises many kinds of exception on malformed input.
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stderr(io.StringIO()):
        path = Path(directory, "mesh.msh")
        path.write_bytes(content)
        try:
            return meshio.gmsh.read(path)
        except Exception:
            raise MeshError(
                "is not a valid Gmsh mesh, or is truncated. Export it in format 4.1 or 2.2, without `Mesh.SaveAll`"
            ) from None


def _select_group(mesh: Any, name: str, block_index: int) -> np.ndarray:
    """Return the indices of a block's elements in a physical group. Only format 4.1 has `cell_sets`."""
    if name in mesh.cell_sets:
        return np.asarray(mesh.cell_sets[name][block_index], dtype=np.int64)
    if "gmsh:physical" not in mesh.cell_data:
        return np.empty(0, dtype=np.int64)
    return np.flatnonzero(mesh.cell_data["gmsh:physical"][block_index] == mesh.field_data[name][0])


def _normalize_vertices(vertices: np.ndarray, scale: float) -> np.ndarray:
    """Scale the vertices, and round away the noise that would keep coincident ones apart, such as sin(pi)."""
    if not np.isfinite(vertices).all():
        raise MeshError("has a vertex that is not finite")
    vertices = vertices * scale
    magnitude = abs(vertices).max() or 1.0
    return np.round(vertices, 12 - int(np.ceil(np.log10(magnitude))))


def _validate_count(count: int, noun: str) -> None:
    if count > MAX_TRIANGLE_COUNT:
        raise MeshError(f"has {count:,} {noun}; the limit is {MAX_TRIANGLE_COUNT:,}. Export a coarser mesh")
