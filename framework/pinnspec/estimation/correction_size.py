"""How the size and the cost of a correction depend on the width of its network."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnspec.backend import devices
from pinnspec.estimation.config import CorrectionConfig
from pinnspec.models.surrogate import Surrogate

_BLOCK_SIZE_FACTOR = 0.45
_MAX_TASK_GRAM_ENTRIES = 7e7
_EXTRA_ROW_FACTOR = 1.5
"""The conditions and the layers beside them add to the equations' rows."""
_QR_SLOWDOWN = 1.35
"""The time of an operation in a QR factorization, relative to one in a matrix product."""
_TASK_GRAM_WORK = 0.55
"""For each cubed column: a Cholesky factorization, and the assembly of its matrix."""
_WORK_PER_VALUE = 8500
"""For each value of a forward pass: sampling, the Jacobian, the chord method and validation."""
_FIXED_WORK = 3e9


class PointCost(NamedTuple):
    """For one point of the equations: the values that the trained network stores, and the number of residuals."""

    value_count: float
    row_count: int


class CorrectionSize:
    """The tangent spaces of a solution. Work is counted in floating-point operations of a large matrix product.

    Args:
        surrogate: The uncorrected solution.
        config: The limits on the size, and the rows for each column.

    Attributes:
        max_column_count: The limit for one function of the parameter basis.
        min_width: The trained network's width.
        max_width: The width that reaches `max_column_count` or `config.max_width_factor`.
        is_block_sparse: Whether the solve is factorized stack by stack.
        uses_task_grams: Whether it is assembled from each task's Gram matrix.
    """

    def __init__(self, surrogate: Surrogate, config: CorrectionConfig) -> None:
        self._config = config
        model = surrogate.model
        network = self._network = model.network
        device = model.tensor_options.device
        self.basis = model.compute_parameter_basis(
            surrogate.weights, model.tensor_options.make_tensor(model.task_parameters)
        )
        """(task_count, basis_count)"""
        max_count, max_gpu_count = config.max_column_counts
        if device.type != "cpu":
            max_count = min(max_gpu_count, devices.list_gpus()[device.index or 0].max_column_count)
        max_count //= self.basis.shape[1]
        self.is_block_sparse = len(network.layouts) > 1 and self.basis.numel() == 1 and device.type == "cpu"
        if self.is_block_sparse:  # The cost is then proportional to the stack count, and to the cube of a stack's size.
            max_count = int(max_count * max(_BLOCK_SIZE_FACTOR * math.sqrt(network.stack_count), 1))
        self.max_column_count = max_count

        wider = replace(network, width=network.width + 1)
        input_count = np.count_nonzero(wider.select_new_unit_weights(network, np.ones(wider.weight_count)))
        self._columns_per_unit = wider.weight_count - network.weight_count - int(input_count)
        self.min_width = network.width
        unit_count = math.ceil(max(max_count - network.weight_count, 0) / self._columns_per_unit)
        self.max_width = min(network.width + unit_count, math.ceil(config.max_width_factor * network.width))
        task_gram_entries = len(self.basis) * self._count_task_columns(self.max_width) ** 2
        self.uses_task_grams = not model.shares_weights and task_gram_entries <= _MAX_TASK_GRAM_ENTRIES

    @property
    def default_width(self) -> int:
        return min(math.ceil(self._config.width_factor * self.min_width), self.max_width)

    def count_columns(self, width: int) -> int:
        return self._count_task_columns(width) * self.basis.shape[1]

    def count_rows(self, width: int) -> float:
        """Returns the number of the equations' residuals. A small solve can afford more of them for each column."""
        column_count = self.count_columns(width)
        small_count, large_count = self._config.rows_per_column
        if self.uses_task_grams:
            return small_count * column_count
        default_row_count = small_count * self.count_columns(self.default_width)
        return max(large_count * column_count, min(small_count * column_count, default_row_count))

    def predict_work(self, cost: PointCost, width: int) -> float:
        column_count = self.count_columns(width)
        row_count = _EXTRA_ROW_FACTOR * self.count_rows(width)
        if self.uses_task_grams:
            factorization = row_count * self._count_task_columns(width) ** 2 + _TASK_GRAM_WORK * column_count**3
        else:
            factorization = 2 * _QR_SLOWDOWN * row_count * column_count**2
        if self.is_block_sparse:  # In a plane, elimination couples each of n stacks to about sqrt(n) others.
            factorization /= self._network.stack_count
        values_per_point = cost.value_count * width / self.min_width
        point_count = row_count / cost.row_count
        return factorization + _WORK_PER_VALUE * values_per_point * (point_count + row_count) / 2 + _FIXED_WORK

    def find_affordable_width(self, cost: PointCost, work: float) -> int | None:
        """Returns the largest width whose predicted work is at most `work`, if there is one."""
        widths = range(self.max_width, self.min_width - 1, -1)
        return next((width for width in widths if self.predict_work(cost, width) <= work), None)

    def _count_task_columns(self, width: int) -> int:
        column_count = self._network.weight_count + self._columns_per_unit * (width - self.min_width)
        return min(column_count, self.max_column_count)
