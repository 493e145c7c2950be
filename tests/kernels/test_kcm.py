"""The KCM kernels against plain NumPy, and against kar-kcm."""

import numpy as np
import pytest
from karkcm import KCM as ReferenceKCM

import stream_ad
from stream_ad.kernels.bandwidth import GRID, fit_bandwidth, pilot_bandwidth
from stream_ad.kernels.kcm import BLOCK, gaussian_weights, least, squared_distances, weighted_residual


def naive_residual(rows, query, bandwidth):
    squared = ((rows - query) ** 2).sum(axis=1)
    weights = np.exp(-(squared - squared.min()) / (2 * bandwidth**2))
    return query - weights @ rows / weights.sum()


def column_major(rows):
    reference = np.zeros((rows.shape[1], -(-len(rows) // BLOCK) * BLOCK), np.float32)
    reference[:, : len(rows)] = rows.T
    return reference


def residual(rows, query, bandwidth):
    reference, count, query = column_major(rows), len(rows), query.astype(np.float32)
    distances, weights = np.empty((2, reference.shape[1]), np.float32)
    out = np.empty_like(query)
    squared_distances(reference, count, query, distances)
    total = gaussian_weights(distances, count, least(distances, count), bandwidth, weights)
    assert weighted_residual(reference, count, query, weights, total, out) == pytest.approx(
        out @ out, rel=1e-5
    )
    return out


@pytest.mark.parametrize(("count", "features"), [(1, 1), (17, 3), (64, 16), (500, 37)])
@pytest.mark.parametrize("bandwidth", [0.2, 1.0, 30.0])
@pytest.mark.parametrize("remoteness", [1, 100])
def test_the_residual_equals_the_formula_near_and_far(count, features, bandwidth, remoteness):
    rng = np.random.default_rng(count)
    rows, query = rng.normal(size=(count, features)), remoteness * rng.normal(size=features)
    expected = naive_residual(rows, query, bandwidth)
    np.testing.assert_allclose(residual(rows, query, bandwidth), expected, atol=1e-3 * remoteness)


def test_the_bandwidth_is_the_best_of_the_grid():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 6, 100)
    rows = np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.05, (100, 2))
    grid = pilot_bandwidth(100, 2, 2.0) * np.geomspace(0.1, 10, GRID)
    errors = [
        sum(np.linalg.norm(naive_residual(np.delete(rows, i, axis=0), rows[i], h)) for i in range(0, 100, 3))
        for h in grid
    ]
    chosen = fit_bandwidth(column_major(rows), 100, 3, np.empty((4, 128), np.float32), np.empty(GRID))
    assert chosen == pytest.approx((grid[np.argmin(errors)], min(errors)), rel=1e-4)


def test_the_streaming_detector_expects_what_kar_kcm_reconstructs():
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(300, 5)), rng.normal(size=(20, 5))
    reference = ReferenceKCM(bandwidth=0.8).fit(rows)
    detector = stream_ad.KCM.from_reference(rows, np.zeros(5), np.ones(5), 0.8)
    expected = [list(detector.expected_one(dict(enumerate(query))).values()) for query in queries]
    np.testing.assert_allclose(expected, reference.reconstruct(queries), atol=1e-4)
