"""The optimizer steps of one round, on the host or as a CUDA graph."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pinnspec.assembly.objective import Evaluation, Objective
from pinnspec.backend.graphs import GraphIterator
from pinnspec.optimizers.base import DeviceOptimizer, Optimizer


def take_steps(
    optimizer: Optimizer,
    start: Evaluation,
    max_step_count: int,
    has_expired: Callable[[], bool],
    graphs: GraphIterator[Any],
) -> tuple[Evaluation, int]:
    """Takes `max_step_count` steps from `start`, or fewer but at least one if `has_expired()`.

    On a GPU the last steps may still be running when this returns. The next call overwrites the tensors of the
    objective that `graphs` has captured, so an evaluation is valid only until then.

    Returns:
        The evaluation at the final weights, and the number of steps.
    """
    objective = start.objective
    if isinstance(optimizer, DeviceOptimizer) and _can_step_on_device(optimizer, objective, start):
        step = partial(optimizer.step_on_device, objective)
        state = optimizer.get_device_state(start.weights)
        state, step_count = graphs.iterate_steps(step, state, max_step_count, has_expired)
        optimizer.set_device_state(state)
        return objective(state.weights), step_count
    evaluation: Any = start
    step_count = 0
    while step_count < max_step_count and not (step_count and has_expired()):
        evaluation = optimizer.step(objective, evaluation)
        step_count += 1
    return evaluation, step_count


def _can_step_on_device(optimizer: DeviceOptimizer[Any], objective: Objective, start: Evaluation) -> bool:
    return objective.has_static_gram(start.weights) if optimizer.needs_gram else objective.is_static
