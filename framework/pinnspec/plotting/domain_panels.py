"""A drawing of a problem's region, with the locations of its conditions and data."""

import numpy as np
import pandas as pd
from scipy.ndimage import binary_erosion

from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.region import EmptyLocationError
from pinnspec.plotting.maps import make_domain_map, make_domain_strip
from pinnspec.plotting.panels import Panel
from pinnspec.plotting.slice_data import get_field_names
from pinnspec.plotting.slices import (
    SliceGrid,
    SliceSpec,
    get_bounds,
    get_default_parameters,
    is_spatial_plane,
    round_within,
)
from pinnspec.plotting.vectors import get_spatial_axes
from pinnspec.problem.problem import SpecProblem

SAMPLES_PER_COORDINATE = 2000
MAX_SAMPLE_COUNT = 24_000
MAX_DATA_MARKER_COUNT = 1000
MAX_AREA_MARKER_COUNT = 500
MAX_EDGE_COUNT = 3000


def make_domain_panel(problem: SpecProblem, axes: tuple[int, ...], width: int = 520) -> Panel:
    """Draws the slice along the coordinates with indices `axes`, through the centre of a central task's domain."""
    parameters = get_default_parameters(problem)
    bounds = zip(*get_bounds(problem, parameters), strict=True)
    spec = SliceSpec(axes, tuple(round_within((low + high) / 2, low, high) for low, high in bounds), parameters)
    grid = SliceGrid(problem, spec)
    markers, projected_names = sample_location_markers(problem, grid)
    periodic_names = [coordinate.symbol.name for coordinate in problem.system.coordinates if coordinate.periodic]
    masks = compute_subdomain_masks(problem, grid)
    edges = _project_mesh_edges(problem, axes)
    if edges is not None:
        projected_names.append("the mesh's edges")
    sentences = {
        "At": spec.format_fixed_values(problem),
        "Periodic in": ", ".join(periodic_names),
        "Projected onto this slice:": ", ".join(projected_names),
    }
    caption = " ".join(f"{opening} {text}." for opening, text in sentences.items() if text)
    if len(axes) == 1:
        chart = make_domain_strip(masks, markers, grid.axes[0])
    else:
        chart = make_domain_map(masks, markers, grid.make_canvas(width), edges)
    return Panel("domain", "Domain and conditions", chart, caption, problem.document.spec.name)


def compute_subdomain_masks(problem: SpecProblem, grid: SliceGrid) -> dict[str, np.ndarray]:
    """Returns the `masks` of `make_domain_map`: the subdomains of the materials, or else of the fields."""
    system = problem.system
    partition = problem.geometry.partition
    parameters = grid.tile_parameters(len(grid.points))
    if system.has_field_regions:
        is_defined = ExpressionEvaluator(system, [field.region for field in system.fields])(parameters, grid.points) > 0
        patterns, indices = np.unique(is_defined, axis=0, return_inverse=True)
        field_names = np.array(get_field_names(problem))
        names = [f"region of {', '.join(field_names[pattern]) or 'no field'}" for pattern in patterns]
    else:
        indices = partition.find_subdomains(grid.points, parameters)
        names = [f"subdomain {item.location.text.removeprefix('subdomain ')}" for item in partition.subdomains]
    grid_indices = grid.scatter_values(indices.ravel())
    masks = {name: grid_indices == index for index, name in enumerate(names)}
    if system.has_field_regions:  # Regions include their boundaries, so they overlap at grid points on an interface.
        masks = {name: mask for name, mask in sorted(masks.items()) if binary_erosion(mask, border_value=1).any()}
    return masks or {"": grid.mask}


def _project_mesh_edges(problem: SpecProblem, axes: tuple[int, ...]) -> pd.DataFrame | None:
    """Returns the longest edges of the 3-D meshes, projected onto a spatial plane. A slice hides their shape."""
    meshes = [shape.mesh for shape in problem.system.shapes if shape.mesh is not None and shape.parent is None]
    meshes = [mesh for mesh in meshes if mesh.faces.shape[1] == 3]
    if not meshes or not is_spatial_plane(problem, axes):
        return None
    columns = [get_spatial_axes(problem).index(axis) for axis in axes]
    parts = []
    for mesh in meshes:
        vertex_pairs = np.unique(np.sort(mesh.faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1), axis=0)
        parts.append(mesh.vertices[:, columns][vertex_pairs].reshape(-1, 4))
    segments = np.concatenate(parts)
    order = np.argsort(-np.linalg.norm(segments[:, :2] - segments[:, 2:], axis=1))
    return pd.DataFrame(segments[order[:MAX_EDGE_COUNT]], columns=["x", "y", "x2", "y2"])


def sample_location_markers(problem: SpecProblem, grid: SliceGrid) -> tuple[pd.DataFrame, list[str]]:
    """Returns markers for each condition and data set, and the locations that miss the slice and are projected."""
    geometry = problem.geometry
    rng = np.random.default_rng(0)
    parameters = grid.tile_parameters(min(SAMPLES_PER_COORDINATE * len(grid.low), MAX_SAMPLE_COUNT))
    frames = []
    projected_names = []
    for location in dict.fromkeys(term.location for term in problem.system.conditions):
        try:
            points, _ = geometry.sample_points(location, parameters, rng)
        except EmptyLocationError:  # Only at these parameter values; otherwise the check would have rejected it.
            continue
        projected = np.full_like(points, grid.spec.point)
        projected[:, grid.spec.axes] = points[:, grid.spec.axes]
        on_slice = geometry.is_on_location(location, projected, parameters) | grid.is_near(points)
        if not on_slice.any():
            projected_names.append(location.text)
        frames.append(_make_markers(grid, points[on_slice] if on_slice.any() else points, location.text))
    for dataset in problem.data:
        frames.append(grid.project_points(dataset.x[:MAX_DATA_MARKER_COUNT]).assign(series=dataset.name, size=14))
    frames.sort(key=lambda frame: frame["size"].max())
    markers = pd.concat(frames) if frames else grid.project_points(grid.points[:0]).assign(series="", size=0)
    return markers, projected_names


def _make_markers(grid: SliceGrid, points: np.ndarray, name: str) -> pd.DataFrame:
    """Keeps one point per pixel or two. Markers are large if isolated, and small and sparse if they fill an area."""
    unit_points = ((points - grid.low) / (grid.high - grid.low))[:, grid.spec.axes]
    rows = np.sort(np.unique((unit_points * 200).round(), axis=0, return_index=True)[1])
    fills_area = len(np.unique((unit_points * 25).round(), axis=0)) > 250
    size = 130 if len(rows) < 10 else 7 if fills_area else 20
    rows = rows[:MAX_AREA_MARKER_COUNT] if fills_area else rows
    return grid.project_points(points[rows]).assign(series=name, size=size)
