"""What every task is sent: how to decode rows, and how to build an engine."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import polars as pl
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from stream_ad.connector import ORIGIN, PLACE, REJECTS, Chunk
from stream_ad.decoding import Decoder
from stream_ad.engine import Engine, Fields
from stream_ad.pipeline.assembly import build_alerter, engine_options
from stream_ad.plugins import build_detector
from stream_ad.settings import Settings
from stream_ad_connectors.spark.arrow import Parts, chunks, spark_schema, to_batches
from stream_ad_connectors.spark.compiling import compile_once
from stream_ad_connectors.spark.inputs import LANE, Table, Topic

log = logging.getLogger("stream_ad")

ORDER = ["time", "lane", "place"]
"""Of a key's events. Equal times keep the order of the input."""
_NO_LIMIT = 1 << 62
"""For an engine's memory. It is given a few keys at a time, and must not forget one of them."""


class Job:
    """Between decoding and scoring, an event is `key`, the columns of `ORDER`, and numbered values."""

    def __init__(self, reader: Table | Topic, settings: Settings) -> None:
        self.reader, self.settings = reader, settings
        nothing = pl.DataFrame(schema={PLACE: pl.Int64})
        events, _ = Decoder(settings, reader.choice).decode(Chunk(nothing, None))
        assert events is not None
        self._fields = Fields.of(events.schema)
        self._values = {f"v{index}": name for index, name in enumerate(self._fields.values)}
        scores, incidents = self._build_engine().schemas
        self._schemas = {"scores": scores, "incidents": incidents, "dead_letters": REJECTS}

    def parts(self, names: list[str]) -> Parts:
        return Parts({name: self._schemas[name] for name in names}, self.reader.wall_clock)

    def events(self, rows: DataFrame) -> DataFrame:
        numbers = {**dict.fromkeys(ORDER, pl.Int64()), **dict.fromkeys(self._values, pl.Float64())}
        schema = spark_schema({"key": pl.String(), **numbers})

        def decode(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            bad = 0
            for events, rejects in self._decode(batches):
                bad += len(rejects)
                yield from to_batches(events, to_arrow_schema(schema))
            if bad:
                log.warning("stream-ad left out %d bad rows: see the result's dead_letters", bad)

        return rows.drop(ORIGIN, PLACE).mapInArrow(decode, schema)  # Only dead letters need those.

    def dead_letters(self, rows: DataFrame) -> DataFrame:
        parts = self.parts(["dead_letters"])

        def decode(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for _, rejects in self._decode(batches):
                yield from parts.batches("dead_letters", rejects)

        return rows.mapInArrow(decode, parts.schema)

    def for_engine(self, events: pl.DataFrame) -> pl.DataFrame:
        columns = [events[number].alias(name) for number, name in self._values.items()]
        return pl.DataFrame([events["key"], events["time"].cast(pl.Datetime("ns")), *columns])

    def engine(self) -> Engine:
        compile_once(self._build_engine, self._fields, repr((self.settings, self._fields)))
        return self._build_engine()

    def _build_engine(self) -> Engine:
        given = self.settings
        # Silence is told by the clocks of other keys, and Spark shows a task one key after another.
        options = replace(engine_options(given), silence=False, memory=_NO_LIMIT, threads=1)
        detector = build_detector(given.detector, given.params)
        return Engine(detector, build_alerter(given), self._fields, options)

    def _decode(self, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        decoder, task, done = Decoder(self.settings, self.reader.choice), TaskContext.get(), 0
        for rows in chunks(batches):
            records = self.reader.records(rows, task.partitionId() if task else 0, done, self.settings)
            done += len(records)
            places = records.select(lane=LANE, place=PLACE)
            # Numbered afresh, so that the rejects tell which records became events.
            records = records.drop(LANE).with_columns(pl.int_range(len(records)).alias(PLACE))
            events, rejects = decoder.decode(Chunk(records, None))
            assert events is not None
            kept = places.filter(~records[PLACE].is_in(rejects["place"].implode()))
            if len(events) > len(kept):  # A record has an event for each column.
                kept = kept[pl.int_range(len(events), eager=True) // (len(events) // len(kept))]
            events = events.select(
                pl.col("key") if self._fields.keyed else pl.lit("").alias("key"),
                pl.col("time").to_physical(),
                *kept,
                **self._values,
            )
            yield events, rejects.with_columns(places["place"].gather(rejects["place"]))
