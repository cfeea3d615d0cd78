"""Finds the order of magnitude of unknowns whose initial values are far from it.

Gauss-Newton cannot: an unknown that is many decades too small has no gradient to speak of, and one that is too large
sets the scale of its equation.
"""

from collections.abc import Callable

import numpy as np

from pinnspec.assembly.validation import ValidationSet, sample_validation_points
from pinnspec.errors import TrainingError
from pinnspec.problem.lowering import remove_bounds
from pinnspec.problem.problem import Problem
from pinnspec.problem.unknowns import Unknowns
from pinnspec.training.trainer import Trainer

_MAX_PILOT_COUNT = 4
_FACTORS = np.logspace(-12, 15, 55)
"""The multiples of an initial value that are tried, with either sign."""
_MIN_RATIO = 100.0
"""An initial value within this factor of the best one is kept."""
_MIN_GAIN = 1.3
"""The best value must lower the residual by this factor, both from the initial value and from nearly zero."""
_POINT_COUNT = 300


def search_initial_values(problem: Problem, train_pilot: Callable[[Problem], Trainer]) -> dict[str, float]:
    """Returns better initial values, by name, for those unknowns that need one.

    Args:
        train_pilot: Takes a few steps in which the measurements lead. The fields then roughly follow them, and each
            unknown is varied alone to see at which magnitude the equations hold.
    """
    values: dict[str, float] = {}
    for _ in range(_MAX_PILOT_COUNT):
        try:
            changes = _scan_unknowns(train_pilot(problem.with_initial_values(values)))
        except TrainingError:  # Training itself reports the cause.
            break
        if not changes:
            break
        values |= changes
    return values


def _scan_unknowns(trainer: Trainer) -> dict[str, float]:
    problem = trainer.problem
    unknowns = problem.system.unknowns
    domains = trainer.collocation.domains
    samples = sample_validation_points(problem, domains, _POINT_COUNT, _POINT_COUNT // 5, np.random.default_rng(0))
    validation = ValidationSet(problem, trainer.builder, samples)
    weights = trainer.weights.clone()
    trained_values = Unknowns(problem.system).get_values(weights[-len(unknowns) :].tolist())

    def measure_residual(index: int, value: float) -> float:
        unknown = unknowns[index]
        if not unknown.low < value < unknown.high:
            return np.inf
        weights[index - len(unknowns)] = remove_bounds(unknown, value)
        try:
            residuals = validation.evaluate_residuals(weights[None])
        except TrainingError:
            return np.inf
        blocks = zip(problem.blocks, residuals, strict=True)
        terms = [
            abs(block_residuals[:, column]).mean()
            for block, block_residuals in blocks
            for column, term in enumerate(block.terms)
            if unknown.symbol in term.residual.free_symbols
        ]
        return float(np.linalg.norm(np.minimum(terms, 1e100)))

    changes = {}
    for index, unknown in enumerate(unknowns):
        magnitude = abs(unknown.initial) or 1.0
        trained_number = float(weights[index - len(unknowns)])
        candidates = [*(magnitude * _FACTORS), *(-magnitude * _FACTORS), trained_values[unknown.symbol.name]]
        residuals = [measure_residual(index, value) for value in candidates]
        best = float(candidates[np.argmin(residuals)])
        alternatives = [measure_residual(index, value) for value in (unknown.initial, best / _MIN_RATIO)]
        is_far = not 1 / _MIN_RATIO < abs(best) / magnitude < _MIN_RATIO
        if is_far and _MIN_GAIN * min(residuals) < min(alternatives):
            changes[unknown.symbol.name] = best
            trained_number = remove_bounds(unknown, best)
        weights[index - len(unknowns)] = trained_number
    return changes
