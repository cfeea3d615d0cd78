"""The device and the precision of tensors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

_MIN_BATCH_SIZE = 1024
_CPU_BATCH_VALUES = 2**21
"""A forward pass of this many values stays in a CPU's last-level cache."""
_GPU_BATCH_VALUES = 2**26
"""A forward pass of this many values saturates a GPU."""


@dataclass(frozen=True)
class TensorOptions:
    """The device and the floating-point dtype of a model's tensors."""

    device: torch.device
    dtype: torch.dtype

    @staticmethod
    def from_tensor(tensor: Tensor) -> "TensorOptions":
        return TensorOptions(tensor.device, tensor.dtype)

    @property
    def has_static_shapes(self) -> bool:
        """Whether batches are padded to a fixed capacity, and steps avoid host reads, as a CUDA graph requires."""
        return self.device.type != "cpu"

    def make_tensor(self, values: Any) -> Tensor:
        """Returns a contiguous copy of an array-like on the device."""
        return torch.as_tensor(np.array(values, order="C"), dtype=self.dtype, device=self.device)

    def get_batch_size(self, values_per_point: int) -> int:
        """Returns the number of points per forward pass."""
        value_count = _CPU_BATCH_VALUES if self.device.type == "cpu" else _GPU_BATCH_VALUES
        return max(value_count // values_per_point, _MIN_BATCH_SIZE)
