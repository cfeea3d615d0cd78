"""The tuned numbers of the correction and the error estimate. docs/error-estimate.md has the measurements."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class CorrectionConfig:
    """How a solution is corrected."""

    width_factor: float = 1.4
    """The default widening of the network. New units enlarge the tangent space without changing the function."""
    max_width_factor: float = 8.0
    max_column_counts: tuple[int, int] = (4500, 12_000)
    """The size of the tangent space on a CPU and on a GPU, beyond which a random subset of it is used."""
    rows_per_column: tuple[float, float] = (3.0, 2.0)
    """At the default width, and at much larger ones."""
    relative_dampings: tuple[float, ...] = (1e-22, 1e-17, 1e-12)
    """Relative to the mean diagonal of J'J. A larger one is tried while the solve overfits its points."""
    task_gram_dampings: tuple[float, ...] = (1e-15, 1e-12)
    """The same for a hypernetwork, whose solve uses the normal equations."""
    max_overfitting: float = 3.0
    """The largest ratio of the validation residual to the residual at the solve's own points."""
    max_iterations: int = 6
    """Of the chord method, which repeats the solve on a nonlinear problem with the same factorization."""
    max_iteration_ratio: float = 0.7
    """Iteration continues while each one multiplies the residual norm by less than this."""


@dataclass(frozen=True)
class EstimateConfig:
    """How the error of a solution is estimated."""

    width_factor: float = 1.25
    max_column_count: int = 600
    """For each stack of layers. An estimate needs one digit, so a random subset of the tangent space suffices."""
    max_total_column_count: int = 2400
    rows_per_column: float = 4.0
    refinement_count: int = 2
    """The rounds of adaptive sampling before the first points are taken."""
    mode_count: int = 200
    """In one dimension, spectral modes join the basis. They reach errors that lie where the network has no units."""
    plane_mode_counts: tuple[int, int] = (64, 12)
    """In two dimensions they cost a second, so they are used once, if a coefficient varies or the gain is large. These
    are the counts along and across the coefficients' variation. Without such a direction, both get their mean."""
    plane_rows_per_column: float = 2.5
    min_plane_gain: float = 300.0
    min_plane_gain_ratio: float = 30.0
    """The spectral estimate replaces the first only if it finds a gain this many times larger."""
    damping: float = 1e-26
    """For columns of unit norm."""
    probe_count: int = 8
    """The number of random vectors behind the spread, and of singular values that are computed."""
    spread_factor: float = 1.5
    """The spread leaves out the error that oscillates too quickly for the basis, which is about as large."""

    def make_quick(self) -> "EstimateConfig":
        """Returns a config that costs about a third. It misses errors that are exponentially ill-conditioned."""
        column_count = self.max_column_count // 3
        return replace(self, max_column_count=column_count, mode_count=self.mode_count // 5, refinement_count=1)
