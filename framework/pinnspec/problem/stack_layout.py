"""How a network is divided into independent stacks of layers, and which singular features each stack receives.

All positions are unit coordinates. The field names of these classes are keys of the weights format.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class WedgeFeatures:
    """Functions of ζ = (z - corner)/(z - pole), where z is the complex position in the plane of two axes.

    The branch cut of log ζ is the segment from the corner to the pole, which lies outside the stack's subdomain. The
    features are the real and imaginary parts of ζ^exponent, or of ζ^exponent log ζ if the exponent is an integer: the
    singular solutions of Laplace's equation in a wedge.

    Attributes:
        axis_scales: Factors on the offsets from the corner that make the equation isotropic.
        pole: Its scaled offset from the corner.
        has_polar_features: Whether log |ζ| and arg ζ are features too, for singular solutions that are not harmonic.
    """

    axes: Sequence[int]
    corner: Sequence[float]
    axis_scales: Sequence[float]
    pole: Sequence[float]
    exponent: float
    has_polar_features: bool

    @property
    def feature_count(self) -> int:
        return 2 * (self.exponent > 0) + (2 if self.has_polar_features else self.exponent == 0)


@dataclass(frozen=True)
class InitialLayerFeatures:
    """Similarity solutions of the heat equation, for a boundary condition that the initial values violate.

    With η = distance/(2√τ), a jump in the value gives erfc η, and a jump in the flux gives √τ times its integral.

    Attributes:
        axes: The time axis, then the axis normal to a wall or the axes of a ball.
        origin: The initial time, then the position of the wall or of the ball's centre.
        axis_scales: Factors on the offsets from `origin` that make the diffusivity 1. The region's side is positive.
        radius: The ball's scaled radius, negative if the region is inside it; 0 for a wall.
        exponent: 0 for a jump in the value, and 1 for a jump in the flux.
    """

    axes: Sequence[int]
    origin: Sequence[float]
    axis_scales: Sequence[float]
    radius: float
    exponent: float

    @property
    def feature_count(self) -> int:
        return 2 if self.exponent else 1


@dataclass(frozen=True)
class KinkFeatures:
    """Solutions of the heat equation for initial values whose slope jumps across a plane.

    With the distance d from the plane and η = d/(2√τ), they are |d| after diffusing for a time τ, and √τ exp(-η²),
    which is its derivative in the logarithm of the diffusivity.

    Attributes:
        axes: The time axis, then the axis normal to the plane.
        origin: The initial time, then the position of the plane.
        axis_scales: Factors on the offsets from `origin` that make the diffusivity 1.
        magnitude: A factor on the features. With a weak kink, a network would have to cancel features of order one.
        is_periodic: Whether the offset x from the plane is replaced by sin(πx)/π, which makes the features periodic.
        diffusivity_coefficients: In a family, the factor on τ is their product with (1, *unit parameters).
    """

    axes: Sequence[int]
    origin: Sequence[float]
    axis_scales: Sequence[float]
    magnitude: float
    is_periodic: bool
    diffusivity_coefficients: Sequence[float] = ()

    @property
    def feature_count(self) -> int:
        return 2


@dataclass(frozen=True)
class MultipoleFeatures:
    """The fundamental solution of Laplace's equation about the centre of a hole and, with `has_dipoles`, its gradient.

    Attributes:
        axis_scales: Factors on the offsets from `center` that make the hole a unit ball.
    """

    axes: Sequence[int]
    center: Sequence[float]
    axis_scales: Sequence[float]
    has_dipoles: bool

    @property
    def feature_count(self) -> int:
        return 1 + len(self.axes) * self.has_dipoles


SingularFeatures = WedgeFeatures | InitialLayerFeatures | KinkFeatures | MultipoleFeatures
_FEATURE_CLASSES: dict[str, type[SingularFeatures]] = {
    "wedge": WedgeFeatures,
    "initial-layer": InitialLayerFeatures,
    "kink": KinkFeatures,
    "multipole": MultipoleFeatures,
}


@dataclass(frozen=True)
class StackLayout:
    """One stack of layers.

    Attributes:
        field_indices: The fields that it outputs. They depend on the same coordinates.
        subdomain: The index of the subdomain in which it applies; None for everywhere.
        box: For each coordinate, the interval that contains the stack's points.
    """

    field_indices: Sequence[int]
    subdomain: int | None
    box: Sequence[Sequence[float]]
    singular_features: Sequence[SingularFeatures] = ()

    def to_record(self) -> dict[str, Any]:
        kinds = {feature_class: kind for kind, feature_class in _FEATURE_CLASSES.items()}
        features = [{"kind": kinds[type(features)], **asdict(features)} for features in self.singular_features]
        return {"fields": self.field_indices, "subdomain": self.subdomain, "box": self.box, "features": features}

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "StackLayout":
        features = [
            _FEATURE_CLASSES[entry["kind"]](**{key: value for key, value in entry.items() if key != "kind"})
            for entry in record["features"]
        ]
        return StackLayout(record["fields"], record["subdomain"], record["box"], features)
