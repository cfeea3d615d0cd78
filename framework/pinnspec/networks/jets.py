"""Arithmetic on functions together with their partial derivatives, for input features that have no weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from math import comb, prod
from operator import mul

import torch
from torch import Tensor

from pinnspec.problem.taylor_mode import Orders, count_partitions, iterate_lower_orders


@dataclass(frozen=True)
class Jet:
    """A function's partial derivatives by multi-index. With each multi-index, all lower ones are present."""

    derivatives: Mapping[Orders, Tensor]

    @property
    def value(self) -> Tensor:
        return self.derivatives[min(self.derivatives)]

    @staticmethod
    def from_coordinate(values: Tensor, axis: int, slope: float, all_orders: Sequence[Orders]) -> "Jet":
        """Returns the jet of an affine function of the coordinate `axis`, from its `values` and its `slope`."""
        return Jet(
            {
                orders: torch.full_like(values, slope * (sum(orders) == orders[axis] == 1)) if any(orders) else values
                for orders in all_orders
            }
        )

    def __add__(self, other: "Jet | float") -> "Jet":
        if isinstance(other, Jet):
            return Jet({orders: values + other.derivatives[orders] for orders, values in self.derivatives.items()})
        return Jet({**self.derivatives, min(self.derivatives): self.value + other})

    def __sub__(self, other: "Jet | float") -> "Jet":
        return self + other * -1.0

    def __mul__(self, other: "Jet | float") -> "Jet":
        if not isinstance(other, Jet):
            return Jet({orders: values * other for orders, values in self.derivatives.items()})

        def apply_leibniz_rule(orders: Orders) -> Tensor:
            terms = [
                prod(map(comb, orders, lower))
                * self.derivatives[lower]
                * other.derivatives[tuple(a - b for a, b in zip(orders, lower, strict=True))]
                for lower in iterate_lower_orders(orders)
            ]
            return reduce(torch.add, terms)

        return Jet({orders: apply_leibniz_rule(orders) for orders in self.derivatives})

    def __pow__(self, exponent: float) -> "Jet":
        return self.compose(lambda x, order: prod(exponent - i for i in range(order)) * x ** (exponent - order))

    def compose(self, differentiate: Callable[[Tensor, int], Tensor]) -> "Jet":
        """Applies a scalar function by Faà di Bruno's formula. `differentiate(x, k)` is its k-th derivative at x."""
        outer = [differentiate(self.value, order) for order in range(max(map(sum, self.derivatives)) + 1)]

        def apply_chain_rule(orders: Orders) -> Tensor:
            terms = [
                reduce(mul, (self.derivatives[block] for block in blocks), multiplicity * outer[len(blocks)])
                for blocks, multiplicity in count_partitions(orders).items()
            ]
            return reduce(torch.add, terms)

        return Jet({orders: apply_chain_rule(orders) for orders in self.derivatives})
