"""Resolves the options that a config leaves open, from the problem's structure."""

import math
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from pinnspec.analysis.linearity import find_affine_parameters, is_linear_system
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.models.base import IdentityWeightMap
from pinnspec.models.registry import MODELS
from pinnspec.models.surrogate import build_model
from pinnspec.problem.task_set import TaskSet
from pinnspec.spec import methods
from pinnspec.spec.base import Section
from pinnspec.spec.training import Training
from pinnspec.training import time_window
from pinnspec.training.config import OptionError, SolverConfig
from pinnspec.training.device_selection import SizeLimits, choose_device, get_size_limits
from pinnspec.training.slabs.selection import resolve_slabs

Options = TypeVar("Options", bound=Section)

DEFAULT_TARGET_ERROR = 1e-6
_DEFAULT_SCHEDULE_STEPS = 20_000
_SECONDS_PER_SUBDOMAIN = 10
_MANY_SUBDOMAINS = 4
"""From this count, each subdomain is simple enough for a smaller stack."""
_MIN_OSCILLATORY_WAVENUMBER = 10
_INITIAL_ROWS_PER_WEIGHT = 1.4
_SHALLOW_DEPTH = 3
_MANY_COORDINATES = 5
"""From this count, only a smooth solution can be resolved."""
_MAX_FLOAT32_MAGNITUDE = 1e5
"""In float32, a square or a high derivative overflows when fields or lengths are further than this from 1."""
_MIN_COMPILED_SECONDS = 100
_MIN_COMPILED_VALUES = 3.5e10
"""The values that a core takes through a network and back in `_MIN_COMPILED_SECONDS`."""


def resolve_config(problem: ScaledProblem, config: SolverConfig) -> SolverConfig:
    """Returns `config` with every option chosen. Resolving the result again changes nothing."""
    system = problem.system
    config = resolve_slabs(problem, config)
    affine_count = len(find_affine_parameters(system))
    model = _resolve_kind(config.model, methods.MODELS, _choose_model_kind(problem, affine_count))
    training = _resolve_training(problem, config.training, model)
    limits = get_size_limits(training.device)
    if model.superposes and not affine_count:
        message = f"`{model.kind}` needs linear equations and conditions, with a parameter only in their right sides"
        raise OptionError("model.kind", message)
    task_set = TaskSet.from_system(system, cells=MODELS[model.kind].shares_weights)
    context = methods.MethodContext(
        len(system.coordinates),
        len(system.parameters),
        len(task_set),
        training.stages[-1],
        training.is_second_order,
        affine_count,
    )
    model_defaults = model.get_defaults(context)
    subdomain_count = len(problem.transform.partition.subdomains)
    if subdomain_count >= _MANY_SUBDOMAINS and context.is_second_order:
        model_defaults |= {"width": model_defaults["width"] - 2, "depth": model_defaults["depth"] - 1}
    elif _suits_shallow_network(problem, model, training):
        model_defaults["depth"] = min(model_defaults["depth"], _SHALLOW_DEPTH)
    if has_block_gram(problem, model, training):
        limits = _extend_limits(limits, subdomain_count)
    model = _fill_defaults(model, **model_defaults)
    model = _resolve_features(problem, model, model.count_inputs(context), training)
    if _suits_few_points(problem, model, training):
        limits = replace(limits, rows_per_weight=_INITIAL_ROWS_PER_WEIGHT)
    points = _resolve_points(problem, config.points, model, task_set, limits)
    model = _fill_defaults(model, max_width=_find_max_width(problem, model, points, task_set, context, limits))

    has_several_tasks = len(task_set) > 1 and not MODELS[model.kind].is_greedy
    default_tasks = "dats" if has_several_tasks and context.optimizer.is_second_order else "uniform"
    tasks = _resolve_kind(config.tasks, methods.TASK_SAMPLERS, default_tasks)
    tasks = _fill_defaults(tasks, **tasks.get_defaults(context))
    training = _resolve_stopping_rules(problem, training, model)
    training = _fill_defaults(training, compile=_is_worth_compiling(problem, model, points, task_set, training))
    return replace(config, model=model, tasks=tasks, points=points, training=training)


def has_block_gram(problem: ScaledProblem, model: Any, training: Training) -> bool:
    """Returns whether Gauss-Newton stores J'J by subdomain, for resolved options."""
    has_subdomains = bool(problem.transform.partition.subdomains)
    is_local = all(block.expressions.nonlocal_plan is None for block in problem.blocks)
    return (
        has_subdomains and is_local and training.device == "cpu" and issubclass(MODELS[model.kind], IdentityWeightMap)
    )


def _suits_shallow_network(problem: ScaledProblem, model: Any, training: Training) -> bool:
    """Depth pays for fronts, peaks and oscillations. Without them, a wide correction gains more from cheaper steps."""
    system = problem.system
    has_detail = len(problem.source_peak_points) or problem.wavenumber > _MIN_OSCILLATORY_WAVENUMBER
    is_small = len(system.coordinates) + len(system.parameters) <= 3
    is_smooth = is_small and is_linear_system(system) and not (has_detail or problem.stack_layouts)
    is_smooth |= len(system.coordinates) >= _MANY_COORDINATES
    return is_smooth and _has_wide_corrections(problem, model, training)


def _suits_few_points(problem: ScaledProblem, model: Any, training: Training) -> bool:
    """The correction has points of its own, and removes what overfitting leaves. Only a CPU's steps get cheaper."""
    is_plain = len(problem.system.equations) == 1 and not problem.stack_layouts and MODELS[model.kind].shares_weights
    return is_plain and training.device == "cpu" and _has_wide_corrections(problem, model, training)


def _has_wide_corrections(problem: ScaledProblem, model: Any, training: Training) -> bool:
    is_correctable = training.stages[-1].is_second_order and not MODELS[model.kind].requires_adaptation
    is_single_solve = not (training.slabs or problem.unscaled.data or problem.system.eigenvalue)
    return is_correctable and is_single_solve and training.correct is not False


def _extend_limits(limits: SizeLimits, subdomain_count: int) -> SizeLimits:
    """A step's cost is then proportional to the number of stacks, and to the cube of each one's size."""
    factor = max(0.7 * math.sqrt(subdomain_count), 1)
    low, high = limits.point_count_range
    return replace(
        limits,
        max_weight_count=int(factor * limits.max_weight_count),
        point_count_range=(low, int(max(factor, subdomain_count / 6) * high)),
    )


def _fill_defaults(options: Options, **defaults: Any) -> Options:
    return options.model_copy(update={key: value for key, value in defaults.items() if getattr(options, key) is None})


def _resolve_kind(options: Any, registry: dict[str, Any], default_kind: str) -> Any:
    return registry[default_kind](**options.model_dump(exclude={"kind"})) if options.kind == "auto" else options


def _resolve_training(problem: ScaledProblem, training: Training, model: methods.Model) -> Training:
    training = _resolve_stages(training)
    system = problem.system
    dimension = len(system.coordinates) + len(system.parameters)
    precision = _choose_precision(problem, training)
    # Subdomains make many small batches and a sparse J'J, which suit a CPU.
    prefers_cpu = training.device == "auto" and problem.transform.partition.subdomains and training.is_second_order
    device = "cpu" if prefers_cpu else choose_device(training.device, precision, dimension)
    training = training.model_copy(update={"device": device, "precision": precision})
    # If every function is fine-tuned, training only supplies initial weights, and gets the time of a single problem.
    parameter_count = 0 if system.functions and model.fine_tunes_all_weights else len(system.parameters)
    input_count = len(system.coordinates) + parameter_count
    max_seconds = 40 if input_count <= 2 and not parameter_count else 120 if input_count <= 4 else 300
    max_seconds = max(max_seconds, _SECONDS_PER_SUBDOMAIN * len(problem.transform.partition.subdomains))
    training = _fill_defaults(
        training,
        max_seconds=None if training.steps else max_seconds,
        window=time_window.is_worthwhile(problem) and training.stages[0].is_second_order,
    )
    return training if problem.stiffness else training.model_copy(update={"window": False})


def _resolve_stopping_rules(problem: ScaledProblem, training: Training, model: Any) -> Training:
    """The estimated error stops a run, unless the spec gives a tolerance or training has no estimate."""
    is_linearizable = not MODELS[model.kind].requires_adaptation
    is_float64 = training.precision == "float64"
    if training.correct and not (is_linearizable and is_float64):
        raise OptionError("training.correct", "a correction needs float64, and a model that is not `mad` or `gpt`")
    training = _fill_defaults(training, correct=is_linearizable and is_float64 and training.stages[-1].is_second_order)
    if training.tolerance is not None and not training.slabs:
        return training
    if is_linearizable and is_float64:
        return _fill_defaults(training, target_error=DEFAULT_TARGET_ERROR)
    dimension = len(problem.system.coordinates) + len(problem.system.parameters)
    tolerance = (1e-7 if dimension == 1 else 1e-6) if is_float64 else 1e-5
    return _fill_defaults(training, tolerance=training.target_error or tolerance)


def _resolve_stages(training: Training) -> Training:
    *early_stages, last_stage = training.stages
    early_stages = [_fill_defaults(stage, steps=stage.default_stage_steps) for stage in early_stages]
    early_steps = sum(stage.steps or 0 for stage in early_stages)
    if last_stage.has_schedule:
        steps = max(training.steps - early_steps, 1) if training.steps else _DEFAULT_SCHEDULE_STEPS
        last_stage = _fill_defaults(last_stage, steps=steps)
    training = _fill_defaults(training, steps=last_stage.steps and early_steps + last_stage.steps)
    return training.model_copy(update={"optimizer": [*early_stages, last_stage] if early_stages else last_stage})


def _choose_precision(problem: ScaledProblem, training: Training) -> str:
    if training.precision != "auto":
        return training.precision
    parameters = map_from_unit(problem.system, np.zeros((1, len(problem.system.parameters))))
    low, high = problem.transform.geometry.get_bounds(parameters)
    log_magnitudes = np.abs([*problem.scales.amplitudes[:, 0], *np.log(high - low)[0]])
    is_moderate = log_magnitudes.max() < np.log(_MAX_FLOAT32_MAGNITUDE)
    return "float32" if is_moderate and all(stage.supports_float32 for stage in training.stages) else "float64"


def _choose_model_kind(problem: ScaledProblem, affine_parameter_count: int) -> str:
    """A hypernetwork interpolates better between few values, and follows scales that change over decades."""
    system = problem.system
    is_small = len(system.parameters) <= 2 and len(system.coordinates) <= 2
    is_small &= len(problem.transform.partition.subdomains) < _MANY_SUBDOMAINS
    is_sparse = any(parameter.log or parameter.train for parameter in system.parameters)
    is_plain = not (system.unknowns or problem.unscaled.data or len(problem.source_peak_points))
    # No small network is accurate over a whole space of functions, unless they superpose. Fine-tuning to each one is.
    if is_plain and affine_parameter_count < sum(len(function.coefficients) for function in system.functions):
        return "mad"
    if is_small and is_sparse and is_plain and affine_parameter_count < len(system.parameters):
        return "hyper"
    return "linear" if affine_parameter_count and not problem.unscaled.data else "pinn"


def _resolve_features(problem: ScaledProblem, model: Any, input_count: int, training: Training) -> Any:
    """Sines suit smooth and oscillating solutions, and tanh suits fronts, peaks and stiff decay."""
    has_peak = len(problem.source_peak_points) > 0
    is_smooth = (input_count > 2 or training.window or training.slabs) and not has_peak and problem.stiffness < 300
    is_oscillatory = (
        problem.wavenumber > _MIN_OSCILLATORY_WAVENUMBER and len(problem.system.coordinates) <= 3 and not has_peak
    )
    fourier = min(math.ceil(problem.wavenumber / math.pi), 16) if is_oscillatory else 0
    return _fill_defaults(model, activation="sin-tanh" if is_smooth else "tanh", fourier=fourier)


def _resolve_points(
    problem: ScaledProblem, options: Any, model_options: Any, task_set: TaskSet, limits: SizeLimits
) -> Any:
    system = problem.system
    has_hidden_peak = len(problem.source_peak_points) and len(system.coordinates) + len(system.parameters) > 2
    points = _resolve_kind(options, methods.POINT_SAMPLERS, "aas" if has_hidden_peak else "rad")
    model = build_model(model_options, system, problem.stack_layouts, task_set)
    total_count = float(
        np.clip(limits.rows_per_weight * model.weight_count / len(system.equations), *limits.point_count_range)
    )
    points = _fill_defaults(
        points, grow=points.count is None, count=max(round(total_count / len(model.task_parameters)), 20)
    )
    return _fill_defaults(points, conditions=max(round(points.count / 10), 10))


def _find_max_width(
    problem: ScaledProblem,
    options: Any,
    points: Any,
    task_set: TaskSet,
    context: methods.MethodContext,
    limits: SizeLimits,
) -> int:
    """Gauss-Newton's cost limits the weight count, and so does the row count if that is fixed."""
    if not context.is_second_order:
        return options.width
    system = problem.system
    task_count = len(build_model(options, system, problem.stack_layouts, task_set).task_parameters)
    max_weight_count = min(limits.max_weight_count, options.get_max_weight_count(context))
    if not points.grow:
        max_weight_count = min(max_weight_count, points.count * task_count * len(system.equations))
    width = options.width
    while width < limits.max_width:
        wider = build_model(options.model_copy(update={"width": width + 1}), system, problem.stack_layouts, task_set)
        task_gram_entries = 0 if wider.shares_weights else task_count * wider.network.weight_count**2
        if wider.weight_count > max_weight_count or task_gram_entries > limits.max_task_gram_entries:
            break
        width += 1
    return width


def _is_worth_compiling(
    problem: ScaledProblem, options: Any, points: Any, task_set: TaskSet, training: Training
) -> bool:
    """Compiling takes 10 to 20 seconds, and saves about a fifth of a first-order step."""
    if training.device != "cpu":  # A step there is a CUDA graph, which is too short to repay the compilation.
        return False
    max_steps = training.steps or math.inf
    first_order_steps = sum(stage.steps or max_steps for stage in training.stages if not stage.is_second_order)
    model = build_model(options, problem.system, problem.stack_layouts, task_set)
    channel_count = problem.blocks[0].expressions.channels.channel_count
    values_per_step = model.network.unit_count * channel_count * points.count * len(model.task_parameters)
    is_long = min(first_order_steps, max_steps) * values_per_step > _MIN_COMPILED_VALUES
    return is_long and (training.max_seconds or math.inf) >= _MIN_COMPILED_SECONDS
