"""Finds where a diffusing field is singular, from the geometry and the conditions, before training."""

from collections.abc import Sequence
from dataclasses import replace

from pinnspec.analysis.probe import ProblemProbe
from pinnspec.analysis.singularities.base import Singularity
from pinnspec.analysis.singularities.diffusion import FieldGroup, find_diffusing_groups
from pinnspec.analysis.singularities.holes import add_multipole_features
from pinnspec.analysis.singularities.initial_layers import find_initial_layers
from pinnspec.analysis.singularities.kinks import find_kinks
from pinnspec.analysis.singularities.wedges import find_wedges
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.scales import Scales
from pinnspec.problem.stack_layout import StackLayout

__all__ = [
    "Singularity",
    "add_multipole_features",
    "add_singular_features",
    "find_diffusing_groups",
    "find_singularities",
]

MAX_FEATURES_PER_STACK = 24
"""The number of singularities, strongest first, whose features a stack receives."""


def find_singularities(
    probe: ProblemProbe, transform: CoordinateTransform, scales: Scales, groups: Sequence[FieldGroup]
) -> list[Singularity]:
    """Returns the singular corners, edges, initial layers and kinks, strongest first."""
    singularities: list[Singularity] = []
    for group in groups:
        singularities += find_wedges(probe, transform, scales, group)
        singularities += find_initial_layers(probe, transform, scales, group)
        singularities += find_kinks(probe, transform, scales, group)
    return sorted(singularities, key=lambda singularity: singularity.exponent)


def add_singular_features(layouts: Sequence[StackLayout], singularities: Sequence[Singularity]) -> list[StackLayout]:
    """Returns `layouts` with the features of the singularities that touch each stack's fields and subdomain."""

    def extend_layout(layout: StackLayout) -> StackLayout:
        features = [
            features
            for singularity in singularities
            if singularity.field_indices == tuple(layout.field_indices)
            and (features := singularity.features.get(layout.subdomain or 0))
        ]
        return replace(layout, singular_features=features[:MAX_FEATURES_PER_STACK])

    return [extend_layout(layout) for layout in layouts]
