"""Bytes of CSV or JSON Lines, in pieces of any size, to records."""

import codecs
import re
import zlib
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import polars as pl

from stream_ad.connector import PLACE, RAW
from stream_ad.decoding import limits, parse_messages
from stream_ad.decoding.choice import find_field
from stream_ad.errors import InputError
from stream_ad.settings import Settings
from stream_ad_connectors.files.delimited import split_records
from stream_ad_connectors.files.header import HEAD_LINES, Table, find_table
from stream_ad_connectors.files.paths import checksum, named_format

CHUNK_ROWS = 200_000
"""Enough that each of 10,000 interleaved keys gets a run of events."""
_FIRST_BYTES = 1 << 18  # Small, so that the first score comes soon.
_MOST_BYTES = 1 << 23
_SPARSE_CELLS = 8_000_000  # A log of many kinds of record has far more cells than its bytes suggest.
_MOST_PENDING_BYTES = 1 << 26


class Cursor(NamedTuple):
    """How much of a file has become records."""

    offset: int = 0
    crc: int = 0
    line: int = 0
    table: Table | None = None
    """None for JSON Lines, and until the header is read."""

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"table": self.table and self.table._asdict()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Cursor":
        table = saved["table"] and list(Table(**saved["table"]))
        return msgspec.convert([saved["offset"], saved["crc"], saved["line"], table], cls)


def seek(stream: IO[bytes], cursor: Cursor) -> Cursor | None:
    """Read up to a cursor. None if the bytes before it are not what they were."""
    if not cursor.offset:
        return cursor
    crc, _ = checksum(stream, cursor.offset - 1)
    last, following = stream.read(1), stream.peek(1)[:1]  # type: ignore[attr-defined]
    if not last or zlib.crc32(last, crc) != cursor.crc:
        return None
    if not following or last == b"\n" or (last == b"\r" and following != b"\n"):
        return cursor
    # The last line had no end. It may have got one since, but no more text.
    return cursor._replace(line=cursor.line - 1) if following in b"\r\n" else None


class TextParser:
    def __init__(self, origin: str, settings: Settings, cursor: Cursor, like: Table | None = None) -> None:
        self.origin, self.settings, self.cursor, self.like = origin, settings, cursor, like
        self.wanted = _FIRST_BYTES
        """How many bytes to feed next."""
        self.pending = b""

    def feed(self, data: bytes, final: bool = False) -> pl.DataFrame:
        """The records that `data` completes. The frame has no columns while they are unknown."""
        self.pending += data
        end = (
            len(self.pending)
            if final
            else 1 + max(self.pending.rfind(b"\n"), self.pending.rfind(b"\r", 0, -1))
        )
        if not end:  # Few, large reads get through an overlong line soonest.
            self.wanted = max(self.wanted, min(len(self.pending), _MOST_BYTES))
        if len(self.pending) - end > _MOST_PENDING_BYTES:
            raise InputError(
                f"{self.origin}: line {self.cursor.line + 1:,} is {limits.TOO_LONG}, and has no end"
            )
        if not self.cursor.offset:
            if not self._recognise(end, final):
                return pl.DataFrame()
            end -= self.cursor.offset
        block = self.pending[:end]
        if self.cursor.table:
            records, lines = self._table_records(block, self.cursor.table, final)
        else:
            records, lines = self._json_records(block)
        if lines:
            rows = min(CHUNK_ROWS, max(_SPARSE_CELLS // records.width, CHUNK_ROWS // 20))
            self.wanted = min(2 * self.wanted, _MOST_BYTES, rows * end // lines)
        return records

    def _recognise(self, end: int, final: bool) -> bool:
        """Tell the format from the first lines, and read any header. False if that takes more lines."""
        self._check_start()
        head = self.pending[:end].splitlines(keepends=True)[:HEAD_LINES]
        lines = b"".join(head).decode("utf-8-sig", "replace")
        format = self.settings.format or named_format(Path(self.origin))
        if re.match(r"\s*(\[\s*({|$)|{\s*\n)", lines):
            raise InputError(
                f"{self.origin} is one JSON document rather than one record a line: "
                "convert it, as with `jq -c '.[]'`"
            )
        if (format == "jsonl" and head) or (
            not self.settings.format and re.search(r'(\A\s*|^){\s*["}]', lines, re.M)
        ):
            return True
        named = {*self.settings.key, *self.settings.values, self.settings.time or ""}
        complete = final or len(head) == HEAD_LINES
        found = find_table(re.split(r"\r\n?|\n", lines), complete, self.like, named)
        if found is None:
            if len(head) == HEAD_LINES:
                raise InputError(f"{self.origin} has no header in its first {HEAD_LINES} lines")
            return False
        table, above = found
        if len(table.names) > limits.MAX_FIELDS:
            raise InputError(f"{self.origin} has {limits.TOO_WIDE}")
        if not self.like:
            self._require_named_fields(table)
        self._advance(sum(map(len, head[:above])), above)
        self.cursor = self.cursor._replace(table=table)
        return True

    def _require_named_fields(self, table: Table) -> None:
        """A table never gains a field, so a slip of the keyboard need not wait for more input."""
        try:
            for option in ("key", "values"):
                for name in getattr(self.settings, option):
                    find_field(name, table.names, f"--{option}")
        except InputError as error:
            raise InputError(f"{self.origin}: {error}") from None

    def _check_start(self) -> None:
        start = self.pending[: limits.MAX_RECORD_BYTES + 1]
        if start.startswith(b"PAR1"):
            raise InputError(f"{self.origin}: Parquet can only be read from a whole, uncompressed file")
        if re.search(rb"[\0-\x08\x0e-\x19]", start[:64]):
            raise InputError(f"{self.origin} is not UTF-8 text: save it as UTF-8 CSV, JSON Lines or Parquet")
        if len(start) > limits.MAX_RECORD_BYTES and b"\n" not in start and b"\r" not in start:
            raise InputError(
                f"{self.origin}: line 1 is {limits.TOO_LONG}; each record needs a line of its own"
            )

    def _table_records(self, block: bytes, table: Table, final: bool) -> tuple[pl.DataFrame, int]:
        text = block.decode("utf-8" if self.cursor.offset else "utf-8-sig", "replace")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = pl.Series(RAW, [text]).str.split("\n")[0].alias(RAW)
        lines = lines.head(-1) if lines[-1] == "" else lines
        numbered = pl.DataFrame([lines, self._places(len(lines))])
        records, used = split_records(numbered, table, quoted='"' in text, final=final)
        size = len(block) if used == len(lines) else sum(map(len, block.splitlines(keepends=True)[:used]))
        self._advance(size, used)
        return records, used

    def _json_records(self, block: bytes) -> tuple[pl.DataFrame, int]:
        lines = (block if self.cursor.offset else block.removeprefix(codecs.BOM_UTF8)).splitlines()
        messages, places = lines, self._places(len(lines))
        if not all(map(bytes.strip, lines)):
            filled = [row for row, line in enumerate(lines) if line.strip()]
            messages, places = [lines[row] for row in filled], places[filled]
        self._advance(len(block), len(lines))
        return parse_messages(messages, places, self.settings), len(lines)

    def _places(self, count: int) -> pl.Series:
        return pl.int_range(self.cursor.line + 1, self.cursor.line + 1 + count, eager=True).alias(PLACE)

    def _advance(self, size: int, lines: int) -> None:
        offset, crc, line, table = self.cursor
        self.cursor = Cursor(
            offset + size, zlib.crc32(memoryview(self.pending)[:size], crc), line + lines, table
        )
        self.pending = self.pending[size:]
