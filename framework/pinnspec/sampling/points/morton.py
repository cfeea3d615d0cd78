"""The Morton (Z-order) space-filling curve through the unit box.

It preserves volume, so a density along the curve is a density in the box, and even spacing leaves no large gaps.
Bit b of a position, counted from the most significant, is bit b // dimension of coordinate b % dimension. The bits are
interleaved by table lookups, ten at a time.
"""

from functools import cache

import numpy as np

from pinnspec.backend.arrays import Array, ArrayBackend

_BITS = 30
_DIGIT_BITS = 10
_HOST = ArrayBackend()


def encode_morton(points: Array, arrays: ArrayBackend = _HOST) -> Array:
    """Maps (points, coordinates) in the unit box to (points,) positions in [0, 1] along the curve."""
    positions = 0.5 / 2**_BITS
    for axis, tables in enumerate(_get_encoding_tables(points.shape[1], arrays)):
        positions = positions + _sum_digit_lookups(points[:, axis], tables, arrays)
    return positions


def decode_morton(positions: Array, dimension: int, rng: np.random.Generator, arrays: ArrayBackend = _HOST) -> Array:
    """Returns (points, dimension): a uniform point in the curve's cell at each of `positions`."""
    cell_sides = 2.0 ** -np.bincount(np.arange(_BITS) % dimension, minlength=dimension)
    offsets = arrays.from_numpy(rng.random((len(positions), dimension)) * cell_sides)
    return _sum_digit_lookups(positions, _get_decoding_tables(dimension, arrays), arrays) + offsets


def _sum_digit_lookups(fractions: Array, tables: list[Array], arrays: ArrayBackend) -> Array:
    """Returns the sum over i of `tables[i]` at digit i of `fractions`, which lie in [0, 1]."""
    integers = arrays.to_integers(fractions.clip(0, 1 - 1e-9) * 2**_BITS)
    shifts = range(_BITS - _DIGIT_BITS, -1, -_DIGIT_BITS)
    digits = (integers >> shift & 2**_DIGIT_BITS - 1 for shift in shifts)
    lookups = [arrays.take_rows(table, digit) for table, digit in zip(tables, digits, strict=False)]
    return sum(lookups[1:], lookups[0])


def _build_tables(bit_values: np.ndarray, arrays: ArrayBackend) -> list[Array]:
    """From the value of each bit, most significant first, returns the value of each digit at each position."""
    digit_bits = np.arange(2**_DIGIT_BITS)[:, None] >> np.arange(_DIGIT_BITS)[::-1] & 1
    parts = np.split(bit_values, range(_DIGIT_BITS, len(bit_values), _DIGIT_BITS))
    return [arrays.from_numpy(digit_bits[:, : len(part)] @ part) for part in parts]


@cache
def _get_encoding_tables(dimension: int, arrays: ArrayBackend) -> list[list[Array]]:
    position_bits = 0.5 ** np.arange(1, _BITS + 1)
    return [_build_tables(position_bits[axis::dimension], arrays) for axis in range(min(dimension, _BITS))]


@cache
def _get_decoding_tables(dimension: int, arrays: ArrayBackend) -> list[Array]:
    bits = np.arange(_BITS)
    return _build_tables(np.eye(dimension)[bits % dimension] * 0.5 ** (1 + bits // dimension)[:, None], arrays)
