"""KCM's bandwidth: the one that best rebuilds each reference row from the others."""

import math

import numpy as np

from stream_ad.kernels.jit import kernel
from stream_ad.kernels.kcm import gaussian_weights, least, squared_distances, weighted_residual

GRID = 21  # log-spaced candidates, from a tenth of the pilot bandwidth to ten times it
_STEP = 100 ** (1 / (GRID - 1))


@kernel
def pilot_bandwidth(count: int, features: int, typical_distance: float) -> float:
    """The middle of the grid: Silverman's factor on the typical distance between two rows."""
    return math.sqrt((4 / ((features + 2) * count)) ** (1 / (features + 4)) * typical_distance)


@kernel
def leave_one_out(
    reference: np.ndarray, count: int, stride: int, bandwidth: float, work: np.ndarray, errors: np.ndarray
) -> None:
    """The summed residual of every `stride`-th row against the others, on the grid from `bandwidth` up.

    `work` is (4, max(capacity, features)) float32.
    """
    distances, weights, query, residual = work[0], work[1], work[2], work[3]
    for b in range(len(errors)):
        errors[b] = 0
    for probe in range(0, count, stride):
        for j in range(len(reference)):
            query[j] = reference[j, probe]
        squared_distances(reference, count, query, distances)
        distances[probe] = np.inf
        nearest, candidate = least(distances, count), bandwidth
        for b in range(len(errors)):
            total = gaussian_weights(distances, count, nearest, candidate, weights)
            # Norms rather than their squares, so that one outlier cannot decide.
            errors[b] += math.sqrt(weighted_residual(reference, count, query, weights, total, residual))
            candidate *= _STEP


@kernel
def fit_bandwidth(
    reference: np.ndarray, count: int, stride: int, work: np.ndarray, errors: np.ndarray
) -> tuple[float, float]:
    """The best bandwidth for standardised rows, and its error. `errors` holds `GRID` float64 values."""
    features = len(reference)
    smallest = pilot_bandwidth(count, features, math.sqrt(2 * features)) / 10
    leave_one_out(reference, count, stride, smallest, work, errors[:GRID])
    best = 0
    for b in range(GRID):
        best = b if errors[b] < errors[best] else best
    return smallest * _STEP ** float(best), errors[best]
