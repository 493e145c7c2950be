"""The pipeline of `stream-ad run`, from Python."""

import logging
import os
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from stream_ad.connector import Chunk, Source
from stream_ad.decoding import Decoder
from stream_ad.errors import InputError, SettingsError
from stream_ad.pipeline import Observer, Pipeline
from stream_ad.pipeline.output import STREAMS
from stream_ad.pipeline.summary import Summary, count
from stream_ad.report.watching import watching
from stream_ad.settings import Settings
from stream_ad.testing import MemorySink, MemorySource

if TYPE_CHECKING:
    from stream_ad.report.notebook import Plot

log = logging.getLogger("stream_ad")

Location = str | os.PathLike[str]


class Result(NamedTuple):
    """Three frames, of the same library as the one that was scored."""

    scores: Any
    incidents: Any
    dead_letters: Any

    def plot(self, title: str = "Scores") -> "Plot":
        """The page of `--report`. A notebook shows it, and `.save(path)` writes it."""
        from stream_ad.report.notebook import Plot

        frames = self.scores, self.incidents
        scores, incidents = (one if isinstance(one, pl.DataFrame) else _from_pandas(one) for one in frames)
        return Plot(scores, incidents, title)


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
    pipeline = Pipeline(inputs, Settings(**settings), sinks, observers)
    with watching(pipeline):
        summary = pipeline.run()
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
    if not (is_pandas or isinstance(frame, pl.DataFrame | pl.LazyFrame)):
        raise InputError(f"score() takes a pandas or polars frame, not a {type(frame).__name__}: see run()")
    source = MemorySource(_from_pandas(frame) if is_pandas else frame.lazy().collect())
    zone = _put_in_time_order(source, Settings(**settings))
    sinks: dict[str, Any] = {setting: MemorySink() for setting in STREAMS.values()}
    summary = run(source, **settings | sinks)
    if summary.rejected:
        log.warning("%s left out: see the result's dead_letters", count(summary.rejected, "bad row"))
    times = pl.col(pl.Datetime).dt.convert_time_zone(zone) if zone else pl.col(pl.Datetime)
    frames = (sink.frame.with_columns(times) for sink in sinks.values())
    return Result(*(map(_to_pandas, frames) if is_pandas else frames))


def _put_in_time_order(source: MemorySource, settings: Settings) -> str | None:
    """Sort the rows if any series goes back in time. Gives the time column's own zone, if it has one."""
    records, decoder = source.records, Decoder(settings)
    decoder.decode(Chunk(records.clear(), None, sample=records))
    if not (decoder.choice and decoder.choice.time):
        return None
    events, _ = decoder.parse(records)
    steps = pl.col("time").forward_fill().diff() < timedelta(0)
    if events.select((steps.over("key") if "key" in events else steps).any()).item():
        source.records = records.sort(events["time"], maintain_order=True)
    return getattr(records.schema.get(decoder.choice.time), "time_zone", None)


def _from_pandas(frame: Any) -> pl.DataFrame:
    """By way of NumPy: polars' own conversion needs pyarrow, and refuses a column of mixed types."""
    import pandas as pd

    frame = frame.to_frame(frame.name or "value") if isinstance(frame, pd.Series) else frame
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    if frame.columns.has_duplicates:
        raise InputError(f"the frame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}")
    return pl.DataFrame([_from_pandas_column(str(name), column) for name, column in frame.items()])


def _from_pandas_column(name: str, column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        zone = column.dt.tz and getattr(column.dt.tz, "key", "UTC")
        times = pl.Series(name, column.to_numpy("datetime64[ns]"))
        return times.dt.convert_time_zone(zone) if zone else times
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    return pl.Series(name, column.astype("string").to_numpy(object, na_value=None).tolist(), pl.String)


def _to_pandas(frame: pl.DataFrame) -> Any:
    import pandas as pd

    table = pd.DataFrame({column.name: column.to_numpy() for column in frame})
    for name, dtype in frame.schema.items():
        if zone := getattr(dtype, "time_zone", None):
            table[name] = table[name].dt.tz_localize("UTC").dt.tz_convert(zone)
    return table
