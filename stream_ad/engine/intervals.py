"""Raw events to a regular series: one row for each interval of `every`."""

from typing import Any, get_args

import numpy as np

from stream_ad.engine.options import Aggregate
from stream_ad.engine.rows import CAUSE, LATE, STATUS, TIME, VALUES, Rows, copy_row, ranges
from stream_ad.kernels.jit import kernel
from stream_ad.state import Layout, State

_MEAN, _SUM, _COUNT, _MIN, _MAX = range(5)

MAX_EMPTY = 256
"""The most empty intervals in a row that come out as a sum or count of 0. The rest are a gap."""

_INTERVAL = np.dtype([("open", np.int64), ("number", np.int64)])
_TALLY = np.dtype([("count", np.float64), ("value", np.float64)])


def layout(width: int) -> Layout:
    return {"intervals": _INTERVAL, "intervals.tallies": np.dtype((_TALLY, (width,)))}


def aggregate(state: State, rows: Rows, every: int, how: Aggregate, final: bool) -> Rows:
    out = rows.blank(held=len(rows.slots))
    empty = np.zeros(len(out.table), np.int64)
    tallies, code = state["intervals.tallies"], get_args(Aggregate).index(how)
    _aggregate(state["intervals"], tallies, rows, out, empty, every, code, final)
    out = out.trimmed()
    return _with_zeros(out, empty[: len(out.table)], every) if code in (_SUM, _COUNT) else out


def _with_zeros(rows: Rows, empty: np.ndarray, every: int) -> Rows:
    repeats = 1 + empty.clip(0, MAX_EMPTY)
    rows, steps = rows.repeated(repeats), ranges(np.zeros_like(repeats), repeats)
    rows.table[:, TIME] += steps * every
    rows.values[steps > 0] = 0.0
    return rows


@kernel
def _aggregate(
    intervals: np.ndarray,
    tallies: np.ndarray,
    rows: Rows,
    out: Rows,
    empty: np.ndarray,
    every: int,
    how: int,
    final: bool,
) -> None:
    """`empty` gets the number of empty intervals that follow each row of `out`."""
    count = np.int64(0)
    for key, slot in enumerate(rows.slots):
        interval = intervals[slot]
        for row in range(rows.bounds[key], rows.bounds[key + 1]):
            if rows.table[row, STATUS] == LATE:
                copy_row(rows.table, row, out.table, count)
                count += 1
                continue
            number = rows.table[row, TIME] // every
            if interval.open and number != interval.number:
                _close(interval.number * every, tallies[slot], how, out.table[count])
                out.table[count, CAUSE], empty[count] = rows.table[row, CAUSE], number - interval.number - 1
                count += 1
            interval.open, interval.number = 1, number
            for field in range(tallies.shape[1]):
                _add(tallies[slot, field], np.int64(rows.table[row, VALUES + field]).view(np.float64), how)
        if final and interval.open:
            _close(interval.number * every, tallies[slot], how, out.table[count])
            count += 1
        out.bounds[key + 1] = count


@kernel
def _add(tally: Any, value: float, how: int) -> None:
    if np.isnan(value):
        return
    if tally.count == 0:
        tally.value = value
    elif how == _MIN:
        tally.value = min(tally.value, value)
    elif how == _MAX:
        tally.value = max(tally.value, value)
    else:
        tally.value += value
    tally.count += 1


@kernel
def _close(start: int, tallies: np.ndarray, how: int, row: np.ndarray) -> None:
    row[TIME], row[CAUSE], row[STATUS] = start, 0, 0
    for field, tally in enumerate(tallies):
        value = tally.value if tally.count else np.nan
        value = tally.count if how == _COUNT else value / tally.count if how == _MEAN else value
        row[VALUES + field] = np.float64(value).view(np.int64)
        tally.count = 0
