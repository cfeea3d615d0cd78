"""Starting a run from another run's solution."""

from dataclasses import replace

from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.task_set import TaskSet
from pinnspec.symbolic.system import System
from pinnspec.training.config import OptionError, SolverConfig


def inherit_config(system: System, config: SolverConfig, parent: Surrogate) -> SolverConfig:
    """Returns `config` with the model of `parent`. Raises `OptionError` if it conflicts with `config` or `system`."""
    parent_options = parent.model.options
    widths = {"width": parent.model.network.width, "max_width": config.model.max_width or parent_options.max_width}
    options = parent_options.model_copy(update=widths)
    requested = config.model.model_dump(exclude_unset=True, exclude_none=True, exclude={"max_width"})
    for key, value in requested.items():
        inherited = getattr(options, key, None)
        if value not in (inherited, getattr(parent_options, key, None), "auto"):
            raise OptionError(f"model.{key}", f"a warm start keeps its parent's model, whose {key} is {inherited}")
    _validate_structure(system, parent)
    return replace(config, model=options).with_training(window=config.training.window or False)


def inherit_weights(parent: Surrogate, task_set: TaskSet, tensor_options: TensorOptions) -> Surrogate:
    """Returns the weights of `parent` for the tasks of `task_set`."""
    task_parameters = parent.model.task_parameters if parent.model.is_greedy else task_set.centers
    initial = Surrogate.from_record(parent.to_record() | {"tasks": task_parameters}, tensor_options)
    # An unconstrained unknown has a meaning only with its `initial` and `range`, so it restarts from zero.
    initial.weights[len(initial.weights) - initial.model.unknown_count :] = 0
    return initial


def _validate_structure(system: System, parent: Surrogate) -> None:
    model = parent.model
    comparisons: dict[str, tuple[object, object]] = {
        "the fields' coordinate indices": (
            model.network.coordinate_indices,
            [list(field.depends) for field in system.fields],
        ),
        "the periodic coordinates": (model.network.periodic, [axis.periodic for axis in system.coordinates]),
        "the number of unknowns": (model.unknown_count, len(system.unknowns)),
        "the number of parameters": (model.task_parameters.shape[1], len(system.parameters)),
    }
    if model.requires_adaptation and not model.is_greedy:
        comparisons["the number of tasks"] = (len(model.task_parameters), TaskSet.count_tasks(system, cells=False))
    for description, (parent_value, value) in comparisons.items():
        if parent_value != value:
            raise OptionError(
                "problem",
                "a warm start needs the same coordinates, fields, parameters and unknowns as its parent; "
                f"{description}: {parent_value} in the parent, {value} here",
            )
