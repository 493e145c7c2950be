"""Plain blocking calls to a broker, for tests, benchmarks and trying things out."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic


class Message(NamedTuple):
    key: bytes | None
    value: bytes | None
    partition: int | None = None
    timestamp_ms: int | None = None


class Client:
    def __init__(self, address: str) -> None:
        self.address = address

    def admin(self, call: Callable[[AIOKafkaAdminClient], Awaitable[Any]]) -> Any:
        async def run() -> Any:
            admin = AIOKafkaAdminClient(bootstrap_servers=self.address)
            await admin.start()
            try:
                return await call(admin)
            finally:
                await admin.close()

        return asyncio.run(run())

    def new_topic(self, partitions: int = 1, **settings: str) -> str:
        topic = f"topic-{uuid.uuid4().hex[:8]}"

        async def create(admin: AIOKafkaAdminClient) -> None:
            await admin.create_topics([NewTopic(topic, partitions, 1, topic_configs=settings)])
            while topic not in await admin.list_topics():
                await asyncio.sleep(0.02)

        self.admin(create)
        return topic

    def url(self, topic: str, options: str = "") -> str:
        return f"kafka://{self.address}/{topic}" + (f"?{options}" if options else "")

    def produce(self, topic: str, messages: Iterable[Message], **settings: Any) -> None:
        async def run() -> None:
            async with AIOKafkaProducer(
                bootstrap_servers=self.address, enable_idempotence=True, linger_ms=5, **settings
            ) as producer:
                await asyncio.gather(*[await producer.send(topic, **each._asdict()) for each in messages])

        asyncio.run(run())

    def consume(self, topic: str) -> list[ConsumerRecord]:
        """What a `read_committed` consumer sees now, partition by partition."""

        async def run() -> list[ConsumerRecord]:
            seen = []
            async with AIOKafkaConsumer(
                topic,
                bootstrap_servers=self.address,
                isolation_level="read_committed",
                auto_offset_reset="earliest",
                fetch_max_wait_ms=20,
            ) as consumer:
                partitions = [TopicPartition(topic, each) for each in consumer.partitions_for_topic(topic)]
                for partition, end in sorted((await consumer.end_offsets(partitions)).items()):
                    while await consumer.position(partition) < end:
                        seen += (await consumer.getmany(partition, timeout_ms=20)).get(partition, [])
            return seen

        return asyncio.run(run())
