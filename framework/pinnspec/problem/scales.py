"""The offsets and amplitudes that make a problem's fields dimensionless."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Scales:
    """A field is its offset plus its amplitude times a network output.

    Both arrays have shape (field_count, 1 + parameter_count). Each row is an affine function of the unit parameters:
    its value at the middle of the range, then its derivative in each parameter. `amplitudes` contains logarithms.
    """

    offsets: np.ndarray
    amplitudes: np.ndarray
    initial_values: Mapping[str, float] = field(default_factory=dict)
    """By name, the values that replace unknowns' `initial` ones, where those are off by orders of magnitude."""

    def with_constant_amplitudes(self, parameter_indices: list[int]) -> "Scales":
        """Returns scales whose amplitudes do not depend on these parameters."""
        amplitudes = self.amplitudes.copy()
        amplitudes[:, 1:][:, parameter_indices] = 0
        return replace(self, amplitudes=amplitudes)

    def to_record(self) -> dict[str, Any]:
        """Returns the stored form. Its keys are part of the weights format."""
        record: dict[str, Any] = {"offsets": self.offsets, "amplitudes": self.amplitudes}
        return record | ({"initials": dict(self.initial_values)} if self.initial_values else {})

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "Scales":
        """The inverse of `to_record`."""
        return Scales(record["offsets"], record["amplitudes"], record.get("initials", {}))

    def evaluate_at(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the offsets and amplitudes at each row of `parameters`, each of shape (point_count, field_count)."""
        return evaluate_affine(self.offsets, parameters), np.exp(evaluate_affine(self.amplitudes, parameters))


def evaluate_affine(coefficients: Any, parameters: Any) -> Any:
    """Evaluates the affine function in each row of `coefficients` at each row of `parameters` (arrays or tensors)."""
    return coefficients[:, 0] + (parameters - 0.5) @ coefficients[:, 1:].T


def fit_affine(values: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Returns the least-squares affine fit to each row of `values`, which were sampled at the rows of `parameters`."""
    design = np.column_stack([np.ones(len(parameters)), parameters - 0.5])
    return np.linalg.lstsq(design, values.T)[0].T
