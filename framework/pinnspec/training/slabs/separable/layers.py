"""The thin layers that start where boundary data jump in time, or where the initial values violate them.

Such a layer is equally sharp in every slab that starts at the jump, however short. But the wall absorbs an error that
is made so near to it: after a time t, the error that lasts is t^(3/4) times the local one. So the first slabs after a
jump are short and have large tolerances.
"""

import math
from dataclasses import replace

import numpy as np

from pinnspec.analysis.initial_value import InitialValueStructure
from pinnspec.training.slabs.fitter import SlabRequest

_RELAXED_FRACTION = 0.01
"""The part of the interval from a jump to the next breakpoint in which tolerances are larger."""
_EXPONENT = 0.75
_FIRST_TOLERANCE = 0.3
"""That of the first slab after a jump, which resolves no layer."""
_SIZE_FACTOR = 2.5
_MIN_FIRST_LENGTH = 1e-10
"""As a fraction of the largest time."""


class LayerSchedule:
    def __init__(self, structure: InitialValueStructure, jump_times: np.ndarray) -> None:
        self._jump_times = jump_times
        self._stops = structure.stops
        self._min_length = _MIN_FIRST_LENGTH * max(abs(structure.low), abs(structure.high))

    def shorten_request(self, request: SlabRequest) -> SlabRequest:
        if request.start not in self._jump_times:
            return request
        length = (request.tolerance / _FIRST_TOLERANCE) ** (1 / _EXPONENT) * self._locate_slab(request)[1]
        length = max(length, self._min_length)
        if 2 * length > abs(request.end - request.start):
            return request
        return replace(request, end=request.start + math.copysign(length, request.end - request.start))

    def get_min_size(self, request: SlabRequest) -> float:
        """Returns the least feature count of an axis with walls. An unresolved jump leaves ripples of their length."""
        return _SIZE_FACTOR * request.tolerance ** (-1 / 3) if request.start in self._jump_times else 0.0

    def get_tolerance(self, request: SlabRequest) -> float:
        """Returns the local error that the slab may have."""
        stop, relaxed_length = self._locate_slab(request)
        if stop not in self._jump_times:
            return request.tolerance
        if request.start == stop:
            return _FIRST_TOLERANCE
        factor = (relaxed_length / abs(request.end - stop)) ** _EXPONENT
        return min(request.tolerance * max(factor, 1.0), _FIRST_TOLERANCE)

    def _locate_slab(self, request: SlabRequest) -> tuple[float, float]:
        """Returns the last breakpoint or initial time before the slab, and the length of the relaxed part after it."""
        index = int(np.searchsorted(self._stops, (request.start + request.end) / 2))
        low, high = self._stops[index - 1 : index + 1]
        return low if request.end > request.start else high, _RELAXED_FRACTION * (high - low)
