"""Whether an error estimate can be relied on, and why a solution is not converged."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pinnspec.estimation.error_estimate import ErrorEstimate

Cause = Literal["not-unique", "no-solution", "ill-conditioned", "unresolved"]


@dataclass(frozen=True)
class VerdictConfig:
    """The thresholds of the verdict. docs/error-estimate.md gives the problems on both sides of each."""

    max_error: float = 1e-2
    """Of a `converged` or `verified` solution, relative to each field's range."""
    max_error_bound: float = 3e-2
    """The largest gain times the mean remainder: the error if all of the remainder lay in the worst direction."""
    singular_gain: float = 1e11
    """Rounding errors limit the gain of a singular operator to a little more than this."""
    null_space_gains: tuple[float, float] = (1e8, 1e5)
    """The first and the third gain, above which a basis is approximating a null space of many dimensions."""
    ill_conditioned_gain: float = 1e4
    min_inconsistency: float = 1e-5
    """A smaller smooth remainder may come from constants that were rounded in the spec."""
    min_smooth_fraction: float = 0.5


def diagnose_estimate(estimate: ErrorEstimate, config: VerdictConfig) -> Cause | None:
    """Returns why the solution is not converged, or None if its estimated error is small and reliable."""
    gains = estimate.gains
    remainder = estimate.remainder
    if not (np.isfinite(gains).all() and np.isfinite(remainder.norm)):
        return "unresolved"
    if remainder.smooth_norm > max(config.min_inconsistency, config.min_smooth_fraction * remainder.norm):
        return "no-solution"
    if gains[0] > config.singular_gain or (
        gains[0] > config.null_space_gains[0] and gains[2] > config.null_space_gains[1]
    ):
        return "not-unique"
    if estimate.range_relative_error <= config.max_error and gains[0] * remainder.mean <= config.max_error_bound:
        return None
    return "ill-conditioned" if gains[0] > config.ill_conditioned_gain else "unresolved"
