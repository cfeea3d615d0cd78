"""Whether a problem's terms at one time need the fields at a later time."""

from collections.abc import Sequence

import numpy as np

from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.nonlocal_expansion import expand_plan
from pinnspec.problem.residual_block import ResidualBlock

_POINT_COUNT = 16
_ORDER = 4
_TOLERANCE = 1e-9


def is_causal(transform: CoordinateTransform, blocks: Sequence[ResidualBlock], initial_time_side: int) -> bool:
    """Returns whether no integral or point value reaches further from the initial time than the term that holds it."""
    system = transform.system
    assert system.time is not None
    time = system.coordinates[system.time].symbol
    rng = np.random.default_rng(0)
    for block in blocks:
        if (compiled := block.expressions.nonlocal_plan) is None:
            continue
        parameters = rng.random((_POINT_COUNT, len(system.parameters)))
        points = transform.sample_points(block.location, parameters, np.zeros(_POINT_COUNT, dtype=int), rng)
        values, lengths = transform.get_symbol_values(points)
        arrays = {key: array[None] for key, array in values.items() if key is not None and array is not None}
        for expansion in expand_plan(compiled.plan, transform.geometry, arrays, _ORDER).iterate_expansions():
            for arguments in expansion.arguments:
                lead = (arguments[system.time] - expansion.values[time]) * (-1 if initial_time_side else 1)
                if lead.max() > _TOLERANCE * lengths[:, system.time].max():
                    return False
    return True
