"""A problem: its mathematics, its geometry and its data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from pinnspec.errors import Diagnostic
from pinnspec.geometry.region import Geometry
from pinnspec.measurements import Measurements, read_measurements
from pinnspec.references import Reference, build_reference
from pinnspec.spec.document import Document
from pinnspec.symbolic.build import build_system
from pinnspec.symbolic.system import System


@dataclass(frozen=True)
class Problem:
    """All that the engine needs to know of a problem. It holds no YAML and no method options, so it can be derived.

    Attributes:
        system: The coordinates, fields, parameters, equations and conditions.
        geometry: The region of `system`, and the samplers of its locations.
        data: The measurement sets.
        reference: What a run is scored against. Training never reads it.
    """

    system: System
    geometry: Geometry
    data: tuple[Measurements, ...] = ()
    reference: Reference | None = None

    def with_initial_values(self, values: Mapping[str, float]) -> Self:
        """Returns the problem in which these unknowns, by name, start from other values within their ranges."""
        unknowns = tuple(
            replace(unknown, initial=values[unknown.symbol.name])
            if unknown.low < values.get(unknown.symbol.name, math.nan) < unknown.high
            else unknown
            for unknown in self.system.unknowns
        )
        return replace(self, system=replace(self.system, unknowns=unknowns)) if values else self


@dataclass(frozen=True, kw_only=True)
class SpecProblem(Problem):
    """A problem with the spec that states it.

    Attributes:
        document: The parsed spec, which also locates diagnostics.
        notes: Warnings from the checks. They do not stop a run.
    """

    document: Document
    notes: tuple[Diagnostic, ...] = ()


def build_problem(document: Document) -> SpecProblem:
    """Parses a spec's mathematics and reads its data, without the checks. It is for specs that have passed `check`."""
    system = build_system(document)
    geometry = Geometry(system)
    data = read_measurements(document, system, geometry)
    return SpecProblem(system, geometry, data, build_reference(document, system, geometry), document=document)
