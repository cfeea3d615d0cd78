"""The matrices of an eigenvalue problem in the basis of a network's last hidden layer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.assembly.objective import BlockPoints, Objective
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.models.base import IdentityWeightMap
from pinnspec.networks.mlp import MLP
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.scales import Scales

_HOST = TensorOptions(torch.device("cpu"), torch.float64)


class _OutputLayerMap(IdentityWeightMap):
    """The trainable weights are the entries `indices` of one fixed row of weights. Only its Jacobian is used."""

    def __init__(self, network: MLP, row: Tensor, indices: Tensor) -> None:
        super().__init__(network)
        self._row = row
        self._indices = indices

    def compute_task_weights(self, weights: Tensor) -> Tensor:
        return self._row.index_copy(0, self._indices, weights)[None]

    def pull_back_rows(self, weights: Tensor, task: int, task_terms: Tensor) -> Tensor:
        return task_terms[:, self._indices]


class LinearBasis:
    """Fields that are linear combinations of a network's hidden units.

    Args:
        hidden_weights: The network's weights, with zeros in the output layers.
    """

    def __init__(self, problem: ScaledProblem, scales: Scales, network: MLP, hidden_weights: np.ndarray) -> None:
        self._problem = problem
        self._network = network
        self._hidden_weights = hidden_weights
        self._builder = BatchBuilder(problem.transform, scales, network, _HOST, by_task=False)
        output_layers = [last for _, _, last in network.get_outer_layers()]
        self._indices = np.concatenate([part.ravel() for last in output_layers for part in (last.matrix, last.bias)])

    def __len__(self) -> int:
        return len(self._indices)

    def make_rows(self, coefficients: np.ndarray, eigenvalues: np.ndarray) -> np.ndarray:
        """Returns a `ModeSet`'s rows of weights, for `coefficients` of shape (len(self), mode_count)."""
        rows = np.tile(self._hidden_weights, (len(eigenvalues), 1))
        rows[:, self._indices] = coefficients.T
        return np.column_stack([rows, np.arcsinh(eigenvalues)])  # This inverts `lowering.apply_bounds`.

    def assemble_matrix(self, samples: Sequence[BlockPoints], eigenvalue: float) -> np.ndarray:
        """Returns the matrix that maps coefficients to the weighted residuals at `samples`."""
        coefficients = np.zeros((len(self), 1))
        row = torch.from_numpy(self.make_rows(coefficients, np.array([eigenvalue]))[0])
        model = _OutputLayerMap(self._network, row, torch.from_numpy(self._indices))
        objective = Objective(self._problem, self._builder, model, samples, np.ones(1))
        return objective(torch.from_numpy(coefficients[:, 0])).compute_jacobian().numpy()

    def evaluate_fields(self, coefficients: np.ndarray, points: PointSet) -> np.ndarray:
        """Returns the fields of each column of `coefficients`, shape (point_count, field_count, mode_count)."""
        system = self._problem.system
        fields = CompiledExpressions(system, [field.symbol for field in system.fields], system.derivatives, "none")
        shape = (len(points), len(fields))
        batches = list(self._builder.build_batches(fields, points, np.ones(shape)))
        rows = torch.from_numpy(self.make_rows(coefficients, np.zeros(coefficients.shape[1])))
        return np.nan_to_num(np.stack([evaluate_batches(batches, row[None], shape) for row in rows], -1))
