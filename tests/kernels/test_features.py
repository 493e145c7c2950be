"""Window features, running moments and the period finder against plain NumPy."""

import numpy as np
import pytest

from stream_ad.kernels.features import BENDING, ENVELOPE, LEVEL, ROUGHNESS, SHAPE, describe
from stream_ad.kernels.period import strongest_period
from stream_ad.kernels.random import stagger, uniform
from stream_ad.kernels.scaling import MOMENTS, soften, track, z_score


def block_means(values, count):
    block = len(values) // count
    return np.array([values[max(0, j * block - block // 2) : (j + 1) * block].mean() for j in range(count)])


def naive_features(kind, window, count):
    if kind == LEVEL:
        return block_means(window, count)
    if kind == SHAPE:
        centred = block_means(window, count) - block_means(window, count).mean()
        return centred / np.sqrt(np.linalg.norm(centred))
    if kind == ENVELOPE:
        blocks = window.reshape(count // 2, -1)
        return np.c_[blocks.min(axis=1), blocks.max(axis=1)].ravel()
    steps = np.abs(np.diff(window)[1:] if kind == ROUGHNESS else np.diff(window, 2))
    return np.sqrt(block_means(np.pad(steps, (2, 0), "edge"), count))


@pytest.mark.parametrize("kind", [LEVEL, SHAPE, ROUGHNESS, BENDING, ENVELOPE])
@pytest.mark.parametrize(("span", "count"), [(4, 4), (32, 16), (256, 8)])
def test_features_equal_their_definitions(kind, span, count):
    window, emphasis = np.random.default_rng(span).normal(size=span), np.linspace(0.5, 1, count)
    out = np.empty(count, np.float32)
    describe(kind, 1e6 + 20 * window, 1e6, 20.0, emphasis, np.empty((2, span)), out)
    np.testing.assert_allclose(out, naive_features(kind, window, count) * emphasis, atol=1e-5)


def test_moments_are_the_plain_ones_until_an_outlier_is_clipped():
    values, moments = np.random.default_rng(0).uniform(size=200), np.zeros(1, MOMENTS)[0]
    for value in values:
        track(moments, value, 1000.0)
    assert z_score(moments, 2.0, 0.0) == pytest.approx((2 - values.mean()) / values.std())
    track(moments, 1e100, 1000.0)
    clipped = np.r_[values, values.mean() + 3 * values.std()]
    assert z_score(moments, 2.0, 0.0) == pytest.approx((2 - clipped.mean()) / clipped.std())


def test_soften_is_linear_and_then_logarithmic():
    assert [soften(z, 10.0) for z in (-10.0, 3.0, 10 * np.e, -10 * np.e**3)] == pytest.approx(
        [-10, 3, 20, -40]
    )


@pytest.mark.parametrize("period", [7, 30, 111])
def test_the_period_is_the_first_peak_of_the_autocorrelation(period):
    values = np.resize(np.random.default_rng(period).normal(size=period), 1000)
    centred = values - values.mean()
    covariance = np.correlate(centred, centred, "full")[1000:1333]
    assert round(strongest_period(values)[0]) == 1 + covariance.argmax() == period


def test_random_numbers_are_uniform_and_refits_are_spread():
    counts, _ = np.histogram([uniform(i, 0) for i in range(10_000)], 10, (0, 1))
    assert np.abs(counts - 1000).max() < 100
    assert np.bincount([stagger(2000, signature) for signature in range(10_000)]).max() < 30
