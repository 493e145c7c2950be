"""Hold each key's events for the allowed lateness, in a binary heap, and release them in time order."""

import numpy as np

from stream_ad.engine.clock import is_late
from stream_ad.engine.held import EXTENT, START, STOP, Held
from stream_ad.engine.rows import CAUSE, LATE, STATUS, TIME, Rows, copy_row, elapsed
from stream_ad.kernels.jit import kernel
from stream_ad.state import Layout, State

HEAP = "reordering.heap"
LAYOUT: Layout = {HEAP: EXTENT, "reordering.newest": np.dtype(np.int64)}


def reorder(state: State, heaps: Held, rows: Rows, lateness: int, every: int, final: bool) -> Rows:
    heaps.reserve(state[HEAP], rows.slots, rows.counts)
    out = rows.blank(held=heaps.counts(state[HEAP], rows.slots).sum())
    _reorder(state[HEAP], state["reordering.newest"], heaps.table, rows, out, lateness, every, final)
    return out.trimmed()


@kernel
def _reorder(
    extents: np.ndarray,
    newest: np.ndarray,
    heaps: np.ndarray,
    rows: Rows,
    out: Rows,
    lateness: int,
    every: int,
    final: bool,
) -> None:
    count = np.int64(0)
    for key, slot in enumerate(rows.slots):
        heap, size = heaps[extents[slot, START] :], extents[slot, STOP] - extents[slot, START]
        for row in range(rows.bounds[key], rows.bounds[key + 1]):
            time, first = rows.table[row, TIME], count
            if rows.table[row, STATUS] == LATE:
                copy_row(rows.table, row, out.table, count)
                count += 1
                continue
            # Only a clock that was set back lets an event this old through.
            while size and is_late(time, newest[slot], lateness, every):
                _pop(heap, size, out.table, count)
                size, count = size - 1, count + 1
            newest[slot] = max(time, newest[slot]) if size else time
            _push(heap, size, rows.table, row)
            size += 1
            while elapsed(heap[0, TIME], newest[slot]) >= lateness:
                _pop(heap, size, out.table, count)
                size, count = size - 1, count + 1
            for released in range(first, count):
                out.table[released, CAUSE] = rows.table[row, CAUSE]
        while size and final:
            _pop(heap, size, out.table, count)
            size, count = size - 1, count + 1
        extents[slot, STOP] = extents[slot, START] + size
        out.bounds[key + 1] = count


@kernel
def _precedes(table: np.ndarray, row: int, other_table: np.ndarray, other: int) -> bool:
    if table[row, TIME] == other_table[other, TIME]:
        return table[row, CAUSE] < other_table[other, CAUSE]
    return table[row, TIME] < other_table[other, TIME]


@kernel
def _push(heap: np.ndarray, size: int, source: np.ndarray, row: int) -> None:
    hole = size
    while hole and _precedes(source, row, heap, (hole - 1) // 2):
        copy_row(heap, (hole - 1) // 2, heap, hole)
        hole = (hole - 1) // 2
    copy_row(source, row, heap, hole)


@kernel
def _pop(heap: np.ndarray, size: int, target: np.ndarray, place: int) -> None:
    hole, last = np.int64(0), size - 1
    copy_row(heap, hole, target, place)
    while 2 * hole + 1 < last:
        child = 2 * hole + 1
        if child + 1 < last and _precedes(heap, child + 1, heap, child):
            child += 1
        if not _precedes(heap, child, heap, last):
            break
        copy_row(heap, child, heap, hole)
        hole = child
    copy_row(heap, last, heap, hole)
