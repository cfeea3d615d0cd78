"""DeepXDE in the race: Adam and then L-BFGS in float64, with new points by RAD between L-BFGS restarts."""

from typing import NamedTuple

import deepxde as dde
import numpy as np
import torch
from tests.benchmarks.tools.problems import PROBLEMS
from tests.benchmarks.tools.stopwatch import Stopwatch


class Settings(NamedTuple):
    width: int
    depth: int
    points: int
    conditions: int
    """Points on the boundary, and as many at the initial time."""


SETTINGS = {
    "burgers": Settings(20, 3, 2000, 100),
    "burgers_family": Settings(20, 4, 4000, 400),
    "minimal_surface": Settings(20, 3, 1000, 200),
    "liouville": Settings(20, 3, 1000, 200),
    "fisher_front": Settings(20, 3, 1000, 200),
}
ADAM_STEPS = 300
RESAMPLING_INTERVAL = 500
LOSS_SCALE = 1e6
"""torch's L-BFGS has absolute thresholds, which would stall it once the loss is small."""


def build_model(problem, settings):
    """Returns the model and its residual function. Initial and boundary values are precomputed."""

    def compute_residual(x, u):
        def compute_derivative(i, j=None):
            return dde.grad.jacobian(u, x, j=i) if j is None else dde.grad.hessian(u, x, i=i, j=j)

        return problem.residual(torch, x.split(1, 1), u, compute_derivative)

    low, high = np.array([problem.low, problem.high], dtype=dde.config.real(np))
    box = dde.geometry.Hypercube(low, high)
    sides = box.random_points(settings.conditions)
    rows = np.arange(len(sides))
    axis = 0 if problem.initial else rows // 2 % len(low)
    sides[rows, axis] = np.where(rows % 2, high[axis], low[axis])
    conditions = [dde.icbc.PointSetBC(sides, problem.boundary(np, sides.T)[:, None])]
    if problem.initial:
        start = box.random_points(settings.conditions)
        start[:, -1] = 0
        conditions.append(dde.icbc.PointSetBC(start, problem.initial(np, start.T)[:, None]))
    network = dde.nn.FNN([len(low), *[settings.width] * settings.depth, 1], "tanh", "Glorot normal")
    if problem.family:
        centre, radius = torch.as_tensor((high + low) / 2), torch.as_tensor((high - low) / 2)
        network.apply_feature_transform(lambda x: (x - centre) / radius)
    data = dde.data.PDE(box, compute_residual, conditions, num_domain=settings.points, num_test=1)
    return dde.Model(data, network), compute_residual


class ErrorRecorder(dde.callbacks.Callback):
    def __init__(self, stopwatch, problem):
        super().__init__()
        self._stopwatch = stopwatch
        self._problem = problem

    def on_epoch_begin(self):
        self._stopwatch.start_training()

    def on_epoch_end(self):
        self.model.stop_training = self._stopwatch.record_error(
            lambda rows: self.model.predict(self._problem.to_inputs(rows))
        )


def main():
    stopwatch = Stopwatch.from_arguments()
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(stopwatch.seed)
    problem, settings = PROBLEMS[stopwatch.problem], SETTINGS[stopwatch.problem]
    model, residual = build_model(problem, settings)
    callbacks = [ErrorRecorder(stopwatch, problem)]
    rng = np.random.default_rng(stopwatch.seed)
    model.compile("adam", lr=3e-3, verbose=0)
    model.train(iterations=ADAM_STEPS, callbacks=callbacks, verbose=0)
    dde.optimizers.set_LBFGS_options(maxiter=RESAMPLING_INTERVAL, maxcor=50)
    dde.optimizers.LBFGS_options.update(iter_per_step=100, fun_per_step=200)
    while not stopwatch.is_done:
        candidates = model.data.geom.random_points(10 * settings.points)
        size = np.abs(model.predict(candidates, operator=residual))[:, 0]
        density = size / size.mean() + 1
        model.data.replace_with_anchors(
            rng.choice(candidates, settings.points, replace=False, p=density / density.sum())
        )
        model.compile("L-BFGS", loss_weights=[LOSS_SCALE] * (1 + len(model.data.bcs)), verbose=0)
        model.train(callbacks=callbacks, verbose=0)
    stopwatch.save_result()


if __name__ == "__main__":
    main()
