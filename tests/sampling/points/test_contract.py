"""Every sampler, through the same properties."""

import copy
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from tests.sampling.points.mock_domain import MockDomain, build_sampler, evaluate_zero, make_peak

from pinnspec.sampling.points.registry import SAMPLERS
from pinnspec.spec.methods import POINT_SAMPLERS

VARIANTS = [
    *({"kind": kind} for kind in SAMPLERS),
    {"kind": "rar", "strategy": "distribution"},
    {"kind": "das", "strategy": "grow"},
    {"kind": "das", "spacing_power": 2.0},
    {"kind": "aas", "warm_start": False, "uniform": 0.0},
]
COUNTS = np.array([[40, 40, 40], [100, 0, 20], [1, 2, 117], [0, 1, 0], [60, 30, 30], [60, 30, 30]])
WINDOWS = [0.1, 0.1, 0.45, 0.45, 0.45, 1.0]

pytestmark = pytest.mark.filterwarnings("error")
every_sampler = pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: "-".join(map(str, variant.values())))


def make_family_with_hole():
    """The residual is largest inside the hole, and there is a source both in the first window and beyond it."""
    early, late = make_peak([0.2, 0.05], 0.01), make_peak([0.8, 0.8], 0.01)
    return MockDomain(2, 3, make_peak(0.5, 0.2), lambda points: early(points) + late(points), hole=0.25)


def sample_rounds(sampler, rounds):
    for index in rounds:
        sampler.domain.window = WINDOWS[index]
        yield sampler.sample_points(COUNTS[index])


def test_every_kind_has_a_sampler():
    assert set(SAMPLERS) == set(POINT_SAMPLERS) - {"auto"}


@every_sampler
def test_counts_are_exact_and_points_inside_while_both_change(variant):
    domain = make_family_with_hole()
    for counts, sampled in zip(
        COUNTS, sample_rounds(build_sampler(domain, **variant), range(len(COUNTS))), strict=True
    ):
        points = sampled.points
        assert np.bincount(points.task_index, minlength=3).tolist() == counts.tolist()
        assert domain.contains_points(points).all()
        assert np.array_equal(np.floor(3 * points.parameters[:, 0]), points.task_index)
        assert not points.normal.any()
        for column in (sampled.weight, sampled.weight if sampled.density is None else sampled.density):
            assert column.shape == (counts.sum(),)
            assert (np.isfinite(column) & (column > 0)).all()
    assert (points.unit_coordinates[:, -1] > WINDOWS[-2]).mean() > 0.1


@every_sampler
def test_a_restored_sampler_continues_exactly(variant):
    first = build_sampler(make_family_with_hole(), **variant)
    list(sample_rounds(first, range(3)))
    state, random_state = copy.deepcopy(first.get_state()), first.rng.bit_generator.state
    second = build_sampler(make_family_with_hole(), seed=1, **variant)
    second.set_state(state)
    second.rng.bit_generator.state = random_state
    for expected, actual in zip(sample_rounds(first, range(3, 6)), sample_rounds(second, range(3, 6)), strict=True):
        np.testing.assert_equal(expected.points.to_record(), actual.points.to_record())
        np.testing.assert_equal((expected.weight, expected.density), (actual.weight, actual.density))


@every_sampler
def test_no_global_state_is_used(variant):
    def get_global_rng_states():
        return torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()

    before = get_global_rng_states()
    with torch.device("meta"), torch.no_grad():
        sampler = build_sampler(MockDomain(compute_residual_norms=make_peak(0.3, 0.1)), **variant)
        sampler.set_state(sampler.get_state())
        samples = [sampler.sample_points(np.array([30])) for _ in range(2)]
    assert np.isfinite(samples[-1].points.unit_coordinates).all()
    np.testing.assert_equal(get_global_rng_states(), before)


@every_sampler
@pytest.mark.parametrize("dimension", [1, 7])
@pytest.mark.parametrize(
    "residual", [evaluate_zero, lambda points: 1e100 * make_peak(0.3, 0.01)(points)], ids=["zero", "huge"]
)
def test_extreme_residuals_give_finite_weights(variant, dimension, residual):
    domain = MockDomain(dimension, compute_residual_norms=residual)
    sampler = build_sampler(domain, **variant)
    for _ in range(3):
        sampled = sampler.sample_points(np.array([50]))
        assert sampled.points.unit_coordinates.shape == (50, dimension)
        assert domain.contains_points(sampled.points).all()
        assert np.isfinite(sampled.weight).all()


@every_sampler
def test_a_thin_domain_is_filled(variant):
    domain = MockDomain(compute_residual_norms=make_peak(0.3, 0.2), window=1e-6)
    points = build_sampler(domain, **variant).sample_points(np.array([50])).points
    assert len(points) == 50
    assert domain.contains_points(points).all()


def test_heavy_libraries_load_only_when_used():
    script = "import sys, pinnspec.sampling.points.registry; print('zuko' in sys.modules, 'scipy.stats' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]
