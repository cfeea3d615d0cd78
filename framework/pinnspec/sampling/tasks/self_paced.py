"""The self-paced baseline of the DATS paper, as its authors ran it: a group-DRO update of the tasks' weights."""

from pinnspec.sampling.tasks.base import TaskLosses, TaskSampler, compute_weighted_softmax


class SelfPacedSampler(TaskSampler):
    """q <- q exp(rate L / mean L) / Z, with equal point counts. The authors do not divide by the mean."""

    def update_probabilities(self, training: TaskLosses, validation: TaskLosses) -> None:
        relative = training.losses / (training.losses.mean() + 1e-300)
        self.probabilities = compute_weighted_softmax(self.probabilities, self.options.rate * relative)
