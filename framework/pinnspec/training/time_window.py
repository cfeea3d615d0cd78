"""A time window that grows, so that a long run follows the solution from its start instead of guessing its end."""

from dataclasses import replace

import numpy as np

from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.networks.mlp import MLP
from pinnspec.sampling.block_domain import BlockSamplingDomain

_EXTENSION_FACTORS = 1 + np.geomspace(0.03, 1, 15)
"""The extensions that are considered."""
_MAX_EXTRAPOLATION_RESIDUAL = 1.0
"""The mean scaled residual up to which Gauss-Newton can be trusted to find the true continuation."""


def is_worthwhile(problem: ScaledProblem) -> bool:
    """The interval must window several of the equations' time scales, and more where each extension costs more."""
    return problem.stiffness > 2 ** len(problem.system.coordinates)


def get_window(problem: ScaledProblem, network: MLP) -> tuple[float, float]:
    start, end = network.input_ranges[problem.system.time or 0]
    return start, end


def make_first_window(problem: ScaledProblem, network: MLP) -> MLP:
    return _with_window_length(problem, network, max(1 / problem.stiffness, 1e-9))


def extend_window(domain: BlockSamplingDomain, network: MLP, problem: ScaledProblem, rng: np.random.Generator) -> MLP:
    """Extends the window as far as the extrapolated solution nearly satisfies the equations."""
    length = domain.window[1] - domain.window[0]
    points = domain.sample_uniform(np.arange(200 * len(_EXTENSION_FACTORS)) % domain.task_count, rng)
    times = np.repeat(np.minimum(length * _EXTENSION_FACTORS, 1), 200)
    points.unit_coordinates[:, problem.system.time] = 1 - times if problem.initial_time_side else times
    is_too_far = (
        domain.compute_residual_norms(points).reshape(len(_EXTENSION_FACTORS), -1).mean(1) > _MAX_EXTRAPOLATION_RESIDUAL
    )
    return _with_window_length(
        problem, network, length * _EXTENSION_FACTORS[is_too_far.argmax() if is_too_far.any() else -1]
    )


def _with_window_length(problem: ScaledProblem, network: MLP, length: float) -> MLP:
    window = [max(1 - length, 0.0), 1.0] if problem.initial_time_side else [0.0, min(length, 1.0)]
    return replace(
        network,
        input_ranges=[
            window if i == problem.system.time else input_range for i, input_range in enumerate(network.input_ranges)
        ],
    )
