"""Frames as messages, and messages as transactions."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any, NamedTuple

import polars as pl
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import IllegalOperation
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.structs import OffsetAndMetadata

from stream_ad.connector import REJECTS
from stream_ad_connectors.files.encoding import encode
from stream_ad_connectors.kafka.cluster import Cluster
from stream_ad_connectors.kafka.placement import rows_by_home

BATCH_BYTES = 2**19
"""Half of what a broker accepts by default."""
TRANSACTION_TIMEOUT_MS = 30_000
RETRY_MS = 20
"""A broker turns writes away for a moment while it completes the transaction before them."""
DEAD_LETTER_CHARACTERS = 100_000
"""Of a bad record's text, so that its dead letter fits a message even if every character is escaped."""


class Parcel(NamedTuple):
    """Messages for one partition."""

    to: TopicPartition
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[list[tuple[str, bytes]]] | None = None


def to_parcels(records: pl.DataFrame, topic: str, partitions: int) -> list[Parcel]:
    """One JSON object per record, as a JSON Lines file would have it, under its series' key."""
    if records.is_empty():
        return []
    if records.schema == REJECTS:
        records = records.with_columns(pl.col("record").str.head(DEAD_LETTER_CHARACTERS))
    keys = records["key"].cast(pl.Binary).to_list() if "key" in records else [None] * len(records)
    values = encode(records, "jsonl", header=False).splitlines()
    return [
        Parcel(TopicPartition(topic, number), [keys[row] for row in rows], [values[row] for row in rows])
        for number, rows in rows_by_home(keys, partitions).items()
    ]


class Writer:
    """A transactional producer. Starting one fences every earlier one of its name, and aborts their work."""

    def __init__(self, cluster: Cluster, producer: AIOKafkaProducer) -> None:
        self._cluster = cluster
        self._producer = producer

    @classmethod
    async def start(cls, cluster: Cluster, name: str, compression: str = "none") -> "Writer":
        producer = await cluster.start(
            AIOKafkaProducer,
            transactional_id=name,
            transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
            compression_type=None if compression == "none" else compression,
            retry_backoff_ms=RETRY_MS,
            max_batch_size=BATCH_BYTES,
        )
        return cls(cluster, producer)

    async def stop(self) -> None:
        await self._cluster.stop(self._producer)

    async def commit(
        self,
        parcels: Iterable[Parcel],
        group: str = "",
        offsets: Mapping[TopicPartition, OffsetAndMetadata] | None = None,
    ) -> dict[TopicPartition, int]:
        """Make the messages and the group's offsets visible together. Returns where the messages end."""
        producer = self._producer
        queues: dict[TopicPartition, list[BatchBuilder]] = {}
        for parcel in parcels:
            queues.setdefault(parcel.to, []).extend(self._batches(parcel))
            await asyncio.sleep(0)  # Lets heartbeats and other transactions go on.
        with self._first_cause():
            await producer.begin_transaction()
            work: list[Any] = [self._deliver(to, batches) for to, batches in queues.items()]
            if offsets:
                work.append(producer.send_offsets_to_transaction(offsets, group))
            ends = await asyncio.gather(*work)
            await producer.commit_transaction()
        return dict(zip(queues, ends, strict=False))

    @contextmanager
    def _first_cause(self) -> Iterator[None]:
        """After a failure in the background, aiokafka blames the next call for coming out of turn."""
        try:
            yield
        except (IllegalOperation, AssertionError):
            outcome = self._producer._txn_manager.wait_for_transaction_end()
            if outcome.done():
                outcome.result()
            raise

    def _batches(self, parcel: Parcel) -> list[BatchBuilder]:
        batches = [self._producer.create_batch()]
        append = batches[-1].append
        for key, value, headers in zip(
            parcel.keys, parcel.values, parcel.headers or repeat([]), strict=False
        ):
            if append(timestamp=None, key=key, value=value, headers=headers) is None:
                batches.append(self._producer.create_batch())  # An empty one takes a message of any size.
                append = batches[-1].append
                append(timestamp=None, key=key, value=value, headers=headers)
        return batches

    async def _deliver(self, to: TopicPartition, batches: list[BatchBuilder]) -> int:
        """Each batch is awaited, because a commit would succeed even if one had failed."""
        for batch in batches:
            receipt = await (await self._producer.send_batch(batch, to.topic, partition=to.partition))
        return receipt.offset + batch.record_count()
