"""jinns in the race: natural gradient descent in float64, with RAR-D after every step."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax
from jax.experimental import io_callback
from jinns.validation import AbstractValidationModule
from tests.benchmarks.tools.problems import PROBLEMS, Problem
from tests.benchmarks.tools.stopwatch import Stopwatch


class Settings(NamedTuple):
    width: int
    points: int
    boundary: int
    initial: int
    ridge: float


SETTINGS = {
    "burgers": Settings(12, 2000, 100, 200, 1e-5),
    "burgers_family": Settings(12, 3000, 800, 400, 1e-3),
    "minimal_surface": Settings(12, 1000, 400, 0, 1e-5),
    "liouville": Settings(12, 1000, 400, 0, 1e-5),
    "fisher_front": Settings(12, 1000, 200, 200, 1e-5),
}
DEPTH = 4


class Equation:
    def equation(self, inputs, u, params):
        def compute_value(inputs):
            return u(inputs, params)[0]

        def compute_derivative(i, j=None):
            if j is None:
                return jax.grad(compute_value)(inputs)[self.axes[i]]
            direction = jnp.eye(len(inputs))[self.axes[i]]
            return jax.jvp(jax.grad(compute_value), (inputs,), (direction,))[1][self.axes[j]]

        return self.problem.residual(jnp, [inputs[i] for i in self.axes], compute_value(inputs), compute_derivative)[
            None
        ]


class StationaryEquation(Equation, jinns.loss.PDEStatio):
    problem: Problem = eqx.field(static=True, kw_only=True)
    axes: tuple = eqx.field(static=True, kw_only=True)


class TimeDependentEquation(Equation, jinns.loss.PDENonStatio):
    problem: Problem = eqx.field(static=True, kw_only=True)
    axes: tuple = eqx.field(static=True, kw_only=True)


class Boundary(jinns.loss.BoundaryConditionAbstract):
    problem: Problem = eqx.field(static=True, kw_only=True)
    axes: tuple = eqx.field(static=True, kw_only=True)

    def get_facets(self, inputs):
        return inputs.T[:2] if self.problem.family else inputs.T

    def equation_u(self, inputs, u, params):
        return tuple(u(point, params) for point in self.get_facets(inputs))

    def equation_f(self, inputs, params, gridify=False):
        return tuple(
            self.problem.boundary(jnp, [point[i] for i in self.axes])[None] for point in self.get_facets(inputs)
        )


class StepCallback(AbstractValidationModule):
    """Passes the weights to `callback` after every step, and stops training when it returns true."""

    callback: object = eqx.field(static=True, kw_only=True)
    call_every: int = 1

    def __call__(self, params):
        done = io_callback(self.callback, jax.ShapeDtypeStruct((), bool), jax.tree.leaves(params.nn_params))
        return self, done, jnp.zeros(()), False


def main():
    jax.config.update("jax_enable_x64", True)
    stopwatch = Stopwatch.from_arguments()
    problem, settings = PROBLEMS[stopwatch.problem], SETTINGS[stopwatch.problem]
    is_time_dependent, dimension = bool(problem.initial), len(problem.low)
    keys = jax.random.split(jax.random.PRNGKey(stopwatch.seed), 3)
    # jinns puts time first.
    order, axes = (
        np.roll(range(dimension), is_time_dependent),
        tuple(np.roll(range(dimension), -is_time_dependent).tolist()),
    )
    low, high = np.array(problem.low)[order], np.array(problem.high)[order]

    def scale_inputs(inputs, params=None):
        return inputs if stopwatch.problem == "burgers" else 2 * (inputs - low) / (high - low) - 1

    layers = [(eqx.nn.Linear, dimension, settings.width), (jnp.tanh,)]
    layers += [(eqx.nn.Linear, settings.width, settings.width), (jnp.tanh,)] * (DEPTH - 1)
    u, weights = jinns.nn.PINN_MLP.create(
        key=keys[0],
        eqx_list=(*layers, (eqx.nn.Linear, settings.width, 1)),
        eq_type="PDENonStatio" if is_time_dependent else "PDEStatio",
        input_transform=scale_inputs,
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={"nu": jnp.array(0.01 / np.pi)})
    mesh = {
        "key": keys[1],
        "n": settings.points,
        "nb": settings.boundary,
        "dim": dimension - is_time_dependent,
        "min_pts": problem.low[: dimension - is_time_dependent],
        "max_pts": problem.high[: dimension - is_time_dependent],
        "rar_parameters": jinns.data.RARParameters(update_every=1, novelty_proportion=0.1, method="D", k=0.5, c=0),
    }
    terms = {"u": u, "params": params, "boundary_condition": Boundary(problem=problem, axes=axes)}
    if is_time_dependent:
        data = jinns.data.CubicMeshPDENonStatio(tmin=0.0, tmax=1.0, ni=settings.initial, **mesh)
        loss = jinns.loss.LossPDENonStatio(
            dynamic_loss=jinns.loss.BurgersEquation(Tmax=1)
            if stopwatch.problem == "burgers"
            else TimeDependentEquation(problem=problem, axes=axes),
            initial_condition_fun=lambda x: problem.initial(jnp, x)[None],
            loss_weights=jinns.loss.LossWeightsPDENonStatio(dyn_loss=1.0, boundary_loss=1.0, initial_condition=1.0),
            **terms,
        )
    else:
        data = jinns.data.CubicMeshPDEStatio(**mesh)
        loss = jinns.loss.LossPDEStatio(
            dynamic_loss=StationaryEquation(problem=problem, axes=axes),
            loss_weights=jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0, boundary_loss=1.0),
            **terms,
        )

    def record_error(leaves):
        """In NumPy, because JAX must not be called from its own callback."""

        def predict(rows):
            *hidden, last, bias = map(np.asarray, leaves)
            values = scale_inputs(problem.to_inputs(rows)[:, order])
            for matrix, offset in zip(hidden[::2], hidden[1::2], strict=True):
                values = np.tanh(values @ matrix.T + offset)
            return values @ last.T + bias

        stopwatch.start_training()
        return np.bool_(stopwatch.record_error(predict))

    search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=15)
    optimizer = jinns.optimizers.vanilla_ngd(gram_reg=settings.ridge, linesearch=search)
    jax.block_until_ready(
        jinns.solve(
            n_iter=100_000,
            init_params=params,
            data=data,
            loss=loss,
            optimizer=optimizer,
            validation=StepCallback(callback=record_error),
            key=keys[2],
            verbose=False,
        )
    )
    stopwatch.save_result()


if __name__ == "__main__":
    main()
