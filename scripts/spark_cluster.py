"""A throwaway Spark cluster on loopback, whose executors are processes of their own. Needs Java 17."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pyspark
from pyspark.sql import SparkSession

from scripts.kafka_broker import COPY_JARS

POM = Path(__file__).with_name("spark-kafka.pom.xml")
_NOT_IN_SPARK = "spark-sql-kafka-0-10_2.13,spark-token-provider-kafka-0-10_2.13,kafka-clients,commons-pool2"


@contextmanager
def cluster(executors: int, kafka: bool = False, jvm: tuple[str, ...] = ()) -> Iterator[SparkSession]:
    """Each executor has one core. `kafka` adds the connector, through Maven. One cluster per process."""
    with tempfile.TemporaryDirectory(prefix="spark-") as home:
        for part in ("bin", "jars", "python"):  # Executors write beside these.
            Path(home, part).symlink_to(Path(pyspark.__file__).with_name(part))
        if kafka:
            wanted = f"-Dspark.version={pyspark.__version__}", f"-DincludeArtifactIds={_NOT_IN_SPARK}"
            fetch = ["mvn", "-q", "-B", "-f", str(POM), COPY_JARS, *wanted, f"-DoutputDirectory={home}/kafka"]
            subprocess.run(fetch, check=True)
        settings = {
            "spark.master": f"local-cluster[{executors},1,1024]",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.sql.shuffle.partitions": executors,
            "spark.sql.warehouse.dir": f"{home}/warehouse",
        }
        for process in ("driver", "executor"):
            settings[f"spark.{process}.memory"] = "768m"
            settings[f"spark.{process}.extraClassPath"] = f"{home}/kafka/*"
            settings[f"spark.{process}.extraJavaOptions"] = " ".join(jvm)
        environment = {"SPARK_HOME": home, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13"}
        with mock.patch.dict(os.environ, environment, PYSPARK_PYTHON=sys.executable):
            session = SparkSession.builder.config(map=settings).getOrCreate()
        driver = session.sparkContext._gateway.proc
        try:
            yield session
        finally:
            session.stop()
            driver.stdin.close()  # The JVM ends with its input.
            driver.wait()
