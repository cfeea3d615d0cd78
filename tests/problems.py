"""Small problems, and ways to set the engine on them, for the engine's tests."""

from dataclasses import dataclass

import numpy as np
import torch

from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.objective import BlockPoints, Objective
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.assembly.validation import sample_measurements
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.driver.run import train_spec
from pinnspec.models.registry import MODELS
from pinnspec.models.surrogate import build_model
from pinnspec.problem.problem import build_problem
from pinnspec.problem.task_set import TaskSet
from pinnspec.sampling.block_domain import BlockSamplingDomain
from pinnspec.solution.solution import Solution
from pinnspec.spec.document import load_text
from pinnspec.training.config import SolverConfig
from pinnspec.training.defaults import resolve_config
from pinnspec.training.events import Checkpoint, Outcome, Progress, Started

HEAT = """
problem:
  domain: {x: [0, 1], t: [0, 0.2]}
  fields: [u]
  equations: [u_t = u_xx]
  conditions:
    t = 0: u = sin(pi*x)
    boundary: u = 0
  reference:
    exact: {u: exp(-pi^2*t)*sin(pi*x)}
"""

DECAY = """
problem:
  domain: {t: [0, 1]}
  fields: [u]
  parameters:
    k: {range: [0.5, 2], train: 4, test: 2}
  equations: [u_t = -k*u]
  conditions:
    t = 0: u = 1
  reference:
    exact: {u: exp(-k*t)}
"""

WHOLE_RANGE = DECAY.replace(", train: 4", "")

TINY = ("model.width=4", "model.depth=2", "points.count=24", "points.conditions=4")


def make_problem(text, *overrides, files=None):
    return build_problem(load_text(text, overrides=overrides, files=files or {}))


@dataclass
class TrainedRun:
    outcome: Outcome
    events: list
    files: dict

    def get_events(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def resolved(self):
        return self.get_events(Started)[0].resolved

    @property
    def weights(self):
        return self.get_events(Checkpoint)[-1].weights

    def get_curve(self, metric):
        return [event.metrics[metric] for event in self.get_events(Progress) if metric in event.metrics]

    def load_solution(self, device="cpu"):
        return Solution(make_problem(self.resolved, files=self.files), self.weights, device)


def train_text(text, *overrides, device="cpu", files=None, **options):
    events = []
    outcome = train_spec(
        make_problem(text, f"training.device={device}", *overrides, files=files), events.append, **options
    )
    return TrainedRun(outcome, events, files)


def make_objective(text, *overrides, device="cpu", files=None, by_task=False):
    """An objective with unequal point counts and weights, and random weights at which to evaluate it."""
    parsed, rng = make_problem(text, f"training.device={device}", *overrides, files=files), np.random.default_rng(1)
    problem, tensor_options = ScaledProblem(parsed), TensorOptions(torch.device(device), torch.float64)
    spec = resolve_config(problem, SolverConfig.from_spec(parsed.document.spec))
    task_set = TaskSet.from_system(problem.system, MODELS[spec.model.kind].shares_weights)
    model = build_model(spec.model, problem.system, problem.stack_layouts, task_set, tensor_options)
    samples = []
    for block in problem.blocks:
        domain = BlockSamplingDomain(problem.transform, block, task_set, problem.scales.offsets)
        if block.kind == "data":
            samples.append(sample_measurements(domain, rng))
            continue
        points = domain.sample_uniform(
            rng.permutation(np.repeat(np.arange(len(task_set)), 13 + 3 * np.arange(len(task_set)))), rng
        )
        samples.append(BlockPoints(points, rng.uniform(0.5, 2, len(points))))
    builder = BatchBuilder(
        problem.transform, problem.scales, model.network, tensor_options, by_task or not model.shares_weights
    )
    objective = Objective(problem, builder, model, samples, rng.uniform(0.5, 2, len(task_set)))
    return objective, tensor_options.make_tensor(0.5 * rng.standard_normal(model.weight_count))


ODE = """\
problem:
  domain: {t: [0, 1]}
  fields: [u]
  equations:
    - u_t = -u
  conditions:
    t = 0: u = 1
  reference: {exact: {u: exp(-t)}}
"""
"""The smallest problem, for the tests of the runner and the dashboard."""


def format_problem(*lines):
    return "problem:\n" + "".join(f"  {line}\n" for line in lines)


def format_ode(equations, conditions, *more):
    fields = "[u, v]" if "v_t" in equations else "[u]"
    return format_problem(
        "domain: {t: [0, 1]}",
        f"fields: {fields}",
        f"equations: [{equations}]",
        f"conditions: {{t = 0: [{conditions}]}}",
        *more,
    )
