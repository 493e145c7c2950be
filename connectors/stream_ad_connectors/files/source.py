"""The file source. It picks a way to read, and counts records so as to stop and resume between any two."""

import logging
import time
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from stream_ad.connector import Chunk, Position
from stream_ad.errors import SettingsError
from stream_ad.settings import Settings
from stream_ad_connectors.files.pacing import Pacer
from stream_ad_connectors.files.paths import STANDARD_STREAM, changed, checksum_files, expand
from stream_ad_connectors.files.pipe import read_pipe
from stream_ad_connectors.files.reading import Mark, read_files
from stream_ad_connectors.files.sorting import in_time_order
from stream_ad_connectors.files.survey import Survey, survey

log = logging.getLogger("stream_ad")

_START = {"rows": 0, "mark": None, "marked": 0}
"""A position: `rows` records are done, and the reader's own `mark` lies after `marked` of them."""


def open_source(urls: list[str], settings: Settings) -> "FileSource":
    paths = [path for url in urls for path in ([Path(url)] if url == STANDARD_STREAM else expand(url))]
    return FileSource(list(dict.fromkeys(paths)), settings)


class FileSource:
    def __init__(self, paths: list[Path], settings: Settings) -> None:
        self.paths, self.settings = paths, settings
        self._is_pipe = any(str(path) == STANDARD_STREAM or not path.is_file() for path in paths)
        if self._is_pipe and len(paths) > 1:
            raise SettingsError("standard input or a pipe must be the only input")
        self._name = str(paths[0]) if len(paths) == 1 else "the input"
        self._survey: Survey | None = None

    def read(self, start: Position | None = None, stop: Position | None = None) -> Iterator[Chunk]:
        start = start or _START
        if stop and stop["rows"] == start["rows"]:
            return
        pacer = Pacer(self.settings, self.settings.speed) if self.settings.speed and not stop else None
        position, row = start, start["marked"]
        if "ahead" in start:
            next(read_files(self.paths, self.settings, start["ahead"]))  # Raises if the input has changed.
        for chunk in self._chunks(start["mark"], (stop or start)["mark"], fresh=not (stop or start)["rows"]):
            first, row = max(row, start["rows"]), row + len(chunk.records)
            if row < start["rows"] and len(chunk.records):
                continue
            chunk = chunk._replace(records=chunk.records.tail(max(row - first, 0)))
            if stop and row >= stop["rows"]:
                yield chunk._replace(records=chunk.records.head(stop["rows"] - first), position=stop)
                return
            if stop and chunk.records.is_empty() and self.settings.follow and not chunk.records.width:
                break
            done = 0
            for due in pacer.due(chunk) if pacer else [len(chunk.records)]:
                if due > done:
                    position = _advanced(position, first + due, chunk.position, whole=first + due == row)
                part = chunk.records[done:due]
                yield chunk._replace(records=part, position=None if self._is_pipe else position)
                done = due
        if row < (stop or start)["rows"]:
            raise changed(self._name)

    def _chunks(self, mark: Mark | None, goal: Mark | None, fresh: bool) -> Iterator[Chunk]:
        """A run keeps the order that it began with, which `goal` shows."""
        if self._is_pipe:
            yield from self._sampled(read_pipe(self.paths[0], self.settings))
        elif self.settings.follow or (mark and "sorted" not in mark and not self.settings.speed):
            yield from self._sampled(read_files(self.paths, self.settings, mark))
        elif goal and "sorted" in goal:
            yield from self._sorted(goal)
        else:
            found = yield from self._surveyed()
            if fresh and found.order.back:
                log.info("sorting the input by time, which goes back at %s", found.order.first_step_back)
                yield from self._sorted(None)
            else:
                for chunk in read_files(self.paths, self.settings, mark):
                    yield chunk._replace(sample=found.sample)

    def _sampled(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Live input cannot be surveyed, so the first records to arrive are the sample."""
        for chunk in chunks:
            if chunk.records.width:
                yield chunk._replace(sample=chunk.records)
                break
            yield chunk
        yield from chunks

    def _surveyed(self) -> Generator[Chunk, None, Survey]:
        steps = survey(partial(read_files, self.paths, self.settings), self.settings, self._name)
        began = time.monotonic()
        while self._survey is None:
            try:
                next(steps)
            except StopIteration as end:
                self._survey = end.value
            else:
                if time.monotonic() > began + 1:
                    yield Chunk(pl.DataFrame(), None, progress=0)
        return self._survey

    def _sorted(self, saved: Mark | None) -> Iterator[Chunk]:
        mark = {"sorted": checksum_files(self.paths)}
        if saved and saved != mark:
            raise changed(self._name)
        found, row = (yield from self._surveyed()), 0
        for records in in_time_order(read_files(self.paths, self.settings), found, self.settings):
            row += len(records)
            yield Chunk(records, mark, self._name, found.sample, row / found.order.rows)


def _advanced(position: Position, rows: int, mark: Mark | None, whole: bool) -> Position:
    """The position after `rows` records, in a chunk that ends at `mark`."""
    if mark and "sorted" in mark:
        return {"rows": rows, "mark": mark, "marked": 0}
    if whole:
        return {"rows": rows, "mark": mark, "marked": rows}
    return position | {"rows": rows, "ahead": mark}
