"""Structured Streaming. Between micro-batches, each key's snapshot lies in Spark's state store."""

import io
import json
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import cached_property
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout

from stream_ad.engine import Engine, Output
from stream_ad.errors import SettingsError
from stream_ad.plugins import build_detector, restorable
from stream_ad_connectors.spark.job import ORDER, Job

STATE = "settings string, snapshot binary, overdue boolean"
_PARCELS = "part string, rows binary"
"""A key's output leaves as Arrow bytes, since pandas would cost more for each key than the scoring."""
_MARGIN = timedelta(days=365)
"""How far the watermark trails the driver's clock. Spark drops rows behind it, which must never happen."""
_UNUSED = {"key", "now"}
_MILLISECOND = timedelta(milliseconds=1)


def stream(
    job: Job, events: DataFrame, wanted: list[str], idle: timedelta | None, watermarked: bool
) -> DataFrame:
    if not restorable(build_detector(job.settings.detector, job.settings.params)):
        raise SettingsError(f"detector {job.settings.detector} cannot be saved, so it cannot score a stream")
    parts = job.parts(wanted)

    def unpack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for (name,), parcels in pl.DataFrame(batch).partition_by("part", as_dict=True).items():
                yield from parts.batches(name, pl.concat(map(_read, parcels["rows"]), rechunk=True))

    # Keys age by the time of the micro-batch, which a replay repeats and no wrong timestamp can move.
    # It is made a watermark, since a query with a processing-time timeout never comes to rest.
    timeout = GroupStateTimeout.EventTimeTimeout
    if idle is None:
        timeout = GroupStateTimeout.NoTimeout
    elif watermarked:  # Spark allows no second one.
        timeout = GroupStateTimeout.ProcessingTimeTimeout
    else:
        events = events.withColumn("now", sql.current_timestamp()).withWatermark(
            "now", f"{_MARGIN.days} days"
        )
    step = Step(job, wanted, idle, timeout)
    parcels = events.groupBy("key").applyInPandasWithState(step.run, _PARCELS, STATE, "append", timeout)
    return parcels.mapInArrow(unpack, parts.schema)


class Step:
    """One key in one micro-batch. A task has one engine, which takes its keys over in turn."""

    def __init__(self, job: Job, wanted: list[str], idle: timedelta | None, timeout: str) -> None:
        self._job, self._wanted, self._timeout = job, wanted, timeout
        self._wait = idle // 2 // _MILLISECOND if idle else 0
        choice, given = job.reader.choice, job.settings.model_dump(mode="json", exclude_defaults=True)
        chosen = {"time": choice.time, "key": choice.keys, "values": list(choice.values)}
        self._settings = json.dumps(given | chosen, sort_keys=True)

    def run(self, key: Any, frames: Iterable[pd.DataFrame], state: GroupState) -> Iterator[pd.DataFrame]:
        (name,), (settings, snapshot, overdue) = key, state.getOption or (self._settings, b"", False)
        if settings != self._settings:
            raise SettingsError(_difference(json.loads(settings), json.loads(self._settings)))
        if state.hasTimedOut and not overdue:
            # `idle` passes in two halves, so a key has time to come back after a pause of the whole query.
            self._keep(state, snapshot, overdue=True)
            return
        if snapshot:
            self._engine.take_over(name, bytes(snapshot))
        if state.hasTimedOut:
            output = self._engine.finish([name])
            state.remove()
        else:
            output = self._engine.process(self._in_order(name, frames))
            self._keep(state, self._engine.hand_over(name), overdue=False)
        yield self._parcels(output)

    @cached_property
    def _engine(self) -> Engine:
        return self._job.engine()

    def _in_order(self, name: str, frames: Iterable[pd.DataFrame]) -> pl.DataFrame:
        """A shuffle keeps no order. A Kafka partition had one to go back to; other rows have only time."""
        columns = (
            {name: frame[name].to_numpy() for name in frame if name not in _UNUSED} for frame in frames
        )
        events = pl.concat(map(pl.DataFrame, columns))
        as_sent = self._job.reader.ordered and events["lane"].n_unique() == 1
        return self._job.for_engine(events.sort("place" if as_sent else ORDER).with_columns(key=pl.lit(name)))

    def _keep(self, state: GroupState, snapshot: bytes, overdue: bool) -> None:
        state.update((self._settings, snapshot, overdue))
        if self._timeout == GroupStateTimeout.ProcessingTimeTimeout:
            state.setTimeoutDuration(self._wait)
        elif self._timeout == GroupStateTimeout.EventTimeTimeout:
            now = max(
                state.getCurrentProcessingTimeMs() - _MARGIN // _MILLISECOND, state.getCurrentWatermarkMs()
            )
            state.setTimeoutTimestamp(now + self._wait)

    def _parcels(self, output: Output) -> pd.DataFrame:
        frames = {name: frame for name in self._wanted if len(frame := getattr(output, name))}
        rows = [(name, frame.write_ipc_stream(None).getvalue()) for name, frame in frames.items()]
        return pd.DataFrame(rows, columns=["part", "rows"], dtype=object)


def _read(rows: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(io.BytesIO(rows))


def _difference(saved: dict[str, Any], given: dict[str, Any]) -> str:
    name = min(name for name in saved.keys() | given.keys() if saved.get(name) != given.get(name))
    was, now = (settings.get(name, "the default") for settings in (saved, given))
    return (
        f"the checkpoint was saved with {name} = {was}, not {now}: use the same settings, or a new checkpoint"
    )
