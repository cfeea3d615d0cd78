"""The error estimates of a run that has no error field, such as one that was fitted to data or solved in slabs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import sympy

from pinnspec.solution.functionals import FieldSource
from pinnspec.symbolic.system import Derivative, System


@dataclass(frozen=True)
class StoredErrors:
    overall: float | None
    """The run's estimated relative error. It applies to the eigenvalues, and to a field without an estimate."""
    fields: Mapping[str, float]
    """The estimated relative error of each field."""
    unknowns: Mapping[str, float]
    """The standard error of each unknown constant."""

    def iterate_perturbations(self, system: System, source: FieldSource) -> Iterator[FieldSource]:
        """Yields `source` with one field scaled by its error, or one unknown shifted by its error, at a time."""
        overall = np.nan if self.overall is None else self.overall
        unit_factors = np.ones(len(system.fields))
        for index, field in enumerate(system.fields):
            factors = unit_factors.copy()
            factors[index] += self.fields.get(field.symbol.name, overall)
            yield _PerturbedSource(source, factors, source.unknowns, source.eigenvalues)
        for name, value in source.unknowns.items():
            unknowns = {**source.unknowns, name: value + self.unknowns.get(name, np.nan)}
            yield _PerturbedSource(source, unit_factors, unknowns, source.eigenvalues)
        for name, values in source.eigenvalues.items():
            yield _PerturbedSource(source, unit_factors, {}, {name: [value * (1 + overall) for value in values]})


@dataclass(frozen=True)
class _PerturbedSource:
    source: FieldSource
    factors: np.ndarray
    unknowns: Mapping[str, float]
    eigenvalues: Mapping[str, list[float]]

    @property
    def requires_adaptation(self) -> bool:
        return self.source.requires_adaptation

    def evaluate_derivatives(
        self, derivatives: Mapping[sympy.Symbol, Derivative], x: np.ndarray, parameters: np.ndarray
    ) -> np.ndarray:
        factors = self.factors[[derivative.field for derivative in derivatives.values()], None]
        return factors * self.source.evaluate_derivatives(derivatives, x, parameters)
