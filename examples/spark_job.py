"""Score a folder of Parquet files on Spark: first as a backfill, then as a stream.

    SPARK_LOCAL_IP=127.0.0.1 uv run --extra spark examples/spark_job.py

It needs Java 17. On a cluster, run it with spark-submit and a shared folder.
"""

import tempfile
from pathlib import Path

from pyspark.sql import SparkSession
from stream_ad_connectors.spark import score

from stream_ad.demo import generate


def main(spark: SparkSession, folder: Path) -> None:
    lake, findings = folder / "metrics", folder / "findings"
    lake.mkdir()
    generate().write_parquet(lake / "march.parquet")  # time, host, latency_ms

    history = spark.read.parquet(str(lake))
    result = score(history, key="host")
    print(result.choice)
    opened = result.incidents.where("state = 'open'")
    opened.orderBy("start").select("start", "key", "reason").show(truncate=False)

    # One query for scores, incidents and bad rows. Started again, it goes on from its checkpoint.
    live = spark.readStream.schema(history.schema).parquet(str(lake))
    writer = score(live, key="host").together.writeStream.trigger(availableNow=True)
    writer.start(str(findings), "parquet", checkpointLocation=str(folder / "checkpoint")).awaitTermination()
    counts = [f"count({part}) AS {part}" for part in ("scores", "incidents", "dead_letters")]
    spark.read.parquet(str(findings)).selectExpr(*counts).show()


if __name__ == "__main__":
    # Spark's default of 200 is for a large cluster, and a stream keeps the number that it began with.
    session = SparkSession.builder.config("spark.sql.shuffle.partitions", 4).getOrCreate()
    with tempfile.TemporaryDirectory() as name:
        main(session, Path(name))
    session.stop()
