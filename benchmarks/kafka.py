"""Kafka to Kafka on a real broker, which shares the machine: throughput, its ceiling, and latency."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from river.anomaly import HalfSpaceTrees

from benchmarks.harness import Result, speedup
from scripts.kafka_broker import Broker
from scripts.kafka_client import Client, Message
from stream_ad.pipeline import Pipeline
from stream_ad.settings import Settings

KEYS, PARTITIONS = 1000, 6
EPOCH = 1_770_000_000
RATE = 5000
SEND_EVERY = 0.005
SETTLING_SECONDS = 5
"""At the start of the latency run, after the first score, and not measured."""


def generate(first: int, steps: int) -> list[Message]:
    """A reading a second from each key: a cycle with noise."""
    noise = np.random.default_rng(first).normal(size=(steps, KEYS))
    cycle = np.sin(2 * np.pi * (np.arange(first, first + steps)[:, None] + np.arange(KEYS)) / 100)
    return [
        Message(b"host-%d" % key, b'{"time": %d, "cpu": %.3f}' % (EPOCH + step, value))
        for step, values in enumerate((50 + 20 * cycle + noise).tolist(), first)
        for key, value in enumerate(values)
    ]


def consumer_of(kafka: Client, topic: str, start: str = "earliest") -> AIOKafkaConsumer:
    return AIOKafkaConsumer(
        topic, bootstrap_servers=kafka.address, auto_offset_reset=start, isolation_level="read_committed"
    )


async def river_loop(kafka: Client, source: str, sink: str, events: int, models: dict) -> None:
    """What one would write by hand. It has no transactions and saves no state."""
    async with (
        consumer_of(kafka, source) as consumer,
        AIOKafkaProducer(bootstrap_servers=kafka.address) as producer,
    ):
        while events > 0:
            for messages in (await consumer.getmany(timeout_ms=100)).values():
                for message in messages:
                    event, model = json.loads(message.value), models[message.key]
                    x = {"cpu": event["cpu"]}
                    event["score"] = model.score_one(x)
                    model.learn_one(x)
                    await producer.send(sink, json.dumps(event).encode(), message.key)
                events -= len(messages)


async def pass_through(kafka: Client, source: str, sink: str, events: int) -> None:
    """Copies bytes in batches, and looks at none of them."""
    producer = AIOKafkaProducer(bootstrap_servers=kafka.address, max_batch_size=2**19)
    async with consumer_of(kafka, source) as consumer, producer:
        while events > 0:
            for (_, partition), messages in (
                await consumer.getmany(timeout_ms=100, max_records=5000)
            ).items():
                batch = producer.create_batch()
                for message in messages:
                    assert batch.append(key=message.key, value=message.value, timestamp=None)
                await producer.send_batch(batch, sink, partition=partition)
                events -= len(messages)


async def latencies(kafka: Client, source: str, sink: str, first: int, seconds: int) -> np.ndarray:
    """From when each event was due to be sent until a `read_committed` consumer had its score."""
    messages = generate(first, 1 + (SETTLING_SECONDS + seconds) * RATE // KEYS)
    received: list[tuple[float, bytes]] = []

    async def receive(count: int) -> None:
        while len(received) < count:
            for batch in (await consumer.getmany(timeout_ms=100)).values():
                now = time.perf_counter()
                received.extend((now, message.value) for message in batch)

    async with (
        consumer_of(kafka, sink, "latest") as consumer,
        AIOKafkaProducer(bootstrap_servers=kafka.address) as producer,
    ):
        for partition in consumer.assignment():
            await consumer.position(partition)
        for message in messages[:KEYS]:
            await producer.send(source, message.value, message.key)
        await receive(KEYS)  # The worker is up.
        receiving = asyncio.create_task(receive(len(messages)))
        start = time.perf_counter() - KEYS / RATE
        for row, message in enumerate(messages[KEYS:], KEYS):
            if start + row / RATE > time.perf_counter():
                await asyncio.sleep(SEND_EVERY)
            await producer.send(source, message.value, message.key)
        await receiving

    waits = np.empty(len(messages))
    for arrival, value in received:
        score = json.loads(value)
        step = round(datetime.fromisoformat(score["time"]).replace(tzinfo=UTC).timestamp()) - EPOCH - first
        row = step * KEYS + int(score["key"].removeprefix("host-"))
        waits[row] = arrival - start - row / RATE
    return waits[-seconds * RATE :]


def timed(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measure(steps: int = 2000, seconds: int = 30) -> Iterator[Result]:
    with Broker(jvm=()) as broker, tempfile.TemporaryDirectory() as state:
        kafka, events = Client(broker.address), steps * KEYS
        rehearsal, source, scores, scrap = (kafka.new_topic(PARTITIONS) for _ in range(4))
        kafka.produce(rehearsal, generate(0, steps // 4))
        kafka.produce(source, generate(0, steps))

        def score(topic: str, to: str) -> int:
            settings = Settings(to=kafka.url(to), state=state, threads=1)
            return Pipeline([kafka.url(topic, "until=end")], settings).run().events

        score(rehearsal, scrap)  # Compiles our kernels, and the broker's code.
        counts: list[int] = []
        ours = timed(lambda: counts.append(score(source, scores)))
        assert counts == [events]
        ceiling = timed(lambda: asyncio.run(pass_through(kafka, source, scrap, events)))

        models = {b"host-%d" % key: HalfSpaceTrees(limits={"cpu": (0, 100)}, seed=key) for key in range(KEYS)}
        for model in models.values():
            model.learn_one({"cpu": 50})  # Builds its trees, off the clock.
        peer = timed(lambda: asyncio.run(river_loop(kafka, source, scrap, events, models)))
        models.clear()

        command = [sys.executable, "-c", "from stream_ad.command import main; main()", "run"]
        command += [kafka.url(source), "--to", kafka.url(scores), "--state", state, "--threads=1"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as worker:
            try:
                waits = asyncio.run(latencies(kafka, source, scores, steps, seconds))
            finally:
                worker.terminate()

    yield speedup("Kafka to Kafka, JSON, 1,000 keys, exactly once", ours, peer, 3, events)
    yield speedup("The same, against a loop that only copies messages", ours, ceiling, None, events)
    p50, p99 = np.percentile(waits, [50, 99]) * 1000
    limit = Settings().commit_interval.total_seconds() * 1000 + 100
    yield Result(
        "Kafka latency at 5,000 events a second, p99 in ms", f"median {p50:.0f} ms", "", p99, limit, True
    )
