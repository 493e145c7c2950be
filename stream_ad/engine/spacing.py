"""Whether a key reports at regular steps, and so which steps are skipped or repeated."""

from typing import Any

import numpy as np

from stream_ad.engine.rows import LATE, STATUS, TIME, VALUES, Rows, copy_row, elapsed
from stream_ad.kernels.jit import kernel
from stream_ad.state import Layout, State

# Each event votes on the spacing: +1 if it is one step on, -1 if it skips whole steps or is an exact
# repeat, and -3 otherwise. So a series that loses or repeats a fifth of its events stays regular, and
# random arrivals, which are one step on about one time in four, never become so.
SLIP_VOTES, STRAY_VOTES = -1, -3
REGULAR_VOTES, MAX_VOTES = 12, 32

JITTER = 0.35
"""How far from its place on the grid an event may be, in steps."""
SKIP_MARGIN = 0.25
"""An event skips a step only if it is within this much of the next: delays are commoner than haste."""
GRID_INERTIA = 0.75
"""The share of an event's offset that is put down to the event, and not to a drift of the grid."""
SPACING_MEMORY = 1024
"""Steps over which the spacing is averaged, so that jitter does not spoil the count of a long gap."""
MAX_STEPS = 2.0**31

_GRID = np.dtype(
    [
        ("started", np.int64),
        ("votes", np.int64),
        ("samples", np.int64),
        ("spacing", np.float64),
        ("offset", np.float64),  # of the last event from the grid, in steps
    ]
)


def layout(width: int) -> Layout:
    return {"spacing": _GRID, "spacing.last": np.dtype((np.int64, (VALUES + width,)))}


def find_gaps(state: State, rows: Rows, every: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the steps skipped before it, and its key's spacing (0 while irregular).

    A row that repeats a step of a regular series is marked late: scoring it would shift the phase.
    """
    gaps, spacings = np.zeros(len(rows.table), np.int64), np.zeros(len(rows.table))
    _find_gaps(state["spacing"], state["spacing.last"], rows, every, gaps, spacings)
    return gaps, spacings


@kernel
def _find_gaps(
    grids: np.ndarray, last: np.ndarray, rows: Rows, every: int, gaps: np.ndarray, spacings: np.ndarray
) -> None:
    for key, slot in enumerate(rows.slots):
        grid = grids[slot]
        for row in range(rows.bounds[key], rows.bounds[key + 1]):
            if rows.table[row, STATUS] == LATE:
                continue
            lapse = elapsed(last[slot, TIME], rows.table[row, TIME]) if grid.started else -1.0
            regular = grid.votes >= REGULAR_VOTES
            if lapse == 0:
                votes = SLIP_VOTES
                for column in range(VALUES, last.shape[1]):
                    if last[slot, column] != rows.table[row, column]:
                        votes = STRAY_VOTES
                grid.votes = max(grid.votes + votes, 0)
                if regular:
                    rows.table[row, STATUS] = LATE
            elif lapse > 0:
                steps = _vote(grid, lapse)
                gaps[row] = min(lapse / every + 0.5, MAX_STEPS) - 1 if every else steps - 1 if regular else 0
            spacings[row] = grid.spacing if grid.votes >= REGULAR_VOTES else 0.0
            grid.started = 1
            copy_row(rows.table, row, last, slot)


@kernel
def _vote(grid: Any, lapse: float) -> float:
    """Learn from the time since the last event, and give it in whole steps."""
    if grid.votes <= 0:
        grid.votes, grid.samples, grid.spacing, grid.offset = 1, 1, lapse, 0.0
        return 1.0
    place = min(lapse / grid.spacing + grid.offset, MAX_STEPS)
    steps = max(np.floor(place + SKIP_MARGIN), 1.0)
    offset = place - steps
    if abs(offset) > JITTER:
        grid.votes += STRAY_VOTES
    elif steps > 1:
        grid.votes += SLIP_VOTES
    else:
        grid.votes = min(grid.votes + 1, MAX_VOTES)
    if steps == 1:
        grid.samples = min(grid.samples + 1, SPACING_MEMORY)
        grid.spacing += (lapse - grid.spacing) / grid.samples
    grid.offset = GRID_INERTIA * offset
    return steps
