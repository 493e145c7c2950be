"""All partitions of a topic as one stream, in the order of time.

Partitions are fetched at different paces. Unmerged, the events of a series that is spread over several
would come late, and the series of a partition that lags would seem to have fallen silent.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from aiokafka import ConsumerRecord

from stream_ad.connector import Chunk
from stream_ad.decoding import Decoder
from stream_ad_connectors.kafka.messages import Messages
from stream_ad_connectors.kafka.reader import POLL_MESSAGES, Offsets, Reader, Stretch

LEAST_SHARE = 1000
"""Messages that a partition may hold back, however many partitions there are."""


class Merged(NamedTuple):
    messages: list[ConsumerRecord]
    records: pl.DataFrame
    keys: pl.Series
    """Each record's series, or null."""


def identify(decoder: Decoder, records: pl.DataFrame) -> pl.DataFrame:
    """The `key` and `time` of each record, null where it has none, and whether it is `sound`."""
    if decoder.choice is None:
        decoder.decode(Chunk(records, None))
    unknown = pl.Series([None] * len(records), dtype=pl.String)
    if decoder.choice is None:
        return pl.DataFrame({"key": unknown, "time": unknown, "sound": unknown.is_not_null()})
    events, causes = decoder.parse(records)
    found = {name: events.get_column(name, default=unknown) for name in ("key", "time")}
    return pl.DataFrame(found | {"sound": causes.is_null()})


class Merger:
    """Reads from `start` to `limits`, or for ever if there are none. It takes in added partitions."""

    def __init__(self, reader: Reader, messages: Messages, start: Offsets, limits: Offsets) -> None:
        self.reader = reader
        self._messages = messages
        self._decoder = Decoder(messages.settings)
        self._held = {partition: Stretch(offset, offset, []) for partition, offset in start.items()}
        self._share = max(LEAST_SHARE, POLL_MESSAGES // len(start))
        reader.limits = limits
        reader.follow(start)
        self._add_partitions()

    @property
    def finished(self) -> bool:
        return not self.reader.unfinished() and not any(held.messages for held in self._held.values())

    @property
    def positions(self) -> Offsets:
        """Where to start so as to get what `poll` has not yet given."""
        return {partition: held.start for partition, held in self._held.items()}

    @property
    def lag(self) -> int:
        return sum(self.reader.lag(partition) + len(held.messages) for partition, held in self._held.items())

    def poll(self, seconds: float) -> Merged:
        self._add_partitions()
        full = {partition for partition, held in self._held.items() if len(held.messages) >= self._share}
        for partition, fetched in self.reader.poll(seconds, paused=full).items():
            held = self._held[partition]
            self._held[partition] = Stretch(held.start, fetched.stop, held.messages + fetched.messages)
        messages = self._release(full)
        records = self._messages.to_records(messages)
        found = identify(self._decoder, records)
        if len(self._held) > 1 and not found["time"].is_sorted():
            order = found.with_row_index().sort("time", maintain_order=True)["index"]
            messages, records, found = (
                [messages[row] for row in order.to_list()],
                records[order],
                found[order],
            )
        return Merged(messages, records, found["key"])

    def _add_partitions(self) -> None:
        if added := set(self.reader.limits or self.reader.partitions()) - set(self._held):
            first = self.reader.offsets(added, "earliest")
            self._held |= {partition: Stretch(offset, offset, []) for partition, offset in first.items()}
            self.reader.follow(self.reader.positions | first)

    def _release(self, full: set[int]) -> list[ConsumerRecord]:
        """The held messages that were produced before any that is still to be fetched."""
        stamps = {
            partition: np.maximum.accumulate([-1, *[message.timestamp for message in held.messages]])
            for partition, held in self._held.items()
        }
        reaches = {p: stamps[p][-1] for p in self._held if p in full or self.reader.lag(p)}
        for partition in full:
            reaches[partition] += stamps[partition][1] == stamps[partition][-1]  # Lest it wait for itself.
        horizon = min(reaches.values(), default=math.inf)
        released = []
        for partition, held in self._held.items():
            count = np.searchsorted(stamps[partition][1:], horizon)
            cut = held.messages[count].offset if count < len(held.messages) else held.stop
            ready, self._held[partition] = held.split(cut)
            released += ready.messages
        return released
