"""Surfaces for the tests and the benchmark of meshes."""

import numpy as np

TETRAHEDRON = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1.0]])[[[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]]


def make_torus(major_count, minor_count, minor_radius=0.3):
    """Returns 2 * major_count * minor_count outward-facing triangles around the z axis, at radius 0.7."""
    angles = [np.arange(count) * 2 * np.pi / count for count in (major_count, minor_count)]
    major, minor = np.meshgrid(*angles, indexing="ij")
    radius = 0.7 + minor_radius * np.cos(minor)
    points = np.stack([radius * np.cos(major), radius * np.sin(major), minor_radius * np.sin(minor)], axis=-1)
    a, b, c, d = (np.roll(points, shift, (0, 1)).reshape(-1, 3) for shift in ((0, 0), (-1, 0), (-1, -1), (0, -1)))
    return np.concatenate([np.stack([a, b, c], axis=1), np.stack([a, c, d], axis=1)])


def format_ascii_stl(triangles):
    facets = (
        "facet normal 0 0 0\n outer loop\n"
        + "".join(f"  vertex {x!r} {y!r} {z!r}\n" for x, y, z in triangle)
        + " endloop\nendfacet\n"
        for triangle in triangles.tolist()
    )
    return f"solid part\n{''.join(facets)}endsolid part\n".encode()


def format_binary_stl(triangles):
    records = np.zeros(len(triangles), [("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attribute", "<u2")])
    records["vertices"] = triangles
    return (
        b"solid, as many CAD programs write".ljust(80) + np.array(len(triangles), "<u4").tobytes() + records.tobytes()
    )


def compute_volume(triangles):
    return np.linalg.det(triangles).sum() / 6
