"""Every optimizer, by its `kind`."""

from pinnspec.optimizers.adam import Adam
from pinnspec.optimizers.base import Optimizer
from pinnspec.optimizers.gauss_newton import GaussNewton
from pinnspec.optimizers.lbfgs import Lbfgs

OPTIMIZERS: dict[str, type[Optimizer]] = {"gauss-newton": GaussNewton, "adam": Adam, "lbfgs": Lbfgs}
