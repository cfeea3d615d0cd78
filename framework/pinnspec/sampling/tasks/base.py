"""The task sampler interface, and the uniform sampler."""

from typing import Any, Protocol

import numpy as np


class TaskLosses(Protocol):
    """Each task's loss on one set of points, computed lazily."""

    @property
    def losses(self) -> np.ndarray:
        """(tasks,)"""

    @property
    def gradients(self) -> np.ndarray:
        """(tasks, weights)"""


class TaskSampler:
    """Gives every task the same points and weight. Subclasses override `update_probabilities`."""

    def __init__(self, options: Any, task_count: int) -> None:
        self.options = options
        self.probabilities = np.full(task_count, 1 / task_count)
        self.scores: np.ndarray | None = None
        """(tasks,) The moving average of a subclass's scores, if it keeps one."""

    @property
    def state(self) -> dict[str, np.ndarray]:
        """The serialized state. The keys are part of the checkpoint format."""
        return {"probabilities": self.probabilities} | ({} if self.scores is None else {"scores": self.scores})

    @state.setter
    def state(self, record: dict[str, np.ndarray]) -> None:
        self.probabilities = record["probabilities"]
        self.scores = record.get("scores")

    @property
    def update_interval(self) -> int | None:
        """Steps between updates; None if there are none."""
        return getattr(self.options, "every", None)

    def update_probabilities(self, training: TaskLosses, validation: TaskLosses) -> None:
        """Updates `probabilities` from the tasks' losses on the points just trained on, and on validation points."""

    def get_loss_weights(self) -> np.ndarray:
        """Returns (tasks,) factors on each task's mean loss. They sum to 1."""
        return self.probabilities

    def get_point_counts(self, budget: int) -> np.ndarray:
        """Returns (tasks,) numbers of residual points, which sum to `budget`."""
        return apportion_counts(np.ones(len(self.probabilities)), budget)


def apportion_counts(proportions: np.ndarray, total: int) -> np.ndarray:
    """Returns integers proportional to `proportions`, by largest remainder, each at least 1, that sum to `total`."""
    quotas = np.maximum(proportions / proportions.sum() * total - 1, 0)
    quotas *= (total - len(proportions)) / max(quotas.sum(), 1e-300)
    counts = np.floor(quotas).astype(int) + 1
    counts[np.argsort(counts - quotas, kind="stable")[: total - counts.sum()]] += 1
    return counts


def compute_weighted_softmax(prior: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Returns probabilities in proportion to prior * exp(exponents), without overflow, and never exactly zero."""
    logits = np.log(prior) + exponents
    weights = np.exp(np.maximum(logits - logits.max(), -600))
    return weights / weights.sum()
