"""The expected range of every event, which scores do not carry, worked out as the alarms do."""

import math

import numpy as np

from stream_ad.alerts.explain import ERRORS_IN_RANGE, STEPS_IN_RANGE
from stream_ad.alerts.field import LARGEST, SMALLEST, USUAL
from stream_ad.alerts.watch import CALM
from stream_ad.kernels.jit import Record, kernel
from stream_ad.report.points import EXPECTED, REACH, VALUE, X

_LEVEL_SPAN = 16
"""Events whose mean stands in for the expected value, where a detector has none."""
_PULL = 8.0
"""The most half-ranges that one value counts for, so that an absurd one does not widen the band for good."""
_FALSE_START = 300.0
"""Early steps this much smaller than their mean show that an absurd first value made that mean."""

BAND = np.dtype(
    [(name, np.float64) for name in ("seen", "last", "level", "step", "error", "noise", "calm", "held")]
)


@kernel
def _follow(mean: float, value: float, span: float) -> float:
    return mean + (value - mean) / span if abs(value - mean) > SMALLEST else value


@kernel
def _learn(band: Record, error: float, step: float, limit: float) -> None:
    if band.seen < USUAL and 0 < _FALSE_START * max(step, band.step) < band.noise:
        band.seen = 0.0
    band.seen += 1
    span = min(band.seen, USUAL)
    band.error = _follow(band.error, min(error, limit), span) if band.seen > 1 else step
    band.noise = _follow(band.noise, min(step, limit), span) if band.seen > 1 else step


@kernel
def _fill(band: Record, point: np.ndarray, alarm: bool) -> None:
    if alarm:
        band.calm, band.held = CALM, 0.0
    if not math.isfinite(point[VALUE]):
        return
    value = min(max(point[VALUE], -LARGEST), LARGEST)
    if math.isnan(band.last):
        band.last = band.level = value
        return
    if not abs(point[EXPECTED]) <= LARGEST:
        point[EXPECTED] = band.level
    point[REACH] = reach = max(ERRORS_IN_RANGE * band.error, STEPS_IN_RANGE * band.noise)
    error, step = abs(value - point[EXPECTED]), abs(value - band.last)
    limit = _PULL * reach if reach else LARGEST
    band.last = value
    if band.calm:  # An incident teaches nothing about what is usual, unless it goes on and on.
        band.held += 1
        band.calm = CALM if error > reach and band.held < USUAL else band.calm - 1
    else:
        _learn(band, error, step, limit)
        band.step = step
    pull = min(max(value - band.level, -limit), limit)
    band.level = band.level + pull / _LEVEL_SPAN if band.seen > 1 else value


@kernel
def fill_in(
    points: np.ndarray, alarms: np.ndarray, runs: np.ndarray, events: np.ndarray, bands: np.ndarray
) -> None:
    """Complete the `points` of each run: a slot, and the start and stop of its rows."""
    for run in range(len(runs)):
        slot = runs[run, 0]
        for row in range(runs[run, 1], runs[run, 2]):
            for trace in range(points.shape[1]):
                if math.isnan(points[row, trace, X]):
                    points[row, trace, X] = events[slot] + row - runs[run, 1]
            for field in range(bands.shape[1]):
                if events[slot] == 0 and row == runs[run, 1]:
                    bands[slot, field].last = np.nan
                _fill(bands[slot, field], points[row, field], alarms[row])
