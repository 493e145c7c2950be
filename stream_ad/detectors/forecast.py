"""The value that a field is expected to take next: its recent level, or its rhythm where that does better.

There are four guesses: a level alone, and the value one, two and three periods ago plus an offset. The
rhythm is the median of those three, so neither an odd period nor an old step comes back as an echo.
"""

import math

import numpy as np

from stream_ad.detectors.history import recall
from stream_ad.kernels.jit import Record, kernel

_GUESSES = 4
_RATE, _CLIPPED_RATE = 1 / 4, 1 / 16  # at which an offset follows a miss
_CLIP = 3.0  # usual misses by which one value may pull, so that an anomaly does not become the expectation
_LASTING = 64  # clipped misses in a row, or half a period of them, after which an offset jumps
_ERROR_HORIZON = 256

_GUESS = np.dtype([("offset", "f8"), ("error", "f8"), ("clipped", "i8")])
FORECAST = np.dtype([("count", "i8"), ("rhythm_error", "f8"), ("guesses", _GUESS, _GUESSES)])


@kernel
def _guess(forecast: Record, history: Record, periods: int) -> float:
    age = min(int(periods * history.period + 0.5), history.count)
    return forecast.guesses[periods].offset + (recall(history, age) if age else 0.0)


@kernel
def _rhythm(forecast: Record, history: Record) -> float:
    one = np.int64(1)  # not a literal, for each of which numba would compile `_guess` again
    a, b = _guess(forecast, history, one), _guess(forecast, history, 2 * one)
    return max(min(a, b), min(max(a, b), _guess(forecast, history, 3 * one)))


@kernel
def expect(forecast: Record, history: Record) -> float:
    if not forecast.count:
        return np.nan
    level = forecast.guesses[0]
    return (
        _rhythm(forecast, history) if history.period and forecast.rhythm_error < level.error else level.offset
    )


@kernel
def correct(forecast: Record, history: Record, value: float) -> None:
    """Learn from `value`, before it enters the history."""
    level = forecast.guesses[0]
    if not forecast.count:
        level.offset = value
    forecast.count += 1
    share = 1 / min(forecast.count, _ERROR_HORIZON)
    if history.period:
        size = min(abs(value - _rhythm(forecast, history)), _CLIP * level.error)
        forecast.rhythm_error += share * (size - forecast.rhythm_error)
    for periods in range(_GUESSES if history.period else 1):
        guess, miss = forecast.guesses[periods], value - _guess(forecast, history, periods)
        limit = _CLIP * guess.error if guess.error and forecast.count > 8 else np.inf
        guess.clipped = guess.clipped + 1 if abs(miss) > limit else 0
        if guess.clipped > (min(_LASTING, history.period / 2) if periods else _LASTING):
            guess.offset += miss
        else:
            guess.offset += _CLIPPED_RATE * math.copysign(limit, miss) if guess.clipped else _RATE * miss
        guess.error += share * (min(abs(miss), limit) - guess.error)
    if not history.period:
        for periods in range(1, _GUESSES):
            forecast.rhythm_error = forecast.guesses[periods].error = level.error
