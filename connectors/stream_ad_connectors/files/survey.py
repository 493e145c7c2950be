"""A look through whole files before scoring: what their fields hold, and whether they are in time order."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from stream_ad.connector import PLACE, RAW, Chunk
from stream_ad.decoding import Choice, Decoder, choose
from stream_ad.decoding.choice import FEWEST_VALUES
from stream_ad.errors import InputError
from stream_ad.settings import Settings

MILESTONE_ROWS = 1009
"""Every so many records, the time is noted. A prime, so as not to fall on the same key each time."""
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 2_000_000  # Past this, records that keep inventing fields add no more.


class Order:
    """Counts the steps forward and back in time, within each key."""

    def __init__(self, settings: Settings, choice: Choice) -> None:
        self.decoder = Decoder(settings, choice)
        self.basis = _basis(choice)
        self.rows = self.forward = self.back = 0
        self.first_step_back = ""
        self.milestones: list[pl.DataFrame] = []
        self._latest = pl.DataFrame(schema={"key": pl.UInt64, "time": pl.Int64, PLACE: pl.Int64})

    def add(self, chunk: Chunk) -> None:
        records = chunk.records
        if not self.basis[0] or records.is_empty():
            return
        keys = self.decoder.keys(records) if self.basis[1] else None
        times = self.decoder.times(records, keys)[1].to_physical()
        frame = records.select(
            key=pl.lit(0, pl.UInt64) if keys is None else keys.hash(), time=times, **{PLACE: PLACE}
        )
        numbered = frame.select("time", row=pl.int_range(self.rows, self.rows + len(records)))
        self.milestones.append(numbered.gather_every(MILESTONE_ROWS, -self.rows % MILESTONE_ROWS))
        self.rows += len(records)
        frame = pl.concat([self._latest, frame.drop_nulls("time")])
        if frame["time"].is_sorted():
            self.forward += len(records)
        else:
            steps = frame.select(pl.col("time").diff().over("key")).to_series()
            self.forward += int((steps > 0).sum())
            self.back += int((steps < 0).sum())
            if self.back and not self.first_step_back:
                self.first_step_back = f"{chunk.origin}, line {frame[PLACE].filter(steps < 0)[0]:,}"
        self._latest = frame.unique("key", keep="last").sort("time")


class Survey(NamedTuple):
    sample: pl.DataFrame
    choice: Choice
    order: Order


def survey(
    read: Callable[[], Iterator[Chunk]], settings: Settings, name: str
) -> Generator[None, None, Survey]:
    """Yields after each chunk, so that the caller can stay responsive."""
    sample, order = _Sample(), None
    for number, chunk in enumerate(read()):
        sample.add(chunk.records)
        if number == 0:
            with suppress(InputError):  # The rest of the input may settle it.
                order = Order(settings, choose(sample.frame, settings))
        if order:
            order.add(chunk)
        yield
    if not sample.frame.width:
        raise InputError(f"{name} is empty")
    try:
        choice = choose(sample.frame, settings)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if order is None or order.basis != _basis(choice):
        order = Order(settings, choice)
        for chunk in read():
            order.add(chunk)
            yield
    return Survey(sample.frame, choice, order)


def _basis(choice: Choice) -> tuple:
    return choice.time, choice.keys, choice.clock, choice.time_format


class _Sample:
    """Records spread over the whole input, the last one, and the first few that fill each field."""

    def __init__(self) -> None:
        self.frame = pl.DataFrame()
        self._spread, self._firsts = pl.DataFrame(), pl.DataFrame()
        self._counts: Counter[str] = Counter()
        self._rows, self._stride = 0, 1

    def add(self, records: pl.DataFrame) -> None:
        records = records.drop(RAW, PLACE, strict=False)
        if self.frame.width * len(self.frame) > _SAMPLE_CELLS:
            records = records.select(name for name in records.columns if name in self.frame)
        while (self._rows + len(records)) // self._stride > _SAMPLE_ROWS:
            self._spread, self._stride = self._spread.gather_every(2), 2 * self._stride
        self._spread = _stacked(self._spread, records.gather_every(self._stride, -self._rows % self._stride))
        self._rows += len(records)
        rows: set[int] = set()
        for column in records:
            if self._counts[column.name] < FEWEST_VALUES and column.count():
                self._counts[column.name] += column.count()
                rows.update(column.is_not_null().arg_true().head(FEWEST_VALUES))
        self._firsts = _stacked(self._firsts, records[sorted(rows)[:_SAMPLE_ROWS]])
        self.frame = _stacked(self._spread, records.tail(1), self._firsts)


def _stacked(*frames: pl.DataFrame) -> pl.DataFrame:
    """Copied, so that a few rows do not keep their chunk's text in memory."""
    try:
        stacked = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"the files give one field different types: {error}") from None
    return stacked.with_columns(pl.col(pl.String) + "")
