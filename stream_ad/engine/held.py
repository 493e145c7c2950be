"""Rows that keys hold back between batches, in one array shared by all keys."""

import numpy as np

from stream_ad.engine.rows import bounds_of, ranges

# Columns of a key's extent: its rows are `table[START:STOP]`, and it may append up to `LIMIT`.
START, STOP, LIMIT = range(3)
EXTENT = np.dtype((np.int64, 3))


class Held:
    """A key that runs out of room moves to the end of the table, and a full table is packed afresh.

    So a batch costs time for its own rows only, however many are held. The extents are part of the
    keys' state, and kernels append and remove rows by changing them.
    """

    def __init__(self, columns: int) -> None:
        self.table = np.empty((0, columns), np.int64)
        self._used = 0

    @staticmethod
    def counts(extents: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return extents[slots, STOP] - extents[slots, START]

    def read(self, extents: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self.table.take(ranges(extents[slots, START], self.counts(extents, slots)), axis=0)

    def adopt(self, extents: np.ndarray, slots: np.ndarray, rows: np.ndarray) -> None:
        """Take in what `read` gave for keys whose extents have just been loaded."""
        counts = self.counts(extents, slots)
        extents[slots] = 0
        self.reserve(extents, slots, counts)
        self.table[ranges(extents[slots, START], counts)] = rows
        extents[slots, STOP] += counts

    def reserve(self, extents: np.ndarray, slots: np.ndarray, extra: np.ndarray) -> None:
        """Let each key append `extra` rows."""
        tight = extents[slots, STOP] + extra > extents[slots, LIMIT]
        moving, room = slots[tight], _room(self.counts(extents, slots[tight]), extra[tight])
        if self._used + room.sum() <= len(self.table):
            self._move(extents, moving, room, self.table)
            return
        everyone, extras = np.arange(len(extents)), np.zeros(len(extents), np.int64)
        extras[slots] = extra
        room = _room(self.counts(extents, everyone), extras)
        self._used = 0
        self._move(extents, everyone, room, np.empty((room.sum() * 3 // 2, self.table.shape[1]), np.int64))

    def _move(self, extents: np.ndarray, slots: np.ndarray, room: np.ndarray, table: np.ndarray) -> None:
        counts, bounds = self.counts(extents, slots), self._used + bounds_of(room)
        table[ranges(bounds[:-1], counts)] = self.read(extents, slots)
        extents[slots] = np.column_stack([bounds[:-1], bounds[:-1] + counts, bounds[1:]])
        self.table, self._used = table, bounds[-1]


def _room(counts: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """Slack in proportion to what is held keeps the cost of moves constant per row."""
    return counts + counts // 2 + extra
