"""The least z-normalised distance to a stretch, against stumpy."""

import numpy as np
import pytest
import stumpy

from stream_ad.kernels.sliding import index_stretches, nearest_stretch, padded, standardise


def distance(window, shape):
    indexed, query = np.zeros((3, padded(len(shape))), np.float32), np.empty(len(window), np.float32)
    standardise(shape, indexed[0, : len(shape)])
    index_stretches(indexed, len(shape), len(window))
    return nearest_stretch(query, standardise(window, query), indexed, len(shape))


@pytest.mark.parametrize(("m", "length"), [(4, 4), (10, 73), (32, 128), (100, 400)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-100, 0), (1e100, 0), (1, 1e9)])
def test_it_equals_stumpy_in_any_units(m, length, scale, offset):
    rng = np.random.default_rng(m)
    window, shape = rng.normal(size=m).cumsum(), rng.normal(size=length).cumsum()
    assert distance(window * scale + offset, shape) == pytest.approx(
        stumpy.mass(window, shape).min(), abs=1e-3
    )


@pytest.mark.parametrize("flat_window", [False, True])
@pytest.mark.parametrize("flat_stretch", [0, 30, 64])
def test_flat_windows_are_as_in_stumpy(flat_window, flat_stretch):
    rng = np.random.default_rng(0)
    window, shape = np.full(16, 2.0) if flat_window else rng.normal(size=16), rng.normal(size=64)
    shape[:flat_stretch] = 0.5
    assert distance(window, shape) == pytest.approx(stumpy.mass(window, shape).min(), abs=1e-3)


def test_a_stretch_is_no_distance_from_itself():
    shape = np.random.default_rng(0).normal(size=200)
    assert distance(3 * shape[60:110] + 7, shape) == 0
