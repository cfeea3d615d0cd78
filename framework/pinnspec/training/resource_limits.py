"""Rejects a run that cannot fit on its device, before anything is allocated."""

import torch

from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend import devices
from pinnspec.models.registry import MODELS
from pinnspec.models.surrogate import build_model
from pinnspec.problem.task_set import TaskSet
from pinnspec.symbolic.system import System
from pinnspec.system_limits import get_total_memory_bytes
from pinnspec.training.config import OptionError, SolverConfig
from pinnspec.training.defaults import has_block_gram

MAX_TASK_COUNT = 10_000
_USABLE_MEMORY_FRACTION = 0.8
_STORED_BLOCKS_PER_STACK = 12
"""Of a block-sparse J'J and its Cholesky factor together."""


def validate_task_count(system: System, model_kind: str) -> None:
    """Raises `OptionError` if the parameters' grid has more than `MAX_TASK_COUNT` tasks."""
    if TaskSet.count_tasks(system, cells=MODELS.get(model_kind, MODELS["pinn"]).shares_weights) > MAX_TASK_COUNT:
        raise OptionError("problem.parameters", f"the parameters' grid has over {MAX_TASK_COUNT:,} tasks")


def validate_memory(problem: ScaledProblem, config: SolverConfig, task_set: TaskSet) -> None:
    """Raises `OptionError`, with the option to change, if training at full width would exceed the device's memory."""
    value_counts = _count_stored_values(problem, config, task_set)
    device = torch.device(config.training.device)
    required_bytes = 8 * sum(value_counts.values())
    available_bytes = get_device_memory(device)
    if required_bytes > _USABLE_MEMORY_FRACTION * available_bytes:
        advice = max(value_counts, key=value_counts.__getitem__)
        raise OptionError(
            advice.split()[1],
            f"this run needs about {required_bytes / 1e9:,.1f} GB of memory, "
            f"and {device} has {available_bytes / 1e9:.1f} GB: {advice}",
        )


def get_device_memory(device: torch.device) -> int:
    """Returns the total memory in bytes that a process may use on `device`."""
    if device.type != "cpu":
        return devices.list_gpus()[device.index or 0].memory_bytes
    return get_total_memory_bytes()


def _count_stored_values(problem: ScaledProblem, config: SolverConfig, task_set: TaskSet) -> dict[str, float]:
    """Returns the number of floats for each use of memory, keyed by the advice that reduces it."""
    system = problem.system
    initial_model = build_model(config.model, system, problem.stack_layouts, task_set)
    full_width = max(config.model.width, config.model.max_width)
    model = build_model(config.model.model_copy(update={"width": full_width}), system, problem.stack_layouts, task_set)
    task_count = len(model.task_parameters)
    point_factor = task_count * (model.weight_count / initial_model.weight_count if config.points.grow else 1)
    input_count = len(system.coordinates) * (2 + 2 * config.model.fourier) + len(system.parameters)

    counts = {"lower points.count": 0.0, "lower points.conditions": 0.0}
    row_count = 0.0
    for block in problem.blocks:
        key = "count" if block.kind == "equations" else "conditions"
        point_count = block.point_fraction * point_factor * getattr(config.points, key)
        values_per_point = input_count * block.expressions.channels.channel_count + 60 * len(system.coordinates) + 100
        counts[f"lower points.{key}"] += point_count * values_per_point
        row_count += point_count * len(block.term_names)

    weight_count = model.weight_count
    shrink_network = (
        f"lower model.{'max_width' if weight_count > initial_model.weight_count else 'width'} or model.depth"
    )
    counts[shrink_network] = 16 * weight_count + 4 * task_count * model.network.weight_count
    if config.training.is_second_order:
        task_grams = 0 if model.shares_weights else 3 * task_count * model.network.weight_count**2
        primal: float = 3 * weight_count**2 + task_grams
        if has_block_gram(problem, config.model, config.training):
            stack_size = max(model.network.stack_weight_counts)
            primal = stack_size * (_STORED_BLOCKS_PER_STACK * weight_count + 2 * row_count)
        dual = 3 * row_count * (row_count + weight_count)
        counts[f"{shrink_network}, or set training.optimizer to adam"] = primal if row_count >= weight_count else dual
    if config.model.fine_tunes_all_weights:
        counts["set model.fine_tune to latent, or lower model.width"] = 3 * model.network.weight_count**2
    return counts
