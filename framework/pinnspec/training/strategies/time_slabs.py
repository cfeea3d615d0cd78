"""Passes of time slabs at tighter and tighter tolerances, until the estimated error meets the target."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pinnspec.analysis.initial_value import analyze_initial_value_problem
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.models.surrogate import Surrogate
from pinnspec.networks.piecewise import PiecewiseNetwork, Slab, deserialize_slabs, serialize_slabs
from pinnspec.problem.task_set import TaskSet
from pinnspec.training.config import SolverConfig
from pinnspec.training.slabs.deep_fitter import DeepFitter
from pinnspec.training.slabs.error_propagation import PassComparator
from pinnspec.training.slabs.fitter import SlabFitter
from pinnspec.training.slabs.marching import MarchingError, MarchingPass, ToleranceProfile
from pinnspec.training.slabs.selection import uses_shallow_network
from pinnspec.training.slabs.separable.box import Box
from pinnspec.training.slabs.separable.fitter import SeparableFitter
from pinnspec.training.slabs.shallow_fitter import ShallowFitter
from pinnspec.training.strategies.base import Strategy
from pinnspec.training.trainer import Logger

_TARGET_MARGIN = 0.3
"""A pass aims at this fraction of the target error."""
_MAX_USEFUL_ERROR_RATIO = 0.7
"""A pass that does not reduce the local errors below this fraction is the last."""
_CORRECTION_STEPS = 6
"""A correction takes about as long as this many Gauss-Newton steps."""
_SLABS_PER_ATTEMPT = 8
"""A round has one more attempt for every this many slabs of the pass, so that reporting takes linear time in all."""
_MISSED_TOLERANCE_RATIO = 3.0
_MAX_REFINABLE_WEIGHTS = 2**25
"""A pass with more weights is the last: the next would have several times as many, at 8 bytes each."""


def get_slab_option(record: dict[str, Any]) -> bool | str:
    """Returns the `training.slabs` with which any strategy's `record` was made."""
    return "slabs" in record and record.get("option", True)


class TimeSlabStrategy(Strategy):
    """Marches through an initial-value problem. The solution is the last complete pass.

    Attributes:
        completed_slabs: The slabs of that pass; empty until the first is complete.
        failure: Where and why the slabs could not advance, as a sentence without its period.
        estimated_errors: Each field's error in that pass, from its difference to the one before; empty until then.
    """

    def __init__(
        self, problem: ScaledProblem, config: SolverConfig, task_set: TaskSet, initial: Surrogate, log_message: Logger
    ) -> None:
        self.structure = structure = analyze_initial_value_problem(problem.unscaled)
        self._time_name = problem.system.coordinates[structure.time_index].symbol.name
        self._initial = initial
        self._target_error = config.training.target_error or 0.0
        self._log_message = log_message
        self._option = config.training.slabs
        self._fitter: SlabFitter
        if self._option == "separable":
            self._fitter = SeparableFitter(problem, structure, Box(problem, structure))
        elif uses_shallow_network(problem.system, config):
            self._fitter = ShallowFitter(problem, structure)
        else:
            self._fitter = DeepFitter(problem, structure, config, task_set, initial)
        self._comparator = PassComparator(problem, structure, task_set)
        self.completed_slabs: list[Slab] = []
        self._pass_index = 0
        self.failure: str | None = None
        self.estimated_errors: list[float] = []
        self._start_pass(ToleranceProfile(np.array([structure.length]), np.array([self._fitter.policy.first])))

    @property
    def step(self) -> int:
        return self._fitter.step_count

    @property
    def sampler_seconds(self) -> float:
        return self._fitter.sampler_seconds

    def run_round(self, max_steps: float, is_expired: Callable[[], bool]) -> dict[str, float]:
        marching = self._pass
        last_step = self.step + max_steps
        metrics: dict[str, float] = {}
        for _ in range(1 + len(marching.slabs) // _SLABS_PER_ATTEMPT):
            request = self._fitter.shorten_request(marching.make_request())
            attempt, slab_metrics = self._fitter.run_round(request, last_step - self.step, is_expired)
            metrics |= slab_metrics
            self.trainer = self._fitter.trainer
            if attempt is None:
                break
            try:
                marching.record_attempt(request, attempt)
            except MarchingError as error:
                self.failure = f"At {self._time_name} = {request.start:.6g} {error}"
                self.stop_reason = "stalled"
            if self.stop_reason or marching.is_complete or self.step >= last_step or is_expired():
                break
        low, high = marching.covered_interval
        metrics |= {"window": (high - low) / self.structure.length, "slabs": len(marching.slabs)}
        if marching.is_complete:
            self._finish_pass()
        return metrics | ({"estimated_error": max(self.estimated_errors)} if self.estimated_errors else {})

    def predict_finish_seconds(self, step_seconds: float) -> float:
        """A round may end with a slab's correction, which cannot be interrupted."""
        return _CORRECTION_STEPS * step_seconds if self.trainer else 0.0

    def get_surrogate(self, best: bool = True) -> Surrogate:
        slabs = self.completed_slabs or self._pass.slabs
        initial = self._initial
        if not slabs:
            return initial
        structure = self.structure
        network: Any = PiecewiseNetwork(slabs, structure.time_index, (structure.low, structure.high), initial.scales)
        return Surrogate(initial.model.make_variant(network), initial.weights[:0], initial.scales)

    @property
    def covered_interval(self) -> tuple[float, float]:
        """The times at which the solution is known."""
        return (self.structure.low, self.structure.high) if self.completed_slabs else self._pass.covered_interval

    def to_record(self) -> dict[str, Any]:
        marching = self._pass
        return {
            "option": self._option,
            "slabs": _serialize_pass(marching.slabs),
            "completed_slabs": _serialize_pass(self.completed_slabs),
            "pass_index": self._pass_index,
            "distances": marching.tolerances.distances,
            "tolerances": marching.tolerances.values,
            "next_length": marching.next_length,
            "rejected_error": marching.rejected_error,
            "estimated_errors": self.estimated_errors,
            "failure": self.failure,
            "ended": self.stop_reason,
            "fitter": self._fitter.to_record(),
        }

    def load_record(self, record: dict[str, Any]) -> None:
        self.completed_slabs = self._deserialize_pass(record["completed_slabs"])
        self._pass_index = record["pass_index"]
        self._start_pass(ToleranceProfile(record["distances"], record["tolerances"]))
        self._pass.slabs = self._deserialize_pass(record["slabs"])
        self._pass.next_length = record["next_length"]
        self._pass.rejected_error = record["rejected_error"]
        self.estimated_errors = record["estimated_errors"]
        self.failure = record["failure"]
        self.stop_reason = record["ended"]
        self._fitter.load_record(record["fitter"], self._pass.make_request())

    def _start_pass(self, tolerances: ToleranceProfile) -> None:
        self._pass = MarchingPass(
            self.structure, self._fitter.policy, tolerances, self._pass_index, self.completed_slabs
        )

    def _finish_pass(self) -> None:
        """Estimates the error of the pass, and sets the next one's tolerances by the growth of errors."""
        policy = self._fitter.policy
        slabs = self._pass.slabs
        tolerances = self._pass.tolerances
        factor, largest_factor = policy.factors
        distances = np.sort([abs(slab.end - self.structure.start) for slab in slabs])
        sensitivities = np.ones(len(slabs))
        attainment = max(
            slab.local_error / tolerances.get_tolerance(abs(slab.end - self.structure.start)) for slab in slabs
        )
        message = f"Pass {self._pass_index + 1} has {len(slabs)} time slabs"
        if self.completed_slabs:
            measurement = self._comparator.measure_error(self.completed_slabs, slabs)
            sensitivities = measurement.sensitivities
            shared_error = self._measure_shared_error(slabs) if policy.has_size_limit else 0.0
            self.estimated_errors = np.maximum(measurement.estimated_errors, shared_error).tolist()
            error = max(self.estimated_errors)
            message += f", and an estimated error of {error:.1e}"
            expected_error = error * min(measurement.error_ratio, 1) ** 0.5
            factor = float(np.clip(_TARGET_MARGIN * self._target_error / expected_error, factor, largest_factor))
            has_plateaued = attainment > 1 and measurement.error_ratio > _MAX_USEFUL_ERROR_RATIO
            is_too_large = shared_error >= error or sum(len(slab.weights) for slab in slabs) > _MAX_REFINABLE_WEIGHTS
            if error <= self._target_error:
                self.stop_reason = "converged"
            elif has_plateaued or is_too_large or tolerances.values.max() <= policy.minimum:
                self.stop_reason = "stalled"
        self._log_message(f"{message}.")
        # A pass may have been more accurate than it had to be. The next one must improve on what it achieved.
        largest_factor *= float(np.clip(attainment, factor, 1))
        previous = np.array([tolerances.get_tolerance(distance) for distance in distances])
        values = np.minimum(factor * previous.min() / sensitivities, largest_factor * previous)
        self.completed_slabs = slabs
        self._pass_index += 1
        self._start_pass(ToleranceProfile(distances, np.maximum(values, policy.minimum)))

    def _measure_shared_error(self, slabs: Sequence[Slab]) -> float:
        """Returns the root mean square, over time, of the local errors that exceed their tolerances."""
        structure = self.structure
        errors = [
            slab.local_error * (abs(slab.end - slab.start) / structure.length) ** 0.5
            for slab in slabs
            if slab.local_error
            > _MISSED_TOLERANCE_RATIO * self._pass.tolerances.get_tolerance(abs(slab.end - structure.start))
        ]
        return float(np.linalg.norm(errors))

    def _deserialize_pass(self, record: dict[str, Any]) -> list[Slab]:
        slabs = deserialize_slabs(record, self._initial.model.tensor_options)
        return [replace(slab, training_record=extra) for slab, extra in zip(slabs, record["training"], strict=True)]


def _serialize_pass(slabs: Sequence[Slab]) -> dict[str, Any]:
    return serialize_slabs(slabs) | {"training": [slab.training_record for slab in slabs]}
