"""How long each key may go unheard before it counts as silent, learned from how it has reported."""

import numpy as np

from stream_ad.engine.rows import CAUSE, LATE, STATUS, TIME, Rows, elapsed
from stream_ad.kernels.jit import kernel
from stream_ad.state import Layout, State

MISSED_STEPS = 10
LEAST_PATIENCE = 10e9
"""Ten seconds: senders that buffer or retry are routinely a few seconds behind."""
MARGIN = 3
"""How many times its usual pause, or the length of its usual burst, a key is waited for."""
PAUSE_MEMORY = 8
"""A pause is usual if it comes again within this many times its length, as nights and weekends do."""
LEAST_TURNS = 3
"""A key is watched once it has alternated with others. In a file sorted by key, it never does."""

TERMS = np.dtype([("news", np.int64), ("spacing", np.float64), ("patience", np.float64)])
"""What an input event tells of its key, if it released a row. A patience of 0 means: not watched."""

LAYOUT: Layout = {
    "patience": np.dtype(
        [
            ("last", np.int64),
            ("turn", np.int64),  # an unbroken run of the key's events in the input
            ("turns", np.int64),
            ("burst", np.float64),  # the time that this turn covers
            ("earlier_burst", np.float64),
            ("pause", np.float64),  # the longest recent one
            ("since_pause", np.float64),
            ("usual_pause", np.float64),
        ]
    )
}


def set_terms(
    state: State, rows: Rows, spacings: np.ndarray, first: int, turns: np.ndarray, terms: np.ndarray
) -> None:
    """`turns` and `terms` are in input order, from the event numbered `first`."""
    _set_terms(state["patience"], rows, spacings, first, turns, terms)


@kernel
def _set_terms(
    habits: np.ndarray, rows: Rows, spacings: np.ndarray, first: int, turns: np.ndarray, terms: np.ndarray
) -> None:
    for key, slot in enumerate(rows.slots):
        habit = habits[slot]
        for row in range(rows.bounds[key], rows.bounds[key + 1]):
            if rows.table[row, STATUS] == LATE:
                continue
            event = rows.table[row, CAUSE] - first
            lapse = max(elapsed(habit.last, rows.table[row, TIME]), 0.0) if habit.turns else 0.0
            habit.last = rows.table[row, TIME]

            if habit.turns and habit.turn == turns[event]:
                habit.burst += lapse
            else:
                habit.turn, habit.earlier_burst, habit.burst = turns[event], habit.burst, 0.0
                habit.turns += 1

            if habit.since_pause > PAUSE_MEMORY * habit.pause:
                habit.pause = 0.0
            habit.since_pause += lapse
            if lapse > habit.pause / 2:
                habit.usual_pause, habit.pause, habit.since_pause = min(lapse, habit.pause), lapse, 0.0

            usual = max(habit.usual_pause, max(habit.burst, habit.earlier_burst))
            patience = max(max(MISSED_STEPS * spacings[row], MARGIN * usual), LEAST_PATIENCE)
            watched = spacings[row] > 0 and habit.turns >= LEAST_TURNS
            terms[event].news, terms[event].spacing = 1, spacings[row]
            terms[event].patience = patience if watched else 0.0
