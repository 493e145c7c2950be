"""Incidents as HTTP POSTs, each delivered at least once."""

from urllib.parse import urlsplit

import polars as pl

from stream_ad.connector import Position
from stream_ad.errors import SettingsError
from stream_ad.settings import Settings
from stream_ad_connectors.credentials import secret
from stream_ad_connectors.files.encoding import encode
from stream_ad_connectors.web import request

AUTHORIZATION = "STREAM_AD_WEBHOOK_AUTHORIZATION"


def open_sink(url: str, settings: Settings) -> "WebhookSink":
    if url in (settings.to, settings.dead_letters):
        raise SettingsError("a webhook takes only --incidents")
    return WebhookSink(url)


class WebhookSink:
    """`write` returns once the server has every record, so no commit can get ahead of one."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            sound = parts.hostname and parts.port != 0 and parts.username is None
        except ValueError:
            sound = False
        if not sound:
            raise SettingsError(
                f"give a webhook as https://host/path, and any credentials in {AUTHORIZATION}"
            )
        self._url = url
        self._headers = {"Content-Type": "application/json", "User-Agent": "stream-ad"}
        if authorization := secret(AUTHORIZATION):
            self._headers["Authorization"] = authorization

    def open(self, position: Position | None = None) -> None:
        pass

    def write(self, records: pl.DataFrame) -> None:
        if records.is_empty():
            return
        bodies = encode(records, "jsonl", header=False).splitlines()
        for incident, state, body in zip(records["id"], records["state"], bodies, strict=True):
            request(
                "the webhook", self._url, self._headers | {"Idempotency-Key": f"{incident}-{state}"}, body
            )

    def commit(self) -> Position:
        return None

    def close(self) -> None:
        pass
