"""The pipeline of `stream-ad run`, from Python."""

import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import polars as pl

from stream_ad.connector import Source
from stream_ad.errors import InputError, SettingsError
from stream_ad.pipeline import Observer, Pipeline
from stream_ad.pipeline.output import STREAMS
from stream_ad.pipeline.summary import Summary
from stream_ad.settings import Settings
from stream_ad.testing import MemorySink, MemorySource

log = logging.getLogger("stream_ad")

Location = str | os.PathLike[str]


class Result(NamedTuple):
    """Three frames, of the same library as the one that was scored."""

    scores: Any
    incidents: Any
    dead_letters: Any


def run(
    source: Source | Location | Sequence[Location], *, observers: Iterable[Observer] = (), **settings: Any
) -> Summary:
    """Score files, a URL or a `Source` as a stream, in bounded memory.

    `settings` are those of the command. `to`, `incidents` and `dead_letters` also take a `Sink`.
    """
    sinks = {name: settings.pop(key) for name, key in STREAMS.items() if hasattr(settings.get(key), "commit")}
    if isinstance(source, str | os.PathLike):
        source = [source]
    inputs = [os.fspath(url) for url in source] if isinstance(source, Sequence) else source
    summary = Pipeline(inputs, Settings(**settings), sinks, observers).run()
    for caution in summary.cautions():
        log.warning("%s", caution)
    return summary


def score(frame: Any, **settings: Any) -> Result:
    """Score a pandas or polars frame, each series in time order.

    >>> from stream_ad.demo import generate
    >>> result = score(generate(), key="host", detector="kcm")
    >>> result.scores.columns[:6]
    ['key', 'time', 'latency_ms', 'score', 'alarm', 'status']
    """
    if misplaced := sorted(settings.keys() & {*STREAMS.values(), "state", "follow"}):
        raise SettingsError(f"score() returns its results and keeps no state: use run() for {misplaced[0]!r}")
    is_pandas = type(frame).__module__.partition(".")[0] == "pandas"
    if not (is_pandas or isinstance(frame, pl.DataFrame | pl.LazyFrame | pl.Series)):
        raise InputError(f"score() takes a pandas or polars frame, not a {type(frame).__name__}: see run()")
    records = _from_pandas(frame) if is_pandas else pl.DataFrame(frame).lazy().collect()
    sinks = {setting: MemorySink() for setting in STREAMS.values()}
    summary = run(MemorySource(records), **settings, **sinks)
    if summary.rejected:
        log.warning("%d bad rows were not scored: see the result's dead_letters", summary.rejected)
    return Result(*(_to_pandas(sink.frame) if is_pandas else sink.frame for sink in sinks.values()))


def _from_pandas(frame: Any) -> pl.DataFrame:
    import pandas as pd

    frame = frame.to_frame(frame.name or "value") if isinstance(frame, pd.Series) else frame
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    unseen = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(unseen) if unseen else frame
    return pl.from_pandas(frame.rename(columns=str))


def _to_pandas(frame: pl.DataFrame) -> Any:
    return frame.to_pandas()
