import json

import polars as pl
import pytest
from stream_ad_connectors import web
from stream_ad_connectors.webhook import AUTHORIZATION, open_sink

from stream_ad.errors import SettingsError, StreamAdError
from stream_ad.settings import Settings
from tests.http_server import http_server
from tests.kafka.helpers import file_replay, make_events, run

INCIDENT = pl.DataFrame({"id": "abc", "state": ["open", "closed"], "key": 'é "<x>"\n'})


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(web, "RETRY_WAITS", (0, 0, 0))


def post(url):
    open_sink(url, Settings(incidents=url)).write(INCIDENT)


def test_a_run_posts_what_it_would_write_to_a_file(tmp_path):
    _, incidents = file_replay(tmp_path, make_events(hosts=1, steps=3000))
    with http_server() as server:
        run(str(tmp_path / "replayed.jsonl"), key="host", incidents=server.url)
    assert [json.loads(request.body) for request in server.requests] == incidents["host-0"]
    keys = [request.headers["Idempotency-Key"] for request in server.requests]
    assert keys == [f"{record['id']}-{record['state']}" for record in incidents["host-0"]]


def test_a_failure_that_passes_is_retried_under_the_same_key():
    replies = iter([(503, b""), None, (429, b""), (200, b""), (204, b"")])
    with http_server(lambda request: next(replies)) as server:
        post(server.url)
    assert [request.headers["Idempotency-Key"] for request in server.requests] == 4 * ["abc-open"] + [
        "abc-closed"
    ]
    assert json.loads(server.requests[-1].body) == INCIDENT.row(1, named=True)


@pytest.mark.parametrize(("status", "attempts"), [(500, 4), (401, 1), (404, 1), (302, 1)])
def test_a_failure_that_lasts_stops_the_run_and_keeps_the_path_secret(status, attempts, caplog):
    with http_server(lambda request: (status, b"")) as server, pytest.raises(StreamAdError) as caught:
        post(f"{server.url}/hunter2?token=hunter2")
    assert f"answered {status}" in str(caught.value)
    assert len(server.requests) == attempts
    assert "hunter2" not in str(caught.value) + caplog.text


def test_a_server_that_is_gone_is_named():
    with http_server() as server:
        pass
    with pytest.raises(StreamAdError, match=r"cannot reach the webhook at 127\.0\.0\.1"):
        post(server.url)


def test_credentials_come_from_a_file(tmp_path, monkeypatch):
    (tmp_path / "token").write_bytes(b"Bearer hunter2\r\n")
    monkeypatch.setenv(f"{AUTHORIZATION}_FILE", str(tmp_path / "token"))
    with http_server() as server:
        post(server.url)
    assert server.requests[0].headers["Authorization"] == "Bearer hunter2"


@pytest.mark.parametrize(
    "url", ["http://", "http://ann:hunter2@127.0.0.1/", "http://127.0.0.1:port/", "http://["]
)
def test_a_bad_url_is_refused_at_the_start(url):
    with pytest.raises(SettingsError, match="give a webhook as") as caught:
        open_sink(url, Settings())
    assert "hunter2" not in str(caught.value)


def test_scores_are_not_posted_one_by_one():
    with pytest.raises(SettingsError, match="only --incidents"):
        open_sink("http://127.0.0.1/", Settings(to="http://127.0.0.1/"))
