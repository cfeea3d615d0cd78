"""Whether a problem is solved in time slabs, and with which network."""

from dataclasses import replace

from pinnspec.analysis.initial_value import (
    InitialValueStructure,
    NotInitialValueError,
    analyze_initial_value_problem,
    has_boundary_jump,
)
from pinnspec.analysis.singularities.initial_layers import InitialLayer
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.spec import methods
from pinnspec.symbolic.system import System
from pinnspec.training import time_window
from pinnspec.training.config import OptionError, SolverConfig
from pinnspec.training.slabs.separable.box import Box, NotSeparableError

SHALLOW_MODEL = methods.Pinn(width=32, depth=1, activation="sin", fourier=0, max_width=32)
"""The network of an ODE's slabs."""

_MIN_STIFFNESS_FACTOR = 2.0
"""Slabs replace the time window where the interval spans this many times more time scales than a window needs."""
_MIN_PERIOD_COUNT = 8
"""One network follows fewer periods of the data as quickly."""
_MAX_BREAKPOINT_COUNT = 20
"""A PDE's slab takes about a second, so with more breakpoints, as from a long table, one network is faster."""
_MAX_SEPARABLE_BREAKPOINT_COUNT = 1000


def uses_shallow_network(system: System, config: SolverConfig) -> bool:
    return _is_ode(system) and config.model.model_dump() == SHALLOW_MODEL.model_dump()


def resolve_slabs(problem: ScaledProblem, config: SolverConfig) -> SolverConfig:
    """Returns `config` with `training.slabs` chosen, and with the options that slabs imply. Raises `OptionError`."""
    is_requested = config.training.slabs
    if is_requested is False or not (is_requested or _has_default_methods(config)):
        return config.with_training(slabs=False)
    try:
        structure = analyze_initial_value_problem(problem.unscaled)
        if len(problem.stack_layouts) > 1:
            raise NotInitialValueError("the problem has several subdomains")
        if is_requested == "separable":
            _validate_separable(problem, structure, config)
        if is_requested == "separable" or (is_requested is None and _prefers_separable(problem, structure)):
            return config.with_training(slabs="separable", window=False, device="cpu")
        if _has_initial_layer(problem):
            raise NotInitialValueError("the initial values jump or violate a boundary condition")
    except NotInitialValueError as error:
        if is_requested:
            raise OptionError("training.slabs", f"time slabs cannot be used here, because {error}") from None
        return config.with_training(slabs=False)
    if not (is_requested or _is_worthwhile(problem, structure)):
        return config.with_training(slabs=False)
    _validate_methods(config)
    config = config.with_training(slabs=True, window=False)
    if _is_ode(problem.system) and config.model == methods.Model():
        config = replace(config, model=SHALLOW_MODEL)
    if uses_shallow_network(problem.system, config):
        return config.with_training(device="cpu")  # Its matrices have tens of columns.
    return replace(config, model=methods.Pinn(**config.model.model_dump(exclude={"kind"})))


def _is_ode(system: System) -> bool:
    return len(system.coordinates) == 1 and not system.parameters


def _has_initial_layer(problem: ScaledProblem) -> bool:
    return any(isinstance(singularity, InitialLayer) for singularity in problem.singularities)


def _has_default_methods(config: SolverConfig) -> bool:
    """A spec that chooses a method, or a limit in steps or on the residual, means it for a single network."""
    default = SolverConfig()
    training = config.training
    return (
        (config.model, config.tasks, config.points) == (default.model, default.tasks, default.points)
        and training.optimizer == default.training.optimizer
        and (training.steps, training.tolerance, training.window) == (None, None, None)
        and training.precision != "float32"
    )


def _prefers_separable(problem: ScaledProblem, structure: InitialValueStructure) -> bool:
    """Separable slabs are cheap, so they also replace the time window, and one network of three or four inputs."""
    breakpoint_count = len(structure.breakpoints)
    is_hard = len(problem.system.coordinates) > 2 or breakpoint_count or time_window.is_worthwhile(problem)
    is_hard = is_hard or _has_initial_layer(problem)
    if breakpoint_count > _MAX_SEPARABLE_BREAKPOINT_COUNT or not (is_hard or _is_worthwhile(problem, structure)):
        return False
    try:
        Box(problem, structure)
    except NotSeparableError:
        return False
    return True


def _validate_separable(problem: ScaledProblem, structure: InitialValueStructure, config: SolverConfig) -> None:
    try:
        Box(problem, structure)
    except NotSeparableError as error:
        raise OptionError("training.slabs", f"separable slabs cannot be used here, because {error}") from None
    _validate_methods(config)


def _is_worthwhile(problem: ScaledProblem, structure: InitialValueStructure) -> bool:
    system = problem.system
    if _is_ode(system):
        return True
    # A jump in boundary data starts a singular layer, in which a slab stalls and leaves all later times unsolved.
    if has_boundary_jump(system, structure):
        return False
    if len(structure.breakpoints):
        return len(structure.breakpoints) <= _MAX_BREAKPOINT_COUNT
    if system.parameters:
        return False
    # A fourth derivative balances an instability, whose growth rate the stiffness omits as it does diffusion.
    is_fourth_order = any(
        sum(derivative.orders) >= 4 and structure.time_orders[derivative.field] == 1
        for derivative in system.derivatives.values()
    )
    is_stiff = problem.stiffness > _MIN_STIFFNESS_FACTOR * 2 ** len(system.coordinates)
    return is_stiff or is_fourth_order or structure.period_count > _MIN_PERIOD_COUNT


def _validate_methods(config: SolverConfig) -> None:
    training = config.training
    if training.window:
        raise OptionError("training.window", "`training.window` and `training.slabs` cannot both be true")
    if config.model.kind not in ("auto", "pinn"):
        raise OptionError("model.kind", f"time slabs need the model `pinn`, not `{config.model.kind}`")
    if len(training.stages) > 1 or not training.is_second_order or training.precision == "float32":
        raise OptionError("training.slabs", "time slabs need the optimizer `gauss-newton` alone, in float64")
