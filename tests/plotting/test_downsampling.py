import numpy as np
import pytest

from pinnspec.plotting.downsampling import BUCKET_COUNT, Polyline, compute_envelope, downsample_line

STEPS = np.arange(1.0, 100_001)


def make_noisy_values(seed=0):
    return np.exp(np.random.default_rng(seed).normal(0, 0.1, STEPS.size)) / np.sqrt(STEPS)


@pytest.mark.parametrize("log_x", [False, True])
def test_one_step_spikes_and_dips_are_preserved(log_x):
    y = make_noisy_values()
    spike_indices = [5, 1234, 50_001, 99_990]
    dip_indices = [77, 31_415]
    y[spike_indices] = 1e3
    y[dip_indices] = 1e-9
    line = downsample_line(Polyline(STEPS, y), log_x=log_x)
    assert len(line.x) <= 2 * BUCKET_COUNT + 2
    assert set(STEPS[[0, *spike_indices, *dip_indices, -1]]) <= set(line.x)
    assert np.all(np.diff(line.x) > 0)
    assert np.array_equal(line.y, y[line.x.astype(int) - 1])


def test_log_axis_keeps_its_first_decades():
    assert set(range(1, 21)) <= set(downsample_line(Polyline(STEPS, make_noisy_values()), log_x=True).x)


def test_short_line_is_unchanged():
    line = Polyline(STEPS[:50], make_noisy_values()[:50])
    assert downsample_line(line) is line


def test_points_at_one_abscissa_keep_their_extremes():
    y = make_noisy_values()
    line = downsample_line(Polyline(np.ones_like(y), y))
    assert (line.y.min(), line.y.max()) == (y.min(), y.max())


def test_undrawable_points_are_dropped():
    line = Polyline(np.arange(6.0), np.array([1, 0, np.nan, np.inf, -2, 3]))
    assert line.drop_undrawable(log_x=False, log_y=False).x.tolist() == [0, 1, 4, 5]
    assert line.drop_undrawable(log_x=False, log_y=True).x.tolist() == [0, 5]
    assert line.drop_undrawable(log_x=True, log_y=True).x.tolist() == [5]


def test_envelope_contains_the_spike_of_one_line():
    lines = [Polyline(STEPS, make_noisy_values(seed)) for seed in range(3)]
    lines[1].y[60_000] = 50
    envelope = compute_envelope(lines)
    peak = envelope.loc[envelope["high"].idxmax()]
    assert peak["high"] == 50
    assert abs(peak["x"] - 60_001) < STEPS.size / BUCKET_COUNT


def test_envelope_does_not_extend_a_line_that_has_ended():
    envelope = compute_envelope([Polyline(STEPS[:10], np.full(10, 1e-6)), Polyline(STEPS[:100], np.ones(100))])
    np.testing.assert_allclose(envelope["low"], np.where(envelope["x"] <= 10, 1e-6, 1))
    np.testing.assert_allclose(envelope["high"], 1)
