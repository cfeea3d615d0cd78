"""Solves an eigenvalue problem by linear algebra on ever wider random bases.

Each step draws a new hidden layer and new points, so successive solutions are independent, and their difference
estimates the error.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnspec.assembly.linear_basis import LinearBasis
from pinnspec.assembly.objective import BlockPoints
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.assembly.validation import sample_validation_points
from pinnspec.errors import TrainingError
from pinnspec.geometry.quadrature import build_quadrature
from pinnspec.models.mode_set import ModeSet
from pinnspec.models.surrogate import Surrogate
from pinnspec.networks.random_basis import sample_hidden_layer
from pinnspec.problem.scales import Scales
from pinnspec.problem.task_set import TaskSet
from pinnspec.sampling.block_domain import BlockSamplingDomain
from pinnspec.spec import methods
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import INTERIOR
from pinnspec.training.config import OptionError, SolverConfig
from pinnspec.training.mode_comparison import Modes, estimate_mode_errors, orthonormalize_modes
from pinnspec.training.rectangular_pencil import Pencil, solve_pencil
from pinnspec.training.strategies.base import Strategy
from pinnspec.training.trainer import Logger

_INITIAL_WIDTHS = (48, 128, 256)
"""In one, two and more dimensions."""
_MAX_BASIS_SIZE = 1800
"""A dense eigenvalue problem of this size takes about ten seconds."""
_WIDTH_FACTOR = 1.3
"""The factor on the width at each step, which about doubles its time."""
_POINTS_PER_UNIT = 4
_CONDITION_WEIGHT = 100.0
"""A further factor on the conditions' squared residuals: an error in them shifts the eigenvalues the most."""
_SPARE_MODE_COUNT = 6
"""Modes beyond the requested ones, which complete a degenerate group that `count` cuts."""
_QUADRATURE_POINT_COUNT = 1500
_UNIT_SEARCH_COUNT = 4


def resolve_eigenproblem(problem: ScaledProblem, config: SolverConfig) -> SolverConfig:
    """Returns `config` with one hidden layer per stack, whose total width the dense eigensolver limits."""
    system = problem.system
    assert system.eigenvalue is not None
    if config.model.depth not in (None, 1):
        raise OptionError("model.depth", "an eigenvalue problem uses one hidden layer; set model.width instead")
    output_count = sum(len(layout.field_indices) for layout in problem.stack_layouts) or len(system.fields)
    width = max(_INITIAL_WIDTHS[min(len(system.coordinates), 3) - 1], 4 * system.eigenvalue.count)
    max_width = max(_MAX_BASIS_SIZE // output_count, 2 * width)
    defaults = {"width": width, "depth": 1, "activation": "tanh", "fourier": 0, "max_width": max_width}
    model = methods.Pinn(**defaults | config.model.model_dump(exclude={"kind"}, exclude_none=True))
    points = methods.Random(count=_POINTS_PER_UNIT * width, grow=True)
    config = replace(config, model=model, points=points, tasks=methods.Uniform())
    return config.with_training(slabs=False, window=False, device="cpu", precision="float64", compile=False)


@dataclass(frozen=True)
class ModeErrors:
    """The estimated relative errors of the requested modes, each of shape (mode_count,)."""

    eigenvalues: np.ndarray
    fields: np.ndarray

    @property
    def worst(self) -> float:
        return float(max(self.eigenvalues.max(), self.fields.max()))


class EigenmodeStrategy(Strategy):
    """Keeps the modes with the smallest residual. They are requested by `problem.system.eigenvalue`.

    Attributes:
        best: The best modes so far, with spare ones; None before the first step.
        errors: Those of the requested modes in `best`; None until there are two solutions to compare.
    """

    def __init__(
        self, problem: ScaledProblem, config: SolverConfig, task_set: TaskSet, initial: Surrogate, log_message: Logger
    ) -> None:
        assert problem.system.eigenvalue is not None
        self._problem = problem
        self._config = config
        self.request = problem.system.eigenvalue
        self._network = replace(initial.model.network, parametric=False)
        self._model = ModeSet(config.model, self._network, task_set.centers, 1, initial.model.tensor_options)
        amplitudes = np.column_stack([problem.scales.amplitudes[:, 0], np.zeros(len(problem.system.fields))])
        self._scales = Scales(np.zeros_like(amplitudes), amplitudes)
        first_mode = TaskSet.from_values(np.zeros((1, 1)))
        self._domains = [
            BlockSamplingDomain(problem.transform, block, first_mode, self._scales.offsets) for block in problem.blocks
        ]
        self._set_quadrature()
        self._step = 0
        self.trainer = None
        self._surrogate = Surrogate(self._model, initial.weights.new_zeros(self._model.weight_count), self._scales)
        self.best: Modes | None = None
        self.errors: ModeErrors | None = None

    @property
    def step(self) -> int:
        return self._step

    @property
    def sampler_seconds(self) -> float:
        return 0.0

    def run_round(self, max_steps: float, is_expired: Callable[[], bool]) -> dict[str, float]:
        options = self._config.model
        width = min(round(options.width * _WIDTH_FACTOR**self._step), max(options.max_width, options.width))
        self._step += 1
        modes, surrogate = self._solve_modes(width, np.random.default_rng([self._config.seed, self._step]))
        previous = self.best
        if previous is None or modes.worst_residual < previous.worst_residual:
            self.best = modes
            self._surrogate = surrogate
        assert self.best is not None
        if previous is not None:
            self.errors = ModeErrors(*estimate_mode_errors(self.best, modes if self.best is previous else previous))
            if self.errors.worst <= (self._config.training.target_error or self._config.training.tolerance or 0):
                self.stop_reason = "converged"
            elif width >= options.max_width:
                self.stop_reason = "complete"
        metrics = {"residual": modes.worst_residual, "loss": modes.worst_residual**2, "weights": width}
        return metrics | ({"estimated_error": self.errors.worst} if self.errors else {})

    def get_surrogate(self, best: bool = True) -> Surrogate:
        return self._surrogate

    def to_record(self) -> dict[str, Any]:
        return {
            "step": self._step,
            "ended": self.stop_reason,
            "best": self._surrogate.to_record(),
            "modes": self.best and self.best.to_record(),
            "errors": self.errors and [self.errors.eigenvalues, self.errors.fields],
        }

    def load_record(self, record: dict[str, Any]) -> None:
        self._step = record["step"]
        self.stop_reason = record["ended"]
        self._surrogate = Surrogate.from_record(record["best"], self._model.tensor_options)
        self.best = record["modes"] and Modes.from_record(record["modes"])
        self.errors = record["errors"] and ModeErrors(*record["errors"])

    def _set_quadrature(self) -> None:
        """Sets the points and the root weights of the inner product in which the modes are orthonormal."""
        transform = self._problem.transform
        coordinates = [axis.symbol for axis in transform.system.coordinates]
        order = math.ceil(min(_QUADRATURE_POINT_COUNT ** (1 / len(coordinates)), _QUADRATURE_POINT_COUNT / 4))
        rule = build_quadrature(transform.geometry, INTERIOR, np.ones((1, 1)), order)
        [volume] = Program([transform.system.metric.volume_factor])(dict(zip(coordinates, rule.x.T, strict=True)))
        self._quadrature_points = transform.to_point_set(rule.x, np.ones((len(rule.x), 1)))
        self._root_weights = np.sqrt(rule.weights * volume)

    def _sample_points(self, width: int, rng: np.random.Generator) -> list[BlockPoints]:
        count = _POINTS_PER_UNIT * width
        samples = sample_validation_points(self._problem, self._domains, count, width, rng)
        return [
            replace(sample, weight=sample.weight * _CONDITION_WEIGHT) if block.kind == "conditions" else sample
            for block, sample in zip(self._problem.blocks, samples, strict=True)
        ]

    def _solve_modes(self, width: int, rng: np.random.Generator) -> tuple[Modes, Surrogate]:
        samples = self._sample_points(width, rng)
        network = replace(self._network, width=width)
        equation_samples = [
            s for s, block in zip(samples, self._problem.blocks, strict=True) if block.kind == "equations"
        ]
        centers = np.vstack([sample.points.unit_coordinates for sample in equation_samples])
        basis = LinearBasis(self._problem, self._scales, network, sample_hidden_layer(network, centers, rng))
        pencil, unit = self._assemble_pencil(basis, samples, self.best.scale if self.best else None)
        test_pencil, _ = self._assemble_pencil(basis, self._sample_points(width, rng), unit)
        shift = -0.618 * unit if self.best is None else self.best.choose_shift()
        pairs = solve_pencil(pencil, test_pencil, shift, self.request.count + 1)
        if len(pairs.values) < self.request.count:
            raise TrainingError(
                f"only {len(pairs.values)} finite eigenvalues were found, and `count` is {self.request.count}; "
                "lower it, or raise model.width"
            )
        requested = self._select_modes(pairs.values.real)
        kept = slice(max(requested.start - _SPARE_MODE_COUNT, 0), requested.stop + _SPARE_MODE_COUNT)
        vectors = pairs.vectors[:, kept]
        fields = basis.evaluate_fields(vectors, self._quadrature_points) * self._root_weights[:, None, None]
        modes = Modes(
            pairs.values[kept],
            pairs.residual_norms[kept],
            fields.reshape(-1, vectors.shape[1]),
            np.arange(requested.start, requested.stop) - kept.start,
        )
        modes, mixing = orthonormalize_modes(modes)
        rows = basis.make_rows((vectors @ mixing)[:, modes.requested], self.get_eigenvalues(modes))
        model = self._model.make_variant(network)
        return modes, Surrogate(model, model.tensor_options.make_tensor(rows.ravel()), self._scales)

    def get_eigenvalues(self, modes: Modes) -> np.ndarray:
        """Returns the requested eigenvalues. The pencil's are their powers, if the spec has `omega^2`."""
        return self._take_root(modes.values.real[modes.requested])

    def _take_root(self, values: Any) -> np.ndarray:
        return np.sign(values) * np.abs(values) ** (1 / self.request.exponent)

    def _assemble_pencil(
        self, basis: LinearBasis, samples: list[BlockPoints], unit: float | None
    ) -> tuple[Pencil, float]:
        """Returns A, B and a `unit`: an eigenvalue at which both are of one size, so that B survives a subtraction."""
        a_matrix = basis.assemble_matrix(samples, 0.0)
        search_count = _UNIT_SEARCH_COUNT if unit is None else 0
        unit = unit or 1.0
        while True:
            difference = a_matrix - basis.assemble_matrix(samples, float(self._take_root(unit)))
            if not search_count:
                return (a_matrix, difference / unit), unit
            search_count -= 1
            a_norm = np.linalg.norm(a_matrix[difference.any(axis=1)])
            unit *= a_norm / np.linalg.norm(difference) if a_norm else 1 / np.finfo(float).eps

    def _select_modes(self, values: np.ndarray) -> slice:
        """Returns the range of the requested modes among the ascending `values`."""
        request = self.request
        if request.near is None:
            return slice(0, request.count)
        nearest = np.argsort(abs(self._take_root(values) - request.near), kind="stable")[: request.count]
        return slice(int(nearest.min()), int(nearest.min()) + request.count)
