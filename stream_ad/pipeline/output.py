"""What a pipeline makes of one chunk, and how to watch it."""

from typing import NamedTuple, Protocol

import polars as pl

from stream_ad.engine import Counters

STREAMS = {"scores": "to", "incidents": "incidents", "rejects": "dead_letters"}
"""Each frame of an `Output`, and the setting that names its sink."""


class Output(NamedTuple):
    partition: str
    scores: pl.DataFrame
    """Like `incidents`, it has no columns until the first sound event."""
    incidents: pl.DataFrame
    rejects: pl.DataFrame
    counters: Counters | None = None
    """The partition's totals so far, resumed runs included."""
    progress: float | None = None
    """The share of the input read so far, where it has an end."""
    lag: int | None = None
    """Records that wait in the source."""
    latency: float | None = None
    """Seconds from a record's own timestamp to its commit."""
    snapshot_age: float | None = None
    """Seconds since the partition's models were saved."""


class Observer(Protocol):
    def observe(self, output: Output) -> None:
        """Called once for each output, one call at a time, and never during a replay."""
