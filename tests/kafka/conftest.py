"""Other suites can use a broker too: `from tests.kafka.conftest import broker, kafka`."""

import os

import pytest

from scripts.kafka_broker import Broker, missing_programs
from scripts.kafka_client import Client
from tests.kafka.helpers import Workers


@pytest.fixture(scope="session")
def broker():
    if missing := missing_programs(secure=True):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"a real Kafka broker needs {' and '.join(missing)}")
    with Broker(secure=True) as running:
        yield running


@pytest.fixture
def kafka(broker):
    return Client(broker.address)


@pytest.fixture
def workers(tmp_path):
    with Workers(tmp_path) as started:
        yield started
