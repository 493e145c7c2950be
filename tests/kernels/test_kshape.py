import numpy as np
import pytest
from tslearn.clustering import KShape

from stream_ad.kernels.kshape import kshape, nearest_shapes, z_normalise


def naive_z(rows):
    rows = np.asarray(rows, float)
    return (rows - rows.mean(axis=-1, keepdims=True)) / rows.std(axis=-1, keepdims=True)


def naive_nearest(pieces, centroids):
    length = pieces.shape[1]
    ncc = np.array([[np.correlate(piece, c, "full") / length for c in centroids] for piece in pieces])
    labels = ncc.max(axis=2).argmax(axis=1)
    best = ncc[np.arange(len(pieces)), labels]
    return labels, 1 - best.max(axis=1), best.argmax(axis=1) - (length - 1)


def naive_centroid(members, shifts):
    length = members.shape[1]
    aligned = np.array(
        [np.pad(m, length)[length + s :][:length] for m, s in zip(members, shifts, strict=True)]
    )
    aligned -= aligned.mean(axis=1, keepdims=True)
    top = np.linalg.eigh(aligned.T @ aligned)[1][:, -1]
    return naive_z(top * np.sign(aligned.sum(axis=0) @ top))


def outputs(count):
    return np.empty(count, np.int32), np.empty(count, np.float32), np.empty(count, np.int32)


def cluster(pieces, starts, max_iter=100):
    pieces = np.array(pieces, np.float32)
    centroids, out = pieces[starts], outputs(len(pieces))
    count = kshape(pieces, centroids, *out, max_iter, 1e-6)
    return centroids[:count], *out


def three_kinds(count=60, length=96):
    rng = np.random.default_rng(0)
    periods = np.array([11, 19, 37])[np.arange(count) % 3, None]
    waves = np.sin(2 * np.pi * (np.arange(length) / periods + rng.random((count, 1))))
    return waves + 0.2 * rng.normal(size=waves.shape)


@pytest.mark.parametrize(
    ("count", "length", "shapes"),
    [(1, 3, 1), (5, 8, 3), (32, 64, 6), (33, 65, 16), (70, 100, 35), (3, 5000, 2)],
)
def test_nearest_shapes_equal_direct_correlation(count, length, shapes):
    rng = np.random.default_rng(length)
    pieces, centroids = (naive_z(rng.normal(size=(n, length))) for n in (count, shapes))
    labels, distances, shifts = out = outputs(count)
    nearest_shapes(pieces.astype(np.float32), centroids.astype(np.float32), *out)
    expected = naive_nearest(pieces, centroids)
    np.testing.assert_array_equal(labels, expected[0])
    np.testing.assert_allclose(distances, expected[1], atol=1e-5)
    np.testing.assert_array_equal(shifts, expected[2])


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e4), (1e30, 0), (1e-30, 0)])
def test_z_normalise_ignores_units(scale, offset):
    row = (np.random.default_rng(0).normal(size=50) * scale + offset).astype(np.float32)
    expected = naive_z(row)
    z_normalise(row)
    np.testing.assert_allclose(row, expected, atol=1e-5)


def test_a_centroid_is_the_top_eigenvector_of_its_aligned_members():
    pieces = naive_z(three_kinds())
    labels, _, shifts = naive_nearest(pieces, pieces[:3])
    expected = [naive_centroid(pieces[labels == c], shifts[labels == c]) for c in range(3)]
    np.testing.assert_allclose(cluster(pieces, [0, 1, 2], max_iter=1)[0], expected, atol=2e-3)


@pytest.mark.parametrize("iterations", [1, 2])
def test_iterations_equal_tslearn(iterations):
    pieces = naive_z(three_kinds())
    centroids, labels, distances, _ = cluster(pieces, [0, 1, 2], iterations)
    oracle = KShape(3, max_iter=iterations, init=pieces[:3, :, None]).fit(pieces)
    np.testing.assert_array_equal(labels, oracle.labels_)
    np.testing.assert_allclose(centroids, oracle.cluster_centers_[..., 0], atol=2e-3)
    assert np.mean(distances**2) == pytest.approx(oracle.inertia_, rel=1e-3)


def test_it_recovers_from_a_poor_start():
    labels = cluster(three_kinds(), [0, 1, 4])[1].reshape(-1, 3)
    assert (labels[:, 0] == labels[0, 0]).all()
    assert labels[0, 0] not in labels[:, 1]


@pytest.mark.parametrize("piece", [np.full(64, 0.1), np.sin(np.arange(64) * np.pi / 8)], ids=["flat", "sine"])
def test_identical_pieces_make_one_cluster(piece):
    centroids, labels, distances, shifts = cluster([piece] * 40, list(range(6)))
    assert len(centroids) == 1
    assert not labels.any()
    assert not shifts.any()
    assert distances.max() < 1e-5


def test_fewer_pieces_than_clusters_get_one_each():
    centroids, labels, distances, _ = cluster(three_kinds(2), [0, 0, 1, 1, 0, 1])
    assert len(centroids) == 2
    assert labels.tolist() == [0, 1]
    assert distances.max() < 1e-5


def test_flat_pieces_keep_to_a_flat_centroid():
    pieces = three_kinds(40)
    pieces[::4] = 7
    centroids, labels, distances, _ = cluster(pieces, [1, 2, 3, 0])
    np.testing.assert_array_equal(labels == 3, np.arange(40) % 4 == 0)
    assert not centroids[3].any()
    assert not distances[::4].any()


def test_a_flat_start_takes_the_shape_of_its_members():
    wave = np.sin(np.arange(64) / 3)
    centroids = cluster([np.zeros(64), wave, wave], [0])[0]
    np.testing.assert_allclose(centroids[0], naive_z(wave), atol=1e-4)
