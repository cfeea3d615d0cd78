"""The point samplers, by the `kind` of their options."""

from pinnspec.sampling.points.aas import AasSampler
from pinnspec.sampling.points.base import PointSampler
from pinnspec.sampling.points.das import DasSampler
from pinnspec.sampling.points.r3 import R3Sampler
from pinnspec.sampling.points.rad import RadSampler
from pinnspec.sampling.points.rar import RarSampler
from pinnspec.sampling.points.uniform import FixedSampler, RandomSampler, SobolSampler

SAMPLERS: dict[str, type[PointSampler]] = {
    "fixed": FixedSampler,
    "random": RandomSampler,
    "sobol": SobolSampler,
    "rad": RadSampler,
    "rar": RarSampler,
    "r3": R3Sampler,
    "das": DasSampler,
    "aas": AasSampler,
}
