"""Headless Chromium from PATH, for the page's tests, its benchmark and its picture."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-lcd-text"]  # Grey text makes smaller pictures.
READY = "body[data-ready]"
"""Matches once the page has drawn its first charts."""


def find() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def launch() -> Iterator[Browser]:
    """Playwright itself turns off background networking, updates and sync, and makes a new profile."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find(), args=_FLAGS)
