import urllib.error
import urllib.request

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_ad import monitoring
from stream_ad.engine import Counters
from stream_ad.errors import SettingsError
from stream_ad.pipeline import Output
from stream_ad.settings import Settings

NOTHING = pl.DataFrame()
ODD_NAME = 'a"b\n} 1'
BUSY = Output(
    ODD_NAME,
    scores=pl.DataFrame({"status": ["ok", "ok", "late"]}),
    incidents=pl.DataFrame({"state": ["open", "closed"]}),
    rejects=pl.DataFrame({"cause": ["bad"]}),
    counters=Counters(keys=7, warming=2, evictions=3, open_incidents=4),
    lag=50,
    latency=0.25,
    snapshot_age=12.0,
)


def get(monitor, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{monitor.port}{path}") as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def scrape(monitor):
    families = text_string_to_metric_families(get(monitor, "/metrics")[1])
    return {
        (sample.name.removeprefix("stream_ad_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture
def monitor():
    with monitoring.serve(Settings().host, 0) as served:
        yield served


def test_counts_add_up_and_gauges_show_the_latest(monitor):
    monitor.observe(BUSY._replace(lag=99))
    monitor.observe(BUSY)
    expected = {
        ("events_total", "ok"): 4,
        ("events_total", "late"): 2,
        ("events_total", "warming"): 0,
        ("incidents_total",): 2,
        ("dead_letters_total",): 2,
        ("latency_seconds_bucket", "0.2"): 0,
        ("latency_seconds_bucket", "0.3"): 2,
        ("lag", ODD_NAME): 50,
        ("keys", ODD_NAME): 7,
        ("warming_keys", ODD_NAME): 2,
        ("open_incidents", ODD_NAME): 4,
        ("evictions_total", ODD_NAME): 3,
        ("checkpoint_age_seconds", ODD_NAME): 12,
    }
    assert expected.items() <= scrape(monitor).items()


def test_a_partition_that_has_moved_is_no_longer_reported(monitor):
    monitor.observe(BUSY)
    monitor.observe(Output(ODD_NAME, NOTHING, NOTHING, NOTHING))
    metrics = scrape(monitor)
    assert not [name for name in metrics if ODD_NAME in name]
    assert metrics["events_total", "ok"] == 2


def test_health_fails_while_the_pipeline_is_stalled(monitor, monkeypatch):
    assert get(monitor, "/health") == (200, "ok\n")
    monkeypatch.setattr(monitor, "_heard", monitor._heard - 2 * monitoring.STALL_SECONDS)
    assert get(monitor, "/health")[0] == 503
    monitor.observe(BUSY)
    assert get(monitor, "/health")[0] == 200


def test_more_pages_can_be_added(monitor):
    assert get(monitor, "/more") == (404, "the pages are /metrics, /health\n")
    monitor.routes["/more"] = lambda request: monitoring.Page(request.query["x"].encode())
    assert get(monitor, "/more?x=a%26b") == (200, "a&b")


def test_a_port_in_use_is_a_clear_error(monitor):
    with (
        pytest.raises(SettingsError, match=f"port {monitor.port}"),
        monitoring.serve("127.0.0.1", monitor.port),
    ):
        pass
