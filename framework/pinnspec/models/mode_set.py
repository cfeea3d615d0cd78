"""The modes of an eigenvalue problem."""

from typing import NoReturn

from torch import Tensor

from pinnspec.models.base import Model


class ModeSet(Model):
    """One row of weights per mode: its network's, and then the unconstrained number of its eigenvalue.

    The only parameter is the mode number. The rows come from linear algebra, so the model has no gradients.
    """

    @property
    def weight_count(self) -> int:
        return len(self.task_parameters) * (self.network.weight_count + 1)

    def compute_task_weights(self, weights: Tensor) -> Tensor:
        return weights.view(len(self.task_parameters), -1)

    def compute_weights_at(self, weights: Tensor, parameters: Tensor) -> Tensor:
        last_index = len(self.task_parameters) - 1
        return self.compute_task_weights(weights)[(parameters[:, 0] * last_index).round().long().clamp(0, last_index)]

    def _reject_training(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("the modes of an eigenvalue problem are not trained by an optimizer")

    assemble_gram = initialize_weights = transfer_weights = _reject_training
