import os
import pty
import re
import subprocess
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

from stream_ad import run
from stream_ad.command.latest import AFTER, BEFORE, SHOWN, LatestIncidents, sparkline
from stream_ad.pipeline import Output
from stream_ad.testing import MemorySink, MemorySource
from tests.pipeline.support import COMMAND, events

HOSTILE = "[blink]:smile:\x1b]0;owned\x07"


def on_a_terminal(*arguments):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "140"}
    with subprocess.Popen([*COMMAND, *arguments], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while more := os.read(screen, 65_536):
                shown += more
    os.close(screen)
    return shown.decode()


def test_a_terminal_gets_a_summary_in_which_text_stays_text(tmp_path):
    events().with_columns(pl.col("host") + HOSTILE).rename({"cpu": "[red]cpu"}).write_csv(tmp_path / "in.csv")
    shown = on_a_terminal("run", tmp_path / "in.csv", "--key", "host", "--speed", "60000")
    text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown)
    assert "\x1b" not in text
    assert re.search(r"[▁-█]{10} +h\d\[blink\]:smile:\\x1b\]0;owned\\x07 +\[red\]cpu \d+", text)
    assert re.search(r"\d+% [\d,]+ events, [\d,.]+ a second", text)
    assert "3 series" in text
    assert "score,alarm" not in text


@pytest.mark.parametrize("settings", [{}, {"settled": True}, {"time": "none", "values": "cpu"}])
@pytest.mark.parametrize("chunk_size", [37, 10_000])
def test_sparklines_show_the_events_around_each_peak(settings, chunk_size):
    latest, scores, incidents = LatestIncidents(), MemorySink(), MemorySink()
    source = MemorySource(events().sort("time"), chunk_size)
    run(source, key="host", to=scores, incidents=incidents, observers=[latest], **settings)
    assert [one["id"] for one in latest.incidents] == list(
        incidents.frame.filter(state="open")["id"].tail(SHOWN)
    )
    assert latest.incidents
    for incident in latest.incidents:
        series = scores.frame.filter(key=incident["key"])
        peak = series["time"].index_of(incident["peak"]) if "time" in series else incident["peak"]
        assert incident["sparkline"] == sparkline(series["cpu"][peak - BEFORE : peak + AFTER + 1].to_numpy())


@pytest.mark.parametrize("key", [{}, {"key": "a"}])
def test_without_time_a_peak_is_told_from_equal_values_in_a_long_stream(monkeypatch, key):
    monkeypatch.setattr("stream_ad.command.latest._RECENT_ROWS", 100)
    values, latest, nothing = np.arange(600.0) % 7, LatestIncidents(), pl.DataFrame()
    values[[450, 480]] = 20
    record = pl.DataFrame([key | {"id": "1", "state": "open", "fields": "cpu", "value": 20.0, "peak": 450}])
    for turn, part in enumerate(pl.DataFrame(key | {"cpu": values}).iter_slices(100)):
        latest.observe(Output("input", part, record if turn == 4 else nothing, nothing, None))
    assert latest.incidents[0]["sparkline"] == sparkline(values[450 - BEFORE : 450 + AFTER + 1])


def test_sparklines_of_awkward_values():
    assert sparkline(np.array([5.0, 5.0])) == "▁▁"
    assert sparkline(np.array([-1.7e308, np.inf, 1.7e308])) == "▁ █"
    assert sparkline(np.array([np.nan])) == ""
