"""k-Shape (Paparrizos and Gravano, 2015): clustering by shape, whatever the level, scale and phase.

Pieces and centroids are the rows of C-contiguous float32 arrays of one length. The shape-based distance,
SBD, is 1 minus the largest normalised cross-correlation. It is 0 between two flat rows, and 1 between a
flat row and any other. A piece with shift s lines up as `piece[t + s] ~ centroid[t]`.
"""

import math

import numpy as np

from stream_ad.kernels.fft import correlate, fill_twiddles, transform
from stream_ad.kernels.jit import allocating_kernel, kernel, vector_kernel
from stream_ad.kernels.lanes import CACHE_LINE, LANES, load, repeat, store, where_greater

# Power iteration starts close to its answer, so it runs out of steps only where no shape dominates.
_POWER_STEPS = 16
_SETTLED_CORRELATION = 1 - 1e-5
# Lets a flat centroid, with which nothing correlates, take the shape of its members.
_LEAST_PULL = 1e-3


@vector_kernel
def z_normalise(row: np.ndarray) -> None:
    """Give the row mean 0 and deviation 1. A flat row becomes zeros."""
    first = np.float64(row[0])
    total = squares = 0.0
    for t in range(len(row)):
        total += row[t] - first
        squares += (row[t] - first) * (row[t] - first)
    mean = total / len(row)
    variance = squares / len(row) - mean * mean
    scale = 1 / math.sqrt(variance) if variance > 0 else 0.0
    for t in range(len(row)):
        row[t] = (row[t] - first - mean) * scale


@kernel
def _is_flat(row: np.ndarray) -> bool:
    t = 0
    while t < len(row) and row[t] == 0:
        t += 1
    return t == len(row)


@kernel
def _fill_tile(rows: np.ndarray, start: int, stop: int, tile: np.ndarray) -> None:
    """Lay `rows[start:stop]` down the real parts of the columns, then down the imaginary parts."""
    for i in range(len(tile)):
        store(tile, i, repeat(0.0))
    for i in range(stop - start):
        for t in range(rows.shape[1]):
            tile[2 * t + i // LANES, i % LANES] = rows[start + i, t]


@kernel
def _find_peaks(correlations: np.ndarray, length: int, peaks: np.ndarray) -> None:
    """Put the highest real and imaginary part of each column in `peaks[:2]`, and their lags below."""
    wrap = len(correlations) - 1
    for part in range(2):
        best, best_lag = load(correlations, part), repeat(0.0)
        for lag in range(1 - length, length):
            value = load(correlations, (2 * lag + part) & wrap)
            best_lag = where_greater(value, best, repeat(lag), best_lag)
            best = where_greater(value, best, value, best)
        store(peaks, part, best)
        store(peaks, 2 + part, best_lag)


@allocating_kernel
def nearest_shapes(
    pieces: np.ndarray, centroids: np.ndarray, labels: np.ndarray, distances: np.ndarray, shifts: np.ndarray
) -> None:
    """Find each piece's nearest centroid (int32), its SBD (float32) and its shift (int32).

    The rows must be z-normalised already.
    """
    count, length = pieces.shape
    size = 2
    while size < 2 * length:
        size *= 2
    rows = 2 * size
    memory = np.empty((3 * rows + 5) * LANES + size, np.float32)
    skip = (-np.int64(memory.ctypes.data) % CACHE_LINE) // memory.itemsize
    end = skip + (3 * rows + 4) * LANES
    tiles, twiddles = memory[skip:end].reshape(3 * rows + 4, LANES), memory[end : end + size]
    shapes, spectra = tiles[:rows], tiles[rows : 2 * rows]
    correlations, peaks = tiles[2 * rows : 3 * rows], tiles[3 * rows :]
    fill_twiddles(twiddles)

    for start in range(0, count, 2 * LANES):
        stop = start + 2 * LANES if start + 2 * LANES < count else count
        _fill_tile(pieces, start, stop, spectra)
        transform(spectra, twiddles)
        for c in range(len(centroids)):
            if c % LANES == 0 and (start == 0 or len(centroids) > LANES):
                _fill_tile(centroids, c, c + LANES if c + LANES < len(centroids) else len(centroids), shapes)
                transform(shapes, twiddles)
            correlate(spectra, shapes, c % LANES, twiddles, correlations)
            _find_peaks(correlations, length, peaks)
            for i in range(start, stop):
                part, lane = (i - start) // LANES, i % LANES
                distance, shift = 1 - peaks[part, lane] / (size * length), peaks[2 + part, lane]
                if _is_flat(pieces[i]):
                    distance, shift = 0.0 if _is_flat(centroids[c]) else 1.0, 0.0
                narrowed = np.float32(distance if distance > 0 else 0.0)
                if c == 0 or narrowed < distances[i]:
                    labels[i], distances[i], shifts[i] = c, narrowed, shift


@vector_kernel
def _pull(piece: np.ndarray, shift: int, centroid: np.ndarray, total: np.ndarray) -> None:
    """Add the aligned piece to `total`, weighted by its dot product with the centroid."""
    # Unsigned indices spare the test for negative ones, which would stop vectorisation.
    source, target = np.uint64(shift if shift > 0 else 0), np.uint64(0 if shift > 0 else -shift)
    overlap = np.uint64(len(piece)) - source - target
    weight = np.float32(_LEAST_PULL)
    for t in range(overlap):
        weight += piece[source + t] * centroid[target + t]
    for t in range(overlap):
        total[target + t] += weight * piece[source + t]


@vector_kernel
def _move_to(centroid: np.ndarray, shape: np.ndarray) -> np.float32:
    """Overwrite the centroid, clear `shape`, and return how well the two were correlated."""
    product = np.float32(0)
    for t in range(len(shape)):
        product += centroid[t] * shape[t]
        centroid[t], shape[t] = shape[t], 0
    return product / len(shape)


@allocating_kernel
def kshape(
    pieces: np.ndarray,
    centroids: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
    shifts: np.ndarray,
    max_iter: int,
    tol: float,
) -> int:
    """Cluster the pieces, starting from the given centroids, and return how many clusters have members.

    Those clusters come first in `centroids`. Both arrays are z-normalised in place, and the other three
    are filled as by `nearest_shapes`. It stops once the mean squared SBD falls by no more than `tol`.
    """
    for i in range(len(pieces)):
        z_normalise(pieces[i])
    for c in range(len(centroids)):
        z_normalise(centroids[c])
    shape = np.empty(pieces.shape[1], np.float32)
    for t in range(len(shape)):
        shape[t] = 0
    clusters, previous = len(centroids), math.inf

    for iteration in range(max_iter + 1):
        nearest_shapes(pieces, centroids[:clusters], labels, distances, shifts)
        clusters = _drop_empty(centroids[:clusters], labels[: len(pieces)])
        inertia = 0.0
        for i in range(len(pieces)):
            inertia += distances[i] * distances[i] / len(pieces)
        if iteration == max_iter or previous - inertia <= tol:
            break
        previous = inertia

        # A centroid is the top eigenvector of its aligned members' scatter, found by power iteration.
        for c in range(clusters):
            for _ in range(_POWER_STEPS):
                for i in range(len(pieces)):
                    if labels[i] == c:
                        _pull(pieces[i], shifts[i], centroids[c], shape)
                z_normalise(shape)
                if _move_to(centroids[c], shape) > _SETTLED_CORRELATION:
                    break
    return clusters


@kernel
def _drop_empty(centroids: np.ndarray, labels: np.ndarray) -> int:
    """Move the centroids that have members to the front, relabel to match, and count them."""
    kept = 0
    for c in range(len(centroids)):
        members = 0
        for i in range(len(labels)):
            if labels[i] == c:
                labels[i] = kept
                members += 1
        if members:
            for t in range(centroids.shape[1]):
                centroids[kept, t] = centroids[c, t]
            kept += 1
    return kept
