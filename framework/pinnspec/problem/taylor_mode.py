"""The derivatives that are propagated through a network, and the chain rule for each of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import comb, prod

Orders = tuple[int, ...]
"""A multi-index: the order of differentiation in each coordinate."""


@dataclass(frozen=True)
class ChainRuleTerm:
    """`multiplicity` times an optional operator coefficient times the product of the channels at `channel_indices`."""

    multiplicity: int
    coefficient_index: int | None
    channel_indices: tuple[int, ...]

    def differentiate(self, channel: int) -> "ChainRuleTerm":
        """Returns the derivative of this term with respect to `channel`, which must be one of its factors."""
        remaining = list(self.channel_indices)
        remaining.remove(channel)
        multiplicity = self.multiplicity * self.channel_indices.count(channel)
        return ChainRuleTerm(multiplicity, self.coefficient_index, tuple(remaining))


def iterate_lower_orders(orders: Orders) -> Iterator[Orders]:
    """Yields every multi-index that is componentwise at most `orders`, from zero to `orders` itself."""
    return product(*(range(order + 1) for order in orders))


def count_partitions(orders: Orders) -> Counter[tuple[Orders, ...]]:
    """Returns the partitions of the multi-index `orders`, each with its multiplicity in Faà di Bruno's formula."""
    if not any(orders):
        return Counter({(): 1})
    first_axis = next(i for i, order in enumerate(orders) if order)
    remaining = tuple(order - (i == first_axis) for i, order in enumerate(orders))
    multiplicities: Counter[tuple[Orders, ...]] = Counter()
    for selected in iterate_lower_orders(remaining):
        block = tuple(order + (i == first_axis) for i, order in enumerate(selected))
        selection_count = prod(map(comb, remaining, selected))
        unselected = tuple(a - b for a, b in zip(remaining, selected, strict=True))
        for blocks, multiplicity in count_partitions(unselected).items():
            multiplicities[tuple(sorted((block, *blocks)))] += selection_count * multiplicity
    return multiplicities


class Channels:
    """The value, derivatives and linear operators to propagate, each as one channel.

    Args:
        dimension: The number of coordinates.
        derivatives: The derivatives to output besides the value.
        operators: Linear combinations of derivatives, such as a Laplacian. Their coefficients may differ from point
            to point, so they are passed with the points, in the order in which the operators list their derivatives.
    """

    def __init__(self, dimension: int, derivatives: Iterable[Orders] = (), operators: Sequence[Sequence[Orders]] = ()):
        requested = {(0,) * dimension, *derivatives}
        required = {lower for orders in requested for lower in iterate_lower_orders(orders)}
        for operator in operators:
            required |= {lower for orders in operator for lower in iterate_lower_orders(orders) if lower != orders}
        self._derivatives = sorted(required, key=lambda orders: (sum(orders), orders))
        derivative_count = len(self._derivatives)
        self.channel_count = derivative_count + len(operators)
        self.output_channels = (
            *sorted(map(self._derivatives.index, requested)),
            *range(derivative_count, self.channel_count),
        )
        """Indices of the channels that the network outputs. The others are intermediate."""

        self.summands: list[tuple[int, Orders, int | None]] = [
            (channel, orders, None) for channel, orders in enumerate(self._derivatives)
        ]
        """The summands of all channels: (channel index, derivative orders, coefficient index or None)."""
        summands = [(derivative_count + i, orders) for i, operator in enumerate(operators) for orders in operator]
        self.summands += [(channel, orders, i) for i, (channel, orders) in enumerate(summands)]

        self.rules: dict[tuple[int, int], list[ChainRuleTerm]] = {}
        """For (channel index, k) with k >= 2, the terms that multiply the activation's k-th derivative."""
        for channel, orders, coefficient_index in self.summands:
            for blocks, multiplicity in count_partitions(orders).items():
                if len(blocks) > 1:
                    term = ChainRuleTerm(multiplicity, coefficient_index, tuple(map(self._derivatives.index, blocks)))
                    self.rules.setdefault((channel, len(blocks)), []).append(term)
        self.rule_derivatives = {
            key: [
                (factor, term.differentiate(factor)) for term in terms for factor in sorted(set(term.channel_indices))
            ]
            for key, terms in self.rules.items()
        }
        """The derivatives of `rules` with respect to each channel that they contain."""

    def get_output_index(self, orders: Orders) -> int:
        """Returns the index of the derivative `orders` among the output channels. The operators come last."""
        return self.output_channels.index(self._derivatives.index(orders))
