"""A source and a sink in memory, and the checks that every connector must pass."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing

import polars as pl

from stream_ad.connector import PLACE, Chunk, Position, Sink, Source
from stream_ad.decoding.messages import flattened


class MemorySource:
    """The rows of a polars frame, in the order given."""

    def __init__(self, frame: pl.DataFrame, chunk_size: int = 250_000) -> None:
        places = pl.int_range(pl.len(), dtype=pl.Int64).alias(PLACE)
        self.records = flattened(frame.lazy()).with_columns(places).collect()
        self.chunk_size = chunk_size

    def read(self, start: Position | None = None, stop: Position | None = None) -> Iterator[Chunk]:
        length = len(self.records)
        end = length if stop is None else stop
        for first in range(start or 0, max(end, 1), self.chunk_size):
            last = min(first + self.chunk_size, end)
            yield Chunk(self.records[first:last], last, "frame", self.records, last / length if length else 1)


class MemorySink:
    """Collects what is written as `frame`."""

    def __init__(self) -> None:
        self._parts: list[pl.DataFrame] = []

    @property
    def frame(self) -> pl.DataFrame:
        return pl.concat(self._parts) if self._parts else pl.DataFrame()

    def open(self, position: Position | None = None) -> None:
        self._parts = [self.frame.head(position)] if position else []

    def write(self, records: pl.DataFrame) -> None:
        self._parts.append(records)

    def commit(self) -> Position:
        return sum(map(len, self._parts))

    def close(self) -> None:
        pass


def check_source(make_source: Callable[[], Source]) -> None:
    """Raise `AssertionError` unless a source can resume at, and stop at, each position it gives.

    `make_source` returns a new source over the same finite input, which should span several chunks.
    """
    chunks = list(make_source().read())
    assert any(len(chunk.records) for chunk in chunks), "the source gave no records"
    for chunk in chunks:
        assert chunk.records.is_empty() or chunk.records.schema.get(PLACE) == pl.Int64, "no Int64 PLACE"
    positions = [None, *(_through_json(chunk.position) for chunk in chunks)]
    for done, position in enumerate(positions[1:], start=1):
        _check_records(make_source().read(position), chunks[done:], f"resuming at {position}")
        _check_records(make_source().read(None, position), chunks[:done], f"stopping at {position}")
        between = make_source().read(positions[done // 2], position)
        _check_records(
            between, chunks[done // 2 : done], f"reading from {positions[done // 2]} to {position}"
        )


def check_sink(make_sink: Callable[[], Sink], read_back: Callable[[], object]) -> None:
    """Raise `AssertionError` unless a sink that is resumed ends up as one that never stopped.

    `make_sink` returns a new sink for the same destination, and `read_back` returns what that holds,
    as something to compare with `==`.
    """
    records = pl.DataFrame({"key": ["a", "b", 'c, "é"', "d", "e"], "score": [0.0, 1.5, 2.0, None, 1e300]})

    def write(position: Position | None, kept: pl.DataFrame, lost: pl.DataFrame | None = None) -> Position:
        with closing(make_sink()) as sink:
            sink.open(position)
            sink.write(kept)
            position = _through_json(sink.commit())
            if lost is not None:
                sink.write(lost)
                sink.commit()  # As when a run dies before its checkpoint records this commit.
        return position

    write(None, records.head(1))
    partial = read_back()
    write(None, records)
    whole = read_back()
    assert whole != partial, "what is read back does not depend on what was written"
    for done in range(len(records) + 1):
        write(write(None, records[:done], lost=records.reverse()), records[done:])
        assert read_back() == whole, f"resuming after {done} records gave other output"


def _through_json(position: Position) -> Position:
    assert position is not None, "the position is None, so a run cannot resume"
    return json.loads(json.dumps(position))


def _check_records(found: Iterator[Chunk], expected: list[Chunk], action: str) -> None:
    def rows(chunks: Iterator[Chunk] | list[Chunk]) -> list[dict]:
        records = (row for chunk in chunks for row in chunk.records.iter_rows(named=True))
        return [{name: repr(cell) for name, cell in row.items() if cell is not None} for row in records]

    assert rows(found) == rows(expected), f"{action} gave other records"
