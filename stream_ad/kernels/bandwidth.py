"""KCM's bandwidth: the one that best rebuilds each reference row from the others."""

import math

import numpy as np

from stream_ad.kernels.jit import allocating_kernel, kernel
from stream_ad.kernels.kcm import gaussian_weights, least, squared_distances, weighted_residual

_GRID = 21  # log-spaced candidates, from a tenth of the pilot bandwidth to ten times it


@allocating_kernel
def leave_one_out_errors(
    reference: np.ndarray, count: int, stride: int, bandwidths: np.ndarray
) -> np.ndarray:
    """Squared residual of every `stride`-th row against the other rows: (bandwidths, rows)."""
    features = len(reference)
    errors = np.empty((len(bandwidths), (count + stride - 1) // stride))
    work, vectors = np.empty((2, count), np.float32), np.empty((2, features), np.float32)
    distances, weights, query, residual = work[0], work[1], vectors[0], vectors[1]
    for probe in range(errors.shape[1]):
        for j in range(features):
            query[j] = reference[j, probe * stride]
        squared_distances(reference, count, query, distances)
        distances[probe * stride] = np.inf
        nearest = least(distances, count)
        for b in range(len(bandwidths)):
            total = gaussian_weights(distances, count, nearest, bandwidths[b], weights)
            errors[b, probe] = weighted_residual(reference, count, query, weights, total, residual)
    return errors


@kernel
def pilot_bandwidth(count: int, features: int, typical_distance: float) -> float:
    """The middle of the grid: Silverman's factor on the typical distance between two rows."""
    return math.sqrt((4 / ((features + 2) * count)) ** (1 / (features + 4)) * typical_distance)


@allocating_kernel
def fit_bandwidth(reference: np.ndarray, count: int, stride: int) -> float:
    """The best bandwidth for standardised rows, two of which lie about `sqrt(2 * features)` apart."""
    features = len(reference)
    pilot = pilot_bandwidth(count, features, math.sqrt(2 * features))
    grid = np.empty(_GRID)
    for b in range(_GRID):
        grid[b] = pilot * 10 ** (2 * b / (_GRID - 1) - 1)
    errors = leave_one_out_errors(reference, count, stride, grid)
    best, least_error = pilot, np.inf
    for b in range(_GRID):
        error = 0.0
        for probe in range(errors.shape[1]):
            error += math.sqrt(errors[b, probe])  # norms, so that one outlier cannot decide
        if error < least_error:
            best, least_error = grid[b], error
    return best
