"""The results of studies. `to_json` is both the output of `--json` and the stored form."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Calibration:
    """Parameters fitted to measurements by least squares."""

    file: str
    at: dict[str, float]
    unknowns: dict[str, float]
    standard_errors: dict[str, float]
    """From the scatter of the measurements and the solution's estimated error; infinite if undetermined."""
    surrogate_errors: dict[str, float]
    """The part of each standard error that the solution's estimated error causes; NaN if there is no estimate."""
    rms_residuals: dict[str, float]
    """By measured column, in its units."""
    measurement_count: int
    warnings: list[str]
    """Why the fit should not be relied on. Empty if it is inside the trained range and determined by the data."""

    def to_json(self) -> dict[str, Any]:
        return {
            "unknowns": self.unknowns,
            "standard_errors": self.standard_errors,
            "surrogate_errors": self.surrogate_errors,
            "rms_residuals": self.rms_residuals,
            "measurement_count": self.measurement_count,
            "file": self.file,
            "at": self.at,
            "warnings": self.warnings,
        }


@dataclass(frozen=True)
class Optimum:
    """The best feasible point that was found."""

    goal: str
    """`minimize` or `maximize`."""
    expression: str
    at: dict[str, float]
    parameters: dict[str, float]
    value: float
    value_error: float
    """The estimated error of `value`, from the objective and the active constraints; NaN without an estimate."""
    slacks: dict[str, float]
    """By constraint, the margin by which it holds; zero if it is active."""
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "parameters": self.parameters,
            "value": self.value,
            "value_error": self.value_error,
            "slacks": self.slacks,
            "goal": self.goal,
            "expression": self.expression,
            "at": self.at,
            "warnings": self.warnings,
        }


@dataclass(frozen=True)
class Propagation:
    """The distribution of an expression whose inputs are uncertain."""

    expression: str
    vary: dict[str, str]
    at: dict[str, float]
    sample_count: int
    mean: float
    std: float
    quantiles: dict[str, float]
    """By probability, such as `0.95`."""
    sobol: dict[str, float]
    """By input, the total Sobol index: the fraction of the variance that involves it."""
    sobol_first_order: dict[str, float]
    value_error: float
    """The root mean square of the estimated error of one sample; NaN if the solution has no estimate."""
    histogram_edges: list[float]
    histogram_counts: list[int]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "mean": self.mean,
            "std": self.std,
            "quantiles": self.quantiles,
            "sobol": self.sobol,
            "sobol_first_order": self.sobol_first_order,
            "value_error": self.value_error,
            "histogram": {"edges": self.histogram_edges, "counts": self.histogram_counts},
            "sample_count": self.sample_count,
            "expression": self.expression,
            "vary": self.vary,
            "at": self.at,
            "warnings": self.warnings,
        }
