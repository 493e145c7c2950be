"""One run at a time in a state folder."""

import logging
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from stream_ad.errors import SnapshotError
from stream_ad.pipeline.folder import Folder

log = logging.getLogger("stream_ad")

LEASE_SECONDS = 30.0  # Longer than a run should ever take over one chunk.
_RENEWALS = 6  # Per lease, so that a rival learns quickly that the holder is alive.
_NAME = "lock"


@contextmanager
def locked(folder: Folder) -> Iterator[Callable[[], None]]:
    """Hold the folder. Call what this yields before each write: it raises if the hold was lost."""
    folder.create()
    if folder.local is None:
        lease = _Lease(folder)
        try:
            yield lease.renew
        finally:
            lease.release()
        return
    # SQLite knows each system's file locks, which last exactly as long as the process does.
    with closing(sqlite3.connect(folder.local / _NAME, timeout=0)) as database:
        try:
            database.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise _in_use(folder) from None
            raise SnapshotError(f"cannot lock {folder.path(_NAME)}: {error}") from None
        yield lambda: None


class _Lease:
    """An object store has no locks, so the holder keeps rewriting a file. No clocks are compared."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._token = self._holder()
        if self._token:
            log.info(
                "%s is locked; waiting up to %.0f s to see if that run lives", folder.label, LEASE_SECONDS
            )
            for _ in range(_RENEWALS):
                time.sleep(LEASE_SECONDS / _RENEWALS)
                if self._holder() not in (self._token, None):
                    raise _in_use(folder)
        self._claim()
        self._due = 0.0  # Of two runs that claim it together, the earlier finds out before it writes.

    def renew(self) -> None:
        if time.monotonic() >= self._due:
            if self._holder() != self._token:
                raise _in_use(self._folder)
            self._claim()

    def release(self) -> None:
        if self._holder() == self._token:
            self._folder.remove(_NAME)

    def _claim(self) -> None:
        self._token = uuid.uuid4().hex.encode()
        self._folder.write(_NAME, self._token)
        self._due = time.monotonic() + LEASE_SECONDS / _RENEWALS

    def _holder(self) -> bytes | None:
        return self._folder.read(_NAME) if _NAME in self._folder.names() else None


def _in_use(folder: Folder) -> SnapshotError:
    return SnapshotError(f"another run is using {folder.label}; stop it, or give a new --state folder")
