"""The least z-normalised distance from a window to any stretch of a longer shape.

As in stumpy, two flat windows are 0 apart, and a flat window is `sqrt(m)` from any other.
"""

import math

import numpy as np

from stream_ad.kernels.jit import kernel, vector_kernel

_FLAT = 1e-5  # deviation of a stretch, in a shape of deviation 1, that is mere float32 rounding
_ROUNDING = 1e-14  # spread of float64 values, relative to their size, that is mere rounding


@kernel
def standardise(window: np.ndarray, out: np.ndarray) -> bool:
    """Z-normalise float64 values of any offset and size into float32. False, and zeros, if they are flat."""
    first, reach = window[0], 0.0
    for t in range(len(window)):
        reach = max(reach, abs(window[t] - first))
    lively = reach > _ROUNDING * abs(first) + 1e-300
    shrink = 1 / reach if lively else 0.0
    total = squares = 0.0
    for t in range(len(window)):
        offset = (window[t] - first) * shrink
        total += offset
        squares += offset * offset
    mean = total / len(window)
    scale = 1 / math.sqrt(squares / len(window) - mean * mean) if lively else 0.0
    for t in range(len(window)):
        out[t] = ((window[t] - first) * shrink - mean) * scale
    return lively


@kernel
def stretch_scales(shape: np.ndarray, m: int, out: np.ndarray) -> None:
    """1 over the deviation of each length-`m` stretch of a z-normalised shape; 0 where it is flat."""
    for start in range(len(shape) - m + 1):
        total = squares = 0.0
        for t in range(m):
            offset = np.float64(shape[start + t]) - shape[start]
            total += offset
            squares += offset * offset
        variance = squares / m - (total / m) ** 2
        out[start] = 1 / math.sqrt(variance) if variance > _FLAT * _FLAT else 0.0


@vector_kernel
def nearest_stretch(
    query: np.ndarray, shape: np.ndarray, scales: np.ndarray, dots: np.ndarray
) -> tuple[float, int]:
    """The distance from a standardised `query` to the nearest stretch of `shape`, and where that starts.

    All are float32. `scales` is from `stretch_scales`, and `dots` is scratch memory at least as long.
    """
    m = len(query)
    starts = len(shape) - m + 1
    for j in range(starts):
        dots[j] = 0
    for t in range(m):
        q = query[t]
        for j in range(starts):
            dots[j] += q * shape[t + j]
    best, likeness = 0, np.float32(-np.inf)
    for j in range(starts):
        candidate = (
            dots[j] * scales[j] if scales[j] else np.float32(m / 2)
        )  # sqrt(m) away, or 0 if both are flat
        if candidate > likeness:
            best, likeness = j, candidate
    # Taken from the dot product, a small distance would be lost to rounding.
    mean = squares = np.float32(0)
    for t in range(m):
        mean += shape[best + t] / np.float32(m)
    for t in range(m):
        difference = query[t] - (shape[best + t] - mean) * scales[best]
        squares += difference * difference
    return math.sqrt(squares), best
