"""Three workers and six partitions under seeded faults.

The long form: KAFKA_FAULTS=60 pytest tests/kafka/test_faults.py --timeout 0 -s
"""

import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from tests.kafka.helpers import (
    PATIENCE,
    by_key,
    event_stream,
    file_replay,
    keyed,
    make_events,
    read_json,
    wait_for,
)

pytestmark = pytest.mark.kafka

FAULTS = int(os.environ.get("KAFKA_FAULTS", "0"))
SEED = int(os.environ.get("KAFKA_SEED", "0"))
HOSTS, PARTITIONS, WORKERS = 48, 6, 3
SESSION_SECONDS = 3
EVENTS_A_BURST = 3 * HOSTS


class Service:
    """Events flow in all the while, and each fault waits until scores come out again."""

    def __init__(self, broker, kafka, workers, state, repartition):
        self.broker, self.kafka, self.workers = broker, kafka, workers
        self.random = random.Random(SEED)
        self.input, self.scores = kafka.new_topic(PARTITIONS), kafka.new_topic(3)
        self.incidents, self.dead_letters = kafka.new_topic(), kafka.new_topic()
        self.group = f"group-{self.input}"
        options = f"group={self.group}&session_timeout={SESSION_SECONDS}s&repartition={repartition}"
        self.arguments = [
            kafka.url(self.input, options),
            *("--to", kafka.url(self.scores), "--incidents", kafka.url(self.incidents)),
            *("--dead-letters", kafka.url(self.dead_letters), "--state", state),
            *("--commit-interval=100ms", "--snapshot-interval=3s", "--threads=1"),
        ]
        self.events, self.bad = [], 0
        self.broker_up, self.fed = threading.Lock(), threading.Event()
        self.alive = [workers.start(*self.arguments) for _ in range(WORKERS)]

    def feed(self):
        stream = event_stream(HOSTS, SEED)
        while not self.fed.wait(0.05):
            burst = list(islice(stream, EVENTS_A_BURST))
            messages = keyed(burst)
            with self.broker_up:
                self.kafka.produce(self.input, [*messages, messages[0]._replace(value=b"bad")])
            self.events += burst
            self.bad += 1

    def committed(self):
        named = [TopicPartition(self.input, each) for each in range(PARTITIONS)]
        try:
            found = self.kafka.admin(lambda admin: admin.list_consumer_group_offsets(self.group, None, named))
        except KafkaError:
            return 0
        return sum(entry.offset for entry in found.values())

    def catch_up(self):
        goal = len(self.events) + self.bad
        wait_for(lambda: self.check_alive() and self.committed() >= goal)

    def check_alive(self):
        for worker in self.alive:
            assert worker.poll() is None, worker.log.read_text()
        return True

    def working(self):
        self.check_alive()
        return [worker for worker in self.alive if "this worker has" in worker.log.read_text()]

    def pick(self):
        """A worker that has been given partitions, so that the fault hits work in progress."""
        wait_for(self.working)
        return self.random.choice(self.working())

    def kill(self):
        worker = self.pick()
        worker.kill()
        self.alive.remove(worker)
        self.join()

    def kill_until_one_replays(self, tries=6):
        """A fault may fall before the first snapshot or just after one, which leaves recovery untested."""
        for _ in range(tries):
            self.catch_up_after(SESSION_SECONDS + 1)
            if "from its snapshot" in self.logs():
                return
            self.kill()

    def logs(self):
        return "".join(worker.log.read_text() for worker in self.workers.started)

    def pause(self):
        worker = self.pick()
        worker.send_signal(signal.SIGSTOP)
        self.catch_up_after(SESSION_SECONDS)  # Which others can do only by taking its partitions.
        worker.send_signal(signal.SIGCONT)

    def join(self):
        self.alive.append(self.workers.start(*self.arguments))
        if len(self.alive) > WORKERS + 1:
            self.leave()

    def leave(self):
        worker = self.pick()
        worker.terminate()
        assert worker.wait(PATIENCE) == 0, worker.log.read_text()
        self.alive.remove(worker)
        if len(self.alive) < WORKERS - 1:
            self.join()

    def restart_broker(self):
        wait_for(lambda: self.working() == self.alive)  # One that finds no broker at its start gives up.
        with self.broker_up:
            self.broker.kill()
            self.broker.start()

    def catch_up_after(self, seconds):
        time.sleep(seconds)
        self.catch_up()


@pytest.mark.parametrize("repartition", [False, True], ids=["direct", "repartitioned"])
def test_every_score_comes_once_and_equals_the_file_replay(broker, kafka, workers, tmp_path, repartition):
    file_replay(tmp_path, make_events())  # Compiles the kernels, which each worker would otherwise do.
    service = Service(broker, kafka, workers, tmp_path / "state", repartition)
    kinds = [service.kill, service.pause, service.join, service.leave, service.restart_broker]
    if FAULTS:
        faults = service.random.choices(kinds, [4, 3, 2, 2, 1], k=FAULTS)
    else:
        faults = kinds[:2] if repartition else kinds
    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(service.feed)
        try:
            for fault in service.random.sample(faults, len(faults)):
                service.catch_up_after(service.random.uniform(0.2, 1))
                fault()
            service.kill_until_one_replays()
        finally:
            service.fed.set()
        feeding.result()
    service.catch_up()
    wait_for(lambda: len(kafka.consume(service.scores)) >= len(service.events))
    wait_for(lambda: len(kafka.consume(service.dead_letters)) >= service.bad)

    scores, incidents = file_replay(tmp_path, service.events)
    assert by_key(read_json(kafka, service.scores)) == scores
    letters = [(letter["origin"], letter["place"]) for letter in read_json(kafka, service.dead_letters)]
    assert len(letters) == len(set(letters)) == service.bad
    found = by_key(read_json(kafka, service.incidents))
    assert found.keys() == incidents.keys()
    for key, records in incidents.items():
        assert found[key] in (records, records[:-1])  # The end of a file closes what is open.
    logs = service.logs()
    assert "Traceback" not in logs
    assert "from its snapshot" in logs
    print(dict(Counter(fault.__name__ for fault in faults)), f"{len(service.events):,} events")
    print(f"{sum(map(len, found.values()))} incident records, {service.bad} dead letters")
    print(f"{logs.count('rebuilding')} replays, {logs.count('has taken over')} fencings")
