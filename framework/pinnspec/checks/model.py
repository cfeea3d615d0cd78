"""Checks that a model kind supports a problem."""

from pinnspec.errors import InputError
from pinnspec.problem.problem import SpecProblem


def check_model_kind(problem: SpecProblem, kind: str) -> None:
    """Raises InputError if the model `kind` requires parameters that are absent, or cannot fit the data."""
    system = problem.system
    document = problem.document
    if kind in ("auto", "pinn"):
        return
    if not system.parameters:
        message = f"`{kind}` learns a family, but the problem has no `parameters`; use `pinn`"
        raise InputError(document.make_diagnostic(("model", "kind"), message))
    if system.unknowns or problem.data:
        raise InputError(
            document.make_diagnostic(("model", "kind"), f"`{kind}` cannot fit `unknowns` or `data`; use `pinn`")
        )
