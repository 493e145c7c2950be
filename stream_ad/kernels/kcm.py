"""Kernel Contraction Matching: how far a query lies from the kernel-weighted mean of reference rows.

A reference set is float32 and column-major, (features, capacity), so that every loop runs along
contiguous rows. Its first `count` rows are in use. Centre values in float64 before narrowing them.
"""

import math

import numpy as np

from stream_ad.kernels.jit import kernel, vector_kernel
from stream_ad.kernels.lanes import LANES, load, repeat, store

BLOCK = 4 * LANES
"""A capacity is a multiple of this: four sums are kept going at once, to hide the latency of each."""

_LOG2_E = math.log2(math.e)
_LEAST_EXPONENT = np.float32(-60)  # far below rounding error, and far above the slow denormal range
_EXP2_SERIES = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in range(7))


@kernel
def squared_distances(reference: np.ndarray, count: int, query: np.ndarray, out: np.ndarray) -> None:
    """Squared Euclidean distance from `query` to each row, up to the next multiple of `BLOCK`."""
    stride = reference.shape[1] // LANES
    for tile in range(0, (count + LANES - 1) // LANES, 4):
        a = b = c = d = repeat(0.0)
        for j in range(len(reference)):
            q, i = repeat(query[j]), j * stride + tile
            to_a, to_b = load(reference, i) - q, load(reference, i + 1) - q
            to_c, to_d = load(reference, i + 2) - q, load(reference, i + 3) - q
            a, b, c, d = a + to_a * to_a, b + to_b * to_b, c + to_c * to_c, d + to_d * to_d
        store(out, tile, a)
        store(out, tile + 1, b)
        store(out, tile + 2, c)
        store(out, tile + 3, d)


@vector_kernel
def least(distances: np.ndarray, count: int) -> np.float32:
    """The smallest of non-negative float32 values. Their bits order alike, and that loop vectorises."""
    bits = np.float32(np.inf).view(np.int32)
    for i in range(count):
        bits = min(bits, np.float32(distances[i]).view(np.int32))
    return np.int32(bits).view(np.float32)


@vector_kernel
def gaussian_weights(
    distances: np.ndarray, count: int, nearest: float, bandwidth: float, out: np.ndarray
) -> np.float32:
    """`exp(-(distances - nearest) / 2h²)` and its sum. The nearest row weighs 1, so it cannot underflow."""
    rate = np.float32(-min(_LOG2_E / (2 * bandwidth * bandwidth), 1e30))
    shift = np.float32(nearest)
    c0, c1, c2, c3, c4, c5, c6 = _EXP2_SERIES
    total = np.float32(0)
    for i in range(count):
        exponent = (distances[i] - shift) * rate
        exponent = exponent if exponent > _LEAST_EXPONENT else _LEAST_EXPONENT
        whole = np.floor(exponent + np.float32(0.5))
        f = exponent - whole
        power_of_two = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
        weight = power_of_two * (c0 + f * (c1 + f * (c2 + f * (c3 + f * (c4 + f * (c5 + f * c6))))))
        out[i] = weight
        total += weight
    return total


@vector_kernel
def weighted_residual(
    reference: np.ndarray, count: int, query: np.ndarray, weights: np.ndarray, total: float, out: np.ndarray
) -> float:
    """`query` minus the weighted mean of the rows, and the squared norm of that."""
    squared_norm = 0.0
    for j in range(len(reference)):
        q, pull = query[j], np.float32(0)
        for i in range(count):
            pull += weights[i] * (q - reference[j, i])
        out[j] = pull / total
        squared_norm += np.float64(out[j]) ** 2
    return squared_norm
