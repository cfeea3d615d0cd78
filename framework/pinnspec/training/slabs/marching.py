"""One pass over the whole interval at given tolerances, with adaptive slab lengths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnspec.analysis.initial_value import InitialValueStructure
from pinnspec.networks.piecewise import Slab
from pinnspec.training.slabs.fitter import SlabAttempt, SlabRequest, TolerancePolicy

_MAX_GROWTH = 3.0
_MAX_SHRINKAGE = 0.1
_MIN_RELATIVE_LENGTH = 2.0**-36
"""The shortest slab, as a fraction of its start time, so that its points are distinct."""
_MAX_SHORTEST_SLABS = 20
"""After this many shortest slabs in a row, the solution counts as singular."""
_MAX_ROUNDING_ERROR = 1e-6
"""A smaller error that a shorter slab does not reduce is due to rounding, and is accepted."""
_BLOW_UP_LENGTH_RATIO = 1e5
_BLOW_UP_GROWTH = (30.0, 1e50)
"""A larger growth is that of a field that has just left zero."""
_EQUAL_SPLIT_COUNT = 3
"""A remainder of up to this many slabs before a breakpoint is split equally, so that no sliver is left."""


class MarchingError(Exception):
    """The slabs cannot advance. The message is a clause that states why."""


@dataclass(frozen=True)
class ToleranceProfile:
    """The error that a slab may add, as a step function of the distance of its end from the initial time."""

    distances: np.ndarray
    values: np.ndarray

    def get_tolerance(self, distance: float) -> float:
        return float(self.values[np.searchsorted(self.distances[:-1], distance)])


class MarchingPass:
    """Chooses the slabs from the initial time to the high end of the interval, and then those to the low end.

    Attributes:
        slabs: The accepted slabs, in the order in which they were trained.
        next_length: The length of the next attempt, unless a breakpoint comes first.
        rejected_error: The local error of the last attempt if it was rejected, and otherwise None.
    """

    def __init__(
        self,
        structure: InitialValueStructure,
        policy: TolerancePolicy,
        tolerances: ToleranceProfile,
        index: int,
        coarse_slabs: Sequence[Slab] = (),
    ) -> None:
        self._coarse_slabs = {(slab.start, slab.end > slab.start): slab for slab in coarse_slabs if policy.keeps_slabs}
        self._min_length = policy.min_length * structure.length
        self.rejected_error: float | None = None
        self._structure = structure
        self.tolerances = tolerances
        self.slabs: list[Slab] = []
        # Passes differ even where the tolerance does not limit the lengths, so their difference shows the error.
        self._first_length = policy.first_length * structure.length / (1 + index / 4)
        self._max_length = policy.max_length * structure.length / (1 + index / 4)
        self.next_length = self._first_length
        self._stops = structure.stops

    @property
    def covered_interval(self) -> tuple[float, float]:
        ends = [self._structure.start, *(slab.end for slab in self.slabs)]
        return min(ends), max(ends)

    @property
    def is_complete(self) -> bool:
        structure = self._structure
        return bool(self.slabs) and self.slabs[-1].end == (
            structure.low if structure.start > structure.low else structure.high
        )

    def make_request(self) -> SlabRequest:
        structure = self._structure
        previous = self.slabs[-1] if self.slabs and self.slabs[-1].end != structure.high else None
        start = structure.start if previous is None else previous.end
        is_forward = previous.end > previous.start if previous else not self.slabs and start < structure.high
        if is_forward:
            next_stop = float(self._stops[np.searchsorted(self._stops, start, side="right")])
        else:
            next_stop = float(self._stops[np.searchsorted(self._stops, start) - 1])
        length = min(max(self.next_length, self._get_min_length(start)), self._max_length)
        slab_count = abs(next_stop - start) / length
        if slab_count <= _EQUAL_SPLIT_COUNT:
            slab_count = math.ceil(slab_count - 0.05)
        end = next_stop if slab_count <= 1 else start + (next_stop - start) / slab_count
        coarse = self._coarse_slabs.get((start, is_forward)) if self.rejected_error is None else None
        end = coarse.trained_end if coarse else end
        tolerance = self.tolerances.get_tolerance(abs(end - structure.start))
        return SlabRequest(start, end, tolerance, previous, self.slabs[0] if previous else None, coarse)

    def record_attempt(self, request: SlabRequest, attempt: SlabAttempt) -> None:
        """Accepts or rejects the attempt, and sets the next length. Raises `MarchingError`."""
        length = abs(request.end - request.start)
        is_shortest = self.next_length <= self._get_min_length(request.start)
        if attempt.slab is None and is_shortest:
            raise MarchingError("training does not converge on the shortest slab")
        error = attempt.slab.local_error if attempt.slab else 1.0
        if not attempt.is_accurate and (self.rejected_error or 1.0) / 2 < error < _MAX_ROUNDING_ERROR:
            attempt = SlabAttempt(attempt.slab, True, _MAX_GROWTH)
        proposed_length = length * max(attempt.length_factor, _MAX_SHRINKAGE)
        self.next_length = min(proposed_length, max(self.next_length, length * _MAX_GROWTH))
        if attempt.slab is None or not (attempt.is_accurate or is_shortest):
            self.rejected_error = error
            return
        if not attempt.is_accurate and self._has_blown_up(attempt.slab):
            raise MarchingError("the solution grows without bound")
        self.rejected_error = None
        self.slabs.append(attempt.slab)
        recent = self.slabs[-_MAX_SHORTEST_SLABS:]
        if len(recent) == _MAX_SHORTEST_SLABS and all(
            abs(slab.end - slab.start) < 1.5 * self._get_min_length(slab.start) for slab in recent
        ):
            raise MarchingError("the solution is singular")
        if request.end == self._structure.high:
            self.next_length = self._first_length

    def _has_blown_up(self, shortest_slab: Slab) -> bool:
        """Returns whether a field that was not zero is far larger than in all the much longer slabs before."""
        min_length = _BLOW_UP_LENGTH_RATIO * abs(shortest_slab.end - shortest_slab.start)
        earlier = [slab.scales.amplitudes[:, 0] for slab in self.slabs if abs(slab.end - slab.start) > min_length]
        growth = np.exp(shortest_slab.scales.amplitudes[:, 0] - np.max(earlier, axis=0, initial=-np.inf))
        return bool(((growth > _BLOW_UP_GROWTH[0]) & (growth < _BLOW_UP_GROWTH[1])).any())

    def _get_min_length(self, start: float) -> float:
        return max(_MIN_RELATIVE_LENGTH * abs(start), self._min_length)
