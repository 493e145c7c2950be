"""Ways to sum up a window of float64 values in a few float32 numbers, oldest first.

Each works in the field's `unit`, and takes a square root of size: variation grows with size in most
series, and without the root the largest stretches would decide every comparison.
"""

import math

import numpy as np

from stream_ad.kernels.jit import kernel, vector_kernel
from stream_ad.kernels.scaling import soften

LEVEL, SHAPE, ROUGHNESS, BENDING, ENVELOPE = range(5)
_KNEE = 1e9  # float32 can square and sum anything softened beyond this


@vector_kernel
def block_means(window: np.ndarray, origin: float, out: np.ndarray) -> None:
    """Means of equal blocks, less `origin`. Each reaches half a block back, which eases misalignment."""
    block = len(window) // len(out)
    for j in range(len(out)):
        start = j * block - (block // 2 if j else 0)
        part, total = window[start : (j + 1) * block], 0.0
        for t in range(len(part)):
            total += part[t] - origin
        out[j] = total / len(part)


@kernel
def describe(
    kind: int, window: np.ndarray, origin: float, unit: float, work: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with the features of a window; `work` is (2, len(window)) float64."""
    n, span = len(out), len(window)
    raw, steps = work[0, :n], work[1, :span]
    if kind == LEVEL:
        block_means(window, origin, raw)
    elif kind == SHAPE:
        block_means(window, window[0], raw)
        mean = size = 0.0
        for j in range(n):
            mean += raw[j] / n
        for j in range(n):
            raw[j] -= mean
            size += raw[j] * raw[j]
        gain = math.sqrt(unit / math.sqrt(size)) if size > 1e-300 else 0.0
        for j in range(n):
            raw[j] *= gain
    elif kind == ENVELOPE:
        block = 2 * span // n
        for j in range(n // 2):
            low = high = window[j * block]
            for t in range(j * block, (j + 1) * block):
                low, high = min(low, window[t]), max(high, window[t])
            raw[2 * j], raw[2 * j + 1] = low - origin, high - origin
    else:
        for t in range(span - 2):
            step = window[t + 2] - window[t + 1]
            steps[t + 2] = abs(step - (window[t + 1] - window[t]) if kind == BENDING else step)
        steps[0] = steps[1] = steps[2]
        block_means(steps, 0.0, raw)
        for j in range(n):
            raw[j] = math.sqrt(raw[j] * unit)
    for j in range(n):
        out[j] = soften(raw[j] / unit, _KNEE)
