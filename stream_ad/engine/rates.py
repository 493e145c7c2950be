"""Counters as rates."""

import numpy as np

from stream_ad.engine.rows import LATE, STATUS, TIME, Rows, elapsed
from stream_ad.kernels.jit import kernel
from stream_ad.state import Layout, State

_READING = np.dtype([("known", np.int64), ("time", np.int64), ("value", np.float64)])


def layout(counters: int) -> Layout:
    return {"rates": np.dtype((_READING, (counters,)))}


def to_rates(state: State, rows: Rows, columns: np.ndarray, timed: bool) -> None:
    """Replace the counters in these columns of the table by their rise per second, or per event."""
    _to_rates(state["rates"], rows, rows.table.view(np.float64), columns, timed)


@kernel
def _to_rates(readings: np.ndarray, rows: Rows, floats: np.ndarray, columns: np.ndarray, timed: bool) -> None:
    for key, slot in enumerate(rows.slots):
        for row in range(rows.bounds[key], rows.bounds[key + 1]):
            for counter, column in enumerate(columns):
                last, time, value = readings[slot, counter], rows.table[row, TIME], floats[row, column]
                floats[row, column] = np.nan
                seconds = elapsed(last.time, time) / 1e9 if timed else 1.0
                if rows.table[row, STATUS] == LATE or np.isnan(value) or (last.known and seconds == 0):
                    continue
                # What a counter gained before a reset is lost, and any guess would look like a dip.
                if last.known and seconds > 0 and value >= last.value:
                    floats[row, column] = (value - last.value) / seconds
                last.known, last.time, last.value = 1, time, value
