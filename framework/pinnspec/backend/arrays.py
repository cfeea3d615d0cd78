"""One interface to NumPy arrays on the host and to torch tensors on a device, for code that runs on either."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch

Array = Any
"""A NumPy array or a tensor, as the `ArrayBackend` decides."""

_SCAN_ROW_LENGTH = 1024


@dataclass(frozen=True)
class ArrayBackend:
    """The operations in which NumPy and torch differ. All others are functions of `xp`, or methods of the arrays."""

    device: torch.device | None = None
    """The device of the tensors, or None for NumPy."""

    @property
    def xp(self) -> ModuleType:
        return np if self.device is None else torch

    def from_numpy(self, values: np.ndarray) -> Array:
        return values if self.device is None else torch.tensor(values, device=self.device)

    def to_numpy(self, values: Array) -> np.ndarray:
        return values if self.device is None else values.cpu().numpy()

    def to_integers(self, values: Array) -> Array:
        """Rounds towards zero, to int64."""
        return values.astype(np.int64) if self.device is None else values.long()

    def to_floats(self, values: Array) -> Array:
        return values.astype(np.float64) if self.device is None else values.double()

    def take_rows(self, values: Array, index: Array) -> Array:
        """As `values[index]`, which NumPy evaluates several times more slowly for a matrix."""
        return values.take(index, axis=0) if self.device is None else values[index]

    def sort_values(self, values: Array) -> Array:
        return np.sort(values) if self.device is None else values.sort().values

    def sum_segments(self, values: Array, offsets: Array) -> Array:
        """Returns the sum of `values[offsets[i] : offsets[i + 1]]` for each i, added in a fixed order."""
        if self.device is None:
            # `reduceat` needs a valid index for every segment, and returns that element for an empty one.
            return np.add.reduceat(np.append(values, 0), offsets[:-1]) * (np.diff(offsets) > 0)
        return torch.segment_reduce(values, "sum", offsets=offsets, unsafe=True)

    def compute_prefix_sums(self, values: Array) -> Array:
        """Returns (len(values) + 1,) sums of the first 0, 1, 2... `values`, added in a fixed order."""
        if self.device is None:
            return np.concatenate([[0], np.cumsum(values)])
        # On a GPU, the scan of one long vector adds in an order that varies. That of short rows does not.
        padding = -(len(values) + 1) % _SCAN_ROW_LENGTH
        rows = torch.nn.functional.pad(values, (1, padding)).view(-1, _SCAN_ROW_LENGTH).cumsum(1)
        rows[1:] += rows[:-1, -1].cumsum(0)[:, None]
        return rows.flatten()[: len(values) + 1]
