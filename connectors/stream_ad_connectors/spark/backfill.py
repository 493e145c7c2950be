"""A batch DataFrame. Spark sorts each partition, on disk if need be, and it streams through one engine."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from stream_ad.engine import Engine, Output
from stream_ad.engine.keys import FEW
from stream_ad_connectors.spark.arrow import chunks
from stream_ad_connectors.spark.job import ORDER, Job


def backfill(job: Job, events: DataFrame, wanted: list[str]) -> DataFrame:
    parts = job.parts(wanted)

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for output in key_by_key(job.engine(), map(job.for_engine, chunks(batches))):
            for name in wanted:
                yield from parts.batches(name, getattr(output, name))

    ordered = events.repartition("key").sortWithinPartitions("key", *ORDER).drop("lane", "place")
    return ordered.mapInArrow(run, parts.schema)


def key_by_key(engine: Engine, frames: Iterator[pl.DataFrame]) -> Iterator[Output]:
    """A key has ended once another follows it, so the engine never holds more than `FEW`."""
    current: list[str] = []
    for frame in frames:
        runs, start = frame["key"].rle().struct.unnest(), 0
        for some in runs.iter_slices(FEW - 1):
            rows = int(some["len"].sum())
            yield engine.process(frame.slice(start, rows))
            names, start = list(dict.fromkeys(current + some["value"].to_list())), start + rows
            if ended := names[:-1]:
                yield engine.finish(ended)
            current = names[-1:]
    if current:
        yield engine.finish(current)
