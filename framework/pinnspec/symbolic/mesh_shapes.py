"""Turns a mesh file into shapes: one for its body, and one for each named group."""

import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np
import sympy

from pinnspec.meshes.reader import read_mesh
from pinnspec.meshes.surface import MeshError, SurfaceMesh
from pinnspec.meshes.surface_index import get_surface_index
from pinnspec.spec.document import Document
from pinnspec.spec.message_formatting import quote_text
from pinnspec.spec.problem import Mesh
from pinnspec.symbolic.functions import RealFunction
from pinnspec.symbolic.syntax import MathError, is_name, normalize_name
from pinnspec.symbolic.system import BOUNDARY, EVERYWHERE, WALLS, Shape


class MeshLevel(RealFunction):
    """The signed distance to a mesh, over its size, at the spatial coordinates. Each mesh has a subclass."""


class _LevelEvaluator:
    """Evaluates a `MeshLevel` for `Program`. Tensors are copied to the host, where the spatial index is."""

    def __init__(self, surface: SurfaceMesh) -> None:
        self._surface = surface

    def evaluate(self, xp: ModuleType, *coordinates: Any) -> Any:
        arrays = np.broadcast_arrays(
            *(coordinates if xp is np else [item.detach().cpu().numpy() for item in coordinates])
        )
        index = get_surface_index(self._surface)
        points = np.column_stack([array.ravel() for array in arrays]).astype(float)
        level = (index.compute_signed_distance(points) / index.size).reshape(arrays[0].shape)
        return level if xp is np else coordinates[0].new_tensor(level)


def find_mesh_level(document: Document, name: str, coordinates: list[sympy.Symbol]) -> sympy.Expr | None:
    """Returns the level function of the mesh or the group of cells called `name`, or None if there is none."""
    for raw_name, options in document.spec.problem.shapes.items():
        if isinstance(options, Mesh):
            content = document.files[options.file]
            for shape in build_mesh_shapes(
                normalize_name(raw_name), options.file, content, len(coordinates), options.scale, ()
            ):
                if shape.name == name and shape.is_open_surface:
                    raise MathError(
                        f"{quote_text(name)} is a group of faces, which has no inside, so it is no condition."
                    )
                if shape.name == name and shape.mesh is not None:
                    return _get_level_class(shape.mesh)(*coordinates)
    return None


@lru_cache(maxsize=128)
def _get_level_class(surface: SurfaceMesh) -> type[MeshLevel]:
    return type(f"mesh {surface.digest[:16]}", (MeshLevel,), {"numeric_function": _LevelEvaluator(surface)})


def build_mesh_shapes(
    name: str, file: str, content: bytes, dimension: int, scale: float, used_names: Collection[str]
) -> list[Shape]:
    """Returns the shape `name`, followed by its groups, whose names must not be in `used_names`."""
    try:
        mesh = read_mesh(content, PurePath(file).suffix, dimension, scale)
    except MeshError as error:
        raise MathError(f"{quote_text(file)} {error}.") from None
    shapes = [Shape(name, "mesh", (), None, mesh=mesh.boundary)]
    for raw_name, surface in mesh.groups.items():
        group_name = re.sub(r"\W+", "_", normalize_name(raw_name).strip())
        group_name = group_name if is_name(group_name) else f"{name}_{group_name}"
        if group_name == name and surface.is_closed and surface.digest == mesh.boundary.digest:
            continue
        if group_name in (BOUNDARY, WALLS, EVERYWHERE):
            group_name = f"{name}.{group_name}"  # `LocationParser` prefers this to the built-in location.
        if group_name in (*used_names, *(shape.name for shape in shapes)):
            raise MathError(
                f"The group {quote_text(raw_name)} of {quote_text(file)} has the name of another shape or group. "
                "Rename one of them."
            )
        shapes.append(Shape(group_name, "mesh", (), None, mesh=surface, parent=name))
    return shapes
