"""Every model, by its `kind`."""

from pinnspec.models.base import Model
from pinnspec.models.gpt import Gpt
from pinnspec.models.hyper import Hyper
from pinnspec.models.mad import Mad
from pinnspec.models.pinn import Pinn

MODELS: dict[str, type[Model]] = {"pinn": Pinn, "linear": Pinn, "hyper": Hyper, "mad": Mad, "gpt": Gpt}
