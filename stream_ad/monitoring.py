"""The HTTP port of a run: Prometheus metrics and health."""

import contextlib
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_ad.errors import SettingsError
from stream_ad.pipeline.output import Output

STALL_SECONDS = 60
"""Even an idle source reports several times a second. This leaves room for compiling and large snapshots."""
LATENCY_BUCKETS = (0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 5, 15, 60, 300, 3600)
STATUSES = ("warming", "ok", "missing", "late")

_GAUGES: dict[str, tuple[str, Callable[[Output], float | None]]] = {
    "lag": ("Records that wait in the source.", lambda output: output.lag),
    "keys": ("Series with a model.", lambda output: output.counters and output.counters.keys),
    "warming_keys": (
        "Series that are still warming up.",
        lambda output: output.counters and output.counters.warming,
    ),
    "open_incidents": (
        "Incidents that are open.",
        lambda output: output.counters and output.counters.open_incidents,
    ),
    "checkpoint_age_seconds": ("Time since the models were saved.", lambda output: output.snapshot_age),
}

log = logging.getLogger("stream_ad")


class Request(NamedTuple):
    host: str
    """The header, as the client sent it."""
    query: dict[str, str]


class Page(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    headers: tuple[tuple[str, str], ...] = ()


Route = Callable[[Request], Page]


class Monitor:
    """An observer of a pipeline, and the pages that tell what it saw. Add to `routes` to serve more."""

    def __init__(self) -> None:
        self.routes: dict[str, Route] = {"/metrics": self._metrics, "/health": self._health}
        self.port = 0
        self._latest: dict[str, Output] = {}
        self._heard = time.monotonic()
        self._registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "stream_ad", "registry": self._registry}
        self._events = Counter("events", "Events scored by this process.", ["status"], **ours)
        self._incidents = Counter("incidents", "Incidents opened by this process.", **ours)
        self._dead_letters = Counter("dead_letters", "Records set aside by this process.", **ours)
        self._latency = Histogram(
            "latency_seconds", "Age of a commit's oldest message.", buckets=LATENCY_BUCKETS, **ours
        )
        for status in STATUSES:
            self._events.labels(status)
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def observe(self, output: Output) -> None:
        """An output with neither counters nor lag says that this process no longer has its partition."""
        self._heard = time.monotonic()
        latest = {name: kept for name, kept in self._latest.items() if name != output.partition}
        if output.counters or output.lag is not None:
            latest[output.partition] = output
        self._latest = latest  # Replaced whole, because the server's threads read it.
        if output.scores.height:
            statuses = output.scores["status"]
            unusual = statuses.filter(statuses != "ok")  # Comparing is far quicker than grouping.
            self._events.labels("ok").inc(len(statuses) - len(unusual))
            for status, count in unusual.value_counts().iter_rows() if len(unusual) else ():
                self._events.labels(status).inc(count)
        if output.incidents.height:
            self._incidents.inc(output.incidents["state"].to_list().count("open"))
        self._dead_letters.inc(output.rejects.height)
        if output.latency is not None:
            self._latency.observe(output.latency)

    def collect(self) -> Iterator[Metric]:
        latest = self._latest
        for name, (meaning, read) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"stream_ad_{name}", meaning, labels=["partition"])
            for partition, output in latest.items():
                if (value := read(output)) is not None:
                    gauge.add_metric([partition], value)
            yield gauge
        evictions = CounterMetricFamily(
            "stream_ad_evictions", "Keys moved out of memory.", labels=["partition"]
        )
        for partition, output in latest.items():
            if output.counters:
                evictions.add_metric([partition], output.counters.evictions)
        yield evictions

    def _metrics(self, _: Request) -> Page:
        return Page(generate_latest(self._registry), CONTENT_TYPE_LATEST)

    def _health(self, _: Request) -> Page:
        silence = time.monotonic() - self._heard
        if silence > STALL_SECONDS:
            return Page(b"no progress for %d s\n" % silence, status=HTTPStatus.SERVICE_UNAVAILABLE)
        return Page(b"ok\n")


@contextlib.contextmanager
def serve(host: str, port: int, routes: Mapping[str, Route] | None = None) -> Iterator[Monitor]:
    """Serve a monitor's pages, and `routes`, from other threads. Port 0 takes any free one."""
    monitor = Monitor()
    monitor.routes |= routes or {}
    try:
        server = _Server(host, port, monitor)
    except (OSError, TypeError) as error:
        raise SettingsError(f"cannot serve on {host}, port {port}: {error}") from None
    monitor.port = server.server_address[1]
    url = f"http://{f'[{host}]' if ':' in host else host}:{monitor.port}/"
    log.info("%smetrics at %smetrics", f"live view at {url} and " if "/" in monitor.routes else "", url)
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="monitoring", daemon=True).start()
        try:
            yield monitor
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, monitor: Monitor) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.monitor = monitor
        super().__init__((host, port), _Handler)

    def handle_error(self, *_: object) -> None:
        log.debug("a request failed", exc_info=True)  # Mostly a client that hung up.


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10  # So that idle clients cannot keep threads.

    def do_GET(self) -> None:
        routes = self.server.monitor.routes
        path, _, query = self.path.partition("?")
        if route := routes.get(path):
            page = route(Request(self.headers.get("Host", ""), dict(parse_qsl(query))))
        else:
            page = Page(f"the pages are {', '.join(routes)}\n".encode(), status=HTTPStatus.NOT_FOUND)
        self.send_response(page.status)
        self.send_header("Content-Type", page.content_type)
        self.send_header("Content-Length", str(len(page.body)))
        for header in page.headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(page.body)

    def log_message(self, *_: object) -> None:
        pass
