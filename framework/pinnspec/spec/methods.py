"""The options of every method. An option that is None is derived from the problem's structure at run start."""

import math
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, TypeAlias, Union

from pydantic import BeforeValidator, Discriminator, Field, Tag

from pinnspec.spec.base import Count, Integer, Number, Positive, Section

Fraction = Annotated[Number, Field(ge=0, le=1)]
NonNegative = Annotated[Number, Field(ge=0)]


class MethodContext(NamedTuple):
    """What a method's defaults may depend on."""

    coordinate_count: int
    parameter_count: int
    task_count: int
    optimizer: "Optimizer"
    """The last stage of training."""
    is_second_order: bool
    """Whether any stage is second-order."""
    affine_parameter_count: int = 0
    """The number of parameters in which the solution is affine."""


class Model(Section):
    """Selects the model from the problem's structure."""

    kind: str = "auto"
    width: Annotated[Count, Field(le=4096)] | None = None
    """Units in each hidden layer, at the start."""
    depth: Annotated[Count, Field(le=64)] | None = None
    """Hidden layers."""
    activation: Literal["tanh", "sin", "sin-tanh"] | None = None
    """The hidden layers' activation; `sin-tanh` is sin in the first layer and tanh in the rest."""
    fourier: Annotated[Integer, Field(ge=0, le=256)] | None = None
    """Sines and cosines of this many frequencies of each coordinate are added to the inputs."""
    max_width: Annotated[Count, Field(le=4096)] | None = None
    """The network grows up to this width when the residual stalls. Set it to `width` for no growth."""

    @property
    def superposes(self) -> bool:
        """Whether the fields are affine by construction in the parameters in which the solution is."""
        return False

    @property
    def fine_tunes_all_weights(self) -> bool:
        """Whether each new task costs second-order steps on a whole network."""
        return False

    def get_defaults(self, context: MethodContext) -> dict[str, Any]:
        """Returns the values of options that are None."""
        if not context.is_second_order:
            return {"width": 32, "depth": 4}
        input_count = self.count_inputs(context)
        return {"width": 8 + 2 * min(input_count, 6), "depth": 4 if input_count > 1 else 3}

    def count_inputs(self, context: MethodContext) -> int:
        """Returns the number of variables of one task's network."""
        return context.coordinate_count

    def get_max_weight_count(self, context: MethodContext) -> float:
        """Returns the model's own limit on growth."""
        return math.inf


class Pinn(Model):
    """One network, with the parameters, if any, as inputs."""

    kind: Literal["pinn"] = "pinn"

    def count_inputs(self, context: MethodContext) -> int:
        return context.coordinate_count + context.parameter_count


class Linear(Model):
    """Superposition: one network gives u_0 and u_k in u = u_0 + sum(a_k u_k), for the parameters that allow it."""

    kind: Literal["linear"] = "linear"

    @property
    def superposes(self) -> bool:
        return True

    def get_defaults(self, context: MethodContext) -> dict[str, Any]:
        """The last hidden layer has to span the u_k."""
        defaults = super().get_defaults(context)
        return defaults | {"width": max(defaults["width"], min(context.affine_parameter_count + 6, 24))}

    def count_inputs(self, context: MethodContext) -> int:
        return context.coordinate_count + context.parameter_count - context.affine_parameter_count


class Hyper(Model):
    """HyperPINN: a second network turns the parameters into the weights of the first."""

    kind: Literal["hyper"] = "hyper"
    hidden: Annotated[list[Annotated[Count, Field(le=4096)]], Field(min_length=1, max_length=16)] | None = None
    """The hypernetwork's hidden widths."""
    hyper_activation: Literal["tanh", "relu"] = "tanh"
    """The hypernetwork's activation."""

    def get_defaults(self, context: MethodContext) -> dict[str, Any]:
        network = {"width": 8, "depth": 4} if context.is_second_order else super().get_defaults(context)
        return network | {"hidden": [8, 2 + 2 * min(context.parameter_count, 3)]}


class Mad(Model):
    """MAD-PINN: one network with a latent code per task, fine-tuned for each new task."""

    kind: Literal["mad"] = "mad"
    latent: Annotated[Count, Field(le=1024)] | None = None
    """The size of the latent code."""
    penalty: NonNegative = 0.0
    """The weight of the codes' mean square in the loss."""
    fine_tune: Literal["latent", "all"] = "all"
    """What adapts to a new task: the code alone (MAD-L), or the code and the weights (MAD-LM)."""
    fine_tune_steps: Annotated[Integer, Field(ge=0)] = 28
    """Gauss-Newton steps for each new task."""

    @property
    def fine_tunes_all_weights(self) -> bool:
        return self.fine_tune == "all" and self.fine_tune_steps > 0

    def get_defaults(self, context: MethodContext) -> dict[str, Any]:
        return super().get_defaults(context) | {"latent": 2 + 2 * context.parameter_count}

    def get_max_weight_count(self, context: MethodContext) -> float:
        """1,300 weights can be fine-tuned to a new task in a few seconds."""
        return 1300 + context.task_count * (self.latent or 0) if self.fine_tune == "all" else math.inf


class Gpt(Model):
    """GPT-PINN: a combination of networks, each trained at one greedily chosen task."""

    kind: Literal["gpt"] = "gpt"
    basis: Annotated[Count, Field(le=256)] | None = None
    """The maximum number of networks in the basis."""
    basis_steps: Count | None = None
    """Training steps for each of them."""

    def get_defaults(self, context: MethodContext) -> dict[str, Any]:
        basis = {"basis": min(context.task_count, 16), "basis_steps": 150 if context.is_second_order else 10_000}
        return super().get_defaults(context) | basis


class Tasks(Section):
    """Selects the task sampler that performs best in the benchmarks."""

    kind: str = "auto"

    def get_defaults(self, context: MethodContext) -> dict[str, Any]:
        """Returns the values of options that are None."""
        return {}


class Uniform(Tasks):
    """Every task gets the same points and weight."""

    kind: Literal["uniform"] = "uniform"


class SelfPaced(Tasks):
    """A task's weight is multiplied by the exponential of its training loss."""

    kind: Literal["self-paced"] = "self-paced"
    rate: Positive = 0.005
    """The factor on the loss, taken relative to the mean over tasks, in the exponent."""
    every: Count | None = None
    """Steps between updates."""

    def get_defaults(self, context: MethodContext) -> dict[str, Any]:
        return {"every": context.optimizer.every}


class Dats(Tasks):
    """Difficulty-aware task sampling."""

    kind: Literal["dats"] = "dats"
    strategy: Literal["points", "weights", "counts"] = "counts"
    """What a task's probability sets: its points and its weight (DATS-rp), its weight (DATS-w), or its points alone."""
    prior: Literal["uniform", "consecutive"] = "uniform"
    """What the probabilities are held near: equal ones, or the previous ones."""
    score: Literal["paper", "cosine", "loss"] = "loss"
    """A task's score: the paper's product of gradients, its authors' cosine form, or the smoothed log of its loss."""
    beta: Positive | None = None
    """The strength of the prior."""
    every: Count | None = None
    """Steps between updates."""
    floor: Fraction = 0.4
    """The fraction of the points and the weight that is divided equally. The paper has none."""

    def get_defaults(self, context: MethodContext) -> dict[str, Any]:
        beta = {"loss": 1.5, "paper": 10.0, "cosine": 0.1}[self.score]
        return {"every": 3 if context.optimizer.is_second_order else 200, "beta": beta}


class Points(Section):
    """Selects the point sampler from the problem's structure."""

    kind: str = "auto"
    count: Annotated[Count, Field(le=100_000_000)] | None = None
    """Residual points per task, on average."""
    conditions: Annotated[Count, Field(le=100_000_000)] | None = None
    """Points per task on each location that has a condition."""
    grow: bool | None = None
    """Whether the counts grow with the network. By default they do unless `count` is given."""

    def get_condition_sampler(self) -> "Points":
        """Returns the options of the sampler for conditions, which lie on surfaces."""
        return Rad(refine=False)


class Fixed(Points):
    """One uniform draw, kept for the whole run."""

    kind: Literal["fixed"] = "fixed"

    def get_condition_sampler(self) -> Points:
        return Fixed()


class Random(Points):
    """A new uniform draw in every round."""

    kind: Literal["random"] = "random"

    def get_condition_sampler(self) -> Points:
        return Random()


class Sobol(Points):
    """A newly scrambled Sobol sequence in every round."""

    kind: Literal["sobol"] = "sobol"

    def get_condition_sampler(self) -> Points:
        return Random()


class Rad(Points):
    """Residual-based adaptive distribution."""

    kind: Literal["rad"] = "rad"
    power: Annotated[Positive, Field(le=8)] = 1.0
    """The power k of the residual in the density."""
    floor: NonNegative = 0.5
    """The uniform part c of the density, beside a mean of 1 for the residual's part."""
    pool: Annotated[Count, Field(le=1000)] = 4
    """Candidates for each point."""
    weighting: Annotated[NonNegative, Field(le=2)] = 1.5
    """A point's weight is its density to minus this power: 0 as published, 1 for an unbiased mean square."""
    refine: bool = True
    """Whether the candidates concentrate where recent points were dense, and near the faces."""


class Rar(Points):
    """Residual-based adaptive refinement: points are added where the residual is large."""

    kind: Literal["rar"] = "rar"
    strategy: Literal["greedy", "distribution"] = "greedy"
    """Whether the largest residuals are added (RAR-G), or a draw in proportion to their squares (RAR-D)."""
    add: Annotated[Positive, Field(le=1)] = 0.02
    """The points added in each round, as a fraction of `count`. They replace uniform ones."""
    share: Fraction = 0.5
    """The largest fraction of `count` that added points make up. Beyond it the oldest are removed."""
    pool: Annotated[Count, Field(le=100)] = 4
    """Uniform candidates in each round, as a multiple of `count`."""


class R3(Points):
    """Retain, resample, release: points with a residual above the mean stay, and the rest are redrawn."""

    kind: Literal["r3"] = "r3"


class Generative(Points):
    """Options common to the samplers that train a normalizing flow."""

    uniform: Fraction = 0.3
    """The fraction of the points that stays uniform."""
    warm_start: bool = True
    """Whether the flow starts at the peaks of the source term, if it has any, and points keep being drawn there."""
    source: Fraction = 0.5
    """With a warm start, the fraction of the other points that is drawn around those peaks and not from the flow."""
    spacing_power: Annotated[NonNegative, Field(le=16)] = 1.0
    """A point's weight is the local spacing of the points to this power: 0 as published, the dimension for no bias."""
    steps: Annotated[Count, Field(le=10_000)] = 2
    """The flow's training steps in each round."""
    learning_rate: Annotated[Positive, Field(le=1)] = 0.01
    """The flow's learning rate."""


class Das(Generative):
    """Deep adaptive sampling: points come from a flow fitted to the squared residual."""

    kind: Literal["das"] = "das"
    strategy: Literal["grow", "replace"] = "replace"
    """Whether the flow's points join a set that is kept (DAS-G), or make a new one in every round (DAS-R)."""
    add: Annotated[Positive, Field(le=1)] = 0.1
    """With `grow`, the points added in each round, as a fraction of `count`. They replace uniform ones."""


class Aas(Generative):
    """Adversarial adaptive sampling: a flow maximises the loss that the network minimises."""

    kind: Literal["aas"] = "aas"
    beta: Annotated[Positive, Field(lt=1)] = 0.5
    """The strength of the penalty on the density's gradient. At 0.5 it is as wide as a peak of the squared residual."""


class Optimizer(Section):
    """One stage of training."""

    kind: str
    steps: Count | None = None
    """The length of this stage. The last stage needs none."""
    every: Count = 100
    """Steps between draws of points."""

    is_second_order: ClassVar[bool] = False
    """Whether a step factorizes a matrix of the weights' size, which limits the network and needs few steps."""
    has_schedule: ClassVar[bool] = False
    """Whether it must know its number of steps in advance, and so runs them all."""
    supports_float32: ClassVar[bool] = False
    default_stage_steps: ClassVar[int] = 500


class GaussNewton(Optimizer):
    """Damped Gauss-Newton, with higher-order step corrections."""

    kind: Literal["gauss-newton"] = "gauss-newton"
    every: Count = 3
    """Steps between draws of points."""
    damping: Positive = 1e-2
    """The damping of the first step."""
    corrections: Annotated[Integer, Field(ge=0, le=100)] = 7
    """The maximum number of higher-order corrections per step. The first is geodesic acceleration."""

    is_second_order = True


class Adam(Optimizer):
    """Adam, with a linear warm-up and then a cosine decay over the stage."""

    kind: Literal["adam"] = "adam"
    learning_rate: Positive = 1e-3
    """The peak learning rate."""
    warmup: Annotated[Integer, Field(ge=0)] = 300
    """Steps over which the rate rises to its peak."""

    has_schedule = True
    supports_float32 = True
    default_stage_steps = 5000


class Lbfgs(Optimizer):
    """Limited-memory BFGS, with a strong Wolfe line search."""

    kind: Literal["lbfgs"] = "lbfgs"
    history: Annotated[Count, Field(le=1000)] = 40
    """The number of stored update pairs."""


def _index_by_kind(*options: type[Section]) -> dict[str, Any]:
    return {option.model_fields["kind"].default: option for option in options}


MODELS: dict[str, type[Model]] = _index_by_kind(Model, Pinn, Linear, Hyper, Mad, Gpt)
TASK_SAMPLERS: dict[str, type[Tasks]] = _index_by_kind(Tasks, Uniform, SelfPaced, Dats)
POINT_SAMPLERS: dict[str, type[Points]] = _index_by_kind(Points, Fixed, Random, Sobol, Rad, Rar, R3, Das, Aas)
OPTIMIZERS: dict[str, type[Optimizer]] = _index_by_kind(GaussNewton, Adam, Lbfgs)


def _get_kind(value: Any) -> Any:
    return value.get("kind", "auto") if isinstance(value, dict) else getattr(value, "kind", "auto")


def _make_tagged_union(classes_by_kind: dict[str, Any]) -> Any:
    """Returns the union of the classes, discriminated by `kind`. A bare name is short for `{kind: name}`."""
    alternatives = tuple(Annotated[options, Tag(kind)] for kind, options in classes_by_kind.items())
    expand_name = BeforeValidator(lambda value: {"kind": value} if isinstance(value, str) else value)
    return Annotated[Union[alternatives], Discriminator(_get_kind), expand_name]  # noqa: UP007


if TYPE_CHECKING:
    AnyModel: TypeAlias = Any
    AnyTasks: TypeAlias = Any
    AnyPoints: TypeAlias = Any
    AnyOptimizer: TypeAlias = Any
else:
    AnyModel, AnyTasks, AnyPoints, AnyOptimizer = map(
        _make_tagged_union, (MODELS, TASK_SAMPLERS, POINT_SAMPLERS, OPTIMIZERS)
    )
