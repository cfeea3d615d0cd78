"""Divides the region into the subdomains between which a differentiated coefficient jumps, or that a spec asks for.

A switch is a condition on the position. A subdomain is the set of points at which each switch has a given value.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from pinnspec.geometry.evaluated_region import ParametricRegion
from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.location_sampler import LocationSampler
from pinnspec.geometry.switches import (
    MAX_SWITCH_COUNT,
    InterfaceSampler,
    Surface,
    SurfaceSample,
    find_jumping_switches,
    sample_parameters,
    shift_to_sides,
    survey_surface,
    survey_switches,
)
from pinnspec.symbolic.shape_conditions import get_shape_name
from pinnspec.symbolic.system import INTERIOR, Location, LocationComponent

MAX_SUBDOMAIN_COUNT = 64
_MIN_INTERFACE_POINT_COUNT = 3
"""Fewer survey points between two subdomains are attributed to rounding where interfaces meet."""

Signature = tuple[float, ...]


@dataclass(frozen=True)
class Subdomain:
    """A subdomain's location, and its estimated fraction of the region's volume."""

    location: Location
    volume_fraction: float


@dataclass(frozen=True)
class Interface:
    """The surface between two subdomains, whose normals point from the first to the second."""

    location: Location
    subdomains: tuple[int, int]


class Partition:
    """The subdomains and interfaces of a system. Without a jump or a cut, both lists are empty.

    The numbering depends on the system alone, and stored networks refer to it.

    Attributes:
        samplers: The sampler of each subdomain's and each interface's location.
        exceeds_limit: Whether there are too many switches or subdomains. The lists are then empty.
    """

    def __init__(self, region: ParametricRegion) -> None:
        self._region = region
        self.subdomains: list[Subdomain] = []
        self.interfaces: list[Interface] = []
        self.samplers: dict[Location, LocationSampler | InterfaceSampler] = {}
        samples = find_jumping_switches(region) if region.system.interface_conditions else {}
        samples |= survey_switches(region, region.system.cuts)
        self.switches = list(samples)
        self.signatures = np.zeros((0, len(samples)), dtype=bool)
        """The value of each switch in each subdomain, shape (subdomain_count, switch_count)."""
        self.exceeds_limit = len(samples) > MAX_SWITCH_COUNT
        if samples and not self.exceeds_limit:
            self._evaluator = ExpressionEvaluator(region.system, self.switches)
            self._survey_region(list(samples.values()))

    def find_subdomains(self, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Returns the index of each point's subdomain. A point in none of them gets the most similar one."""
        if not self.subdomains:
            return np.zeros(len(x), dtype=int)
        return ((2 * self._evaluator(parameters, x) - 1) @ (2.0 * self.signatures.T - 1)).argmax(1)

    def find_sides(self, x: np.ndarray, normal: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Returns the subdomains behind and ahead of each point along `normal`, shape (point_count, 2)."""
        sides = shift_to_sides(self._region, x, normal, parameters)
        return np.column_stack([self.find_subdomains(side, parameters) for side in sides])

    def _survey_region(self, samples: Sequence[SurfaceSample]) -> None:
        region = self._region
        rng = np.random.default_rng(0)
        parameters = sample_parameters(region, rng)
        interior = self._evaluator(parameters, LocationSampler(region, INTERIOR).sample_points(parameters, rng)[0])
        periodic_ends = [
            Surface(region, LocationComponent(slices=((axis, region.system.coordinates[axis].low),)))
            for axis in region.periodic_axes
        ]
        # Points beside the surfaces also find the subdomains that are too small for uniform points.
        surfaces: dict[tuple[Signature, Signature], list[Surface]] = defaultdict(list)
        for sample in (*samples, *(survey_surface(region, surface) for surface in periodic_ends)):
            sides = shift_to_sides(region, sample.x, sample.normal, sample.parameters)
            values = np.hstack([self._evaluator(sample.parameters, side) for side in sides])
            for row, count in zip(*np.unique(values, axis=0, return_counts=True), strict=True):
                first, second = sorted((tuple(half) for half in np.split(row, 2)), reverse=True)
                if first != second and count >= _MIN_INTERFACE_POINT_COUNT:
                    found = surfaces[first, second]
                    if not any(self._covers(surface, sample, (values == row).all(1)) for surface in found):
                        found.append(sample.surface)
        signatures = sorted({*map(tuple, interior), *(side for pair in surfaces for side in pair)}, reverse=True)
        self.exceeds_limit = len(signatures) > MAX_SUBDOMAIN_COUNT
        if self.exceeds_limit:
            return
        self.signatures = np.array(signatures, dtype=bool)
        for index, signature in enumerate(self.signatures):
            self._add_subdomain(index, float((interior == signature).all(1).mean()))
        for first, second in sorted(surfaces, reverse=True):
            for surface in surfaces[first, second]:
                self._add_interface(surface, (signatures.index(first), signatures.index(second)))

    def _covers(self, surface: Surface, sample: SurfaceSample, rows: np.ndarray) -> bool:
        """Returns whether the `rows` of `sample` lie on `surface` too, as where two shapes touch."""
        sampler = LocationSampler(surface.region, Location("", (surface.component,)))
        return surface is sample.surface or bool(sampler.contains_points(sample.x[rows], sample.parameters[rows]).all())

    def _list_literals(self, subdomain: int) -> list[sympy.Rel]:
        values = self.signatures[subdomain]
        return [switch if value else switch.negated for switch, value in zip(self.switches, values, strict=True)]

    def _add_subdomain(self, index: int, volume_fraction: float) -> None:
        literals = self._list_literals(index)
        names = [name for literal in literals if isinstance(literal, sympy.Le) and (name := get_shape_name(literal))]
        if len(literals) == 1:
            shape_name = get_shape_name(literals[0])
            text = f"{'not ' * (not names)}{shape_name}" if shape_name else format_inequality(literals[0])
        else:
            is_unique = len(names) == 1 and self.signatures[:, self.signatures[index]].any(1).sum() == 1
            text = names[0] if is_unique else f"subdomain {index + 1}"
        location = Location(text, (LocationComponent(filter=sympy.And(*literals)),))
        self.subdomains.append(Subdomain(location, volume_fraction))
        # A small shape is sampled directly, where the filter alone would reject most points.
        system = self._region.system
        region = ParametricRegion(replace(system, region=sympy.And(system.region, *map(sympy.Symbol, names))))
        self.samplers[location] = LocationSampler(region if names else self._region, location)

    def _add_interface(self, surface: Surface, subdomains: tuple[int, int]) -> None:
        def orient(x: np.ndarray, normal: np.ndarray, parameters: np.ndarray) -> np.ndarray:
            sides = self.find_sides(x, normal, parameters)
            return (sides == subdomains).all(1) * 1.0 - (sides == subdomains[::-1]).all(1)

        first, second = map(self._list_literals, subdomains)
        common = sympy.And(*(literal for literal, other in zip(first, second, strict=True) if literal == other))
        text = " | ".join(self.subdomains[index].location.text for index in subdomains)
        text += "'" * sum(interface.subdomains == subdomains for interface in self.interfaces)
        sampler = InterfaceSampler(self._region, surface, text, common, orient)
        self.interfaces.append(Interface(sampler.location, subdomains))
        self.samplers[sampler.location] = sampler


def format_inequality(inequality: sympy.Rel) -> str:
    return sympy.sstr(inequality, full_prec=False).replace("**", "^")
