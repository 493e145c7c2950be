"""Hold each scored row until the windows that contain it are known, and give it their mean verdict."""

import numpy as np

from stream_ad.detectors.protocol import MAX_SPAN, OK, Scored
from stream_ad.engine.held import EXTENT, START, STOP, Held
from stream_ad.engine.rows import CAUSE, LATE, STATUS, Rows, copy_row
from stream_ad.kernels.jit import kernel
from stream_ad.state import Layout, State

WAITING, WINDOWS = "settling.rows", "settling.windows"
LAYOUT: Layout = {WAITING: EXTENT, WINDOWS: EXTENT}

UNIT = 2.0**32
"""Evidence is summed in fixed point: a running total may wrap round, and differences stay exact."""
MAX_WAITING = 2 * MAX_SPAN
"""Late rows wait in line but complete no window. Past this many rows the first goes with what it has."""

# For each view, a row of windows has the running total of the evidence, and the span. A key keeps
# one row from before its first waiting row, for the total to start from.
_TOTAL, _SPAN = range(2)


def window_columns(views: int) -> int:
    return 2 * views


def settle(state: State, held: dict[str, Held], rows: Rows, scored: Scored, final: bool) -> Rows:
    """`scored` covers the rows that are not late. The table's last column is the score."""
    for name in LAYOUT:
        held[name].reserve(state[name], rows.slots, rows.counts + 1)
    out = rows.blank(held=Held.counts(state[WAITING], rows.slots).sum())
    waiting, windows = held[WAITING].table, held[WINDOWS].table.reshape(-1, scored.spans.shape[1], 2)
    _settle(state[WAITING], state[WINDOWS], waiting, windows, rows, scored, out, final)
    return out.trimmed()


@kernel
def _settle(
    waiting_extents: np.ndarray,
    window_extents: np.ndarray,
    waiting: np.ndarray,
    windows: np.ndarray,
    rows: Rows,
    scored: Scored,
    out: Rows,
    final: bool,
) -> None:
    count, verdict = np.int64(0), 0
    for key, slot in enumerate(rows.slots):
        line, known = waiting_extents[slot], window_extents[slot]
        for row in range(rows.bounds[key], rows.bounds[key + 1] + final):
            ending = row == rows.bounds[key + 1]
            if not ending:
                copy_row(rows.table, row, waiting, line[STOP])
                line[STOP] += 1
                if rows.table[row, STATUS] != LATE:
                    _append(windows, known, scored.evidence[verdict], scored.spans[verdict])
                    verdict += 1
            while line[START] < line[STOP]:
                status, score = waiting[line[START], STATUS], 0.0
                if status == OK:
                    overdue = ending or line[STOP] - line[START] > MAX_WAITING
                    if not (overdue or _complete(windows, known)):
                        break
                    score = _mean_evidence(windows, known)
                copy_row(waiting, line[START], out.table, count)
                out.table[count, -1] = np.float64(score).view(np.int64)
                if not ending:
                    out.table[count, CAUSE] = rows.table[row, CAUSE]
                count += 1
                line[START] += 1
                known[START] += status != LATE
        out.bounds[key + 1] = count


@kernel
def _append(windows: np.ndarray, known: np.ndarray, evidence: np.ndarray, spans: np.ndarray) -> None:
    if known[START] == known[STOP]:
        for view in range(len(spans)):
            windows[known[STOP], view, _TOTAL] = windows[known[STOP], view, _SPAN] = 0
        known[STOP] += 1
    end = known[STOP]
    for view in range(len(spans)):
        windows[end, view, _TOTAL] = windows[end - 1, view, _TOTAL] + np.int64(np.rint(evidence[view] * UNIT))
        windows[end, view, _SPAN] = spans[view]
    known[STOP] += 1


@kernel
def _complete(windows: np.ndarray, known: np.ndarray) -> bool:
    longest = 0
    for view in range(windows.shape[1]):
        longest = max(longest, windows[known[START] + 1, view, _SPAN])
    return known[START] + longest < known[STOP]


@kernel
def _mean_evidence(windows: np.ndarray, known: np.ndarray) -> float:
    before, score = known[START], 0.0
    for view in range(windows.shape[1]):
        span = min(windows[before + 1, view, _SPAN], known[STOP] - before - 1)
        score += (windows[before + span, view, _TOTAL] - windows[before, view, _TOTAL]) / span
    return score / UNIT
