"""The verdict on an eigenvalue problem."""

import numpy as np

from pinnspec.training.events import Outcome, Reason
from pinnspec.training.strategies.eigenmodes import EigenmodeStrategy

_ERROR_LIMIT = 1e-2
_RESIDUAL_LIMIT = 0.1
"""With a larger relative residual a mode is not resolved, and two solutions may agree by chance."""


def verify_spectrum(strategy: EigenmodeStrategy, reason: Reason, seconds: float) -> Outcome:
    """Judges the best modes of `strategy`, which ended for this `reason` after `seconds`."""
    modes = strategy.best
    errors = strategy.errors
    cause: str | None = "out-of-time"
    evidence = "The error estimate needs two steps; raise training.steps or training.max_seconds."
    estimated_error = None
    if modes is not None and errors is not None:
        imaginary_parts = abs(modes.values.imag / modes.magnitudes)[modes.requested]
        estimated_error = max(errors.worst, float(imaginary_parts.max()))
        if estimated_error <= _ERROR_LIMIT and modes.worst_residual <= _RESIDUAL_LIMIT:
            cause = None
            evidence = (
                f"The estimated error is {errors.eigenvalues.max():.1e} in the eigenvalues, "
                f"and {errors.fields.max():.1e} in the modes."
            )
        else:
            cause, evidence = _diagnose_modes(strategy, imaginary_parts)
    return Outcome(
        reason=reason,
        verdict="unconverged" if cause else "converged",
        message=evidence,
        steps=strategy.step,
        seconds=seconds,
        sampler_seconds=0.0,
        residual=modes.worst_residual if modes else 1.0,
        residuals={},
        error=None,
        mse=None,
        errors={},
        unknowns={},
        standard_errors={},
        tasks=[],
        family={},
        eigenvalues={strategy.request.symbol.name: strategy.get_eigenvalues(modes).tolist() if modes else []},
        estimated_error=estimated_error,
        cause=cause,
    )


def _diagnose_modes(strategy: EigenmodeStrategy, imaginary_parts: np.ndarray) -> tuple[str, str]:
    assert strategy.best is not None and strategy.errors is not None
    errors = strategy.errors
    index = int(imaginary_parts.argmax())
    if imaginary_parts[index] > max(_ERROR_LIMIT, 10 * errors.eigenvalues[index]):
        value = strategy.best.values[strategy.best.requested[index]]
        return "no-solution", (
            f"Mode {index + 1} has the complex eigenvalue {value.real:.6g} ± {abs(value.imag):.6g}i, and only real "
            "ones are supported."
        )
    index = int(np.maximum(errors.eigenvalues, errors.fields).argmax())
    evidence = (
        f"Mode {index + 1} has an estimated error of {errors.eigenvalues[index]:.1e} in its eigenvalue and "
        f"{errors.fields[index]:.1e} in its shape, and the relative residual is {strategy.best.worst_residual:.1e}."
    )
    if strategy.stop_reason is None:
        return "out-of-time", f"{evidence} Raise training.max_seconds or training.steps."
    return (
        "unresolved",
        f"{evidence} Check that no condition is missing, raise model.max_width, or ask for fewer modes.",
    )
