"""Points in the unit box, with their parameters, tasks and normals."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PointSet:
    """A set of points, one per row, in float64 on the CPU."""

    unit_coordinates: np.ndarray
    """(points, coordinates), with the bounding box mapped to [0, 1]."""
    parameters: np.ndarray
    """(points, parameters), with each range mapped to [0, 1] on its own scale."""
    task_index: np.ndarray
    """(points,) The index of each point's task."""
    normal: np.ndarray
    """(points, coordinates) The outward normal; zeros off the boundary."""

    def __len__(self) -> int:
        return len(self.task_index)

    def __getitem__(self, rows: np.ndarray | slice) -> "PointSet":
        columns = self.unit_coordinates, self.parameters, self.task_index, self.normal
        if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":  # `take` is several times faster than indexing.
            return PointSet(*(column.take(rows, axis=0) for column in columns))
        return PointSet(*(column[rows] for column in columns))

    @staticmethod
    def concatenate_all(*point_sets: "PointSet") -> "PointSet":
        """Concatenates the rows of `point_sets`, in order."""
        return PointSet(
            np.concatenate([points.unit_coordinates for points in point_sets]),
            np.concatenate([points.parameters for points in point_sets]),
            np.concatenate([points.task_index for points in point_sets]),
            np.concatenate([points.normal for points in point_sets]),
        )

    def to_record(self) -> dict[str, np.ndarray]:
        """Serializes the points. The keys are part of the checkpoint format."""
        return {
            "unit": self.unit_coordinates,
            "parameters": self.parameters,
            "task": self.task_index,
            "normal": self.normal,
        }

    @staticmethod
    def from_record(record: Mapping[str, np.ndarray]) -> "PointSet":
        """The inverse of `to_record`."""
        return PointSet(record["unit"], record["parameters"], record["task"], record["normal"])
