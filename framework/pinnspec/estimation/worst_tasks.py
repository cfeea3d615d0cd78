"""Searches a family's parameter range for the tasks that are solved worst."""

from collections.abc import Callable, Sequence

import numpy as np

from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.objective import KIND_WEIGHTS
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.task_set import TaskSet
from pinnspec.sampling.block_domain import BlockSamplingDomain

_CANDIDATE_COUNT = 40
_POINTS_PER_TASK = 160
_ZOOM_RADII = (0.05, 0.01)
_POLE_ITERATIONS = 4
_POLE_SENSITIVITY_RATIO = 3.0
"""A search for a pole starts at a task that is this many times more sensitive than the median."""


def sample_trained_parameters(task_set: TaskSet, rng: np.random.Generator) -> np.ndarray:
    """Returns unit parameters from all of the trained range: at its corners, and between its training tasks."""
    samples = task_set.sample_parameters(rng.integers(len(task_set), size=2 * _CANDIDATE_COUNT), rng)
    first, second = np.split(samples, 2)
    fractions = rng.random((_CANDIDATE_COUNT, 1)) if (task_set.low == task_set.high).all() else 0
    evaluation_parameters = rng.permutation(task_set.get_evaluation_parameters())[: _CANDIDATE_COUNT // 2]
    return np.vstack([evaluation_parameters, first + fractions * (second - first)])


def measure_task_residuals(problem: ScaledProblem, surrogate: Surrogate, parameters: np.ndarray) -> np.ndarray:
    """Returns the root of the loss, from mean magnitudes, at each row of unit `parameters`."""
    model = surrogate.model
    task_network = surrogate.get_task_network(model.tensor_options.make_tensor(parameters))
    builder = BatchBuilder(
        problem.transform, problem.scales, task_network.network, model.tensor_options, not model.shares_weights
    )
    task_index = np.repeat(np.arange(len(parameters)), _POINTS_PER_TASK)
    rng = np.random.default_rng(0)
    losses = np.zeros(len(parameters))
    for index, block in enumerate(problem.blocks):
        domain = BlockSamplingDomain(problem.transform, block, TaskSet.from_values(parameters), problem.scales.offsets)
        residuals = problem.evaluate_residuals(
            builder, task_network.weights, index, domain.sample_uniform(task_index, rng)
        )
        means = np.abs(residuals).reshape(len(parameters), _POINTS_PER_TASK, -1).mean(1)
        losses += KIND_WEIGHTS[block.kind] * means**2 @ block.term_weights
    return np.nan_to_num(np.sqrt(losses), nan=np.inf)


def find_worst_parameters(
    problem: ScaledProblem, surrogate: Surrogate, task_set: TaskSet, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Returns `count` rows of unit parameters with large residuals. The first is refined, since a pole is narrow."""
    candidates = sample_trained_parameters(task_set, rng)
    worst = candidates[np.argsort(-measure_task_residuals(problem, surrogate, candidates))[:count]]
    for radius in _ZOOM_RADII:
        nearby = worst[0] + radius * rng.uniform(-1, 1, (_CANDIDATE_COUNT // 4, worst.shape[1]))
        nearby = np.vstack([worst[0], nearby.clip(candidates.min(0), candidates.max(0))])
        worst[0] = nearby[measure_task_residuals(problem, surrogate, nearby).argmax()]
    return worst


def search_pole(parameters: np.ndarray, sensitivities: Sequence[float], measure: Callable[[np.ndarray], float]) -> None:
    """Calls `measure` at parameters that approach a pole of the solution, such as a resonance, if there is one.

    Near a pole the reciprocal of the sensitivity is a distance, whose zero the secant method finds.

    Args:
        parameters: Unit parameters, shape (task_count, parameter_count). The search stays in their bounding box.
        sensitivities: `ErrorEstimate.sensitivity` at each.
        measure: Returns the sensitivity at other unit parameters.
    """
    if max(sensitivities) < _POLE_SENSITIVITY_RATIO * np.median(sensitivities):
        return
    known = {tuple(row): 1 / value for row, value in zip(parameters.tolist(), sensitivities, strict=True)}
    for _ in range(_POLE_ITERATIONS):
        first, *others = sorted(known, key=known.__getitem__)
        second = next((row for row in others if known[row] > 1.2 * known[first]), None)
        if second is None:
            return
        for sign in (1, -1):  # The pole lies between the two tasks, or beyond the first.
            fraction = known[first] / (known[first] + sign * known[second])
            trial = (first + fraction * np.subtract(second, first)).clip(parameters.min(0), parameters.max(0))
            if tuple(trial) not in known:
                known[tuple(trial)] = 1 / measure(trial)
        if min(known.values()) > known[first] / 1.5:
            return
