"""The value that a field is expected to take next: its recent level, plus its rhythm where that helps."""

import numpy as np

from stream_ad.detectors.history import recall
from stream_ad.kernels.jit import Record, kernel

_LEVEL_RATE = 1 / 4
_ERROR_HORIZON = 256
_CLIP = 3.0  # typical errors by which one value may pull, so that an anomaly does not become the expectation

FORECAST = np.dtype([("count", "i8"), ("level", "f8", 2), ("error", "f8", 2)])
"""Two rivals: the first ignores the period, and the second's level is an offset from earlier periods."""


@kernel
def seasonal(history: Record) -> float:
    """The median of the values one, two and three periods ago, which one odd period cannot move."""
    if not history.period:
        return 0.0
    a = recall(history, int(history.period + 0.5))
    b = recall(history, int(2 * history.period + 0.5))
    c = recall(history, min(int(3 * history.period + 0.5), history.count))
    return max(min(a, b), min(max(a, b), c))


@kernel
def expect(forecast: Record, history: Record) -> float:
    if not forecast.count:
        return np.nan
    if history.period and forecast.error[1] < forecast.error[0]:
        return seasonal(history) + forecast.level[1]
    return forecast.level[0]


@kernel
def correct(forecast: Record, history: Record, value: float) -> None:
    """Learn from `value`, before it enters the history."""
    if not forecast.count:
        forecast.level[0] = value
    forecast.count += 1
    for rival in range(2 if history.period else 1):
        miss = value - forecast.level[rival] - (seasonal(history) if rival else 0.0)
        limit = _CLIP * forecast.error[rival]
        if limit and forecast.count > 8:
            miss = max(-limit, min(miss, limit))
        forecast.level[rival] += _LEVEL_RATE * miss
        forecast.error[rival] += (abs(miss) - forecast.error[rival]) / min(forecast.count, _ERROR_HORIZON)
    if not history.period:
        forecast.error[1] = forecast.error[0]
