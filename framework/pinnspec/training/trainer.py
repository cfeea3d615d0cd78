"""One round of training: weight the tasks, sample the points, take some steps on them, and validate."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnspec.assembly.batch import Batch, BatchBuilder
from pinnspec.assembly.collocation import CollocationSampler
from pinnspec.assembly.objective import PENALTY, BlockPoints, Evaluation, Objective
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.assembly.task_losses import TaskLosses, sum_training_losses, sum_validation_losses
from pinnspec.assembly.validation import ValidationSet, sample_validation_points
from pinnspec.backend.graphs import GraphIterator
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.errors import TrainingError
from pinnspec.models.base import Model, WeightMap
from pinnspec.models.surrogate import Surrogate
from pinnspec.optimizers.base import Optimizer
from pinnspec.optimizers.registry import OPTIMIZERS
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.task_set import TaskSet
from pinnspec.sampling.tasks.registry import TASK_SAMPLERS
from pinnspec.training import time_window
from pinnspec.training.config import SolverConfig
from pinnspec.training.convergence import ConvergenceMonitor
from pinnspec.training.device_selection import SizeLimits
from pinnspec.training.events import Reason
from pinnspec.training.stepping import take_steps

Logger = Callable[[str], None]

_VALIDATION_POINT_RANGE = (2000, 16_000)


@dataclass
class TrainerState:
    """The trainer's counters and schedules. Its weights, optimizers and samplers keep their own state."""

    step: int = 0
    sampler_seconds: float = 0.0
    best_residual: float = math.inf
    point_count_factor: float = 1.0
    """The factor on the point counts, which follows the weight count."""
    data_weight_factor: float = 1.0
    stop_reason: Reason | None = None
    rescalings: list[list[float]] = field(default_factory=list)
    """The argument of `ScaledProblem.with_rescaling`."""

    def to_record(self) -> dict[str, Any]:
        scalars = [
            self.step,
            self.sampler_seconds,
            self.best_residual,
            self.point_count_factor,
            self.data_weight_factor,
        ]
        return {"numbers": scalars, "ended": self.stop_reason, "rises": self.rescalings}

    @staticmethod
    def from_record(record: dict[str, Any]) -> "TrainerState":
        step, sampler_seconds, best_residual, point_count_factor, data_weight_factor = record["numbers"]
        return TrainerState(
            step,
            sampler_seconds,
            best_residual,
            point_count_factor,
            data_weight_factor,
            record["ended"],
            record["rises"],
        )


class Trainer:
    """Trains one model on a set of tasks, and keeps the weights with the smallest validation residual.

    Args:
        problem: The residual blocks and their scales.
        config: A resolved config.
        task_set: The training tasks.
        model: The map from trainable weights to each task's network. Only a `Model` can grow.
        weights: The initial weights, shape (weight_count,).
        seed: The entropy of the trainer's random streams.
        log_message: Receives lines for the run's log.
    """

    model: WeightMap
    weights: Tensor
    validation: ValidationSet
    builder: BatchBuilder

    def __init__(
        self,
        problem: ScaledProblem,
        config: SolverConfig,
        task_set: TaskSet,
        model: WeightMap,
        weights: Tensor,
        seed: Sequence[int],
        log_message: Logger = lambda text: None,
    ) -> None:
        self.problem = problem
        self.config = config
        self.task_set = task_set
        self._seed = seed
        self._log_message = log_message
        self._tensor_options = TensorOptions.from_tensor(weights)
        self._rng = np.random.default_rng([*seed, 0])
        self.collocation = CollocationSampler(
            problem, config.points, task_set, self._evaluate_residuals, self._rng, weights.device
        )
        self.task_sampler = TASK_SAMPLERS[config.tasks.kind](config.tasks, len(task_set))
        self._optimizers = [OPTIMIZERS[stage.kind](stage) for stage in config.training.stages]
        self._graphs: GraphIterator[Any] = GraphIterator("The optimizer's step", log_message)
        self._monitor = ConvergenceMonitor(config.convergence)
        self.state = TrainerState()
        self.last_round_work = 0.0
        """The latest round's predicted cost. See `Objective.predict_step_work`."""
        self.best_model = model
        self.best_weights = weights
        self._set_model(model, weights)

    def run_round(
        self, max_steps: float = math.inf, is_expired: Callable[[], bool] = lambda: False
    ) -> dict[str, float]:
        """Takes at least one step and at most `max_steps`, stopping early if `is_expired()`. Returns the metrics."""
        state = self.state
        optimizer, stage_steps_left = self._get_stage()
        start_time = time.perf_counter()
        condition_point_count = round(self.config.points.conditions * state.point_count_factor)
        samples = self.collocation.sample_blocks(self.point_counts, condition_point_count)
        state.sampler_seconds += time.perf_counter() - start_time

        objective = self._build_objective(samples)
        start = objective(self.weights)
        if not objective.is_static:  # A GPU saves this pass, unless the result shows that it is needed.
            self._require_finite(start, samples)
        max_step_count = int(min(optimizer.options.every, stage_steps_left, max_steps))
        evaluation, step_count = take_steps(optimizer, start, max_step_count, is_expired, self._graphs)
        if objective.is_static and not evaluation.residuals.isfinite().all():
            self._require_finite(start, samples)
        self.weights = evaluation.weights
        state.step += step_count
        step_work = objective.predict_step_work(len(self.weights), optimizer.options.is_second_order)
        self.last_round_work = step_count * step_work

        residuals = self.validation.evaluate_residuals(self.model.compute_task_weights(self.weights))
        residual = self.validation.combine_residuals(residuals)
        if not self.in_continuation and residual < state.best_residual:
            self.best_model = self.model
            self.best_weights = self.weights
            state.best_residual = residual
        metrics = {
            **self._compute_losses(evaluation),
            **optimizer.get_metrics(),
            "residual": residual,
            "residual_variance": float(np.var(np.sum(residuals[0] ** 2, axis=1))),
            "weights": len(self.weights),
            **({"window": self._window_length} if self.config.training.window else {}),
        }
        self._update_task_sampler(samples, evaluation, residuals, step_count)
        self._apply_convergence_action(residuals)
        return metrics

    @property
    def point_counts(self) -> np.ndarray:
        """(task_count,) The number of residual points of each task in the next round."""
        mean_count = round(self.config.points.count * self.state.point_count_factor)
        return self.task_sampler.get_point_counts(mean_count * len(self.task_set))

    @property
    def in_continuation(self) -> bool:
        """Whether the time window is not final yet."""
        return self._window_length < 1

    def rescale_fields(self) -> bool:
        """Makes the scales follow fields that are far from their estimated amplitudes. Returns whether any was."""
        config = self.config.continuation
        current = self.get_surrogate(best=False)
        scales = np.array(current.model.network.output_scales)
        magnitudes = np.maximum(self._measure_fields(), config.min_output_scale)
        low, high = config.magnitude_range
        is_too_small = (magnitudes < low * scales) & (self.state.best_residual < config.max_shrinking_residual)
        is_off = is_too_small | (magnitudes > high * scales)
        if not is_off.any():
            return False
        network = replace(current.model.network, output_scales=np.where(is_off, magnitudes, scales).tolist())
        self.state.rescalings.append([-1.0, *network.output_scales])
        self.problem = self.problem.with_rescaling(self.state.rescalings)
        rescaled = current.transfer_to_network(network)
        self._set_model(rescaled.model, rescaled.weights)
        self.state.best_residual = math.inf
        self._monitor = ConvergenceMonitor(self.config.convergence)
        for optimizer in self._optimizers:
            optimizer.reset_state()
        names = [str(field.symbol) for field, flag in zip(self.problem.system.fields, is_off, strict=True) if flag]
        self._log_message(f"The scales now follow the magnitude of {', '.join(names)}.")
        return True

    def get_surrogate(self, best: bool = True) -> Surrogate:
        """Returns the best weights so far, or the current ones."""
        use_best = best and self.state.best_residual < math.inf
        model = self.best_model if use_best else self.model
        assert isinstance(model, Model)
        return Surrogate(model, self.best_weights if use_best else self.weights, self.problem.scales)

    def to_record(self) -> dict[str, Any]:
        """Returns all that is needed to resume. The keys are part of the checkpoint format."""
        return {
            **self.state.to_record(),
            "current": self.get_surrogate(best=False).to_record(),
            "best": self.get_surrogate().to_record(),
            "course": self._monitor.to_record(),
            "optimizers": [optimizer.state for optimizer in self._optimizers],
            "tasks": self.task_sampler.state,
            "points": self.collocation.to_record(),
            "rng": self._rng.bit_generator.state,
        }

    def load_record(self, record: dict[str, Any]) -> None:
        self.state = TrainerState.from_record(record)
        self.problem = self.problem.with_rescaling(self.state.rescalings)
        current = Surrogate.from_record(record["current"], self._tensor_options)
        self._set_model(current.model, current.weights)
        best = Surrogate.from_record(record["best"], self._tensor_options)
        self.best_model = best.model
        self.best_weights = best.weights
        self._monitor.load_record(record["course"])
        self.task_sampler.state = record["tasks"]
        for optimizer, optimizer_record in zip(self._optimizers, record["optimizers"], strict=True):
            optimizer.state = optimizer_record
        self.collocation.load_record(record["points"])
        self._rng.bit_generator.state = record["rng"]

    @property
    def _window_length(self) -> float:
        start, end = self.collocation.domains[0].window
        return end - start

    def _set_model(self, model: WeightMap, weights: Tensor) -> None:
        """Rebuilds all that depends on the network or the time window."""
        self._graphs.discard_graph()
        self.model = model
        self.weights = weights
        problem = self.problem
        fused_expressions = problem.blocks[0].expressions if self.config.training.compile else None
        self.builder = BatchBuilder(
            problem.transform,
            problem.scales,
            model.network,
            self._tensor_options,
            not model.shares_weights,
            fused_expressions,
        )
        if problem.initial_time_side is not None and isinstance(model, Model):
            self.collocation.set_time_window(time_window.get_window(problem, model.network))
        point_count = int(np.clip(3 * self.config.points.count * len(self.task_set), *_VALIDATION_POINT_RANGE))
        rng = np.random.default_rng([*self._seed, 1])
        samples = sample_validation_points(problem, self.collocation.domains, point_count, point_count // 8, rng)
        self.validation = ValidationSet(problem, self.builder, samples)

    def _get_stage(self) -> tuple[Optimizer, float]:
        """Returns the current stage's optimizer and its remaining steps. The last stage lasts until the run ends."""
        stage_end = 0
        for optimizer in self._optimizers[:-1]:
            stage_end += optimizer.options.steps
            if self.state.step < stage_end:
                return optimizer, stage_end - self.state.step
        return self._optimizers[-1], math.inf

    def _build_objective(self, samples: Sequence[BlockPoints], penalty: Iterable[Batch] = ()) -> Objective:
        weights = self.task_sampler.get_loss_weights()
        factor = self.state.data_weight_factor
        return Objective(self.problem, self.builder, self.model, samples, weights, factor, {PENALTY: penalty})

    def _evaluate_residuals(self, block_index: int, points: PointSet) -> np.ndarray:
        task_weights = self.model.compute_task_weights(self.weights)
        return self.problem.evaluate_residuals(self.builder, task_weights, block_index, points)

    def _require_finite(self, evaluation: Evaluation, samples: Sequence[BlockPoints]) -> None:
        if torch.isfinite(evaluation.residuals).all():
            return
        # This names the term and the point, if a residual itself is not finite.
        task_weights = self.model.compute_task_weights(self.weights)
        ValidationSet(self.problem, self.builder, samples).evaluate_residuals(task_weights)
        raise TrainingError("the loss overflows; set training.precision to float64, or lower the terms' `weight`")

    def _compute_losses(self, evaluation: Evaluation) -> dict[str, float]:
        losses = dict.fromkeys((f"loss/{name}" for name in self.problem.term_names), 0.0)
        for block_index, values in zip(evaluation.objective.block_indices, evaluation.values, strict=True):
            term_losses = values.square().sum((0, 2)).tolist()
            is_penalty = block_index == PENALTY
            names = ["smoothness"] * len(term_losses) if is_penalty else self.problem.blocks[block_index].term_names
            for name, loss in zip(names, term_losses, strict=True):
                losses[f"loss/{name}"] = losses.get(f"loss/{name}", 0.0) + loss
        return {"loss": sum(losses.values()), **losses}

    def _update_task_sampler(
        self,
        samples: Sequence[BlockPoints],
        evaluation: Evaluation,
        validation_residuals: Sequence[np.ndarray],
        step_count: int,
    ) -> None:
        interval = self.task_sampler.update_interval
        step = self.state.step
        if not interval or len(self.task_set) == 1 or step // interval == (step - step_count) // interval:
            return
        start_time = time.perf_counter()
        problem = self.problem
        validation_samples = self.validation.samples
        training_losses = sum_training_losses(problem, samples, evaluation, self.task_sampler.get_loss_weights())
        validation_losses = sum_validation_losses(problem, validation_samples, validation_residuals, len(self.task_set))
        self.task_sampler.update_probabilities(
            TaskLosses(problem, self.builder, self.model, self.weights, samples, training_losses),
            TaskLosses(problem, self.builder, self.model, self.weights, validation_samples, validation_losses),
        )
        self.state.sampler_seconds += time.perf_counter() - start_time

    def _apply_convergence_action(self, residuals: Sequence[np.ndarray]) -> None:
        residual = self.validation.combine_residuals(residuals)
        model = self.model
        optimizer = self._get_stage()[0]
        can_grow = isinstance(model, Model) and model.network.width < self.config.model.max_width
        tolerance = self.config.training.tolerance or 0
        match self._monitor.choose_action(residual, tolerance, self.in_continuation, can_grow):
            case "advance":
                self._extend_time_window()
            case "grow":
                self._widen_network()
            case "converged":
                self.state.stop_reason = "converged"
            case "stalled" if optimizer is self._optimizers[-1] and not optimizer.options.has_schedule:
                self.state.stop_reason = "stalled"

    def _measure_fields(self) -> np.ndarray:
        """Returns each field's largest distance from its offset, in units of its amplitude."""
        pairs = zip(self.problem.blocks, self.validation.samples, strict=True)
        points = PointSet.concatenate_all(*(sample.points for block, sample in pairs if block.kind == "equations"))
        return self.problem.compute_output_magnitudes(
            self.builder, self.model.compute_task_weights(self.weights), points
        )

    def _extend_time_window(self) -> None:
        current = self.get_surrogate(best=False)
        network = current.model.network
        magnitudes = self._measure_fields()
        if (magnitudes > self.config.continuation.rescale_threshold * np.array(network.output_scales)).any():
            network = replace(network, output_scales=np.maximum(magnitudes, network.output_scales).tolist())
            self.state.rescalings.append([self._window_length, *network.output_scales])
            self.problem = self.problem.with_rescaling(self.state.rescalings)
        network = time_window.extend_window(self.collocation.domains[0], network, self.problem, self._rng)
        extended = current.transfer_to_network(network)
        self._set_model(extended.model, extended.weights)

    def _widen_network(self) -> None:
        current = self.get_surrogate(best=False)
        width = math.ceil(self.config.convergence.width_factor * current.model.network.width)
        widened = current.widen_network(min(width, self.config.model.max_width), self._rng)
        if self.config.points.grow:
            row_count = self.point_counts.sum() * len(self.problem.system.equations)
            shortage = SizeLimits.rows_per_weight * len(current.weights) / row_count
            extra_factor = float(np.clip(shortage, 1, self.config.convergence.max_extra_point_factor))
            self.state.point_count_factor *= extra_factor * len(widened.weights) / len(current.weights)
        self._set_model(widened.model, widened.weights)
        for optimizer in self._optimizers:
            optimizer.reset_state()
        self._log_message(f"The residual has plateaued, so the network grows to width {widened.model.network.width}.")
