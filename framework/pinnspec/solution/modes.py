"""Reads the modes of an eigenvalue problem from its solution."""

import numpy as np

from pinnspec.errors import InputError
from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.unknowns import Unknowns
from pinnspec.symbolic.system import System


def get_eigenvalues(system: System, surrogate: Surrogate) -> dict[str, list[float]]:
    """Returns the eigenvalue's name, with its value in each mode."""
    name = system.unknowns[0].symbol.name
    unknowns = Unknowns(system)
    rows = surrogate.model.compute_task_weights(surrogate.weights)
    return {name: [unknowns.get_values([number])[name] for number in rows[:, -1].tolist()]}


def validate_mode_numbers(system: System, parameters: np.ndarray) -> None:
    """Raises InputError if `system` is an eigenvalue problem and `parameters` has a value that is no mode's number."""
    if system.eigenvalue is None:
        return
    invalid = parameters[~np.isin(parameters, np.arange(1, system.eigenvalue.count + 1))]
    if invalid.size:
        raise InputError(f"mode must be a whole number from 1 to {system.eigenvalue.count}, and is {invalid[0]:g}")
