"""The network of a single task, fine-tuned to it if the model requires that."""

from dataclasses import replace

import numpy as np

from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.models.surrogate import Surrogate, TaskNetwork
from pinnspec.problem.task_set import TaskSet
from pinnspec.spec import methods
from pinnspec.training.config import SolverConfig
from pinnspec.training.trainer import Trainer

_MIN_POINT_COUNT = 1500
_OPTIMIZER = methods.GaussNewton(every=4, damping=1e-6)
"""The initial weights are near the solution, so the damping starts low."""


def adapt_to_task(
    problem: ScaledProblem, config: SolverConfig, surrogate: Surrogate, parameters: np.ndarray
) -> TaskNetwork:
    """Returns the network at unit `parameters`, shape (parameter_count,). The result is deterministic."""
    model = surrogate.model
    if not model.requires_adaptation:
        return surrogate.get_task_network(model.tensor_options.make_tensor(parameters[None]))
    adaptation = model.make_adaptation(surrogate.weights, parameters)
    if problem.system.functions and model.options.fine_tunes_all_weights:  # Training fits no sampled function closely.
        adaptation = replace(adaptation, step_count=model.options.fine_tune_steps)
    weight_map = adaptation.weight_map
    if not adaptation.step_count:
        return TaskNetwork(weight_map.network, weight_map.compute_task_weights(adaptation.initial_weights))
    point_count = max(_MIN_POINT_COUNT, 2 * len(adaptation.initial_weights))
    points = methods.Rad(count=point_count, conditions=point_count // 10, grow=False)
    config = replace(config, tasks=methods.Uniform(), points=points)
    config = config.with_training(optimizer=_OPTIMIZER, window=False, compile=False)
    task_set = TaskSet.from_values(parameters[None])
    trainer = Trainer(problem, config, task_set, weight_map, adaptation.initial_weights, [0])
    while trainer.state.step < adaptation.step_count and not trainer.state.stop_reason:
        trainer.run_round(adaptation.step_count - trainer.state.step)
    task_weights = weight_map.compute_task_weights(trainer.best_weights)
    return TaskNetwork(weight_map.network, task_weights, trainer.state.best_residual)
