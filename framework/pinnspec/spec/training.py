"""The `training` section of a spec."""

from typing import Annotated, Literal

from pydantic import Field

from pinnspec.spec.base import Count, Positive, Section
from pinnspec.spec.methods import AnyOptimizer, GaussNewton, NonNegative, Optimizer


class Training(Section):
    """The optimizer, device and limits of training."""

    optimizer: AnyOptimizer | Annotated[list[AnyOptimizer], Field(min_length=1, max_length=16)] = GaussNewton()
    """An optimizer, or a list of stages that run in turn."""
    steps: Count | None = None
    """The maximum step count, over all stages."""
    max_seconds: Positive | None = None
    """The time limit in seconds, sampling and validation included."""
    tolerance: NonNegative | None = None
    """Training stops when the mean scaled residual at validation points falls below this."""
    window: bool | None = None
    """Whether training starts on a short time interval, and extends it as the residual falls."""
    slabs: bool | Literal["separable"] | None = None
    """Whether an initial-value problem is solved in time slabs, with a usual or a separable network for each."""
    target_error: NonNegative | None = None
    """Training stops when the estimated relative error falls below this."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    """`cpu`, `cuda`, `cuda:N`, or `auto` for a GPU that works and is faster than the CPU."""
    precision: Literal["auto", "float64", "float32"] = "auto"
    """The precision of the network and its residuals."""
    compile: bool | None = None
    """Whether the activations are compiled, which takes some seconds and then shortens every step of Adam or L-BFGS."""
    correct: bool | None = None
    """Whether a linear solve corrects the trained network. By default it does after Gauss-Newton in float64."""

    @property
    def stages(self) -> list[Optimizer]:
        return self.optimizer if isinstance(self.optimizer, list) else [self.optimizer]

    @property
    def is_second_order(self) -> bool:
        return any(stage.is_second_order for stage in self.stages)
