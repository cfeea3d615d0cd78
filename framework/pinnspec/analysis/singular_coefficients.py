"""Coefficients that are infinite somewhere, as 1/r is on the axis of a cylinder.

The true solution makes such a term finite, but a network's small error in it is magnified without bound. So near the
zeros of a denominator, the equation is divided by the coefficient's growth.
"""

import numpy as np
import sympy

from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.symbolic.program import Program

_NEIGHBORHOOD = 0.1
"""The scaling applies where a denominator is below this fraction of its median."""
_SAMPLE_COUNT = 256


class SingularCoefficients:
    """The denominators in the coefficients of a block's equations. Sources are left as they are."""

    def __init__(self, transform: CoordinateTransform, block: ResidualBlock) -> None:
        system = transform.system
        coordinates = {axis.symbol for axis in system.coordinates}
        inputs = coordinates | {parameter.symbol for parameter in system.parameters}
        self._term_count = len(block.term_names)
        powers = [
            (index, power)
            for index, term in enumerate(block.terms)
            for product in term.residual.atoms(sympy.Mul)
            if not product.free_symbols.isdisjoint(system.derivatives)
            for power in product.args
            if power.is_Pow
            and power.exp.is_negative
            and power.free_symbols & coordinates
            and power.free_symbols <= inputs
        ]
        self._exponents = [(index, -float(power.exp)) for index, power in powers if power.exp.is_number]
        self._bases = Program([power.base for _, power in powers if power.exp.is_number])
        if self._exponents:
            rng = np.random.default_rng(0)
            parameters = rng.random((_SAMPLE_COUNT, len(system.parameters)))
            points = transform.sample_points(block.location, parameters, np.zeros(_SAMPLE_COUNT, dtype=int), rng)
            self._thresholds = _NEIGHBORHOOD * np.median(self._evaluate_bases(transform, points), axis=1)

    def compute_factors(self, transform: CoordinateTransform, points: PointSet) -> np.ndarray:
        """Returns the factors on the residual scales, shape (point_count, term_count). They are 1 far from a zero."""
        factors = np.ones((len(points), self._term_count))
        if self._exponents:
            ratios = self._thresholds[:, None] / np.maximum(self._evaluate_bases(transform, points), 1e-100)
            for (index, exponent), ratio in zip(self._exponents, ratios, strict=True):
                factors[:, index] = np.maximum(factors[:, index], ratio**exponent)
        return factors

    def _evaluate_bases(self, transform: CoordinateTransform, points: PointSet) -> np.ndarray:
        return np.abs(self._bases(transform.get_symbol_values(points)[0]))
