"""The inputs that a study varies, mapped to the unit cube, and the inputs that it fixes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pinnspec.errors import InputError
from pinnspec.solution.outputs import OutputEvaluator
from pinnspec.spec.message_formatting import format_choices, format_list, quote_text

EDGE_TOLERANCE = 1e-5
"""A unit coordinate within this distance of 0 or 1 is at the edge of its range."""
GRADIENT_STEP = 1e-4
ADAPTED_GRADIENT_STEP = 2e-2
"""For a model that is fine-tuned to each task, and so is not smooth in the parameters."""


class DesignSpace:
    """The box of the varied inputs. A parameter with a logarithmic scale is mapped logarithmically.

    Args:
        names: The varied parameters, and possibly the time.
        fixed: The values of the other inputs.
    """

    def __init__(self, evaluator: OutputEvaluator, names: Sequence[str], fixed: Mapping[str, np.ndarray]) -> None:
        if evaluator.problem.system.eigenvalue is not None:
            raise InputError("An eigenvalue problem has no parameters to vary. `outputs` tabulates its modes.")
        self.names = list(names)
        self.fixed = dict(fixed)
        self.fixed_values = {name: float(fixed[name]) for name in fixed if name not in evaluator.coefficient_names}
        """The fixed inputs that a result reports."""
        self.low, self.high = np.reshape([evaluator.get_range(name) for name in names], (-1, 2)).T
        log_names = {parameter.symbol.name for parameter in evaluator.problem.system.parameters if parameter.log}
        self._is_log = np.array([name in log_names for name in names], dtype=bool)
        self._start = self._transform_values(self.low)
        self._span = self._transform_values(self.high) - self._start
        self._step = ADAPTED_GRADIENT_STEP if evaluator.source.requires_adaptation else GRADIENT_STEP

    def map_to_values(self, unit: np.ndarray) -> np.ndarray:
        """Maps (..., input_count) from the unit cube to the users' units."""
        values = self._start + self._span * unit
        return np.clip(np.exp(values, where=self._is_log, out=values), self.low, self.high)

    def map_to_unit(self, values: np.ndarray) -> np.ndarray:
        return (self._transform_values(values) - self._start) / self._span

    def compute_scale_factors(self, unit: np.ndarray) -> np.ndarray:
        """Returns the derivative of each input with respect to its unit coordinate."""
        return self._span * np.where(self._is_log, self.map_to_values(unit), 1)

    def make_columns(self, unit: np.ndarray) -> dict[str, np.ndarray]:
        """Returns all inputs by name, for `unit` of shape (..., input_count)."""
        return self.fixed | dict(zip(self.names, np.moveaxis(self.map_to_values(unit), -1, 0), strict=True))

    def label_values(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))

    def sample_candidates(self, count: int) -> np.ndarray:
        """Returns a Kronecker sequence that starts at the center. Importing `scipy.stats` would take half a second."""
        ratio = 2.0
        for _ in range(40):  # Converges to the generalized golden ratio.
            ratio = (1 + ratio) ** (1 / (len(self.names) + 1))
        return (0.5 + np.arange(count)[:, None] * ratio ** -np.arange(1.0, len(self.names) + 1)) % 1

    def compute_jacobian(self, function: Callable[[np.ndarray], np.ndarray], unit: np.ndarray) -> np.ndarray:
        """Returns central differences, shape (value_count, input_count), of a function of rows of unit coordinates."""
        above, below = (np.clip(unit + sign * self._step * np.eye(len(unit)), 0, 1) for sign in (1, -1))
        values_above, values_below = np.split(function(np.vstack([above, below])), 2)
        return (values_above - values_below).T / np.diag(above - below)

    def describe_edges(self, unit: np.ndarray) -> list[str]:
        """Returns a phrase for each input that is at an end of its range."""
        return [
            f"{name} = {value:.6g} is at the {'lower' if coordinate < 0.5 else 'upper'} edge of its trained range"
            for name, value, coordinate in zip(self.names, self.map_to_values(unit), unit, strict=True)
            if is_at_edge(coordinate)
        ]

    def _transform_values(self, values: np.ndarray) -> np.ndarray:
        return np.log(values, where=self._is_log, out=np.array(values, dtype=float))


def is_at_edge(unit: np.ndarray) -> np.ndarray:
    """Returns whether each unit coordinate is at an end of its range."""
    return abs(unit - 0.5) > 0.5 - EDGE_TOLERANCE


def parse_fixed_inputs(
    evaluator: OutputEvaluator, at: Mapping[str, Any], varied: Sequence[str]
) -> dict[str, np.ndarray]:
    """Validates `at`, which must give single numbers, and none for the inputs in `varied`."""
    fixed = evaluator.validate_inputs(at)
    for name, value in fixed.items():
        if value.ndim:
            raise InputError(f"{quote_text(name)} needs a single value here.")
        if name in varied:
            raise InputError(f"{quote_text(name)} cannot be both varied and fixed.")
    return fixed


def validate_names(names: Sequence[str], valid_names: Sequence[str]) -> None:
    for name in names:
        if name not in valid_names:
            hint = format_choices(name, valid_names) if valid_names else " The run is not a family: it has none."
            raise InputError(f"{quote_text(name)} is not one of the run's `parameters`.{hint}")


def require_inputs(evaluator: OutputEvaluator, missing_names: Sequence[str]) -> None:
    if missing_names:
        names = list(dict.fromkeys(evaluator.coefficient_names.get(name, name) for name in missing_names))
        example = f"{np.mean(evaluator.get_range(names[0])):g}" if names[0] in missing_names else "FILE.csv"
        raise InputError(f"There is no value of {format_list(names)}. Fix each one, as in --at {names[0]}={example}.")


def select_distant_starts(candidates: np.ndarray, count: int) -> list[np.ndarray]:
    """Returns up to `count` of the `candidates`, which are sorted best first, skipping those near an earlier one."""
    min_distance = 0.15 * np.sqrt(candidates.shape[1])
    starts: list[np.ndarray] = []
    for candidate in candidates:
        if len(starts) < count and all(np.linalg.norm(candidate - start) > min_distance for start in starts):
            starts.append(candidate)
    return starts
