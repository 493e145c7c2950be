"""Each key's own clock, which says what is late, and is not fooled by a wrong timestamp."""

from typing import Any

import numpy as np

from stream_ad.engine.rows import CAUSE, LATE, NO_TIME, STATUS, TIME, VALUES, Rows, copy_row, elapsed
from stream_ad.kernels.jit import kernel
from stream_ad.state import Layout, State

LEAP = 64
"""A step of this many times a key's pace may be a wrong timestamp."""
HELD_LEAP = 3600e9
"""A leap of over an hour waits for the next event to confirm it. A lull on a live stream does not."""
PACE_RISE, PACE_DECAY = 4.0, 0.99
"""Pace is the longest recent step. It rises by degrees, so that one leap does not excuse the next."""

_CLOCK = np.dtype(
    [
        ("newest", np.int64),
        ("pace", np.float64),
        ("support", np.int64),  # events on time since the first or the last leap
        ("dissent", np.int64),  # events in a row that run on, far behind the clock
        ("last_late", np.int64),
        ("holding", np.int64),
    ]
)


def layout(width: int) -> Layout:
    return {"clock": _CLOCK, "clock.leap": np.dtype((np.int64, (VALUES + width,)))}


def mark_late(state: State, rows: Rows, lateness: int, every: int, final: bool) -> Rows:
    out = rows.blank(held=len(rows.slots))
    _mark_late(state["clock"], state["clock.leap"], rows, out, lateness, every, final)
    return out.trimmed()


@kernel
def is_late(time: int, newest: int, lateness: int, every: int) -> bool:
    """With `every`, an event is on time for as long as its interval is open."""
    if time >= newest or elapsed(time, newest) <= lateness:
        return False
    return every == 0 or time // every < (newest - lateness) // every


@kernel
def _mark_late(
    clocks: np.ndarray, leaps: np.ndarray, rows: Rows, out: Rows, lateness: int, every: int, final: bool
) -> None:
    count = np.int64(0)
    for key, slot in enumerate(rows.slots):
        clock = clocks[slot]
        for row in range(rows.bounds[key], rows.bounds[key + 1]):
            time = rows.table[row, TIME]
            if clock.holding:
                clock.holding = 0
                copy_row(leaps, slot, out.table, count)
                out.table[count, CAUSE] = rows.table[row, CAUSE]
                if is_late(time, leaps[slot, TIME], lateness, every):
                    out.table[count, STATUS] = LATE
                else:
                    _tick(clock, leaps[slot, TIME], lateness)
                count += 1
            late = time == NO_TIME or (clock.support > 0 and is_late(time, clock.newest, lateness, every))
            if late and time != NO_TIME and _outvoted(clock, time):
                late, clock.support = False, 0
            if not late and _leaps(clock, time, lateness) and elapsed(clock.newest, time) > HELD_LEAP:
                clock.holding = 1
                copy_row(rows.table, row, leaps, slot)
                continue
            copy_row(rows.table, row, out.table, count)
            if late:
                out.table[count, STATUS] = LATE
            else:
                _tick(clock, time, lateness)
            count += 1
        if final and clock.holding:
            copy_row(leaps, slot, out.table, count)
            count += 1
        out.bounds[key + 1] = count


@kernel
def _leaps(clock: Any, time: int, lateness: int) -> bool:
    return clock.support > 0 and clock.pace > 0 and elapsed(clock.newest, time) > lateness + LEAP * clock.pace


@kernel
def _tick(clock: Any, time: int, lateness: int) -> None:
    if clock.support == 0:
        clock.newest, clock.pace = time, 0.0
    elif time > clock.newest:
        if _leaps(clock, time, lateness):
            clock.support = 0
        step = elapsed(clock.newest, time)
        clock.pace = max(min(step, PACE_RISE * clock.pace), PACE_DECAY * clock.pace) if clock.pace else step
        clock.newest = time
    clock.support += 1
    clock.dissent = 0


@kernel
def _outvoted(clock: Any, time: int) -> bool:
    """Count a late event. The clock was wrong if more events run on far behind it than ever backed it."""
    step = elapsed(clock.last_late, time)
    if step < 0 or elapsed(time, clock.newest) < LEAP * step:
        clock.dissent = 0
    if step != 0:
        clock.dissent += 1
    clock.last_late = time
    return clock.dissent > clock.support
