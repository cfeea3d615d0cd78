"""Training a problem round by round, within its limits. Nothing here reads a spec or a reference."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pinnspec.analysis.linearity import find_affine_parameters
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.backend.threads import limit_to_one_thread
from pinnspec.models.mode_set import ModeSet
from pinnspec.models.registry import MODELS
from pinnspec.models.surrogate import Surrogate, build_model
from pinnspec.networks.fusion import can_compile
from pinnspec.networks.piecewise import PiecewiseNetwork
from pinnspec.problem.problem import Problem
from pinnspec.problem.scales import Scales
from pinnspec.problem.task_set import TaskSet
from pinnspec.training import time_window
from pinnspec.training.config import SolverConfig
from pinnspec.training.defaults import resolve_config
from pinnspec.training.device_selection import require_working_device, resolve_with_cpu_fallback
from pinnspec.training.events import Reason
from pinnspec.training.initial_values import search_initial_values
from pinnspec.training.resource_limits import validate_memory, validate_task_count
from pinnspec.training.serialization import move_tensors
from pinnspec.training.state import TrainingState
from pinnspec.training.strategies.base import Strategy
from pinnspec.training.strategies.eigenmodes import EigenmodeStrategy, resolve_eigenproblem
from pinnspec.training.strategies.greedy import GreedyBasisStrategy
from pinnspec.training.strategies.inverse import InverseStrategy
from pinnspec.training.strategies.single import SingleModelStrategy
from pinnspec.training.strategies.time_slabs import TimeSlabStrategy, get_slab_option
from pinnspec.training.trainer import Logger, Trainer
from pinnspec.training.warm_start import inherit_config, inherit_weights

RoundCallback = Callable[["Solver", dict[str, float]], None]
"""Receives the solver and the metrics after each round that took steps. Its time does not count as training."""

_STEP_TIME_MARGIN = 1.5
"""A step starts only if this multiple of the previous step's time is left."""
_MAX_RESERVED_FRACTION = 0.6
"""Of the time limit, for the final correction. If that needs more, it is skipped."""


def solve(
    problem: Problem,
    config: SolverConfig | None = None,
    state: TrainingState | None = None,
    callback: RoundCallback | None = None,
) -> "Solver":
    """Trains `problem` until a stopping rule of `config` applies.

    Args:
        problem: What to solve.
        config: How to solve it. By default everything follows from the problem's structure.
        state: The result of `Solver.get_state`, to resume from.
        callback: Called after each round.

    Returns:
        The finished solver. Its `strategy.get_surrogate()` is the solution.

    Raises:
        OptionError: `config` does not suit the problem or the machine.
        TrainingError: A residual is not finite.
    """
    with enter_training_mode():
        solver = Solver(problem, config or SolverConfig(), state)
        solver.run(callback)
    return solver


@contextmanager
def enter_training_mode() -> Iterator[None]:
    """Disables autograd, and uses several threads only for large operations."""
    # Once glibc has freed a block this large, it keeps smaller ones for reuse, instead of paging them in at every step.
    np.empty(2**25 - 2**16, dtype=np.uint8)
    with torch.no_grad(), limit_to_one_thread():
        yield


def prepare_problem(
    problem: Problem,
    config: SolverConfig,
    scales: Scales | None = None,
    *,
    is_resumed: bool = False,
    log_message: Logger | None = None,
) -> tuple[ScaledProblem, SolverConfig, TaskSet]:
    """Returns the scaled problem, the resolved config and the training tasks. Raises `OptionError`.

    A run that is about to start passes its `log_message`. Only then is a GPU initialized, to test that it works.
    """
    validate_task_count(problem.system, config.model.kind)
    scaled_problem = ScaledProblem(problem, scales)
    if problem.system.eigenvalue is not None:
        config = resolve_eigenproblem(scaled_problem, config)

    def resolve_on_device(config: SolverConfig) -> SolverConfig:
        config = resolve_config(scaled_problem, config)
        validate_memory(scaled_problem, config, _make_task_set(problem, config))
        if log_message:
            require_working_device(config.training.device)
        return config

    config = resolve_with_cpu_fallback(config, resolve_on_device, is_resumed, log_message or (lambda text: None))
    if scales is None and config.model.superposes:
        scales = scaled_problem.scales.with_constant_amplitudes(find_affine_parameters(problem.system))
        scaled_problem = ScaledProblem(problem, scales)
    return scaled_problem, config, _make_task_set(problem, config)


def _make_task_set(problem: Problem, config: SolverConfig) -> TaskSet:
    return TaskSet.from_system(problem.system, cells=MODELS[config.model.kind].shares_weights)


def _search_initial_values(problem: Problem, config: SolverConfig, log_message: Logger) -> dict[str, float]:
    """Returns better initial values for the unknowns that are off by orders of magnitude."""
    if not (problem.data and problem.system.unknowns and config.continuation.pilot_step_count):
        return {}
    continuation = replace(config.continuation, pilot_step_count=0)
    pilot_config = SolverConfig(seed=config.seed, continuation=continuation).with_training(device="cpu")

    def train_pilot(trial_problem: Problem) -> Trainer:
        trainer = Solver(trial_problem, pilot_config).strategy.trainer
        assert trainer is not None
        while trainer.state.step < config.continuation.pilot_step_count:
            trainer.run_round()
        return trainer

    values = search_initial_values(problem, train_pilot)
    for name, value in values.items():
        log_message(f"The data put {name} orders of magnitude from its initial value, so it starts from {value:.2g}.")
    return values


class Solver:
    """A training run in progress. Use it within `enter_training_mode`.

    Args:
        problem: What to solve.
        config: How to solve it.
        state: A checkpoint to resume from.
        parent: Another run's solution, to start from if there is no `state`.
        log_message: Receives lines for the run's log.
    """

    def __init__(
        self,
        problem: Problem,
        config: SolverConfig,
        state: TrainingState | None = None,
        parent: Surrogate | None = None,
        log_message: Logger = lambda text: None,
    ) -> None:
        self._start_time = time.perf_counter()
        if parent and isinstance(parent.model.network, PiecewiseNetwork):
            log_message("The parent run has a network for each time slab, so its weights are not used.")
            parent = None
        if parent and (problem.system.eigenvalue or isinstance(parent.model, ModeSet)):
            log_message("The modes of an eigenvalue problem are not trained, so the parent's weights are not used.")
            parent = None
        origin = state or parent
        if origin:
            config = config.with_training(slabs=state is not None and get_slab_option(state.strategy))
        if parent:
            config = inherit_config(problem.system, config, parent)
        initial_values = (
            origin.scales.initial_values if origin else _search_initial_values(problem, config, log_message)
        )
        problem = problem.with_initial_values(initial_values)
        self.problem, config, self.task_set = prepare_problem(
            problem, config, origin.scales if origin else None, is_resumed=state is not None, log_message=log_message
        )
        self.problem.scales = replace(self.problem.scales, initial_values=initial_values)
        tensor_options = TensorOptions(torch.device(config.training.device), getattr(torch, config.training.precision))
        if config.training.compile and not can_compile(tensor_options.device):
            config = config.with_training(compile=False)
            log_message("torch cannot compile here, so steps take longer. On a CPU it needs a C++ compiler.")
        self.config = config
        initial = (
            inherit_weights(parent, self.task_set, tensor_options)
            if parent
            else self._initialize_weights(tensor_options)
        )
        self.initial_weight_count = len(initial.weights)
        strategy_class: Any = GreedyBasisStrategy if initial.model.is_greedy else SingleModelStrategy
        strategy_class = TimeSlabStrategy if config.training.slabs else strategy_class
        strategy_class = EigenmodeStrategy if problem.system.eigenvalue else strategy_class
        strategy_class = InverseStrategy if problem.data else strategy_class
        self.strategy: Strategy = strategy_class(self.problem, config, self.task_set, initial, log_message)
        self.strategy.get_elapsed_seconds = lambda: self.elapsed_seconds
        self.round_count = 0
        self.stop_reason: Reason | None = None
        if state:
            self._load_state(replace(state, strategy=move_tensors(state.strategy, tensor_options.device)))

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_time

    @contextmanager
    def pause_clock(self) -> Iterator[None]:
        """Excludes the block's time from `elapsed_seconds`."""
        elapsed_seconds = self.elapsed_seconds
        yield
        self._start_time = time.perf_counter() - elapsed_seconds

    def run(self, callback: RoundCallback | None = None, should_stop: Callable[[], bool] = lambda: False) -> Reason:
        """Runs rounds until a stopping rule applies or `should_stop()`, and returns the reason."""
        strategy = self.strategy
        max_steps = self.config.training.steps or math.inf
        max_seconds = self.config.training.max_seconds or math.inf
        step_seconds = 0.0

        def is_expired() -> bool:
            reserved_seconds = min(strategy.predict_finish_seconds(step_seconds), _MAX_RESERVED_FRACTION * max_seconds)
            return self.elapsed_seconds + _STEP_TIME_MARGIN * step_seconds + reserved_seconds > max_seconds

        while not self.stop_reason:
            start_seconds = self.elapsed_seconds
            start_step = strategy.step
            if strategy.stop_reason or start_step >= max_steps:
                self.stop_reason = strategy.stop_reason or "steps"
            elif start_step and is_expired():
                self.stop_reason = "time"
            elif should_stop():
                return "stopped"
            elif metrics := strategy.run_round(max_steps - start_step, is_expired):
                self.round_count += 1
                if not is_expired():
                    step_seconds = (self.elapsed_seconds - start_seconds) / (strategy.step - start_step)
                if callback:
                    with self.pause_clock():
                        callback(self, metrics)
        if self.elapsed_seconds + strategy.predict_finish_seconds(step_seconds) / _STEP_TIME_MARGIN <= max_seconds:
            strategy.finish_training()
        return self.stop_reason

    def get_state(self) -> TrainingState:
        return TrainingState(
            self.problem.scales,
            self.elapsed_seconds,
            self.round_count,
            self.stop_reason,
            self._get_limits(),
            self.strategy.to_record(),
        )

    def _load_state(self, state: TrainingState) -> None:
        self.strategy.load_record(state.strategy)
        self.round_count = state.round_count
        self._start_time = time.perf_counter() - state.elapsed_seconds
        if state.limits == self._get_limits():
            self.stop_reason = state.stop_reason
        else:
            self.strategy.stop_reason = None

    def _get_limits(self) -> list[float | None]:
        training = self.config.training
        return [training.steps, training.max_seconds, training.tolerance]

    def _initialize_weights(self, tensor_options: TensorOptions) -> Surrogate:
        problem = self.problem
        rng = np.random.default_rng([self.config.seed, 3])
        model = build_model(self.config.model, problem.system, problem.stack_layouts, self.task_set, tensor_options)
        if self.config.training.window:
            model = model.make_variant(time_window.make_first_window(problem, model.network))
        network_weights = model.network.initialize_weights(rng)
        peak_points = problem.source_peak_points.unit_coordinates
        network_weights = model.network.initialize_near_points(network_weights, peak_points, rng)
        return Surrogate(
            model, tensor_options.make_tensor(model.initialize_weights(network_weights, rng)), problem.scales
        )
