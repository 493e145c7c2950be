"""Sinks for files. Each resumes by cutting a file back to what was committed.

The bytes of gzip and Parquet would depend on when commits happened. So their records gather in
`NAME.partial`, which becomes `NAME` on closing, and is made again from `NAME` to resume after that.
"""

import gzip
import io
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from stream_ad.connector import Position
from stream_ad.errors import StreamAdError
from stream_ad_connectors.files.encoding import encode
from stream_ad_connectors.files.paths import checksum, writing

_GZIP_LEVEL = 1  # Compression holds up the end of a run, so speed counts for more than size.
_ROW_GROUP = 131_072
_LENGTH_BYTES = 8


class _GrowingFile:
    def __init__(self, path: Path) -> None:
        self.path = self._growing = path
        self._file: IO[bytes] | None = None
        self._synced = False

    def _open(self, resume: bool, find_end: Callable[[IO[bytes]], bool]) -> None:
        """`find_end` reads up to what was committed, and says whether it was all there."""
        with writing(self.path), ExitStack() as undo:
            if resume and not self._growing.exists():
                undo.callback(self._growing.unlink, missing_ok=True)
                with suppress(
                    FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error, pl.exceptions.PolarsError
                ):
                    _replace(self._growing, self._unpack)
                if not self._growing.exists():
                    raise self._lost()
            file = undo.enter_context(self._growing.open("r+b" if resume else "w+b"))
            if resume and not find_end(file):
                raise self._lost()
            file.truncate()
            self._file = file
            undo.pop_all()

    def _unpack(self, file: IO[bytes]) -> None:
        raise FileNotFoundError

    def _append(self, data: bytes) -> None:
        assert self._file
        with writing(self.path):
            self._file.write(data)
            self._file.flush()
        self._synced = False

    def _sync(self) -> None:
        if self._file and not self._synced:
            with writing(self.path):
                os.fsync(self._file.fileno())
        self._synced = True

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):  # Every write was flushed, or its failure reported.
                file.close()
            with writing(self.path):
                self._finish()

    def _finish(self) -> None:
        pass

    def _lost(self) -> StreamAdError:
        return StreamAdError(
            f"{self.path} no longer holds what was written before the checkpoint, so the run cannot "
            "resume: put it back as it was, or give a new --state"
        )


class TextSink(_GrowingFile):
    def __init__(self, path: Path, format: str) -> None:
        super().__init__(path)
        self.format = format

    def open(self, position: Position | None = None) -> None:
        self._crc: int = position["crc"] if position else 0
        self._length: int = position["length"] if position else 0
        self._open(self._length > 0, lambda file: checksum(file, self._length) == (self._crc, self._length))

    def write(self, records: pl.DataFrame) -> None:
        data = encode(records, self.format, header=not self._length)
        self._append(data)
        self._crc, self._length = zlib.crc32(data, self._crc), self._length + len(data)

    def commit(self) -> Position:
        self._sync()
        return {"length": self._length, "crc": self._crc}


class GzipSink(TextSink):
    def __init__(self, path: Path, format: str) -> None:
        super().__init__(path, format)
        self._growing = _partial(path)

    def _unpack(self, file: IO[bytes]) -> None:
        with gzip.open(self.path) as text:
            shutil.copyfileobj(text, file)

    def _finish(self) -> None:
        def compress(file: IO[bytes]) -> None:
            with (
                self._growing.open("rb") as text,
                gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as packed,
            ):
                shutil.copyfileobj(text, packed)

        _replace(self.path, compress)
        self._growing.unlink()


class ParquetSink(_GrowingFile):
    """The partial file is a run of Arrow frames, each after its length."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._growing = _partial(path)

    def open(self, position: Position | None = None) -> None:
        self._rows = position["rows"] if position else 0
        self._announced = bool(position and position["announced"])
        self._open(self._announced, lambda file: self._rows in accumulate(map(len, _frames(file))))

    def write(self, records: pl.DataFrame) -> None:
        if len(records) or not self._announced:
            self._append(_framed(records))
            self._rows, self._announced = self._rows + len(records), True

    def commit(self) -> Position:
        self._sync()
        return {"rows": self._rows, "announced": self._announced}

    def _unpack(self, file: IO[bytes]) -> None:
        table = pl.scan_parquet(self.path.resolve(), glob=False, hive_partitioning=False).head(self._rows)
        file.write(_framed(table.collect_schema().to_frame()))
        for batch in table.collect_batches(chunk_size=_ROW_GROUP):
            file.write(_framed(batch))

    def _finish(self) -> None:
        def row_groups(*_: Any) -> Iterator[pl.DataFrame]:
            """Always the same rows together, and in one piece, since both show in the bytes."""
            held: list[pl.DataFrame] = []
            rows = 0
            with self._growing.open("rb") as file:
                for frame in _frames(file):
                    held.append(frame)
                    rows += len(frame)
                    while rows >= _ROW_GROUP:
                        joined = pl.concat(held, rechunk=True)
                        yield joined.head(_ROW_GROUP)
                        held, rows = [joined.slice(_ROW_GROUP)], rows - _ROW_GROUP
            if rows:
                yield pl.concat(held, rechunk=True)

        with self._growing.open("rb") as file:
            schema = next(_frames(file), pl.DataFrame()).schema
        table = register_io_source(row_groups, schema=schema)
        try:
            _replace(self.path, lambda file: table.sink_parquet(file, row_group_size=_ROW_GROUP))
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error)) from None
        self._growing.unlink()


def _partial(path: Path) -> Path:
    return path.with_name(path.name + ".partial")


def _replace(path: Path, fill: Callable[[IO[bytes]], object]) -> None:
    """A crash leaves the old file or the new, never half of one."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            fill(file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _framed(frame: pl.DataFrame) -> bytes:
    data = frame.write_ipc(None, compression="lz4").getvalue()
    return len(data).to_bytes(_LENGTH_BYTES, "little") + data


def _frames(file: IO[bytes]) -> Iterator[pl.DataFrame]:
    """Up to the end, or to a frame that a crash cut short."""
    size = os.fstat(file.fileno()).st_size
    while 0 < (length := int.from_bytes(file.read(_LENGTH_BYTES), "little")) <= size - file.tell():
        yield pl.read_ipc(io.BytesIO(file.read(length)))
