"""Where each key's state lives: in a slot of memory, or in the cold store once memory is full."""

import heapq
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Protocol

import msgspec
import numpy as np

from stream_ad.engine.held import START, STOP, Held
from stream_ad.engine.sparse import BLOCK, expand, squeeze
from stream_ad.errors import SettingsError, SnapshotError
from stream_ad.state import Layout, new_state

LAST_EVENT = "keys.last_event"

FEW = 16
"""Slots to start with. Past them the whole budget is reserved at once, as pages that cost nothing
until they are touched, so state is never copied to grow."""
SPARE = 256
"""Slots beyond the budget. They let keys be loaded for the last time without evicting others."""
OBJECT_BYTES = 1 << 20
"""A guess at the size of a model that is a Python object: river's HalfSpaceTrees is about this."""
_PARTS = ("kept", "blocks", "tail")


class ColdStore(Protocol):
    """Evicted keys' states. A version is the number of the key's last event, so an entry never changes,
    and a run that resumes from any snapshot finds the entries that belong to it."""

    def put(self, entries: list[tuple[str, int, bytes]]) -> None:
        """Keep each key, version and state. They must be durable before the next snapshot is."""

    def get(self, key: str, before: int) -> bytes | None:
        """The key's entry with the greatest version below `before`."""

    def keys(self) -> Iterator[str]:
        """Every key that has an entry, in sorted order."""


class Keys:
    def __init__(self, layout: Layout, held: dict[str, Held], memory: int, cold: ColdStore | None) -> None:
        self.layout = {**layout, LAST_EVENT: np.dtype(np.int64)}
        self.plain = not any(kind.hasobject for kind in self.layout.values())
        self.cold = cold if self.plain else None
        self.held, self.state = held, new_state(self.layout, 0)
        self.slots: dict[str, int] = {}
        self.evictions = 0
        self._free: list[int] = []
        self._memory = memory
        self._bytes = sum(kind.itemsize for kind in self.layout.values()) + OBJECT_BYTES * (not self.plain)

    def capacity(self) -> int:
        """How many keys fit. Without a cold store that decides the output, so it cannot vary."""
        queues = self.held.items() if self.cold is not None else ()
        held = sum(rows.footprint(self.state[name]) for name, rows in queues)
        return max(self._memory // (self._bytes + held // max(len(self.slots), 1)), 1)

    def find(self, names: list[str]) -> np.ndarray:
        """Each key's slot, or -1."""
        return np.array([self.slots.get(name, -1) for name in names], np.int64)

    def stalest(self, count: int, spared: np.ndarray) -> list[str]:
        names, slots = list(self.slots), np.fromiter(self.slots.values(), np.int64)
        last = np.where(np.isin(slots, spared), np.iinfo(np.int64).max, self.state[LAST_EVENT][slots])
        return [names[index] for index in np.argsort(last, kind="stable")[:count]]

    def load(self, names: list[str], before: int) -> tuple[np.ndarray, int]:
        """Slots for keys that have none, filled from the cold store, and how many of the keys are new."""
        return self.admit(
            names, (None if self.cold is None else self.cold.get(name, before) for name in names)
        )

    def admit(self, names: list[str], entries: Iterable[bytes | None]) -> tuple[np.ndarray, int]:
        """The same, given each key's entry, or None for a new key."""
        top = len(self.slots) + len(self._free)
        slots = [self._free.pop() for _ in range(min(len(names), len(self._free)))]
        slots += range(top, top + len(names) - len(slots))
        self._reserve(max(slots, default=-1) + 1)
        self.slots.update(zip(names, slots, strict=True))
        found = {
            slot: self._read(name, slot, entry)
            for name, slot, entry in zip(names, slots, entries, strict=True)
            if entry is not None
        }
        if found:
            for name, held in self.held.items():
                rows = np.frombuffer(b"".join(entry[name] for entry in found.values()), np.int64)
                held.adopt(self.state[name], np.array(list(found)), rows.reshape(-1, held.table.shape[1]))
        return np.array(slots, np.int64), len(names) - len(found)

    def evict(self, names: list[str]) -> None:
        for start in range(0, len(names), SPARE):
            some = names[start : start + SPARE]
            if self.cold is not None:
                self.cold.put([self.entry(name, self.slots[name]) for name in some])
            self.drop(some)
        self.evictions += len(names)

    def drop(self, names: list[str]) -> None:
        slots = [self.slots.pop(name) for name in names]
        for array in self.state.values():
            array[slots] = 0
        self._free += slots

    def everyone(self) -> Iterator[str]:
        """The keys in memory and in the cold store, sorted."""
        names = heapq.merge(sorted(self.slots), () if self.cold is None else self.cold.keys())
        return (name for name, _ in groupby(names))

    def save(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        if not self.plain:
            raise SnapshotError("this detector keeps its state as Python objects, which cannot be saved")
        top = len(self.slots) + len(self._free)
        arrays: dict[str, np.ndarray] = {}
        for name, array in self.state.items():
            for part, data in zip(_PARTS, squeeze(array[:top]), strict=True):
                arrays[f"{name}/{part}"] = data
        for name, held in self.held.items():
            arrays[f"{name}/held"] = held.read(self.state[name], np.arange(top))
        return {"slots": self.slots, "free": self._free, "layout": self.describe()}, arrays

    def describe(self) -> dict[str, str]:
        return {name: _describe(kind) for name, kind in self.layout.items()}

    def restore(self, meta: dict[str, Any], arrays: dict[str, np.ndarray], names: list[str]) -> None:
        """Load the saved keys, with those arrays of their state that are named."""
        for name in names:
            if meta["layout"].get(name) != _describe(self.layout[name]):
                raise SnapshotError(f"the snapshot is from another detector or release: its {name} differs")
        self.slots, self._free = msgspec.convert(
            [meta["slots"], meta["free"]], tuple[dict[str, int], list[int]]
        )
        top = len(self.slots) + len(self._free)
        if {*self.slots.values(), *self._free} != {*range(top)}:  # Compiled code checks no bounds.
            raise SnapshotError("the snapshot is damaged: its keys do not match its rows")
        self._reserve(top)
        for name in names:
            kept, blocks, tail = (arrays.pop(f"{name}/{part}") for part in _PARTS)
            expand(kept, blocks, tail, self.state[name][:top])
            if name in self.held:
                self.held[name].adopt(self.state[name], np.arange(top), arrays.pop(f"{name}/held"))

    def _reserve(self, slots: int) -> None:
        if slots <= len(self.state[LAST_EVENT]):
            return
        size = FEW if slots <= FEW else max(slots, self._memory // self._bytes) + SPARE
        try:
            grown = new_state(self.layout, size)
        except (MemoryError, ValueError) as error:
            raise SettingsError(f"memory: this machine cannot reserve {self._memory:,} bytes") from error
        for name, array in self.state.items():
            grown[name][: len(array)] = array
        self.state = grown

    def entry(self, name: str, slot: int) -> tuple[str, int, bytes]:
        """Not a snapshot's archive, whose cost for each array is too high for one key."""
        row = np.frombuffer(b"".join(array[slot : slot + 1].data for array in self.state.values()), np.uint8)
        parts = {part: data.tobytes() for part, data in zip(_PARTS, squeeze(row), strict=True)}
        for queue, held in self.held.items():
            parts[queue] = held.table[
                self.state[queue][slot, START] : self.state[queue][slot, STOP]
            ].tobytes()
        body = msgspec.msgpack.encode(parts)
        return name, int(self.state[LAST_EVENT][slot]), zlib.crc32(body).to_bytes(4) + body

    def _read(self, name: str, slot: int, entry: bytes) -> dict[str, bytes]:
        """Fill the slot, and give the entry's parts for the sake of its held rows."""
        if not entry[4:] or zlib.crc32(entry[4:]).to_bytes(4) != entry[:4]:
            raise SnapshotError(f"the saved state of key {name!r} is damaged")
        parts = msgspec.msgpack.decode(entry[4:])
        kept, blocks, tail = (np.frombuffer(parts[part], np.uint8) for part in _PARTS)
        row, start = np.zeros(self._bytes, np.uint8), 0
        expand(kept.view(bool), blocks.reshape(-1, BLOCK), tail, row)
        for array, kind in zip(self.state.values(), self.layout.values(), strict=True):
            array[slot : slot + 1] = np.frombuffer(row, kind, 1, start)
            start += kind.itemsize
        return parts


def _describe(kind: np.dtype) -> str:
    """By the array interface, which unlike a dtype's text stays the same between NumPy releases."""
    return f"{kind.base.descr} {kind.shape}"
