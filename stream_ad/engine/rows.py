"""Events grouped by key: the one form in which the engine's stages hand them on."""

from typing import NamedTuple

import numpy as np

from stream_ad.detectors.protocol import MISSING
from stream_ad.kernels.jit import kernel

# Columns of `Rows.table`. `CAUSE` numbers the input event that released the row, which orders the
# output. From `VALUES` on come the bits of float64 values, so that one kernel moves rows of any width.
TIME, CAUSE, STATUS, VALUES = range(4)

LATE = MISSING + 1
"""A `STATUS` beside the detector's own. A late row passes through every stage and changes none."""

NO_TIME = np.iinfo(np.int64).min


class Rows(NamedTuple):
    slots: np.ndarray
    """(keys,) int64: where each key's state is."""
    bounds: np.ndarray
    """(keys + 1,) int64: the rows of key k are `table[bounds[k] : bounds[k + 1]]`."""
    table: np.ndarray
    """(rows, columns) int64."""

    @property
    def counts(self) -> np.ndarray:
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def values(self) -> np.ndarray:
        return self.table.view(np.float64)[:, VALUES:]

    def blank(self, held: int) -> "Rows":
        """Room for a stage to write these rows and `held` more."""
        table = np.empty((len(self.table) + held, self.table.shape[1]), np.int64)
        return Rows(self.slots, np.zeros_like(self.bounds), table)

    def trimmed(self) -> "Rows":
        return self._replace(table=self.table[: self.bounds[-1]])

    def repeated(self, times: np.ndarray) -> "Rows":
        """Each row so many times. A mask selects rows."""
        return Rows(self.slots, bounds_of(times)[self.bounds], np.repeat(self.table, times, axis=0))


def bounds_of(counts: np.ndarray) -> np.ndarray:
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=bounds[1:])
    return bounds


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """
    >>> ranges(np.array([10, 50, 3]), np.array([2, 0, 3])).tolist()
    [10, 11, 3, 4, 5]
    """
    bounds = bounds_of(counts)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], counts)


def stable_order(labels: np.ndarray) -> np.ndarray:
    """A stable argsort of small whole numbers, in linear time."""
    order = np.empty(len(labels), np.int64)
    _deal(labels, bounds_of(np.bincount(labels)), order)
    return order


@kernel
def _deal(labels: np.ndarray, next_place: np.ndarray, order: np.ndarray) -> None:
    for index in range(len(labels)):
        order[next_place[labels[index]]] = index
        next_place[labels[index]] += 1


@kernel
def copy_row(source: np.ndarray, row: int, target: np.ndarray, place: int) -> None:
    for column in range(source.shape[1]):
        target[place, column] = source[row, column]


@kernel
def elapsed(earlier: int, later: int) -> float:
    """In nanoseconds. Halved first, as two valid times can be further apart than an int64 holds."""
    return 2.0 * ((later >> 1) - (earlier >> 1)) + ((later & 1) - (earlier & 1))
