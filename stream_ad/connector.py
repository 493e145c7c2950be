"""The whole contract between a pipeline and its sources and sinks."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import polars as pl

Position = Any
"""JSON data that means something to the connector that made it."""

PLACE = "__place"
"""Int64 column of `Chunk.records`: each record's line, row or offset in its origin."""

# Optional columns of `Chunk.records`.
CAUSE = "__cause"
"""Why a record could not be split into fields. It is null for a sound record."""
RAW = "__raw"
"""The record's text, for its dead letter."""
ORIGIN = "__origin"
"""Each record's origin, where a chunk has several."""
RECORD_KEY = "__key"
"""The series key, if the user names no key field."""
RECORD_TIME = "__time"
"""The time, as Datetime, if no field holds one."""

METADATA = frozenset({PLACE, CAUSE, RAW, ORIGIN, RECORD_KEY, RECORD_TIME})

REJECTS = pl.Schema({"origin": pl.String, "place": pl.Int64, "cause": pl.String, "record": pl.String})
"""A dead letter: where the record was, what is wrong with it, and its text."""


class Chunk(NamedTuple):
    """The next records of a source. Where one chunk ends and the next begins must not matter."""

    records: pl.DataFrame
    """One flat column per field, as text or already typed, and `PLACE`. Empty while input is idle."""
    position: Position
    """Where to resume so as to read what follows this chunk. None if input cannot be read again."""
    origin: str = ""
    """The file or partition that the records came from."""
    sample: pl.DataFrame | None = None
    """Records from which to choose the fields. Without it, the first usable record decides."""
    progress: float | None = None
    """The share of the input read so far, where it has an end."""


class Source(Protocol):
    def read(self, start: Position | None = None, stop: Position | None = None) -> Iterator[Chunk]:
        """Chunks after `start`. With `stop`, a position given earlier, end exactly there.

        A source that waits for input yields an empty chunk several times a second, so that the
        pipeline can commit and stop. It raises `InputError` if the input changed before `start`.
        """


class Sink(Protocol):
    def open(self, position: Position | None = None) -> None:
        """Start afresh, or drop whatever was written after the `commit` that gave `position`."""

    def write(self, records: pl.DataFrame) -> None:
        """Append records. Every frame has the same columns, and an empty one announces them."""

    def commit(self) -> Position:
        """Make all that was written durable."""

    def close(self) -> None: ...
