"""The page of a running pipeline, and the two documents that it keeps asking for."""

import ipaddress
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import msgspec
import numpy as np

from stream_ad.monitoring import Page, Request
from stream_ad.pipeline.output import Output
from stream_ad.report import documents, page
from stream_ad.report.recorder import Recorder

_BUCKETS = 4096  # Fewer than in a file, as the chart is drawn again and again.
_LATEST_EVENTS = 2000  # Of a series, at full resolution.
_RATE_SECONDS = 10
_HEADERS = (
    ("Cache-Control", "no-store"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
)
_REFUSAL = b"open this page by the machine's address or own name, or as localhost\n"


class LiveView:
    """An observer, for throughput and lag. All else comes from the `recorder`."""

    def __init__(self, recorder: Recorder, host: str) -> None:
        self.routes = {
            "/": self._guarded("text/html", lambda _: page.render(recorder.title).encode()),
            "/view/index": self._guarded("application/json", self._index),
            "/view/series": self._guarded("application/json", self._series),
        }
        self._recorder = recorder
        self._names = {"localhost", host.lower(), socket.gethostname().lower()}
        self._lags: dict[str, int | None] = {}
        self._progress: float | None = None
        self._readings = deque([(time.monotonic(), 0)], maxlen=_RATE_SECONDS)

    def observe(self, output: Output) -> None:
        self._lags = self._lags | {output.partition: output.lag}  # Replaced whole: other threads read it.
        self._progress = output.progress if output.progress is not None else self._progress
        if (now := time.monotonic()) >= self._readings[-1][0] + 1:
            self._readings.append((now, self._recorder.events))

    def _guarded(self, content_type: str, make: Callable[[Request], bytes]) -> Callable[[Request], Page]:
        def route(request: Request) -> Page:
            if not self._is_ours(request.host):
                return Page(_REFUSAL, status=HTTPStatus.FORBIDDEN)
            return Page(make(request), f"{content_type}; charset=utf-8", headers=_HEADERS)

        return route

    def _is_ours(self, host: str) -> bool:
        """A web site can point its own name at this machine, but a browser then sends that name."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ipaddress.ip_address(name) is not None
        return False

    def _index(self, _: Request) -> bytes:
        recorder = self._recorder
        with recorder.lock:
            recorder.catch_up()
            incidents = recorder.incidents.chosen()
            index = documents.index(recorder, incidents, documents.ranked_keys(recorder, incidents))
        return msgspec.json.encode(index | {"live": self._pace()})

    def _pace(self) -> dict[str, Any]:
        then, events = self._readings[0]
        lags = [lag for lag in self._lags.values() if lag is not None]
        rate = (self._recorder.events - events) / max(time.monotonic() - then, 1)
        return {"rate": rate, "lag": sum(lags) if lags else None, "progress": self._progress}

    def _series(self, request: Request) -> bytes:
        key, recorder = request.query.get("key", ""), self._recorder
        with recorder.lock:
            own = [one for one in recorder.placed(recorder.incidents.chosen()).values() if one.key == key]
            overview, close_ups = recorder.overview.points(key, _BUCKETS), dict(recorder.recent.close_ups)
            pieces = [piece[-_LATEST_EVENTS:] for piece in recorder.recent.of(key)]
        latest = np.concatenate([overview[:0], *pieces])[-_LATEST_EVENTS:]
        points = np.concatenate([overview, latest])
        return msgspec.json.encode(documents.series(recorder.columns.fields, points, own, close_ups))
