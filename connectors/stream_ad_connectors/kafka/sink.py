"""A topic as the output of a run that keeps its own checkpoints."""

import hashlib
import threading
import uuid
from collections import defaultdict, deque
from contextlib import ExitStack

import polars as pl

from stream_ad.connector import Position
from stream_ad_connectors.kafka.address import Address
from stream_ad_connectors.kafka.cluster import Backoff, Cluster, KafkaTrouble
from stream_ad_connectors.kafka.reader import Offsets, Reader, high_watermarks
from stream_ad_connectors.kafka.writer import Parcel, Writer, to_parcels

BUFFERED_RECORDS = 100_000
ATTEMPTS = 10
"""With the waits between them, over a minute: enough for a broker to restart."""


class KafkaSink:
    """A topic cannot be cut back to a checkpoint. So `open` reads what lies past the checkpoint,
    and those messages are skipped when the resumed run writes them again.
    """

    def __init__(self, address: Address) -> None:
        self.address = address
        with Cluster(address) as cluster:
            self.cluster_id = cluster.identity()
            self._partitions = cluster.ensure_topic(address.topic)
        self._connection = ExitStack()

    def parcels(self, records: pl.DataFrame) -> list[Parcel]:
        return to_parcels(records, self.address.topic, self._partitions)

    def open(self, position: Position | None = None) -> None:
        self._name = position["producer"] if position else f"stream-ad-{uuid.uuid4()}"
        self._offsets: Offsets = dict(enumerate(position["offsets"])) if position else {}
        self._buffer: list[pl.DataFrame] = []
        self._connect()

    def write(self, records: pl.DataFrame) -> None:
        self._buffer.append(records)
        if sum(map(len, self._buffer)) >= BUFFERED_RECORDS:
            self.commit()

    def commit(self) -> Position:
        if self._buffer:
            self._deliver(self.parcels(pl.concat(self._buffer)))
            self._buffer = []
        return {"producer": self._name, "offsets": [self._offsets[p] for p in sorted(self._offsets)]}

    def close(self) -> None:
        self._connection.close()

    def _deliver(self, parcels: list[Parcel]) -> None:
        backoff = Backoff(threading.Event())
        for attempt in range(ATTEMPTS):
            try:
                if attempt:
                    self._connect()  # It also finds out whether the failed commit went through.
                offsets = self._offsets.copy()
                fresh = [self._unseen(parcel, offsets) for parcel in parcels] if self._seen else parcels
                ends = self._cluster.run(self._writer.commit(parcel for parcel in fresh if parcel.values))
                self._offsets = offsets | {to.partition: end for to, end in ends.items()}
                return
            except KafkaTrouble as trouble:
                if attempt == ATTEMPTS - 1:
                    raise
                backoff.wait(trouble)

    def _connect(self) -> None:
        self._connection.close()
        cluster = self._cluster = self._connection.enter_context(Cluster(self.address))
        self._writer = cluster.run(Writer.start(cluster, self._name, self.address.options.compression))
        reader = Reader(cluster, self.address.topic)
        reader.limits = high_watermarks(cluster, self.address.topic, self._partitions)
        self._offsets = reader.limits | self._offsets
        self._seen: dict[bytes, deque[tuple[int, int]]] = defaultdict(deque)
        """The partition and offset of each message past the checkpoint, by a digest of its value."""
        reader.follow(self._offsets)
        for message in reader.drain():
            self._seen[_digest(message.value or b"")].append((message.partition, message.offset))
        reader.close()

    def _unseen(self, parcel: Parcel, offsets: Offsets) -> Parcel:
        """Drop the messages that the topic has already, and move `offsets` past them."""
        keys, values = [], []
        for key, value in zip(parcel.keys, parcel.values, strict=True):
            if (digest := _digest(value or b"")) not in self._seen:
                keys.append(key)
                values.append(value)
                continue
            partition, offset = self._seen[digest].popleft()
            offsets[partition] = max(offsets[partition], offset + 1)
            if not self._seen[digest]:
                del self._seen[digest]
        return Parcel(parcel.to, keys, values)


def _digest(value: bytes) -> bytes:
    return hashlib.blake2b(value, digest_size=16).digest()
