"""Every task sampler, by its `kind`."""

from pinnspec.sampling.tasks.base import TaskSampler
from pinnspec.sampling.tasks.dats import DatsSampler
from pinnspec.sampling.tasks.self_paced import SelfPacedSampler

TASK_SAMPLERS: dict[str, type[TaskSampler]] = {
    "uniform": TaskSampler,
    "self-paced": SelfPacedSampler,
    "dats": DatsSampler,
}
