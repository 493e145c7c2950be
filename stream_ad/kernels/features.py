"""Ways to sum up a window of float64 values in a few float32 numbers, oldest first.

Shape, roughness and bending grow with the square root of size. Variation grows with size in most
series, and without the root the liveliest stretches would decide every comparison.
"""

import math

import numpy as np

from stream_ad.kernels.jit import kernel, vector_kernel
from stream_ad.kernels.scaling import soften

LEVEL, SHAPE, ROUGHNESS, BENDING, ENVELOPE = range(5)
_KNEE = 1e9  # float32 can square and sum anything softened beyond this


@vector_kernel
def _block_means(window: np.ndarray, origin: float, out: np.ndarray) -> None:
    """Means of equal blocks, less `origin`. Each reaches half a block back, which eases misalignment."""
    block = len(window) // len(out)
    if block == 1:
        for j in range(len(out)):
            out[j] = window[j] - origin
        return
    start, share = np.uint64(0), 1 / block
    for j in range(len(out)):
        stop, total = np.uint64((j + 1) * block), 0.0
        for t in range(start, stop):
            total += window[t] - origin
        out[j] = total * share
        start, share = stop - np.uint64(block // 2), 1 / (block + block // 2)


@vector_kernel
def _shape(window: np.ndarray, unit: float, out: np.ndarray) -> None:
    """Block means less their mean."""
    _block_means(window, window[0], out)
    total = squares = 0.0
    for j in range(len(out)):
        total += out[j]
    for j in range(len(out)):
        out[j] -= total / len(out)
        squares += out[j] * out[j]
    gain = math.sqrt(unit / math.sqrt(squares)) if squares > 1e-300 else 0.0
    for j in range(len(out)):
        out[j] *= gain


@vector_kernel
def _roughness(window: np.ndarray, bend: float, unit: float, steps: np.ndarray, out: np.ndarray) -> None:
    """Block means of the size of each step or, with `bend` 1, of its change from the step before."""
    for t in range(len(window) - 2):
        steps[t + 2] = abs(window[t + 2] - window[t + 1] - bend * (window[t + 1] - window[t]))
    steps[0] = steps[1] = steps[2]
    _block_means(steps, 0.0, out)
    for j in range(len(out)):
        out[j] = math.sqrt(out[j] * unit)


@kernel
def _envelope(window: np.ndarray, origin: float, out: np.ndarray) -> None:
    """Each block's lowest and highest value."""
    block = 2 * len(window) // len(out)
    for j in range(len(out) // 2):
        part = window[j * block : (j + 1) * block]
        low = high = part[0]
        for t in range(block):
            low, high = part[t] if part[t] < low else low, part[t] if part[t] > high else high
        out[2 * j], out[2 * j + 1] = low - origin, high - origin


@kernel
def describe(
    kind: int,
    window: np.ndarray,
    origin: float,
    unit: float,
    emphasis: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with a window's features, in `unit`s, times `emphasis`. `work` is two float64 rows."""
    features = work[0, : len(out)]
    if kind == LEVEL:
        _block_means(window, origin, features)
    elif kind == SHAPE:
        _shape(window, unit, features)
    elif kind == ENVELOPE:
        _envelope(window, origin, features)
    else:
        _roughness(window, 1.0 * (kind == BENDING), unit, work[1, : len(window)], features)
    shrink = 1 / unit
    for j in range(len(out)):
        out[j] = soften(features[j] * shrink, _KNEE) * emphasis[j]
