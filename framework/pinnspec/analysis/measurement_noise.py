"""Statistics of measurements and of their residuals: gross outliers, and systematic misfit."""

from dataclasses import replace

import numpy as np

from pinnspec.problem.point_set import PointSet
from pinnspec.problem.residual_block import ResidualBlock

MAX_OUTLIER_FRACTION = 0.2
_MIN_ROW_COUNT = 8
"""Among fewer measurements, none is called an outlier."""
_NEIGHBOR_COUNT = 10
_OUTLIER_MEDIAN_FACTOR = 10.0
"""6.7 standard deviations of normal noise."""
_OUTLIER_QUARTILE_FACTOR = 6.0
"""About the same, from the upper quartile, which varies less than the median of a few neighbours."""
_MIN_OUTLIER_RESIDUAL = 0.05
"""As a fraction of the field's amplitude. A smaller residual is not gross, however precise the other rows are."""
_EXTREME_RATIO = 10.0
"""A value this many ranges away from all others is an outlier even next to similar ones, as in a run of sentinels."""
_MIN_CORRELATION = 0.3
_MIN_CORRELATION_Z_SCORE = 2.8


def drop_extreme_values(block: ResidualBlock) -> ResidualBlock:
    """Returns a data block without the few values that a wide gap separates from the rest, and any other unchanged."""
    if block.points is None or block.measured is None or len(block.measured) < _MIN_ROW_COUNT:
        return block
    values = np.sort(block.measured)
    low = int(MAX_OUTLIER_FRACTION * len(values))
    high = len(values) - 1 - low
    while True:
        reach = _EXTREME_RATIO * (values[high] - values[low])
        bounds = (
            np.searchsorted(values, values[low] - reach),
            np.searchsorted(values, values[high] + reach, "right") - 1,
        )
        if bounds == (low, high):
            break
        low, high = map(int, bounds)
    is_kept = (values[low] <= block.measured) & (block.measured <= values[high])
    if values[low] == values[high] or is_kept.mean() < 1 - MAX_OUTLIER_FRACTION:
        return block
    return replace(block, points=block.points[is_kept], measured=block.measured[is_kept])


def find_neighbors(points: PointSet, count: int) -> np.ndarray:
    """Returns the indices (point_count, count) of each point's nearest other points, nearest first."""
    from scipy.spatial import KDTree  # Problems without measurements need not import it.

    positions = np.column_stack([points.unit_coordinates, points.parameters])
    indices = KDTree(positions).query(positions, np.arange(1, count + 2))[1]
    is_self = indices == np.arange(len(points))[:, None]
    return np.take_along_axis(indices, np.argsort(is_self, axis=1, kind="stable"), axis=1)[:, :count]


def compute_outlier_thresholds(points: PointSet, residuals: np.ndarray) -> np.ndarray:
    """Returns for each measurement the scaled residual above which it is a gross outlier.

    An outlier must stand out from its neighbours too. So neither noise that grows with the signal, nor a region in
    which the equations do not fit, is mistaken for outliers.
    """
    magnitudes = abs(residuals)
    if len(magnitudes) < _MIN_ROW_COUNT:
        return np.full(len(magnitudes), np.inf)
    threshold = max(_OUTLIER_MEDIAN_FACTOR * float(np.median(magnitudes)), _MIN_OUTLIER_RESIDUAL)
    if magnitudes.max() <= threshold:
        return np.full(len(magnitudes), threshold)
    neighbors = find_neighbors(points, min(_NEIGHBOR_COUNT, len(points) - 1))
    local_thresholds = _OUTLIER_QUARTILE_FACTOR * np.quantile(magnitudes[neighbors], 0.75, axis=1)
    return np.maximum(threshold, np.minimum(local_thresholds, _EXTREME_RATIO))


def measure_systematic_misfit(points: PointSet, residuals: np.ndarray) -> float:
    """Returns the root mean square of the part of `residuals` that neighbours share; 0 if noise can explain it."""
    if len(residuals) < _MIN_ROW_COUNT or not residuals.any():
        return 0.0
    products = residuals * residuals[find_neighbors(points, 1)[:, 0]]
    # Two points are often each other's neighbour, which doubles the variance of the sum.
    is_significant = products.sum() > _MIN_CORRELATION_Z_SCORE * np.sqrt(2 * products @ products)
    is_large = products.sum() > _MIN_CORRELATION * residuals @ residuals
    return float(np.sqrt(products.mean())) if is_significant and is_large else 0.0
