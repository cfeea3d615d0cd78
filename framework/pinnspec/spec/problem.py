"""The schema of a spec's `problem`. Expressions are still text here; `symbolic` parses them."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PlainValidator, Tag, WithJsonSchema, model_validator

from pinnspec.spec.base import Count, Positive, Section

MAX_COORDINATES = 100
MAX_FIELDS = 100
MAX_MODES = 100
MAX_OUTPUTS = 100
MAX_PARAMETERS = 16
MAX_FUNCTION_MODES = 128
MAX_FUNCTION_DRAWS = 1000
MAX_TABLES = 32
MAX_TABLE_ARGUMENTS = 3
MAX_PARAMETER_VALUES = 10_000
"""The limit on the `train` and `test` counts of one parameter."""
MAX_LABEL_LENGTH = 200
_INFINITY_SPELLINGS = ("inf", ".inf", "infinity", "oo", "∞")


def _validate_expression(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, (int, float, str)):
        raise ValueError("expected a number or an expression")
    if not isinstance(value, str) and not (abs(value) < 1e308 and math.isfinite(value)):
        raise ValueError("expected a finite number")
    return value


def _validate_column_source(value: Any) -> Any:
    is_position = type(value) is int and value >= 1
    if not (value is None or is_position or (isinstance(value, str) and value.strip())):
        raise ValueError("expected a column's heading, its position counted from 1, or null")
    return value


def _validate_interval(value: Any) -> Any:
    if not isinstance(value, (list, tuple)) or len(value) != 2:
        raise ValueError("expected two bounds, as in [0, 1]")
    return value


def _reject_infinite_bounds(value: Any) -> Any:
    if any(str(bound).lower().lstrip("+- ") in _INFINITY_SPELLINGS for bound in _validate_interval(value)):
        raise ValueError(
            "infinite bounds are not supported. Use a finite value that is large enough, with the far-field value or "
            "an absorbing condition there, and check that doubling it leaves the solution unchanged. "
            "Or substitute x = s/(1 - s) in the equations, with s from 0 to 1"
        )
    return value


def _get_definition_tag(value: Any) -> str:
    if not isinstance(value, list):
        return "one"
    return "matrix" if value and isinstance(value[0], list) else "vector"


def _get_parameter_tag(value: Any) -> str:
    is_function = "kind" in value if isinstance(value, dict) else hasattr(value, "kind")
    return "function" if is_function else "number"


def _parse_open_bounds(value: Any) -> Any:
    return [None if str(bound).lower().lstrip("+-") == "inf" else bound for bound in _validate_interval(value)]


def _validate_equation(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError("expected an equation, as in `u = 0`")
    return value


def _allow_single_item(item: Any) -> BeforeValidator:
    """Returns a validator that wraps a single item in a list."""
    return BeforeValidator(
        lambda value: value if isinstance(value, (list, tuple)) else [value], json_schema_input_type=list[item] | item
    )


def _allow_short_form(section: type[Section], key: str, short_form_type: Any) -> BeforeValidator:
    """Returns a validator that expands a bare value to `{key: value}`."""
    return BeforeValidator(
        lambda value: value if isinstance(value, (dict, section)) else {key: value},
        json_schema_input_type=section | short_form_type,
    )


Expression = Annotated[Any, PlainValidator(_validate_expression), WithJsonSchema({"type": ["number", "string"]})]
"""A number, or the source text of an expression."""
Interval = Annotated[tuple[Expression, Expression], BeforeValidator(_validate_interval)]
Bounds = Annotated[tuple[Expression, Expression], BeforeValidator(_reject_infinite_bounds)]
Point = Annotated[list[Expression], _allow_single_item(Expression)]
Names = Annotated[list[str], _allow_single_item(str)]
Label = Annotated[str, Field(min_length=1, max_length=MAX_LABEL_LENGTH, coerce_numbers_to_str=True)]
ColumnSource = Annotated[
    Any, PlainValidator(_validate_column_source), WithJsonSchema({"type": ["string", "integer", "null"]})
]
Columns = Annotated[
    Annotated[dict[str, ColumnSource], Tag("mapping")] | Annotated[list[str | None], Tag("list")],
    Discriminator(lambda value: "mapping" if isinstance(value, dict) else "list"),
]
Definition = Annotated[
    Annotated[Expression, Tag("one")]
    | Annotated[list[Expression], Tag("vector")]
    | Annotated[list[list[Expression]], Tag("matrix")],
    Discriminator(_get_definition_tag),
]
Values = Annotated[
    Annotated[Count, Field(le=MAX_PARAMETER_VALUES), Tag("count")]
    | Annotated[list[Expression], Field(min_length=1), Tag("list")],
    Discriminator(lambda value: "list" if isinstance(value, list) else "count"),
]


class Ball(Section):
    """An interval, a disk or a ball."""

    kind: Literal["ball"] = "ball"
    center: Point
    """One number for each spatial coordinate."""
    radius: Expression


class Box(Section):
    """A box with faces along the axes."""

    kind: Literal["box"] = "box"
    low: Point
    """The corner with the minimum coordinates."""
    high: Point
    """The opposite corner."""


class Polygon(Section):
    """A polygon, in two spatial dimensions."""

    kind: Literal["polygon"] = "polygon"
    vertices: Annotated[list[list[Expression]], Field(min_length=3)]
    """The vertices in order, clockwise or counterclockwise."""


class Cylinder(Section):
    """A circular cylinder with flat ends, in three spatial dimensions."""

    kind: Literal["cylinder"] = "cylinder"
    start: Point
    """The center of one end."""
    end: Point
    """The center of the other end."""
    radius: Expression


class Mesh(Section):
    """A solid that is read from a file. The named physical groups of a Gmsh mesh become shapes too."""

    kind: Literal["mesh"] = "mesh"
    file: Annotated[str, Field(min_length=1)]
    """A closed STL surface (.stl) or a Gmsh mesh (.msh), relative to the spec."""
    scale: Positive = 1.0
    """The factor on the file's coordinates: 0.001 converts millimeters to meters."""


class OutputOptions(Section):
    """A number that is computed from the solution. It may depend on time and on the parameters."""

    value: Expression | None = None
    """An expression in point values, integrals and other outputs."""
    integral: Expression | None = None
    """An expression to integrate over the location."""
    mean: Expression | None = None
    """An expression to average over the location."""
    min: Expression | None = None
    """An expression whose minimum on the location is found."""
    max: Expression | None = None
    """An expression whose maximum on the location is found."""
    over: str | None = None
    """The location. Default: the region."""
    within: str | None = None
    """A condition, such as a shape's name, that restricts the location to a subdomain."""

    @model_validator(mode="after")
    def _validate_single_kind(self) -> Self:
        if [self.value, self.integral, self.mean, self.min, self.max].count(None) != 4:
            raise ValueError("give exactly one of `value`, `integral`, `mean`, `min` and `max`")
        if self.value is not None and (self.over or self.within):
            raise ValueError("`over` and `within` need one of `integral`, `mean`, `min` and `max`")
        return self


class FieldOptions(Section):
    """An unknown function."""

    name: str
    depends: Names | None = None
    """The coordinates that it is a function of. Default: all."""
    region: str | None = None
    """Where it is defined, as in `x < 0.5` or `not fibre`. Default: in the problem's whole region."""
    constraint: str | None = None
    """The field in terms of `network`, as in `u = x*(1 - x)*network`."""
    positive: bool = False
    """Whether the field is the exponential of the network's output."""
    complex: bool = False
    """Whether the field is complex. It is solved as its real and imaginary parts."""

    @model_validator(mode="after")
    def _validate_single_constraint(self) -> Self:
        if self.positive and self.constraint is not None:
            raise ValueError("give `positive` or `constraint`; for both, use exp(network) in the constraint")
        if self.positive and self.complex:
            raise ValueError("a complex field cannot be `positive`")
        return self


class TableOptions(Section):
    """A function that is interpolated from a file."""

    file: Annotated[str, Field(min_length=1)]
    """A CSV, .xlsx, .npz or .mat file, relative to the spec."""
    arguments: Annotated[list[str], Field(min_length=1, max_length=MAX_TABLE_ARGUMENTS), _allow_single_item(str)]
    """The columns of the arguments. Several arguments form a grid."""
    column: Label | None = None
    """The column of the values. Default: the table's name."""
    interpolation: Literal["linear", "cubic", "nearest"] = "linear"
    """The interpolation between rows."""
    columns: Columns | None = None
    """From a name to its heading, to its position from 1, or to null; or the name of every column, in order."""
    sheet: Label | None = None
    """The worksheet of an .xlsx file. Default: the one that has the columns."""

    @model_validator(mode="after")
    def _validate_distinct_arguments(self) -> Self:
        if len(set(self.arguments)) < len(self.arguments):
            raise ValueError("`arguments` names a column twice")
        return self


class ParameterOptions(Section):
    """A parameter that varies across the family."""

    range: Interval | None = None
    """The minimum and maximum values. Default: those of the `train` list."""
    scale: Literal["linear", "log"] = "linear"
    """The scale on which values are spread."""
    train: Values | None = None
    """The training values, or their count, endpoints included. Default: the whole range."""
    test: Values | None = None
    """The test values, or their count."""

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.range is None and not isinstance(self.train, list):
            raise ValueError("`range` is missing")
        return self


class GaussianFieldOptions(Section):
    """A parameter that is a function: a Gaussian field with a squared-exponential kernel."""

    kind: Literal["gaussian-field"] = "gaussian-field"
    depends: Annotated[list[str], Field(min_length=1), _allow_single_item(str)] | None = None
    """The coordinates that it is a function of. Default: the spatial ones, or `t` if there are none."""
    mean: Expression = 0
    """Its mean, which may depend on those coordinates."""
    std: Expression = 1
    """Its standard deviation at each point."""
    length_scale: Expression
    """The distance l in the kernel exp(-d^2/(2 l^2))."""
    modes: Annotated[Count, Field(le=MAX_FUNCTION_MODES)] | None = None
    """The number of terms in its expansion. Default: enough for an error of 1e-3 `std`, and at most 64."""
    test: Annotated[Count, Field(le=MAX_FUNCTION_DRAWS)] = 20
    """The number of unseen draws that a run is scored on."""


class UnknownOptions(Section):
    """A constant to be estimated from data."""

    initial: Expression
    """The initial value."""
    range: Annotated[tuple[Expression | None, Expression | None], BeforeValidator(_parse_open_bounds)] | None = None
    """Bounds on the value. `inf` or `null` leaves an end open."""


class EigenvalueOptions(Section):
    """The eigenvalue of a linear homogeneous problem, and which of its modes to find."""

    count: Annotated[Count, Field(le=MAX_MODES)] = 1
    """The number of modes, with multiplicity."""
    near: Expression | None = None
    """The modes are those with the eigenvalues nearest to this value. Default: those with the lowest."""


class Equation(Section):
    """An equation or a condition."""

    equation: Annotated[str, BeforeValidator(_validate_equation)]
    """`left = right`."""
    name: Label | None = None
    """The name of its loss term."""
    weight: Positive = 1.0
    """The factor on its mean squared residual."""


class DataSet(Section):
    """Measurements of the fields."""

    file: Annotated[str, Field(min_length=1)]
    """A CSV, .xlsx, .npz or .mat file, relative to the spec, whose columns are matched by name."""
    name: Label | None = None
    """The name of its loss term."""
    weight: Positive = 1.0
    """The factor on its mean squared misfit."""
    columns: Columns | None = None
    """From a name to its heading, to its position from 1, or to null; or the name of every column, in order."""
    sheet: Label | None = None
    """The worksheet of an .xlsx file. Default: the one that has the columns."""


class ReferenceOptions(Section):
    """The reference solution for error measurement. It never influences training."""

    exact: Annotated[dict[str, Expression], Field(min_length=1)] | None = None
    """An expression for each field."""
    file: Annotated[str, Field(min_length=1)] | None = None
    """A file of true values, relative to the spec."""
    solver: Literal["cole-hopf", "spectral"] | None = None
    """A built-in classical solver."""
    columns: Columns | None = None
    """From a name to its heading, to its position from 1, or to null; or the name of every column, in order."""
    sheet: Label | None = None
    """The worksheet of an .xlsx file. Default: the one that has the columns."""

    @model_validator(mode="after")
    def _validate_single_source(self) -> Self:
        if [self.exact, self.file, self.solver].count(None) != 2:
            raise ValueError("give exactly one of `exact`, `file` and `solver`")
        if self.file is None and (self.columns or self.sheet):
            raise ValueError("`columns` and `sheet` apply only to `file`")
        return self


Shape = Annotated[Ball | Box | Polygon | Cylinder | Mesh, Field(discriminator="kind")]
AnyEquation = Annotated[Equation, _allow_short_form(Equation, "equation", str)]
AnyField = Annotated[FieldOptions, _allow_short_form(FieldOptions, "name", str)]
AnyDataSet = Annotated[DataSet, _allow_short_form(DataSet, "file", str)]
AnyParameter = Annotated[
    Annotated[ParameterOptions, _allow_short_form(ParameterOptions, "range", Interval), Tag("number")]
    | Annotated[GaussianFieldOptions, Tag("function")],
    Discriminator(_get_parameter_tag),
]
AnyOutput = Annotated[OutputOptions, _allow_short_form(OutputOptions, "value", Expression)]
AnyUnknown = Annotated[UnknownOptions, _allow_short_form(UnknownOptions, "initial", Expression)]
Equations = Annotated[list[AnyEquation], Field(min_length=1), _allow_single_item(AnyEquation)]
Fields = Annotated[list[AnyField], Field(min_length=1, max_length=MAX_FIELDS), _allow_single_item(AnyField)]
DataSets = Annotated[list[AnyDataSet], _allow_single_item(AnyDataSet)]


class Problem(Section):
    """A PDE, or a family of them."""

    domain: Annotated[dict[str, Bounds], Field(min_length=1, max_length=MAX_COORDINATES)]
    """The coordinates and their bounds. `t` is time; the rest are space."""
    coordinates: Literal["cartesian", "cylindrical", "spherical"] = "cartesian"
    """The coordinate system: cylindrical over `r`, `theta` and `z`, or spherical over `r`, `theta` and `phi`."""
    shapes: dict[str, Shape] = Field(default={})
    """Named shapes."""
    region: str | None = None
    """The part of the box that is used: shapes and inequalities joined by `and`, `or` and `not`. Default: all of it."""
    periodic: Names = Field(default=[])
    """Coordinates in which every field and all of its derivatives repeat."""
    subdomains: dict[str, Annotated[Count, Field(le=64)]] = Field(default={})
    """The number of equal parts along some spatial coordinates. Each part gets a network of its own."""
    fields: Fields
    """The unknown functions."""
    define: dict[str, Definition] = Field(default={})
    """Named constants, sub-expressions, vectors and matrices, in any order."""
    tables: Annotated[dict[str, TableOptions], Field(max_length=MAX_TABLES)] = Field(default={})
    """Functions that are interpolated from files."""
    parameters: Annotated[dict[str, AnyParameter], Field(max_length=MAX_PARAMETERS)] = Field(default={})
    """The parameters that vary across the family."""
    unknowns: dict[str, AnyUnknown] = Field(default={})
    """Constants to be estimated from data."""
    eigenvalues: Annotated[dict[str, EigenvalueOptions], Field(max_length=1)] = Field(default={})
    """The name of the eigenvalue, in an eigenvalue problem."""
    equations: Equations
    """The equations that hold throughout the region."""
    conditions: dict[str, Equations] = Field(default={})
    """Locations, each with the conditions that hold there."""
    outputs: Annotated[dict[str, AnyOutput], Field(max_length=MAX_OUTPUTS)] = Field(default={})
    """Named numbers that are computed from the solution."""
    data: DataSets = Field(default=[])
    """Measurement sets."""
    reference: ReferenceOptions | None = None
    """The reference solution for error measurement."""
