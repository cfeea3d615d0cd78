"""What `solve` is told besides the problem: the methods' options, and the engine's tuned numbers."""

from dataclasses import dataclass, field, replace
from typing import Any

from pinnspec.errors import InputError
from pinnspec.estimation.config import CorrectionConfig, EstimateConfig
from pinnspec.estimation.diagnosis import VerdictConfig
from pinnspec.spec import methods
from pinnspec.spec.schema import Spec
from pinnspec.spec.training import Training


class OptionError(InputError):
    """An option cannot be used with this problem or this machine. `key` is its dotted key in a spec."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class ConvergenceConfig:
    """When the validation residual counts as having plateaued. Intervals are in rounds, so that runs repeat."""

    progress_factor: float = 1.5
    """A residual that has not fallen by this factor within an interval has plateaued."""
    growth_interval: int = 15
    """The interval before the network grows. Gauss-Newton often idles for 10 rounds before a front forms."""
    width_factor: float = 1.25
    """The factor on the width at each growth, which makes a step about twice as expensive."""
    max_extra_point_factor: float = 1.2
    """Points grow with the weights, and by up to this factor more while there are few of them for each weight."""
    min_growth_gain: float = 1.2
    """Training has stalled if two growths together reduced the residual by less than this factor."""
    stall_factor: float = 1.05
    stall_interval: int = 60
    """At full width, training has stalled without a fall by `stall_factor` in this interval, or in the last third."""
    stage_tolerance: float = 1e-3
    """A continuation stage with a residual below this is solved well enough to start the next."""
    stage_growth_threshold: float = 3e-3
    """A continuation stage that plateaus above this residual needs a wider network."""
    stage_intervals: tuple[int, int] = (2, 5)
    """The plateau interval of a continuation stage, below and above `stage_growth_threshold`."""


@dataclass(frozen=True)
class ContinuationConfig:
    """How the trained problem approaches the stated one."""

    initial_data_weight_factor: float = 100.0
    """Measurements first lead the fit. Their weight then falls, so that noise cannot bend the equations."""
    data_weight_divisor: float = 10.0
    pilot_step_count: int = 9
    """The steps of the short fit that finds the unknowns' orders of magnitude; 0 for none."""
    rescale_threshold: float = 3.0
    """When the time window is extended, a field this many times larger than its amplitude is rescaled."""
    rescale_interval: int = 4
    """On the whole interval, the fields' magnitudes are measured after so many rounds."""
    magnitude_range: tuple[float, float] = (0.02, 8.0)
    """A field whose magnitude leaves this range, in units of its amplitude, is rescaled with its terms."""
    min_output_scale: float = 1e-7
    """A field that is zero would otherwise be rescaled forever."""
    max_shrinking_residual: float = 0.05
    """Above this residual, a small field may just not have been learned yet."""


@dataclass(frozen=True)
class ErrorControlConfig:
    """When the solution is corrected and its error is estimated, and how much work a correction may take."""

    first_check_residuals: tuple[float, ...] = (1.0, 5e-3, 5e-4)
    """The validation residual at which the first check is due, with one, two, and more inputs. It rises in
    proportion to a target above the default."""
    residual_order: float = 0.7
    """A corrected error is predicted to fall with this power of the residual before the correction..."""
    column_order: float = 12.0
    """...and with the power `column_order / inputs - 1` of its column count, at least 1..."""
    miss_factor: float = 0.6
    """...which is multiplied by this after each check that was wrongly predicted to meet the target."""
    routine_work_fraction: float = 0.15
    """A correction may always take this fraction of the work of training so far."""
    check_time_fractions: tuple[float, float] = (0.04, 0.12)
    """Of the time limit, at most, for a check's correction: a routine one, and one predicted to meet the target."""
    early_time_fraction: float = 0.15
    """A promising check may take longer, if it ends within this fraction of the time limit."""
    max_work_fraction: float = 1.0
    """All corrections together may take this fraction, if the next is predicted to meet the target."""
    min_gain: float = 2.0
    """Corrections are effective if the last one reduced the validation residual by this factor."""
    max_gain_residual_ratio: float = 10.0
    """A smaller gain is out of date once the residual has fallen by this factor."""
    max_linearizable_residual: float = 3e-3
    """Without a measured gain, a correction of a nonlinear problem is taken to be effective below this residual."""
    final_time_fractions: tuple[float, float] = (0.1, 0.55)
    """Of the time limit, for the final correction: if corrections are not effective, and at most."""
    time_margin: float = 1.15
    """The factor on a correction's predicted time."""
    min_interval: int = 2
    interval_fraction: float = 0.3
    """Checks are at least `min_interval` rounds apart, and this fraction of the rounds so far."""
    max_interval: int = 20
    """Without a promising residual there is a check after this many rounds, and whenever their number has doubled."""
    progress_factor: float = 1.3
    max_scatter: float = 3.0
    """Two estimates of about the same error may differ by this factor."""
    max_futile_checks: int = 3
    """Training has stalled after this many checks that do not reduce the estimate by `progress_factor`..."""
    max_futile_residual: float = 1e-4
    """...unless the residual is above this, where the optimizer may yet leave a plateau."""


@dataclass(frozen=True)
class SolverConfig:
    """How to solve a problem. Options that are None or `auto` are resolved from the problem's structure.

    Attributes:
        model, tasks, points: Instances of the option classes in `pinnspec.spec.methods`.
        training: The optimizers, the device and the stopping rules.
        seed: The seed of every random choice.
    """

    model: Any = field(default_factory=methods.Model)
    tasks: Any = field(default_factory=methods.Tasks)
    points: Any = field(default_factory=methods.Points)
    training: Training = field(default_factory=Training)
    seed: int = 0
    convergence: ConvergenceConfig = ConvergenceConfig()
    continuation: ContinuationConfig = ContinuationConfig()
    error_control: ErrorControlConfig = ErrorControlConfig()
    correction: CorrectionConfig = field(default_factory=CorrectionConfig)
    estimate: EstimateConfig = field(default_factory=EstimateConfig)
    verdict: VerdictConfig = field(default_factory=VerdictConfig)

    @staticmethod
    def from_spec(spec: Spec) -> "SolverConfig":
        return SolverConfig(spec.model, spec.tasks, spec.points, spec.training, spec.seed)

    def apply_to_spec(self, spec: Spec) -> Spec:
        """Returns `spec` with these methods in place of its own."""
        sections = {"model": self.model, "tasks": self.tasks, "points": self.points, "training": self.training}
        return spec.model_copy(update=sections)

    def with_training(self, **options: Any) -> "SolverConfig":
        """Returns a copy with these keys of `training` replaced."""
        return replace(self, training=self.training.model_copy(update=options))
