"""The results of outputs and studies as text, for the command line and the dashboard."""

import math
from collections.abc import Iterator, Mapping
from typing import Any


def format_estimate(value: float, error: float | None) -> str:
    """An error that is unknown or zero is omitted."""
    return f"{value:.7g}" + ("" if not error or math.isnan(error) else f" +/- {error:.2g}")


def iterate_study_rows(kind: str, result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields the labels and the values that describe a study's result, which is in its stored form."""
    if kind == "calibrate":
        for name, value in result["unknowns"].items():
            error = result["standard_errors"][name]
            yield name, format_estimate(value, error) if math.isfinite(error) else f"{value:.7g}, undetermined"
        residuals = ", ".join(f"{name} {value:.3g}" for name, value in result["rms_residuals"].items())
        yield "rms residual", f"{residuals}, over {result['measurement_count']} measurements"
    elif kind == "optimize":
        yield (
            f"{result['goal'].removesuffix('ize')}um of {result['expression']}",
            format_estimate(result["value"], result["value_error"]),
        )
        yield from ((name, f"{value:.7g}") for name, value in result["parameters"].items())
        yield from ((text, f"holds by {slack:.3g}" if slack else "active") for text, slack in result["slacks"].items())
    else:
        yield f"mean of {result['expression']}", format_estimate(result["mean"], result["value_error"])
        yield "std", f"{result['std']:.5g}"
        yield (
            "quantiles",
            ", ".join(f"{float(key):.0%} {result['quantiles'][key]:.6g}" for key in ("0.05", "0.5", "0.95")),
        )
        yield "total Sobol indices", ", ".join(f"{name} {index:.3f}" for name, index in result["sobol"].items())
