"""Difficulty-aware task sampling (Toloubidokhti et al., 2024).

The probabilities maximize sum(p w) - beta KL(p, prior) for scores w, so p is in proportion to prior * exp(w / beta).
"""

import numpy as np

from pinnspec.sampling.tasks.base import TaskLosses, TaskSampler, apportion_counts, compute_weighted_softmax

_SCORE_DECAY = 0.9
"""The fraction of the previous `loss` score that is kept in an update."""


class DatsSampler(TaskSampler):
    def update_probabilities(self, training: TaskLosses, validation: TaskLosses) -> None:
        prior = self.probabilities if self.options.prior == "consecutive" else np.ones(len(self.probabilities))
        self.probabilities = compute_weighted_softmax(
            prior, self._compute_scores(training, validation) / self.options.beta
        )

    def get_loss_weights(self) -> np.ndarray:
        return self._mix_with_uniform(1.0 if self.options.strategy == "counts" else self.options.floor)

    def get_point_counts(self, budget: int) -> np.ndarray:
        return apportion_counts(
            self._mix_with_uniform(1.0 if self.options.strategy == "weights" else self.options.floor), budget
        )

    def _mix_with_uniform(self, uniform_fraction: float) -> np.ndarray:
        """Mixes the probabilities with uniform ones, since Gauss-Newton soon unlearns a task of zero weight."""
        return uniform_fraction / len(self.probabilities) + (1 - uniform_fraction) * self.probabilities

    def _compute_scores(self, training: TaskLosses, validation: TaskLosses) -> np.ndarray:
        if self.options.score == "paper":
            return training.gradients @ validation.gradients.sum(0)
        if self.options.score == "cosine":
            return _normalize_gradients(training) @ _normalize_gradients(validation).sum(0)
        # Gauss-Newton leaves gradients that are mostly noise. Logarithms keep this score's spread as the losses fall.
        latest = np.log(training.losses + validation.losses + 1e-300)
        previous = 0 if self.scores is None else self.scores
        self.scores = _SCORE_DECAY * previous + (1 - _SCORE_DECAY) * (latest - latest.mean())
        return self.scores


def _normalize_gradients(evaluation: TaskLosses) -> np.ndarray:
    """Unit gradients, times the root of their loss."""
    return (
        evaluation.gradients
        * (np.sqrt(evaluation.losses) / (np.linalg.norm(evaluation.gradients, axis=1) + 1e-300))[:, None]
    )
