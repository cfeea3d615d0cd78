"""Slabs of a PDE or a family: the usual network and trainer on each slab's problem, followed by a correction."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pinnspec.analysis.initial_value import InitialValueStructure
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.assembly.validation import ValidationSet
from pinnspec.models.surrogate import Surrogate, TaskNetwork
from pinnspec.networks.piecewise import Slab
from pinnspec.problem.task_set import TaskSet
from pinnspec.training.config import SolverConfig
from pinnspec.training.error_control import correct_solution
from pinnspec.training.slabs.fitter import SlabAttempt, SlabFitter, SlabRequest, TolerancePolicy
from pinnspec.training.slabs.slab_problem import SlabProblemBuilder
from pinnspec.training.slabs.transfer import SlabInspector, freeze_at_end, rescale_outputs
from pinnspec.training.trainer import Trainer

_GROWTH_INTERVAL = 5
_STALL_INTERVAL = 6
"""Rounds without progress before the network grows, or training ends. A slab starts close to its solution."""
_CONTINUATION_DAMPING = 1e-4
_REFINEMENT_DAMPING_FACTOR = 30.0
_TARGET_PATH_LENGTH = 1.5
"""Slab lengths adapt so that the fields travel about this multiple of their spread."""
_MIN_PATH_FACTOR = 0.4
"""A slab that would have to shrink below this fraction for that is rejected."""
_TARGET_ROUNDS = 7
"""Slab lengths also adapt so that training takes about this many rounds."""
_MAX_ROUNDS = 15
"""A slab that needs more is halved once. If that does not help, the difficulty is in space, and the network grows."""
_MIN_SHORTENED_LENGTH = 0.015
"""As a fraction of the interval. Shorter slabs are not shortened because training is slow."""
_LENGTH_FACTORS = (0.5, 2.0)
_MAX_CORRECTABLE_RESIDUAL = 5e-2
_MIN_TOLERANCE_FACTOR = 0.3
"""The errors of many short slabs add up, so their tolerance is proportional to their length, down to this factor."""
_OVERLAP = 0.1
"""The last fraction of a slab is trained on but not used: errors are largest at the edge of the training points."""
_MAX_RESCALINGS = 3
_MAX_CORRECTIONS = 3
_INITIAL_CORRECTION_GAIN = 20.0
_GAIN_MARGIN = 0.7
_MAX_COARSE_MISMATCH = 0.1
"""The previous pass's slab is the better start if its initial state is this close, relative to the amplitudes."""


@dataclass
class _Progress:
    """What is known about the slab in training, and what the slabs before it have shown."""

    round_count: int = 0
    rescaling_count: int = 0
    correction_count: int = 0
    is_shortened: bool = False
    correction_gain: float = _INITIAL_CORRECTION_GAIN
    """The factor by which the last correction reduced the residual."""


class DeepFitter(SlabFitter):
    """Trains each slab from the one before, or from the same slab of the previous pass.

    Args:
        problem: The whole problem.
        structure: How it evolves.
        config: A resolved config.
        task_set: The training tasks.
        initial: The untrained model.
    """

    policy = TolerancePolicy(
        first=1e-3,
        minimum=1e-10,
        factors=(3e-2, 0.2),
        first_length=0.05,
        max_length=0.25,
        min_length=1e-7,
        keeps_slabs=True,
    )

    def __init__(
        self,
        problem: ScaledProblem,
        structure: InitialValueStructure,
        config: SolverConfig,
        task_set: TaskSet,
        initial: Surrogate,
    ) -> None:
        self._structure = structure
        self._builder = SlabProblemBuilder(problem, structure)
        self._inspector = SlabInspector(self._builder, structure, task_set)
        convergence = replace(config.convergence, growth_interval=_GROWTH_INTERVAL, stall_interval=_STALL_INTERVAL)
        self._config = replace(config.with_training(window=False, tolerance=0), convergence=convergence)
        self._task_set = task_set
        self._initial = initial
        self._progress = _Progress()
        self._seed = [config.seed, 0]
        self._is_training = False

    def run_round(
        self, request: SlabRequest, max_steps: float, is_expired: Callable[[], bool]
    ) -> tuple[SlabAttempt | None, dict[str, float]]:
        if not self._is_training:
            self._start_slab(request)
        trainer = self.trainer
        assert trainer is not None
        self.step_count -= trainer.state.step
        self.sampler_seconds -= trainer.state.sampler_seconds
        metrics = trainer.run_round(max_steps, is_expired)
        self.step_count += trainer.state.step
        self.sampler_seconds += trainer.state.sampler_seconds
        self._progress.round_count += 1
        attempt = None if is_expired() else self._judge_round(request, trainer, metrics)
        self._is_training = attempt is None
        return attempt, metrics

    def to_record(self) -> dict[str, Any]:
        trainer = self.trainer.to_record() if self.trainer and self._is_training else None
        return super().to_record() | {"progress": asdict(self._progress), "seed": self._seed, "trainer": trainer}

    def load_record(self, record: dict[str, Any], request: SlabRequest) -> None:
        super().load_record(record, request)
        self._progress = _Progress(**record["progress"])
        self._seed = record["seed"]
        self._is_training = record["trainer"] is not None
        if self._is_training:
            self._build_trainer(request, self._load_surrogate(record["trainer"]["current"])).load_record(
                record["trainer"]
            )

    def _load_surrogate(self, record: dict[str, Any]) -> Surrogate:
        return Surrogate.from_record(record, self._initial.model.tensor_options)

    def _start_slab(self, request: SlabRequest) -> None:
        progress = self._progress
        self._progress = _Progress(is_shortened=progress.is_shortened, correction_gain=progress.correction_gain)
        self._seed = [self._config.seed, self.step_count]
        coarse = request.coarse
        previous = request.previous
        if coarse and (not previous or self._inspector.measure_mismatch(previous, coarse) < _MAX_COARSE_MISMATCH):
            assert coarse.training_record is not None
            self._progress.correction_gain = coarse.training_record["correction_gain"]
            damping = _REFINEMENT_DAMPING_FACTOR * coarse.training_record["damping"]
            self._build_trainer(request, self._load_surrogate(coarse.training_record["surrogate"]), damping)
        elif previous:
            assert previous.training_record is not None
            surrogate = freeze_at_end(
                self._load_surrogate(previous.training_record["surrogate"]), self._structure, previous.unit_end
            )
            surrogate = rescale_outputs(surrogate, self._inspector.choose_scales(previous))
            self._build_trainer(request, surrogate, _CONTINUATION_DAMPING)
        else:
            self._build_trainer(request, self._initial)

    def _build_trainer(self, request: SlabRequest, start: Surrogate, damping: float | None = None) -> Trainer:
        problem = self._builder.build_problem(request.start, request.end, start.scales, request.previous)
        config = self._config
        optimizer = config.training.stages[-1]
        if damping is not None:
            config = config.with_training(optimizer=optimizer.model_copy(update={"damping": damping}))
        self.trainer = Trainer(problem, config, self._task_set, start.model, start.weights, self._seed)
        if config.points.grow:
            self.trainer.state.point_count_factor = len(start.weights) / len(self._initial.weights)
        return self.trainer

    def _judge_round(self, request: SlabRequest, trainer: Trainer, metrics: dict[str, float]) -> SlabAttempt | None:
        """Decides whether to continue, to rescale, to shorten the slab, or to correct and accept it."""
        progress = self._progress
        residual = trainer.state.best_residual
        surrogate = trainer.get_surrogate()
        slab = self._make_slab(request, surrogate, residual)
        if progress.rescaling_count < _MAX_RESCALINGS and (
            scales := self._inspector.find_better_scales(slab, residual)
        ):
            progress.rescaling_count += 1
            self._build_trainer(request, rescale_outputs(surrogate, scales), _CONTINUATION_DAMPING)
            return None
        path_factor = _TARGET_PATH_LENGTH / self._inspector.measure_path_length(slab)
        if path_factor < _MIN_PATH_FACTOR and progress.round_count > 2 and not request.coarse:
            return SlabAttempt(slab, False, path_factor)

        length_ratio = abs(request.end - request.start) / (self.policy.first_length * self._structure.length)
        tolerance = request.tolerance * float(np.clip(length_ratio, _MIN_TOLERANCE_FACTOR, 1))
        has_ended = trainer.state.stop_reason is not None
        gain = max(progress.correction_gain * _GAIN_MARGIN, 1) if self._config.training.correct is not False else 1
        if not has_ended and residual > min(tolerance * gain, _MAX_CORRECTABLE_RESIDUAL):
            is_slow = progress.round_count == _MAX_ROUNDS * (1 if request.previous or request.coarse else 2)
            if is_slow and not progress.is_shortened and self._can_shorten(request):
                progress.is_shortened = True
                return SlabAttempt(slab, False, _LENGTH_FACTORS[0])
            return None
        if residual <= _MAX_CORRECTABLE_RESIDUAL and self._config.training.correct is not False:
            slab = self._make_slab(request, *self._correct_solution(trainer))
            progress.correction_count += 1
            progress.correction_gain = max(residual / (slab.local_error + 1e-300), 1.0)
            if slab.local_error > 2 * tolerance and not has_ended and progress.correction_count < _MAX_CORRECTIONS:
                return None

        progress.is_shortened = False
        training_record = {
            "surrogate": surrogate.to_record(),
            "damping": metrics["damping"],
            "correction_gain": progress.correction_gain,
        }
        effort_factor = (_TARGET_ROUNDS / progress.round_count) ** 0.5 if request.previous else 1.0
        effort_factor = min(effort_factor, max(tolerance / (slab.local_error + 1e-300), 1) ** 0.25)
        factor = min(path_factor, effort_factor if self._can_shorten(request) else max(effort_factor, 1))
        return SlabAttempt(
            replace(slab, training_record=training_record), True, float(np.clip(factor, *_LENGTH_FACTORS))
        )

    def _can_shorten(self, request: SlabRequest) -> bool:
        return abs(request.end - request.start) > _MIN_SHORTENED_LENGTH * self._structure.length

    def _correct_solution(self, trainer: Trainer) -> tuple[Surrogate, float]:
        """Returns the corrected solution and its validation residual."""
        corrected = correct_solution(trainer, [*self._seed, trainer.state.step])
        task_network = self._get_task_network(corrected)
        builder = replace(trainer.builder, network=task_network.network)
        validation = ValidationSet(trainer.problem, builder, trainer.validation.samples)
        return corrected, validation.combine_residuals(validation.evaluate_residuals(task_network.weights))

    def _get_task_network(self, surrogate: Surrogate) -> TaskNetwork:
        return surrogate.get_task_network(surrogate.model.tensor_options.make_tensor(self._task_set.centers[:1]))

    def _make_slab(self, request: SlabRequest, surrogate: Surrogate, residual: float) -> Slab:
        task_network = self._get_task_network(surrogate)
        structure = self._structure
        is_at_stop = request.end in (structure.low, structure.high) or request.end in structure.breakpoints
        end = request.end if is_at_stop else request.end - _OVERLAP * (request.end - request.start)
        return Slab(
            request.start, end, request.end, task_network.network, task_network.weights[0], surrogate.scales, residual
        )
