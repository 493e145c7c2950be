import os

import pytest

from scripts import chromium
from tests.pipeline.conftest import private_temporary_folder  # noqa: F401


@pytest.fixture(scope="module")
def browser():
    if not chromium.find():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no Chromium is on PATH")
    with chromium.launch() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a URL, or HTML as a file. The test fails on any console error or request to another place."""
    # A reader far from UTC, whose zone must not move any time.
    context = browser.new_context(viewport={"width": 1280, "height": 900}, timezone_id="Asia/Kolkata")
    faults = []

    def visit(target, ready=chromium.READY):
        if not target.startswith("http://"):
            (tmp_path / "page.html").write_text(target, "utf-8")
            target = (tmp_path / "page.html").as_uri()
        tab = context.new_page()
        tab.faults = faults
        tab.on(
            "console", lambda message: message.type in ("error", "warning") and faults.append(message.text)
        )
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("request", lambda request: request.url.startswith(target) or faults.append(request.url))
        tab.goto(target)
        tab.wait_for_selector(ready)
        return tab

    yield visit
    context.close()
    assert not faults
