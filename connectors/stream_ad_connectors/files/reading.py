"""Files from a mark to their end, one after another, in the order of their lines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from stream_ad.connector import PLACE, Chunk
from stream_ad.decoding import limits
from stream_ad.decoding.messages import column_name, flattened
from stream_ad.errors import InputError
from stream_ad.settings import Settings
from stream_ad_connectors.files.following import follow
from stream_ad_connectors.files.header import Table
from stream_ad_connectors.files.paths import changed, checksum_files, decompressed, named_format, reading
from stream_ad_connectors.files.text import CHUNK_ROWS, Cursor, TextParser, seek

Mark = dict[str, Any]
"""`file`: how many files are done; `earlier`: their checksum; `cursor`: the place in the next one."""

_CHUNK_CELLS = 2_000_000


def read_files(paths: list[Path], settings: Settings, mark: Mark | None = None) -> Iterator[Chunk]:
    first, earlier = (mark["file"], mark["earlier"]) if mark else (0, 0)
    if first >= len(paths) or checksum_files(paths[:first]) != earlier:
        raise changed("the input")
    cursor = Cursor.from_json(mark["cursor"]) if mark else Cursor()
    like = _first_table(paths[0], settings) if len(paths) > 1 else None
    sizes = [] if settings.follow else [_size(path) for path in paths]
    for index, path in enumerate(paths[first:], start=first):
        with reading(path):
            if settings.follow:
                parts = follow(path, settings, cursor)
            elif _is_parquet(path, settings):
                parts = _read_parquet(path, cursor)
            else:
                parts = _read_text(path, settings, cursor, like)
            done, total = sum(sizes[:index]), sum(sizes)
            for records, reached, share in parts:
                position = {"file": index, "earlier": earlier, "cursor": reached.to_json()}
                progress = (done + share * sizes[index]) / total if sizes else None
                yield Chunk(records, position, str(path), progress=progress)
        if index + 1 < len(paths):
            cursor, earlier = Cursor(), checksum_files([path], earlier)


def _size(path: Path) -> int:
    with reading(path):
        return path.stat().st_size or 1


def _is_parquet(path: Path, settings: Settings) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" or (settings.format or named_format(path)) == "parquet"


def _first_table(path: Path, settings: Settings) -> Table | None:
    with reading(path):
        if _is_parquet(path, settings):
            return None
        return next(_read_text(path, settings, Cursor(), None))[1].table


def _read_text(
    path: Path, settings: Settings, start: Cursor, like: Table | None
) -> Iterator[tuple[pl.DataFrame, Cursor, float]]:
    size = _size(path)
    with path.open("rb") as file:
        stream = decompressed(file)
        if (cursor := seek(stream, start)) is None:
            raise changed(path)
        parser, final = TextParser(str(path), settings, cursor, like), False
        while not final:
            data = stream.read(parser.wanted)
            final = not stream.peek(1)
            yield parser.feed(data, final), parser.cursor, min(file.tell() / size, 1)


def _read_parquet(path: Path, start: Cursor) -> Iterator[tuple[pl.DataFrame, Cursor, float]]:
    """A cursor's line is the row, and its checksum covers the whole file."""
    crc, row = checksum_files([path]), start.line
    if row and start.crc != crc:
        raise changed(path)
    try:
        table = flattened(pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False))
        table = table.rename(column_name)
        schema, length = table.collect_schema(), table.select(pl.len()).collect().item()
        if len(schema) > limits.MAX_FIELDS:
            raise InputError(f"{path} has {limits.TOO_WIDE}")
        rows = min(CHUNK_ROWS, _CHUNK_CELLS // max(len(schema), 1))
        batches = table.slice(row).collect_batches(chunk_size=rows) if row < length else [schema.to_frame()]
        for batch in batches:
            places = pl.int_range(row + 1, row + 1 + len(batch), eager=True).alias(PLACE)
            row += len(batch)
            records = batch.with_columns(places)
            yield records, Cursor(crc=crc, line=row), row / max(length, 1)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"cannot read {path} as Parquet: {str(error).splitlines()[0]}") from None
