"""The optimizer interface, and the protocols of its objective."""

from abc import ABC, abstractmethod
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

import torch
from torch import Tensor

from pinnspec.backend.block_matrix import BlockMatrix

DeviceState = TypeVar("DeviceState", bound=tuple[Tensor, ...])


class Evaluation(Protocol):
    """The weighted residuals r at some weights, whose sum of squares is the loss, and their Jacobian J."""

    @property
    def weights(self) -> Tensor: ...

    @property
    def residuals(self) -> Tensor: ...

    def compute_gradient(self) -> Tensor:
        """Returns the loss's gradient 2J'r, of shape (weights,)."""

    def compute_vjp(self, vector: Tensor) -> Tensor:
        """Returns J' times `vector`, which has the shape of `residuals`."""

    def compute_gram(self, dtype: torch.dtype) -> Tensor:
        """Returns J'J, of shape (weights, weights). Only its upper triangle is valid."""

    def compute_jacobian(self) -> Tensor:
        """Returns the dense J, of shape (residuals, weights)."""


@runtime_checkable
class BlockSparseEvaluation(Protocol):
    """An `Evaluation` whose J'J has mostly zero blocks."""

    def compute_block_gram(self, dtype: torch.dtype) -> BlockMatrix: ...


class Objective(Protocol):
    def __call__(self, weights: Tensor, /) -> Evaluation: ...


class Optimizer(ABC):
    """Minimizes a sum of squares, whose points may change between rounds. `options` are its settings from the spec."""

    def __init__(self, options: Any) -> None:
        self.options = options

    @property
    @abstractmethod
    def state(self) -> dict[str, Any]:
        """The serialized state: nested dicts and lists of tensors and JSON values, with the checkpoint's keys."""

    @state.setter
    @abstractmethod
    def state(self, record: dict[str, Any]) -> None: ...

    @abstractmethod
    def step(self, objective: Objective, current: Evaluation) -> Evaluation:
        """Returns the evaluation at the next weights."""

    def reset_state(self) -> None:  # noqa: B027
        """Discards the per-weight state, after the number of weights has changed."""

    def get_metrics(self) -> dict[str, float]:
        return {}


class DeviceOptimizer(Optimizer, Generic[DeviceState]):
    """An optimizer whose step also has a form that a CUDA graph can capture.

    That form is a pure function of a named tuple of tensors, the first of which is the weights.
    """

    needs_gram = False
    """Whether a step forms the normal equations."""

    @abstractmethod
    def get_device_state(self, weights: Tensor) -> DeviceState:
        """Returns `weights` and the optimizer's state, as tensors on the device of `weights`."""

    @abstractmethod
    def set_device_state(self, state: DeviceState) -> None:
        """The inverse of `get_device_state`. It does not wait for the device."""

    @abstractmethod
    def step_on_device(self, objective: Objective, state: DeviceState) -> DeviceState:
        """Returns the next state, without a host read or an upload. Of `self`, it may read only the options."""
