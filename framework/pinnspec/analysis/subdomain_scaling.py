"""Relates the residual scales of a problem's subdomains and interfaces to each other."""

from collections.abc import Sequence

import numpy as np

from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.residual_block import ResidualBlock


def balance_subdomains(
    transform: CoordinateTransform,
    blocks: Sequence[ResidualBlock],
    log_scales: Sequence[np.ndarray],
    extents: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """Returns the logarithms of each block's residual scales, from estimates that treat each block alone.

    An equation's magnitude times its subdomain's width is a flux. What a residual creates in a good conductor may have
    to leave through a poor one, where it changes the field far more. So every flux is scaled by the geometric mean of
    its own magnitude and the smallest subdomain's.

    Args:
        log_scales: For each block, affine functions of the parameters, shape (term_count, 1 + parameter_count).
        extents: For each subdomain, the fraction of the bounding box that it spans along each axis.
    """
    system = transform.system
    low, high = transform.geometry.get_bounds(map_from_unit(system, np.full((1, len(system.parameters)), 0.5)))
    spatial_axes = transform.geometry.parametric_region.spatial_axes
    log_fluxes = np.stack(
        [scales for block, scales in zip(blocks, log_scales, strict=True) if block.kind == "equations"]
    )
    log_fluxes[:, :, 0] += np.log((np.array(extents) * (high - low))[:, spatial_axes].min(1, keepdims=True) / 2)
    smallest = log_fluxes[log_fluxes[:, :, 0].argmin(0), np.arange(log_fluxes.shape[1])]
    balanced = []
    for block, scales in zip(blocks, log_scales, strict=True):
        scales = scales.copy()
        if block.kind == "equations":
            scales += (smallest - log_fluxes[block.subdomains[0]]) / 2
        elif block.expressions.is_two_sided:
            for row, condition in zip(scales, system.interface_conditions, strict=True):
                if condition.is_flux:
                    sides = log_fluxes[list(block.subdomains), condition.equation_index]
                    row[:] = (smallest[condition.equation_index] + sides[sides[:, 0].argmax()]) / 2
        balanced.append(scales)
    return balanced
