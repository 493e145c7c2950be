"""Replay at a multiple of event time."""

import time
from collections.abc import Iterator

import polars as pl

from stream_ad.connector import Chunk
from stream_ad.decoding import Decoder
from stream_ad.errors import SettingsError
from stream_ad.settings import Settings
from stream_ad_connectors.files.following import POLL_SECONDS


class Pacer:
    def __init__(self, settings: Settings, speed: float) -> None:
        self._decoder, self._speed = Decoder(settings), speed
        self._began: tuple[float, int] | None = None
        """The wall clock and the event time at the first event."""

    def due(self, chunk: Chunk) -> Iterator[int]:
        """How many of a chunk's records are due, again and again until all are."""
        times, count = self._times(chunk), 0
        if self._began is None and times.count():
            self._began = time.monotonic(), times.drop_nulls()[0]
        if self._began is None:
            yield len(chunk.records)
            return
        wall, first = self._began
        seconds = ((times.cast(pl.Float64).fill_null(first) - first) / 1e9 / self._speed).cum_max()
        while True:
            count = seconds.search_sorted(time.monotonic() - wall, side="right")
            yield count
            if count == len(seconds):
                return
            time.sleep(min(max(seconds[count] - (time.monotonic() - wall), POLL_SECONDS / 5), POLL_SECONDS))

    def _times(self, chunk: Chunk) -> pl.Series:
        decoder = self._decoder
        if decoder.choice is None:
            decoder.decode(chunk)
        if decoder.choice is None:
            return pl.Series(dtype=pl.Int64).extend_constant(None, len(chunk.records))
        if decoder.choice.time is None:
            raise SettingsError("--speed needs a time field: name it with --time")
        return decoder.times(chunk.records, None)[1].to_physical()
