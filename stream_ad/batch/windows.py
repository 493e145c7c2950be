"""The length of a window: the series' period, or what one of four published rules makes of it.

Each rule takes a series that is not flat, and gives None if it finds no length.
"""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.signal import argrelmin, correlate, find_peaks

from stream_ad.errors import InputError
from stream_ad.kernels.period import strongest_period

# dtaianomaly's defaults, so that a name gives the same window here.
_SHORTEST, _LONGEST = 10, 1000
_SUSS_LIKENESS = 0.89
_MWF_MINIMA = 3

_WITHOUT_PERIOD = 64
_SEARCHED = 1 << 14  # values searched for a period at a time, as the work is quadratic
_COARSER = 8  # values averaged into one, to look for a longer period


def choose_window(series: np.ndarray, setting: int | str, longest: int) -> int:
    """The window for a `window_size` setting. "auto" keeps within `longest` if it can."""
    if not isinstance(setting, str):
        return int(setting)
    if setting == "auto":
        period = _period(series) or _WITHOUT_PERIOD
        return max(min(round(period * math.ceil(_SHORTEST / period)), longest), _SHORTEST)
    window = RULES[setting](series) if len(series) > _SHORTEST and np.ptp(series) else None
    if window is None:
        raise InputError(f'window_size="{setting}" finds no window in this series: give a number, or "auto"')
    return window


def _period(series: np.ndarray) -> float:
    """0 if there is none."""
    period = strongest_period(series[-_SEARCHED:])[0]
    if period or len(series) <= _SEARCHED:
        return period
    return _COARSER * _period(series[len(series) % _COARSER :].reshape(-1, _COARSER).mean(axis=1))


def _strongest_frequency(series: np.ndarray) -> int | None:
    cycles = np.arange(1, (len(series) + 1) // 2)
    periods = len(series) // cycles
    allowed = (periods >= _SHORTEST) & (periods <= _LONGEST)
    if not allowed.any():
        return None
    return int(periods[allowed][np.abs(np.fft.rfft(series))[cycles[allowed]].argmax()])


def _highest_autocorrelation(series: np.ndarray) -> int | None:
    centred = series - series.mean()
    by_lag = correlate(centred, centred)[len(series) - 1 :][: min(len(series) // 2, _LONGEST) + 1]
    return max((int(lag) for lag in find_peaks(by_lag)[0] if lag >= _SHORTEST), key=by_lag.item, default=None)


def _moving_mean(series: np.ndarray) -> Callable[[int], np.ndarray]:
    sums = np.concatenate([[0], series.cumsum()])
    return lambda window: (sums[window:] - sums[:-window]) / window


def _multi_window_finder(series: np.ndarray) -> int | None:
    """A moving mean is flattest over a whole number of periods: the nth minimum lies at n of them."""
    windows = range(_SHORTEST, min(_LONGEST, len(series)))
    mean_over = _moving_mean(series)
    means = (mean_over(window)[: len(series) - windows[-1] + 1] for window in windows)
    minima = _SHORTEST + argrelmin(np.array([np.abs(mean - mean.mean()).sum() for mean in means]))[0]
    if len(minima) < _MWF_MINIMA:
        return int(minima[0]) if len(minima) else None
    return int(np.mean(minima[:_MWF_MINIMA] / np.arange(1, _MWF_MINIMA + 1)))


def _summary_statistics(series: np.ndarray) -> int | None:
    """Twice the shortest window whose mean, deviation and range are like those of the whole series."""
    series = (series - series.mean()) / np.ptp(series)
    mean_over, mean_square_over = _moving_mean(series), _moving_mean(series**2)

    def unlikeness(window: int) -> float:
        mean = mean_over(window)
        deviation = np.sqrt(np.maximum(mean_square_over(window) - mean**2, 0))
        spans = (maximum_filter1d(series, window) - minimum_filter1d(series, window))[window // 2 :]
        gaps = [mean, deviation - series.std(), spans[: len(mean)] - 1]
        return np.linalg.norm(gaps, axis=0).mean() / np.sqrt(window)

    enough = _SUSS_LIKENESS * unlikeness(len(series) - 1) + (1 - _SUSS_LIKENESS) * unlikeness(1)
    windows = range(_SHORTEST, len(series))
    first = bisect_left(windows, True, key=lambda window: unlikeness(window) < enough)
    return 2 * windows[first] if first < len(windows) else None


RULES: dict[str, Callable[[np.ndarray], int | None]] = {
    "fft": _strongest_frequency,
    "acf": _highest_autocorrelation,
    "mwf": _multi_window_finder,
    "suss": _summary_statistics,
}
