"""The state of keys that did not fit in memory, in SQLite."""

import sqlite3
import tempfile
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from stream_ad.pipeline.folder import Folder

_NAME = "evicted.sqlite"


class ColdKeys:
    """The engine's `ColdStore`. Entries are versioned, so the one file serves every kept snapshot.

    It lives in a local state folder, is copied to and from a remote one, and is temporary without one.
    """

    def __init__(self, folder: Folder | None) -> None:
        self._folder = folder
        self._used = folder is not None and _NAME in folder.names()
        self._changed = False

    @cached_property
    def _path(self) -> str:
        if self._folder is None:
            return ""  # SQLite's own temporary file, which not even a kill leaves behind.
        if self._folder.local:
            self._folder.create()
            return self._folder.path(_NAME)
        self._scratch = tempfile.TemporaryDirectory(prefix="stream-ad-")
        copy = str(Path(self._scratch.name, _NAME))
        if self._used:
            with self._folder.explaining():
                self._folder.files.get_file(self._folder.path(_NAME), copy)
        return copy

    @cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, check_same_thread=False)
        weakref.finalize(self, database.close)
        database.execute(
            "CREATE TABLE IF NOT EXISTS cold (key TEXT, version INT, data BLOB, UNIQUE (key, version))"
        )
        return database

    def put(self, entries: list[tuple[str, int, bytes]]) -> None:
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO cold VALUES (?, ?, ?)", entries)
        self._used = self._changed = True
        if self._folder is None:  # Nothing will be replayed, so a key's older entries are of no use.
            with self._database:
                self._database.executemany(
                    "DELETE FROM cold WHERE key = ? AND version < ?", [entry[:2] for entry in entries]
                )

    def get(self, key: str, before: int) -> bytes | None:
        if not self._used:
            return None
        query = "SELECT data FROM cold WHERE key = ? AND version < ? ORDER BY version DESC LIMIT 1"
        row = self._database.execute(query, (key, before)).fetchone()
        return row and row[0]

    def keys(self) -> Iterator[str]:
        if self._used:
            yield from (
                key for (key,) in self._database.execute("SELECT DISTINCT key FROM cold ORDER BY key")
            )

    def publish(self) -> None:
        """Put every entry where the next run will find it."""
        if self._changed and self._folder and not self._folder.local:
            self._folder.create()
            with self._folder.explaining():
                self._folder.files.put_file(self._path, self._folder.path(_NAME))
        self._changed = False

    def forget_from(self, events: int) -> None:
        """Drop what a crashed run put here after so many events."""
        if self._used:
            with self._database:
                self._database.execute("DELETE FROM cold WHERE version >= ?", (events,))
            self._changed = True

    def prune(self, events: int) -> None:
        """Drop what no snapshot taken after so many events can ask for."""
        if self._used:
            with self._database:
                self._database.execute(
                    "DELETE FROM cold WHERE EXISTS (SELECT 1 FROM cold AS newer "
                    "WHERE newer.key = cold.key AND newer.version > cold.version AND newer.version < ?)",
                    (events,),
                )
