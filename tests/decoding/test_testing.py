"""The contract checks pass sound connectors and catch faulty ones."""

import polars as pl
import pytest

from stream_ad.testing import MemorySink, MemorySource, check_sink, check_source

FRAME = pl.DataFrame({"v": range(7)})


class RepeatsARecord(MemorySource):
    def read(self, start=None, stop=None):
        return super().read(start and start - 1, stop)


class NeverStops(MemorySource):
    def read(self, start=None, stop=None):
        return super().read(start)


class KeepsItsTail(MemorySink):
    def open(self, position=None):
        if position is None:
            super().open()


def test_sources():
    check_source(lambda: MemorySource(FRAME, chunk_size=2))
    with pytest.raises(AssertionError, match="resuming at 2"):
        check_source(lambda: RepeatsARecord(FRAME, chunk_size=2))
    with pytest.raises(AssertionError, match="stopping at 2"):
        check_source(lambda: NeverStops(FRAME, chunk_size=2))


def test_sinks():
    sound, faulty = MemorySink(), KeepsItsTail()
    check_sink(lambda: sound, lambda: sound.frame.rows())
    with pytest.raises(AssertionError, match="resuming after 0"):
        check_sink(lambda: faulty, lambda: faulty.frame.rows())
