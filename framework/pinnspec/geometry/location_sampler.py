"""Rejection sampling of a location from its patches."""

from collections import Counter
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from pinnspec.geometry.charts import select_intervals
from pinnspec.geometry.evaluated_region import RESOLUTION, ParametricRegion
from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.geometry.patches import EvaluatedPatch, Patch, split_into_patches
from pinnspec.symbolic.system import Location, LocationComponent

MIN_SAMPLE_FRACTION = 0.5
"""The minimum fraction of the points on a component, wall or shape surface, relative to an equal split."""
PILOT_SAMPLE_COUNTS = (512, 8192, 262_144)
"""Pilot sample sizes for detecting a patch. The last is used only if no patch of the component was detected."""
MIN_ACCEPTED_COUNT = 8
"""Pilot points that a patch must accept. Rounding can accept a single point where two surfaces only touch."""
MAX_BATCH_SIZE = 65_536
"""The maximum number of candidates per batch, unless more rows than this are pending."""
MAX_REJECTION_FACTOR = 200
"""A location is treated as empty after this multiple of the expected number of candidates is rejected."""


class EmptyLocationError(ValueError):
    """No point of the region lies on the location, for some parameter values."""

    def __init__(self, location: Location, when: str = "") -> None:
        super().__init__(f"no point of the domain lies on `{location.text}`{when}")
        self.when = when
        """The parameter values as text with a leading space; empty if the location does not depend on them."""


@dataclass(frozen=True)
class _PatchStatistics:
    """A patch, with the statistics of its pilot sample."""

    patch: Patch
    dimension: int
    measure: float
    acceptance_rate: float
    """The fraction of candidates that are accepted."""
    overlapping_patches: tuple[Patch, ...]
    """Earlier patches that overlap this one; the overlap is sampled from them."""
    sampling_weight_factor: float = 1.0
    """The factor on its measure that raises it to `MIN_SAMPLE_FRACTION`."""


class LocationSampler:
    """Samples a location. The pilot sample has a fixed seed, so results depend only on each call's arguments."""

    def __init__(self, region: ParametricRegion, location: Location) -> None:
        self._region = region
        self._location = location
        self._placeholder_parameters = np.zeros((1, len(region.system.parameters)))
        self._patch_cache: dict[Patch, EvaluatedPatch] = {}
        components: list[list[_PatchStatistics]] = []
        for component in location.components:
            components.append(
                self._find_sources(
                    component, [source for accepted_sources in components for source in accepted_sources]
                )
            )
        self._sources = _apply_min_sample_fractions(
            [accepted_sources for accepted_sources in components if accepted_sources]
        )
        self._parametric = any(self._is_parametric(source.patch) for source in self._sources)

    @property
    def dimension(self) -> int:
        if not self._sources:
            raise EmptyLocationError(self._location)
        return max(source.dimension for source in self._sources)

    def contains_points(self, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        is_contained = np.full(len(x), False)
        for source in self._sources:
            patch = self._evaluate_patch(source.patch, parameters)
            is_contained |= patch.contains_points(x) & ~patch.is_interior(x)
        return is_contained & self._region.evaluate_at(parameters).contains_points(x, RESOLUTION)

    def sample_points(self, parameters: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if not self._sources:
            raise EmptyLocationError(self._location)
        x, normal = np.empty((2, len(parameters), len(self._region.system.coordinates)))
        total_weight = sum(source.measure * source.sampling_weight_factor for source in self._sources)
        acceptance_rate = (
            sum(source.measure * source.sampling_weight_factor * source.acceptance_rate for source in self._sources)
            / total_weight
        )
        pending_rows = np.arange(len(parameters))
        oversampling_factor = 1.0 if acceptance_rate == 1 else 1.2 / acceptance_rate
        rejected_count = 0
        while len(pending_rows):
            if rejected_count > max(MAX_REJECTION_FACTOR / acceptance_rate, MAX_BATCH_SIZE):
                raise self._make_empty_error(parameters[pending_rows[0]])
            # A point can fill any row unless the location depends on parameters; then each row is sampled separately.
            count = min(ceil(oversampling_factor * len(pending_rows)), max(MAX_BATCH_SIZE, len(pending_rows)))
            rows = np.resize(pending_rows, count)
            points, normals, accepted = self._sample_candidates(
                count, parameters[rows] if self._parametric else self._placeholder_parameters, rng
            )
            accepted_indices = np.flatnonzero(accepted)
            if self._parametric:
                filled_rows, first = np.unique(rows[accepted_indices], return_index=True)
                accepted_indices = accepted_indices[first]
                pending_rows = np.setdiff1d(pending_rows, filled_rows, assume_unique=True)
            else:
                accepted_indices = accepted_indices[: len(pending_rows)]
                filled_rows = pending_rows[: len(accepted_indices)]
                pending_rows = pending_rows[len(accepted_indices) :]
            x[filled_rows] = points[accepted_indices]
            normal[filled_rows] = normals[accepted_indices]
            oversampling_factor = min(2 * oversampling_factor, MAX_BATCH_SIZE)
            rejected_count = 0 if len(accepted_indices) else rejected_count + count
        return x, normal

    def _sample_candidates(
        self, count: int, parameters: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """Sample one candidate per row: a patch in proportion to its measure, then a point on that patch."""
        evaluated = [self._evaluate_patch(source.patch, parameters) for source in self._sources]
        measures = (
            source.sampling_weight_factor * patch.measure
            for source, patch in zip(self._sources, evaluated, strict=True)
        )
        cumulative_measures = np.cumsum(np.broadcast_arrays(*measures), axis=0).T
        if not (is_nonempty := cumulative_measures[:, -1] > 0).all():
            raise self._make_empty_error(parameters[is_nonempty.argmin()])
        if len(evaluated) == 1:
            return evaluated[0].sample_points(count, rng)
        # Stratified selection gives even a small patch its fraction of the points in every call.
        source_indices = select_intervals(cumulative_measures, (rng.permutation(count) + rng.random()) / count)
        x, normal = np.empty((2, count, len(self._region.system.coordinates)))
        accepted = np.empty(count, dtype=bool)
        for i, source in enumerate(self._sources):
            if (rows := np.flatnonzero(source_indices == i)).size:
                row_parameters = parameters[rows] if self._parametric else parameters
                points, normal[rows], patch_accepted = self._evaluate_patch(source.patch, row_parameters).sample_points(
                    len(rows), rng
                )
                for overlapping_patch in source.overlapping_patches:
                    patch_accepted &= ~self._evaluate_patch(overlapping_patch, row_parameters).contains_points(points)
                x[rows] = points
                accepted[rows] = patch_accepted
        return x, normal, accepted

    def _find_sources(self, component: LocationComponent, earlier: list[_PatchStatistics]) -> list[_PatchStatistics]:
        """Return the component's nonempty patches of the highest dimension; the others are only their edges."""
        rng = np.random.default_rng(0)
        patches = split_into_patches(
            self._region, component, self._region.evaluate_at(self._sample_parameters(PILOT_SAMPLE_COUNTS[0], rng))
        )
        for counts in (
            PILOT_SAMPLE_COUNTS[:-1],
            (max(PILOT_SAMPLE_COUNTS[-1] // max(len(patches), 1), PILOT_SAMPLE_COUNTS[-2]),),
        ):
            accepted_sources: list[_PatchStatistics] = []
            for patch in patches:
                if source := self._run_pilot_sample(patch, counts, [*earlier, *accepted_sources], rng):
                    accepted_sources.append(source)
            if accepted_sources:
                max_dimension = max(source.dimension for source in accepted_sources)
                return [
                    source
                    for source in accepted_sources
                    if source.dimension == max_dimension and source.acceptance_rate > 0
                ]
        return []

    def _run_pilot_sample(
        self, patch: Patch, counts: tuple[int, ...], earlier: list[_PatchStatistics], rng: np.random.Generator
    ) -> _PatchStatistics | None:
        for count in counts:
            parameters = self._sample_parameters(count, rng)
            evaluated = self._evaluate_patch(patch, parameters)
            if not (measure := np.broadcast_to(evaluated.measure, count)).any():
                return None
            x, _, accepted = evaluated.sample_points(count, rng)
            accepted &= measure > 0
            if accepted.sum() < MIN_ACCEPTED_COUNT:
                continue
            overlapping_patches = []
            for other in earlier:
                if other.dimension == evaluated.dimension and patch.may_overlap(other.patch):
                    covered = accepted & self._evaluate_patch(other.patch, parameters).contains_points(x)
                    if covered.any():
                        overlapping_patches.append(other.patch)
                        accepted &= ~covered
            acceptance_rate = 1 - float((measure * ~accepted).sum() / measure.sum())
            return _PatchStatistics(
                patch, evaluated.dimension, float(measure.mean()), acceptance_rate, tuple(overlapping_patches)
            )
        return None

    def _sample_parameters(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return map_from_unit(self._region.system, rng.random((count, self._placeholder_parameters.shape[1])))

    def _is_parametric(self, patch: Patch) -> bool:
        return self._region.parametric or patch.constraints.parametric

    def _evaluate_patch(self, patch: Patch, parameters: np.ndarray) -> EvaluatedPatch:
        if self._is_parametric(patch):
            return EvaluatedPatch(patch, self._region.evaluate_at(parameters), parameters)
        if patch not in self._patch_cache:
            self._patch_cache[patch] = EvaluatedPatch(
                patch, self._region.evaluate_at(self._placeholder_parameters), self._placeholder_parameters
            )
        return self._patch_cache[patch]

    def _make_empty_error(self, values: np.ndarray) -> EmptyLocationError:
        names = (parameter.symbol for parameter in self._region.system.parameters)
        assignments = ", ".join(f"{name} = {value:g}" for name, value in zip(names, values, strict=True))
        return EmptyLocationError(self._location, f" when {assignments}" if self._parametric else "")


def _apply_min_sample_fractions(components: list[list[_PatchStatistics]]) -> list[_PatchStatistics]:
    """Raise the sampling weights of walls, surfaces and components that are below `MIN_SAMPLE_FRACTION`."""
    sources = [source for component in components for source in component]
    groups = [(i, _get_surface_key(source.patch)) for i, component in enumerate(components) for source in component]
    group_counts = Counter(component for component, _ in set(groups))
    max_dimension = max((source.dimension for source in sources), default=0)
    group_measures = dict.fromkeys(groups, 0.0)
    for group, source in zip(groups, sources, strict=True):
        group_measures[group] += source.measure * source.acceptance_rate
    total = sum(source.measure * source.acceptance_rate for source in sources if source.dimension == max_dimension)
    weighted_sources = []
    for group, source in zip(groups, sources, strict=True):
        measure_fraction = group_measures[group] / total if source.dimension == max_dimension else 0.0
        min_fraction = MIN_SAMPLE_FRACTION / (len(components) * group_counts[group[0]])
        weighted_sources.append(
            replace(source, sampling_weight_factor=max(measure_fraction, min_fraction) / group_measures[group])
        )
    return weighted_sources


def _get_surface_key(patch: Patch) -> tuple[object, ...]:
    """Return the key of a wall or a shape surface. Solid patches share one key, so the interior is uniform."""
    return tuple(side.shape or side for side in patch.surface_facets)
