"""Secrets come from the environment or a file, never from a command line or a URL."""

import os
from pathlib import Path

from stream_ad.errors import SettingsError


def secret(variable: str) -> str | None:
    """The variable's value, or else the text of the file that `<variable>_FILE` names."""
    if value := os.environ.get(variable):
        return value
    if not (path := os.environ.get(f"{variable}_FILE")):
        return None
    try:
        return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"cannot read {variable}_FILE: {error}") from None
