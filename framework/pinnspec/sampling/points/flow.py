"""A normalizing flow on the unit box, whose density is exact, smooth, and uniform at the start."""

import logging
import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Transform
from zuko.transforms import ComposedTransform, CouplingTransform, DependentTransform, MonotonicTransform

from pinnspec.backend.graphs import GraphIterator
from pinnspec.sampling.points.base import CPU

logger = logging.getLogger(__name__)

_BUMP_COUNT = 4
_CONDITIONER_WIDTH = 24
_COUPLING_LAYER_COUNT = 2
_BISECTION_COUNT = 22
_ADAM_DECAY_RATES = (0.8, 0.99)
_ADAM_EPSILON = 1e-12


class BumpsTransform(MonotonicTransform):
    """The distribution function on [-1, 1] of a mixture of the uniform density and truncated logistic bumps.

    A spline would be quicker to invert, but its density has kinks at the knots, where autograd's gradient of an H1
    penalty is wrong. `raw` is (3, bumps, points, coordinates); all zeros give the identity, to within 1e-9.
    """

    def __init__(self, raw: Tensor) -> None:
        super().__init__(bound=1.0)
        height, center, sharpness = raw
        bump_count = len(height)
        spread = torch.linspace(1 / bump_count - 1, 1 - 1 / bump_count, bump_count, dtype=raw.dtype, device=raw.device)
        self._center = torch.tanh(spread.atanh()[:, None, None] + center / 4)
        self._sharpness = 4 * torch.exp(7 * torch.tanh(sharpness / 7))
        # A squared sinh starts from almost nothing, yet has a gradient there, and then grows exponentially.
        mass = torch.sinh(7 * torch.tanh(height / 7) + 1e-5) ** 2
        total = 1 + mass.sum(0)
        low = torch.sigmoid(self._sharpness * (-1 - self._center))
        high = torch.sigmoid(self._sharpness * (1 - self._center))
        self._amplitude = 2 * mass / (total * (high - low))
        self._slope = 1 / total
        self._offset = self._slope - 1 - (self._amplitude * low).sum(0)

    def _compute_sigmoids(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self._sharpness * (x - self._center))

    def _sum_components(self, x: Tensor, sigmoids: Tensor) -> Tensor:
        return self._offset + self._slope * x + (self._amplitude * sigmoids).sum(0)

    def f(self, x: Tensor) -> Tensor:
        return self._sum_components(x, self._compute_sigmoids(x))

    def _inverse(self, y: Tensor) -> Tensor:
        # zuko's own bisection moves its bounds to the default device.
        x = torch.zeros_like(y)
        for halving in range(1, _BISECTION_COUNT + 1):
            x = x.add((y - self.f(x)).sign(), alpha=0.5**halving)
        return x

    def call_and_ladj(self, x: Tensor) -> tuple[Tensor, Tensor]:
        sigmoids = self._compute_sigmoids(x)
        derivative = self._slope + (self._amplitude * self._sharpness * sigmoids * (1 - sigmoids)).sum(0)
        return self._sum_components(x, sigmoids), derivative.log()


class _AlternatingCoupling(CouplingTransform):
    """Keeps every other coordinate from `first_passive_axis` on. Unlike zuko's index tensors, slices need no upload."""

    def __init__(self, meta: Callable[[Tensor], Transform], first_passive_axis: int) -> None:
        Transform.__init__(self)
        self.meta = meta
        self.idx_a: Any = slice(first_passive_axis, None, 2)
        self.idx_b: Any = slice(1 - first_passive_axis, None, 2)


class _TrainingState(NamedTuple):
    weights: Tensor
    first_moment: Tensor
    second_moment: Tensor
    step_count: Tensor


class BoxFlow:
    """Coupling layers that map a density on the unit box, given the parameters, to the uniform one.

    The weights are one float64 vector on `device`. They are initialized and trained here, because `torch.nn` would use
    the global random generator, and `torch.optim` takes a second or more to load.
    """

    def __init__(
        self, dimension: int, parameter_count: int, rng: np.random.Generator, device: torch.device = CPU
    ) -> None:
        self._dimension = dimension
        self._device = device
        self._first_passive_axes = [1 - layer % 2 if dimension > 1 else 1 for layer in range(_COUPLING_LAYER_COUNT)]
        matrices = []  # Three for each layer's conditioner. The last row of each is its bias.
        for first_passive_axis in self._first_passive_axes:
            passive_count = len(range(first_passive_axis, dimension, 2))
            output_count = 3 * _BUMP_COUNT * (dimension - passive_count)
            sizes = (passive_count + parameter_count, _CONDITIONER_WIDTH, _CONDITIONER_WIDTH, output_count)
            matrices += [
                rng.normal(size=(rows + 1, columns)) / math.sqrt(rows + 1) for rows, columns in pairwise(sizes)
            ]
            matrices[-1][:] = 0
        self._shapes = [matrix.shape for matrix in matrices]
        self.weights = self.make_tensor(np.concatenate([matrix.ravel() for matrix in matrices]))
        self.step_count = self.make_tensor(0)
        self._first_moment = torch.zeros_like(self.weights)
        self._second_moment = torch.zeros_like(self.weights)
        self._graphs: GraphIterator[_TrainingState] = GraphIterator("The flow's training step", logger.warning)

    def make_tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float64, device=self._device)

    def compute_log_density(self, coordinates: Tensor, parameters: Tensor) -> Tensor:
        """Differentiable in the points and, inside `take_ascent_step`, in the weights."""
        return self._build_transform(parameters).call_and_ladj(2 * coordinates - 1)[1]

    def compute_density(self, coordinates: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return self.compute_log_density(self.make_tensor(coordinates), self.make_tensor(parameters)).exp().cpu().numpy()

    def sample_points(self, parameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns (points, dimension): a point for each row of `parameters`."""
        base = self.make_tensor(rng.uniform(-1, 1, (len(parameters), self._dimension)))
        return (self._build_transform(self.make_tensor(parameters)).inv(base).cpu().numpy() + 1) / 2

    def compute_gradient(self, objective: Callable[[], Tensor], weights: Tensor) -> Tensor:
        """Returns the gradient at `weights` of `objective`, which calls `compute_log_density`."""
        current_weights = self.weights
        self.weights = weights.detach().requires_grad_()
        try:
            with torch.enable_grad():
                return torch.autograd.grad(objective(), self.weights)[0]
        finally:
            self.weights = current_weights

    def take_ascent_step(self, objective: Callable[[], Tensor], learning_rate: float) -> None:
        """Takes one step of Adam up `objective`, unless its gradient is not finite.

        On a GPU the step is a CUDA graph, and later calls overwrite the tensors that `objective` refers to.
        """
        state = _TrainingState(self.weights, self._first_moment, self._second_moment, self.step_count)
        state, _ = self._graphs.iterate_steps(partial(self._update_state, objective, learning_rate), state, 1)
        self.weights, self._first_moment, self._second_moment, self.step_count = state

    def get_state(self) -> dict[str, Any]:
        return {
            "weights": self.weights,
            "mean": self._first_moment,
            "square": self._second_moment,
            "steps": int(self.step_count),
        }

    def set_state(self, record: dict[str, Any]) -> None:
        self.weights = self.make_tensor(record["weights"])
        self._first_moment = self.make_tensor(record["mean"])
        self._second_moment = self.make_tensor(record["square"])
        self.step_count = self.make_tensor(record["steps"])

    def _update_state(
        self, objective: Callable[[], Tensor], learning_rate: float, state: _TrainingState
    ) -> _TrainingState:
        gradient = self.compute_gradient(objective, state.weights)
        first_decay, second_decay = _ADAM_DECAY_RATES
        step_count = state.step_count + 1
        first_moment = state.first_moment.lerp(gradient, 1 - first_decay)
        second_moment = state.second_moment.lerp(gradient**2, 1 - second_decay)
        denominator = (second_moment / (1 - second_decay**step_count)).sqrt() + _ADAM_EPSILON
        weights = state.weights + learning_rate * first_moment / (1 - first_decay**step_count) / denominator
        is_finite = gradient.norm().isfinite()
        updated = weights, first_moment, second_moment, step_count
        return _TrainingState(*(torch.where(is_finite, new, old) for new, old in zip(updated, state, strict=True)))

    def _build_transform(self, parameters: Tensor) -> ComposedTransform:
        parts = self.weights.split([math.prod(shape) for shape in self._shapes])
        matrices = [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]
        context = 2 * parameters - 1
        layers = [
            _AlternatingCoupling(partial(_run_conditioner, matrices[3 * index : 3 * index + 3], context), axis)
            for index, axis in enumerate(self._first_passive_axes)
        ]
        return ComposedTransform(*layers)


def _run_conditioner(matrices: list[Tensor], context: Tensor, passive_coordinates: Tensor) -> DependentTransform:
    """The transform of a layer's other coordinates, as a tanh network makes it from `passive_coordinates`."""
    activations = torch.cat([passive_coordinates, context], dim=-1)
    for index, matrix in enumerate(matrices):
        activations = torch.addmm(matrix[-1], activations.tanh() if index else activations, matrix[:-1])
    raw = activations.unflatten(-1, (3, _BUMP_COUNT, -1)).movedim(0, 2).contiguous()
    return DependentTransform(BumpsTransform(raw), 1)
