"""Send metrics to a topic, score them exactly once, and read the incidents back.

python scripts/kafka_broker.py       # in one terminal, unless you have a broker
python examples/kafka_service.py [HOST:PORT]
"""

import asyncio
import json
import logging
import sys
import tempfile
import uuid

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from stream_ad.demo import generate
from stream_ad.pipeline import Pipeline
from stream_ad.settings import Settings

BROKER = sys.argv[1] if sys.argv[1:] else "127.0.0.1:9092"
PREFIX = f"example-{uuid.uuid4().hex[:6]}"
METRICS, SCORES, INCIDENTS = f"{PREFIX}-metrics", f"{PREFIX}-scores", f"{PREFIX}-incidents"


async def send_metrics() -> None:
    async with AIOKafkaProducer(bootstrap_servers=BROKER, enable_idempotence=True) as producer:
        for time, host, latency in generate().iter_rows():
            event = {"time": time.isoformat(), "latency_ms": latency}
            await producer.send(
                METRICS, json.dumps(event).encode(), key=host.encode()
            )  # The key names the series.


def score() -> None:
    """The same as `stream-ad run`. Without `until=end` it is a service, and more copies share the work."""
    with tempfile.TemporaryDirectory() as state:
        settings = Settings(
            to=f"kafka://{BROKER}/{SCORES}", incidents=f"kafka://{BROKER}/{INCIDENTS}", state=state
        )
        print(Pipeline([f"kafka://{BROKER}/{METRICS}?until=end"], settings).run())


async def show_incidents() -> None:
    """Only a `read_committed` consumer is spared the output of transactions that were aborted."""
    async with AIOKafkaConsumer(
        INCIDENTS, bootstrap_servers=BROKER, isolation_level="read_committed", auto_offset_reset="earliest"
    ) as consumer:
        while batches := await consumer.getmany(timeout_ms=3000):
            for incident in (json.loads(message.value) for batch in batches.values() for message in batch):
                if incident["state"] == "open":
                    print(f"{incident['start']}  {incident['key']:9} {incident['reason']}")


logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # It complains while a topic is being created.
asyncio.run(send_metrics())
score()
asyncio.run(show_incidents())
