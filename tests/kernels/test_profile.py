import numpy as np
import pytest
import stumpy
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from stream_ad.kernels.profile import distance_profile


def naive_profile(series, shape, m):
    def normalised(values):
        windows = sliding_window_view(values, m)
        windows = windows - windows[:, :1]
        windows -= windows.mean(axis=1, keepdims=True)
        spread = windows.std(axis=1, keepdims=True)
        return windows / np.where(spread > 0, spread, 1)

    return cdist(normalised(series), normalised(shape)).min(axis=1)


def walk(length, seed):
    return np.random.default_rng(seed).normal(size=length).cumsum()


@pytest.mark.parametrize(("length", "shape", "m"), [(3, 3, 3), (50, 10, 10), (10, 40, 10), (2000, 148, 37)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e9), (1e-100, 0), (1e100, 0)])
def test_it_equals_the_definition(length, shape, m, scale, offset):
    series, shape = walk(length, 0) * scale + offset, zscore(walk(shape, 1))
    np.testing.assert_allclose(distance_profile(series, shape, m), naive_profile(series, shape, m), atol=1e-6)


@pytest.mark.parametrize("absurd", [1e3, 1e6, 1e12, 1e150])
def test_a_huge_value_leaves_no_trace(absurd):
    series, shape = walk(500, 0), zscore(walk(80, 1))
    series[100] = absurd
    np.testing.assert_allclose(
        distance_profile(series, shape, 20), naive_profile(series, shape, 20), atol=1e-6
    )


@pytest.mark.parametrize("flat_in_shape", [0, 30])
def test_flat_stretches_are_as_in_stumpy(flat_in_shape):
    series, shape = walk(400, 0), walk(80, 1)
    series[100:160], shape[10 : 10 + flat_in_shape] = 0.1, 2
    expected = [stumpy.mass(window, shape).min() for window in sliding_window_view(series, 20)]
    np.testing.assert_allclose(distance_profile(series, zscore(shape), 20), expected, atol=1e-5)
