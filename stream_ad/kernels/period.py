"""A series' period: the first strong, significant peak of its detrended autocorrelation."""

import math

import numpy as np

from stream_ad.kernels.jit import allocating_kernel, kernel, vector_kernel

_CYCLES = 3  # the fewest that show a rhythm
_NOISE_BOUND = 4.5  # white noise stays within this over the root of its length, at every lag
_WANDER_BOUND = 1.4  # a random walk stays within about this over the root of the number of cycles
_CLIP = 4.0  # mean absolute deviations, so that one outlier does not drown the rhythm
_ROUNDING = 1e-13  # what detrending an exact ramp leaves, relative to the values' size
_STRONG = 0.55  # the share of the highest peak at which a shorter period is preferred to it


@kernel
def _detrend(values: np.ndarray, out: np.ndarray) -> float:
    """Clipped departures from the best line, in units of their mean size, which is returned."""
    n = len(values)
    middle = (n - 1) / 2
    mean = slope = size = 0.0
    for t in range(n):
        mean += (values[t] - values[0]) / n
        slope += (values[t] - values[0]) * ((t - middle) * 12 / (n * (n * n - 1.0)))
    for t in range(n):
        size += abs(values[t] - values[0] - mean - slope * (t - middle)) / n
    if size <= _ROUNDING * (abs(values[0]) + abs(values[n - 1])) + 1e-300:
        return 0.0
    total = 0.0
    for t in range(n):
        out[t] = max(-_CLIP, min((values[t] - values[0] - mean - slope * (t - middle)) / size, _CLIP))
        total += out[t]
    for t in range(n):
        out[t] -= total / n
    return size


@vector_kernel
def _autocovariance(x: np.ndarray, out: np.ndarray) -> None:
    for lag in range(len(out)):
        later, total = x[lag:], np.float32(0)
        for t in range(len(later)):
            total += x[t] * later[t]
        out[lag] = total / len(later)


@allocating_kernel
def strongest_period(values: np.ndarray) -> tuple[float, float]:
    """The period of finite float64 values, and the size of that rhythm in their units; (0, 0) if none.

    The work is quadratic: give it a thousand values or so, and block means for longer periods.
    """
    n = len(values)
    x, covariance = np.empty(n, np.float32), np.empty(n // _CYCLES + 2, np.float32)
    size = _detrend(values, x) if n >= 4 * _CYCLES else 0.0
    if not size:
        return 0.0, 0.0
    _autocovariance(x, covariance)
    rises = np.empty(len(covariance))
    trough, highest = covariance[0], 0.0
    for lag in range(1, len(covariance) - 1):
        here = covariance[lag]
        trough = min(trough, here)
        chance = covariance[0] * max(_NOISE_BOUND / math.sqrt(n), _WANDER_BOUND * math.sqrt(lag / n))
        peak = covariance[lag - 1] < here >= covariance[lag + 1] and here - max(trough, 0) > chance
        rises[lag] = here - trough if peak else 0.0
        highest = max(highest, rises[lag])
    if not highest:
        return 0.0, 0.0
    first = 1
    while rises[first] < _STRONG * highest:
        first += 1
    best = first
    for lag in range(first, min(first + first // 3, len(covariance) - 1)):  # noise makes foothills
        if rises[lag] > rises[best]:
            best = lag
    before, top, after = covariance[best - 1], covariance[best], covariance[best + 1]
    return best + (after - before) / (2 * (2 * top - before - after)), size * math.sqrt(rises[best])
