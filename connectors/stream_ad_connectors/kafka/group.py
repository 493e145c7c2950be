"""A consumer group, used for two things: who has which partition, and the committed offsets."""

import asyncio
import contextlib
from collections.abc import Iterable
from datetime import timedelta

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.structs import OffsetAndMetadata

from stream_ad_connectors.kafka.cluster import Cluster
from stream_ad_connectors.kafka.reader import METADATA_AGE_MS

HEARTBEAT_SECONDS = 0.5
"""A member hears of a rebalance at its next heartbeat, so this is how long one takes."""
_NEVER_MS = 2**31 - 1


async def committed(
    cluster: Cluster, group: str, topic: str, partitions: int
) -> dict[int, OffsetAndMetadata]:
    """The offsets that exist. To be sure of one, ask after fencing the producer that commits it."""
    named = [TopicPartition(topic, partition) for partition in range(partitions)]
    while True:
        with contextlib.suppress(errors.CoordinatorNotAvailableError):
            offsets = await cluster.admin.list_consumer_group_offsets(group, partitions=named)
            # aiokafka drops the group's error, so a coordinator that is loading seems to have none.
            if len(offsets) == partitions:
                return {each.partition: entry for each, entry in offsets.items() if entry.offset >= 0}
        await asyncio.sleep(0.1)


class Membership(ConsumerRebalanceListener):
    """A member that never reads or commits, so a rebalance does not stop the partitions that stay.

    Work on a partition may go on after it has moved. That is safe, since its new owner fences the old.
    """

    def __init__(self, cluster: Cluster, group: str, topics: list[str], session_timeout: timedelta) -> None:
        """The partitions of the first topic are the ones that count. Kafka keeps the offsets of all."""
        self._topic = topics[0]
        self._assigned: set[int] | None = None
        session_ms = round(session_timeout.total_seconds() * 1000)
        self._running = cluster.submit(self._stay(cluster, group, topics, session_ms), seconds=None)

    def assigned(self) -> set[int] | None:
        """This member's partitions, or None during a rebalance."""
        if self._running.done():
            self._running.result()
        return self._assigned

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._assigned = None

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._assigned = {partition.partition for partition in assigned if partition.topic == self._topic}

    async def _stay(self, cluster: Cluster, group: str, topics: list[str], session_ms: int) -> None:
        self._consumer = await cluster.start(
            AIOKafkaConsumer,
            group_id=group,
            enable_auto_commit=False,
            session_timeout_ms=session_ms,
            request_timeout_ms=session_ms + 30_000,  # A join lasts until a dead member's session is over.
            heartbeat_interval_ms=HEARTBEAT_SECONDS * 1000,
            max_poll_interval_ms=_NEVER_MS,
            metadata_max_age_ms=METADATA_AGE_MS,
        )
        self._consumer.subscribe(topics, listener=self)
        while True:
            await self._consumer.getmany()  # This is where aiokafka raises the group's errors.
            await asyncio.sleep(HEARTBEAT_SECONDS)
