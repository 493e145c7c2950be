import http.client
import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_ad import monitoring
from stream_ad.pipeline import Output
from stream_ad.report.live import LiveView
from stream_ad.report.recorder import Recorder
from stream_ad.settings import Settings
from tests.report.support import NOTHING, incident, scores

SCORES = scores(np.random.default_rng(0).normal(size=40_000), keys=2)
PATIENCE = 30_000  # Milliseconds: many refreshes, for a busy machine.


@pytest.fixture
def live():
    recorder = Recorder("test")
    view = LiveView(recorder, Settings().host)

    def publish(scores, incidents=NOTHING, **more):
        for observer in (recorder, view):
            observer.observe(Output("input", scores, incidents, NOTHING, **more))

    def ask(path, method="GET", host=None):
        connection = http.client.HTTPConnection("127.0.0.1", monitor.port)
        connection.request(method, path, headers={} if host is None else {"Host": host})
        return connection.getresponse()

    with monitoring.serve(Settings().host, 0, view.routes) as monitor:
        yield SimpleNamespace(publish=publish, ask=ask, url=f"http://127.0.0.1:{monitor.port}/")


@pytest.mark.parametrize("path", ["/", "/view/index", "/view/series?key=k0"])
def test_the_view_is_read_only_and_answers_only_to_this_machines_names(live, path):
    live.publish(SCORES[:10])
    for host in ("localhost:80", "127.0.0.1", "[::1]:8080", "LOCALHOST"):
        response = live.ask(path, host=host)
        assert response.status == 200
        assert response.getheader("Access-Control-Allow-Origin") is None
        assert response.getheader("Cross-Origin-Resource-Policy") == "same-origin"
        response.read()
    for host in ("site.example", "localhost.site.example:80", "127.0.0.1.site.example", "[", ""):
        assert live.ask(path, host=host).status == 403
    assert live.ask(path, "POST").status == 501


def test_a_scraper_may_use_any_name(live):
    assert live.ask("/metrics", host="stream-ad.monitoring.example").status == 200


def test_a_long_series_is_thinned_except_for_its_latest_events(live):
    live.publish(SCORES)
    assert json.load(live.ask("/view/index"))["events"] == [20_000, 20_000]
    steps = json.load(live.ask("/view/series?key=k1"))["fields"][0]["steps"]
    assert len(steps) < 10_000
    assert set(steps[-1999:]) == {60_000_000}
    assert json.load(live.ask("/view/series?key=absent"))["score"]["value"] == []


@pytest.mark.browser
def test_the_page_follows_the_run_and_keeps_the_readers_place(live, visit):
    tab = visit(live.url)
    expect(tab.locator("#nothing")).to_contain_text("Waiting")
    live.publish(SCORES[:1000], incident("k1", 300, state="open"), lag=1234)
    expect(tab.locator("#totals")).to_contain_text(re.compile("Open1.*Events1,000.*1,234"), timeout=PATIENCE)
    expect(tab.locator("#facts")).to_contain_text("still open")
    tab.evaluate(
        "Plotly.relayout('chart', {'xaxis.range[1]': '2026-01-01 02:00'})"
    )  # Away from the incident.
    expect(tab.locator("#reset")).to_be_visible()
    zoomed = tab.evaluate("document.getElementById('chart').layout.xaxis.range")

    live.publish(SCORES[1000:2000], incident("k0", 700, score=50))
    expect(tab.locator("#resolution")).to_have_text("1,000 events", timeout=PATIENCE)
    expect(tab.locator(".row .name")).to_have_text(["k0", "k1"])
    expect(tab.locator("#key")).to_have_text("k1")
    assert tab.evaluate("document.getElementById('chart').layout.xaxis.range") == zoomed
    tab.close()


@pytest.mark.browser
def test_the_demo_serves_until_it_is_stopped_and_the_page_notices(visit):
    command = [Path(sys.executable).with_name("stream-ad"), "demo", "--serve"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as demo:
        try:
            url = next(filter(None, (re.search(r"live view at (\S+)", line) for line in demo.stderr)))[1]
            assert url.startswith("http://127.0.0.1:")
            tab = visit(url)
            expect(tab.locator("#totals")).to_contain_text("Series8", timeout=10 * PATIENCE)
            expect(tab.locator("#status")).to_have_text("Live")
            assert not tab.faults
        finally:
            demo.send_signal(signal.SIGINT)
            demo.communicate()
    expect(tab.locator("#status")).to_have_text("Disconnected", timeout=PATIENCE)
    tab.close()
    tab.faults.clear()  # The refused connections.
