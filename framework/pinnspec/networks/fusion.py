"""Activations as single kernels, which torch's compiler builds from the same chain rule.

Each reads a layer once, where the separate operations read it five to ten times. One kernel serves every width
and every number of points.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor

from pinnspec.backend.kernel_cache import set_private_kernel_cache
from pinnspec.networks.activations import ChainRule
from pinnspec.networks.base import Factor
from pinnspec.problem.taylor_mode import Channels

Kernel = Callable[..., Tensor]

_INDUCTOR_OPTIONS: dict[str, Any] = {
    "compile_threads": 1,
    # The first keeps pickles on disk, and the second keeps headers in a directory that other users can write to.
    "fx_graph_cache": False,
    "cpp_cache_precompile_headers": False,
}


class FusedActivation:
    """Implements `ActivationResult`. The coefficients are one tensor (chunks, coefficients, points)."""

    def __init__(
        self, channels: Channels, coefficients: Tensor, activation: str, z: Tensor, output_channels: Sequence[int]
    ):
        forward, self._backward = _compile_kernels(
            channels, activation, tuple(output_channels), z.dtype, z.device, min(len(z), 2)
        )
        self._inputs = z.contiguous(), coefficients
        self.output = forward(*self._inputs)

    def backward(self, cotangent: Tensor) -> Tensor:
        return self._backward(*self._inputs, cotangent.contiguous())


def stack_coefficients(coefficients: Sequence[Factor], like: Tensor) -> Tensor:
    """The coefficients as one tensor at the points of `like`. A final coefficient of 1 makes it non-empty."""
    ones = torch.ones_like(like[:, :1])
    return torch.cat([ones * coefficient for coefficient in (*coefficients, 1.0)], 1).contiguous()


@cache
def can_compile(device: torch.device) -> bool:
    """A CPU needs a C++ compiler and Python's headers, and a GPU needs Triton."""
    try:
        _compile_function(lambda values: values + 1, torch.zeros(2, device=device))
    except (RuntimeError, OSError):
        return False
    return True


@lru_cache(maxsize=64)
def _compile_kernels(
    channels: Channels,
    activation: str,
    output_channels: tuple[int, ...],
    dtype: torch.dtype,
    device: torch.device,
    chunks: int,
) -> tuple[Kernel, Kernel]:
    """Returns the forward and backward kernels, for one chunk if `chunks` is 1, and else for any number."""

    def build_chain_rule(z: Tensor, coefficients: Tensor) -> ChainRule:
        return ChainRule(activation, z, channels, coefficients.unsqueeze(2).unbind(1), output_channels)

    def forward(z: Tensor, coefficients: Tensor) -> Tensor:
        output = [torch.empty_like(z[:, :, channel]) for channel in output_channels]
        build_chain_rule(z, coefficients).write_outputs(output)
        return torch.stack(output, 2)

    def backward(z: Tensor, coefficients: Tensor, cotangent: Tensor) -> Tensor:
        cotangents = dict(zip(output_channels, cotangent.unbind(2), strict=True))
        result = [
            cotangents[i].clone() if i in cotangents else torch.zeros_like(z[:, :, i])
            for i in range(channels.channel_count)
        ]
        build_chain_rule(z, coefficients).compute_vjp(result)
        return torch.stack(result, 2)

    # Sizes that are equal in the examples are taken to be equal always, so the free ones differ from all others.
    count = sum(coefficient is not None for *_, coefficient in channels.summands) + 1
    max_fixed_size = max(channels.channel_count, count)
    chunks = 1 if chunks == 1 else max_fixed_size + 1
    units = max_fixed_size + 2
    points = max_fixed_size + 256
    z = torch.zeros(chunks, units, channels.channel_count, points, dtype=dtype, device=device)
    coefficients = z.new_zeros(chunks, count, points)
    cotangent = z[:, :, : len(output_channels)].clone()
    return _compile_function(forward, z, coefficients), _compile_function(backward, z, coefficients, cotangent)


def _compile_function(function: Kernel, *examples: Tensor) -> Kernel:
    """For contiguous tensors of any size. `torch.compile` would check each call for as long as a kernel runs."""
    set_private_kernel_cache()
    from torch import _inductor
    from torch.fx.experimental.proxy_tensor import make_fx

    traced = make_fx(function, tracing_mode="symbolic")(*examples)
    return _inductor.compile(
        traced, [node.meta["val"] for node in traced.graph.find_nodes(op="placeholder")], _INDUCTOR_OPTIONS
    )
