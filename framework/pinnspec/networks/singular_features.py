"""Input features that contain the leading term of a singularity, so that the solution is a smooth function of them."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

import torch
from torch import Tensor

from pinnspec.networks.base import NetworkInputs
from pinnspec.networks.jets import Jet
from pinnspec.problem.stack_layout import (
    InitialLayerFeatures,
    KinkFeatures,
    MultipoleFeatures,
    SingularFeatures,
    WedgeFeatures,
)
from pinnspec.problem.taylor_mode import Orders, iterate_lower_orders

_MIN_SQUARED_DISTANCE = 1e-24
"""Keeps the features finite at the corner itself."""
_LOG_CUTOFF = 1e-4
"""The value of |ζ| below which the logarithmic feature levels off."""
_LOG_SCALE = 0.3
_MIN_ELAPSED_TIME = 1e-14
_MIN_DIFFUSIVITY_FACTOR = 1e-6


def compute_singular_features(singularities: Sequence[SingularFeatures], inputs: NetworkInputs) -> Tensor:
    """Returns the features, shape (chunk_count, feature_count, channel_count, point_count)."""
    summands = inputs.channels.summands
    all_orders = sorted({lower for _, orders, _ in summands for lower in iterate_lower_orders(orders)})
    # Near a corner, single derivatives exceed the range of float32, although their weighted sums do not.
    unit_coordinates = inputs.unit_coordinates.double()
    jets = [
        jet
        for singularity in singularities
        for jet in _compute_jets(singularity, unit_coordinates, inputs.parameters, all_orders)
    ]
    channels: dict[int, Tensor] = {}
    for channel, orders, coefficient_index in summands:
        values = torch.stack([jet.derivatives[orders] for jet in jets], 1)
        for factor, order in zip(inputs.coordinate_scale_factors, orders, strict=True):
            values = values * factor**order if order else values
        values = values if coefficient_index is None else values * inputs.coefficients[coefficient_index]
        channels[channel] = channels[channel] + values if channel in channels else values
    return torch.stack(list(channels.values()), 2).to(inputs.unit_coordinates.dtype)


def _compute_jets(
    singularity: SingularFeatures, unit_coordinates: Tensor, parameters: Tensor, all_orders: Sequence[Orders]
) -> list[Jet]:
    if isinstance(singularity, WedgeFeatures):
        return _compute_wedge_jets(singularity, unit_coordinates, all_orders)
    if isinstance(singularity, InitialLayerFeatures):
        return _compute_layer_jets(singularity, unit_coordinates, all_orders)
    if isinstance(singularity, KinkFeatures):
        return _compute_kink_jets(singularity, unit_coordinates, parameters, all_orders)
    return _compute_multipole_jets(singularity, unit_coordinates, all_orders)


def _compute_multipole_jets(
    hole: MultipoleFeatures, unit_coordinates: Tensor, all_orders: Sequence[Orders]
) -> list[Jet]:
    offsets = [
        Jet.from_coordinate((unit_coordinates[:, axis] - position) * scale, axis, scale, all_orders)
        for axis, position, scale in zip(hole.axes, hole.center, hole.axis_scales, strict=True)
    ]
    squared_radius = reduce(add, (offset * offset for offset in offsets)) + _MIN_SQUARED_DISTANCE
    if len(offsets) == 2:
        # It spans [-1, 1] from the hole to about half the box's side.
        log_range = max(math.log(max(hole.axis_scales) / 2), 1)
        monopole = squared_radius.compose(_differentiate_log) * (1 / log_range) - 1.0
    else:
        monopole = squared_radius**-0.5
    if not hole.has_dipoles:
        return [monopole]
    decay = squared_radius ** (-len(offsets) / 2)
    return [monopole, *(offset * decay for offset in offsets)]


def _compute_wedge_jets(wedge: WedgeFeatures, unit_coordinates: Tensor, all_orders: Sequence[Orders]) -> list[Jet]:
    x, y = (
        (unit_coordinates[:, axis] - position) * scale
        for axis, position, scale in zip(wedge.axes, wedge.corner, wedge.axis_scales, strict=True)
    )
    pole_x = x - wedge.pole[0]
    pole_y = y - wedge.pole[1]
    # At the corner itself, the angle is the one opposite the pole.
    angle_value = torch.atan2(y * pole_x - x * pole_y, x * pole_x + y * pole_y + _MIN_SQUARED_DISTANCE)
    corner_log = _compute_logarithm(wedge, x, y, all_orders)
    pole_log = _compute_logarithm(wedge, pole_x, pole_y, all_orders)
    log_radius = corner_log[0] - pole_log[0]
    angle = Jet({**(corner_log[1] - pole_log[1]).derivatives, min(all_orders): angle_value})
    features = []
    if wedge.exponent > 0:
        magnitude = (log_radius * wedge.exponent).compose(_differentiate_exp)
        real = magnitude * (angle * wedge.exponent + math.pi / 2).compose(_differentiate_sin)
        imaginary = magnitude * (angle * wedge.exponent).compose(_differentiate_sin)
        if wedge.exponent == round(wedge.exponent):
            features += [real * log_radius - imaginary * angle, imaginary * log_radius + real * angle]
        else:
            features += [real - 0.5, imaginary]
    if wedge.has_polar_features or wedge.exponent == 0:
        features.append(angle)
    if wedge.has_polar_features:
        squared_radius = (log_radius * 2.0).compose(_differentiate_exp) + _LOG_CUTOFF**2
        features.append(squared_radius.compose(_differentiate_log) * (_LOG_SCALE / 2))
    return features


def _compute_logarithm(wedge: WedgeFeatures, x: Tensor, y: Tensor, all_orders: Sequence[Orders]) -> tuple[Jet, Jet]:
    """Returns the real and imaginary parts of log(x + iy), in real arithmetic so that they can be exported."""
    squared_radius = x * x + y * y + _MIN_SQUARED_DISTANCE
    angle = torch.atan2(y, x)
    real = {min(all_orders): squared_radius.log() / 2}
    imaginary = {min(all_orders): angle}
    for orders in filter(any, all_orders):
        x_order, y_order = (orders[axis] for axis in wedge.axes)
        order = sum(orders)
        factor = -((-1) ** order) * math.factorial(order - 1) * (order == x_order + y_order)
        factor *= wedge.axis_scales[0] ** x_order * wedge.axis_scales[1] ** y_order
        magnitude = factor * squared_radius ** (-order / 2)
        phase = y_order * math.pi / 2 - order * angle
        real[orders] = magnitude * phase.cos()
        imaginary[orders] = magnitude * phase.sin()
    return Jet(real), Jet(imaginary)


def _compute_offset_jets(
    layer: InitialLayerFeatures | KinkFeatures, unit_coordinates: Tensor, all_orders: Sequence[Orders]
) -> list[Jet]:
    """Returns the scaled time since the layer's start, followed by the scaled offsets in space."""
    elapsed, *offsets = (
        Jet.from_coordinate((unit_coordinates[:, axis] - position) * scale, axis, scale, all_orders)
        for axis, position, scale in zip(layer.axes, layer.origin, layer.axis_scales, strict=True)
    )
    return [Jet({**elapsed.derivatives, min(all_orders): elapsed.value.clamp(min=_MIN_ELAPSED_TIME)}), *offsets]


def _compute_kink_jets(
    kink: KinkFeatures, unit_coordinates: Tensor, parameters: Tensor, all_orders: Sequence[Orders]
) -> list[Jet]:
    elapsed, distance = _compute_offset_jets(kink, unit_coordinates, all_orders)
    if kink.diffusivity_coefficients:
        constant, *slopes = kink.diffusivity_coefficients
        factor = constant + sum(slope * values for slope, values in zip(slopes, parameters.unbind(1), strict=True))
        # Outside the parameters' range, the factor could be negative.
        factor = torch.as_tensor(factor).clamp(min=_MIN_DIFFUSIVITY_FACTOR)
        elapsed = Jet({orders: values * factor for orders, values in elapsed.derivatives.items()})
    duration, length = map(abs, kink.axis_scales)
    if kink.is_periodic:
        distance = (distance * (math.pi / length)).compose(_differentiate_sin) * (length / math.pi)
    similarity = distance * elapsed**-0.5 * 0.5
    bump = elapsed**0.5 * similarity.compose(lambda x, order: -_differentiate_erfc(x, order + 1))
    diffused = distance - distance * similarity.compose(_differentiate_erfc) + bump
    typical_value = math.hypot(length / math.pi, math.sqrt(duration))
    return [(diffused * (1 / typical_value) - 0.5) * kink.magnitude, bump * (kink.magnitude / math.sqrt(duration))]


def _compute_layer_jets(
    layer: InitialLayerFeatures, unit_coordinates: Tensor, all_orders: Sequence[Orders]
) -> list[Jet]:
    elapsed, *offsets = _compute_offset_jets(layer, unit_coordinates, all_orders)
    distance = offsets[0]
    if layer.radius:
        squared_radius = reduce(add, (offset * offset for offset in offsets))
        # Inside a ball the distance has a kink at the centre, so a quadratic with the same slope replaces it.
        is_outside = layer.radius > 0
        distance = (
            squared_radius**0.5 - layer.radius
            if is_outside
            else (squared_radius - layer.radius**2) * (0.5 / layer.radius)
        )
    similarity = distance * elapsed**-0.5 * 0.5
    erfc = similarity.compose(_differentiate_erfc)
    if not layer.exponent:
        return [erfc]
    thickness = (elapsed * (elapsed + 1.0) ** -1.0) ** 0.5
    gaussian = similarity.compose(lambda x, order: -_differentiate_erfc(x, order + 1) / 2)
    return [thickness * (gaussian - similarity * erfc) * 2.0, thickness * erfc]


def _differentiate_exp(x: Tensor, order: int) -> Tensor:
    return x.exp()


def _differentiate_log(x: Tensor, order: int) -> Tensor:
    return -((-1) ** order) * math.factorial(order - 1) * x**-order if order else x.log()


def _differentiate_sin(x: Tensor, order: int) -> Tensor:
    return (x + order * math.pi / 2).sin()


def _differentiate_erfc(x: Tensor, order: int) -> Tensor:
    if not order:
        return 1 - x.erf()
    previous = torch.zeros_like(x)
    hermite = torch.ones_like(x)
    for degree in range(order - 1):
        previous, hermite = hermite, 2 * x * hermite - 2 * degree * previous
    return (-1) ** order * 2 / math.sqrt(math.pi) * hermite * (-x * x).exp()
