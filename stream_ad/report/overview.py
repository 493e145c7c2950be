"""Every series from start to end in a fixed amount of memory.

A series' events fall into buckets, and a bucket keeps each trace's lowest and highest point, so no
spike is lost. When its buckets are used up, or more series need room, neighbours merge.
"""

import math
import mmap

import numpy as np

from stream_ad.kernels.jit import kernel
from stream_ad.report.band import BAND, fill_in
from stream_ad.report.points import CELLS, VALUE

MEMORY_CELLS = 2**24  # 128 MiB: 64 buckets for each of 10,000 series of one field.
MOST_BUCKETS = 2**14  # More points than this make a chart slow to zoom.
LEAST_BUCKETS = 16  # With fewer a chart says nothing, so further series are left out.
LOWEST, HIGHEST = 0, 1


class Overview:
    def __init__(self, traces: int) -> None:
        self.slots: dict[str, int] = {}
        self.full = False
        """Whether any series found no room."""
        self.events = np.zeros(1, np.int64)
        self._bands = np.zeros((1, traces - 1), BAND)
        self._room = max(2 ** int(math.log2(MEMORY_CELLS / (2 * traces * CELLS))), LEAST_BUCKETS)
        self._buckets = _untouched(1, min(self._room, MOST_BUCKETS), 2, traces, CELLS)

    def add(self, points: np.ndarray, spans: dict[str, slice], alarms: np.ndarray) -> None:
        """Take in, and complete, the points of each key that has room."""
        for key in spans:
            if key not in self.slots:
                self._admit(key)
        known = [(self.slots[key], span.start, span.stop) for key, span in spans.items() if key in self.slots]
        runs = np.array(known, np.int64).reshape(-1, 3)
        fill_in(points, alarms, runs, self.events, self._bands)
        _thin(points, runs, self.events, self._buckets)

    def points(self, key: str, most_buckets: int = MOST_BUCKETS) -> np.ndarray:
        """Each trace's extremes, in no order, and some of them twice."""
        if key not in self.slots:
            return np.empty((0, *self._buckets.shape[3:]))
        events, size = self.events[self.slots[key]], self._buckets.shape[1]
        buckets = self._buckets[self.slots[key], : _used(events, size)].copy()
        count = len(buckets)
        while count > most_buckets:
            count = _merge_pairs(buckets, count)
        return buckets[:count].reshape(-1, *buckets.shape[2:])

    def peaks(self) -> np.ndarray:
        """Each slot's highest score, or minus infinity."""
        count, size = len(self.slots), self._buckets.shape[1]
        used = np.arange(size) < np.array([_used(events, size) for events in self.events[:count]])[:, None]
        return np.fmax.reduce(self._buckets[:count, :, HIGHEST, -1, VALUE], 1, initial=-np.inf, where=used)

    def _admit(self, key: str) -> None:
        if len(self.slots) == len(self.events):
            if 2 * len(self.slots) * LEAST_BUCKETS > self._room:
                self.full = True
                return
            self._double()
        self.slots[key] = len(self.slots)

    def _double(self) -> None:
        old, (count, size, *rest) = self._buckets, self._buckets.shape
        new_size = min(self._room // (2 * count), size)
        self._buckets = _untouched(2 * count, new_size, *rest)
        for slot in np.flatnonzero(self.events):
            used = _used(self.events[slot], size)
            if used > new_size:
                used = _merge_pairs(old[slot], used)
            self._buckets[slot, :used] = old[slot, :used]
        self.events = np.concatenate([self.events, np.zeros_like(self.events)])
        self._bands = np.concatenate([self._bands, np.zeros_like(self._bands)])


def _untouched(*shape: int) -> np.ndarray:
    """Zeros that take memory as they fill. NumPy's ask for huge pages, and one bucket would claim 2 MiB."""
    return np.ndarray(shape, buffer=mmap.mmap(-1, 8 * math.prod(shape), access=mmap.ACCESS_COPY))


@kernel
def _level(events: int, size: int) -> int:
    """A bucket holds two to this power of events: the least that fits them all into `size` buckets."""
    level = 0
    while events > size << level:
        level += 1
    return level


@kernel
def _used(events: int, size: int) -> int:
    return ((events - 1) >> _level(events, size)) + 1


@kernel
def _offer(bucket: np.ndarray, side: int, point: np.ndarray, first: bool) -> None:
    for trace in range(len(point)):
        held, value = bucket[side, trace, VALUE], point[trace, VALUE]
        if first or math.isnan(held) or (value > held if side == HIGHEST else value < held):
            for cell in range(CELLS):
                bucket[side, trace, cell] = point[trace, cell]


@kernel
def _merge_pairs(buckets: np.ndarray, count: int) -> int:
    for old in range(count):
        for side in range(2):
            _offer(buckets[old // 2], side, buckets[old, side], old % 2 == 0)
    return (count + 1) // 2


@kernel
def _thin(points: np.ndarray, runs: np.ndarray, events: np.ndarray, buckets: np.ndarray) -> None:
    size = buckets.shape[1]
    for run in range(len(runs)):
        slot = runs[run, 0]
        own, seen = buckets[slot], events[slot]
        level = _level(seen, size)
        for row in range(runs[run, 1], runs[run, 2]):
            if seen == size << level:
                _merge_pairs(own, size)
                level += 1
            index = seen >> level
            for side in range(2):
                _offer(own[index], side, points[row], index << level == seen)
            seen += 1
        events[slot] = seen
