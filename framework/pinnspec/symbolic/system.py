"""The symbolic form of a problem: the parser's output, and the input of the checks, geometry and engine.

Expressions contain real symbols only. Definitions are substituted, derivatives are expanded down to the fields,
and each derivative of a field is one symbol, listed in `System.derivatives`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Literal

import sympy

from pinnspec.meshes.surface import SurfaceMesh
from pinnspec.symbolic.gaussian_fields import GaussianField
from pinnspec.symbolic.metric import Metric
from pinnspec.symbolic.tables import Table


@dataclass(frozen=True)
class Coordinate:
    """An axis of the bounding box. Its bounds may depend on parameters."""

    symbol: sympy.Symbol
    low: sympy.Expr
    high: sympy.Expr
    periodic: bool
    normal: sympy.Symbol | None
    """This axis's component of the outward normal; None for time."""


@dataclass(frozen=True)
class Parameter:
    """A quantity that varies across a family. `train` is None if the whole range is to be learned."""

    symbol: sympy.Symbol
    low: float
    high: float
    log: bool
    train: tuple[float, ...] | None
    test: tuple[float, ...]
    function: str | None = None
    """The Gaussian field of which it is a coefficient. It is then standard normal, and `test` lists joint draws."""


@dataclass(frozen=True)
class Unknown:
    """A constant to be inferred from data. A missing bound is infinite."""

    symbol: sympy.Symbol
    initial: float
    low: float
    high: float


@dataclass(frozen=True)
class Eigenvalue:
    """The request for `count` modes: the lowest, or those nearest to `near`.

    `symbol` is the system's only unknown, and the mode number its only parameter. The terms are affine in
    `symbol` to the power `exponent`.
    """

    symbol: sympy.Symbol
    count: int
    near: float | None
    exponent: int


@dataclass(frozen=True)
class Field:
    """An unknown function."""

    symbol: sympy.Symbol
    depends: tuple[int, ...]
    """The indices of the coordinates that it is a function of."""
    constraint: sympy.Expr | None
    """The field in terms of `NETWORK`, coordinates and parameters; None when it is the network's output."""
    spec_index: int = 0
    """The index of its declaration in the spec's `fields`. Both parts of a complex field have the same one."""
    region: sympy.logic.boolalg.Boolean = sympy.true
    """The closed part of the problem's region on which it is defined, as inequalities."""


NETWORK = sympy.Symbol("network", real=True)


@dataclass(frozen=True, order=True)
class Derivative:
    """The field with this index, differentiated `orders[i]` times in coordinate i. All zeros is the field itself."""

    field: int
    orders: tuple[int, ...]


@dataclass(frozen=True)
class Shape:
    """A named shape in the spatial coordinates, in axis order. Its values may depend on parameters.

    `points` is a ball's centre, a box's low and high corners, a polygon's vertices, or a cylinder's ends.
    """

    name: str
    kind: Literal["ball", "box", "polygon", "cylinder", "implicit", "mesh"]
    points: tuple[tuple[sympy.Expr, ...], ...]
    radius: sympy.Expr | None
    level: sympy.Expr | None = None
    """An implicit shape is where this expression, in spatial coordinates and parameters, is negative."""
    mesh: SurfaceMesh | None = None
    """The surface of a mesh, or of one of its named groups."""
    parent: str | None = None
    """For a named group, the name of its mesh."""

    @property
    def is_open_surface(self) -> bool:
        return self.mesh is not None and not self.mesh.is_closed


@dataclass(frozen=True)
class LocationComponent:
    """The subset of the region that satisfies all of these constraints; the whole region if there are none."""

    surfaces: tuple[str, ...] = ()
    """`boundary`, `walls`, or shapes' names."""
    slices: tuple[tuple[int, sympy.Expr], ...] = ()
    """A coordinate's index, and its value in constants and parameters."""
    filter: sympy.logic.boolalg.Boolean = sympy.true
    """Inequalities in coordinates and parameters."""
    excluded_surfaces: tuple[str, ...] = ()
    """The names of a mesh's groups whose points are left out."""


@dataclass(frozen=True)
class Location:
    """The set on which a term is imposed: the union of its components."""

    text: str
    components: tuple[LocationComponent, ...]


BOUNDARY = "boundary"
WALLS = "walls"
EVERYWHERE = "interior"
"""The names of the built-in locations."""
INTERIOR = Location(EVERYWHERE, (LocationComponent(),))


@dataclass(frozen=True)
class PiecewiseDerivative:
    """An expression with a piecewise function, such as `where` or `sign`, that a term differentiates."""

    expression: sympy.Expr
    axis: int
    text: str
    """The source text of the differentiated operand."""
    operator: str
    """The operator: `div`, `grad`, `laplacian`, `diff` for one derivative, or `higher` for several."""
    derivatives: tuple[tuple[sympy.Symbol, Derivative], ...]
    """The derivative that each field symbol in `expression` denotes. The term itself may not contain them."""


@dataclass(frozen=True)
class Term:
    """An equation or a condition. Training minimizes `left - right` on its location."""

    name: str
    """Unique in the system."""
    text: str
    line: int
    location: Location
    left: sympy.Expr
    right: sympy.Expr
    weight: float
    """The user's factor on its mean squared residual; 1 unless given."""
    loc: tuple[str | int, ...] = ()
    """The key path in the spec, for `Document.make_diagnostic`."""
    piecewise_derivatives: tuple[PiecewiseDerivative, ...] = ()
    """Derivatives of piecewise expressions, which are invalid where the expression is discontinuous."""

    @property
    def residual(self) -> sympy.Expr:
        return self.left - self.right

    def solve_for(self, symbol: sympy.Symbol) -> sympy.Expr | None:
        """Solves the term for `symbol`. Returns None unless the term is linear in it."""
        coefficient = self.residual.diff(symbol)
        if coefficient.is_zero or coefficient.has(symbol):
            return None
        return -self.residual.xreplace({symbol: sympy.S.Zero}) / coefficient


@dataclass(frozen=True)
class InterfaceCondition:
    """A condition that an equation implies on every surface across which one of its coefficients jumps.

    Attributes:
        residual: In the normal and the fields on both sides.
        derivatives: What the field symbols denote. Field indices on the second side are offset by the field count.
        is_flux: Whether it balances fluxes. Otherwise it makes a field or one of its derivatives continuous.
        multipliers: The factor on each differentiated flux in the equation, on the first side and on the second.
        error: Why the condition is invalid, if it is.
    """

    name: str
    equation_index: int
    residual: sympy.Expr
    derivatives: Mapping[sympy.Symbol, Derivative]
    is_flux: bool
    multipliers: tuple[tuple[sympy.Expr, sympy.Expr], ...]
    error: str | None


@dataclass(frozen=True)
class System:
    """A complete problem, without its data files."""

    coordinates: tuple[Coordinate, ...]
    parameters: tuple[Parameter, ...]
    unknowns: tuple[Unknown, ...]
    fields: tuple[Field, ...]
    derivatives: Mapping[sympy.Symbol, Derivative]
    """Every field symbol, and every derivative symbol that occurs in a term."""
    shapes: tuple[Shape, ...]
    region: sympy.logic.boolalg.Boolean
    """And, Or and Not over `sympy.Symbol(shape.name)`; true for the whole box."""
    equations: tuple[Term, ...]
    conditions: tuple[Term, ...]
    metric: Metric = dataclass_field(default_factory=Metric)
    eigenvalue: Eigenvalue | None = None
    tables: tuple[Table, ...] = ()
    functions: tuple[GaussianField, ...] = ()
    """The function-valued parameters. Their coefficients are the last entries of `parameters`."""
    interface_conditions: tuple[InterfaceCondition, ...] = ()
    """Empty unless there are `cuts`, or an equation differentiates a piecewise expression in space."""
    cuts: tuple[sympy.Rel, ...] = ()
    """Inequalities that divide the region into subdomains although no coefficient jumps there."""

    @property
    def has_field_regions(self) -> bool:
        return any(field.region is not sympy.true for field in self.fields)

    @property
    def time(self) -> int | None:
        """The index of the time coordinate."""
        return next((i for i, axis in enumerate(self.coordinates) if axis.normal is None), None)
