"""Adversarial adaptive sampling (Tang, Zhai, Wan and Yang 2024)."""

import math

import torch
from torch import Tensor

from pinnspec.sampling.points.generative import FlowBatch, GenerativeSampler
from pinnspec.spec.methods import Aas


class AasSampler(GenerativeSampler):
    """The adversary: with G = ∫ r² p and H = ∫ |∇p|², the flow p maximizes log G - b log(π² + H).

    The paper maximizes G - β H, whose β has the units of r² and must fall by orders of magnitude for narrower peaks
    and more dimensions. Both have the same stationary points, with β = b G / (π² + H), so here β tunes itself. With
    b = beta d / (d + 2), the best Gaussian p for a narrow Gaussian r² has beta / (1 - beta) times its variance,
    whatever its height, its width and the dimension d. π² is the H of a unit-norm cosine, the smoothest change to p.
    """

    options: Aas

    def compute_objective(self, batch: FlowBatch) -> Tensor:
        log_mean_residual, log_roughness = self.estimate_integrals(batch)
        dimension = self.domain.dimension
        penalty = torch.logaddexp(log_roughness, torch.full_like(log_roughness, 2 * math.log(math.pi)))
        return log_mean_residual - self.options.beta * dimension / (dimension + 2) * penalty

    def estimate_integrals(self, batch: FlowBatch) -> tuple[Tensor, Tensor]:
        """Returns log G and log H by self-normalized importance sampling, with |∇p|² = p² |∇ log p|²."""
        coordinates = batch.coordinates.detach().requires_grad_()
        log_density = self.flow.compute_log_density(coordinates, batch.parameters) - batch.log_mean_density
        (score,) = torch.autograd.grad(log_density.sum(), coordinates, create_graph=True)
        log_ratio = log_density - batch.log_sampling_density
        # The flow's mass inside the domain may have changed since the points were sampled.
        log_mass = log_ratio.logsumexp(0) - math.log(len(coordinates))
        log_weight = log_ratio.log_softmax(0)
        log_squared_score = (score.square().sum(1) + 1e-30).log()
        log_mean_residual = (log_weight + batch.log_squared_residual).logsumexp(0)
        log_roughness = (log_weight + log_density - log_mass + log_squared_score).logsumexp(0)
        return log_mean_residual, log_roughness
