"""Writing a report: whole or not at all, and never over anything but a page."""

import logging
import os
from pathlib import Path

from stream_ad.errors import SettingsError, StreamAdError
from stream_ad.settings import file_path

log = logging.getLogger("stream_ad")


def destination(name: str | os.PathLike[str]) -> Path:
    """Checked before the work starts, which may take hours."""
    path = file_path(os.fspath(name))
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise SettingsError(f"cannot write a report to {path}: give a file whose name ends with .html")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise SettingsError(f"cannot write a report to {path}: its folder is missing or read-only")
    return path


def write(path: Path, html: str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(html.encode(errors="replace"))
        draft.replace(path)
    except OSError as error:
        raise StreamAdError(f"cannot write {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
    log.info("report in %s", path)
