"""All that the command says on standard error. Users' text in it stays text."""

import logging
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from stream_ad.errors import SettingsError, StreamAdError

log = logging.getLogger("stream_ad")

FAILURE, MISUSE = 1, 2


def printable(text: str) -> str:
    r"""Text that cannot move the cursor, colour the terminal or forge a line.

    >>> print(printable("café\x1b[2J\n"))
    café\x1b[2J\n
    """
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        # Looked up each time, since the live display stands in for it while it is on.
        print(f"stream-ad: {level}{printable(record.getMessage())}", file=sys.stderr, flush=True)


@contextmanager
def reporting() -> Iterator[None]:
    """Print the log, and turn an error that a user can act on into one line and an exit status."""
    handler, level = _StandardError(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python must not try to flush to it on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit from None
    except (StreamAdError, OSError, sqlite3.Error, MemoryError) as error:
        log.error("%s", _explain(error))
        raise typer.Exit(MISUSE if isinstance(error, SettingsError) else FAILURE) from None
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, sqlite3.Error):
        return f"cannot keep evicted keys on disk: {error}"
    if isinstance(error, MemoryError):
        return "out of memory: give a smaller --memory, or fewer --values"
    return str(error)
