"""Tasks that are samples of the parameters' distribution, for families with too many parameters for a grid."""

import math
from typing import NamedTuple

import numpy as np

from pinnspec.geometry.parameter_transforms import convert_normal_to_unit, map_to_unit
from pinnspec.symbolic.system import System

MIN_TASK_COUNT = 16
TASKS_PER_PARAMETER = 4
"""For a model with separate weights per task, which sees no other parameter values."""
MAX_TASK_COUNT = 256
TASK_CORRELATION = 0.5
"""For a model with shared weights: the correlation between a task's sample and each draw in that task."""
_SEED = 11


class TaskSamples(NamedTuple):
    """The arrays of a `TaskSet`, each of shape (task_count, parameter_count), in [0, 1]."""

    low: np.ndarray
    high: np.ndarray
    centers: np.ndarray
    deviations: np.ndarray


def count_sampled_tasks(system: System, cells: bool) -> int:
    count = MIN_TASK_COUNT if cells else np.clip(TASKS_PER_PARAMETER * len(system.parameters), 32, MAX_TASK_COUNT)
    return int(count)


def sample_tasks(system: System, cells: bool) -> TaskSamples:
    """Draws a Latin hypercube sample of the parameters.

    Args:
        system: The problem. A function's coefficients are normal; other parameters are uniform, or in `train`.
        cells: Whether each task is a neighbourhood of its sample. The tasks together then have the full distribution.
    """
    from scipy.special import ndtri  # Slow to import.

    count = count_sampled_tasks(system, cells)
    rng = np.random.default_rng(_SEED)
    strata = np.column_stack([rng.permutation(count) for _ in system.parameters])
    centers = (strata + (0.5 if cells else rng.random(strata.shape))) / count
    low = centers - cells * 0.5 / count
    high = centers + cells * 0.5 / count
    deviations = np.zeros_like(centers)
    uniform_indices = [index for index, parameter in enumerate(system.parameters) if parameter.function is None]
    free_indices = [index for index in uniform_indices if system.parameters[index].train is None]
    for index, parameter in enumerate(system.parameters):
        if parameter.train is not None:
            rows = np.tile([other.low for other in system.parameters], (count, 1)).astype(float)
            rows[:, index] = np.array(parameter.train)[(centers[:, index] * len(parameter.train)).astype(int)]
            low[:, index] = high[:, index] = centers[:, index] = map_to_unit(system, rows)[:, index]
        elif parameter.function is not None:
            correlation = TASK_CORRELATION if cells else 1.0
            centers[:, index] = convert_normal_to_unit(correlation * ndtri(centers[:, index]))
            deviations[:, index] = convert_normal_to_unit(np.array(math.sqrt(1 - correlation**2))) - 0.5
            low[:, index] = 0 if cells else centers[:, index]
            high[:, index] = 1 if cells else centers[:, index]
        elif cells and index != free_indices[0]:  # Strata in two parameters at once would leave most pairs uncovered.
            low[:, index] = 0
            high[:, index] = 1
            centers[:, index] = 0.5
    return TaskSamples(low, high, centers, deviations)
