"""A file that grows and is rotated, by renaming or by copying and truncating.

A rotated file is known by its content, so a rotation while no run is reading is no different.
"""

import io
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import polars as pl

from stream_ad.connector import CAUSE, PLACE
from stream_ad.errors import InputError
from stream_ad.settings import Settings
from stream_ad_connectors.files.paths import changed, decompressed
from stream_ad_connectors.files.text import Cursor, TextParser, seek

log = logging.getLogger("stream_ad")

POLL_SECONDS = 0.05
_OVERLAP_BYTES = 1024
"""Read again with each poll, to notice a file that was truncated and has already grown back."""

Part = tuple[pl.DataFrame, Cursor, float]


def follow(path: Path, settings: Settings, cursor: Cursor) -> Iterator[Part]:
    """Records without end. A frame is empty only when there is nothing left to read for now."""
    was_rotated, like = False, None
    while True:
        with ExitStack() as files:
            live = files.enter_context(_open_when_there(path))
            if decompressed(live) is not live:
                raise InputError(f"{path} is compressed, so it cannot be followed")
            if was_rotated or (reached := seek(live, cursor)) is None:
                streams, reached = _rotated_since(path, cursor, files)
                if not streams and not was_rotated:
                    raise changed(path)
                if not streams and cursor.offset:
                    log.warning(
                        "%s was replaced, and its old content is gone; reading it from the start", path
                    )
                if _is_renamed(path, live):
                    continue  # Rotated again just now, so it would be read twice.
                like = cursor.table or like
                for stream in streams:
                    parser = TextParser(str(path), settings, reached, like)
                    while data := stream.read(parser.wanted):
                        yield from _fed(parser, data)
                    yield from _unfinished(parser)
                    reached, like = Cursor(), parser.cursor.table or like
            parser = TextParser(str(path), settings, reached, like)
            yield from _tail(path, live, parser)
            if parser.pending and not _rotated_since(path, parser.cursor, files)[0]:
                yield from _unfinished(parser)
            cursor, was_rotated = parser.cursor, True


def _fed(parser: TextParser, data: bytes) -> Iterator[Part]:
    if len(records := parser.feed(data)):
        yield records, parser.cursor, 0


def _tail(path: Path, file: io.BufferedReader, parser: TextParser) -> Iterator[Part]:
    """Until the file is truncated, or has been read to its end and another has data in its place."""
    raw: Any = file.raw  # A buffer would hide what has changed.
    offset = parser.cursor.offset
    raw.seek(max(offset - _OVERLAP_BYTES, 0))
    overlap = raw.read(min(offset, _OVERLAP_BYTES))
    while True:
        replaced = _is_replaced(path, file)
        raw.seek(offset - len(overlap))
        data = raw.read(len(overlap) + parser.wanted)
        if not data.startswith(overlap) or (replaced and data == overlap):
            return
        new, overlap = data[len(overlap) :], data[-_OVERLAP_BYTES:]
        offset += len(new)
        if new:
            yield from _fed(parser, new)
        else:
            yield pl.DataFrame(), parser.cursor, 0
            time.sleep(POLL_SECONDS)


def _is_replaced(path: Path, file: io.BufferedReader) -> bool:
    """While the new file is empty, the writer may still be adding to the old one."""
    with suppress(FileNotFoundError):
        return _is_renamed(path, file) and path.stat().st_size > 0
    return False


def _is_renamed(path: Path, file: io.BufferedReader) -> bool:
    with suppress(FileNotFoundError):
        return not os.path.samestat(path.stat(), os.fstat(file.fileno()))
    return True


def _open_when_there(path: Path) -> io.BufferedReader:
    """In the midst of a rotation there may be no file for a moment."""
    for _ in range(20):
        with suppress(FileNotFoundError):
            return path.open("rb")
        time.sleep(POLL_SECONDS)
    return path.open("rb")


def _rotated_since(path: Path, cursor: Cursor, files: ExitStack) -> tuple[list[io.BufferedReader], Cursor]:
    """The rotated file that holds `cursor`, read up to it, and those rotated after it."""
    siblings = [file for file in path.parent.iterdir() if file.name.startswith(path.stem) and file != path]
    siblings = sorted((file for file in siblings if file.is_file()), key=_age)
    for index, sibling in reversed(list(enumerate(siblings))):
        with suppress(OSError, EOFError), ExitStack() as attempt:
            stream = decompressed(attempt.enter_context(sibling.open("rb")))
            if cursor.offset and (reached := seek(stream, cursor)):
                files.push(attempt.pop_all())
                later = [file for file in siblings[index + 1 :] if _pattern(file) == _pattern(sibling)]
                return [
                    stream,
                    *(decompressed(files.enter_context(file.open("rb"))) for file in later),
                ], reached
    return [], Cursor()


def _age(file: Path) -> tuple[int, int, str]:
    """Oldest first. Within one tick of the clock, `app.log.2` is older than `app.log.1`."""
    number = re.search(r"\.(\d{1,3})(\.gz)?$", file.name)
    return file.stat().st_mtime_ns, -int(number[1]) if number else 0, file.name


def _pattern(file: Path) -> str:
    return re.sub(r"\d+$|\d{2,}|(?<=\.)\d+", "0", file.name.removesuffix(".gz"))


def _unfinished(parser: TextParser) -> Iterator[Part]:
    """What was pending at a rotation. Half a line may hold half a number, so it is not scored."""
    is_cut = not parser.pending.endswith((b"\n", b"\r"))
    if len(records := parser.feed(b"", final=True)):
        half = pl.when(is_cut & (pl.col(PLACE) == parser.cursor.line))
        cause = half.then(pl.lit("the file was rotated in the middle of this line")).otherwise(CAUSE)
        yield records.with_columns(cause.alias(CAUSE)), parser.cursor, 0
