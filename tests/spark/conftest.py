import importlib.util
import os
import shutil

import pytest

from scripts.kafka_broker import QUICK_START
from tests.kafka.conftest import broker, kafka  # noqa: F401


@pytest.fixture(scope="session")
def adapter():
    present = {"the spark extra": importlib.util.find_spec("pyspark"), "Java": shutil.which("java")}
    if missing := [name for name, found in present.items() if not found]:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"real Spark needs {' and '.join(missing)}")
    return importlib.import_module("stream_ad_connectors.spark")


@pytest.fixture(scope="session")
def spark(adapter):
    from scripts.spark_cluster import cluster

    with cluster(executors=2, kafka=bool(shutil.which("mvn")), jvm=QUICK_START) as session:
        session.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")  # No result may depend on it.
        session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 700)  # A key comes in pieces.
        yield session
