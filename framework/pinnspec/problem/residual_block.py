"""Groups a problem's terms into blocks that are evaluated on the same points."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.coordinate_transform import MEASURED, CoordinateTransform
from pinnspec.problem.lowering import Extension
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.problem import Problem
from pinnspec.symbolic.system import INTERIOR, Location, Term

_INTERFACE_POINT_FACTOR = 1.5
"""The points on each interface, over the configured count per condition divided by the subdomain count."""


@dataclass(frozen=True, eq=False)
class ResidualBlock:
    """The terms that share a location.

    Attributes:
        points: The positions of the measurements of a data block; None for the other kinds, which are sampled.
        measured: The measured values at `points`.
        terms: The system's terms behind `expressions`, in their order; empty for data.
        point_fraction: The factor on the configured number of points of this kind of block.
        subdomains: The subdomain of a block of equations, or the two of an interface; empty if it may span several.
        lines: The line of each measurement in its file.
    """

    kind: Literal["equations", "conditions", "data"]
    location: Location
    term_names: tuple[str, ...]
    term_weights: tuple[float, ...]
    expressions: CompiledExpressions
    points: PointSet | None = None
    measured: np.ndarray | None = None
    terms: tuple[Term, ...] = ()
    point_fraction: float = 1.0
    subdomains: tuple[int, ...] = ()
    lines: np.ndarray | None = None


def build_residual_blocks(problem: Problem, extension: Extension = "mirror") -> list[ResidualBlock]:
    """Returns the blocks of the equations by location and subdomain, of the conditions, the interfaces and the data."""
    equation_blocks = _build_term_blocks(problem, "equations", problem.system.equations, extension)
    return [
        *(part for block in equation_blocks for part in _split_by_subdomain(problem, block)),
        *_build_term_blocks(problem, "conditions", problem.system.conditions, extension),
        *_build_interface_blocks(problem, extension),
        *_build_data_blocks(problem),
    ]


def _build_term_blocks(
    problem: Problem, kind: Literal["equations", "conditions"], terms: Sequence[Term], extension: Extension
) -> Iterator[ResidualBlock]:
    system = problem.system
    terms_by_location: dict[Location, list[Term]] = defaultdict(list)
    for term in terms:
        terms_by_location[term.location].append(term)
    for location, block_terms in terms_by_location.items():
        yield ResidualBlock(
            kind,
            location,
            tuple(term.name for term in block_terms),
            tuple(term.weight for term in block_terms),
            CompiledExpressions(system, [term.residual for term in block_terms], system.derivatives, extension),
            terms=tuple(block_terms),
        )


def _split_by_subdomain(problem: Problem, block: ResidualBlock) -> list[ResidualBlock]:
    """Each subdomain has a stack of the same size, and so gets the same number of points."""
    subdomains = problem.geometry.partition.subdomains
    return [
        replace(
            block,
            location=subdomain.location,
            term_names=tuple(f"{name} in {subdomain.location.text}" for name in block.term_names),
            point_fraction=1 / len(subdomains),
            subdomains=(index,),
        )
        for index, subdomain in enumerate(subdomains)
    ] or [block]


def _build_interface_blocks(problem: Problem, extension: Extension) -> Iterator[ResidualBlock]:
    partition = problem.geometry.partition
    conditions = problem.system.interface_conditions
    if not partition.interfaces or not conditions:
        return
    residuals = [condition.residual for condition in conditions]
    derivatives = {symbol: value for condition in conditions for symbol, value in condition.derivatives.items()}
    expressions = CompiledExpressions(problem.system, residuals, derivatives, extension, is_two_sided=True)
    names = [condition.name for condition in conditions]
    names = [name if names.count(name) == 1 else f"{name} ({index + 1})" for index, name in enumerate(names)]
    for interface in partition.interfaces:
        yield ResidualBlock(
            "conditions",
            interface.location,
            tuple(f"{name} on {interface.location.text}" for name in names),
            (1.0,) * len(conditions),
            expressions,
            point_fraction=_INTERFACE_POINT_FACTOR / len(partition.subdomains),
            subdomains=interface.subdomains,
        )


def _build_data_blocks(problem: Problem) -> Iterator[ResidualBlock]:
    system = problem.system
    transform = CoordinateTransform(problem)
    for data in problem.data:
        for index, values in data.values.items():
            field = system.fields[index].symbol
            if (rows := np.isfinite(values)).any():
                expressions = CompiledExpressions(system, [field - MEASURED], system.derivatives)
                points = transform.to_point_set(data.x[rows], data.parameters[rows])
                names = (f"{field} in {data.name}",)
                lines = np.flatnonzero(rows) + 1 if data.lines is None else data.lines[rows]
                yield ResidualBlock(
                    "data", INTERIOR, names, (data.weight,), expressions, points, values[rows], lines=lines
                )
