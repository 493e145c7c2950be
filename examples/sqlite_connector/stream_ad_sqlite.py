"""A third-party connector: a table of an SQLite database as a source, and as a sink.

uv pip install ./examples/sqlite_connector
stream-ad run sqlite://metrics.db/readings --to sqlite://results.db/scores
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import polars as pl

from stream_ad.connector import PLACE, Chunk, Position
from stream_ad.errors import InputError, SettingsError
from stream_ad.settings import Settings


class TableSource:
    """Rows in the order they were added. The position is the last row's id."""

    def __init__(self, database: Path, table: str, chunk_size: int = 50_000) -> None:
        self.database, self.table, self.chunk_size = database, table, chunk_size

    def read(self, start: Position | None = None, stop: Position | None = None) -> Iterator[Chunk]:
        query = (
            f"SELECT rowid AS {PLACE}, * FROM {_quoted(self.table)} WHERE rowid > ? AND rowid <= ? ORDER BY 1"
        )
        try:
            with closing(
                sqlite3.connect(f"{self.database.resolve().as_uri()}?mode=ro", uri=True)
            ) as connection:
                cursor = connection.execute(query, (start or 0, 2**63 - 1 if stop is None else stop))
                # A column may mix types, so it goes as text: stream-ad parses it, and sets bad rows aside.
                schema = {column[0]: pl.String for column in cursor.description} | {PLACE: pl.Int64}
                while rows := cursor.fetchmany(self.chunk_size):
                    records = pl.DataFrame(rows, schema, orient="row", strict=False)
                    yield Chunk(records, position=rows[-1][0], origin=self.table)
        except sqlite3.Error as error:
            raise InputError(f"cannot read {self.table} in {self.database}: {error}") from None


class TableSink:
    """The position is the number of rows, and resuming deletes those after it."""

    def __init__(self, database: Path, table: str) -> None:
        self.database, self.table = database, _quoted(table)

    def open(self, position: Position | None = None) -> None:
        self._connection, self._rows = sqlite3.connect(self.database), position or 0
        if self._rows:
            self._connection.execute(f"DELETE FROM {self.table} WHERE rowid > ?", (self._rows,))
        else:
            self._connection.execute(f"DROP TABLE IF EXISTS {self.table}")

    def write(self, records: pl.DataFrame) -> None:
        names, marks = ", ".join(map(_quoted, records.columns)), ", ".join("?" * records.width)
        rows = records.cast({pl.selectors.temporal(): pl.String}).iter_rows()
        self._connection.execute(f"CREATE TABLE IF NOT EXISTS {self.table} ({names})")
        self._connection.executemany(f"INSERT INTO {self.table} VALUES ({marks})", rows)
        self._rows += len(records)

    def commit(self) -> Position:
        self._connection.commit()
        return self._rows

    def close(self) -> None:
        self._connection.close()


def open_source(urls: list[str], settings: Settings) -> TableSource:
    if len(urls) > 1:
        raise SettingsError("give one SQLite table")
    return TableSource(*_split(urls[0]))


def open_sink(url: str, settings: Settings) -> TableSink:
    return TableSink(*_split(url))


def _split(url: str) -> tuple[Path, str]:
    database, _, table = url.removeprefix("sqlite://").rpartition("/")
    if not database or not table:
        raise SettingsError(f"{url} should look like sqlite://FILE/TABLE")
    return Path(database), table


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
